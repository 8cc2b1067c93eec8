"""What a coordinator asks of each owner for the step that is under way."""

from msgspec import structs

from scheduler_svc.ledger.records.milestones import spans
from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.model.protocol import Hold, Prepare, Verdict
from scheduler_svc.planning.plan import PlannedBooking, lines_for
from scheduler_svc.planning.resize import resized_occurrences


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


def verdict_with_hold(record: Scheduling, owner: str) -> Verdict:
    """The verdict, with all that the owner needs to put confirmed bookings back if it has lost them."""
    verdict = record.verdict(owner)
    if not verdict.confirmed or verdict.keep is None:
        return verdict
    return structs.replace(verdict, hold=_hold(record, record.generation, record.standing(), owner))
