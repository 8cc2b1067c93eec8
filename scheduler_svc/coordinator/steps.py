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
from scheduler_svc.coordinator.news import announce, with_change
from scheduler_svc.coordinator.spending import with_statement
from scheduler_svc.ledger.events import risk_notices
from scheduler_svc.ledger.records.scheduling import (
    Generation,
    OwnedBookings,
    Scheduling,
    announced_after_change,
    curtailed,
    milestones,
    spans,
)
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Act
from scheduler_svc.model.errors import Refused, Unavailable
from scheduler_svc.model.events import EventType, NoticeType
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.protocol import (
    Answer,
    Assignment,
    Binding,
    Cut,
    Eviction,
    Hold,
    Outcome,
    Prepare,
    Report,
    Verdict,
)
from scheduler_svc.model.runtime import new_drains
from scheduler_svc.model.scheduling import State
from scheduler_svc.model.time import FOREVER, spell_time
from scheduler_svc.owner.bookings import report as own_report
from scheduler_svc.owner.settlement import settle
from scheduler_svc.planning.plan import PlannedBooking, lines_for
from scheduler_svc.planning.resize import resized_occurrences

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


def to_ask(record: Scheduling) -> list[str]:
    """The owners of the undecided step, in the order in which all coordinators visit them."""
    generation = record.pending or record.generation
    return sorted({booking.owner for booking in _uncut(record, generation) if booking.end > generation.since})


def _uncut(record: Scheduling, generation: Generation) -> list[PlannedBooking]:
    """An occurrence that has ended early stays on record, but no owner is asked for it again."""
    return [booking for booking in generation.bookings if booking.occurrence not in record.cuts]


def request(record: Scheduling, owner: str) -> Hold | Prepare:
    if not (generation := record.pending):
        return Prepare(scheduling_id=record.id, generation=record.generation.number, turn=record.turn)
    hold = _hold(record, generation, _uncut(record, generation), owner)
    return structs.replace(hold, standing=record.verdict(owner)) if record.current else hold


def _hold(record: Scheduling, generation: Generation, bookings: list[PlannedBooking], owner: str) -> Hold:
    prefix, lines = f"{owner}/", lines_for(owner, bookings)
    whole = spans(bookings)
    return Hold(
        scheduling_id=record.id,
        generation=generation.number,
        expires_at=generation.expires_at,
        lines=lines,
        priority=generation.priority,
        victims=generation.victims.get(owner, []),
        pinned=[each.removeprefix(prefix) for each in generation.pinned if each.startswith(prefix)],
        lead_s=min((line.start - whole[line.occurrence][0] for line in lines), default=0),
        resized=resized_occurrences(bookings),
        prepared=record.confirmed_at is not None,
        since=generation.since,
        flexible=bool(generation.flexible),
        items=generation.flexible.items if generation.flexible else 0,
        changing=generation.changing,
        choices={
            name.removeprefix(prefix): each
            for name, each in generation.choices.items()
            if name.startswith(prefix)
        },
        currencies=list(generation.max_price or ()),
    )


def commit(tx: Transaction, record: Scheduling, answers: Mapping[str, Answer]) -> Scheduling:
    """Every owner has granted the undecided step."""
    generation, act = record.pending or record.generation, record.acting
    for owner, answer in answers.items():
        generation = _as_reported(generation, owner, answer.report, tx.now)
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
    record = checkins.after_change(record, generation, tx.now)
    announced = announced_after_change(record.announced, record.generation.remaining(), generation.bookings)
    record = structs.replace(record, state=State.CONFIRMED, ended=None, announced=announced)
    record = _log_decision(tx, record, current=generation, revision=record.revision + 1)
    reason = RESIZED if generation.resized else generation.cause
    record = announce(tx, record, EventType.MOVED, generation.changed_occurrence, reason, act=act)
    return _announce_risks(tx, record)


def refused(tx: Transaction, record: Scheduling, owner: str, answer: Answer) -> Scheduling:
    """A hold that has lapsed on one owner, or that its back end refuses, can never be confirmed: it ends."""
    if record.state is State.CONFIRMING and answer.outcome is Outcome.EXPIRED:
        return end(tx, record, State.EXPIRED)
    if record.state is State.CONFIRMING and answer.outcome is Outcome.NEVER_FITS:
        return end(tx, record, State.CANCELLED, reason=_on(owner, answer.detail))
    return abort(tx, record)


def abort(tx: Transaction, record: Scheduling) -> Scheduling:
    """Undo the undecided step."""
    state = State.HELD if record.state is State.CONFIRMING else record.state
    return _log_decision(tx, record, to_ask(record), state=state)


def repeat_decision(tx: Transaction, record: Scheduling) -> Scheduling:
    """Tell all owners how it stands, at a new turn. Any undecided step is aborted."""
    return _log_decision(tx, record, state=State.HELD if record.state is State.CONFIRMING else record.state)


def verdict_with_hold(record: Scheduling, owner: str) -> Verdict:
    """With all that an owner needs to put confirmed bookings back, in case its store has lost them."""
    verdict = record.verdict(owner)
    if not verdict.confirmed or verdict.keep is None:
        return verdict
    return structs.replace(verdict, hold=_hold(record, record.generation, record.standing(), owner))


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
    """Displaced steps have found no other place. What has started runs on until the first of them was due."""
    old = record.generation
    last = max((each.end for each in curtailed(record.standing(), {0: old.displaced_from})), default=0)
    if tx.now < old.start or last <= _reached(tx, record):
        return end(tx, record, State.PREEMPTED, reason=reason)
    generation = structs.replace(old, notices={0: last}, cause=reason)
    record = _log_decision(tx, record, current=generation, revision=record.revision + 1)
    return announce(tx, record, EventType.MOVED, reason=reason)


def _reached(tx: Transaction, record: Scheduling) -> int:
    """How far its time has come. A replica whose clock is ahead may have taken it past this one's."""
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
    record = _attend(tx, record, until)
    completed = not (record.ended or record.is_displaced) and all(
        booking.end <= until for booking in record.standing()
    )
    return _save(tx, record, announced=until, state=State.COMPLETED if completed else record.state)


def _attend(tx: Transaction, record: Scheduling, until: int) -> Scheduling:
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


def _as_reported(generation: Generation, owner: str, report: Report | None, now: int) -> Generation:
    """The generation with the instances and the access that an owner has reported for it."""
    last_serial = generation.serials.get(owner, 0)
    if not report or report.generation != generation.number or report.serial < last_serial:
        return generation
    assignments = report.assignments or _from_seats(generation, owner, report)
    assigned = {number: each for each in assignments for number in each.numbers}
    bookings, access = [], {name: each for name, each in generation.access.items() if peer_of(name) != owner}
    for booking in generation.bookings:
        if booking.owner == owner and (assignment := assigned.get(booking.number)):
            if assignment.instance != booking.instance and booking.end > now:
                booking = structs.replace(booking, instance=assignment.instance)
            if access.setdefault(booking.resource, assignment.access) != assignment.access:
                access[f"{booking.resource}/{booking.instance}"] = assignment.access
        bookings.append(booking)
    own = {each.number for each in bookings if each.environments and each.owner == owner}
    runners = {number: each for number, each in generation.runners.items() if number not in own}
    return structs.replace(
        generation,
        bookings=bookings,
        runners=runners | {number: each for number, each in report.runners.items() if number in own},
        bindings=_bindings(generation, owner, report) if report.bindings or generation.bindings else {},
        access=access if any(access.values()) else {},
        serials=generation.serials | {owner: report.serial} if report.serial else generation.serials,
    )


def _bindings(generation: Generation, owner: str, report: Report) -> dict[int, Binding]:
    told: dict[int, Binding] = {}
    for binding in report.bindings:
        told |= dict.fromkeys(binding.numbers, structs.replace(binding, numbers=[]))
    known = (
        (b.number, (told if b.owner == owner else generation.bindings).get(b.number))
        for b in generation.bookings
    )
    return {number: binding for number, binding in known if binding}


def _from_seats(generation: Generation, owner: str, report: Report) -> list[Assignment]:
    """For an owner that reports one instance for each resource."""
    return [
        Assignment(
            instance=seat.instance,
            numbers=[b.number for b in generation.bookings if b.resource == f"{owner}/{resource_id}"],
            access=seat.access,
        )
        for resource_id, seat in report.seats.items()
    ]


def _save(tx: Transaction, record: Scheduling, **changes: Any) -> Scheduling:
    return tx.schedulings.put(record.id, structs.replace(record, updated_at=tx.now, **changes))


def _next_turn(tx: Transaction, record: Scheduling) -> int:
    """Turns keep up with the clock, so that they still rise after a store is restored from a backup."""
    return max(record.turn + 1, tx.now)


def _deadline(tx: Transaction, generation: Generation) -> int:
    return tx.now + DECIDE_WITHIN_S + (2 + generation.extra_s) * len(generation.owners())


def acknowledged(tx: Transaction, scheduling_id: str, turn: int, reports: dict[str, Report]) -> None:
    """These owners have carried out the decision of this turn."""
    for owner, report in reports.items():
        if report.scheduling_id == scheduling_id:
            apply_owner_report(tx, owner, report)
    if (record := tx.schedulings.get(scheduling_id)) and record.decided == turn:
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
    generation = _as_reported(record.current, owner, report, tx.now)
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
        announce(tx, record, NoticeType.DRAINING, reason=_on(owner, reason), only=numbers)
    return _announce_risks(tx, record)


def _announce_risks(tx: Transaction, record: Scheduling) -> Scheduling:
    """Give a notice for bookings that have come to be at risk, or are enforced again."""
    if record.state is not State.CONFIRMED or not (bindings := record.generation.bindings):
        return record
    coming = {b.number: b for b in record.standing() if b.end > tx.now and b.number in bindings}
    warned, due = risk_notices(set(record.warned), {number: bindings[number] for number in coming})
    for (kind, detail), numbers in due.items():
        bookings = [coming[number] for number in numbers]
        occurrence, *others = {booking.occurrence for booking in bookings}
        reason = _on(", ".join(sorted({booking.owner for booking in bookings})), detail)
        announce(tx, record, kind, None if others else occurrence, reason, only=set(numbers))
    return (
        tx.schedulings.put(record.id, structs.replace(record, warned=warned))
        if warned != record.warned
        else record
    )


def _on(owner: str, detail: str | None) -> str | None:
    return detail and f"On {owner}, {detail}"[: limits.TEXT]


def _owned_here(tx: Transaction, record: Scheduling, owner: str) -> OwnedBookings | None:
    return tx.owned.get(group_of(tx.peer_id, record.id)) if owner == tx.peer_id else None


def _owners_act(owner: str, cause: str | None, local: Act | None) -> Act:
    """Reports name no person, so that is known only where this peer is the owner."""
    return structs.replace(local or Act.of_peer(owner), cause=_on(owner, cause))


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
