"""A scheduling as its user sees it."""

from scheduler_svc.ledger.records.record import spans
from scheduler_svc.ledger.records.scheduling import PlannedBooking, Scheduling
from scheduler_svc.model.booking import BookingState, BookingView, booking_id, group_of
from scheduler_svc.model.check import Span
from scheduler_svc.model.quantities import to_numbers
from scheduler_svc.model.scheduling import OccurrenceView, Phase, SchedulingView, State
from scheduler_svc.model.time import to_end, to_time


def span_of(record: Scheduling) -> tuple[int, int]:
    """Its start and end. One that was ended while it ran ends there."""
    attempt = record.attempt
    if record.ended and record.confirmed_at is not None and attempt.start <= record.ended.at:
        return attempt.start, min(attempt.end, record.ended.at)
    return attempt.start, attempt.end


def held_span(record: Scheduling | None) -> Span | None:
    if record is None or record.state is not State.HELD:
        return None
    return Span(start=to_time(record.attempt.start), end=to_end(record.attempt.end))


def view_scheduling(peer_id: str, record: Scheduling, now: int) -> SchedulingView:
    attempt, (start, end) = record.attempt, span_of(record)
    over = record.ended or record.state is State.COMPLETED or end <= now
    usable = record.state is State.CONFIRMED
    return SchedulingView(
        scheduling_id=record.id,
        name=attempt.name,
        project=record.project,
        state=record.state,
        phase=Phase.ENDED if over else Phase.ACTIVE if start <= now else Phase.UPCOMING,
        revision=record.revision,
        start=to_time(start),
        end=to_end(end),
        priority=attempt.priority,
        when_possible=record.awaits_rebooking
        if record.state is State.PREEMPTED
        else attempt.not_before is not None,
        hold_expires_at=to_time(attempt.expires_at) if record.state is State.HELD else None,
        occurrences=_occurrences(record, now) if attempt.recurring else [],
        bookings=[
            view_booking(peer_id, record, booking, with_access=usable) for booking in record.bookings()
        ],
    )


def view_booking(
    peer_id: str, record: Scheduling, booking: PlannedBooking, *, with_access: bool = False
) -> BookingView:
    attempt = record.attempt
    access = attempt.access.get(booking.resource, {}) | attempt.runners.get(booking.number, {})
    return BookingView(
        id=booking_id(group_of(peer_id, record.id), attempt.generation, booking.number),
        state=BookingState.DRAFT if record.confirmed_at is None else BookingState.CONFIRMED,
        resource=booking.resource,
        instance=booking.instance,
        step=booking.step,
        occurrence=booking.occurrence if attempt.recurring else None,
        start=to_time(booking.start),
        end=to_end(booking.end),
        demand=to_numbers(booking.demand),
        environments=list(booking.environments),
        access=access if with_access else {},
    )


def _occurrences(record: Scheduling, now: int) -> list[OccurrenceView]:
    views = []
    for occurrence, (start, end) in spans(record.attempt.bookings).items():
        cut = record.cuts.get(occurrence, record.ended)
        if record.confirmed_at is not None and end <= (cut.at if cut else now):
            state = State.COMPLETED
        else:
            state = cut.state if cut else record.state
        views.append(
            OccurrenceView(occurrence=occurrence, start=to_time(start), end=to_time(end), state=state)
        )
    return views
