"""Which of the instances that fit is best.

`basic` takes the one with the fewest bookings in the window. `static` and `dynamic` score by TOPSIS over the
load that each choice would leave: the booked load, or the measured one.
"""

import math
from collections.abc import Mapping

from scheduler_svc.model.resource import Placement
from scheduler_svc.planning.fit import Candidate, FreeCapacity
from scheduler_svc.planning.graph import Target
from scheduler_svc.planning.planner import InstancePlanner
from scheduler_svc.planning.profile import peak
from scheduler_svc.planning.query import Query, Reading, ResourceSnapshot

Usage = Mapping[str, float]

NEAR_S = 900  # for a later start, a measurement says too little
MEASURED = ("cpu", "memory")  # a measurement must have these, if the instance does

# For the root mean square and the peak of a dimension's load. CPU time can be shared, so it weighs less.
CPU_WEIGHTS = (1, 2)
OTHER_WEIGHTS = (5, 10)


def rank(
    resource: ResourceSnapshot,
    usable: list[FreeCapacity],
    target: Target,
    fitting: list[Candidate],
    window: tuple[int, int],
    query: Query,
    warnings: list[str],
) -> list[Candidate]:
    """Best first: the instances that the scheduling has already, and then by placement. Ties go by id."""
    named = {candidate.free.instance: candidate for candidate in fitting}
    preferred = target.instances or query.preferred.get(target.resource, ())
    if len(kept := [named.pop(name) for name in preferred if name in named]) >= target.nodes:
        return kept + list(named.values())

    placement, instances, readings = resource.placement, resource.instances, resource.readings
    if placement is Placement.DYNAMIC and window[0] > query.now + NEAR_S:
        placement = Placement.STATIC
    elif placement is Placement.DYNAMIC and (unmeasured := [f for f in usable if not _covers(readings, f)]):
        placement, first = Placement.BASIC, unmeasured[0].instance
        warnings.append(f"{target.resource} has no fresh load of {first}, so placement is basic")
    if placement is Placement.BASIC:
        return kept + [named[name] for _, name in sorted([(instances[n].count(*window), n) for n in named])]

    usage = {free.instance: _booked(free, window) for free in usable}
    if placement is Placement.DYNAMIC:
        for name, booked in usage.items():
            booked |= _measured(instances[name], readings[name], window, query.group)
    capacities = {free.instance: free.capacity for free in usable}
    score = scores(capacities, usage, {name: candidate.demand.peak for name, candidate in named.items()})
    return kept + [named[name] for name in sorted(named, key=lambda name: (-score[name], name))]


def _covers(readings: Mapping[str, Reading], free: FreeCapacity) -> bool:
    used = readings[free.instance].used if free.instance in readings else {}
    needed = [name for name in MEASURED if name in free.capacity]
    return all(name in used for name in needed) and not used.keys().isdisjoint(free.capacity)


def _booked(free: FreeCapacity, window: tuple[int, int]) -> dict[str, float]:
    return {name: total - free.skylines[name].least(*window) for name, total in free.capacity.items()}


def _measured(
    instance: InstancePlanner, reading: Reading, window: tuple[int, int], group: str | None
) -> Usage:
    """The measured load, plus the bookings that start after it, or a burst would all go to one place."""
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
