"""Taking capacity back, for a claimant, for maintenance or for the operator.

What has not started ends at once. What runs gets *notice*: its bookings are cut back to the time at which
their capacity is needed, and go on until then. The planner shows that in the same entry, so the capacity is
free from that time on whether or not the victim's coordinator ever hears of it.
"""

from collections.abc import Sequence

from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.records.milestones import curtailed
from scheduler_svc.ledger.records.owned import OwnedBookings, group_key
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import Booking, BookingState, number_of
from scheduler_svc.model.caller import Act
from scheduler_svc.model.events import EventType
from scheduler_svc.model.protocol import Eviction
from scheduler_svc.owner.bookings import announce, cut_short, place_of, to_be_reported
from scheduler_svc.planning.fit import DemandProfile
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.preemption import when_needed

OUTRANKED = "a booking of higher priority needs its capacity"
ENDED_BY_ADMIN = "an admin ended it"


def evict_victims(tx: Transaction, claimants: Sequence[Booking], bookings: Sequence[Booking]) -> None:
    """Make room for the bookings of a generation that is being confirmed: on instances, and in quotas."""
    by_place = grouped(bookings, place_of) if claimants else {}
    for claimant in claimants:
        place = place_of(claimant)
        _make_room(tx, tx.planner.instance(*place), by_place.get(place, []), claimant.replaces)
    victims = [victim for claimant in claimants for victim in claimant.replaces]
    for allowance in list(tx.accounts.allowances.values()) if victims else ():
        _make_room(tx, allowance, [each for each in bookings if each.id in allowance.bookings], victims)


def _make_room(
    tx: Transaction, planner: InstancePlanner, bookings: list[Booking], claimed: Sequence[str]
) -> None:
    victims = [planner.bookings[victim] for victim in claimed if victim in planner.bookings]
    if bookings and victims:
        load = {name: each for name, each in planner.footprint(bookings).items() if name in planner.capacity}
        free = planner.free_for(bookings[0].group)
        act = Act.of_peer(tx.peer_id, OUTRANKED)
        for lot, needed_at in when_needed(planner, free, DemandProfile(load), 0, victims):
            if not displace(tx, lot, needed_at, "a preemption") and not give_notice(tx, lot, needed_at, act):
                evict(tx, lot, needed_at, act)


def displace(tx: Transaction, lot: Sequence[Booking], needed_at: int, cause: str) -> bool:
    """Take from a flexible plan only the steps that are in the way, for its coordinator to plan again.

    Returns False, and changes nothing, unless the plan is flexible and confirmed and none of those steps has
    started.
    """
    owned, generation = tx.owned[group_key(lot[0])], lot[0].generation
    all_confirmed = all(each.state is BookingState.CONFIRMED for each in owned.bookings)
    if not (owned.terms_of(generation).flexible and all_confirmed):
        return False
    hit = [each for each in lot if each.end > needed_at]
    if any(each.start <= tx.now or each.group != owned.group for each in hit):
        return False
    ids = {each.id for each in hit}
    if gone := [each for each in owned.bookings if each.id in ids]:
        taken = Eviction(generation=generation, at=tx.now, numbers=list(map(number_of, gone)), cause=cause)
        staying = tuple(each for each in owned.bookings if each.id not in ids)
        owned = structs.replace(
            owned.without_pledge(gone),
            bookings=staying,
            evictions=(*owned.evictions, taken),
            # Even if no booking is left here, the steps come back at the tariffs that they had.
            rates={each.resource_id: each.rate for each in gone} | owned.rates,
            keep_until=max(owned.keep_until, *(each.end for each in gone)),
        )
        tx.owned.put(owned.group, to_be_reported(tx, owned))
    return True


def give_notice(tx: Transaction, lot: Sequence[Booking], needed_at: int, act: Act) -> bool:
    """Let these bookings' occurrence run until `needed_at`. Returns False if it must end now instead."""
    owned, generation, occurrence = tx.owned[group_key(lot[0])], lot[0].generation, lot[0].occurrence
    at = max(needed_at, min(booking.start for booking in lot))
    if at <= tx.now or lot[0].group != owned.group or not _has_started(owned, occurrence, tx.now):
        return False
    if (shorter := curtail(tx, owned, generation, occurrence, at, act)) is not owned:
        notice = Eviction(generation=generation, occurrence=occurrence, at=at, notice=True)
        tx.owned.put(owned.group, _with_eviction(tx, shorter, notice, act))
    return True


def _with_eviction(tx: Transaction, owned: OwnedBookings, eviction: Eviction, act: Act) -> OwnedBookings:
    """Record an eviction. The coordinator is told its cause, but not who ordered it or their reason."""
    evictions = (*owned.evictions, structs.replace(eviction, cause=act.cause))
    evicted_by = owned.evicted_by | {eviction.occurrence or 0: act}
    return to_be_reported(tx, structs.replace(owned, evictions=evictions, evicted_by=evicted_by))


def _has_started(owned: OwnedBookings, occurrence: int, now: int) -> bool:
    """Whether the occurrence has started on any of its owners.

    Prepared bookings count, because their coordinator may have confirmed them already.
    """
    return any(
        booking.start - owned.terms_of(booking.generation).lead_s <= now
        for booking in owned.bookings
        if booking.occurrence == occurrence and booking.state is not BookingState.DRAFT
    )


def curtail(
    tx: Transaction, owned: OwnedBookings, generation: int, occurrence: int, at: int, act: Act | None = None
) -> OwnedBookings:
    """The record with one occurrence cut back to `at`, or the same record if it ends by then anyway."""
    whole = [booking for booking in owned.generation(generation) if booking.occurrence == occurrence]
    if (left := curtailed(whole, {occurrence: at})) == whole:
        return owned
    # One booking on each instance lists the victims there. If it is dropped, another takes over the list.
    claims = {place_of(each): each.replaces for each in whole if each.replaces}
    left = [structs.replace(b, replaces=claims.pop(place_of(b), ())) for b in left]
    ids, terms = {booking.id for booking in whole}, owned.terms_of(generation)
    owned = owned.with_terms(generation, structs.replace(terms, notices=terms.notices | {occurrence: at}))
    owned = structs.replace(owned, bookings=(*(each for each in owned.bookings if each.id not in ids), *left))
    owned = owned.without_pledge(whole)
    if whole[0].state is BookingState.CONFIRMED:
        goes_on = any(booking.end > owned.announced for booking in left)
        kind = EventType.MOVED if goes_on else EventType.PREEMPTED
        announce(tx, owned, kind, left if goes_on else whole, act=act)
    return owned


def evict(tx: Transaction, victims: Sequence[Booking], free_from: int, act: Act) -> None:
    """End the occurrences that these bookings belong to, so that nothing of them lasts past `free_from`."""
    at = min(tx.now, free_from)
    for key, lost in grouped(victims, group_key).items():
        owned = tx.owned[key]
        for generation, occurrence in grouped(lost, lambda booking: (booking.generation, booking.occurrence)):
            # The other occurrences stay even if undecided here: their coordinator may have confirmed them.
            if bookings := [each for each in owned.generation(generation) if each.occurrence == occurrence]:
                eviction = Eviction(generation=generation, occurrence=occurrence, at=tx.now)
                owned = cut_short(tx, owned, bookings, tx.now, EventType.PREEMPTED, act=act)
                owned = _with_eviction(tx, owned, eviction, act)
        ids = {booking.id for booking in lost}
        ran = _ended_by(at, owned.ran, ids)
        overran = [each for each in _ended_by(tx.now, owned.ran, ids) if each.id in ids and each.end > at]
        # If a booking is cut twice, the older record is right. It goes last, where `as_it_ran` prefers it.
        shorter = structs.replace(owned, ran=ran, overran=(*overran, *owned.overran))
        tx.owned.put(
            key, shorter if shorter.statement() == owned.statement() else to_be_reported(tx, shorter)
        )


def _ended_by(at: int, bookings: Sequence[Booking], ids: set[str]) -> tuple[Booking, ...]:
    """The bookings, with those in `ids` ending at `at` at the latest. Any that become empty are dropped."""
    cut = (structs.replace(each, end=min(each.end, at)) if each.id in ids else each for each in bookings)
    return tuple(each for each in cut if each.start < each.end)


def preempt(tx: Transaction, bookings: Sequence[Booking], act: Act) -> None:
    """Evict now for the operator. Other generations go too, or a change in flight would bring them back."""
    for key, lost in grouped(bookings, group_key).items():
        occurrences = {booking.occurrence for booking in lost}
        others = [each for each in tx.owned[key].bookings if each.occurrence in occurrences]
        evict(tx, [*lost, *others], tx.now, act)
