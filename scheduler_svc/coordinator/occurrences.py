"""Changing one occurrence of a series: it is planned as a scheduling of its own, and then put back."""

from msgspec import structs

from scheduler_svc.ledger.records.milestones import spans
from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.model.errors import NotFound, Refused
from scheduler_svc.model.scheduling import State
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
    series = record.generation
    bookings = [booking for booking in series.bookings if booking.occurrence == occurrence]
    start, end = spans(bookings)[occurrence]
    return structs.replace(record, current=structs.replace(series, start=start, end=end, bookings=bookings))


def others(record: Scheduling, occurrence: int) -> list[PlannedBooking]:
    return [booking for booking in record.standing() if booking.occurrence != occurrence]


def put_back(series: Generation, changed: Generation, occurrence: int, now: int) -> Generation:
    """The series with this occurrence replaced. The others stay as they are, and keep their notices."""
    kept = [booking for booking in series.remaining() if booking.occurrence != occurrence]
    bookings = sorted([*kept, *changed.bookings], key=lambda booking: booking.occurrence)
    return structs.replace(
        changed,
        start=min(booking.start for booking in bookings),
        end=max(booking.end for booking in bookings),
        bookings=bookings,
        recurring=True,
        since=now,
        notices={number: at for number, at in series.notices.items() if number != occurrence},
        changed_occurrence=occurrence,
    )


def require_any_owner_can(record: Scheduling, resource: str, now: int, *, moves: bool) -> None:
    """What the first release would get wrong, as the owner of this resource."""
    if any(cut.state is State.PREEMPTED for cut in record.cuts.values()):
        cannot = "change a series once an occurrence has been preempted"
    elif moves and record.generation.start <= now:
        cannot = "give an occurrence other times once its series has begun"  # it would repeat past events
    else:
        return
    detail = f"The owner of {resource} runs a release that cannot {cannot}"
    raise Refused(f"{detail}. Cancel the occurrence, and book it anew", code="recurring")
