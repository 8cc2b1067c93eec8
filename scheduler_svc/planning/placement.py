"""Which of the instances that fit is best.

`basic` takes the one with the fewest bookings in the window. `static` and `dynamic` score by TOPSIS over the
load that each choice would leave: the booked load, or the measured one. `pack` overrides them all.

The score is modelled on that of Proxmox's cluster scheduler. For each candidate it supposes the demand added,
and takes the used share of each dimension on every instance. It favours a low root mean square and a low peak
of those shares.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.resource import Placement
from scheduler_svc.planning.fit import FreeCapacity
from scheduler_svc.planning.fleet import Fleet
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.profile import peak
from scheduler_svc.planning.query import Query, Reading, ResourceSnapshot
from scheduler_svc.planning.timetable import WHOLE, Ints, Timetable

Usage = Mapping[str, float]

MEASURED_WITHIN_S = 900  # for a start further ahead, the present load says too little
MEASURED = ("cpu", "memory")  # a measurement must have these, if the instance does

# For the root mean square and the peak of a dimension's load. CPU time can be shared, so it weighs less.
CPU_WEIGHTS = (1, 2)
OTHER_WEIGHTS = (5, 10)


def rank(
    resource: ResourceSnapshot,
    usable: Mapping[int, FreeCapacity],
    peaks: Mapping[int, Amounts],
    window: tuple[int, int],
    query: Query,
    warn: Callable[[str], None],
) -> list[int]:
    """The instances in `peaks`, best first. Ties go by id. `warn` is told why placement falls back."""
    instances, readings, names = resource.instances, resource.readings, resource.fleet.names
    placement = resource.fleet.offer.placement
    if placement is Placement.DYNAMIC and window[0] > query.now + MEASURED_WITHIN_S:
        placement = Placement.STATIC
    elif placement is Placement.DYNAMIC and (
        blind := [f for f in usable.values() if not _covers(readings, f)]
    ):
        placement = Placement.BASIC
        warn(f"has no fresh load of {blind[0].instance}, so placement is basic")
    if placement is Placement.BASIC:
        return [each[2] for each in sorted([(instances[i].count(*window), names[i], i) for i in peaks])]

    usage = {free.instance: _booked(free, window) for free in usable.values()}
    if placement is Placement.DYNAMIC:
        for index in usable:
            usage[names[index]] |= _measured(instances[index], readings[names[index]], window, query.group)
    capacities = {free.instance: free.capacity for free in usable.values()}
    score = scores(capacities, usage, {names[index]: each for index, each in peaks.items()})
    return sorted(peaks, key=lambda index: (-score[names[index]], names[index]))


def fullest_first(
    fleet: Fleet, timetable: Timetable, who: Ints, dimensions: Sequence[str], window: tuple[int, int]
) -> Ints:
    """The order of these instances for `pack`: those in use first, and then by the share that is left.

    GPUs decide before other dimensions. Of equally full instances the smaller goes first.
    """
    whole, *lows = timetable.lows(who, [WHOLE, *dimensions], *window)
    shares = {name: low / fleet.totals(name)[who] for name, low in zip(dimensions, lows, strict=True)}
    left = sum(shares.values(), np.zeros(len(who)))
    return np.lexsort([fleet.alphabetical[who], *lows, left, shares.get("gpu", left), whole])


def _covers(readings: Mapping[str, Reading], free: FreeCapacity) -> bool:
    used = readings[free.instance].used if free.instance in readings else {}
    needed = [name for name in MEASURED if name in free.capacity]
    return all(name in used for name in needed) and not used.keys().isdisjoint(free.capacity)


def _booked(free: FreeCapacity, window: tuple[int, int]) -> dict[str, float]:
    return {name: total - free.skylines[name].least(*window) for name, total in free.capacity.items()}


def _measured(
    instance: InstancePlanner, reading: Reading, window: tuple[int, int], group: str | None
) -> Usage:
    """The measured load, plus the bookings that start after it. Without those, a burst would pile up."""
    unseen = instance.starting(reading.taken_at, window[1])
    coming = peak(instance.footprint([b for b in unseen if b.end > window[0] and b.group != group]))
    return {
        name: used * (1000 if name == "cpu" else 1) + coming.get(name, 0)
        for name, used in reading.used.items()
    }


def scores(
    capacities: Mapping[str, Usage], usage: Mapping[str, Usage], demands: Mapping[str, Usage]
) -> dict[str, float]:
    """From 0 to 1 for each candidate in `demands`, given the capacity and usage of every instance."""
    to_ideal: dict[str, list[float]] = {candidate: [] for candidate in demands}
    to_worst: dict[str, list[float]] = {candidate: [] for candidate in demands}
    for dimension in sorted({dimension for capacity in capacities.values() for dimension in capacity}):
        criteria = _criteria(dimension, capacities, usage, demands)
        weights = CPU_WEIGHTS if dimension == "cpu" else OTHER_WEIGHTS
        for weight, values in zip(weights, criteria, strict=True):
            scale = weight / math.sqrt(math.fsum(value * value for value in values))
            ideal, worst = min(values), max(values)
            for candidate, value in zip(demands, values, strict=True):
                to_ideal[candidate].append((value - ideal) * scale)
                to_worst[candidate].append((worst - value) * scale)
    distances = {name: (math.hypot(*to_ideal[name]), math.hypot(*to_worst[name])) for name in demands}
    return {name: worst / (ideal + worst) if worst else 0.0 for name, (ideal, worst) in distances.items()}


def _criteria(
    dimension: str, capacities: Mapping[str, Usage], usage: Mapping[str, Usage], demands: Mapping[str, Usage]
) -> tuple[list[float], list[float]]:
    """For each candidate, 1 + the RMS and 1 + the peak of the load on all instances, if it is chosen."""

    def load(instance: str, added: float = 0) -> float:
        capacity = capacities[instance].get(dimension)
        return (usage[instance].get(dimension, 0) + added) / capacity if capacity else 0.0

    loads = {instance: load(instance) for instance in capacities}
    squares, highest = math.fsum(each * each for each in loads.values()), max(loads.values())
    spreads, peaks = [], []
    for candidate, demand in demands.items():
        before, after = loads[candidate], load(candidate, demand.get(dimension, 0))
        spreads.append(1 + math.sqrt(math.fsum([squares, after * after, -before * before]) / len(loads)))
        peaks.append(1 + max(highest, after))
    return spreads, peaks
