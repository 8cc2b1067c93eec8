"""The instances that one target may use: which are best at a start, when enough fit, and what they lack.

`Few` asks each instance's skylines, which costs the same however full they are. `Many` asks the resource's
timetable, which costs little for each instance. Wherever both apply, they give the same answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.resource import Placement
from scheduler_svc.model.time import FOREVER, later
from scheduler_svc.planning import placement
from scheduler_svc.planning.fit import (
    DemandProfile,
    FreeCapacity,
    Shortage,
    earliest,
    fits,
    shortages,
    shortages_of,
)
from scheduler_svc.planning.fleet import Fleet, Selection
from scheduler_svc.planning.graph import Target
from scheduler_svc.planning.plan import Places, Plan
from scheduler_svc.planning.query import Checkpoint, Query, ResourceSnapshot
from scheduler_svc.planning.timetable import HORIZON, STRIDE, WHOLE, Intervals, Ints, Timetable, covered

FEW = 20  # instances that are asked one by one, and the most that a busy answer lists
FEW_BOXES = 32  # a demand with more avoids the timetable, where each box takes a pass
INSTANCES_IN_A_UNIT = 10  # so many in a timetable cost as much work as one that is asked alone
TYPICAL_LEVELS = 16  # different numbers of copies that instances have room for


class Candidate(Struct, frozen=True, eq=False):
    """An instance for a target, what the target would take of it, and who would have to go."""

    index: int
    free: FreeCapacity
    demand: DemandProfile
    copies: int = 1
    victims: list[Booking] = []


class Lack(Struct, frozen=True):
    """Why a target does not fit at a start."""

    target: Target
    free: int  # nodes or copies
    instances: int  # that are large enough
    shortages: dict[str, list[Shortage]]  # of the instances that come closest
    until: int  # it would fit if it ended by this time, which leaves room for its buffer


@dataclass(eq=False)
class Candidates(ABC):
    """It never changes. `frees` has every instance of the resource, and `usable` those that may be chosen."""

    target: Target
    plan: Plan
    resource: ResourceSnapshot
    frees: list[FreeCapacity]
    matching: Selection  # by their labels, whatever their size
    usable: Selection
    query: Query
    checkpoint: Checkpoint
    ran_s: int = 0  # how much of the plan has run already, and needs no room

    @abstractmethod
    def room(self, start: int) -> Ints:
        """For each usable instance, how many of the target's nodes or copies fit."""

    @abstractmethod
    def choose(self, start: int, warnings: list[str]) -> list[Candidate] | None:
        """The best instances, or None if too few fit. Those that the scheduling has already come first."""

    @abstractmethod
    def earliest(self, start: int, latest: int) -> int:
        """The first start in [start, latest] at which enough instances fit, or else FOREVER."""

    @abstractmethod
    def lack(self, start: int) -> Lack: ...

    def demand(self, capacity: Amounts) -> DemandProfile:
        demand = self.plan.demand(self.target, capacity, self.resource.fleet.offer.buffer_s)
        return demand.since(self.ran_s) if self.ran_s else demand

    def candidate(self, index: int, copies: int = 1) -> Candidate:
        free = self.frees[index]
        return Candidate(index, free, self.demand(free.capacity).times(copies), copies)

    def with_frees(self, changed: Mapping[int, FreeCapacity]) -> Self:
        frees = self.frees.copy()
        for index, free in changed.items():
            frees[index] = free
        return replace(self, frees=frees)

    def emptied(self) -> Self:
        """As if nothing were booked."""
        return self.with_frees({index: self.frees[index].emptied() for index in self.usable.indexes})

    def most(self, index: int) -> int:
        """The copies that this instance may take. A fixed target keeps the number that it has there."""
        return self._had[index] if self.target.fixed else self.target.most_on_one

    def most_when_empty(self) -> int:
        """The nodes or copies that could ever fit together."""
        if self.target.count == 1 or not self.usable.indexes:
            return min(1, len(self.usable.indexes))
        room, fleet = self._limits, self.resource.fleet
        for name, amount in self.demand({WHOLE: 1}).peak.items() if self.target.most_on_one > 1 else ():
            room = np.minimum(room, 1 if name == WHOLE else fleet.totals(name)[self.usable.array] // amount)
        return int(np.bincount(self.usable.zones, room).max())

    def any_places(self) -> Places:
        """Stand-in places, for admission rules and prices, which do not care where the bookings lie."""
        free, copies = self.frees[self.usable.indexes[0]], self.target.most_on_one
        return [(free.instance, free.capacity, copies)] * (self.target.count // copies)

    def ranked(self, indexes: list[int], start: int, warnings: list[str]) -> list[int]:
        """These instances, best first by the resource's placement."""
        usable = {index: self.frees[index] for index in self.matching.indexes}
        peaks = {index: self.demand(usable[index].capacity).peak for index in indexes}

        def warn(warning: str) -> None:
            warnings.append(f"{self.target.resource} {warning}")

        return placement.rank(self.resource, usable, peaks, self._window(start), self.query, warn)

    def _window(self, start: int) -> tuple[int, int]:
        parts = self.plan.parts[self.target]
        return start + min(part.start for part in parts), later(max(part.end for part in parts), start)

    def _preferred(self) -> list[int]:
        names = [name for name, _ in self.target.instances] or self.query.preferred.get(self.target.resource)
        indexes = self.resource.fleet.indexes
        return [indexes[name] for name in names or () if name in indexes]

    @cached_property
    def _had(self) -> dict[int, int]:
        indexes = self.resource.fleet.indexes
        return {indexes[name]: copies for name, copies in self.target.instances if name in indexes}

    @cached_property
    def _limits(self) -> Ints:
        if self.target.fixed:
            return np.array([self._had[index] for index in self.usable.indexes], np.int64)
        return np.full(len(self.usable.indexes), self.target.most_on_one)


class Few(Candidates):
    """For a target on one instance."""

    def room(self, start: int) -> Ints:
        return np.array([self._fits(each, start) for each in self._each()], np.int64)

    def choose(self, start: int, warnings: list[str]) -> list[Candidate] | None:
        fitting = {each.index: each for each in self._each() if self._fits(each, start)}
        if len(fitting) < 2:
            return list(fitting.values()) or None
        kept = [index for index in self._preferred() if index in fitting]
        return [fitting[(kept or self.ranked(list(fitting), start, warnings))[0]]]

    def earliest(self, start: int, latest: int) -> int:
        best = FOREVER
        for each in self._each():
            if (best := min(best, earliest(each.free, each.demand, start, min(latest, best - 1)))) == start:
                break
        return best

    def lack(self, start: int) -> Lack:
        short = {each.free.instance: shortages(each.free, each.demand, start) for each in self._each()}
        lasts = {name: min([each.start for each in found]) for name, found in short.items()}
        if len(short) > FEW:
            short = {name: short[name][:1] for name in sorted(lasts, key=lambda name: -lasts[name])[:FEW]}
        until = max(lasts.values()) - self.resource.fleet.offer.buffer_s
        return Lack(self.target, 0, len(lasts), short, until)

    def _each(self) -> list[Candidate]:
        if (found := self.__dict__.get("each")) is None:
            found = self.__dict__["each"] = [self.candidate(index) for index in self.usable.indexes]
        return found

    def _fits(self, candidate: Candidate, start: int) -> bool:
        self.checkpoint()
        return fits(candidate.free, candidate.demand, start)


class Many(Candidates):
    """For a target on any number of instances, in one zone."""

    def room(self, start: int) -> Ints:
        room = self._limits
        for (offset, length), amounts in self._spans.items():
            self.checkpoint()
            window = start + offset, later(length, start + offset)
            lows = self._timetable.lows(self.usable.array, list(amounts), *window)
            room = np.minimum.reduce(
                [room, *(low // n for low, n in zip(lows, amounts.values(), strict=True))]
            )
        return room.clip(0)

    def choose(self, start: int, warnings: list[str]) -> list[Candidate] | None:
        room, zones, needed = self.room(start), self.usable.zones, self.target.count
        totals = np.bincount(zones, room)
        places = np.flatnonzero((room > 0) & (totals >= needed)[zones])
        if not len(places):
            return None
        places = places[self.order(self.usable.array[places], start, warnings)]
        who, room, zones = self.usable.array[places], room[places], zones[places]
        kept = np.isin(who, preferred) if (preferred := self._preferred()) else np.zeros(len(who), bool)
        order = np.lexsort([-room, ~kept])
        if len(totals) > 1:
            tightness = totals if self.resource.fleet.offer.pack else np.zeros(len(totals))
            order = order[
                zones[order] == _best_zone(zones[order], room[order], kept[order], needed, tightness)
            ]

        # The last instance need not be the one with the most room, only the best that has enough.
        full = order[: room[order].cumsum().searchsorted(needed)]
        rest, others = needed - int(room[full].sum()), order[len(full) :]
        others = others[(room[others] >= rest) & (kept[others] == kept[others[0]])]
        shares = [*zip(who[full].tolist(), room[full].tolist(), strict=True), (int(who[others.min()]), rest)]
        return [self.candidate(index, copies) for index, copies in shares]

    def order(self, who: Ints, start: int, warnings: list[str]) -> Ints:
        """The positions in `who`, best first."""
        fleet, window = self.resource.fleet, self._window(start)
        if fleet.offer.pack:
            dimensions = [name for name in self._demand.peak if name != WHOLE]
            return placement.fullest_first(fleet, self._timetable, who, dimensions, window)
        if fleet.offer.placement is Placement.BASIC or len(who) == 1:
            return (
                self._timetable.counts(*window)[who] * len(fleet.names) + fleet.alphabetical[who]
            ).argsort()
        return who.searchsorted(self.ranked(who.tolist(), start, warnings))

    def earliest(self, start: int, latest: int) -> int:
        firsts, ends = self.starts
        index = int(ends.searchsorted(start, "right"))
        found = max(start, int(firsts[index])) if index < len(firsts) else FOREVER
        return found if found <= latest else FOREVER

    @cached_property
    def starts(self) -> Intervals:
        """All the starts at which enough instances of one zone fit."""
        return self.starts_for(self.target.count)

    def starts_for(self, needed: int) -> Intervals:
        """All the starts at which one zone has room for this many nodes or copies."""
        parts = [self._starts_with(copies) for copies in self._levels]
        if len(self.usable.indexes) < len(self.frees) or self.target.fixed:
            limits = np.zeros(len(self.frees), np.int64)
            limits[self.usable.array] = self._limits
            levels = zip(parts, self._levels, strict=True)
            parts = [each.only(limits[each.starts // STRIDE] >= copies) for each, copies in levels]
        if not self.usable.same:
            return covered([each.as_times() for each in parts], needed, self._weights)
        shift = np.zeros(len(self.frees), np.int64)  # from an instance's keys to those of its zone
        shift[self.usable.array] = (self.usable.zones - self.usable.array) * STRIDE
        parts = [Intervals(*(keys + shift[each.starts // STRIDE] for keys in each)) for each in parts]
        return covered([covered(parts, needed, self._weights).as_times()], 1)

    def lack(self, start: int) -> Lack:
        who, zones = self.usable.array, self.usable.zones
        lasts = [np.where(self._limits >= n, self._lasts(start, n), 0) for n in self._levels]
        room = sum((each == HORIZON) * weight for each, weight in zip(lasts, self._weights, strict=True))
        totals, bases = np.bincount(zones, room), zones * STRIDE
        enough = covered([Intervals(bases, bases + each) for each in lasts], self.target.count, self._weights)
        until = int((enough.ends % STRIDE).max(initial=0)) - self.resource.fleet.offer.buffer_s

        closeness = np.max([np.where(each == HORIZON, 0, each) for each in lasts], axis=0)
        wanting = np.flatnonzero((zones == totals.argmax()) & (closeness > 0))
        closest = wanting[(-closeness[wanting]).argsort(kind="stable")[:FEW]]
        short = {}
        for index, copies in zip(who[closest].tolist(), np.asarray(room)[closest].tolist(), strict=True):
            each = self.candidate(index, copies + 1)
            short[each.free.instance] = list(islice(_first_shortages(each, start), FEW // len(closest)))
        return Lack(self.target, int(totals.max()), len(who), short, until)

    def _starts_with(self, copies: int) -> Intervals:
        """On the timetable's axis, the starts at which an instance has room for this many copies."""
        parts = []
        for (offset, length), (begins, ends) in zip(self._spans, self._stretches(copies), strict=True):
            if length == FOREVER:
                each = Intervals(begins, ends - offset).only(ends % STRIDE == HORIZON)
            else:
                each = Intervals(begins, ends - (offset + length - 1))
            if offset:
                each = Intervals(each.starts - np.minimum(offset, each.starts % STRIDE), each.ends)
            parts.append(each.only(each.starts < each.ends))
        if not parts:
            return Intervals(self.usable.array * STRIDE, self.usable.array * STRIDE + HORIZON)
        return covered(parts, len(parts)) if len(parts) > 1 else parts[0]

    def _lasts(self, start: int, copies: int) -> Ints:
        """For each usable instance, when it first runs short of this many copies, or else HORIZON."""
        bases = self.usable.array * STRIDE
        lasts = np.full(len(bases), HORIZON)
        for (offset, length), (begins, ends) in zip(self._spans, self._stretches(copies), strict=True):
            keys = bases + (start + offset)
            free_until = np.append(0, ends)[begins.searchsorted(keys, "right")]
            short_at = np.maximum(free_until, keys) - bases
            lasts = np.minimum(lasts, np.where(short_at - (start + offset) < length, short_at, HORIZON))
        return lasts

    def _stretches(self, copies: int) -> Iterator[Intervals]:
        """For each of `_spans`, where its amounts are free this many times."""
        for amounts in self._spans.values():
            self.checkpoint()
            yield self._timetable.stretches(amounts, copies)

    @cached_property
    def _levels(self) -> list[int]:
        """The different numbers of copies that any instance ever has room for, rising."""
        if self.target.most_on_one == 1:
            return [1]
        found = [self._timetable.levels(amounts) for amounts in self._spans.values()]
        levels = np.unique(np.concatenate([self._limits, *found]).clip(1, self.target.most_on_one))
        return list(levels.tolist())

    @cached_property
    def _weights(self) -> list[int]:
        """The copies that each level adds to the one below."""
        return [higher - lower for lower, higher in pairwise([0, *self._levels])]

    @cached_property
    def _demand(self) -> DemandProfile:
        return self.demand({WHOLE: 1})

    @cached_property
    def _spans(self) -> dict[tuple[int, int], Amounts]:
        """What the demand needs, by the offset and the length over which it does."""
        spans: dict[tuple[int, int], Amounts] = {}
        for dimension, offset, length, amount in self._demand.boxes:
            spans.setdefault((offset, length), {})[dimension] = amount
        return spans

    @cached_property
    def _timetable(self) -> Timetable:
        return self.resource.fleet.timetable(self.resource.instances, self.frees, self._demand.peak)


def candidates_class(target: Target, plan: Plan, usable: Selection) -> type[Candidates]:
    instances = len(usable.indexes)
    if target.count > 1 or (instances > 1 and usable.fleet.offer.pack):
        return Many
    if instances <= FEW:
        return Few
    is_simple = len(plan.parts[target]) == 1 or len(plan.demand(target, {WHOLE: 1}).boxes) <= FEW_BOXES
    return Many if is_simple else Few


def units_of_work(fleet: Fleet, query: Query) -> float:
    """The cost of fitting one step on this fleet. A unit is about one booking tried on one instance."""
    instances = len(fleet.names)
    scored = fleet.offer.placement is not Placement.BASIC and not fleet.offer.pack
    if instances <= FEW or scored or query.preemption:
        return instances
    levels = min(TYPICAL_LEVELS, max(target.most_on_one for target in query.plans.targets))
    return max(FEW, instances * levels / INSTANCES_IN_A_UNIT)


def _best_zone(zones: Ints, room: Ints, kept: NDArray[Any], needed: int, tightness: NDArray[Any]) -> int:
    """The zone that keeps most of what the scheduling has, then needs the fewest instances, then is tightest.

    `zones`, `room` and `kept` have an entry for each instance, best first.
    """
    by_zone = zones.argsort(kind="stable")
    numbers, firsts, sizes = np.unique(zones[by_zone], return_index=True, return_counts=True)
    before = room[by_zone].cumsum() - room[by_zone]
    taken = np.add.reduceat(before - before[firsts].repeat(sizes) < needed, firsts)
    keeps = np.add.reduceat((room * kept)[by_zone], firsts)
    return int(numbers[np.lexsort([by_zone[firsts], tightness[numbers], taken, -keeps])[0]])


def _first_shortages(candidate: Candidate, start: int) -> Iterator[Shortage]:
    """One for each dimension, GPUs first."""
    for dimension in sorted(candidate.demand.peak, key="gpu".__ne__):
        yield from islice(shortages_of(candidate.free, candidate.demand, start, dimension), 1)
