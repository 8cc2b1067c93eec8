"""Moving confirmed bookings to other instances of their resource, at the same times.

The owner does this by itself, and reports it. So it only swaps instances: a booking is never split, and
those that were on different instances stay on different ones.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.records.owned import OwnedBookings, group_key
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.caller import Act
from scheduler_svc.model.events import EventType
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.selector import ANY_ONE, Selector
from scheduler_svc.model.time import later
from scheduler_svc.owner.bookings import announce, to_be_reported
from scheduler_svc.owner.matching import mismatches
from scheduler_svc.owner.windows import live_bookings
from scheduler_svc.planning.fit import DemandProfile, fits
from scheduler_svc.planning.placement import fullest_first
from scheduler_svc.planning.timetable import Ints, Timetable

FILTERS = 4  # how many boxes of a demand are used to filter the candidates before the full fit

Swaps = dict[str, str]  # from one instance to another
ByInstance = Mapping[str, list[Booking]]


class Relocation(NamedTuple):
    moved: list[Booking]  # on their new instances, with any of the same scheduling that had to move too
    staying: list[Booking]  # unchanged


def relocate(
    tx: Transaction,
    resource_id: str,
    *,
    off: Collection[str] = (),
    bookings: Iterable[Booking] | None = None,
    act: Act | None = None,
) -> Relocation:
    """Move bookings to instances that are not in `off`, highest priority first, keeping `where` and `same`.

    `bookings` are by default all on `off` that are not over. One stays if it has started, is undecided or
    claimed, is on an instance that its user selected, or fits nowhere else. Nothing is preempted or closed.
    """
    if bookings is None:
        tx.update_planner()
        left = (instance for name, instance in tx.planner.offered[resource_id].items() if name in off)
        bookings = [booking for instance in left for booking in live_bookings(instance, tx.now)]
    act = act or Act.of_peer(tx.peer_id)
    moved: list[Booking] = []
    staying: list[Booking] = []
    finder = _SubstituteFinder(tx, resource_id, set(off))
    in_order = sorted(bookings, key=lambda booking: (-booking.priority, booking.start, booking.id))
    for key, displaced in grouped(in_order, group_key).items():
        own = _relocate_scheduling(tx, finder, tx.owned[key], displaced, act)
        ids = {booking.id for booking in own}
        moved += own
        staying += [booking for booking in displaced if booking.id not in ids]
    return Relocation(moved, staying)


def _relocate_scheduling(
    tx: Transaction, finder: "_SubstituteFinder", owned: OwnedBookings, displaced: list[Booking], act: Act
) -> list[Booking]:
    """Move one scheduling's displaced bookings, and return those that moved.

    A series that has the same instances in every occurrence moves as a whole if it can. Otherwise each
    occurrence moves by itself.
    """
    coming = [b for b in owned.bookings if b.resource_id == finder.resource_id and b.end > tx.now]
    if (
        not {booking.id for booking in displaced} <= {booking.id for booking in coming}
        or any(booking.state is not BookingState.CONFIRMED for booking in owned.bookings)
        or finder.resource_id in owned.terms_of(coming[0].generation).pinned
    ):
        return []
    started = {booking.occurrence for booking in owned.bookings if booking.start <= tx.now}
    occurrences = grouped(coming, lambda booking: booking.occurrence)
    alike = len({frozenset((b.instance, b.selector) for b in each) for each in occurrences.values()}) == 1
    moved: list[Booking] = []
    if alike and started.isdisjoint(occurrences):
        moved = _swap(tx, owned.group, coming, finder.swaps(coming, displaced))
    if not moved and len(occurrences) > 1 and _reads_assignments(tx, owned.coordinator):
        for number, hit in grouped(displaced, lambda booking: booking.occurrence).items():
            if number not in started:
                moved += _swap(tx, owned.group, occurrences[number], finder.swaps(occurrences[number], hit))
    if moved:
        owned = to_be_reported(
            tx, structs.replace(tx.owned[owned.group], moved_because=act.cause, moved_by=act)
        )
        announce(tx, tx.owned.put(owned.group, owned), EventType.MOVED, moved, act=act)
    return moved


def _reads_assignments(tx: Transaction, coordinator: str) -> bool:
    """Whether the coordinator understands that occurrences may be on different instances.

    An older release reads only one instance for each resource. It is recognised by sending no entry id with
    its position in the log.
    """
    known = tx.epochs.get(coordinator)
    return coordinator == tx.peer_id or bool(known and known.position and known.position.entry)


def _swap(tx: Transaction, key: str, bookings: list[Booking], swaps: Swaps) -> list[Booking]:
    moved = {b.id: structs.replace(b, instance=swaps[b.instance]) for b in bookings if b.instance in swaps}
    if moved:
        owned = tx.owned[key]
        tx.owned.put(key, structs.replace(owned, bookings=tuple(moved.get(b.id, b) for b in owned.bookings)))
    return list(moved.values())


class _SubstituteFinder:
    """Finds substitute instances on one resource. Each call sees the moves made before it."""

    def __init__(self, tx: Transaction, resource_id: str, avoid: Collection[str]) -> None:
        self.resource_id = resource_id
        self._tx = tx
        self._fleet = tx.planner.fleets[resource_id]
        self._offered = tx.planner.offered[resource_id]
        self._instances = list(self._offered.values())
        self._usable = np.array([name not in avoid for name in self._offered], np.bool_)
        self._timetable: Timetable | None = None

    def swaps(self, bookings: list[Booking], displaced: list[Booking]) -> Swaps:
        """A substitute for every instance of `displaced`, or no swaps at all.

        `bookings` are the displaced ones and the rest of their series or occurrence. Steps that share an
        instance move together, so its substitute must suit them all.
        """
        self._tx.update_planner()
        leaving = {booking.instance for booking in displaced}
        on = grouped(bookings, lambda booking: booking.instance)
        by_selector = grouped(bookings, lambda booking: booking.selector or ANY_ONE)
        taken, swaps = set(on), Swaps()
        for selector in sorted(by_selector, key=lambda each: not each.same):
            everyone = {b.instance: on[b.instance] for b in by_selector[selector] if b.instance not in swaps}
            if not (hit := {name: each for name, each in everyone.items() if name in leaving}):
                continue
            found = self._in_one_zone(selector, hit, taken, home=True)
            if not found and selector.same:
                found = self._in_one_zone(selector, everyone, taken, home=False)
            if not found:
                return {}
            swaps |= found
            taken.update(found.values())
        self._timetable = None
        touched = (each for each in by_selector.values() if any(b.instance in swaps for b in each))
        after = (
            structs.replace(b, instance=swaps.get(b.instance, b.instance)) for each in touched for b in each
        )
        return {} if any(mismatches(self._fleet.offer, after)) else swaps

    def _in_one_zone(self, selector: Selector, sources: ByInstance, taken: set[str], *, home: bool) -> Swaps:
        """Substitutes that all lie in one zone: the sources' own if `home`, and otherwise another.

        For a selector without `same`, all instances are one zone.
        """
        if any(self._offered[name].claimants(each) for name, each in sources.items()):
            return {}
        selection, zones = self._fleet.select(selector), np.full(len(self._instances), -1)
        zones[selection.array] = selection.zones
        at_home = zones == zones[self._fleet.indexes[next(iter(sources))]]
        indexes = np.flatnonzero(self._usable & (zones >= 0) & (at_home == home))
        batches = [
            (batch, self._candidates(self._matching(indexes, batch), batch.demand))
            for batch in self._alike_sources(sources)
        ]
        of_first = zones[batches[0][1]]
        _, firsts, counts = np.unique(of_first, return_index=True, return_counts=True)
        for zone in of_first[np.sort(firsts[counts >= len(batches[0][0].sources)])]:
            swaps, used = Swaps(), taken.copy()
            for batch, candidates in batches:
                fitting = self._fitting(batch, candidates[zones[candidates] == zone], used)
                swaps.update(zip(batch.sources, fitting, strict=False))
                used.update(swaps.values())
            if len(swaps) == len(sources):
                return swaps
        return {}

    def _alike_sources(self, sources: ByInstance) -> list["_AlikeSources"]:
        """Group the sources by what they need. The largest come first, as smaller ones have more choice."""
        batches: dict[object, _AlikeSources] = {}
        for name, bookings in sources.items():
            source = self._offered[name]
            whole = source.capacity if any(b.demand == source.capacity for b in bookings) else None
            load = source.footprint(bookings)
            selectors = frozenset(b.selector for b in bookings if b.selector)
            key = (
                selectors,
                whole and tuple(whole.items()),
                *((each, *profile) for each, profile in load.items()),
            )
            if key not in batches:
                batches[key] = _AlikeSources(DemandProfile(load), whole, selectors, [])
            batches[key].sources.append(name)
        return sorted(batches.values(), key=lambda batch: sorted(batch.demand.peak.items()), reverse=True)

    def _matching(self, indexes: Ints, batch: "_AlikeSources") -> Ints:
        for selector in batch.selectors:
            indexes = indexes[np.isin(indexes, self._fleet.select(selector).array)]
        return indexes

    def _candidates(self, indexes: Ints, demand: DemandProfile) -> Ints:
        """The instances that may have room, best first."""
        if not demand.boxes or not len(indexes):
            return indexes
        dimensions = list(demand.peak)
        if not self._timetable or not set(dimensions) <= set(self._timetable.dimensions):
            frees = [instance.free for instance in self._instances]
            self._timetable = self._fleet.timetable(self._instances, frees, dimensions)
        boxes = [(name, start, later(length, start), n) for name, start, length, n in demand.boxes]
        for name, start, end, amount in boxes[:FILTERS]:
            if not len(indexes := indexes[self._timetable.lows(indexes, [name], start, end)[0] >= amount]):
                return indexes
        if not self._fleet.offer.pack:
            return indexes
        first = min(boxes, key=lambda box: box[1])
        return indexes[fullest_first(self._fleet, self._timetable, indexes, dimensions, first[1:3])]

    def _fitting(self, batch: "_AlikeSources", candidates: Ints, taken: set[str]) -> Iterator[str]:
        for other in map(self._instances.__getitem__, candidates):
            like = batch.whole in (None, other.capacity)
            if like and other.instance not in taken and fits(other.free, batch.demand, 0):
                yield other.instance


class _AlikeSources(NamedTuple):
    """Instances to vacate that have equal demands. One that is taken `whole` needs an equal capacity."""

    demand: DemandProfile
    whole: Amounts | None
    selectors: frozenset[Selector]
    sources: list[str]
