"""Reports: how much of a peer's capacity was booked and by whom, and what was charged."""

from enum import StrEnum

from msgspec import field

from scheduler_svc.model.codec import Input, Message
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import Text
from scheduler_svc.model.page import Limit
from scheduler_svc.model.time import Time, to_seconds

DEFAULT_PERIOD_S = 30 * 86_400
CHARGE_KEYS = ("project", "user", "peer", "resource")


class GroupBy(StrEnum):
    PROJECT = "project"
    PEER = "peer"
    RESOURCE = "resource"


class ReportFormat(StrEnum):
    JSON = "json"
    CSV = "csv"


class Side(StrEnum):
    EARNED = "earned"
    SPENT = "spent"


class UsageQuery(Input, frozen=True, kw_only=True):
    """`to` is now unless given, and `from` is 30 days before `to`. `format` outranks the Accept header.

    Only JSON is paged, and only with `limit`.
    """

    since: Time | None = field(default=None, name="from")
    until: Time | None = field(default=None, name="to")
    group_by: GroupBy = GroupBy.PROJECT
    format: ReportFormat | None = None
    limit: Limit | None = None
    cursor: Text = ""

    def span(self, now: int) -> tuple[int, int]:
        return _span(self.since, self.until, now)


class UsageRow(Message, frozen=True, kw_only=True):
    """One group's use of one dimension, in core-hours, byte-hours or count-hours.

    `available_hours` is capacity less maintenance, booked or not: the resource's, or else the whole peer's.
    `utilisation` is booked over available, and is absent when nothing was available.

    A booking that ended early counts up to then. `available_hours` follows resources as they are added,
    deleted and resized, back to the last 100 changes of each. A cluster's own work and its nodes that are
    down count as available and not booked.

    By resource, idle resources have rows too. By project or peer, each group that booked anything has a row
    for every dimension on offer. If nobody did, those rows are the caller's own.
    """

    group: str
    dimension: str
    booked_hours: float
    available_hours: float
    utilisation: float | None = None


class ChargesQuery(Input, frozen=True, kw_only=True):
    """Its period, format and paging are as in the usage report. `group_by` has commas between its keys."""

    since: Time | None = field(default=None, name="from")
    until: Time | None = field(default=None, name="to")
    side: Side = Side.EARNED
    group_by: Text = ",".join(CHARGE_KEYS)
    format: ReportFormat | None = None
    limit: Limit | None = None
    cursor: Text = ""

    def span(self, now: int) -> tuple[int, int]:
        return _span(self.since, self.until, now)

    def keys(self) -> list[str]:
        names = [name for each in self.group_by.lower().split(",") if (name := each.strip())]
        if unknown := [name for name in names if name not in CHARGE_KEYS]:
            raise Invalid(f"`group_by` has {unknown[0][:40]!r}. The choices are {', '.join(CHARGE_KEYS)}")
        return list(dict.fromkeys(names))


class ChargeRow(Message, frozen=True, kw_only=True):
    """It has the keys of `group_by`. `peer` is the other side: who booked, or where it was booked."""

    project: str | None = None
    user: str | None = None
    peer: str | None = None
    resource: str | None = None
    currency: str
    amount: str


def _span(first: Time | None, last: Time | None, now: int) -> tuple[int, int]:
    since, until = to_seconds(first, "from"), to_seconds(last, "to")
    end = now if until is None else until
    start = end - DEFAULT_PERIOD_S if since is None else since
    if end <= start:
        raise Invalid("`to` is not after `from`" + (": it is now, unless given" if until is None else ""))
    return start, end
