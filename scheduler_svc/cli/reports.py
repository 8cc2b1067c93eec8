"""`calendar` and `report`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from typer import Argument, BadParameter, Option

from scheduler_svc.cli.options import AsJson, Url, connected, typed_period
from scheduler_svc.cli.output import print_file, print_json, print_table, say, window
from scheduler_svc.model.page import Page
from scheduler_svc.model.quantities import BYTE_DIMENSIONS
from scheduler_svc.model.usage import DEFAULT_PERIOD_S, GroupBy, UsageRow


def calendar(
    scheduling_id: Annotated[
        str | None, Argument(metavar="[ID]", help="One scheduling. Default: all of the project's.")
    ] = None,
    url: Url = None,
) -> None:
    """Print schedulings as an iCalendar file."""
    with connected(url, as_json=False) as client:
        print_file(client.calendar(scheduling_id))


def report(
    since: Annotated[
        str | None, Option("--from", metavar="TIME", help="As in -7d. Default: 30 days before --to.")
    ] = None,
    until: Annotated[str | None, Option("--to", metavar="TIME", help="Default: now.")] = None,
    by: Annotated[GroupBy, Option(case_sensitive=False, help="What a row stands for.")] = GroupBy.PROJECT,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Compare what was booked on this peer with what it had."""
    if as_csv and as_json:
        raise BadParameter("Give --csv or --json, not both")
    start, end = typed_period(since, until)
    with connected(url, as_json) as client:
        if as_csv:
            print_file(client.usage_csv(since=start, until=end, group_by=by))
            return
        rows = client.usage(since=start, until=end, group_by=by)
    if as_json:
        print_json(Page(rows))
        return
    end = end or datetime.now(UTC).replace(microsecond=0)
    period = window(start or end - timedelta(seconds=DEFAULT_PERIOD_S), end)
    say(f"Usage: {period}." if any(row.booked_hours for row in rows) else f"Nothing was booked: {period}.")
    if rows:
        print_table((by.capitalize(), "Dimension", "Booked", "Available", "Used"), map(_cells, rows))


def _cells(row: UsageRow) -> tuple[object, ...]:
    booked, available = (_hours(row.dimension, each) for each in (row.booked_hours, row.available_hours))
    return (
        row.group,
        row.dimension,
        booked,
        available,
        None if row.utilisation is None else f"{row.utilisation:.1%}",
    )


def _hours(dimension: str, hours: float) -> str:
    if dimension not in BYTE_DIMENSIONS:
        return f"{hours:,.1f} h"
    # Always in powers of 1000, so that the columns compare.
    power = next((power for power in range(6, 0, -1) if hours >= 1000**power), 0)
    return f"{hours / 1000**power:,.1f} {' kMGTPE'[power].strip()}B h"
