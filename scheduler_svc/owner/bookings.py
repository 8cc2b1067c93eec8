"""What becomes of a share without its coordinator: drafts lapse, time passes, and the owner evicts."""

from collections.abc import Sequence

from msgspec import structs

from scheduler_svc.ledger.events import MOST_BOOKINGS, record_event
from scheduler_svc.ledger.records.owned import OwnedBookings, group_key
from scheduler_svc.ledger.records.record import milestones
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.booking import Booking, BookingState, BookingView
from scheduler_svc.model.errors import Refused
from scheduler_svc.model.events import EventType
from scheduler_svc.model.protocol import Eviction, Report, Seat
from scheduler_svc.planning.instance import grouped


def expire_drafts(tx: Transaction) -> None:
    """Log the expiry of every lapsed draft. Commands do this before they reuse or refuse capacity."""
    for key in grouped(tx.planner.lapsed(tx.now), group_key):
        advance(tx, key)


def advance(tx: Transaction, key: str) -> None:
    """Do what the clock has made due."""
    if not (share := tx.owned.get(key)):
        return
    confirmed, announced = share.having(BookingState.CONFIRMED), share.announced
    for time, kind, occurrence in milestones(confirmed, share.announced):
        if time <= tx.now:
            announce(tx, share, kind, [booking for booking in confirmed if booking.occurrence == occurrence])
            announced = time
    alive = tuple(each for each in share.bookings if each.expires_at is None or each.expires_at > tx.now)
    tx.owned.put(key, structs.replace(share, bookings=alive, announced=announced))


def announce(tx: Transaction, share: OwnedBookings, kind: EventType, bookings: Sequence[Booking]) -> None:
    """Tell this site of another peer's scheduling. Its own are announced by its coordinator."""
    if bookings and share.coordinator != tx.peer_id:
        record_event(
            tx,
            kind,
            coordinator=share.coordinator,
            scheduling_id=share.scheduling_id,
            span=(min(booking.start for booking in bookings), max(booking.end for booking in bookings)),
            bookings=[share.view(tx.peer_id, booking) for booking in bookings[:MOST_BOOKINGS]],
        )


def cut_short(
    tx: Transaction, share: OwnedBookings, bookings: Sequence[Booking], at: int, why: EventType
) -> OwnedBookings:
    """End bookings early. What ran stays, for its cleaning buffer and for the accounts."""
    ids = {booking.id for booking in bookings}
    confirmed = [booking for booking in bookings if booking.state is BookingState.CONFIRMED]
    announce(tx, share, why, [booking for booking in confirmed if booking.end > at])
    # In a group of its own, it no longer passes for a generation that may yet stand.
    ran = [
        structs.replace(booking, end=min(booking.end, at), group=f"{booking.group}-ran")
        for booking in confirmed
        if booking.start < at
    ]
    staying = tuple(booking for booking in share.bookings if booking.id not in ids)
    return structs.replace(share, bookings=staying, ran=(*share.ran, *ran))


def evict(tx: Transaction, victims: Sequence[Booking], free_from: int) -> None:
    """End the occurrences that these bookings belong to, so that nothing of them lasts past `free_from`."""
    at = min(tx.now, free_from)
    for key, lost in grouped(victims, group_key).items():
        share = tx.owned[key]
        for generation, occurrence in grouped(lost, lambda booking: (booking.generation, booking.occurrence)):
            # The other occurrences stay even if undecided here: their coordinator may have confirmed them.
            if bookings := [each for each in share.generation(generation) if each.occurrence == occurrence]:
                eviction = Eviction(generation=generation, occurrence=occurrence, at=tx.now)
                share = cut_short(tx, share, bookings, tx.now, EventType.PREEMPTED)
                share = to_be_reported(tx, structs.replace(share, evictions=(*share.evictions, eviction)))
        ids = {booking.id for booking in lost}
        ran = _until(at, share.ran, ids)
        overran = [each for each in _until(tx.now, share.ran, ids) if each.id in ids and each.end > at]
        # Of a booking that is cut twice, the first record is the true one, and `as_it_ran` takes the last.
        tx.owned.put(key, structs.replace(share, ran=ran, overran=(*overran, *share.overran)))


def _until(at: int, bookings: Sequence[Booking], ids: set[str]) -> tuple[Booking, ...]:
    cut = (structs.replace(each, end=min(each.end, at)) if each.id in ids else each for each in bookings)
    return tuple(each for each in cut if each.start < each.end)


def preempt(tx: Transaction, bookings: Sequence[Booking]) -> None:
    """Evict by the operator's word. Other generations go too, or a change in flight would bring them back."""
    for key, lost in grouped(bookings, group_key).items():
        occurrences = {booking.occurrence for booking in lost}
        evict(
            tx, [*lost, *(each for each in tx.owned[key].bookings if each.occurrence in occurrences)], tx.now
        )


def in_the_way(tx: Transaction, detail: str, bookings: list[Booking]) -> Refused:
    return Refused(
        f"{detail}: {len(bookings)} in the way, listed in `bookings`", bookings=views(tx, bookings)
    )


def views(state: LedgerState, bookings: list[Booking]) -> list[BookingView]:
    shown = sorted(bookings, key=lambda booking: (booking.start, booking.id))[: limits.PAGE]
    return [state.owned[group_key(booking)].view(state.peer_id, booking) for booking in shown]


def to_be_reported(tx: Transaction, share: OwnedBookings) -> OwnedBookings:
    return structs.replace(share, serial=max(share.serial + 1, tx.now), unreported=True)


def report(state: LedgerState, share: OwnedBookings) -> Report:
    firm = [booking for booking in share.bookings if booking.state is not BookingState.DRAFT]
    newest = max((booking.generation for booking in firm), default=None)
    last = {booking.resource_id: booking for booking in sorted(share.generation(newest), key=lambda b: b.end)}
    return Report(
        scheduling_id=share.scheduling_id,
        turn=share.turn,
        serial=share.serial,
        confirmed=next((booking.generation for booking in share.having(BookingState.CONFIRMED)), None),
        generation=newest,
        seats={name: Seat(instance=b.instance, access=access_to(state, b)) for name, b in last.items()},
        runners=share.runners,
        evictions=list(share.evictions),
    )


def access_to(state: LedgerState, booking: Booking) -> dict[str, str]:
    resource = state.resources.get(booking.resource_id)
    return resource.access.get(booking.instance, {}) if resource else {}


def reported(tx: Transaction, key: str, serial: int) -> None:
    if (share := tx.owned.get(key)) and share.serial == serial:
        tx.owned.put(key, structs.replace(share, unreported=False))
