"""What happens to bookings without their coordinator: drafts lapse, time passes, and the owner reports."""

from collections.abc import Sequence

from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.events import MOST_BOOKINGS, record_event, risk_notices
from scheduler_svc.ledger.records.milestones import milestones
from scheduler_svc.ledger.records.owned import OwnedBookings, group_key
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.backend import Enforcement
from scheduler_svc.model.booking import Booking, BookingState, BookingView, group_of, number_of
from scheduler_svc.model.caller import Act
from scheduler_svc.model.errors import Refused
from scheduler_svc.model.events import CHANGES, EventType, NoticeType
from scheduler_svc.model.price import to_text
from scheduler_svc.model.protocol import Assignment, Binding, Eviction, Report, Seat
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning import pricing
from scheduler_svc.planning.fit import DemandProfile, fits


def owned_by(tx: Transaction, coordinator: str, scheduling_id: str) -> OwnedBookings:
    """The scheduling's record on this peer, or an empty one that is not stored yet."""
    found = tx.owned.get(group_of(coordinator, scheduling_id))
    return found or OwnedBookings(coordinator=coordinator, scheduling_id=scheduling_id)


def place_of(booking: Booking) -> tuple[str, str]:
    return booking.resource_id, booking.instance


def expire_drafts(tx: Transaction) -> None:
    """Log the expiry of every lapsed draft. Commands do this before they reuse or refuse capacity."""
    for key in grouped(tx.planner.lapsed(tx.now), group_key):
        advance(tx, key)


def advance(tx: Transaction, key: str, until: int = FOREVER) -> None:
    """Do what the clock has made due, but announce nothing that comes after `until`."""
    if not (owned := tx.owned.get(key)):
        return
    confirmed, announced = owned.having(BookingState.CONFIRMED), owned.announced
    for time, kind, occurrence in milestones(confirmed, owned.announced):
        if time <= min(tx.now, until):
            bookings = [booking for booking in confirmed if booking.occurrence == occurrence]
            preempted = kind is EventType.COMPLETED and owned.preempted_at(bookings[0]) < FOREVER
            act = owned.evicted_by.get(occurrence) if preempted else None
            announce(tx, owned, EventType.PREEMPTED if preempted else kind, bookings, act=act)
            announced = time
    if owned.opened and owned.coordinator != tx.peer_id and _has_just_ended(owned, announced):
        # A cancellation may have failed to arrive, so the bill is final only once the coordinator answers.
        owned = to_be_reported(tx, owned)
    alive = tuple(each for each in owned.bookings if each.expires_at is None or each.expires_at > tx.now)
    tx.owned.put(key, structs.replace(owned, bookings=alive, announced=announced))


def _has_just_ended(owned: OwnedBookings, announced: int) -> bool:
    end = max((booking.end for booking in owned.having(BookingState.CONFIRMED)), default=FOREVER)
    return owned.announced < end <= announced


def announce(
    tx: Transaction,
    owned: OwnedBookings,
    kind: EventType | NoticeType,
    bookings: Sequence[Booking],
    reason: str | None = None,
    act: Act | None = None,
) -> None:
    """Record an event about another peer's scheduling. The coordinator announces this peer's own.

    A change without an `act` is attributed to that other peer.
    """
    if bookings and owned.coordinator != tx.peer_id:
        if act:
            act = structs.replace(act, cause=act.cause and f"On {tx.peer_id}, {act.cause}")
        elif kind in CHANGES:
            act = Act.of_peer(owned.coordinator)
        record_event(
            tx,
            kind,
            coordinator=owned.coordinator,
            scheduling_id=owned.scheduling_id,
            span=(min(booking.start for booking in bookings), max(booking.end for booking in bookings)),
            preempted_at=max(map(owned.preempted_at, bookings)),
            bookings=[owned.view(tx.peer_id, booking) for booking in bookings[:MOST_BOOKINGS]],
            reason=reason,
            act=act,
        )


def announce_risks(tx: Transaction, owned: OwnedBookings) -> OwnedBookings:
    """Give a notice for confirmed bookings that have come to be at risk, or are enforced again."""
    coming = {number_of(b): b for b in owned.having(BookingState.CONFIRMED) if b.end > tx.now}
    bindings = _bindings(tx, owned, list(coming.values())) if coming else []
    by_number = {number: each for each in bindings for number in each.numbers if number in coming}
    warned, due = risk_notices(set(owned.warned), by_number)
    for (kind, reason), numbers in due.items():
        announce(tx, owned, kind, [coming[number] for number in numbers], reason)
    return structs.replace(owned, warned=warned)


def cut_short(
    tx: Transaction,
    owned: OwnedBookings,
    bookings: Sequence[Booking],
    at: int,
    why: EventType,
    reason: str | None = None,
    act: Act | None = None,
) -> OwnedBookings:
    """End bookings early. The part that has run is kept, for its cleaning buffer and for the accounts."""
    ids = {booking.id for booking in bookings}
    confirmed = [booking for booking in bookings if booking.state is BookingState.CONFIRMED]
    by_owner, ending = why is EventType.PREEMPTED, [booking for booking in confirmed if booking.end > at]
    announce(tx, owned, why, ending, reason, act)
    owned = owned.without_pledge(ending) if by_owner else owned.with_pledge(ending)
    # What ran gets a group of its own, so that it counts in full beside any later generation.
    ran = [
        structs.replace(pricing.cut(booking, at, by_owner=by_owner), group=f"{booking.group}-ran")
        for booking in confirmed
        if booking.start < at
    ]
    staying = tuple(booking for booking in owned.bookings if booking.id not in ids)
    return structs.replace(owned, bookings=staying, ran=(*owned.ran, *ran))


def has_room(tx: Transaction, bookings: Sequence[Booking]) -> bool:
    """Whether the future part of one scheduling's bookings fits, ignoring the bookings that it has now."""
    coming = [booking for booking in bookings if booking.end > tx.now]
    for (resource_id, name), wanted in grouped(coming, place_of).items():
        if not (instance := tx.planner.offered.get(resource_id, {}).get(name)):
            return False
        demand = DemandProfile(instance.footprint(wanted)).since(tx.now)
        if not fits(instance.free_for(wanted[0].group), demand, 0):
            return False
    return True


def report_lost(tx: Transaction, owned: OwnedBookings, generation: int, reason: str) -> OwnedBookings:
    """Report a generation as evicted, because this peer has lost its bookings and cannot put them back."""
    lost = Eviction(generation=generation, at=tx.now, reason=reason)
    return to_be_reported(tx, structs.replace(owned, evictions=(*owned.evictions, lost)))


def in_the_way(tx: Transaction, detail: str, bookings: list[Booking]) -> Refused:
    """The error for an operator's change that these bookings prevent."""
    detail = f"{detail}: {len(bookings)} in the way, listed in `bookings`"
    return Refused(detail, bookings=views(tx, bookings))


def views(state: LedgerState, bookings: list[Booking]) -> list[BookingView]:
    shown = sorted(bookings, key=lambda booking: (booking.start, booking.id))[: limits.PAGE]
    return [state.owned[group_key(booking)].view(state.peer_id, booking) for booking in shown]


def view_with_access(state: LedgerState, owned: OwnedBookings, booking: Booking, now: int) -> BookingView:
    view = structs.replace(owned.view(state.peer_id, booking), price=to_text(pricing.price_of([booking])))
    if booking.state is not BookingState.CONFIRMED or booking.end <= now:
        return view
    binding = _binding_of(_bindings(state, owned, [booking]), booking)
    access = _with_binding(access_to(state, booking), binding) | owned.runners.get(number_of(booking), {})
    view = structs.replace(view, access=access)
    if not binding:
        return view
    return structs.replace(view, enforcement=binding.enforcement, enforcement_detail=binding.detail)


def to_be_reported(tx: Transaction, owned: OwnedBookings) -> OwnedBookings:
    """Mark the record as changed by this owner, so that its coordinator is sent a report."""
    return structs.replace(owned, serial=max(owned.serial + 1, tx.now), unreported=True)


def report(state: LedgerState, owned: OwnedBookings) -> Report:
    """The report for the coordinator. It describes the newest generation that is prepared or confirmed."""
    newest = max([b.generation for b in owned.bookings if b.state is not BookingState.DRAFT], default=None)
    described = sorted(owned.generation(newest), key=lambda booking: booking.end)
    last = {booking.resource_id: booking for booking in described}
    bindings = _bindings(state, owned, described) if described else []
    return Report(
        scheduling_id=owned.scheduling_id,
        turn=owned.turn,
        serial=owned.serial,
        confirmed=next((booking.generation for booking in owned.having(BookingState.CONFIRMED)), None),
        generation=newest,
        assignments=[
            Assignment(
                instance=instance, numbers=list(map(number_of, each)), access=access_to(state, each[0])
            )
            for (_, instance), each in grouped(described, place_of).items()
        ],
        seats={
            name: Seat(
                instance=b.instance, access=_with_binding(access_to(state, b), _binding_of(bindings, b))
            )
            for name, b in last.items()
        },
        bindings=bindings,
        statement=owned.statement(),
        moved_because=owned.moved_because,
        runners=owned.runners,
        evictions=list(owned.evictions),
        checkin_within_s={
            name: seconds
            for name in last
            if (resource := state.resources.get(name)) and (seconds := resource.offer.checkin_within_s)
        },
    )


def access_to(state: LedgerState, booking: Booking) -> dict[str, str]:
    resource = state.resources.get(booking.resource_id)
    return resource.access.get(booking.instance, {}) if resource else {}


def _bindings(state: LedgerState, owned: OwnedBookings, bookings: list[Booking]) -> list[Binding]:
    """The bindings of one generation's bookings. Those that the back end has not answered for are pending."""
    if not (numbers := {number_of(each) for each in bookings if state.backend(each.resource_id)}):
        return []
    noted = list(owned.terms_of(bookings[0].generation).bindings.values())
    unknown = sorted(numbers.difference(*(each.numbers for each in noted)))
    return [*noted, Binding(numbers=unknown, enforcement=Enforcement.PENDING)] if unknown else noted


def _binding_of(bindings: list[Binding], booking: Booking) -> Binding | None:
    return next((each for each in bindings if number_of(booking) in each.numbers), None) if bindings else None


def _with_binding(access: dict[str, str], binding: Binding | None) -> dict[str, str]:
    """Add the back end's access. Peers accept only `limits.ACCESS` entries, so the first may be dropped."""
    return dict(list((access | binding.access).items())[-limits.ACCESS :]) if binding else access


def mark_reported(tx: Transaction, key: str, serial: int) -> None:
    """The coordinator has had the report with this serial. A later change stays unreported."""
    if (owned := tx.owned.get(key)) and owned.serial == serial:
        tx.owned.put(key, structs.replace(owned, unreported=False))
