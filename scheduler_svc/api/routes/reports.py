"""Usage, charges and calendars."""

from contextlib import suppress
from typing import Any

from litestar import Response, get, post
from litestar.datastructures import Accept

from scheduler_svc.access import tokens
from scheduler_svc.api.hooks import CurrentCaller, CurrentContext, CurrentPeer, IfMatch, Params, PathId
from scheduler_svc.api.requests import JSON, RequestContext
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.codec import Message
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.usage import ChargeRow, ChargesQuery, ReportFormat, UsageQuery, UsageRow
from scheduler_svc.model.versions import Precondition, names_version
from scheduler_svc.peer import Peer
from scheduler_svc.reports import calendar
from scheduler_svc.reports.charges import charges
from scheduler_svc.reports.spreadsheet import to_csv
from scheduler_svc.reports.usage import usage

CSV = "text/csv"
ICALENDAR = "text/calendar"


@get("/v1/reports/usage", opt={"other_media_type": CSV})
async def get_usage_report(
    peer: CurrentPeer, caller: CurrentCaller, context: CurrentContext, params: Params[UsageQuery]
) -> Response[Page[UsageRow]]:
    """Booked and available amount-hours of this peer's capacity, as JSON or CSV.

    An admin sees all use, and anyone else their own project's.
    """
    rows = await usage(peer.ledger, caller, params)
    if (params.format or _preferred_format(context)) is ReportFormat.CSV:
        return _file(to_csv(rows, UsageRow.__struct_fields__), CSV, "usage.csv")
    paging = Paging(limit=params.limit or len(rows), cursor=params.cursor)
    return Response(paging.page(((f"{row.group} {row.dimension}", row) for row in rows), lambda row: row))


@get("/v1/reports/charges", opt={"other_media_type": CSV})
async def get_charges_report(
    peer: CurrentPeer, caller: CurrentCaller, context: CurrentContext, params: Params[ChargesQuery]
) -> Response[Page[ChargeRow]]:
    """What this peer has earned in a period, or what its projects have spent anywhere, as JSON or CSV.

    An admin sees all charges, and anyone else their own project's.
    """
    rows = await charges(peer.ledger, caller, params)
    if (params.format or _preferred_format(context)) is ReportFormat.CSV:
        return _file(to_csv(rows, [*params.keys(), "currency", "amount"]), CSV, "charges.csv")
    paging = Paging(limit=params.limit or len(rows), cursor=params.cursor)
    return Response(paging.page(((f"{number:09}", row) for number, row in enumerate(rows)), lambda row: row))


def _preferred_format(context: RequestContext) -> ReportFormat:
    accept = context.headers.get(b"accept", b"").decode("latin-1")
    with suppress(OverflowError):  # from a weight such as q=inf
        if Accept(accept.lower()).best_match([JSON, CSV]) == CSV:
            return ReportFormat.CSV
    return ReportFormat.JSON


@get(
    "/v1/schedulings/{id:str}/calendar.ics",
    media_type=ICALENDAR,
    tags=["calendars"],
    opt={"token_in_url": True},
)
async def get_calendar(
    peer: CurrentPeer, caller: CurrentCaller, id: PathId, precondition: IfMatch
) -> Response[bytes]:
    """A scheduling as iCalendar, with an event for each occurrence. A hold is tentative."""
    shown = await calendar.calendar_of(peer.ledger, peer.schedulings, caller, id)
    return await _if_changed(peer, caller, shown, precondition, f"{id}.ics")


@get("/v1/calendar.ics", media_type=ICALENDAR, tags=["calendars"], opt={"token_in_url": True})
async def get_calendar_feed(
    peer: CurrentPeer, caller: CurrentCaller, precondition: IfMatch
) -> Response[bytes]:
    """The project's schedulings that were ever confirmed, from 30 days ago on, as an iCalendar feed.

    A scheduling stays until 30 days after its planned end. The feed asks to be fetched every 15 minutes, but
    each client sets its own pace.

    Each occurrence is one event, in UTC. It keeps its UID, and its SEQUENCE rises with each change. Its
    description lists the first 20 bookings, without `access`, since calendars get shared. One that ended
    before its start is CANCELLED. One that was released or preempted while it ran ends at that moment. One
    with no end lasts 365 days, and says so in its title. A feed with no events has only the time zone UTC, as
    RFC 5545 asks for one component.
    """
    shown = await calendar.feed(peer.ledger, peer.schedulings, caller)
    return await _if_changed(peer, caller, shown, precondition, "calendar.ics")


async def _if_changed(
    peer: Peer, caller: Caller, shown: calendar.Calendar, precondition: Precondition, name: str
) -> Response[bytes]:
    etag = shown.etag
    if names_version(precondition.if_none_match or "", etag):
        return Response(b"", status_code=304, headers={"etag": etag})
    response = _file(await shown.render(peer.pool, caller.project), ICALENDAR, name)
    response.set_header("etag", etag)
    return response


class CalendarLink(Message, frozen=True):
    """The path of a feed, to be put after the peer's address."""

    path: str


@post("/v1/calendar/links", status_code=200, tags=["calendars"])
async def create_calendar_link(peer: CurrentPeer, caller: CurrentCaller) -> CalendarLink:
    """A link for calendar clients. Its token reads the project's calendars and nothing else.

    That holds even if an admin made it. It outlasts the token that asked for it: `token list` shows it with
    the role `calendar`, and `token revoke` ends it. Each call makes a new one, whatever its idempotency key,
    as the secret is not stored.
    """
    if not peer.authenticator.required:
        return CalendarLink("/v1/calendar.ics")
    secret = await tokens.create(peer.ledger, caller.project, Role.USER, calendar=True)
    return CalendarLink(f"/v1/calendar.ics?token={secret}")


def _file(content: bytes, media_type: str, name: str) -> Response[Any]:
    headers = {"content-disposition": f'inline; filename="{name}"'}
    return Response(content, media_type=media_type, headers=headers)
