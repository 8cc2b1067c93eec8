"""The usage report: how much of a peer's capacity was booked, and by whom."""

from enum import StrEnum

from msgspec import field

from scheduler_svc.model.codec import Input, Message
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import Text
from scheduler_svc.model.page import Limit
from scheduler_svc.model.time import Time, to_seconds

DEFAULT_PERIOD_S = 30 * 86_400


class GroupBy(StrEnum):
    PROJECT = "project"
    PEER = "peer"
    RESOURCE = "resource"


class ReportFormat(StrEnum):
    JSON = "json"
    CSV = "csv"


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
        since, until = to_seconds(self.since, "from"), to_seconds(self.until, "to")
        end = now if until is None else until
        start = end - DEFAULT_PERIOD_S if since is None else since
        if end <= start:
            raise Invalid("`to` is not after `from`" + (": it is now, unless given" if until is None else ""))
        return start, end


class UsageRow(Message, frozen=True, kw_only=True):
    """One group's use of one dimension, in core-hours, byte-hours or count-hours.

    `available_hours` is capacity less maintenance, booked or not: the resource's, or else the whole peer's.
    `utilisation` is booked over available, and is absent when nothing was available.
    """

    group: str
    dimension: str
    booked_hours: float
    available_hours: float
    utilisation: float | None = None
