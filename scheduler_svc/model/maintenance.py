"""Times at which instances cannot be booked."""

from datetime import datetime

from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.codec import Input, Message, view_of
from scheduler_svc.model.names import Id, OwnResource, Text
from scheduler_svc.model.time import Time


class Maintenance(Input, frozen=True, kw_only=True):
    """No `instance` means all, no `start` now, and no `end` until it is deleted."""

    resource: OwnResource
    instance: Id | None = None
    start: Time | None = None
    end: Time | None = None
    reason: Text = ""
    force: bool = False


@view_of(Maintenance)
class MaintenanceView(Message, frozen=True, kw_only=True):
    """The reply to a forced PUT lists what was `moved` to another instance, and what was `preempted`."""

    id: str
    resource: str
    instance: str | None = None
    start: datetime
    end: datetime | None = None
    reason: str = ""
    moved: list[BookingView] = []
    preempted: list[BookingView] = []
    etag: str | None = None
