"""Choosing among the instances that fit."""

from scheduler_svc.coordinator.checking.question import Question
from scheduler_svc.coordinator.checking.survey import Survey
from scheduler_svc.federation.loads import Reading
from scheduler_svc.model.resource import Placement
from scheduler_svc.model.time import later
from scheduler_svc.planning.fit import FreeCapacity
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.placement import Usage, scores
from scheduler_svc.planning.plan import Plan
from scheduler_svc.planning.profile import peak
from scheduler_svc.planning.search import Candidate

NEAR_S = 900  # beyond which a measurement says too little
MEASURED = ("cpu", "memory")  # which a measurement must have, if the instance does


def choose(
    seen: Survey, fitting: dict[str, list[Candidate]], plan: Plan, start: int, question: Question
) -> tuple[dict[str, Candidate], list[str]]:
    """For each resource on which any fits, the preferred instance or else the best. And the warnings."""
    chosen: dict[str, Candidate] = {}
    warnings: list[str] = []
    for resource, options in fitting.items():
        if len(options) > 1:
            parts = plan.parts[resource]
            window = start + min(part.start for part in parts), later(max(part.end for part in parts), start)
            named = {option.room.instance: option for option in options}
            preferred = question.preferred.get(resource, "")
            options = [
                named.get(preferred) or named[_best(seen, resource, named, window, question, warnings)]
            ]
        if options:
            chosen[resource] = options[0]
    return chosen, warnings


def _best(
    seen: Survey,
    resource: str,
    options: dict[str, Candidate],
    window: tuple[int, int],
    question: Question,
    warnings: list[str],
) -> str:
    """Ties go by id."""
    placement, rooms, instances = seen.placements[resource], seen.rooms[resource], seen.instances[resource]
    readings = seen.readings.get(resource, {})
    if placement is Placement.DYNAMIC and window[0] > question.now + NEAR_S:
        placement = Placement.STATIC
    elif placement is Placement.DYNAMIC and (unmeasured := [r for r in rooms if not _covers(readings, r)]):
        placement = Placement.BASIC
        warnings.append(f"{resource} has no fresh load of {unmeasured[0].instance}, so placement is basic")
    if placement is Placement.BASIC:
        return min(options, key=lambda name: (instances[name].count(*window), name))

    usage: dict[str, Usage] = {}
    for room in rooms:
        usage[room.instance] = booked = _booked(room, window)
        if placement is Placement.DYNAMIC:
            live = _live(instances[room.instance], readings[room.instance], window, question.group)
            usage[room.instance] = {**booked, **live}
    score = scores(
        {room.instance: room.capacity for room in rooms},
        usage,
        {name: option.need.peak for name, option in options.items()},
    )
    return min(options, key=lambda name: (-score[name], name))


def _covers(readings: dict[str, Reading], room: FreeCapacity) -> bool:
    used = readings[room.instance].used if room.instance in readings else {}
    needed = [name for name in MEASURED if name in room.capacity]
    return all(name in used for name in needed) and not used.keys().isdisjoint(room.capacity)


def _booked(room: FreeCapacity, window: tuple[int, int]) -> Usage:
    return {name: total - room.free[name].least(*window) for name, total in room.capacity.items()}


def _live(instance: InstancePlanner, reading: Reading, window: tuple[int, int], group: str | None) -> Usage:
    """The measured load, plus what it cannot show yet. Without that, a burst would all go to one place."""
    unseen = instance.starting(reading.taken_at, window[1])
    coming = peak(
        instance.footprint([each for each in unseen if each.end > window[0] and each.group != group])
    )
    return {
        name: used * (1000 if name == "cpu" else 1) + coming.get(name, 0)
        for name, used in reading.used.items()
    }
