"""Carrying out a coordinator's decision. A verdict only confirms or frees, so it is never refused."""

from functools import partial

from msgspec import structs

from scheduler_svc.grouping import grouped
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
    owned_by,
    report_lost,
    to_be_reported,
)
from scheduler_svc.owner.eviction import curtail, evict_victims

LOST = "An owner's store was restored or replaced, and has no room for it"
SKEW_S = 3600  # how far a coordinator's clock may be ahead of this one


def settle(tx: Transaction, coordinator: str, verdict: Verdict) -> OwnedBookings:
    owned = owned_by(tx, coordinator, verdict.scheduling_id)
    if verdict.notices and (verdict.ended or verdict.cuts):
        advance(tx, owned.group)  # bookings that have run out their notice are announced before they go
        owned = owned_by(tx, coordinator, verdict.scheduling_id)
    if verdict.turn >= owned.turn:
        latest, stated = tx.now + limits.HOLD_TTL_S, owned.statement()
        claimants = [booking for booking in owned.generation(verdict.keep) if booking.replaces]
        had_confirmed = any(each.end > tx.now for each in owned.having(BookingState.CONFIRMED))
        owned = _cut(tx, _catch_up(tx, owned, verdict), verdict)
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
        if had_confirmed and not owned.bookings:  # keep the turn, or a delayed verdict would put them back
            keep_until = max(keep_until, tx.now + LINGER_S)
        owned = tx.owned.put(owned.group, structs.replace(owned, turn=verdict.turn, keep_until=keep_until))
    return owned


def _catch_up(tx: Transaction, owned: OwnedBookings, verdict: Verdict) -> OwnedBookings:
    """Apply a confirmation that never arrived, because the verdict that ends the bookings came first.

    They then cost the same as if both verdicts had arrived in order.
    """
    unheard = [b for b in owned.generation(verdict.last_confirmed) if b.state is BookingState.PREPARED]
    if not any(booking.replaces for booking in unheard):
        return _confirm_generation(tx, owned, unheard) if unheard else owned
    # Their victims were never evicted, so they have not run, and only a commitment is due.
    given_up = [b for b in unheard if (cut := _cut_of(verdict, b)) and cut.state is State.CANCELLED]
    return _with_rates(owned, unheard).with_pledge(given_up, instead=given_up)


def _cut_of(verdict: Verdict, booking: Booking) -> Cut | None:
    dropped = verdict.dropped if booking.generation == verdict.last_confirmed else None
    return verdict.cuts.get(booking.occurrence, dropped or verdict.ended)


def _cut(tx: Transaction, owned: OwnedBookings, verdict: Verdict) -> OwnedBookings:
    for cut, bookings in grouped(owned.bookings, partial(_cut_of, verdict)).items():
        if cut:
            why = EventType.PREEMPTED if cut.state is State.PREEMPTED else EventType.CANCELLED
            kept_until = verdict.end if cut is verdict.dropped else 0  # this clock may be behind
            owned = cut_short(tx, owned, bookings, max(min(cut.at, tx.now), kept_until), why, cut.reason)
    for occurrence, at in verdict.notices.items():
        for generation in dict.fromkeys(booking.generation for booking in owned.bookings):
            if verdict.keep in (None, generation):
                owned = curtail(tx, owned, generation, occurrence, at)
    return owned


def _confirm(tx: Transaction, owned: OwnedBookings, verdict: Verdict) -> OwnedBookings:
    kept, former = owned.generation(verdict.keep), owned.having(BookingState.CONFIRMED)
    if kept and kept[0].state is not BookingState.CONFIRMED:
        owned = _confirm_generation(tx, owned, kept)
    elif verdict.keep is not None and is_lost(tx, owned, verdict):
        owned = cut_short(tx, owned, former, tx.now, EventType.PREEMPTED, LOST, Act.of_peer(tx.peer_id))
        owned = report_lost(tx, owned, verdict.keep, LOST)
    elif not kept:
        # No `dropped` says when they ended. The turn does, as it is at least the time of its decision.
        at = max(min(tx.now, verdict.turn), verdict.end)
        owned = cut_short(tx, owned, former, at, EventType.CANCELLED)
    return structs.replace(owned, bookings=tuple(owned.generation(verdict.keep)))


def _confirm_generation(tx: Transaction, owned: OwnedBookings, bookings: list[Booking]) -> OwnedBookings:
    """Confirm one generation in place of the former. Committed bookings of the former stay due."""
    former, generation = owned.having(BookingState.CONFIRMED), bookings[0].generation
    new = [structs.replace(b, state=BookingState.CONFIRMED, expires_at=None, replaces=()) for b in bookings]
    announce(tx, owned, EventType.MOVED if former else EventType.CONFIRMED, new)
    later = (b for b in owned.bookings if b.generation > generation and b.state is not BookingState.CONFIRMED)
    return structs.replace(
        _with_rates(owned.with_pledge(former), new),
        bookings=(*new, *later),
        announced=announced_after_change(owned.announced, former, new),
    ).without_met_pledges()


def _with_rates(owned: OwnedBookings, confirmed: list[Booking]) -> OwnedBookings:
    if not (rates := {each.resource_id: each.rate for each in confirmed if each.rate}):
        return owned
    return structs.replace(owned, rates=rates | owned.rates, opened=owned.opened or confirmed[0].generation)


def is_lost(tx: Transaction, owned: OwnedBookings, verdict: Verdict) -> bool:
    """Whether bookings that the verdict keeps are missing. That happens only after a restore."""
    if not verdict.confirmed or verdict.keep is None or owned.generation(verdict.keep):
        return False
    known = {each.generation for each in owned.evictions} | {each.generation for each in owned.ran}
    if verdict.end <= max(tx.now, tx.count(FORGOTTEN_UNTIL)) or verdict.keep in known:
        return False
    if verdict.since is not None:
        return verdict.end > verdict.since  # a change that left nothing to run here was never sent here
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
