"""`calendar` and `report`."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Option

from scheduler_svc.cli.money import spell_price
from scheduler_svc.cli.options import AsJson, Url, as_usage_error, connected, typed_period
from scheduler_svc.cli.output import print_file, print_json, print_table, say, window
from scheduler_svc.client.typed import read_month
from scheduler_svc.model.page import Page
from scheduler_svc.model.quantities import BYTE_DIMENSIONS
from scheduler_svc.model.usage import (
    CHARGE_KEYS,
    DEFAULT_PERIOD_S,
    ChargeRow,
    ChargesQuery,
    GroupBy,
    Side,
    UsageRow,
)


class Report(StrEnum):
    USAGE = "usage"
    CHARGES = "charges"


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
    context: Context,
    what: Annotated[Report, Argument(case_sensitive=False)] = Report.USAGE,
    month: Annotated[
        str | None, Option(metavar="YYYY-MM", help="In UTC, in place of --from and --to.")
    ] = None,
    since: Annotated[
        str | None, Option("--from", metavar="TIME", help="As in -7d. Default: 30 days before --to.")
    ] = None,
    until: Annotated[str | None, Option("--to", metavar="TIME", help="Default: now.")] = None,
    by: Annotated[
        GroupBy, Option(case_sensitive=False, help="Usage: what a row stands for.")
    ] = GroupBy.PROJECT,
    group_by: Annotated[
        str | None, Option(metavar="KEYS", help="Charges: any of project,user,peer,resource. Default: all.")
    ] = None,
    side: Annotated[
        Side | None, Option(case_sensitive=False, help="Charges: earned here (default), or spent anywhere.")
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Compare what was booked on this peer with what it had, or list the charges.

    Usage is in core-hours, byte-hours, or any other amount times hours. An admin sees all charges, and anyone
    else their own project's. In CSV, a name that a spreadsheet would run as a formula gets a ' in front.
    """
    if as_csv and as_json:
        raise BadParameter("Give --csv or --json, not both")
    if month is not None and (since or until):
        raise BadParameter("Give either --month, or --from and --to")
    if what is Report.USAGE and (side or group_by is not None):
        raise BadParameter("--side and --group-by apply to `report charges` only")
    if what is Report.CHARGES and (source := context.get_parameter_source("by")) and source.name != "DEFAULT":
        raise BadParameter("Charges are grouped with --group-by", param_hint="--by")
    with as_usage_error("--month"):
        start, end = typed_period(since, until) if month is None else read_month(month)
    last = end or datetime.now(UTC).replace(microsecond=0)
    period = window(start or last - timedelta(seconds=DEFAULT_PERIOD_S), last)
    if month is not None:
        period = f"{start:%Y-%m} in UTC"
    asked: dict[str, Any] = {"since": start, "until": end, "group_by": by}
    if what is Report.CHARGES:
        with as_usage_error("--group-by"):
            keys = CHARGE_KEYS if group_by is None else ChargesQuery(group_by=group_by).keys()
        asked |= {"side": side or Side.EARNED, "group_by": keys}
    with connected(url, as_json) as client:
        if as_csv:
            print_file((client.charges_csv if what is Report.CHARGES else client.usage_csv)(**asked))
        elif as_json:
            print_json(
                Page(client.charges(**asked)) if what is Report.CHARGES else Page(client.usage(**asked))
            )
        elif what is Report.CHARGES:
            _show_charges(client.charges(**asked), asked["side"], asked["group_by"], period)
        else:
            _show_usage(client.usage(**asked), by, period)


def _show_charges(rows: list[ChargeRow], side: Side, keys: Sequence[str], period: str) -> None:
    if not rows:
        say(f"Nothing was {side}: {period}.")
        return
    say(f"{side.capitalize()}: {period}.")
    print_table(
        [*(key.capitalize() for key in keys), "Amount"],
        ([*(getattr(row, key) for key in keys), f"{row.amount} {row.currency}"] for row in rows),
    )
    say(f"Total: {spell_price(*({row.currency: row.amount} for row in rows))}.")


def _show_usage(rows: list[UsageRow], by: GroupBy, period: str) -> None:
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
