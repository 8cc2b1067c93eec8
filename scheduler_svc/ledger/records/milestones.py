"""When the occurrences of a scheduling start and end, for its coordinator and its owners alike."""

from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import TypeVar

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.events import EventType
from scheduler_svc.model.protocol import Line
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning import pricing
from scheduler_svc.planning.plan import PlannedBooking

ENDING_NOTICE_S = 300
B = TypeVar("B", Booking, PlannedBooking)
Milestone = tuple[int, EventType, int]  # when, what, and of which occurrence
Timed = Booking | PlannedBooking | Line


def spans(bookings: Iterable[Timed]) -> dict[int, tuple[int, int]]:
    """The start and end of each occurrence."""
    found: dict[int, tuple[int, int]] = {}
    for booking in bookings:
        start, end = found.get(booking.occurrence, (FOREVER, 0))
        found[booking.occurrence] = min(start, booking.start), max(end, booking.end)
    return found


def curtailed(bookings: Iterable[B], notices: Mapping[int, int]) -> list[B]:
    """What is left of them, if these occurrences end at these times."""
    ends = ((booking, notices.get(booking.occurrence, FOREVER)) for booking in bookings)
    return [pricing.cut(booking, end, by_owner=True) for booking, end in ends if booking.start < end]


def milestones(bookings: Iterable[Timed], after: int) -> list[Milestone]:
    found: list[Milestone] = []
    for occurrence, (start, end) in spans(bookings).items():
        found.append((start, EventType.STARTED, occurrence))
        if end < FOREVER:
            # Always after the start, as a change announces again only what comes later than that.
            found.append((max(start + 1, end - ENDING_NOTICE_S), EventType.ENDING, occurrence))
            found.append((end, EventType.COMPLETED, occurrence))
    return sorted([each for each in found if each[0] > after], key=itemgetter(0))


def next_milestone(bookings: Iterable[Timed], after: int) -> int:
    coming = milestones(bookings, after)
    return coming[0][0] if coming else FOREVER


def announced_after_change(announced: int, before: Iterable[Timed], after: Iterable[Timed]) -> int:
    """A start that was announced is not announced again, but a new end will be."""
    old, new = spans(before), spans(after)
    if old == new or len(old) > 1:  # the other occurrences of a series must not be announced again
        return announced
    old_start, new_start = (min((start for start, _ in each.values()), default=-1) for each in (old, new))
    return old_start if new_start == old_start <= announced else 0
