"""Times at which instances cannot be booked."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.codec import Input, Message, view_of
from scheduler_svc.model.names import Id, Label, OwnResource, Text
from scheduler_svc.model.selector import Nodes, Where
from scheduler_svc.model.time import Duration, Time

OVER = "`end` must be after `start`, and in the future"


class Maintenance(Input, frozen=True, kw_only=True):
    """No `instance`, `instances` or `where` means all, no `start` now, and no `end` until it is deleted.

    `end` or `duration_s` gives the length of each window, of which `cron` and `rolling` make several.
    With `soonest`, it begins at the first time from `start` on at which no booking is in the way.

    `soonest` cannot go with `cron`. `rolling` closes so many instances at a time, one window straight after
    the other, in the order of `instances` or of the resource. The batches are fixed when it is put. All the
    windows are closed or none is, and they are removed together.

    With `force`, a scheduling keeps its `where` and `same`, so if its rack has no room, all its nodes move to
    one that has. What it has on one instance is never split, and a whole instance needs another of the same
    capacity. A series moves whole if it can. Otherwise it moves occurrence by occurrence, unless a peer of
    the first release coordinates it.
    """

    resource: OwnResource
    instance: Id | None = None
    instances: Annotated[list[Id], Meta(min_length=1, max_length=limits.INSTANCES)] | None = None
    where: Where = {}
    start: Time | None = None
    end: Time | None = None
    duration_s: Duration | None = None
    cron: Label | None = None
    timezone: Label | None = None
    count: Annotated[int, Meta(ge=1, le=limits.OCCURRENCES)] | None = None
    until: Time | None = None
    rolling: Nodes | None = None
    soonest: bool = False
    reason: Text = ""
    force: bool = False


class MaintenanceOptions(Input, frozen=True, kw_only=True):
    """A dry run changes nothing, and answers as if `force` had been given."""

    dry_run: bool = False


class WindowView(Message, frozen=True, kw_only=True):
    """`instances` is written with ranges, as in `g[01-16],h1`."""

    start: datetime
    end: datetime | None = None
    instances: str


@view_of(Maintenance)
class MaintenanceView(Message, frozen=True, kw_only=True):
    """`start` and `end` are those of the first window. `windows` lists those that are not over, unless it
    closes one instance or all of them once.

    The reply to a forced PUT or a dry run counts the bookings `in_the_way`, and lists what was `moved` to
    another instance, and what was `preempted`, with the time as `needed_at`. Each list has up to 1,000.
    """

    id: str
    resource: str
    instance: str | None = None
    instances: list[str] | None = None
    where: Where = {}
    start: datetime
    end: datetime | None = None
    cron: str | None = None
    timezone: str | None = None
    count: int | None = None
    until: datetime | None = None
    rolling: int | None = None
    reason: str = ""
    windows: list[WindowView] = []
    dry_run: bool = False
    in_the_way: int = 0
    moved: list[BookingView] = []
    preempted: list[BookingView] = []
    etag: str | None = None
