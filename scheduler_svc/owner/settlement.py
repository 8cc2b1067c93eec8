"""Carrying out a coordinator's decision. A verdict only confirms or frees, so it is never refused."""

from msgspec import structs

from scheduler_svc.ledger.records.milestones import announced_after_change
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.scheduling import LINGER_S
from scheduler_svc.ledger.state import FORGOTTEN_UNTIL, Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.caller import Act
from scheduler_svc.model.events import EventType
from scheduler_svc.model.protocol import Cut, Verdict
from scheduler_svc.model.scheduling import State
from scheduler_svc.owner.bookings import (
    advance,
    announce,
    announce_risks,
    cut_short,
    lose,
    owned_by,
    to_be_reported,
)
from scheduler_svc.owner.eviction import curtail, evict_victims
from scheduler_svc.planning.instance import grouped

LOST = "An owner's store was restored or replaced, and has no room for it"
SKEW_S = 3600  # by which a coordinator's clock may be ahead


def settle(tx: Transaction, coordinator: str, verdict: Verdict) -> OwnedBookings:
    owned = owned_by(tx, coordinator, verdict.scheduling_id)
    if verdict.notices and (verdict.ended or verdict.cuts):
        advance(tx, owned.group)  # bookings that have run out their notice are announced before they go
        owned = owned_by(tx, coordinator, verdict.scheduling_id)
    if verdict.turn >= owned.turn:
        latest, stated = tx.now + limits.HOLD_TTL_S, owned.statement()
        claimants = [booking for booking in owned.generation(verdict.keep) if booking.replaces]
        had_confirmed = any(each.end > tx.now for each in owned.having(BookingState.CONFIRMED))
        owned = _cut(tx, owned, verdict)
        if verdict.confirmed:
            evict_victims(tx, claimants, owned.generation(verdict.keep))
            owned = _confirm(tx, owned, verdict)
            if owned.warned:  # a change may have ended the risk
                owned = announce_risks(tx, owned)
        else:
            owned = _keep_as_draft(tx, owned, verdict.keep, min(verdict.expires_at, latest))
        if coordinator != tx.peer_id and owned.opened and owned.statement() != stated:
            owned = to_be_reported(tx, owned)  # the answer may be lost, and this record may retire soon
        keep_until = max(owned.keep_until, min(verdict.fence_until, latest))
        if had_confirmed and not owned.bookings:  # an earlier verdict on its way would put them back
            keep_until = max(keep_until, tx.now + LINGER_S)
        owned = tx.owned.put(owned.group, structs.replace(owned, turn=verdict.turn, keep_until=keep_until))
    return owned


def _cut(tx: Transaction, owned: OwnedBookings, verdict: Verdict) -> OwnedBookings:
    def cut_of(booking: Booking) -> Cut | None:
        return verdict.cuts.get(booking.occurrence, verdict.ended)

    unheard = (b for b in owned.generation(verdict.last_confirmed) if b.state is BookingState.PREPARED)
    owned = _pledge(owned, [b for b in unheard if (cut := cut_of(b)) and cut.state is State.CANCELLED])
    for cut, bookings in grouped(owned.bookings, cut_of).items():
        if cut:
            why = EventType.PREEMPTED if cut.state is State.PREEMPTED else EventType.CANCELLED
            owned = cut_short(tx, owned, bookings, min(cut.at, tx.now), why, cut.reason)
    for occurrence, at in verdict.notices.items():
        for generation in dict.fromkeys(booking.generation for booking in owned.bookings):
            if verdict.keep in (None, generation):
                owned = curtail(tx, owned, generation, occurrence, at)
    return owned


def _pledge(owned: OwnedBookings, unheard: list[Booking]) -> OwnedBookings:
    """Committed bookings are due in full, also when their cancellation overtakes their confirmation."""
    if (pledging := owned.with_pledge(unheard, instead=unheard)) is owned:
        return owned
    return structs.replace(pledging, opened=owned.opened or unheard[0].generation)


def _confirm(tx: Transaction, owned: OwnedBookings, verdict: Verdict) -> OwnedBookings:
    kept, former = owned.generation(verdict.keep), owned.having(BookingState.CONFIRMED)
    announced = owned.announced
    if kept and kept[0].state is not BookingState.CONFIRMED:
        kept = [structs.replace(b, state=BookingState.CONFIRMED, expires_at=None, replaces=()) for b in kept]
        announce(tx, owned, EventType.MOVED if former else EventType.CONFIRMED, kept)
        announced = announced_after_change(announced, former, kept)
        if rates := {each.resource_id: each.rate for each in kept if each.rate}:
            opened = owned.opened or kept[0].generation
            owned = structs.replace(owned.with_pledge(former), rates=rates | owned.rates, opened=opened)
    elif verdict.keep is not None and is_lost(tx, owned, verdict):
        owned = cut_short(tx, owned, former, tx.now, EventType.PREEMPTED, LOST, Act.of_peer(tx.peer_id))
        owned = lose(tx, owned, verdict.keep, LOST)
    elif not kept:
        # A change leaves out an owner whose bookings are over, or are no longer wanted.
        # They end when that was decided, however late it is heard: a turn is never before its time.
        at = max(min(tx.now, verdict.turn), verdict.end)
        owned = cut_short(tx, owned, former, at, EventType.CANCELLED)
    return structs.replace(owned, bookings=tuple(kept), announced=announced)


def is_lost(tx: Transaction, owned: OwnedBookings, verdict: Verdict) -> bool:
    """Whether bookings that should stand are gone, as only a store restored from before their hold can be."""
    if not verdict.confirmed or verdict.keep is None or owned.generation(verdict.keep):
        return False
    known = {each.generation for each in owned.evictions} | {each.generation for each in owned.ran}
    if verdict.end <= max(tx.now, tx.count(FORGOTTEN_UNTIL)) or verdict.keep in known:
        return False
    if verdict.since is not None:
        return verdict.end > verdict.since  # or else the change was never sent here
    # This clock may be behind the coordinator's, so a booking that it saw end may still be running here.
    return not any(verdict.end <= min(booking.end, tx.now + SKEW_S) for booking in owned.booked())


def _keep_as_draft(
    tx: Transaction, owned: OwnedBookings, generation: int | None, expires_at: int
) -> OwnedBookings:
    kept = [
        structs.replace(booking, state=BookingState.DRAFT, expires_at=expires_at)
        for booking in owned.generation(generation)
    ]
    if generation is not None and (terms := owned.terms.get(generation)) and terms.bindings:
        owned = owned.with_terms(generation, structs.replace(terms, bindings={}))  # no back end holds a draft
    return structs.replace(owned, bookings=tuple(kept) if expires_at > tx.now else ())
