"""Which of the instances that fit is best: TOPSIS over the load that each choice would leave."""

import math
from collections.abc import Mapping

Usage = Mapping[str, float]

# For the root mean square and the peak of a dimension's load. What cannot be shared out more thinly, as
# CPU time can, weighs like memory.
CPU_WEIGHTS = (1, 2)
OTHER_WEIGHTS = (5, 10)


def scores(
    capacities: Mapping[str, Usage], usage: Mapping[str, Usage], demands: Mapping[str, Usage]
) -> dict[str, float]:
    """From 0 to 1 for each candidate in `demands`, given the capacity and usage of every instance."""
    to_ideal: dict[str, list[float]] = {candidate: [] for candidate in demands}
    to_worst: dict[str, list[float]] = {candidate: [] for candidate in demands}
    for dimension in sorted({dimension for capacity in capacities.values() for dimension in capacity}):
        criteria = _criteria(dimension, capacities, usage, demands)
        for weight, values in zip(
            CPU_WEIGHTS if dimension == "cpu" else OTHER_WEIGHTS, criteria, strict=True
        ):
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
