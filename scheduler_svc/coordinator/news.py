"""What the coordinator does when an owner acknowledges a decision, or reports what it did by itself."""

from msgspec import structs

from scheduler_svc.coordinator import steps
from scheduler_svc.coordinator.announcements import announce
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.events import EventType
from scheduler_svc.model.protocol import Cut, Eviction, Report
from scheduler_svc.model.scheduling import State


def acknowledged(tx: Transaction, scheduling_id: str, turn: int, reports: dict[str, Report]) -> None:
    """These owners have carried out the decision of this turn."""
    for owner, report in reports.items():
        if report.scheduling_id == scheduling_id:
            take_report(tx, owner, report)
    if (record := tx.schedulings.get(scheduling_id)) and record.decided == turn:
        untold = [owner for owner in record.untold if owner not in reports]
        tx.schedulings.put(record.id, structs.replace(record, untold=untold))


def take_report(tx: Transaction, owner: str, report: Report) -> Scheduling | None:
    record = steps.advance(tx, report.scheduling_id)
    if record is None:
        return None
    for eviction in report.evictions:
        record = _evicted(tx, record, owner, eviction)
    if not record.current or record.ended or owner not in record.current.owners():
        return record
    attempt = steps.seated(record.current, owner, report, tx.now)
    moved = attempt.bookings != record.current.bookings
    record = structs.replace(record, current=attempt, revision=record.revision + moved)
    tx.schedulings.put(record.id, record)
    return announce(tx, record, EventType.MOVED) if moved else record


def _evicted(tx: Transaction, record: Scheduling, owner: str, eviction: Eviction) -> Scheduling:
    pending, current = record.pending, record.current
    if pending and pending.generation == eviction.generation and owner in pending.owners():
        return steps.abort(tx, record)
    if not current or current.generation != eviction.generation or owner not in current.owners():
        return record
    if record.ended or record.state is State.COMPLETED:
        return record
    if eviction.occurrence is None or record.confirmed_at is None:
        return steps.end(tx, record, State.PREEMPTED, eviction.at)
    if not any(booking.occurrence == eviction.occurrence for booking in record.standing()):
        return record
    cut = Cut(at=min(eviction.at, tx.now), state=State.PREEMPTED)
    return steps.end_occurrence(tx, record, eviction.occurrence, cut)
