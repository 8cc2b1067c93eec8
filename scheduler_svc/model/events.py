"""What happened to a scheduling."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.codec import Message
from scheduler_svc.model.names import Id
from scheduler_svc.model.page import Paging


class EventType(StrEnum):
    CONFIRMED = "confirmed"
    MOVED = "moved"
    STARTED = "started"
    ENDING = "ending"
    COMPLETED = "completed"
    PREEMPTED = "preempted"
    CANCELLED = "cancelled"
    EXPIRED = "expired"


_EVENT_TYPES = frozenset(EventType)
CHANGES = frozenset({EventType.MOVED, EventType.PREEMPTED, EventType.CANCELLED, EventType.EXPIRED})


class NoticeType(StrEnum):
    """`EventType` is closed, as clients read it strictly. This list may grow."""

    AT_RISK = "at_risk"
    ENFORCED = "enforced"
    DRAINING = "draining"
    STARTING = "starting"
    CHECKIN_DUE = "checkin_due"
    BUDGET_LOW = "budget_low"


class News(Message, frozen=True, kw_only=True):
    """An event, or a notice such as `at_risk`. Notices gain types, so skip any that you do not know.

    `id` rises on each peer, and `time` is when it was recorded. `start` and `end` are those of the scheduling
    or the occurrence. `budget_low` has its period there, with `quota`, `subject` and an empty
    `scheduling_id`. Bookings that change together for one reason get one notice, which lists only them. For a
    claimed runner, `scheduling_id` is the runner's id.
    """

    id: str
    type: str
    time: datetime
    scheduling_id: str
    coordinator: str
    project: str | None = None
    user: str | None = None  # whose scheduling it is
    revision: int | None = None
    occurrence: int | None = None
    start: datetime
    end: datetime | None = None
    preempted_at: datetime | None = None  # of one that runs until its capacity is needed
    bookings: list[BookingView] = []
    by: str | None = None  # who did it: a user's name, `project:NAME` or `peer:NAME`
    reason: str | None = None  # why it happened, where its type does not say
    quota: str | None = None  # of `budget_low`, whose `scheduling_id` is empty
    subject: str | None = None  # whose budget it is

    @property
    def is_notice(self) -> bool:
        return self.type not in _EVENT_TYPES


class Event(News, frozen=True, kw_only=True):
    """`bookings` are those on this peer, up to 100. Only the coordinator knows `project` and `revision`."""

    type: EventType


class EventQuery(Paging, frozen=True, kw_only=True):
    """`cursor` is the id of the last event seen, or `now`. With `wait_s`, an empty page waits for one.

    With `scheduling_id`, a page may be empty and still have a `next`.
    """

    wait_s: Annotated[float, Meta(ge=0, le=60)] = 0
    notices: bool = False
    scheduling_id: Id | None = None


class CloudNews(Message, frozen=True, kw_only=True, omit_defaults=False):
    """A notice on NATS. It may arrive twice, with the same `source` and `id`.

    Its attributes are as in a CloudEvent. For a budget, `subject` is the quota's id, or `budget` if it is a
    user's. A notice that NATS' permissions deny is left to HTTP, and holds up no event.
    """

    specversion: str = "1.0"
    id: str
    source: str
    type: str
    subject: str
    time: datetime
    datacontenttype: str = "application/json"
    data: News


class CloudEvent(CloudNews, frozen=True, kw_only=True):
    """An event on NATS. It may arrive twice, with the same `source` and `id`.

    `source` is /scheduler/PEER, and `type` is scheduler.v1.scheduling.TYPE. `id` is the store's epoch, a dash
    and the event's id. `subject` is the scheduling's id. `data` has no `user`, no `by` of a person or a
    project, and no `bookings` if they would make the message too large. The message has the header
    `Content-Type: application/cloudevents+json`.
    """

    data: Event
