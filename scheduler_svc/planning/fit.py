"""Whether and when a demand fits on one instance, and a plan on all of its targets together.

`earliest` is the one fit function: checks, holds, changes, quotas and maintenance all decide by it.
"""

from bisect import insort
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct, structs

from scheduler_svc.model.check import Cause
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.time import FOREVER, later
from scheduler_svc.planning.graph import Target
from scheduler_svc.planning.profile import Footprint, negated, peak, widest
from scheduler_svc.planning.skyline import Skyline

MOST_SHORTAGES = 50  # reported for one dimension of one instance


class FreeCapacity(Struct, frozen=True, kw_only=True):
    """What is free on an instance over all time. It never changes: a booking makes a new one."""

    instance: str
    capacity: Amounts
    buffer_s: int = 0
    skylines: dict[str, Skyline]
    without_holds: dict[str, Skyline]  # what would be free if every hold lapsed
    maintenance: tuple[tuple[int, int], ...] = ()

    def plus(self, load: Footprint) -> "FreeCapacity":
        return structs.replace(self, skylines=raised(self.skylines, load))

    def minus(self, load: Footprint) -> "FreeCapacity":
        return self.plus({dimension: negated(profile) for dimension, profile in load.items()})


class DemandProfile:
    """A footprint to be fitted, with its times counted from its start."""

    __slots__ = ("_within", "boxes", "load", "peak")

    def __init__(self, load: Footprint) -> None:
        self.load = load
        self.peak = peak(load)
        self._within: Amounts | None = None
        self.boxes = [
            (dimension, start, FOREVER if end == FOREVER else end - start, amount)
            for dimension, profile in load.items()
            for start, end, amount in widest(profile)
        ]
        if len(self.boxes) > len(load):
            self.boxes.sort(key=lambda box: box[2] * box[3] / self.peak[box[0]], reverse=True)

    def is_within(self, capacity: Amounts) -> bool:
        """Whether it would fit an empty instance. The last capacity that passed is remembered."""
        if capacity is not self._within and lacking(capacity, self.peak):
            return False
        self._within = capacity
        return True

    def since(self, offset: int) -> "DemandProfile":
        """Without the part before `offset`, which has already run."""
        if offset <= 0:
            return self
        rest = {
            dimension: [(max(start, offset), end, amount) for start, end, amount in profile if end > offset]
            for dimension, profile in self.load.items()
        }
        return DemandProfile({dimension: profile for dimension, profile in rest.items() if profile})


class Candidate(Struct, frozen=True, eq=False):
    """An instance that is large enough for a target, and what the target would take of it."""

    free: FreeCapacity
    demand: DemandProfile


Candidates = dict[Target, list[Candidate]]  # of one plan
Assignment = dict[Target, list[Candidate]]  # those that are chosen


class Shortage(Struct, frozen=True):
    dimension: str
    needed: int
    free: int
    start: int
    end: int
    cause: Cause


def raised(skylines: dict[str, Skyline], load: Footprint) -> dict[str, Skyline]:
    if not load:
        return skylines
    return {name: line.plus(load[name]) if name in load else line for name, line in skylines.items()}


def lacking(capacity: Amounts, demand: Amounts) -> list[str]:
    """The dimensions in which `demand` is above the total capacity."""
    return [dimension for dimension, amount in demand.items() if amount > capacity.get(dimension, 0)]


def earliest(free: FreeCapacity, demand: DemandProfile, start: int, latest: int = FOREVER - 1) -> int:
    """The first start in [start, latest] at which the demand fits, or else FOREVER.

    Each box moves the start up to where it fits, until all agree. A box that moved it is asked first
    from then on, as it is likely to do so again.
    """
    if start > latest or not demand.is_within(free.capacity):
        return FOREVER
    boxes, index = demand.boxes.copy(), 0
    while index < len(boxes):
        dimension, offset, length, amount = boxes[index]
        line = free.skylines[dimension]
        found = line.earliest(amount, start + offset, length, min(latest + offset, FOREVER - 1))
        if found == FOREVER:
            return FOREVER
        if found > start + offset:
            start = found - offset
            boxes.insert(0, boxes.pop(index))
            index = 0
        index += 1
    return start


def fits(free: FreeCapacity, demand: DemandProfile, start: int) -> bool:
    return earliest(free, demand, start, start) == start


def shortages(free: FreeCapacity, demand: DemandProfile, start: int) -> list[Shortage]:
    """Why a demand that is within the total capacity does not fit at `start`."""
    found: list[Shortage] = []
    for dimension in demand.peak:
        found += islice(_shortages(free, demand, start, dimension), MOST_SHORTAGES)
    return found


def _shortages(free: FreeCapacity, demand: DemandProfile, start: int, dimension: str) -> Iterator[Shortage]:
    line, firm, profile = free.skylines[dimension], free.without_holds[dimension], demand.load[dimension]
    for begins, ends, amount in profile:
        end = later(ends, start)
        for since, lasts_until, lowest in line.dips(amount, start + begins, end):
            until = min(lasts_until, end)
            if any(closes < until and since < opens for closes, opens in free.maintenance):
                cause = Cause.MAINTENANCE
            elif firm is not line and firm.first_below(amount, since, until) == until:
                cause = Cause.HOLD
            else:
                cause = Cause.BOOKING
            # A shortage that outlasts the demand is shown up to the next change of the free amount.
            shown_until = lasts_until if ends == profile[-1][1] else until
            yield Shortage(dimension, amount, max(lowest, 0), since, shown_until, cause)


def assign(ranked: Candidates) -> Assignment | None:
    """Give each target its number of instances, best first and none to two targets. None if that cannot be.

    A target that finds all of its candidates taken gets one from a target that can use another.
    """
    if len(ranked) == 1 or len({target.resource for target in ranked}) == len(ranked):
        chosen = {t: each[: t.nodes] for t, each in ranked.items() if len(each) >= t.nodes}
        return chosen if len(chosen) == len(ranked) else None
    taken: dict[tuple[str, str], tuple[Target, Candidate]] = {}

    def take_one(target: Target, asked: set[Target]) -> bool:
        asked.add(target)
        places = [((target.resource, each.free.instance), each) for each in ranked[target]]
        for place, candidate in sorted(places, key=lambda pair: pair[0] in taken):
            if place not in taken or (taken[place][0] not in asked and take_one(taken[place][0], asked)):
                taken[place] = target, candidate
                return True
        return False

    if not all(take_one(target, set()) for target in ranked for _ in range(target.nodes)):
        return None
    return {target: [each for user, each in taken.values() if user == target] for target in ranked}


def earliest_start(plans: list[Candidates], start: int, latest: int = FOREVER - 1) -> int:
    """The first start in [start, latest] at which any of the plans fits, or else FOREVER."""
    best = FOREVER
    for candidates in plans:
        best = min(best, _earliest_together(candidates, start, min(latest, best - 1)))
    return best


def _earliest_together(candidates: Candidates, start: int, latest: int) -> int:
    """Each target in turn moves the start up to where enough of its instances fit, until all agree."""
    targets, agreed, turn = list(candidates.items()), 0, 0
    while start <= latest:
        if agreed < len(targets):
            target, each = targets[turn % len(targets)]
            found = _earliest_on(target.nodes, each, start, latest)
            # With several nodes, those that fitted before `found` may no longer fit there.
            agreed = agreed + 1 if found == start else int(target.nodes == 1)
            start, turn = found, turn + 1
        elif len(targets) < 2 or (found := _earliest_apart(candidates, start, latest)) == start:
            return start
        else:
            start, agreed = found, 0
    return FOREVER


def _earliest_on(nodes: int, candidates: list[Candidate], start: int, latest: int) -> int:
    """The first time by which this many instances have each had a start that fits."""
    firsts = [FOREVER] * nodes
    for each in candidates:
        insort(firsts, earliest(each.free, each.demand, start, min(latest, firsts[-1] - 1)))
        firsts.pop()
        if firsts[-1] == start:
            break
    return firsts[-1]


def _earliest_apart(candidates: Candidates, start: int, latest: int) -> int:
    """`start` if targets on one resource can have different instances then, or else when one more fits."""
    if len({target.resource for target in candidates}) == len(candidates):
        return start
    firsts = {c: earliest(c.free, c.demand, start, latest) for each in candidates.values() for c in each}
    if assign({target: [c for c in each if firsts[c] == start] for target, each in candidates.items()}):
        return start
    return min((first for first in firsts.values() if first > start), default=FOREVER)


def next_slot(plans: list[Candidates], start: int, first_fit: int, step_s: int, horizon_s: int) -> int:
    """The first of start + step, + 2 steps, ... within the horizon that fits, or else FOREVER.

    `first_fit` is the earliest start, which is after `start`. There is no need to look before it.
    """
    latest, found = start + horizon_s - 1, first_fit
    while found <= latest and (past := (found - start) % step_s):
        found = earliest_start(plans, found - past + step_s, latest)
    return found if found <= latest else FOREVER
