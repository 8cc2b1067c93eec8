"""Where one step or storage item fits, given the calendars and what the plan has placed already."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy

from msgspec import Struct, structs

from scheduler_svc.model.names import ANY, peer_of
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.time import FOREVER, LATEST
from scheduler_svc.planning.fit import DemandProfile, FreeCapacity, earliest, lacking, most_copies
from scheduler_svc.planning.graph import WorkItem, add_defaults
from scheduler_svc.planning.profile import envelope, negated
from scheduler_svc.planning.query import Query, Snapshot, selected_ids
from scheduler_svc.planning.skyline import Skyline

Share = tuple[int, int]  # an instance's index, and the copies on it


class Option(Struct, frozen=True, eq=False):
    """A resource that an item may use, and its instances that would be large enough if they were empty."""

    resource: str
    peer: str
    demand: Amounts  # empty for the whole instance
    zones: list[list[int]]
    count: int
    most_on_one: int
    pack: bool
    single_instance: bool


class Spot(Struct, frozen=True, gc=False):
    """Where and when one item is placed."""

    start: int
    end: int
    option: Option
    shares: Sequence[Share]


class Options:
    """The options of each item, worked out once for all items with the same target and demand."""

    def __init__(self, snapshot: Snapshot, query: Query) -> None:
        self._snapshot = snapshot
        self._query = query
        self._known: dict[object, list[Option]] = {}

    def of(self, item: WorkItem) -> list[Option]:
        """In the order of preference: this peer first, and then by name."""
        if (found := self._known.get(key := (item.target, *item.demand.items()))) is None:
            options = (self.on(name, item) for name in self._resources(item))
            found = self._known[key] = [option for option in options if option.zones]
        return found

    def on(self, resource: str, item: WorkItem) -> Option:
        fleet, target = self._snapshot.resources[resource].fleet, item.target
        demand, only = add_defaults(item.demand, fleet.offer.default_per_gpu), self._selected(resource, item)
        matching = fleet.select(target.selector, only)
        usable = matching.of_sizes(tuple(not lacking(size, demand) for size in matching.sizes))
        zones: dict[int, list[int]] = {}
        for index, zone in zip(usable.indexes, usable.zones.tolist(), strict=True):
            zones.setdefault(zone, []).append(index)

        def room(index: int) -> int:
            capacity = fleet.offer.capacities[fleet.names[index]]
            return (
                min([target.most_on_one, *(capacity[name] // n for name, n in demand.items() if n)])
                if demand
                else 1
            )

        possible = target.count == 1 or not fleet.offer.single_instance
        return Option(
            resource=resource,
            peer=peer_of(resource),
            demand=demand,
            zones=[
                each
                for each in zones.values()
                if possible and (target.count == 1 or sum(map(room, each)) >= target.count)
            ],
            count=target.count,
            most_on_one=target.most_on_one if demand else 1,
            pack=fleet.offer.pack,
            single_instance=fleet.offer.single_instance,
        )

    def _resources(self, item: WorkItem) -> Iterator[str]:
        snapshot, (peer, _, resource_id) = self._snapshot, item.target.resource.partition("/")
        for each in snapshot.anywhere if peer == ANY else [peer]:
            if resource_id == ANY:
                offered = (name for name in sorted(snapshot.resources) if peer_of(name) == each)
                yield from (
                    name for name in offered if snapshot.resources[name].fleet.offer.kind is item.target.kind
                )
            elif f"{each}/{resource_id}" in snapshot.resources:
                yield f"{each}/{resource_id}"

    def _selected(self, resource: str, item: WorkItem) -> list[str] | None:
        chosen = self._query.selected.get(item.target.resource, self._query.selected.get(resource))
        if chosen is None:
            return None
        only, absent = selected_ids(self._snapshot.resources[resource].fleet, chosen)
        return [] if absent else only


class Calendar:
    """What is free on the instances and within the quotas, less what has been `take`n."""

    def __init__(self, snapshot: Snapshot, query: Query) -> None:
        self._snapshot = snapshot
        self._query = query
        self._untouched: dict[str, list[FreeCapacity]] = {}  # shared by all copies, like the next two
        self._quotas: dict[str, list[tuple[str, str]]] = {}  # by resource: who limits it, and by which quota
        self._allowances: dict[tuple[str, str], FreeCapacity] = {}
        self._frees: dict[str, list[FreeCapacity]] = {}
        self._allowed: dict[tuple[str, str], FreeCapacity] = {}
        self._only: dict[str, int] = {}  # by resource with `single_instance`: the instance that the plan uses

    def copy(self) -> "Calendar":
        other = copy(self)
        other._frees = {name: frees.copy() for name, frees in self._frees.items()}
        other._allowed, other._only = self._allowed.copy(), self._only.copy()
        return other

    def frees(self, resource: str) -> list[FreeCapacity]:
        if resource not in self._frees:
            if resource not in self._untouched:
                instances = self._snapshot.resources[resource].instances
                self._untouched[resource] = [
                    _before_buffers(each.free_for(self._query.group)) for each in instances
                ]
            self._frees[resource] = self._untouched[resource].copy()
        return self._frees[resource]

    def first_gap(self, option: Option, start: int, length: int, latest: int, *, tight: bool) -> Spot | None:
        """Of instances on which it starts equally soon, the first or, if `tight`, the fullest."""
        while start <= latest:
            if option.count > 1:
                found, shares = self._on_several(option, start, length, latest)
            else:
                found, shares = self._on_one(option, start, length, latest, tight or option.pack)
            if found > latest:
                break
            spot = Spot(found, found + length, option, shares)
            if (start := self._within_quotas(spot, latest)) == found:
                return spot
        return None

    def first_on(self, spot: Spot, start: int, latest: int) -> int:
        """The first start at which it fits on the same instances, or FOREVER."""
        frees, length = self.frees(spot.option.resource), spot.end - spot.start
        while start <= latest:
            found = start
            for index, copies in spot.shares:
                found = earliest(frees[index], _box(self.demand(spot, index, copies), length), found, latest)
            if found <= latest:
                found = self._within_quotas(structs.replace(spot, start=found, end=found + length), latest)
            if found == start:
                return start
            start = found
        return FOREVER

    def take(self, spot: Spot, sign: int = 1) -> None:
        """With a `sign` of -1, it gives the spot back."""
        resource = spot.option.resource
        frees = self.frees(resource)
        for index, copies in spot.shares:
            load = {
                name: [(spot.start, spot.end, -sign * n)]
                for name, n in self.demand(spot, index, copies).items()
                if n
            }
            frees[index] = frees[index].plus(load)
            for key in self._limits(resource):
                self._allowed[key] = self._allowed.get(key, self._allowances[key]).plus(load)
        if spot.option.single_instance:
            self._only[resource] = spot.shares[0][0]

    def demand(self, spot: Spot, index: int, copies: int) -> Amounts:
        demand = spot.option.demand or self.frees(spot.option.resource)[index].capacity
        return demand if copies == 1 else {name: amount * copies for name, amount in demand.items()}

    def _on_one(
        self, option: Option, start: int, length: int, latest: int, tight: bool
    ) -> tuple[int, list[Share]]:
        frees, shared = self.frees(option.resource), _box(option.demand, length)
        best, ties, only = FOREVER, [], self._only.get(option.resource)
        for index in (index for zone in option.zones for index in zone if only is None or index == only):
            free = frees[index]
            found = earliest(
                free,
                shared if option.demand else _box(free.capacity, length),
                start,
                min(latest, best - (not tight)),
            )
            if found < best:
                best, ties = found, [index]
            elif found == best:
                ties.append(index)
            if best == start and not tight:
                break
        if best < FOREVER and len(ties) > 1:
            ties = [min(ties, key=lambda index: _left(frees[index], option.demand, best, best + length))]
        return best, [(index, 1) for index in ties]

    def _on_several(self, option: Option, start: int, length: int, latest: int) -> tuple[int, list[Share]]:
        best: tuple[int, list[Share]] = FOREVER, []
        for zone in option.zones:
            if (found := self._in_zone(option, zone, start, length, min(latest, best[0] - 1)))[0] < best[0]:
                best = found
        return best

    def _in_zone(
        self, option: Option, zone: Collection[int], time: int, length: int, latest: int
    ) -> tuple[int, list[Share]]:
        """While copies are missing, it skips to when enough instances could have room for one more each."""
        frees = self.frees(option.resource)
        boxes = {index: _box(option.demand or frees[index].capacity, length) for index in zone}
        while time <= latest:
            room = {
                index: most_copies(frees[index], box, time, option.most_on_one)
                for index, box in boxes.items()
            }
            if (missing := option.count - sum(room.values())) <= 0:
                return time, _fewest(room, option.count)
            more = sorted(
                earliest(frees[index], boxes[index].times(copies + 1), time, latest)
                for index, copies in room.items()
                if copies < option.most_on_one
            )
            needed = -(-missing // option.most_on_one)
            time = more[needed - 1] if needed <= len(more) else FOREVER
        return FOREVER, []

    def _within_quotas(self, spot: Spot, latest: int) -> int:
        """The spot's start if the quotas have room then. Otherwise, the next start that is worth a try."""
        start = spot.start
        for key in self._limits(spot.option.resource):
            allowed = self._allowed.get(key, self._allowances[key])
            demands = [self.demand(spot, *share) for share in spot.shares]
            total = {name: sum(each.get(name, 0) for each in demands) for name in allowed.capacity}
            start = earliest(allowed, _box(total, spot.end - spot.start), start, latest)
        return start

    def _limits(self, resource: str) -> list[tuple[str, str]]:
        if (found := self._quotas.get(resource)) is None:
            peer, _, resource_id = resource.partition("/")
            asked = (
                (peer, self._snapshot.rules.get(peer), resource_id),
                (ANY, self._snapshot.own_rules, resource),
            )
            limits = {
                (who, quota): free
                for who, rules, name in asked
                if rules
                for quota, free in rules.allowed(name).items()
            }
            self._allowances |= limits
            found = self._quotas[resource] = list(limits)
        return found


def _box(demand: Amounts, length: int) -> DemandProfile:
    return DemandProfile({name: [(0, length, amount)] for name, amount in demand.items() if amount})


def _left(free: FreeCapacity, demand: Amounts, start: int, end: int) -> float:
    return sum(free.skylines[name].least(start, end) / free.capacity[name] for name, n in demand.items() if n)


def _fewest(room: dict[int, int], count: int) -> list[Share]:
    shares = []
    for index in sorted(room, key=lambda index: -room[index]):
        if count:
            shares.append((index, min(count, room[index])))
            count -= shares[-1][1]
    return shares


def _before_buffers(free: FreeCapacity) -> FreeCapacity:
    """Others' bookings begin a buffer earlier. The plan's own steps then need none, between them or after."""
    if not free.buffer_s:
        return free
    skylines = {}
    for name, skyline in free.skylines.items():
        (times, values), total = skyline.steps(), free.capacity[name]
        steps = zip(times, times[1:], values, strict=False)
        taken = [
            (max(start - free.buffer_s, 0), min(end, FOREVER), total - n)
            for start, end, n in steps
            if n < total and start <= LATEST
        ]
        skylines[name] = Skyline.flat(total).plus(negated(envelope(taken)) if taken else [])
    return structs.replace(free, skylines=skylines)
