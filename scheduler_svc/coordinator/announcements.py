"""The coordinator's events."""

from scheduler_svc.coordinator.views import view_booking
from scheduler_svc.ledger.events import MOST_BOOKINGS, record_event
from scheduler_svc.ledger.records.record import spans
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.events import EventType
from scheduler_svc.model.names import peer_of


def announce(
    tx: Transaction, record: Scheduling, kind: EventType, occurrence: int | None = None
) -> Scheduling:
    attempt = record.attempt
    bookings = [booking for booking in attempt.bookings if occurrence in (None, booking.occurrence)]
    local = [booking for booking in bookings if peer_of(booking.resource) == tx.peer_id]
    record_event(
        tx,
        kind,
        coordinator=tx.peer_id,
        scheduling_id=record.id,
        project=record.project,
        revision=record.revision,
        occurrence=occurrence if attempt.recurring else None,
        span=(attempt.start, attempt.end) if occurrence is None else spans(bookings)[occurrence],
        bookings=[view_booking(tx.peer_id, record, booking) for booking in local[:MOST_BOOKINGS]],
    )
    return record
