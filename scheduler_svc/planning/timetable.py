"""What is free on all instances of a resource, in flat arrays, so that no search loops over instances.

The instances lie end to end on one axis: instance `i` at time `t` is the key `i * STRIDE + t`. A question
about all of them is then one pass over sorted keys. A timetable only helps to choose. What is chosen is
checked by `fit.earliest`, like everything that takes capacity.
"""

from array import array
from collections.abc import Sequence
from itertools import compress
from operator import is_not
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_svc.model.quantities import Amounts
from scheduler_svc.planning.fit import FreeCapacity
from scheduler_svc.planning.instance import InstancePlanner

HORIZON = 2**36  # stands for an open end, as it is after every time that can be booked
STRIDE = 2**38
WHOLE = "*"  # a dimension of which an instance has 1 while nothing of it is booked
REMEMBERED = 4  # amounts whose stretches a timetable keeps

Ints = NDArray[np.int64]

_CLOSED = array("q", [-1])  # what is free from `HORIZON` on, which keeps the instances apart


class Intervals(NamedTuple):
    """Each is [start, end)."""

    starts: Ints
    ends: Ints

    def only(self, wanted: NDArray[np.bool_]) -> "Intervals":
        kept = wanted.nonzero()[0]
        return Intervals(self.starts[kept], self.ends[kept])

    def as_times(self) -> "Intervals":
        """Keys as plain times, without their instances."""
        return Intervals(self.starts & (STRIDE - 1), self.ends & (STRIDE - 1))


def covered(parts: Sequence[Intervals], needed: int, weights: Sequence[int] = ()) -> Intervals:
    """Where at least `needed` intervals overlap, sorted and merged. Each counts with its part's weight."""
    starts, ends = map(np.concatenate, zip(*parts, strict=True))
    if max(weights, default=1) > 1:
        each = np.repeat(weights, [len(part.starts) for part in parts])
        times = np.concatenate([starts, ends])
        order = times.argsort(kind="stable")
        enough = np.flatnonzero(np.concatenate([each, -each])[order].cumsum() >= needed)
        starts, ends = times[order[enough]], times[order[enough + 1]]
    else:
        # From the (i + needed)-th start until the (i + 1)-th end, `needed` have begun and are not over.
        starts.sort()
        ends.sort()
        starts, ends = starts[needed - 1 :], ends[: max(0, len(ends) - needed + 1)]
    starts, ends = Intervals(starts, ends).only(starts < ends)
    gaps = (starts[1:] > ends[:-1]).nonzero()[0]
    return Intervals(np.concatenate([starts[:1], starts[gaps + 1]]), np.concatenate([ends[gaps], ends[-1:]]))


class Timetable:
    """It never changes. `steps` has a row of keys, and for each dimension what is free from that key on."""

    def __init__(
        self, frees: list[FreeCapacity], dimensions: Sequence[str], steps: Ints, bookings: Ints
    ) -> None:
        self.dimensions = dimensions
        self._frees = frees
        self._steps = steps
        self._keys = steps[0]
        self._free = dict(zip(dimensions, steps[1:], strict=True))
        self._bookings = bookings  # rows of the instance's first key, the start and the end
        self._stretches: dict[object, Intervals] = {}

    @classmethod
    def of(
        cls, instances: Sequence[InstancePlanner], frees: list[FreeCapacity], dimensions: Sequence[str]
    ) -> "Timetable":
        who = list(range(len(frees)))
        return cls(frees, dimensions, _steps(who, frees, dimensions), _bookings(who, instances))

    def updated(self, instances: Sequence[InstancePlanner], frees: list[FreeCapacity]) -> "Timetable":
        """Only the instances whose free capacity is another object are read again."""
        if frees == self._frees:
            return self
        who = list(compress(range(len(frees)), map(is_not, frees, self._frees)))
        steps = _spliced(self._steps, _steps(who, frees, self.dimensions), who)
        bookings = _spliced(self._bookings, _bookings(who, instances), who)
        return Timetable(frees, self.dimensions, steps, bookings)

    def lows(self, who: Ints, dimensions: Sequence[str], start: int, end: int) -> list[Ints]:
        """For each dimension, the least that is free in a window on each of these instances."""
        firsts = self._keys.searchsorted(who * STRIDE + start, "right") - 1
        counts = self._keys.searchsorted(who * STRIDE + min(end, HORIZON)) - firsts
        offsets = counts.cumsum() - counts
        steps = np.arange(counts.sum()) + (firsts - offsets).repeat(counts)
        return [np.minimum.reduceat(self._free[name][steps], offsets) for name in dimensions]

    def stretches(self, amounts: Amounts, copies: int = 1) -> Intervals:
        """The longest stretches of keys in which so many times these amounts are free."""
        if found := self._stretches.get(key := (copies, *amounts.items())):
            return found
        enough = np.ones(len(self._keys) + 1, bool)
        enough[0] = False
        for name, amount in amounts.items():
            enough[1:] &= self._free[name] >= amount * copies
        edges = self._keys[(enough[1:] != enough[:-1]).nonzero()[0]]
        if len(self._stretches) >= REMEMBERED:
            self._stretches.clear()
        found = self._stretches[key] = Intervals(edges[::2].copy(), edges[1::2].copy())
        return found

    def levels(self, amounts: Amounts) -> Ints:
        """Each number of times that these amounts are free, on any instance at any time."""
        return np.unique(np.minimum.reduce([self._free[name] // n for name, n in amounts.items()]))

    def counts(self, start: int, end: int) -> Ints:
        """How many bookings overlap a window, on each instance."""
        keys, starts, ends = self._bookings
        return np.bincount(keys[(starts < end) & (ends > start)] // STRIDE, minlength=len(self._frees))


def _steps(who: list[int], frees: list[FreeCapacity], dimensions: Sequence[str]) -> Ints:
    """All skylines are laid end to end and sorted by key. A running sum of their changes then gives each."""
    row_of = {name: row for row, name in enumerate(dimensions)}
    times, values, facts = array("q"), array("q"), list[int]()
    for index in who:
        free = frees[index]
        for name, skyline in free.skylines.items():
            edges, amounts = skyline.steps()
            times += edges
            values += amounts
            values += _CLOSED
            facts += index * STRIDE, row_of.get(name, -1), free.capacity[name], len(edges)
    *columns, counts = np.array(facts, np.int64).reshape(-1, 4).T
    bases, rows, capacities = (each.repeat(counts) for each in columns)
    free_now, time = np.frombuffer(values, np.int64), np.frombuffer(times, np.int64).clip(0, HORIZON)
    order = (bases + time).argsort(kind="stable")
    keys = (bases + time)[order]
    settled = np.append(keys[1:] != keys[:-1], True)

    def total(levels: Ints) -> Ints:
        return np.compress(settled, np.diff(levels, prepend=0)[order].cumsum())

    def row(name: str) -> Ints:
        if name != WHOLE:
            return total(np.where(rows == row_of[name], free_now + 1, 0)) - 1
        in_use = total(((free_now < capacities) & (time < HORIZON)).astype(np.int64))
        return np.where(keys[settled] % STRIDE == HORIZON, -1, in_use == 0)

    return np.array([keys[settled], *map(row, dimensions)])


def _bookings(who: list[int], instances: Sequence[InstancePlanner]) -> Ints:
    booked = [instances[index].bookings.values() for index in who]
    keys = (np.array(who) * STRIDE).repeat([len(each) for each in booked])
    starts, ends = [b.start for each in booked for b in each], [b.end for each in booked for b in each]
    return np.array([keys, starts, ends], np.int64)


def _spliced(old: Ints, new: Ints, who: list[int]) -> Ints:
    """`old`, with the columns of these instances taken from `new`."""
    bases = np.array(who) * STRIDE
    cut_from, cut_to = old[0].searchsorted([bases, bases + STRIDE]).tolist()
    put_to = new[0].searchsorted(bases + STRIDE).tolist()
    pieces, kept_from, put_from = list[Ints](), 0, 0
    for first, after, until in zip(cut_from, cut_to, put_to, strict=True):
        pieces += old[:, kept_from:first], new[:, put_from:until]
        kept_from, put_from = after, until
    return np.concatenate([*pieces, old[:, kept_from:]], axis=1)
