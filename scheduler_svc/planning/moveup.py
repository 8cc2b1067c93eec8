"""Which waiting schedulings are offered capacity that has come free, and in what order.

The service and `replay` both follow `moves` and ask `Openings`, so a replay shows what a change here does.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.scheduling import MoveUpRule
from scheduler_svc.model.selector import ANY_ONE
from scheduler_svc.model.time import FOREVER, LATEST, later
from scheduler_svc.planning.candidates import FEW
from scheduler_svc.planning.fit import DemandProfile, earliest
from scheduler_svc.planning.fleet import Selection
from scheduler_svc.planning.plan import PlannedBooking
from scheduler_svc.planning.planner import Planner
from scheduler_svc.planning.timetable import HORIZON, STRIDE, WHOLE, Intervals, Ints, covered

NEAR_S = 3600  # under the rule `near`, a waiter moves only to a start this soon
MOST_LEVELS = 16  # of copies on one instance that are counted one by one


class Waiter(Struct, frozen=True, gc=False):
    """A `when_possible` scheduling that has not started."""

    key: str
    size: float  # what it takes of its resources, times the seconds for which it does
    length: int
    not_before: int


class Move(Struct, frozen=True, gc=False):
    """Move this waiter to its earliest fit from `since`, if that is by `until` and before its own start."""

    key: str
    since: int
    until: int = FOREVER - 1


def moves(waiters: Iterable[Waiter], soonest: int, rule: MoveUpRule = MoveUpRule.EAGER) -> Iterator[Move]:
    """Each move is carried out before the next is looked at. Equals go by key.

    `eager` takes the smallest first, to any earlier start. `near` takes the highest (wait + length) / length
    first, and only to a start within the hour. A waiter keeps its booking until it has a better one, so
    going last never makes it later.
    """
    if rule == MoveUpRule.NEAR:
        until = soonest + NEAR_S
        order = sorted(waiters, key=lambda each: (-max(0, soonest - each.not_before) / each.length, each.key))
    else:
        until, order = FOREVER - 1, sorted(waiters, key=lambda each: (each.size, each.key))
    for waiter in order:
        yield Move(waiter.key, max(soonest, waiter.not_before), until)


class Need:
    """One step with which a waiter begins. The waiter can start earlier only where this step can."""

    def __init__(
        self, group: str, step: Sequence[PlannedBooking], own: Collection[str], pinned: bool
    ) -> None:
        first = step[0]
        self.group = group
        self.owner, _, self.resource_id = first.resource.partition("/")
        self.selector = ANY_ONE if pinned else first.selector or ANY_ONE
        self.only = tuple(sorted(own)) if pinned else None
        self.own = own  # the instances on which the waiter has any booking
        self.whole = first.whole
        self.amounts = {WHOLE: 1} if first.whole else {k: n for k, n in first.of_one_copy().items() if n}
        self.count = sum(booking.copies for booking in step)
        self.stacks = bool(first.selector and first.selector.copies > 1)  # several may share an instance
        self.length = later(first.end, -first.start)
        self.shape = self.selector.where, self.selector.same, self.only, *self.amounts.items()
        self._demands: dict[int, DemandProfile] = {}

    @classmethod
    def of(cls, group: str, bookings: Sequence[PlannedBooking], pinned: Collection[str] = ()) -> list["Need"]:
        """One for each resource on which the waiter with these bookings begins."""
        start = min(booking.start for booking in bookings)
        steps: dict[str, list[PlannedBooking]] = {}
        own: dict[str, set[str]] = {}
        for each in bookings:
            own.setdefault(each.resource, set()).add(each.instance)
            if each.start == start:
                step = steps.setdefault(each.resource, [])
                if not step or _step_key(step[0]) == _step_key(each):
                    step.append(each)
        needs = [cls(group, step, own[resource], resource in pinned) for resource, step in steps.items()]
        return [need for need in needs if need.amounts]

    def demand(self, capacity: Amounts, buffer_s: int) -> DemandProfile:
        if self.whole or buffer_s not in self._demands:
            amounts, end = capacity if self.whole else self.amounts, later(self.length, buffer_s)
            self._demands[buffer_s] = DemandProfile({k: [(0, end, n)] for k, n in amounts.items() if n})
        return self._demands[buffer_s]


def _step_key(booking: PlannedBooking) -> tuple[object, ...]:
    return booking.step, booking.end, booking.selector, booking.of_one_copy()


class Openings:
    """Where the waiters on one planner could move, from `soonest` on, without a search for each.

    Waiters of one shape (labels and amounts) share one list of gaps, until the planner changes.
    """

    def __init__(self, planner: Planner, soonest: int) -> None:
        self.planner = planner
        self._soonest = soonest
        self._version = planner.version
        self._gaps: dict[object, _Gaps] = {}

    def earliest(self, need: Need, since: int, start: int) -> int:
        """A lower bound on the waiter's earliest fit in [since, start), or FOREVER if none can fit.

        For a waiter of one step without `copies`, this is its earliest fit, admission rules aside.
        """
        if not (fleet := self.planner.fleets.get(need.resource_id)) or since >= start:
            return FOREVER
        if need.count == 1 and len(need.only or fleet.names) <= FEW:
            return self._on_few(need, since, start)
        length = min(later(need.length, fleet.offer.buffer_s), HORIZON)
        gaps = self._gaps_for(need, 1)
        own = gaps.reaching(need.own, start)
        if len(own) < (1 if need.stacks else need.count) and not gaps.any_before(start, length):
            return FOREVER

        levels, needed = 1, need.count
        if need.stacks and (levels := min(needed, gaps.most_copies)) > MOST_LEVELS:
            levels, needed = 1, -(-needed // levels)
        parts = [gaps.starts(own, length, since, start)]
        for copies in range(2, levels + 1):
            gaps = self._gaps_for(need, copies)
            parts.append(gaps.starts(gaps.reaching(need.own, start), length, since, start))
        found = covered(parts, needed).starts
        return int((found % STRIDE).min()) if len(found) else FOREVER

    def _on_few(self, need: Need, since: int, start: int) -> int:
        fleet, instances = self.planner.fleets[need.resource_id], self.planner.offered[need.resource_id]
        best = FOREVER
        for index in fleet.select(need.selector, need.only).indexes:
            free = instances[fleet.names[index]].free_for(need.group)
            demand = need.demand(free.capacity, free.buffer_s)
            best = min(best, earliest(free, demand, since, min(start, best) - 1))
        return best

    def _gaps_for(self, need: Need, copies: int) -> "_Gaps":
        if self._version != self.planner.version:
            self._version, self._gaps = self.planner.version, {}
        if not (gaps := self._gaps.get(key := (need.resource_id, need.shape, copies))):
            fleet = self.planner.fleets[need.resource_id]
            instances = list(self.planner.offered[need.resource_id].values())
            timetable = fleet.timetable(instances, [each.free for each in instances], need.amounts)
            selection = fleet.select(need.selector, need.only)
            stretches = timetable.stretches(need.amounts, copies)
            gaps = self._gaps[key] = _Gaps(selection, need.amounts, stretches, self._soonest)
        return gaps


class _Gaps:
    """The stretches in which some amounts are free on a selection of instances, on the timetable's axis."""

    def __init__(self, selection: Selection, amounts: Amounts, stretches: Intervals, soonest: int) -> None:
        self._selection = selection
        self._amounts = amounts
        self._soonest = soonest
        if len(selection.indexes) < len(selection.fleet.names):
            stretches = stretches.only(self._zones[stretches.starts // STRIDE] >= 0)
        self._keys = stretches
        self._lengths = stretches.ends - stretches.starts
        self._long: dict[int, tuple[Ints, Ints, Ints, list[int], list[int]]] = {}

    def reaching(self, instances: Iterable[str], time: int) -> list[int]:
        """Which gaps on these instances last up to this time."""
        (starts, ends), indexes, found = self._keys, self._selection.fleet.indexes, []
        for name in instances:
            key = indexes.get(name, -1) * STRIDE + time
            if (gap := int(starts.searchsorted(key)) - 1) >= 0 and ends[gap] >= key:
                found.append(gap)
        return found

    def any_before(self, time: int, length: int) -> bool:
        """Whether a gap of this length begins before this time."""
        *_, firsts, longest = self._about_as_long_as(length)
        return (place := bisect_left(longest, length)) < len(firsts) and firsts[place] < time

    def starts(self, own: list[int], length: int, since: int, start: int) -> Intervals:
        """The starts in [since, start) that each gap allows, on its zone's axis.

        The `own` gaps go on into the waiter's present bookings, so they need not be long enough.
        """
        who, begins, ends, *_ = self._about_as_long_as(length)
        ends = np.minimum(ends - (length - 1), start)
        if own:
            own_who, own_begins, own_ends = self._as_times(np.array(own))
            who = np.concatenate([who, own_who])
            begins = np.concatenate([begins, np.maximum(own_begins, own_ends - (length - 1))])
            ends = np.concatenate([ends, np.full(len(own), start)])
        begins = np.maximum(begins, since)
        base = self._zones[who] * STRIDE if self._selection.same else 0
        return Intervals(begins + base, ends + base).only(begins < ends)

    @cached_property
    def most_copies(self) -> int:
        """The most that any one instance could take, were it empty."""
        sizes, amounts = self._selection.sizes, self._amounts.items()
        return max([1, *(min(size.get(name, 0) // n for name, n in amounts) for size in sizes)])

    def _about_as_long_as(self, length: int) -> tuple[Ints, Ints, Ints, list[int], list[int]]:
        """The instances, begins and ends of the gaps that may be this long: none has under half the length.

        Then, in the order of time, the begins and lengths of those that are longer than all before them.
        """
        if (bits := length.bit_length()) not in self._long:
            least = min(2 ** (bits - 1), HORIZON - LATEST)  # which every gap with an open end has
            who, begins, ends = self._as_times((self._lengths >= least).nonzero()[0])
            order = begins.argsort()
            longest = np.maximum.accumulate((ends - begins)[order])
            records = np.flatnonzero(np.diff(longest, prepend=-HORIZON))
            self._long[bits] = who, begins, ends, begins[order[records]].tolist(), longest[records].tolist()
        return self._long[bits]

    def _as_times(self, gaps: Ints) -> tuple[Ints, Ints, Ints]:
        """Their instances, begins and ends. An open end is far enough for any length."""
        who = self._keys.starts[gaps] // STRIDE
        begins, ends = (keys[gaps] - who * STRIDE for keys in self._keys)
        return who, np.maximum(begins, self._soonest), np.where(ends == HORIZON, 2 * HORIZON, ends)

    @cached_property
    def _zones(self) -> Ints:
        """Of every instance of the fleet, or -1 for one that is not selected."""
        zones = np.full(len(self._selection.fleet.names), -1)
        zones[self._selection.array] = self._selection.zones
        return zones
