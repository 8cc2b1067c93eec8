"""What happened to a scheduling."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.codec import Message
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


class Event(Message, frozen=True, kw_only=True):
    """`bookings` are those on this peer, up to 100. Only the coordinator knows `project` and `revision`."""

    id: str
    type: EventType
    time: datetime
    scheduling_id: str
    coordinator: str
    project: str | None = None
    revision: int | None = None
    occurrence: int | None = None
    start: datetime
    end: datetime | None = None
    preempted_at: datetime | None = None  # of one that runs until its capacity is needed
    bookings: list[BookingView] = []
    reason: str | None = None  # why it happened, where its type does not say


class EventQuery(Paging, frozen=True, kw_only=True):
    """`cursor` is the id of the last event seen, or `now`. With `wait_s`, an empty page waits for one."""

    wait_s: Annotated[float, Meta(ge=0, le=60)] = 0


class CloudEvent(Message, frozen=True, kw_only=True, omit_defaults=False):
    """An event on NATS. It may arrive twice, with the same `source` and `id`."""

    specversion: str = "1.0"
    id: str
    source: str
    type: str
    subject: str
    time: datetime
    datacontenttype: str = "application/json"
    data: Event
