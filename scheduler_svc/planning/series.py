"""Fitting one plan at many starts. A series keeps to one instance of each resource."""

from msgspec import Struct

from scheduler_svc.model.time import later
from scheduler_svc.planning.fit import Shortage, fits, shortages
from scheduler_svc.planning.plan import Plan
from scheduler_svc.planning.profile import shifted
from scheduler_svc.planning.search import Candidate, PlanCandidates, earliest_start


class Miss(Struct, frozen=True):
    """An occurrence that does not fit."""

    shortages: dict[str, list[Shortage]]  # by resource
    earliest_start: int


def free_starts(starts: list[int], option: Candidate) -> set[int]:
    return {start for start in starts if fits(option.room, option.need, start)}


def best_options(
    free: dict[str, list[tuple[Candidate, set[int]]]], starts: list[int]
) -> tuple[dict[str, list[Candidate]], int]:
    """For each resource in turn, the instances that suit most of the starts left. And how many remain."""
    best, left = {}, set(starts)
    for resource, answers in free.items():
        suited = [(option, left & own) for option, own in answers]
        left = max((own for _, own in suited), key=len)
        best[resource] = [option for option, own in suited if own == left]
    return best, len(left)


def misses(plan: Plan, options: dict[str, Candidate], starts: list[int]) -> dict[int, Miss]:
    """By occurrence. One that fits counts against those after it."""
    found = {}
    for occurrence, start in enumerate(starts):
        short = {name: each for name, each in options.items() if not fits(each.room, each.need, start)}
        if short:
            found[occurrence] = Miss(
                {name: shortages(each.room, each.need, start) for name, each in short.items()},
                earliest_start(
                    [PlanCandidates(plan, {name: [each] for name, each in options.items()})], start
                ),
            )
        elif following := starts[occurrence + 1 : occurrence + 2]:
            options = {
                name: Candidate(each.room.minus(shifted(each.need.load, start)), each.need)
                if following[0] < later(plan.length + each.room.buffer_s, start)
                else each
                for name, each in options.items()
            }
    return found
