"""The instances of one offer, by their labels and sizes. Instances are named by their index in the offer."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.selector import Selector
from scheduler_svc.planning.fit import FreeCapacity
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.timetable import WHOLE, Ints, Timetable

REMEMBERED = 32  # selections of one fleet, and parts of one selection
KEPT_DIMENSIONS = 8  # that a timetable keeps from earlier searches


class Fleet:
    """Threads share it. At worst, two of them work out the same thing."""

    def __init__(self, offer: Offer) -> None:
        self.offer = offer
        self.names = list(offer.capacities)
        self._selections: dict[object, Selection] = {}
        self._totals: dict[str, NDArray[np.float64]] = {}
        self._timetable: Timetable | None = None

    @cached_property
    def indexes(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def alphabetical(self) -> Ints:
        """Each instance's place among the sorted ids."""
        return np.argsort(sorted(range(len(self.names)), key=self.names.__getitem__))

    @cached_property
    def everything(self) -> "Selection":
        return Selection(self, list(range(len(self.names))))

    @cached_property
    def by_label(self) -> dict[str, dict[str, list[int]]]:
        """For each label and each of its values, the instances that have it."""
        found: dict[str, dict[str, list[int]]] = {}
        for index in range(len(self.names)):
            for label, value in self.labels(index).items():
                found.setdefault(label, {}).setdefault(value, []).append(index)
        return found

    def labels(self, index: int) -> dict[str, str]:
        return self.offer.labels.get(self.names[index], {})

    def totals(self, dimension: str) -> NDArray[np.float64]:
        """Each instance's capacity."""
        if dimension not in self._totals:
            capacities = self.offer.capacities.values()
            self._totals[dimension] = np.array([each.get(dimension, 0) for each in capacities], np.float64)
        return self._totals[dimension]

    def select(self, selector: Selector, only: Iterable[str] | None = None) -> "Selection":
        """The instances whose labels it accepts, of all or of `only` these."""
        if only is not None:
            named = sorted(self.indexes[name] for name in only if name in self.indexes)
            return Selection(self, [i for i in named if selector.accepts(self.labels(i))], selector.same)
        if not selector.has_labels:
            return self.everything
        if (found := self._selections.get(key := (selector.where, selector.same))) is None:
            if len(self._selections) >= REMEMBERED:
                self._selections.clear()
            found = self._selections[key] = self.select(selector, self.names)
        return found

    def timetable(
        self, instances: Sequence[InstancePlanner], frees: list[FreeCapacity], dimensions: Iterable[str]
    ) -> Timetable:
        """The last one is kept, and brought up to date where bookings have landed since."""
        last, wanted = self._timetable, dict.fromkeys([WHOLE, *dimensions])
        if last and wanted.keys() <= set(last.dimensions):
            found = last.updated(instances, frees)
        else:
            kept = dict.fromkeys(last.dimensions[-KEPT_DIMENSIONS:] if last else ())
            found = Timetable.of(instances, frees, list(kept | wanted))
        self._timetable = found
        return found


class Selection:
    """Some instances of a fleet, in its order. Those with one value of the label `same` make a *zone*."""

    def __init__(self, fleet: Fleet, indexes: list[int], same: str | None = None) -> None:
        self.fleet = fleet
        self.indexes = indexes
        self.same = same
        self._of_sizes: dict[tuple[bool, ...], Selection] = {}

    @cached_property
    def array(self) -> Ints:
        return np.array(self.indexes, np.int64)

    @cached_property
    def zones(self) -> Ints:
        """A number for each instance's zone."""
        numbers: dict[str | None, int] = {}
        values = [self.fleet.labels(index).get(self.same or "") for index in self.indexes]
        return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)

    @cached_property
    def sizes(self) -> list[Amounts]:
        """Their different capacities."""
        return [dict(size) for size in self._by_size]

    def of_sizes(self, wanted: tuple[bool, ...]) -> "Selection":
        """Those whose size is wanted, given a flag for each of `sizes`."""
        if all(wanted):
            return self
        if (found := self._of_sizes.get(wanted)) is None:
            if len(self._of_sizes) >= REMEMBERED:
                self._of_sizes.clear()
            groups = zip(self._by_size.values(), wanted, strict=True)
            indexes = sorted(index for each, flag in groups if flag for index in each)
            found = self._of_sizes[wanted] = Selection(self.fleet, indexes, self.same)
        return found

    def among(self, indexes: Iterable[int]) -> "Selection":
        return Selection(self.fleet, sorted(set(indexes).intersection(self.indexes)), self.same)

    @cached_property
    def _by_size(self) -> dict[tuple[tuple[str, int], ...], list[int]]:
        found: dict[tuple[tuple[str, int], ...], list[int]] = {}
        capacities, names = self.fleet.offer.capacities, self.fleet.names
        for index in self.indexes:
            found.setdefault(tuple(capacities[names[index]].items()), []).append(index)
        return found
