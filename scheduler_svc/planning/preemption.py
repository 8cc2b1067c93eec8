"""Whom to evict and when: the lowest priorities first, nobody needlessly, and each as late as possible."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Iterator, Set

from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.time import later
from scheduler_svc.planning.candidates import Candidate, Candidates
from scheduler_svc.planning.fit import DemandProfile, FreeCapacity, fits, most_copies, shortages
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.profile import Footprint

Lot = tuple[str, int]  # the group and the occurrence, whose bookings are evicted together


def make_room(
    candidates: Candidates, start: int, doomed: set[Lot], warnings: list[str]
) -> list[Candidate] | None:
    """The instances that fit, and after those, the ones that cost the lowest and fewest victims.

    `doomed` are the victims of other targets, which cost nothing more. The new ones are added to it.
    """
    if chosen := candidates.choose(start, warnings):
        return chosen
    usable, needed = candidates.usable, candidates.target.count
    zones: dict[int, list[Candidate]] = {}
    rooms = candidates.room(start).tolist()
    for index, zone, room in zip(usable.indexes, usable.zones.tolist(), rooms, strict=True):
        candidates.checkpoint()
        zones.setdefault(zone, []).extend(_options(candidates, index, room, start, doomed))
    ways = [way for options in zones.values() if (way := _cheapest(options, needed, doomed, candidates))]
    if not ways:
        return None
    best = min(ways, key=lambda way: harm([v for each in way for v in each.victims if _lot(v) not in doomed]))
    doomed.update(_lot(victim) for each in best for victim in each.victims)
    return best


def _options(
    candidates: Candidates, index: int, room: int, start: int, doomed: set[Lot]
) -> Iterator[Candidate]:
    """Ever more copies on one instance, for ever more victims."""
    query, instance, most = candidates.query, candidates.resource.instances[index], candidates.most(index)
    one = candidates.candidate(index)
    if room:
        yield candidates.candidate(index, room)
    while room < most and (more := candidates.candidate(index, room + 1)).demand.is_within(instance.capacity):
        victims = choose_victims(
            instance, more, start, group=query.group, priority=query.priority, now=query.now, doomed=doomed
        )
        if not victims:
            return
        room = most_copies(one.free.plus(instance.footprint(victims)), one.demand, start, most)
        yield structs.replace(candidates.candidate(index, room), victims=victims)


def _cheapest(
    options: list[Candidate], needed: int, doomed: set[Lot], candidates: Candidates
) -> list[Candidate]:
    """Enough of the options, with victims of the lowest priority that will do. Empty if none does.

    The fewest victims would be a set cover. It takes those that free the most for each scheduling that they
    stop, and then spares any that have become unnecessary.
    """
    costs = {each: frozenset(map(_lot, each.victims)) - doomed for each in options}
    highest = {each: harm([v for v in each.victims if _lot(v) not in doomed])[0] for each in options}
    ceilings = sorted(set(highest.values()))

    def under(ceiling: int) -> list[Candidate]:
        return [each for each in options if highest[each] <= ceiling]

    def freed(evicted: Set[Lot]) -> list[Candidate]:
        return [each for each in options if costs[each] <= evicted]

    enough = bisect_left(ceilings, True, key=lambda ceiling: _total(under(ceiling)) >= needed)
    if enough == len(ceilings):
        return []
    options, evicted = under(ceilings[enough]), set[Lot]()
    while (missing := needed - _total(had := freed(evicted))) > 0:
        candidates.checkpoint()
        rooms, gains = {each.index: each.copies for each in had}, Counter[frozenset[Lot]]()
        for each in options:
            if more := costs[each] - evicted:
                gains[more] += each.copies - rooms.get(each.index, 0)
        evicted |= max(gains, key=lambda lots: min(missing, gains[lots]) / len({group for group, _ in lots}))
    options = had
    for lot in sorted(evicted):
        if _total(freed(evicted - {lot})) >= needed:
            evicted.remove(lot)

    chosen = []
    for each in sorted(
        {o.index: o for o in freed(evicted)}.values(), key=lambda o: (bool(o.victims), -o.copies)
    ):
        if copies := min(each.copies, needed):
            chosen.append(structs.replace(candidates.candidate(each.index, copies), victims=each.victims))
            needed -= copies
    return chosen


def _total(options: list[Candidate]) -> int:
    """The last option of each instance has the most copies."""
    return sum({each.index: each.copies for each in options}.values())


def _lot(booking: Booking) -> Lot:
    return booking.group, booking.occurrence


def _eviction_order(lot: list[Booking]) -> tuple[int, int, str]:
    """Among equal priorities, the latest to start goes first, as it has the least work to lose."""
    return lot[0].priority, -lot[0].start, lot[0].id


def choose_victims(
    instance: InstancePlanner,
    candidate: Candidate,
    start: int,
    *,
    group: str | None,
    priority: int,
    now: int,
    doomed: Container[Lot] = (),
) -> list[Booking] | None:
    """The bookings to evict so that the demand fits, or None if evicting all that may be is not enough.

    Occurrences that are `doomed` on another resource cost nothing more, so they go first.
    """
    free, demand = candidate.free, candidate.demand
    end = later(max((profile[-1][1] for profile in demand.load.values()), default=0), start)
    lots = sorted(
        instance.evictable(group, priority, start, end, now),
        key=lambda lot: (_lot(lot[0]) not in doomed, _eviction_order(lot)),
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
    lots = sorted(grouped(victims, _lot).values(), key=_eviction_order)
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
