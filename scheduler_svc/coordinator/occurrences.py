"""Changing occurrences of a series: each is planned as a scheduling of its own, and then put back."""

from collections.abc import Collection

from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.records.milestones import spans
from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid, NotFound, Refused
from scheduler_svc.model.scheduling import ChangeRequest, State
from scheduler_svc.model.time import to_seconds, to_time
from scheduler_svc.planning.plan import PlannedBooking


def require_occurrence(record: Scheduling, occurrence: int) -> None:
    if all(booking.occurrence != occurrence for booking in record.generation.bookings):
        raise NotFound(f"The scheduling {record.id} has no occurrence {occurrence}", code="no_occurrence")
    if record.state is State.HELD:
        detail = "Confirm the series first, or check again without this occurrence"
        raise Refused(detail, code="not_confirmed")


def is_over(record: Scheduling, occurrence: int, now: int) -> bool:
    return not any(booking.occurrence == occurrence and booking.end > now for booking in record.standing())


def alone(record: Scheduling, occurrence: int | None) -> Scheduling:
    """The scheduling as if it had only this occurrence. None is all of it."""
    if occurrence is None:
        return record
    return _having(record, [each for each in record.generation.bookings if each.occurrence == occurrence])


def _having(record: Scheduling, bookings: list[PlannedBooking]) -> Scheduling:
    [(start, end)] = spans(bookings).values()
    generation = structs.replace(record.generation, start=start, end=end, bookings=bookings)
    return structs.replace(record, current=generation)


def onwards(record: Scheduling, occurrence: int, now: int) -> dict[int, Scheduling]:
    """This occurrence and those that start later, each alone, soonest first."""
    standing = spans(record.standing())
    if (since := standing[occurrence][0]) <= now:
        detail = f"Occurrence {occurrence} has started. Change it alone, or the next one and those after it"
        raise Refused(detail, code="already_started")
    later = sorted((number for number in standing if standing[number][0] >= since), key=standing.__getitem__)
    if len(later) * len(bookings := record.generation.bookings) > limits.SERIES_CHANGE:
        most = limits.SERIES_CHANGE // len(bookings)
        detail = f"Of a series of {len(bookings)} bookings, at most {most} occurrences can change together"
        raise Invalid(f"{detail}, and this asks for {len(later)}")
    by_occurrence = grouped(bookings, lambda each: each.occurrence)
    return {number: _having(record, by_occurrence[number]) for number in later}


def alike(request: ChangeRequest, first: Generation, other: Generation) -> ChangeRequest:
    """The request for another occurrence, whose start and end shift by as much as the first one's."""
    start, end = to_seconds(request.start, "start"), to_seconds(request.end, "end")
    return structs.replace(
        request,
        start=None if start is None else to_time(other.start + start - first.start),
        end=None if end is None else to_time(other.end + end - first.end),
    )


def others(record: Scheduling, occurrence: int) -> list[PlannedBooking]:
    return [booking for booking in record.standing() if booking.occurrence != occurrence]


def put_back(series: Generation, changed: Generation, numbers: Collection[int], now: int) -> Generation:
    """The series with these occurrences replaced. The others stay as they are, and keep their notices."""
    numbers = set(numbers)
    kept = [booking for booking in series.remaining() if booking.occurrence not in numbers]
    bookings = sorted([*kept, *changed.bookings], key=lambda booking: booking.occurrence)
    return structs.replace(
        changed,
        start=min(booking.start for booking in bookings),
        end=max(booking.end for booking in bookings),
        bookings=bookings,
        recurring=True,
        since=now,
        notices={number: at for number, at in series.notices.items() if number not in numbers},
        changed_occurrence=min(numbers) if len(numbers) == 1 else None,
    )


def require_safe_on_first_release(record: Scheduling, resource: str, now: int, *, moves: bool) -> None:
    """Refuse a change that would go wrong because this resource's owner runs the first release."""
    if any(cut.state is State.PREEMPTED for cut in record.cuts.values()):
        cannot = "change a series once an occurrence has been preempted"
    elif moves and record.generation.start <= now:
        cannot = "give an occurrence other times once its series has begun"  # it would repeat past events
    else:
        return
    detail = f"The owner of {resource} runs a release that cannot {cannot}"
    raise Refused(f"{detail}. Cancel the occurrence, and book it anew", code="recurring")
