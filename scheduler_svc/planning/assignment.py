"""Whether and when all the targets of a plan fit together.

With one target on each resource, the earliest start is exact. Targets on the same resource choose in turn,
each from what those before it have left, so that their start may be later than the best, but always fits.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.candidates import Candidate, Candidates
from scheduler_svc.planning.fit import FreeCapacity
from scheduler_svc.planning.graph import Target
from scheduler_svc.planning.plan import Places, Plan
from scheduler_svc.planning.profile import excess, footprint, shifted

CAREFUL_ROUNDS = 50  # after which the search for targets on one resource takes ever longer strides

Choose = Callable[[Candidates], list[Candidate] | None]


class PlanCandidates(Struct, frozen=True):
    """A plan, and the candidates of each of its known targets, in the order in which they choose."""

    plan: Plan
    targets: list[Candidates]
    shared: bool = False  # whether two of the targets are on the same resource
    latest: int = FOREVER  # the last start that meets a deadline

    @classmethod
    def of(cls, plan: Plan, targets: list[Candidates]) -> "PlanCandidates":
        """Where targets share a resource, fixed ones choose first, and then those with the least choice."""
        if len(targets) < 2 or len({each.target.resource for each in targets}) == len(targets):
            return cls(plan, targets)
        in_turn = sorted(
            targets, key=lambda each: (not each.target.fixed, len(each.usable.indexes) / each.target.count)
        )
        return cls(plan, in_turn, True)

    def each(self, changed: Callable[[Candidates], Candidates]) -> "PlanCandidates":
        return structs.replace(self, targets=[changed(each) for each in self.targets])

    def finishing_by(self, time: int) -> "PlanCandidates":
        return structs.replace(self, latest=time - self.plan.length) if time < FOREVER else self


class Assignment(Struct, frozen=True):
    chosen: dict[Target, list[Candidate]]
    short: list[Candidates]  # the targets that found too few instances, with what was left for them

    def places(self) -> dict[Target, Places]:
        return {
            target: [(each.free.instance, each.free.capacity, each.copies) for each in chosen]
            for target, chosen in self.chosen.items()
        }


def assign(plan: PlanCandidates, start: int, choose: Choose) -> Assignment:
    found = Assignment({}, [])
    for candidates in plan.targets:
        left = _left_for(candidates, found, start) if plan.shared else candidates
        if chosen := choose(left):
            found.chosen[left.target] = chosen
        else:
            found.short.append(left)
    return found


def best_at(plan: PlanCandidates, start: int, warnings: list[str]) -> Assignment:
    return assign(plan, start, lambda candidates: candidates.choose(start, warnings))


def _left_for(candidates: Candidates, taken: Assignment, start: int) -> Candidates:
    """The candidates, less what earlier targets have taken. One scheduling's steps need no buffer between."""
    target, parts = candidates.target, candidates.plan.parts
    others: dict[int, list[tuple[Target, int]]] = {}
    for other, chosen in taken.chosen.items():
        for each in chosen if other.resource == target.resource else ():
            others.setdefault(each.index, []).append((other, each.copies))

    def left(free: FreeCapacity, sharing: list[tuple[Target, int]]) -> FreeCapacity:
        uses = [
            (part.start, part.end, {name: n * copies for name, n in (part.demand or free.capacity).items()})
            for other, copies in [*sharing, (target, 1)]
            for part in parts[other]
        ]
        own = candidates.plan.demand(target, free.capacity, free.buffer_s).load
        return free.minus(shifted(excess(footprint(uses, free.buffer_s), own), start))

    frees = candidates.frees
    return (
        candidates.with_frees({i: left(frees[i], each) for i, each in others.items()})
        if others
        else candidates
    )


def earliest_start(plans: Sequence[PlanCandidates], start: int, latest: int = FOREVER - 1) -> int:
    """The first start in [start, latest] at which any of the plans fits, or else FOREVER."""
    best = FOREVER
    for plan in plans:
        best = min(best, _earliest(plan, start, min(latest, plan.latest, best - 1)))
    return best


def _earliest(plan: PlanCandidates, start: int, latest: int) -> int:
    rounds = 0
    while (start := _earliest_of_each(plan.targets, start, latest)) < FOREVER and plan.shared:
        if not (short := best_at(plan, start, []).short):
            break
        rounds += 1
        start = short[0].earliest(start + 2 ** max(0, rounds - CAREFUL_ROUNDS), latest)
    return start


def _earliest_of_each(targets: list[Candidates], start: int, latest: int) -> int:
    """Each target in turn moves the start up to where it fits, until all agree."""
    agreed = turn = 0
    while start <= latest:
        if agreed == len(targets):
            return start
        found = targets[turn % len(targets)].earliest(start, latest)
        start, agreed, turn = found, agreed + 1 if found == start else 1, turn + 1
    return FOREVER


def next_slot(
    plans: Sequence[PlanCandidates], start: int, first_fit: int, step_s: int, horizon_s: int
) -> int:
    """The first of start + step, + 2 steps, ... within the horizon that fits, or else FOREVER.

    `first_fit` is the earliest start, which is after `start`. There is no need to look before it.
    """
    latest, found = start + horizon_s - 1, first_fit
    while found <= latest and (past := (found - start) % step_s):
        found = earliest_start(plans, found - past + step_s, latest)
    return found if found <= latest else FOREVER
