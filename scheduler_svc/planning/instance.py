"""The bookings of one instance, and how they count against its capacity.

The rule must keep the instance within capacity however its open holds end:

- Only one generation of a scheduling will stand, so a scheduling counts as the largest of its generations.
- A generation that claims victims counts only for what it needs beyond them. The victims count in full
  until they are evicted. Subtracting them early would overbook the instance when the hold lapses.
- A claimant cannot count on what another generation of its victim takes, as that one is not evicted.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeVar

from sortedcontainers import SortedList

from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.fit import FreeCapacity, raised
from scheduler_svc.planning.profile import Footprint, envelope, excess, footprint, merge, total
from scheduler_svc.planning.skyline import Skyline

K = TypeVar("K")
Bookings = tuple[Booking, ...]


def grouped(bookings: Iterable[Booking], key: Callable[[Booking], K]) -> dict[K, list[Booking]]:
    groups: dict[K, list[Booking]] = {}
    for booking in bookings:
        groups.setdefault(key(booking), []).append(booking)
    return groups


class InstancePlanner:
    def __init__(self, instance: str) -> None:
        self.instance = instance
        self.capacity: Amounts = {}
        self.buffer_s = 0
        self.bookings: dict[str, Booking] = {}
        self._groups: dict[str, Bookings] = {}
        self._claims: dict[str, frozenset[str]] = {}  # the victims of each group that has any
        self._maintenance: dict[str, tuple[int, int]] = {}
        self._holds = 0
        self._edges: tuple[SortedList[tuple[int, str]], SortedList[int]] | None = None
        self._show({}, {})

    def reshape(self, capacity: Amounts, buffer_s: int) -> None:
        if (capacity, buffer_s) != (self.capacity, self.buffer_s):
            self.capacity, self.buffer_s = capacity, buffer_s
            empty = {dimension: Skyline.flat(amount) for dimension, amount in capacity.items()}
            self._show(empty, empty)
            self._recount([], list(self._groups.values()), [], self._charges(self._groups))

    def update(self, removed: list[Booking], added: list[Booking]) -> None:
        ids = {booking.id for booking in (*removed, *added)}
        touched = dict.fromkeys(booking.group for booking in (*removed, *added))
        if self._claims:
            siblings = [booking for group in touched for booking in self._groups.get(group, ())]
            touched.update(dict.fromkeys(self.claimants([*siblings, *added])))
        before = [self._groups[group] for group in touched if group in self._groups]
        charged = self._charges(touched)

        for booking in removed:
            self._forget(booking)
        for booking in added:
            self._remember(booking)
        arrivals = grouped(added, lambda booking: booking.group)
        for group in touched:
            staying = [booking for booking in self._groups.pop(group, ()) if booking.id not in ids]
            self._claims.pop(group, None)
            if bookings := (*staying, *arrivals.get(group, ())):
                self._groups[group] = bookings
                if claimed := [victim for booking in bookings for victim in booking.replaces]:
                    self._claims[group] = frozenset(claimed)

        after = [self._groups[group] for group in touched if group in self._groups]
        self._recount(before, after, charged, self._charges(touched))

    def room_without(self, group: str | None) -> FreeCapacity:
        """The room for a new generation of `group`, on whose bookings claimants can then not count."""
        own = self._groups.get(group or "")
        if not own:
            return self.room
        claimants = [self._groups[claimant] for claimant in self.claimants(own)]
        now = [self._charge(bookings) for bookings in (own, *claimants)]
        then = [self._charge(bookings, sparing=group) for bookings in claimants]
        return self._room(
            raised(self.room.free, _difference(now, then)),
            raised(self.room.free_of_holds, self._confirmed(own)),
        )

    def claimants(self, bookings: Iterable[Booking]) -> list[str]:
        ids = [booking.id for booking in bookings]
        return [group for group, claimed in self._claims.items() if not claimed.isdisjoint(ids)]

    def evictable(
        self, by: str | None, priority: int, start: int, end: int, now: int
    ) -> Iterator[list[Booking]]:
        """What the group `by` may claim to make room in a window, one occurrence at a time."""
        for group, bookings in self._groups.items():
            first = bookings[0]
            if first.priority >= priority or first.maintenance or group == by or group in self._claims:
                continue
            if not any(self.overlaps(booking, start, end) for booking in bookings):
                continue
            if any(
                each.state is BookingState.PREPARED or each.generation != first.generation
                for each in bookings
            ):
                continue
            for lot in grouped(bookings, lambda booking: booking.occurrence).values():
                in_the_way = any(self.overlaps(booking, start, end) for booking in lot)
                if in_the_way and any(each.end > now for each in lot) and set(self.claimants(lot)) <= {by}:
                    yield lot

    def overlaps(self, booking: Booking, start: int, end: int) -> bool:
        return booking.start < end and start < booking.end + (0 if booking.maintenance else self.buffer_s)

    def count(self, start: int, end: int) -> int:
        """How many bookings overlap a window."""
        starts, ends = self._sorted()
        return starts.bisect_left((end, "")) - ends.bisect_right(start)

    def starting(self, since: int, until: int) -> list[Booking]:
        return [self.bookings[each] for _, each in self._sorted()[0].irange((since, ""), (until, ""))]

    def footprint(self, bookings: Collection[Booking]) -> Footprint:
        """What these bookings keep from others, if all of them stand."""
        if len(bookings) == 1:
            (only,) = bookings
            end, demand = min(only.end + self.buffer_s, FOREVER), only.demand or self.capacity
            return {name: [(only.start, end, n)] for name, n in demand.items() if n and only.start < only.end}
        lots = grouped(bookings, lambda booking: (booking.group, booking.occurrence)).values()
        return merge(
            [
                footprint([(b.start, b.end, b.demand or self.capacity) for b in lot], self.buffer_s)
                for lot in lots
            ],
            total,
        )

    def _sorted(self) -> "tuple[SortedList[tuple[int, str]], SortedList[int]]":
        """Starts and ends, which are kept only once placement has asked for them."""
        if self._edges is None:
            bookings = self.bookings.values()
            self._edges = SortedList((b.start, b.id) for b in bookings), SortedList(b.end for b in bookings)
        return self._edges

    def _charges(self, groups: Iterable[str]) -> list[Footprint]:
        return [self._charge(self._groups[group]) for group in groups if group in self._groups]

    def _charge(self, bookings: Bookings, sparing: str | None = None) -> Footprint:
        if bookings[0].maintenance:
            return merge([footprint([(b.start, b.end, self.capacity)]) for b in bookings], envelope)
        if len(bookings) == 1 and not bookings[0].replaces:
            return self.footprint(bookings)
        loads = []
        for generation in grouped(bookings, lambda booking: booking.generation).values():
            claimed = dict.fromkeys(victim for booking in generation for victim in booking.replaces)
            victims = [self.bookings[victim] for victim in claimed if victim in self.bookings]
            victims = [victim for victim in victims if victim.group not in (sparing, bookings[0].group)]
            loads.append(excess(self.footprint(generation), self.yielded(victims)))
        return merge(loads, envelope)

    def yielded(self, victims: list[Booking]) -> Footprint:
        """What evicting these is sure to free, whichever of their generations stand by then."""
        loads = []
        for (group, generation), own in grouped(victims, lambda b: (b.group, b.generation)).items():
            rivals = grouped(self._groups[group], lambda booking: booking.generation)
            del rivals[generation]
            retaken = merge([self.footprint(rival) for rival in rivals.values()], envelope)
            loads.append(excess(self.footprint(own), retaken))
        return merge(loads, total)

    def _confirmed(self, bookings: Bookings) -> Footprint:
        confirmed = tuple(booking for booking in bookings if not _is_hold(booking))
        return self._charge(confirmed) if confirmed else {}

    def _recount(
        self, before: list[Bookings], after: list[Bookings], was: list[Footprint], now: list[Footprint]
    ) -> None:
        free = firm = raised(self.room.free, _difference(was, now))
        if self._holds:
            confirmed = ([self._confirmed(bookings) for bookings in groups] for groups in (before, after))
            firm = raised(self.room.free_of_holds, _difference(*confirmed))
        self._show(free, firm)

    def _show(self, free: dict[str, Skyline], free_of_holds: dict[str, Skyline]) -> None:
        self.room: FreeCapacity = self._room(free, free_of_holds)

    def _room(self, free: dict[str, Skyline], free_of_holds: dict[str, Skyline]) -> FreeCapacity:
        return FreeCapacity(
            instance=self.instance,
            capacity=self.capacity,
            buffer_s=self.buffer_s,
            free=free,
            free_of_holds=free_of_holds,
            maintenance=tuple(self._maintenance.values()),
        )

    def _remember(self, booking: Booking) -> None:
        self.bookings[booking.id] = booking
        self._holds += _is_hold(booking)
        if booking.maintenance:
            self._maintenance[booking.id] = booking.start, booking.end
        if self._edges:
            self._edges[0].add((booking.start, booking.id))
            self._edges[1].add(booking.end)

    def _forget(self, booking: Booking) -> None:
        del self.bookings[booking.id]
        self._holds -= _is_hold(booking)
        self._maintenance.pop(booking.id, None)
        if self._edges:
            self._edges[0].remove((booking.start, booking.id))
            self._edges[1].remove(booking.end)


def _is_hold(booking: Booking) -> bool:
    """Whether it is undecided. So is one that still claims victims, whatever a feed calls it."""
    return booking.state is not BookingState.CONFIRMED or bool(booking.replaces)


def _difference(gained: list[Footprint], lost: list[Footprint]) -> Footprint:
    """Pieces that add up to the first loads less the second."""
    pieces: Footprint = {}
    if gained != lost:
        for sign, loads in ((1, gained), (-1, lost)):
            for load in loads:
                for dimension, profile in load.items():
                    pieces.setdefault(dimension, []).extend([(a, b, sign * n) for a, b, n in profile])
    return {dimension: each for dimension, each in pieces.items() if each}
