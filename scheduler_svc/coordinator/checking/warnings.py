"""What a check found, in sentences."""

from scheduler_svc.model.quantities import spell_amount
from scheduler_svc.model.time import FOREVER, spell_span
from scheduler_svc.planning.assessment import Shortages
from scheduler_svc.planning.fit import FreeCapacity, lacking
from scheduler_svc.planning.plan import Plan

NO_END = "No later start fits either: open-ended bookings or maintenance are in the way"
NOT_EVICTABLE = (
    "Evicting would not make room. It spares equal and higher priorities, maintenance, "
    "and bookings that are being confirmed or changed or are part of another preemption"
)


def short_warnings(shortages: Shortages) -> list[str]:
    """A line for each resource, about the instance that lasts longest."""
    lines = []
    for resource, by_instance in shortages.items():
        firsts = {name: min(each, key=lambda shortage: shortage.start) for name, each in by_instance.items()}
        instance, first = max(firsts.items(), key=lambda pair: (pair[1].start, pair[1].free))
        others = f", and no other of its {len(firsts)} instances fits" if len(firsts) > 1 else ""
        lines.append(
            f"{resource} is short of {spell_amount(first.dimension, first.needed - first.free)} "
            f"{spell_span(first.start, first.end)} on {instance} ({first.cause}){others}"
        )
    return lines


def too_small_warnings(plan: Plan, rooms: dict[str, list[FreeCapacity]]) -> list[str]:
    """A line for each resource of which even an empty instance is too small."""
    lines = []
    for resource, each in rooms.items():
        peaks = [(room, plan.need(resource, room.capacity).peak) for room in each]
        room, peak = min(peaks, key=lambda pair: _shortfall(*pair))
        if dimensions := lacking(room.capacity, peak):
            needed = " and ".join(spell_amount(name, peak[name]) for name in dimensions)
            total = " and ".join(spell_amount(name, room.capacity.get(name, 0)) for name in dimensions)
            closest = ", which comes closest," if len(each) > 1 else ""
            lines.append(f"{resource} can never give {needed}: {room.instance}{closest} has {total} in all")
    return lines


def _shortfall(room: FreeCapacity, peak: dict[str, int]) -> float:
    return sum(1 - room.capacity.get(name, 0) / peak[name] for name in lacking(room.capacity, peak))


def remarks(plan: Plan) -> list[str]:
    lines = [
        f"Steps on {name} are serialised, as together they exceed an instance" for name in plan.serialised
    ]
    if plan.length < plan.takes < FOREVER:
        lines.append(f"The plan takes {plan.takes} s, which is longer than the window of {plan.length} s")
    return lines
