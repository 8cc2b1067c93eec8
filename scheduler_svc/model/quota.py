"""Limits on what a project, a user or a peer may book."""

import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model.codec import Input, Message, view_of
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import Priority
from scheduler_svc.model.page import Paging
from scheduler_svc.model.price import PriceText, Sums
from scheduler_svc.model.quantities import Numbers, Quantities, as_amount
from scheduler_svc.model.time import Seconds, Time

OTHER_PEERS = "peers"
MOST_HOURS = 10**24  #: An amount in `max_hours`, which is an exabyte for a century

Subject = Annotated[str, Meta(pattern=r"^((project|peer):[A-Za-z0-9_-]{1,128}|peers)$(?!\n)")]
_NAMED = r"(project|peer):[A-Za-z0-9_-]{1,128}|user:[^\x00-\x1f\x7f]{1,256}|peers"
QuotaSubject = Annotated[str, Meta(pattern=rf"^({_NAMED}|(project|peer):\*)$(?!\n)")]
QuotaResource = Annotated[
    str,
    Meta(
        pattern=r"^(([A-Za-z0-9_-]{1,128}|\*)/)?([A-Za-z0-9_-]{1,128}|\*)$(?!\n)",
        description="RESOURCE of this peer, or PEER/RESOURCE, in which each may be `*`",
    ),
]


class Period(StrEnum):
    MONTH = "month"
    YEAR = "year"
    TOTAL = "total"


class Quota(Input, frozen=True, kw_only=True):
    """`subject` is `project:NAME`, `user:NAME`, `peer:NAME`, or `peers` for all other peers together.

    With `*` as the name, it is a default for each one that has no quota of its own on that resource.
    `max_hours` and `max_spend` are budgets for each `period`, in UTC.

    `max_duration_s` counts from a scheduling's first start to its last end on the covered resources. In a
    series it is for each occurrence, and those that touch count as one. Of the quotas with `max_priority`,
    only the narrowest applies: `peer:NAME` before `peers`, and then one resource before all. A quota on other
    peers' resources cannot have one.

    A dimension that `resource` lacks is refused. Without `resource`, one that no resource has gets a warning.
    Budgets do not count the bookings that the first release had already moved to its history.
    """

    subject: QuotaSubject
    resource: QuotaResource | None = None
    max_concurrent: Quantities = {}
    max_duration_s: Seconds | None = None
    max_priority: Priority | None = None
    max_advance_s: Seconds | None = None
    max_hours: Quantities = {}
    max_spend: Sums = {}
    period: Period = Period.TOTAL


@view_of(Quota)
class QuotaView(Message, frozen=True, kw_only=True):
    """`in_use` is what is booked or held at this moment, in the dimensions of `max_concurrent`.

    A budget's use is that of the present period, holds and bookings to come included. A default shows the
    caller's own use.
    """

    id: str
    subject: str
    resource: str | None = None
    max_concurrent: Numbers = {}
    max_duration_s: int | None = None
    max_priority: int | None = None
    max_advance_s: int | None = None
    max_hours: Numbers = {}
    max_spend: PriceText = {}
    period: Period = Period.TOTAL
    in_use: Numbers = {}
    used_hours: Numbers = {}
    spent: PriceText = {}
    hours_left: Numbers = {}
    left_to_spend: PriceText = {}
    period_ends: datetime | None = None
    etag: str | None = None
    warnings: list[str] = []


class QuotaQuery(Paging, frozen=True, kw_only=True):
    """With `at`, a budget's use is that of the month or the year in which this time lies.

    With `own`, an admin too gets only the quotas that bind them.
    """

    at: Time | None = None
    own: bool = False


def read_hours(hours: Quantities) -> dict[str, int]:
    """`max_hours` in amount-seconds, by dimension."""
    use = {}
    for name, given in hours.items():
        if (amount := as_amount(str(given))) is None or not 0 <= amount <= MOST_HOURS:
            raise Invalid(
                f'`max_hours.{name}` must be a number from 0 to 1e24, such as 20000 or "5TB": got {given!r}'
            )
        use[name] = int(amount * 3600 * (1000 if name == "cpu" else 1))
    return use


def require_limit(quota: Quota, called: str) -> None:
    budgets = quota.max_hours or quota.max_spend
    others = quota.max_duration_s, quota.max_priority, quota.max_advance_s
    if not (quota.max_concurrent or budgets or any(each is not None for each in others)):
        raise Invalid(
            f"{called} needs `max_concurrent`, `max_duration_s` or `max_priority`, "
            "or else `max_advance_s`, `max_hours` or `max_spend`"
        )
    if quota.period is not Period.TOTAL and not budgets:
        raise Invalid("`period` needs `max_hours` or `max_spend`")


def require_subject(text: str, field: str) -> str:
    if not re.fullmatch(_NAMED, text) or text == "user:*":
        raise Invalid(
            f"`{field}` must be `project:NAME`, `user:NAME`, `peer:NAME` or `peers`: got {text[:140]!r}"
        )
    return text
