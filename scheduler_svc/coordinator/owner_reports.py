"""Taking in what owners have done by themselves: evicted bookings, moved them, or had them enforced."""

from msgspec import structs

from scheduler_svc.coordinator import checkins
from scheduler_svc.coordinator.news import announce, announce_risks, on_owner
from scheduler_svc.coordinator.reported import as_reported
from scheduler_svc.coordinator.spending import with_statement
from scheduler_svc.coordinator.steps import abort, advance, end, end_occurrence, give_notice
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Act
from scheduler_svc.model.events import EventType, NoticeType
from scheduler_svc.model.protocol import Cut, Eviction, Report
from scheduler_svc.model.runtime import new_drains
from scheduler_svc.model.scheduling import State
from scheduler_svc.model.time import FOREVER


def acknowledged(tx: Transaction, told: Scheduling, reports: dict[str, Report]) -> None:
    """These owners have carried out the decision that they were `told`."""
    for owner, report in reports.items():
        if report.scheduling_id == told.id:
            apply_owner_report(tx, owner, report)
    record = tx.schedulings.get(told.id)
    if record and (record.decided, record.comparisons) == (told.decided, told.comparisons):
        untold = [owner for owner in record.untold if owner not in reports]
        tx.schedulings.put(record.id, structs.replace(record, untold=untold))


def apply_owner_report(tx: Transaction, owner: str, report: Report) -> Scheduling | None:
    """Take in what an owner has done by itself: evicted bookings, or moved them to other instances."""
    # Starts are left to the agenda, which puts them after the ends of the same instant.
    record = advance(tx, report.scheduling_id, FOREVER if report.evictions else 0)
    if record is None:
        return None
    record = tx.schedulings.put(record.id, with_statement(record, owner, report, tx.now))
    for eviction in report.evictions:
        record = _evicted(tx, record, owner, eviction)
    if not record.current or record.ended or owner not in record.current.owners():
        return record
    generation = as_reported(record.current, owner, report, tx.now)
    drains = new_drains(record.current.runners, generation.runners)
    moved = generation.bookings != record.current.bookings
    record = checkins.as_reported(record, owner, report, tx.now)
    record = structs.replace(record, current=generation, revision=record.revision + moved)
    tx.schedulings.put(record.id, record)
    if moved:
        owned = _owned_here(tx, record, owner)
        act = _owners_act(owner, report.moved_because, owned.moved_by if owned else None)
        record = announce(tx, record, EventType.MOVED, act=act)
    for reason, numbers in drains.items():
        announce(tx, record, NoticeType.DRAINING, reason=on_owner(owner, reason), only=numbers)
    return announce_risks(tx, record)


def _owned_here(tx: Transaction, record: Scheduling, owner: str) -> OwnedBookings | None:
    return tx.owned.get(group_of(tx.peer_id, record.id)) if owner == tx.peer_id else None


def _owners_act(owner: str, cause: str | None, local: Act | None) -> Act:
    """Who is behind an owner's change. Reports name no person, so only this peer's own are known."""
    return structs.replace(local or Act.of_peer(owner), cause=on_owner(owner, cause))


def _evicted(tx: Transaction, record: Scheduling, owner: str, eviction: Eviction) -> Scheduling:
    pending, current = record.pending, record.current
    if pending and pending.number == eviction.generation and owner in pending.owners():
        return abort(tx, record)
    if not current or current.number != eviction.generation or owner not in current.owners():
        return record
    if record.ended or record.state is State.COMPLETED:
        return record
    if eviction.numbers:
        own = {each.number for each in current.bookings if each.owner == owner}.intersection(eviction.numbers)
        if current.flexible:  # a step that loses one of its nodes cannot run on the others
            items = {number % current.flexible.items for number in own}
            own = {each.number for each in current.bookings if each.number % current.flexible.items in items}
        displaced = dict.fromkeys(sorted(own), eviction.cause or "its owner") | current.displaced
        if displaced == current.displaced:
            return record
        return structs.replace(
            record, current=structs.replace(current, displaced=displaced), revision=record.revision + 1
        )
    owned = _owned_here(tx, record, owner)
    act = _owners_act(
        owner, eviction.cause, owned.evicted_by.get(eviction.occurrence or 0) if owned else None
    )
    if eviction.occurrence is None or record.confirmed_at is None:
        return end(tx, record, State.PREEMPTED, eviction.at, eviction.reason, act=act)
    if not any(booking.occurrence == eviction.occurrence for booking in record.standing()):
        return record
    if eviction.notice:
        return give_notice(tx, record, eviction.occurrence, eviction.at, act)
    cut = Cut(at=min(eviction.at, tx.now), state=State.PREEMPTED, reason=eviction.reason)
    return end_occurrence(tx, record, eviction.occurrence, cut, act)
