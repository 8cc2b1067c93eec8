"""When a plan fits on all of its resources together, given a choice of instances for each."""

from msgspec import Struct

from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.fit import DemandProfile, FreeCapacity, earliest
from scheduler_svc.planning.plan import Plan


class Candidate(Struct, frozen=True):
    room: FreeCapacity
    need: DemandProfile


class PlanCandidates(Struct, frozen=True):
    """A plan, and for each known resource the instances that are large enough for it."""

    plan: Plan
    options: dict[str, list[Candidate]]


def prospect(plan: Plan, rooms: dict[str, list[FreeCapacity]], length: int | None = None) -> PlanCandidates:
    """With `length`, of the plan at its peak for that long."""
    booked = plan if length is None else plan.at_peak(length)
    options: dict[str, list[Candidate]] = {}
    for resource, each in rooms.items():
        options[resource] = [
            Candidate(room, booked.need(resource, room.capacity, room.buffer_s))
            for room in each
            if plan.suits(resource, room)
        ]
    return PlanCandidates(booked, options)


def rest_of(whole: PlanCandidates, offset: int) -> PlanCandidates:
    """Without what lies before `offset`, which has run."""
    options = {
        name: [Candidate(o.room, o.need.since(offset)) for o in each] for name, each in whole.options.items()
    }
    return PlanCandidates(whole.plan, options)


def earliest_start(prospects: list[PlanCandidates], start: int, latest: int = FOREVER - 1) -> int:
    """The first start in [start, latest] at which any of the plans fits, or else FOREVER."""
    best = FOREVER
    for each in prospects:
        best = min(best, _earliest_start(list(each.options.values()), start, min(latest, best - 1)))
    return best


def _earliest_start(resources: list[list[Candidate]], start: int, latest: int) -> int:
    """Each resource in turn moves the start up to where one of its instances fits, until all agree."""
    agreed = turn = 0
    while agreed < len(resources) and start <= latest:
        found = FOREVER
        for option in resources[turn % len(resources)]:
            found = min(found, earliest(option.room, option.need, start, min(latest, found - 1)))
            if found == start:
                break
        agreed = agreed + 1 if found == start else 1
        start, turn = found, turn + 1
    return start if start <= latest else FOREVER


def next_slot(
    prospects: list[PlanCandidates], start: int, first_fit: int, step_s: int, horizon_s: int
) -> int:
    """The first of start + step, + 2 steps, ... within the horizon that fits, or else FOREVER.

    `first_fit` is the earliest start, which is after `start`. There is no need to look before it.
    """
    latest, found = start + horizon_s - 1, first_fit
    while found <= latest and (past := (found - start) % step_s):
        found = earliest_start(prospects, found - past + step_s, latest)
    return found if found <= latest else FOREVER
