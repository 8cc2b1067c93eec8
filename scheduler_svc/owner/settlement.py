"""Carrying out a coordinator's decision. A verdict only confirms or frees, so it is never refused."""

from msgspec import structs

from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.record import announced_after_change
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.booking import Booking, BookingState, group_of
from scheduler_svc.model.events import EventType
from scheduler_svc.model.protocol import Answer, Cut, Eviction, Outcome, Verdict
from scheduler_svc.model.scheduling import State
from scheduler_svc.owner.bookings import announce, cut_short, evict, report, to_be_reported
from scheduler_svc.planning.instance import grouped

SKEW_S = 3600  # by which a coordinator's clock may be ahead


def share_of(tx: Transaction, coordinator: str, scheduling_id: str) -> OwnedBookings:
    found = tx.owned.get(group_of(coordinator, scheduling_id))
    return found or OwnedBookings(coordinator=coordinator, scheduling_id=scheduling_id)


def settle(tx: Transaction, coordinator: str, verdict: Verdict) -> Answer:
    share = share_of(tx, coordinator, verdict.scheduling_id)
    if verdict.turn >= share.turn:
        latest = tx.now + limits.HOLD_TTL_S
        claimants = [booking for booking in share.generation(verdict.keep) if booking.replaces]
        share = _cut(tx, share, verdict)
        if verdict.confirmed:
            _evict_victims(tx, claimants)
            share = _confirm(tx, share, verdict)
        else:
            share = _keep_as_draft(tx, share, verdict.keep, min(verdict.expires_at, latest))
        keep_until = max(share.keep_until, min(verdict.fence_until, latest))
        share = tx.owned.put(share.group, structs.replace(share, turn=verdict.turn, keep_until=keep_until))
    return Answer(outcome=Outcome.GRANTED, report=report(tx, share))


def _cut(tx: Transaction, share: OwnedBookings, verdict: Verdict) -> OwnedBookings:
    def cut_of(booking: Booking) -> Cut | None:
        return verdict.cuts.get(booking.occurrence, verdict.ended)

    for cut, bookings in grouped(share.bookings, cut_of).items():
        if cut:
            why = EventType.PREEMPTED if cut.state is State.PREEMPTED else EventType.CANCELLED
            share = cut_short(tx, share, bookings, min(cut.at, tx.now), why)
    return share


def _evict_victims(tx: Transaction, claimants: list[Booking]) -> None:
    for claimant in claimants:
        instance = tx.planner.instance(claimant.resource_id, claimant.instance)
        victims = [instance.bookings[victim] for victim in claimant.replaces if victim in instance.bookings]
        start = min(booking.start for booking in tx.owned[claimant.group].generation(claimant.generation))
        evict(tx, victims, start - instance.buffer_s)


def _confirm(tx: Transaction, share: OwnedBookings, verdict: Verdict) -> OwnedBookings:
    kept, former = share.generation(verdict.keep), share.having(BookingState.CONFIRMED)
    announced = share.announced
    if kept and kept[0].state is not BookingState.CONFIRMED:
        kept = [structs.replace(b, state=BookingState.CONFIRMED, expires_at=None, replaces=()) for b in kept]
        announce(tx, share, EventType.MOVED if former else EventType.CONFIRMED, kept)
        announced = announced_after_change(announced, former, kept)
    elif not kept and verdict.keep is not None and _is_lost(tx, share, verdict):
        share = cut_short(tx, share, former, tx.now, EventType.PREEMPTED)
        lost = Eviction(generation=verdict.keep, at=tx.now)
        share = to_be_reported(tx, structs.replace(share, evictions=(*share.evictions, lost)))
    elif not kept:
        # A change leaves out an owner whose bookings are over, or are no longer wanted.
        share = cut_short(tx, share, former, max(tx.now, verdict.end), EventType.CANCELLED)
    return structs.replace(share, bookings=tuple(kept), announced=announced)


def _is_lost(tx: Transaction, share: OwnedBookings, verdict: Verdict) -> bool:
    """Whether bookings that should stand are gone, as only a store restored from before their hold can be."""
    known = {each.generation for each in share.evictions} | {each.generation for each in share.ran}
    if verdict.end <= tx.now or verdict.keep in known:
        return False
    # What the coordinator takes to be over may, by this clock, still have a while to run.
    return not any(verdict.end <= min(booking.end, tx.now + SKEW_S) for booking in share.booked())


def _keep_as_draft(
    tx: Transaction, share: OwnedBookings, generation: int | None, expires_at: int
) -> OwnedBookings:
    kept = [
        structs.replace(booking, state=BookingState.DRAFT, expires_at=expires_at)
        for booking in share.generation(generation)
    ]
    return structs.replace(share, bookings=tuple(kept) if expires_at > tx.now else ())
