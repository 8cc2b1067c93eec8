"""Closing instances for a time. Planners see a window as bookings of whole instances that nobody evicts."""

from collections.abc import Awaitable, Callable, Iterable

from msgspec import structs

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import group_key
from scheduler_svc.ledger.records.site import StoredMaintenance
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.booking import Booking, BookingState, BookingView, group_of
from scheduler_svc.model.errors import Invalid, NotFound
from scheduler_svc.model.events import EventType
from scheduler_svc.model.maintenance import Maintenance, MaintenanceView
from scheduler_svc.model.names import own_resource
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.time import FOREVER, spell_span, to_end, to_seconds, to_time
from scheduler_svc.model.versions import UNCONDITIONAL, Precondition, etag_of
from scheduler_svc.owner.bookings import announce, expire_drafts, in_the_way, to_be_reported, views
from scheduler_svc.owner.eviction import give_notice, preempt
from scheduler_svc.planning.explain import some_of
from scheduler_svc.planning.fit import DemandProfile, fits
from scheduler_svc.planning.instance import InstancePlanner, grouped
from scheduler_svc.planning.profile import footprint

GROUP = "maintenance"  # one for all windows, so that those that overlap count once


class MaintenanceWindows:
    """Maintenance that is under way or coming."""

    def __init__(self, ledger: Ledger, report_now: Callable[[], Awaitable[None]]) -> None:
        self._ledger = ledger
        self._report_now = report_now

    async def put(
        self, window_id: str, request: Maintenance, precondition: Precondition = UNCONDITIONAL
    ) -> tuple[MaintenanceView, bool]:
        def command(tx: Transaction) -> tuple[MaintenanceView, bool]:
            with precondition.guarding(f"The maintenance {window_id}", lambda: _open_etag(tx, window_id)):
                return put_maintenance(tx, window_id, request)

        put = await self._ledger.execute(command)
        await self._report_now()
        return put

    async def get(self, window_id: str) -> MaintenanceView:
        async with self._ledger.searching() as state:
            require_open(state, window_id, self._ledger.now())
        return view_maintenance(state, window_id)

    async def list(self, paging: Paging) -> Page[MaintenanceView]:
        state, now = await self._ledger.latest(), self._ledger.now()
        shown = ((key, key) for key in state.maintenance if is_open(state, key, now))
        return paging.page(shown, lambda key: view_maintenance(state, key))

    async def delete(self, window_id: str, precondition: Precondition = UNCONDITIONAL) -> None:
        def command(tx: Transaction) -> None:
            with precondition.guarding(f"The maintenance {window_id}", lambda: _open_etag(tx, window_id)):
                delete_maintenance(tx, window_id)

        await self._ledger.execute(command)


def put_maintenance(tx: Transaction, window_id: str, request: Maintenance) -> tuple[MaintenanceView, bool]:
    """Returns it, and whether it is new."""
    expire_drafts(tx)
    window, created = _read(tx, request), not is_open(tx, window_id, tx.now)
    _close(tx, window_id)
    window = _with_bookings(tx, window_id, window)
    obstacles = [booking for closed in window.bookings for booking in _obstacles(tx, closed)]
    if obstacles and not request.force:
        detail = f"{tx.peer_id}/{window.resource_id} is booked {spell_span(window.start, window.end)}"
        raise in_the_way(tx, detail, obstacles)
    tx.maintenance.put(window_id, window)

    moved: list[Booking] = []
    staying: list[Booking] = []
    obstacles.sort(key=lambda booking: (-booking.priority, booking.start, booking.id))
    for key, bookings in grouped(obstacles, group_key).items():
        movable = all(booking in tx.owned[key].bookings for booking in bookings)
        closed = list(dict.fromkeys(booking.instance for booking in bookings))
        if movable and (relocated := _relocate(tx, key, window.resource_id, closed)):
            moved += relocated
        else:
            staying += bookings
    view = view_maintenance(tx, window_id)
    return structs.replace(view, moved=views(tx, moved), preempted=_clear(tx, window, staying)), created


def _clear(tx: Transaction, window: StoredMaintenance, bookings: list[Booking]) -> list[BookingView]:
    """Preempt these for a window. Returns them as they were, with the time at which each is needed."""
    needed_at = max(tx.now, window.start - tx.resources[window.resource_id].offer.buffer_s)
    lots = grouped(bookings, lambda booking: (booking.group, booking.generation, booking.occurrence)).values()
    times = {b.id: to_time(max(needed_at, min(each.start for each in lot))) for lot in lots for b in lot}
    shown = [structs.replace(view, needed_at=times[view.id or ""]) for view in views(tx, bookings)]
    preempt(tx, [booking for lot in lots if not give_notice(tx, lot, needed_at) for booking in lot])
    return shown


def delete_maintenance(tx: Transaction, window_id: str) -> None:
    require_open(tx, window_id, tx.now)
    _close(tx, window_id)


def follow_resource(tx: Transaction, resource_id: str) -> None:
    """Keep the windows of a resource in step with its instances."""
    for window_id, window in list(tx.maintenance.items()):
        if window.resource_id == resource_id and window.end > tx.now:
            _close(tx, window_id)
            if resource_id in tx.resources:
                tx.maintenance.put(window_id, _with_bookings(tx, window_id, window))


def is_open(state: LedgerState, window_id: str, now: int) -> bool:
    """Whether it is there and not over."""
    return window_id in state.maintenance and state.maintenance[window_id].end > now


def require_open(state: LedgerState, window_id: str, now: int) -> None:
    if not is_open(state, window_id, now):
        raise NotFound(f"There is no present or coming maintenance {window_id} on {state.peer_id}")


def view_maintenance(state: LedgerState, window_id: str) -> MaintenanceView:
    window = state.maintenance[window_id]
    return MaintenanceView(
        id=window_id,
        resource=f"{state.peer_id}/{window.resource_id}",
        instance=window.instance,
        start=to_time(window.start),
        end=to_end(window.end),
        reason=window.reason,
        etag=_etag(window),
    )


def _etag(window: StoredMaintenance) -> str:
    return etag_of(window.resource_id, window.instance, window.start, window.end, window.reason)


def _open_etag(tx: Transaction, window_id: str) -> str | None:
    return _etag(tx.maintenance[window_id]) if is_open(tx, window_id, tx.now) else None


def _read(tx: Transaction, request: Maintenance) -> StoredMaintenance:
    resource_id = own_resource(request.resource, tx.peer_id)
    if resource_id not in tx.resources:
        has = some_of(tx.resources)
        raise Invalid(f"`resource`: there is no resource {resource_id} on {tx.peer_id}: it has {has}")
    if request.instance and request.instance not in tx.resources[resource_id].offer.capacities:
        name, offered = f"{tx.peer_id}/{resource_id}", some_of(tx.resources[resource_id].offer.capacities)
        raise Invalid(f"`instance`: {name} has no instance {request.instance}: it has {offered}")
    start, end = to_seconds(request.start, "start"), to_seconds(request.end, "end")
    start, end = tx.now if start is None else start, FOREVER if end is None else end
    if end <= max(start, tx.now):
        raise Invalid("`end` must be after `start`, and in the future")
    return StoredMaintenance(
        resource_id=resource_id, instance=request.instance, start=start, end=end, reason=request.reason
    )


def _with_bookings(tx: Transaction, key: str, window: StoredMaintenance) -> StoredMaintenance:
    """The window with a booking from now on for each of its instances."""
    offered = tx.resources[window.resource_id].offer.capacities
    bookings = [
        Booking(
            id=_booking_id(key, instance),
            resource_id=window.resource_id,
            instance=instance,
            start=max(window.start, tx.now),
            end=window.end,
            demand={},
            group=GROUP,
            maintenance=True,
        )
        for instance in offered
        if window.instance in (None, instance)
    ]
    return structs.replace(window, bookings=tuple(bookings))


def _close(tx: Transaction, window_id: str) -> None:
    """Remove a window. What has passed of it stays for the accounts, under a key that no user can choose."""
    if not (window := tx.maintenance.get(window_id)):
        return
    tx.maintenance.delete(window_id)
    key, end = f"{window_id}@{tx.now}", min(window.end, tx.now)
    past = [
        structs.replace(booking, id=_booking_id(key, booking.instance), end=end)
        for booking in window.bookings
        if booking.start < end
    ]
    if past:
        tx.maintenance.put(key, structs.replace(window, end=end, bookings=tuple(past)))


def _booking_id(key: str, instance: str) -> str:
    return f"{GROUP}-{group_of(key, instance)}"


def _obstacles(tx: Transaction, closed: Booking) -> list[Booking]:
    instance = tx.planner.instance(closed.resource_id, closed.instance)
    if fits(instance.free, DemandProfile(footprint([(closed.start, closed.end, instance.capacity)])), 0):
        return []
    return [
        booking
        for booking in instance.bookings.values()
        if not booking.maintenance
        and booking.end > tx.now
        and instance.overlaps(booking, closed.start, closed.end)
    ]


def _relocate(tx: Transaction, key: str, resource_id: str, closed: list[str]) -> list[Booking]:
    """Move a scheduling off these instances, at the same times. Returns the moved bookings: all, or none.

    It cannot move once it has started, while it is undecided or claimed, or if its user chose the instance.
    """
    owned, instances = tx.owned[key], tx.planner.offered[resource_id]
    coming = [each for each in owned.bookings if each.resource_id == resource_id and each.end > tx.now]
    by_instance = grouped(coming, lambda booking: booking.instance)
    started = {booking.occurrence for booking in owned.bookings if booking.start <= tx.now}
    if (
        any(resource_id in owned.terms_of(booking.generation).pinned for booking in coming)
        or any(booking.state is not BookingState.CONFIRMED for booking in owned.bookings)
        or any(booking.occurrence in started for name in closed for booking in by_instance[name])
        or any(instances[name].claimants(by_instance[name]) for name in closed)
    ):
        return []

    offer, moved = tx.resources[resource_id].offer, dict[str, Booking]()
    others = {name: instance for name, instance in instances.items() if name not in by_instance}
    for name in closed:
        if not (substitute := _substitute(offer, instances[name], by_instance[name], others.values())):
            return []
        del others[substitute]
        moved |= {booking.id: structs.replace(booking, instance=substitute) for booking in by_instance[name]}
    if moved:
        owned = structs.replace(owned, bookings=tuple(moved.get(b.id, b) for b in owned.bookings))
        tx.owned.put(key, to_be_reported(tx, owned))
        announce(tx, owned, EventType.MOVED, list(moved.values()))
    return list(moved.values())


def _substitute(
    offer: Offer, source: InstancePlanner, bookings: list[Booking], others: Iterable[InstancePlanner]
) -> str | None:
    """An instance with room and the labels for these bookings. A whole one is replaced only by its like."""
    whole = any(booking.demand == source.capacity for booking in bookings)
    demand, had = DemandProfile(source.footprint(bookings)), offer.labels.get(source.instance, {})
    selectors = {booking.selector for booking in bookings if booking.selector}
    for other in others:
        labels = offer.labels.get(other.instance, {})
        matches = all(
            s.accepts(labels) and (not s.same or labels[s.same] == had.get(s.same)) for s in selectors
        )
        if matches and (other.capacity == source.capacity or not whole) and fits(other.free, demand, 0):
            return other.instance
    return None
