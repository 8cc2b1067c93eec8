"""What happened to a scheduling."""

from datetime import datetime
from enum import StrEnum

from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.codec import Message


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
    bookings: list[BookingView] = []
