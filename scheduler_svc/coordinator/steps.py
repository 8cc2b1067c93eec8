"""The coordinator's commands. Holding, confirming and changing all take the same three steps:

1. `begin_hold` or `begin_confirming` logs the intent and a deadline.
2. Each owner is sent its `request`.
3. `decide` logs the outcome. Past the deadline any replica may log an abort, and the first decision wins.

Owners hear only logged decisions, so a crash at any point leaves either an intent that will be aborted or
a decision that will be repeated.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import structs

from scheduler_svc.coordinator.announcements import announce
from scheduler_svc.ledger.records.record import announced_after_change, milestones
from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.events import EventType
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.protocol import Answer, Cut, Hold, Line, Outcome, Prepare, Report
from scheduler_svc.model.scheduling import State
from scheduler_svc.owner.settlement import settle

DECIDE_WITHIN_S = 6  # and two more for each owner


def begin_hold(tx: Transaction, record: Scheduling, attempt: Generation) -> Scheduling:
    turn = _next_turn(tx, record)
    return _save(
        tx,
        record,
        turn=turn,
        deadline=_deadline(tx, attempt),
        pending=structs.replace(attempt, generation=turn),
        fence_until=max(record.fence_until, attempt.expires_at),
    )


def begin_confirming(tx: Transaction, record: Scheduling) -> Scheduling:
    deadline = _deadline(tx, record.attempt)
    return _save(tx, record, turn=_next_turn(tx, record), deadline=deadline, state=State.CONFIRMING)


def to_ask(record: Scheduling) -> list[str]:
    """The owners of the undecided step, in the order in which all coordinators visit them."""
    attempt = record.pending or record.attempt
    return sorted({peer_of(booking.resource) for booking in attempt.bookings if booking.end > attempt.since})


def request(record: Scheduling, owner: str) -> Hold | Prepare:
    if not (attempt := record.pending):
        return Prepare(scheduling_id=record.id, generation=record.attempt.generation, turn=record.turn)
    prefix = f"{owner}/"
    return Hold(
        scheduling_id=record.id,
        generation=attempt.generation,
        expires_at=attempt.expires_at,
        lines=[
            Line(
                number=booking.number,
                resource_id=booking.resource.removeprefix(prefix),
                instance=booking.instance,
                start=booking.start,
                end=booking.end,
                demand=booking.demand,
                occurrence=booking.occurrence,
                environments=booking.environments,
            )
            for booking in attempt.bookings
            if booking.resource.startswith(prefix)
        ],
        priority=attempt.priority,
        victims=attempt.victims.get(owner, []),
        pinned=[resource.removeprefix(prefix) for resource in attempt.pinned if resource.startswith(prefix)],
        prepared=record.confirmed_at is not None,
        since=attempt.since,
        standing=record.verdict(owner) if record.current else None,
    )


def decide(tx: Transaction, record: Scheduling, answers: Mapping[str, Answer]) -> Scheduling:
    """Commit the undecided step if every owner has granted it, and abort it otherwise."""
    outcomes = [answers[owner].outcome if owner in answers else None for owner in to_ask(record)]
    if any(outcome is not Outcome.GRANTED for outcome in outcomes):
        if Outcome.EXPIRED in outcomes and record.state is State.CONFIRMING:
            return end(tx, record, State.EXPIRED)
        return abort(tx, record)

    attempt = record.pending or record.attempt
    for owner, answer in answers.items():
        attempt = seated(attempt, owner, answer.report, tx.now)
    if record.pending and record.confirmed_at is None:
        record = structs.replace(record, state=State.HELD, ended=None)
        # Owners have the drafts already. Only those of the former generation have anything to learn.
        former = record.current.owners() if record.current else []
        return conclude(tx, record, former, current=attempt, revision=record.revision + 1)
    if record.state is State.CONFIRMING:
        attempt = structs.replace(attempt, victims={})
        record = structs.replace(record, confirmed_at=tx.now, confirmed_revision=record.revision)
        record = conclude(tx, record, current=attempt, state=State.CONFIRMED)
        return announce(tx, record, EventType.CONFIRMED)
    announced = announced_after_change(record.announced, record.attempt.bookings, attempt.bookings)
    record = structs.replace(record, state=State.CONFIRMED, ended=None, announced=announced)
    record = conclude(tx, record, current=attempt, revision=record.revision + 1)
    return announce(tx, record, EventType.MOVED)


def abort(tx: Transaction, record: Scheduling) -> Scheduling:
    state = State.HELD if record.state is State.CONFIRMING else record.state
    return conclude(tx, record, to_ask(record), state=state)


def end(tx: Transaction, record: Scheduling, state: State, at: int | None = None) -> Scheduling:
    """End it early, and abort any undecided step."""
    ended = Cut(at=record.ended.at if record.ended else min(tx.now, at or tx.now), state=state)
    record = conclude(tx, record, state=state, ended=ended, revision=record.revision + 1)
    return announce(tx, record, EventType(state))


def end_occurrence(tx: Transaction, record: Scheduling, occurrence: int, cut: Cut) -> Scheduling:
    if {booking.occurrence for booking in record.standing()} == {occurrence}:
        return end(tx, record, cut.state, cut.at)
    record = conclude(tx, record, cuts={**record.cuts, occurrence: cut}, revision=record.revision + 1)
    return announce(tx, record, EventType(cut.state), occurrence)


def advance(tx: Transaction, scheduling_id: str) -> Scheduling | None:
    """Do what the clock has made due. Every command on a scheduling starts with this."""
    record = tx.schedulings.get(scheduling_id)
    if record and record.deadline is not None and record.deadline <= tx.now:
        record = abort(tx, record)
    if not record or record.deadline is not None or record.next_step() > tx.now:
        return record
    if record.state is State.HELD:
        return end(tx, record, State.EXPIRED)

    standing = record.standing()
    state = State.COMPLETED if all(booking.end <= tx.now for booking in standing) else record.state
    for time, kind, occurrence in milestones(standing, record.announced):
        if time <= tx.now:
            announce(tx, record, kind, occurrence)
    return _save(tx, record, announced=tx.now, state=state)


def conclude(
    tx: Transaction, record: Scheduling, owners: Iterable[str] | None = None, **changes: Any
) -> Scheduling:
    """Log a decision, to be told to `owners`: by default all that the scheduling has had to do with.

    This peer hears it in the same entry.
    """
    if owners is None:
        owners = [owner for each in (record.current, record.pending) if each for owner in each.owners()]
    untold, turn = {*record.untold, *owners}, _next_turn(tx, record)
    others = sorted(untold - {tx.peer_id})
    record = _save(tx, record, turn=turn, decided=turn, deadline=None, pending=None, untold=others, **changes)
    if tx.peer_id in untold:
        settle(tx, tx.peer_id, record.verdict(tx.peer_id))
    return record


def seated(attempt: Generation, owner: str, report: Report | None, now: int) -> Generation:
    """The attempt with the instances and the access that an owner has reported for it."""
    if not report or report.generation != attempt.generation or report.serial < attempt.serials.get(owner, 0):
        return attempt
    seats = {f"{owner}/{resource_id}": seat for resource_id, seat in report.seats.items()}
    bookings = [
        structs.replace(booking, instance=seat.instance)
        if (seat := seats.get(booking.resource)) and seat.instance != booking.instance and booking.end > now
        else booking
        for booking in attempt.bookings
    ]
    access = attempt.access | {resource: seat.access for resource, seat in seats.items()}
    own = {each.number for each in bookings if each.environments and peer_of(each.resource) == owner}
    runners = {number: each for number, each in attempt.runners.items() if number not in own}
    return structs.replace(
        attempt,
        bookings=bookings,
        runners=runners | {number: each for number, each in report.runners.items() if number in own},
        access={resource: each for resource, each in access.items() if each},
        serials=attempt.serials | {owner: report.serial} if report.serial else attempt.serials,
    )


def _save(tx: Transaction, record: Scheduling, **changes: Any) -> Scheduling:
    return tx.schedulings.put(record.id, structs.replace(record, updated_at=tx.now, **changes))


def _next_turn(tx: Transaction, record: Scheduling) -> int:
    """Turns keep up with the clock, so that they still rise after a store is restored from a backup."""
    return max(record.turn + 1, tx.now)


def _deadline(tx: Transaction, attempt: Generation) -> int:
    return tx.now + DECIDE_WITHIN_S + (2 + attempt.extra_s) * len(attempt.owners())
