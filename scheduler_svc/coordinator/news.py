"""Telling what happens to a scheduling: in an event, and in its own list of changes."""

from collections.abc import Collection

from msgspec import structs

from scheduler_svc.ledger.events import MOST_BOOKINGS, record_event, risk_notices
from scheduler_svc.ledger.records.milestones import spans
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Act
from scheduler_svc.model.events import CHANGES, EventType, NoticeType
from scheduler_svc.model.scheduling import Change, State
from scheduler_svc.model.time import to_time


def announce(
    tx: Transaction,
    record: Scheduling,
    kind: EventType | NoticeType,
    occurrence: int | None = None,
    reason: str | None = None,
    only: Collection[int] | None = None,
    *,
    act: Act | None = None,
) -> Scheduling:
    """Record an event or a notice. `only` limits the bookings that it lists, by their numbers.

    A change without an `act` is attributed to this peer.
    """
    generation = record.generation
    if act or kind in CHANGES:
        act = act or Act.of_peer(tx.peer_id)
        act = structs.replace(act, cause=act.cause or reason)
        record = tx.schedulings.put(record.id, with_change(tx, record, kind, occurrence, act))
    bookings = [booking for booking in generation.remaining() if occurrence in (None, booking.occurrence)]
    local = [
        booking
        for booking in bookings
        if booking.owner == tx.peer_id and (only is None or booking.number in only)
    ]
    record_event(
        tx,
        kind,
        coordinator=tx.peer_id,
        scheduling_id=record.id,
        project=record.project,
        user=record.user,
        revision=record.revision,
        occurrence=occurrence if generation.recurring else None,
        span=generation.span() if occurrence is None else spans(bookings or generation.bookings)[occurrence],
        preempted_at=record.preempted_at(occurrence),
        bookings=[record.view(tx.peer_id, booking) for booking in local[:MOST_BOOKINGS]],
        reason=reason,
        act=act,
        unconfirmed=record.confirmed_at is None,
    )
    return record


def with_change(
    tx: Transaction, record: Scheduling, kind: str, occurrence: int | None, act: Act
) -> Scheduling:
    """Add to the list of changes. A repeat replaces the last one, so move-ups do not crowd out the rest."""
    occurrence = occurrence if record.generation.recurring else None
    change = Change(type=kind, time=to_time(tx.now), occurrence=occurrence, by=act.by, reason=act.why)
    earlier = record.changes
    if earlier and structs.replace(earlier[-1], time=change.time) == change:
        earlier = earlier[:-1]
    return structs.replace(record, changes=(*earlier, change)[-limits.CHANGES :])


def announce_risks(tx: Transaction, record: Scheduling) -> Scheduling:
    """Give a notice for bookings that have come to be at risk, or are enforced again."""
    if record.state is not State.CONFIRMED or not (bindings := record.generation.bindings):
        return record
    coming = {b.number: b for b in record.standing() if b.end > tx.now and b.number in bindings}
    warned, due = risk_notices(set(record.warned), {number: bindings[number] for number in coming})
    for (kind, detail), numbers in due.items():
        bookings = [coming[number] for number in numbers]
        occurrence, *others = {booking.occurrence for booking in bookings}
        reason = on_owner(", ".join(sorted({booking.owner for booking in bookings})), detail)
        announce(tx, record, kind, None if others else occurrence, reason, only=set(numbers))
    return (
        tx.schedulings.put(record.id, structs.replace(record, warned=warned))
        if warned != record.warned
        else record
    )


def on_owner(owner: str, detail: str | None) -> str | None:
    return detail and f"On {owner}, {detail}"[: limits.TEXT]
