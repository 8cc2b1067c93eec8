"""What all records share."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Protocol

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.codec import Message
from scheduler_svc.model.events import EventType
from scheduler_svc.model.time import FOREVER


class Record(Message, frozen=True, kw_only=True):
    def due(self) -> int:
        """When this record next needs attention, though nobody asks."""
        return FOREVER

    def booked(self) -> Sequence[Booking]:
        """What it puts in this peer's planner."""
        return ()


ENDING_NOTICE_S = 300

Milestone = tuple[int, EventType, int]  # when, what, and of which occurrence


class Timed(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def occurrence(self) -> int: ...


def spans(bookings: Iterable[Timed]) -> dict[int, tuple[int, int]]:
    """The start and end of each occurrence."""
    found: dict[int, tuple[int, int]] = {}
    for booking in bookings:
        start, end = found.get(booking.occurrence, (FOREVER, 0))
        found[booking.occurrence] = min(start, booking.start), max(end, booking.end)
    return found


def milestones(bookings: Iterable[Timed], after: int) -> list[Milestone]:
    found: list[Milestone] = []
    for occurrence, (start, end) in spans(bookings).items():
        found.append((start, EventType.STARTED, occurrence))
        if end < FOREVER:
            # After the start, as a change announces anew only what lies after that.
            found.append((max(start + 1, end - ENDING_NOTICE_S), EventType.ENDING, occurrence))
            found.append((end, EventType.COMPLETED, occurrence))
    return sorted([each for each in found if each[0] > after], key=itemgetter(0))


def next_milestone(bookings: Iterable[Timed], after: int) -> int:
    coming = milestones(bookings, after)
    return coming[0][0] if coming else FOREVER


def announced_after_change(announced: int, before: Iterable[Timed], after: Iterable[Timed]) -> int:
    """A start that was announced is not announced again, but a new end will be."""
    old, new = spans(before), spans(after)
    if old == new:
        return announced
    old_start, new_start = (min((start for start, _ in each.values()), default=-1) for each in (old, new))
    return old_start if new_start == old_start <= announced else 0
