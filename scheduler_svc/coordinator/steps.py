"""The coordinator's commands. Holding, confirming and changing all take the same three steps:

1. `begin_hold` or `begin_confirming` logs the intent and a deadline.
2. Each owner is sent its `request`.
3. `commit` or `abort` logs the outcome. Past the deadline any replica may abort. The first decision wins.

Owners hear only logged decisions, so a crash at any point leaves either an intent that will be aborted or
a decision that will be repeated.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import structs

from scheduler_svc.coordinator import checkins
from scheduler_svc.coordinator.news import announce, announce_risks, on_owner, with_change
from scheduler_svc.coordinator.reported import as_reported
from scheduler_svc.coordinator.requests import to_ask
from scheduler_svc.coordinator.spending import with_statement
from scheduler_svc.ledger.records.milestones import announced_after_change, curtailed, milestones
from scheduler_svc.ledger.records.scheduling import Generation, LeftOut, Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.caller import Act
from scheduler_svc.model.errors import Refused, Unavailable
from scheduler_svc.model.events import EventType, NoticeType
from scheduler_svc.model.protocol import Answer, Cut, Outcome
from scheduler_svc.model.scheduling import State
from scheduler_svc.model.time import FOREVER, spell_time
from scheduler_svc.owner.bookings import report as own_report
from scheduler_svc.owner.settlement import settle

DECIDE_WITHIN_S = 6  # and two more for each owner
LATE_S = 60  # a release that is later than this follows an outage, in which nobody could check in
RESIZED = "It was resized"


class Undecided(Unavailable):
    """Another step of this scheduling is open."""


def require_decided(record: Scheduling) -> None:
    if record.deadline is not None:
        raise Undecided(f"Another change to the scheduling {record.id} is under way")


def require_held(record: Scheduling) -> None:
    if record.state is State.EXPIRED:
        when = spell_time(record.generation.expires_at)
        raise Refused(f"The hold was good until {when}. Check again for a new one", code="hold_expired")
    if record.state is State.PREEMPTED:
        raise Refused("The scheduling has been preempted. Check again for a new hold")
    if record.state is not State.HELD:
        raise Refused(f"The scheduling is {record.state}, not held", code="not_held")


def begin_hold(
    tx: Transaction, record: Scheduling, generation: Generation, act: Act | None = None
) -> Scheduling:
    turn = _next_turn(tx, record)
    return _save(
        tx,
        record,
        turn=turn,
        deadline=_deadline(tx, generation),
        pending=structs.replace(generation, number=turn),
        acting=act,
        fence_until=max(record.fence_until, generation.expires_at),
    )


def begin_confirming(tx: Transaction, record: Scheduling, act: Act | None = None) -> Scheduling:
    deadline = _deadline(tx, record.generation)
    return _save(
        tx, record, turn=_next_turn(tx, record), deadline=deadline, state=State.CONFIRMING, acting=act
    )


def commit(tx: Transaction, record: Scheduling, answers: Mapping[str, Answer]) -> Scheduling:
    """Every owner has granted the undecided step."""
    generation, act = record.pending or record.generation, record.acting
    for owner, answer in answers.items():
        generation = as_reported(generation, owner, answer.report, tx.now)
    if record.pending and record.confirmed_at is None:
        record = structs.replace(record, state=State.HELD, ended=None)
        # Owners have the drafts already. Only those of the former generation have anything to learn.
        former = record.current.owners() if record.current else []
        if act and former:
            record = with_change(tx, record, EventType.MOVED, generation.changed_occurrence, act)
        return _log_decision(tx, record, former, current=generation, revision=record.revision + 1)
    if record.state is State.CONFIRMING:
        generation = structs.replace(generation, victims={})
        record = checkins.with_terms(record, {owner: answer.report for owner, answer in answers.items()})
        record = structs.replace(record, confirmed_at=tx.now, confirmed_revision=record.revision)
        record = _log_decision(tx, record, current=generation, state=State.CONFIRMED)
        return announce(tx, record, EventType.CONFIRMED, act=act)
    # Deciding takes time. If the new end has passed meanwhile, owners must bill only until that end.
    left_at = min(tx.now, max(generation.end, generation.since))
    record = checkins.after_change(_with_left_out(record, left_at), generation, tx.now)
    announced = announced_after_change(record.announced, record.generation.remaining(), generation.bookings)
    record = structs.replace(record, state=State.CONFIRMED, ended=None, announced=announced)
    record = _log_decision(tx, record, current=generation, revision=record.revision + 1)
    reason = RESIZED if generation.resized else generation.cause
    record = announce(tx, record, EventType.MOVED, generation.changed_occurrence, reason, act=act)
    return announce_risks(tx, record)


def _with_left_out(record: Scheduling, at: int) -> Scheduling:
    """Record how the bookings ended on each owner that a change leaves out.

    Such an owner may miss any number of verdicts, so every later verdict repeats this.
    """
    last = LeftOut(generation=record.generation.number, cut=record.ended or Cut(at=at, state=State.CANCELLED))
    former, asked = dict.fromkeys(record.generation.owners(), last) | record.left_out, to_ask(record)
    return structs.replace(record, left_out={owner: former[owner] for owner in former if owner not in asked})


def refused(tx: Transaction, record: Scheduling, owner: str, answer: Answer) -> Scheduling:
    """A hold that has lapsed on one owner, or that its back end refuses, can never be confirmed: it ends."""
    if record.state is State.CONFIRMING and answer.outcome is Outcome.EXPIRED:
        return end(tx, record, State.EXPIRED)
    if record.state is State.CONFIRMING and answer.outcome is Outcome.NEVER_FITS:
        return end(tx, record, State.CANCELLED, reason=on_owner(owner, answer.detail))
    return abort(tx, record)


def abort(tx: Transaction, record: Scheduling) -> Scheduling:
    """Undo the undecided step."""
    state = State.HELD if record.state is State.CONFIRMING else record.state
    return _log_decision(tx, record, to_ask(record), state=state)


def repeat_decision(tx: Transaction, record: Scheduling) -> Scheduling:
    """Tell all owners how it stands, at a new turn. Any undecided step is aborted."""
    return _log_decision(tx, record, state=State.HELD if record.state is State.CONFIRMING else record.state)


def end(
    tx: Transaction,
    record: Scheduling,
    state: State,
    at: int | None = None,
    reason: str | None = None,
    *,
    act: Act | None = None,
) -> Scheduling:
    """End it early, and abort any undecided step. Its owners are told `reason`, and nothing of `act`."""
    ended = Cut(
        at=record.ended.at if record.ended else min(_reached(tx, record), at or tx.now),
        state=state,
        reason=reason,
    )
    record = _log_decision(tx, record, state=state, ended=ended, revision=record.revision + 1)
    return announce(tx, record, EventType(state), reason=reason, act=act)


def end_occurrence(
    tx: Transaction, record: Scheduling, occurrence: int, cut: Cut, act: Act | None = None
) -> Scheduling:
    if {booking.occurrence for booking in record.standing()} == {occurrence}:
        return end(tx, record, cut.state, cut.at, cut.reason, act=act)
    record = _log_decision(tx, record, cuts={**record.cuts, occurrence: cut}, revision=record.revision + 1)
    return announce(tx, record, EventType(cut.state), occurrence, cut.reason, act=act)


def give_notice(tx: Transaction, record: Scheduling, occurrence: int, at: int, act: Act) -> Scheduling:
    """An owner needs the capacity of an occurrence at this time. It runs on until then, on all its owners."""
    whole = [booking for booking in record.standing() if booking.occurrence == occurrence]
    if (left := curtailed(whole, {occurrence: at})) == whole:
        return record
    last = max((booking.end for booking in left), default=0)
    if last <= (now := _reached(tx, record)):
        return end_occurrence(tx, record, occurrence, Cut(at=min(at, now), state=State.PREEMPTED), act)
    generation = structs.replace(record.generation, notices=record.generation.notices | {occurrence: last})
    noticed = record.noticed | {occurrence: act}
    record = _log_decision(tx, record, current=generation, revision=record.revision + 1, noticed=noticed)
    return announce(tx, record, EventType.MOVED, occurrence, act=act)


def give_up(tx: Transaction, record: Scheduling, reason: str) -> Scheduling:
    """Preempt a flexible scheduling whose displaced steps have found no other place.

    If it has started, it runs on until the first of those steps was due.
    """
    old = record.generation
    last = max((each.end for each in curtailed(record.standing(), {0: old.displaced_from})), default=0)
    if tx.now < old.start or last <= _reached(tx, record):
        return end(tx, record, State.PREEMPTED, reason=reason)
    generation = structs.replace(old, notices={0: last}, cause=reason)
    record = _log_decision(tx, record, current=generation, revision=record.revision + 1)
    return announce(tx, record, EventType.MOVED, reason=reason)


def _reached(tx: Transaction, record: Scheduling) -> int:
    """The present time for this scheduling. A replica whose clock is ahead may have advanced it further."""
    return max(tx.now, record.announced)


def advance(tx: Transaction, scheduling_id: str, until: int = FOREVER) -> Scheduling | None:
    """Do what the clock has made due, but announce nothing that comes after `until`.

    Every command on a scheduling starts with this.
    """
    record = tx.schedulings.get(scheduling_id)
    if record and record.deadline is not None and record.deadline <= tx.now:
        record = abort(tx, record)
    if not record or record.deadline is not None or (due := record.next_step()) > tx.now:
        return record
    if record.state is State.HELD:
        return end(tx, record, State.EXPIRED)
    if record.is_displaced and record.generation.end <= tx.now:
        return end(
            tx, record, State.PREEMPTED, reason="Steps that had lost their place were never planned again"
        )
    if due > (until := min(until, tx.now)):
        return record

    planned = record.generation.bookings if record.is_displaced else record.standing()
    for time, kind, occurrence in milestones(planned, record.announced):
        if time > until:
            break
        if kind is EventType.COMPLETED and occurrence in record.generation.notices:
            cut = Cut(
                at=time,
                state=State.PREEMPTED,
                reason=record.generation.cause if record.generation.displaced else None,
            )
            record = end_occurrence(tx, record, occurrence, cut, record.noticed.get(occurrence))
        else:
            announce(tx, record, kind, occurrence)
    record = _enforce_checkins(tx, record, until)
    completed = not (record.ended or record.is_displaced) and all(
        booking.end <= until for booking in record.standing()
    )
    # A plan that has notice may lose its remaining steps too. It is then over, but did not complete.
    if completed and record.generation.displaced:
        return end(tx, record, State.PREEMPTED, reason=record.generation.cause)
    return _save(tx, record, announced=until, state=State.COMPLETED if completed else record.state)


def _enforce_checkins(tx: Transaction, record: Scheduling, until: int) -> Scheduling:
    """Remind of the check-ins that are due, and release the no-shows as their user would cancel them."""
    for occurrence, due in record.checkins_due().items():
        if due.next_step() > until:
            continue
        if due.reminded and tx.now <= due.by + LATE_S:
            reason = f"Nobody checked in by {spell_time(due.by)}, as {due.resource} requires"
            record = end_occurrence(
                tx, record, occurrence, Cut(at=_reached(tx, record), state=State.CANCELLED, reason=reason)
            )
            continue
        record = checkins.reminded(record, occurrence, tx.now)
        if again := record.checkins_due().get(occurrence):
            reason = f"Check in by {spell_time(again.by)}, or it is released"
            announce(tx, record, NoticeType.CHECKIN_DUE, occurrence, reason)
    return record


def _log_decision(
    tx: Transaction, record: Scheduling, owners: Iterable[str] | None = None, **changes: Any
) -> Scheduling:
    """Log a decision, to be told to `owners`: by default all that the scheduling has had to do with.

    This peer hears it in the same entry.
    """
    if owners is None:
        owners = [owner for each in (record.current, record.pending) if each for owner in each.owners()]
    untold, turn = {*record.untold, *owners}, _next_turn(tx, record)
    others = sorted(untold - {tx.peer_id})
    record = _save(
        tx,
        record,
        turn=turn,
        decided=turn,
        deadline=None,
        pending=None,
        acting=None,
        untold=others,
        **changes,
    )
    if tx.peer_id in untold:
        owned = settle(tx, tx.peer_id, record.verdict(tx.peer_id))
        if owned.opened:
            record = tx.schedulings.put(
                record.id, with_statement(record, tx.peer_id, own_report(tx, owned), tx.now)
            )
    return record


def _save(tx: Transaction, record: Scheduling, **changes: Any) -> Scheduling:
    return tx.schedulings.put(record.id, structs.replace(record, updated_at=tx.now, **changes))


def _next_turn(tx: Transaction, record: Scheduling) -> int:
    """Turns keep up with the clock, so that they still rise after a store is restored from a backup."""
    return max(record.turn + 1, tx.now)


def _deadline(tx: Transaction, generation: Generation) -> int:
    return tx.now + DECIDE_WITHIN_S + (2 + generation.extra_s) * len(generation.owners())
