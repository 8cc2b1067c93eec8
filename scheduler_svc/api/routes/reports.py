"""Reports."""

from contextlib import suppress

from litestar.datastructures import Accept

from scheduler_svc.api.endpoint import Call, Document, Routes
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.usage import ReportFormat, UsageQuery, UsageRow
from scheduler_svc.reports.usage import to_csv, usage

CSV = "text/csv"

routes = Routes()


@routes.add("GET /v1/reports/usage", query=UsageQuery, reply=Page[UsageRow], media_types=(CSV,))
async def get_usage_report(call: Call[UsageQuery]) -> Page[UsageRow] | Document:
    """Booked and available amount-hours of this peer's capacity, as JSON or CSV.

    An admin sees all use, and anyone else their own project's.
    """
    rows = await usage(call.peer.ledger, call.caller, call.given)
    if (call.given.format or _preferred(call.accept)) is ReportFormat.CSV:
        return Document(to_csv(rows), CSV, "usage.csv")
    paging = Paging(limit=call.given.limit or len(rows), cursor=call.given.cursor)
    return paging.page(((f"{row.group} {row.dimension}", row) for row in rows), lambda row: row)


def _preferred(accept: str) -> ReportFormat:
    with suppress(OverflowError):  # from a weight such as q=inf
        if Accept(accept.lower()).best_match(["application/json", CSV]) == CSV:
            return ReportFormat.CSV
    return ReportFormat.JSON
