"""Closing instances for a time. Planners see a window as bookings of whole instances that nobody evicts."""

from bisect import bisect_right
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from itertools import islice

from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.site import StoredMaintenance
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.booking import Booking, BookingView, group_of
from scheduler_svc.model.caller import Act, Caller
from scheduler_svc.model.errors import NotFound
from scheduler_svc.model.maintenance import Maintenance, MaintenanceView, WindowView
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.ranges import compress
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.time import spell_span, to_end, to_time
from scheduler_svc.model.versions import UNCONDITIONAL, Precondition, etag_of
from scheduler_svc.owner.bookings import expire_drafts, in_the_way, views
from scheduler_svc.owner.eviction import displace, give_notice, preempt
from scheduler_svc.owner.relocation import relocate
from scheduler_svc.owner.windows import (
    live_bookings,
    read_maintenance,
    require_within_limit,
    selected,
    windows,
)
from scheduler_svc.planning.explain import some_of

GROUP = "maintenance"  # one for all windows, so that those that overlap count once


class MaintenanceWindows:
    """Maintenance that is under way or coming."""

    def __init__(self, ledger: Ledger, report_now: Callable[[], Awaitable[None]]) -> None:
        self._ledger = ledger
        self._report_now = report_now

    async def put(
        self,
        window_id: str,
        request: Maintenance,
        precondition: Precondition = UNCONDITIONAL,
        *,
        dry_run: bool = False,
        caller: Caller | None = None,
    ) -> tuple[MaintenanceView, bool]:
        """Returns the maintenance, and whether it is new. A dry run is forced, and then rolled back."""

        def command(tx: Transaction) -> tuple[MaintenanceView, bool]:
            mark, wanted = len(tx.journal), structs.replace(request, force=request.force or dry_run)
            with precondition.guarding(f"The maintenance {window_id}", lambda: _open_etag(tx, window_id)):
                view, created = put_maintenance(tx, window_id, wanted, caller)
            if dry_run:
                tx.roll_back(mark)
                return structs.replace(view, dry_run=True, etag=None), False
            return view, created

        put = await self._ledger.execute(command)
        await self._report_now()
        return put

    async def get(self, window_id: str) -> MaintenanceView:
        async with self._ledger.searching() as state:
            require_open(state, window_id, self._ledger.now())
        return view_maintenance(state, window_id, self._ledger.now())

    async def list(self, paging: Paging) -> Page[MaintenanceView]:
        state, now = await self._ledger.latest(), self._ledger.now()
        shown = ((key, key) for key in state.maintenance if is_open(state, key, now))
        return paging.page(shown, lambda key: view_maintenance(state, key, now))

    async def delete(self, window_id: str, precondition: Precondition = UNCONDITIONAL) -> None:
        def command(tx: Transaction) -> None:
            with precondition.guarding(f"The maintenance {window_id}", lambda: _open_etag(tx, window_id)):
                delete_maintenance(tx, window_id)

        await self._ledger.execute(command)


def put_maintenance(
    tx: Transaction, window_id: str, request: Maintenance, caller: Caller | None = None
) -> tuple[MaintenanceView, bool]:
    """Returns the maintenance, and whether it is new."""
    expire_drafts(tx)
    stored, created = read_maintenance(tx, request), not is_open(tx, window_id, tx.now)
    stored = _with_bookings(tx, window_id, stored)
    obstacles, closes_at = _obstacles(tx, stored)
    if obstacles and not request.force:
        detail = f"{tx.peer_id}/{stored.resource_id} is booked {spell_span(stored.start, stored.end)}"
        raise in_the_way(tx, detail, obstacles)
    _remove(tx, window_id)
    tx.maintenance.put(window_id, stored)
    view = view_maintenance(tx, window_id, tx.now)
    if obstacles:
        reason, cause = request.reason and f"Maintenance: {request.reason}", "maintenance needs its instances"
        act = caller.act(reason, cause) if caller else Act.of_peer(tx.peer_id, cause)
        moved, staying = relocate(tx, stored.resource_id, bookings=obstacles, act=act)
        view = structs.replace(view, in_the_way=len(obstacles), moved=views(tx, moved))
        view = structs.replace(view, preempted=_preempt_obstacles(tx, stored, staying, closes_at, act))
    return view, created


def _preempt_obstacles(
    tx: Transaction,
    stored: StoredMaintenance,
    bookings: list[Booking],
    closes_at: Mapping[str, int],
    act: Act,
) -> list[BookingView]:
    """Preempt these bookings. Returns them as they were, each with the time at which it must be gone."""
    buffer_s = tx.resources[stored.resource_id].offer.buffer_s
    lots = [
        (lot, max(tx.now, min(closes_at[booking.id] for booking in lot) - buffer_s))
        for lot in grouped(bookings, lambda b: (b.group, b.generation, b.occurrence)).values()
    ]
    times: dict[str, datetime] = {}
    for lot, needed_at in lots:
        times |= dict.fromkeys((b.id for b in lot), to_time(max(needed_at, min(b.start for b in lot))))
    shown = [structs.replace(view, needed_at=times[view.id or ""]) for view in views(tx, bookings)]
    lots = [(lot, needed_at) for lot, needed_at in lots if not displace(tx, lot, needed_at, "maintenance")]
    at_once = [
        booking for lot, needed_at in lots if not give_notice(tx, lot, needed_at, act) for booking in lot
    ]
    preempt(tx, at_once, act)
    return shown


def delete_maintenance(tx: Transaction, window_id: str) -> None:
    require_open(tx, window_id, tx.now)
    _remove(tx, window_id)


def follow_resource(tx: Transaction, resource_id: str, old: Offer) -> list[str]:
    """Keep the maintenance of a resource in step with its instances and labels. Returns warnings."""
    offer, warnings = tx.resources[resource_id].offer, []
    for key, stored in list(tx.maintenance.items()):
        if stored.resource_id != resource_id or stored.end <= tx.now:
            continue
        had, has = set(selected(stored, old)), set(selected(stored, offer))
        joined, left = sorted(has - had), sorted((had - has) & offer.capacities.keys())
        if stored.rolling and (joined or left):
            warnings.append(
                f"The maintenance {key} rolls over the instances that it was planned for. "
                f"Put it again to take in the change to {some_of(joined + left)}"
            )
        elif stored.where:
            changes = {"now closes": joined, "no longer closes": left}
            warnings += [f"The maintenance {key} {how} {some_of(who)}" for how, who in changes.items() if who]
        if had == has and old.capacities.keys() == offer.capacities.keys():
            continue
        if not stored.rolling:
            require_within_limit(stored, len(has))
        remaining = tuple(name for name in stored.instances if name in offer.capacities)
        stored = _with_bookings(tx, key, structs.replace(stored, instances=remaining))
        if joined and (obstacles := [b for b in _obstacles(tx, stored)[0] if b.instance not in had]):
            closed = some_of(dict.fromkeys(booking.instance for booking in obstacles))
            raise in_the_way(tx, f"With these labels, the maintenance {key} would close {closed}", obstacles)
        _remove(tx, key)
        tx.maintenance.put(key, stored)
    return warnings


def is_open(state: LedgerState, window_id: str, now: int) -> bool:
    """Whether the maintenance exists and is not over."""
    return window_id in state.maintenance and state.maintenance[window_id].end > now


def require_open(state: LedgerState, window_id: str, now: int) -> None:
    if not is_open(state, window_id, now):
        raise NotFound(f"There is no present or coming maintenance {window_id} on {state.peer_id}")


def view_maintenance(state: LedgerState, window_id: str, now: int) -> MaintenanceView:
    stored = state.maintenance[window_id]
    view = MaintenanceView(
        id=window_id,
        resource=f"{state.peer_id}/{stored.resource_id}",
        instance=stored.instance,
        instances=list(stored.instances) or None,
        where=stored.where,
        start=to_time(stored.start),
        end=to_end(stored.start + stored.length if stored.length else stored.end),
        rolling=stored.rolling,
        reason=stored.reason,
        etag=_etag(stored),
    )
    if rule := stored.repetition:
        until = None if rule.until is None else to_time(rule.until)
        view = structs.replace(view, cron=rule.cron, timezone=rule.timezone, count=rule.count, until=until)
    if stored.instances or stored.where or stored.length:
        coming = windows(stored, state.resources[stored.resource_id].offer, now)
        shown = [
            WindowView(start=to_time(start), end=to_end(end), instances=compress(names))
            for _, start, end, names in islice(coming, limits.PAGE)
        ]
        view = structs.replace(view, windows=shown)
    return view


def _etag(stored: StoredMaintenance) -> str:
    return etag_of(structs.replace(stored, bookings=(), batches=()))


def _open_etag(tx: Transaction, window_id: str) -> str | None:
    return _etag(tx.maintenance[window_id]) if is_open(tx, window_id, tx.now) else None


def _with_bookings(tx: Transaction, key: str, stored: StoredMaintenance) -> StoredMaintenance:
    """The maintenance with its bookings: one for each instance in each window, from now on."""
    coming = windows(stored, tx.resources[stored.resource_id].offer, tx.now)
    bookings = [
        Booking(
            id=_booking_id(key, instance, occurrence),
            resource_id=stored.resource_id,
            instance=instance,
            start=max(start, tx.now),
            end=end,
            demand={},
            group=GROUP,
            occurrence=occurrence,
            maintenance=True,
        )
        for occurrence, start, end, instances in coming
        for instance in instances
    ]
    return structs.replace(stored, bookings=tuple(bookings))


def _remove(tx: Transaction, window_id: str) -> None:
    """Remove a maintenance. Its past part stays for the accounts, under a key that no user can choose."""
    if not (window := tx.maintenance.get(window_id)):
        return
    tx.maintenance.delete(window_id)
    key, end = f"{window_id}@{tx.now}", min(window.end, tx.now)
    past = [
        structs.replace(each, id=_booking_id(key, each.instance, each.occurrence), end=min(each.end, end))
        for each in window.bookings
        if each.start < end
    ]
    if past:
        tx.maintenance.put(key, structs.replace(window, end=end, bookings=tuple(past)))


def _booking_id(key: str, instance: str, occurrence: int) -> str:
    return f"{GROUP}-{group_of(key, f'{instance}/{occurrence}' if occurrence else instance)}"


def _obstacles(tx: Transaction, stored: StoredMaintenance) -> tuple[list[Booking], dict[str, int]]:
    """The bookings in the way. Also, by booking id, the start of the first window that each runs into."""
    instances, obstacles, closes_at = tx.planner.offered[stored.resource_id], [], {}
    for name, closed in grouped(stored.bookings, lambda booking: booking.instance).items():
        instance = instances[name]
        for booking in live_bookings(instance, tx.now):
            first = bisect_right(closed, booking.start, key=lambda window: window.end)
            if first < len(closed) and instance.overlaps(booking, closed[first].start, closed[first].end):
                obstacles.append(booking)
                closes_at[booking.id] = closed[first].start
    return obstacles, closes_at
