"""Whom to evict and when: the lowest priorities first, and nobody who could be spared or go on longer."""

from collections.abc import Container, Iterator
from functools import partial

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.time import later
from scheduler_svc.planning.fit import (
    Candidate,
    Candidates,
    DemandProfile,
    FreeCapacity,
    assign,
    fits,
    shortages,
)
from scheduler_svc.planning.graph import Target
from scheduler_svc.planning.planner import InstancePlanner, grouped
from scheduler_svc.planning.profile import Footprint
from scheduler_svc.planning.query import Query, Snapshot

Ways = dict[Target, dict[Candidate, list[Booking]]]  # instances and their victims, least harm first


def ways(snapshot: Snapshot, query: Query, candidates: Candidates, fitting: Candidates) -> Ways:
    """For each target on a resource where too few instances fit, those on which evicting makes room."""
    found: Ways = {}
    doomed: set[tuple[str, int]] = set()
    choose = partial(choose_victims, group=query.group, priority=query.priority, now=query.now, doomed=doomed)
    for target, each in candidates.items():
        if assign({other: fit for other, fit in fitting.items() if other.resource == target.resource}):
            continue
        instances = snapshot.resources[target.resource].instances
        evictions = [
            (candidate, victims)
            for candidate in each
            if (victims := choose(instances[candidate.free.instance], candidate, query.start))
        ]
        evictions.sort(key=lambda way: harm([v for v in way[1] if (v.group, v.occurrence) not in doomed]))
        for _, victims in evictions[: max(0, target.nodes - len(fitting[target]))]:
            doomed.update((victim.group, victim.occurrence) for victim in victims)
        found[target] = dict(evictions)
    return found


def choose_victims(
    instance: InstancePlanner,
    candidate: Candidate,
    start: int,
    *,
    group: str | None,
    priority: int,
    now: int,
    doomed: Container[tuple[str, int]] = (),
) -> list[Booking] | None:
    """The bookings to evict so that the demand fits, or None if evicting all that may be is not enough.

    Occurrences that are `doomed` on another resource cost nothing more, so they go first. Among equal
    priorities, the latest to start goes first, as it has the least work to lose.
    """
    free, demand = candidate.free, candidate.demand
    end = later(max((profile[-1][1] for profile in demand.load.values()), default=0), start)
    lots = sorted(
        instance.evictable(group, priority, start, end, now),
        key=lambda lot: (
            (lot[0].group, lot[0].occurrence) not in doomed,
            lot[0].priority,
            -lot[0].start,
            lot[0].id,
        ),
    )
    taken: list[Footprint] = []
    while not fits(free, demand, start):
        if len(taken) == len(lots):
            return None
        taken.append(instance.footprint(lots[len(taken)]))
        free = free.plus(taken[-1])

    victims: list[Booking] = []
    for lot, load in reversed(list(zip(lots, taken, strict=False))):
        spared = free.minus(load)
        if fits(spared, demand, start):
            free = spared
        else:
            victims[:0] = lot
    return victims


def when_needed(
    instance: InstancePlanner, free: FreeCapacity, demand: DemandProfile, start: int, victims: list[Booking]
) -> Iterator[tuple[list[Booking], int]]:
    """Each occurrence among the victims, and when it must end for the demand to fit, less the buffer.

    At each shortage in turn, the lowest priority that would ease it goes. One that is not needed is spared.
    """
    lots = list(grouped(victims, lambda booking: (booking.group, booking.occurrence)).values())
    lots.sort(key=lambda lot: (lot[0].priority, -lot[0].start, lot[0].id))
    waiting, buffer_s = [(lot, DemandProfile(instance.footprint(lot))) for lot in lots], instance.buffer_s
    while waiting and (short := shortages(free, demand, start)):
        first = min(short, key=lambda shortage: shortage.start)
        easing = (
            pair
            for pair in waiting
            if any(since <= first.start < until for since, until, _ in pair[1].load.get(first.dimension, ()))
        )
        lot, taken = pair = next(easing, waiting[0])
        waiting.remove(pair)
        free = free.plus(taken.since(first.start).load)
        yield lot, first.start - buffer_s


def harm(victims: list[Booking]) -> tuple[int, int]:
    """Orders sets of victims: by their highest priority, then by how many schedulings they stop."""
    return max((victim.priority for victim in victims), default=-1), len({victim.group for victim in victims})
