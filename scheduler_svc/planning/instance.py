"""The bookings of one instance, and how they count against its capacity.

An instance must stay within its capacity however its open holds end. Three rules see to that:

1. Only one generation of a scheduling will stand, so a scheduling counts as the largest of its generations.
2. A generation that claims victims counts only for what it needs beyond them. The victims count in full
   until they are evicted. Subtracting them early would overbook the instance if the hold lapsed.
3. A claimant cannot count on what another generation of its victim takes, as that one is not evicted.
   Say a hold of 4 GPUs is claimed, and its user holds again with 3. The claim then frees only 1.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Collection, Iterable, Iterator
from copy import copy
from functools import cached_property
from typing import Self

from scheduler_svc.grouping import grouped
from scheduler_svc.model.booking import OUTSIDE, Booking, BookingState
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.fit import FreeCapacity, raised
from scheduler_svc.planning.profile import Footprint, envelope, excess, footprint, merge, total
from scheduler_svc.planning.skyline import Skyline

Bookings = tuple[Booking, ...]


class InstancePlanner:
    def __init__(self, instance: str) -> None:
        self.instance = instance
        self.capacity: Amounts = {}
        self.buffer_s = 0
        self.bookings: dict[str, Booking] = {}
        self.groups: dict[str, Bookings] = {}
        self._claims: dict[str, frozenset[str]] = {}  # the victims of each group that has any
        self._maintenance: dict[str, tuple[int, int]] = {}
        self._holds = 0
        self._edges: tuple[list[tuple[int, str]], list[int]] | None = None  # sorted starts and ends
        self._frozen: Self | None = None
        self.free = self._free({}, {})

    def frozen(self) -> Self:
        """A copy that never changes. The two share their indexes until this one is next updated."""
        if self._frozen is None:
            self._frozen = copy(self)
        return self._frozen

    def with_bookings(self, added: list[Booking]) -> Self:
        other = copy(self)
        other._copy_indexes()
        other.update([], added)
        return other

    def reshape(self, capacity: Amounts, buffer_s: int) -> None:
        if (capacity, buffer_s) != (self.capacity, self.buffer_s):
            self._copy_indexes()
            self.capacity, self.buffer_s = capacity, buffer_s
            empty = {dimension: Skyline.flat(amount) for dimension, amount in capacity.items()}
            self.free = self._free(empty, empty)
            groups = list(self.groups.values())
            self._recount([], groups, [], list(map(self._counted, groups)))

    def update(self, removed: list[Booking], added: list[Booking]) -> None:
        if self._frozen:
            self._copy_indexes()
        ids = {booking.id for booking in (*removed, *added)}
        touched = {booking.group: None for booking in (*removed, *added)}
        if self._claims:
            siblings = [booking for group in touched for booking in self.groups.get(group, ())]
            touched.update(dict.fromkeys(self.claimants([*siblings, *added])))
        before = [self.groups[group] for group in touched if group in self.groups]
        counted = [self._counted(bookings) for bookings in before]

        for booking in removed:
            self._forget(booking)
        for booking in added:
            self._remember(booking)
        arrivals = grouped(added, lambda booking: booking.group)
        for group in touched:
            staying = [booking for booking in self.groups.pop(group, ()) if booking.id not in ids]
            self._claims.pop(group, None)
            if bookings := (*staying, *arrivals.get(group, ())):
                self.groups[group] = bookings
                if claimed := [victim for booking in bookings for victim in booking.replaces]:
                    self._claims[group] = frozenset(claimed)

        after = [self.groups[group] for group in touched if group in self.groups]
        self._recount(before, after, counted, [self._counted(bookings) for bookings in after])

    def free_for(self, group: str | None) -> FreeCapacity:
        """What a new generation of `group` may take: its old ones are not in its way, but see rule 3."""
        own = self.groups.get(group or "")
        if not own:
            return self.free
        claimants = [self.groups[claimant] for claimant in self.claimants(own)]
        now = [self._counted(bookings) for bookings in (own, *claimants)]
        then = [self._counted(bookings, sparing=group) for bookings in claimants]
        return self._free(
            raised(self._without_debts(own), _difference(now, then)),
            raised(self.free.without_holds, self._confirmed(own)),
        )

    def _without_debts(self, own: Bookings) -> dict[str, Skyline]:
        """The skylines, raised to 0 where a cluster's own work has overbooked the instance.

        Otherwise a booking that such work overlaps could not even keep what it has.
        """
        skylines, debts = self.free.skylines, Footprint()
        start, end = min([each.start for each in own]), max([each.end for each in own])
        for name, skyline in skylines.items():
            if skyline.first_below(0, start, end) < end and any(
                key.startswith(OUTSIDE) for key in self.bookings
            ):
                times, values = skyline.steps()
                debts[name] = [(a, b, -n) for a, b, n in zip(times, times[1:], values, strict=False) if n < 0]
        return raised(skylines, debts)

    def claimants(self, bookings: Iterable[Booking]) -> list[str]:
        """The groups that would evict any of these bookings."""
        if not self._claims:
            return []
        ids = [booking.id for booking in bookings]
        return [group for group, claimed in self._claims.items() if not claimed.isdisjoint(ids)]

    def evictable(
        self, by: str | None, priority: int, start: int, end: int, now: int
    ) -> Iterator[list[Booking]]:
        """What the group `by` may claim to make room in a window, one occurrence at a time."""
        for group, bookings in self.groups.items():
            first = bookings[0]
            if first.priority >= priority or first.maintenance or group == by or group in self._claims:
                continue
            if not any(self.overlaps(booking, start, end) for booking in bookings):
                continue
            if any(b.state is BookingState.PREPARED or b.generation != first.generation for b in bookings):
                continue
            for lot in grouped(bookings, lambda booking: booking.occurrence).values():
                in_the_way = any(self.overlaps(booking, start, end) for booking in lot)
                if in_the_way and any(each.end > now for each in lot) and set(self.claimants(lot)) <= {by}:
                    yield lot

    def overlaps(self, booking: Booking, start: int, end: int) -> bool:
        return booking.start < end and start < booking.end + (0 if booking.maintenance else self.buffer_s)

    def count(self, start: int, end: int) -> int:
        """How many bookings overlap a window."""
        starts, ends = self._edges or self._sort_edges()
        return bisect_left(starts, (end, "")) - bisect_right(ends, start)

    def starting(self, since: int, until: int) -> list[Booking]:
        starts, _ = self._edges or self._sort_edges()
        found = starts[bisect_left(starts, (since, "")) : bisect_left(starts, (until, ""))]
        return [self.bookings[booking_id] for _, booking_id in found]

    def footprint(self, bookings: Collection[Booking]) -> Footprint:
        """What these bookings keep from others, if all of them stand."""
        if len(bookings) == 1:
            (only,) = bookings
            end, demand = min(only.end + self.buffer_s, FOREVER), only.demand or self.capacity
            return {name: [(only.start, end, n)] for name, n in demand.items() if n and only.start < only.end}
        lots = grouped(bookings, lambda booking: (booking.group, booking.occurrence)).values()
        uses = ([(b.start, b.end, b.demand or self.capacity) for b in lot] for lot in lots)
        return merge([footprint(each, self.buffer_s) for each in uses], total)

    def freed_by(self, victims: list[Booking]) -> Footprint:
        """What evicting these is sure to free, whichever of their generations stand by then."""
        loads = []
        for (group, generation), own in grouped(victims, lambda b: (b.group, b.generation)).items():
            rivals = grouped(self.groups[group], lambda booking: booking.generation)
            del rivals[generation]
            retaken = merge([self.footprint(rival) for rival in rivals.values()], envelope)
            loads.append(excess(self.footprint(own), retaken))
        return merge(loads, total)

    def _copy_indexes(self) -> None:
        self.bookings, self.groups = self.bookings.copy(), self.groups.copy()
        self._claims, self._maintenance = self._claims.copy(), self._maintenance.copy()
        self._edges = self._edges and (self._edges[0].copy(), self._edges[1].copy())
        self._frozen = None

    def _sort_edges(self) -> tuple[list[tuple[int, str]], list[int]]:
        """The sorted starts and ends are built on first use, and kept up to date from then on."""
        bookings = self.bookings.values()
        self._edges = sorted((b.start, b.id) for b in bookings), sorted(b.end for b in bookings)
        return self._edges

    def _counted(self, bookings: Bookings, sparing: str | None = None) -> Footprint:
        """What one group counts for, by the three rules, if it claimed nothing of the group `sparing`."""
        if bookings[0].maintenance:
            return merge([footprint([(b.start, b.end, self.capacity)]) for b in bookings], envelope)
        if len(bookings) == 1 and not bookings[0].replaces:
            return self.footprint(bookings)
        loads = []
        for generation in grouped(bookings, lambda booking: booking.generation).values():
            claimed = dict.fromkeys(victim for booking in generation for victim in booking.replaces)
            victims = [self.bookings[victim] for victim in claimed if victim in self.bookings]
            victims = [victim for victim in victims if victim.group not in (sparing, bookings[0].group)]
            loads.append(excess(self.footprint(generation), self.freed_by(victims)))
        return merge(loads, envelope)

    def _confirmed(self, bookings: Bookings) -> Footprint:
        confirmed = tuple([booking for booking in bookings if not _is_hold(booking)])
        return self._counted(confirmed) if confirmed else {}

    def _recount(
        self, before: list[Bookings], after: list[Bookings], was: list[Footprint], now: list[Footprint]
    ) -> None:
        skylines = firm = raised(self.free.skylines, _difference(was, now))
        if self._holds:
            was_firm, now_firm = list(map(self._confirmed, before)), list(map(self._confirmed, after))
            firm = raised(self.free.without_holds, _difference(was_firm, now_firm))
        self.free = self._free(skylines, firm)

    def _free(self, skylines: dict[str, Skyline], without_holds: dict[str, Skyline]) -> FreeCapacity:
        return FreeCapacity(
            instance=self.instance,
            capacity=self.capacity,
            buffer_s=self.buffer_s,
            skylines=skylines,
            without_holds=without_holds,
            maintenance=tuple(self._maintenance.values()),
        )

    def _remember(self, booking: Booking) -> None:
        self.bookings[booking.id] = booking
        self._holds += _is_hold(booking)
        if booking.maintenance:
            self._maintenance[booking.id] = booking.start, booking.end
        if self._edges:
            insort(self._edges[0], (booking.start, booking.id))
            insort(self._edges[1], booking.end)

    def _forget(self, booking: Booking) -> None:
        del self.bookings[booking.id]
        self._holds -= _is_hold(booking)
        self._maintenance.pop(booking.id, None)
        if self._edges:
            starts, ends = self._edges
            del starts[bisect_left(starts, (booking.start, booking.id))], ends[bisect_left(ends, booking.end)]


def _is_hold(booking: Booking) -> bool:
    """Whether it is undecided. One that still claims victims is, even if a peer's feed calls it confirmed."""
    return booking.state is not BookingState.CONFIRMED or bool(booking.replaces)


class Instances(list[InstancePlanner]):
    """The instances of one resource, in its offer's order. It is valid only until one of them changes."""

    @cached_property
    def frees(self) -> list[FreeCapacity]:
        return [instance.free for instance in self]

    @cached_property
    def frozen(self) -> "Instances":
        return Instances([instance.frozen() for instance in self])


def _difference(gained: list[Footprint], lost: list[Footprint]) -> Footprint:
    """Pieces that add up to the first footprints less the second."""
    pieces: Footprint = {}
    if gained != lost:
        for sign, loads in ((1, gained), (-1, lost)):
            for load in loads:
                for dimension, profile in load.items():
                    for start, end, amount in profile:
                        pieces.setdefault(dimension, []).append((start, end, sign * amount))
    return pieces
