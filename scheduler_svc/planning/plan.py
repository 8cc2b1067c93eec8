"""A workflow laid out in time: what it demands of each target, counted from its start."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, product

from msgspec import Struct, structs

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Message
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import ANY_PEER, peer_of
from scheduler_svc.model.protocol import Line
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.time import FOREVER, later, spell_length
from scheduler_svc.planning.fit import Assignment, Candidate, Candidates, DemandProfile, FreeCapacity, lacking
from scheduler_svc.planning.graph import UNTIMED, Graph, Target, on_peer
from scheduler_svc.planning.layout import lay_out
from scheduler_svc.planning.profile import footprint

MOST_LAYOUTS = 64  # tried for instances of different sizes: fewer for a large workflow, but at least 4
REMEMBERED = 256

Instances = Mapping[str, list[FreeCapacity]]  # those that may be used, by resource


class Part(Struct, frozen=True, gc=False):
    """A step or a storage item at its time. It becomes a booking on each instance of its target."""

    target: Target
    start: int
    end: int
    demand: Amounts  # empty for the whole instance
    step: str | None = None
    environments: tuple[str, ...] = ()
    numbers: tuple[int, ...] = ()  # of the bookings that it has already, on `target.instances`


class PlannedBooking(Message, frozen=True, kw_only=True, gc=False):
    """A booking as its coordinator plans it and stores it. Its fields are part of the stored format."""

    number: int
    resource: str
    instance: str  # empty where nothing is known of the resource's peer
    start: int
    end: int
    demand: Amounts
    step: str | None = None
    occurrence: int = 0
    whole: bool = False
    environments: tuple[str, ...] = ()

    @property
    def owner(self) -> str:
        return self.resource.partition("/")[0]


def lines_for(owner: str, bookings: Iterable[PlannedBooking]) -> list[Line]:
    """The bookings on one owner, as that owner is asked for them."""
    prefix = f"{owner}/"
    return [
        Line(
            number=booking.number,
            resource_id=booking.resource.removeprefix(prefix),
            instance=booking.instance,
            start=booking.start,
            end=booking.end,
            demand=booking.demand,
            occurrence=booking.occurrence,
            environments=booking.environments,
        )
        for booking in bookings
        if booking.resource.startswith(prefix)
    ]


class Plan:
    def __init__(self, parts: Iterable[Part], serialised: Iterable[Target] = (), takes: int = 0) -> None:
        self.parts: dict[Target, list[Part]] = {}
        self.length = 0
        self.size = 0  # in bookings
        for part in parts:
            self.parts.setdefault(part.target, []).append(part)
            self.length = max(self.length, part.end)
            self.size += part.target.nodes
        self.serialised = list(serialised)
        self.takes = takes or self.length  # how long the steps need, which a given window may not allow
        self._whole = {target for target, each in self.parts.items() if not all(part.demand for part in each)}
        self._demands: dict[object, DemandProfile] = {}
        self._at_peak: Plan | None = None

    def demand(self, target: Target, capacity: Amounts, buffer_s: int = 0) -> DemandProfile:
        """What it takes of each of the target's instances."""
        key = target, buffer_s, tuple(capacity.items()) if target in self._whole else None
        if (found := self._demands.get(key)) is None:
            uses = [(part.start, part.end, part.demand or capacity) for part in self.parts[target]]
            found = self._demands[key] = DemandProfile(footprint(uses, buffer_s))
        return found

    def suits(self, target: Target, free: FreeCapacity) -> bool:
        """Whether the instance is large enough, were it empty."""
        return self.demand(target, free.capacity, free.buffer_s).is_within(free.capacity)

    def candidates(self, instances: Instances, booked: "Plan | None" = None) -> Candidates:
        """For each known target, the instances that are large enough, and what `booked` takes of them."""
        return {
            target: [
                Candidate(free, (booked or self).demand(target, free.capacity, free.buffer_s))
                for free in instances[target.resource]
                if (not target.fixed or free.instance in target.instances) and self.suits(target, free)
            ]
            for target in self.parts
            if target.resource in instances
        }

    def at_peak(self, length: int) -> "Plan":
        """Every target for the whole of a window, at this plan's peak demand on it."""
        if not (plan := self._at_peak) or plan.length != length:
            parts = [self._peak(target, length) for target in self.parts]
            plan = self._at_peak = Plan(parts, self.serialised, self.length)
        return plan

    def bookings(self, assignment: Assignment, start: int, occurrence: int = 0) -> list[PlannedBooking]:
        """A booking for each part on each of its instances. A target that is not assigned is unknown."""
        found: list[PlannedBooking] = []
        for target, parts in self.parts.items():
            instances = [(each.free.instance, each.free.capacity) for each in assignment.get(target, ())]
            instances = _in_former_order(target, instances) or [("", {})] * target.nodes
            for part in parts:
                for index, (instance, capacity) in enumerate(instances):
                    booking = PlannedBooking(
                        number=part.numbers[index] if part.numbers else occurrence * self.size + len(found),
                        resource=target.resource,
                        instance=instance,
                        start=start + part.start,
                        end=later(part.end, start),
                        demand=part.demand or capacity,
                        step=part.step,
                        occurrence=occurrence,
                        whole=not part.demand,
                        environments=part.environments,
                    )
                    found.append(booking)
        return found

    def _peak(self, target: Target, length: int) -> Part:
        parts = self.parts[target]
        if len(parts) == 1:
            return structs.replace(parts[0], start=0, end=length)
        demand = {} if target in self._whole else self.demand(target, {}).peak or parts[0].demand
        environments = dict.fromkeys(name for part in parts for name in part.environments)
        return Part(target, 0, length, demand, environments=tuple(environments))


def _in_former_order(target: Target, instances: list[tuple[str, Amounts]]) -> list[tuple[str, Amounts]]:
    """An instance that is kept keeps its place, so that its bookings keep their numbers."""
    if len(target.instances) < 2 or not instances:
        return instances
    kept = {each[0]: each for each in instances}
    new = (each for each in instances if each[0] not in target.instances)
    return [kept.get(name) or next(new) for name in target.instances]


class Plans:
    """The plans that a query may choose from. This class has one, and `Layouts` may have several."""

    def __init__(self, plan: Plan, name: str = "") -> None:
        self.name = name
        self.warnings: list[str] = []
        self.shortest = plan
        self.resources = list(dict.fromkeys(target.resource for target in plan.parts))
        self.anywhere = [name[2:] for name in self.resources if peer_of(name) == ANY_PEER]  # resource ids
        self.peers = sorted({peer_of(name) for name in self.resources} - {ANY_PEER})
        self.needs_runners = any(part.environments for parts in plan.parts.values() for part in parts)
        self.size = plan.size

    def on_peer(self, peer: str) -> "Plans":
        """With this peer in place of every `*`."""
        return self

    def suiting(self, instances: Instances) -> list[Plan]:
        """The different plans for these instances, shortest first."""
        return [self.shortest]


class Layouts(Plans):
    """The plans of one workflow. There are several where its steps must queue on the smaller instances.

    Threads share it. At worst, two of them work out the same plan.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__(_plan(graph, {}), graph.name)
        self.size = sum(item.target.nodes for item in (*graph.steps, *graph.storage))
        self.warnings = graph.warnings
        self._graph = graph
        self._plans: dict[object, Plan] = {(): self.shortest}
        self._on_peer: dict[str, Layouts] = {}

    def on_peer(self, peer: str) -> "Layouts":
        if not (layouts := self._on_peer.get(peer)):
            if len(self._on_peer) * self.size >= 10 * limits.STEPS:
                self._on_peer.clear()
            layouts = self._on_peer[peer] = Layouts(on_peer(self._graph, peer))
        return layouts

    def suiting(self, instances: Instances) -> list[Plan]:
        if self.size == 1:
            return [self.shortest]
        known = {each: instances[each.resource] for each in self._graph.largest if each.resource in instances}
        suited = {target: sum(self.shortest.suits(target, f) for f in each) for target, each in known.items()}
        if all(suited[target] == len(each) for target, each in known.items()):
            return [self.shortest]
        most = max(4, min(MOST_LAYOUTS, limits.STEPS // (len(self._graph.steps) + 1)))
        plans = [self.shortest] if all(count >= target.nodes for target, count in suited.items()) else []
        for sizes in islice(product(*(self._sizes(target, each) for target, each in known.items())), most):
            plan = self._within(dict(zip(known, sizes, strict=True)))
            if all(plan.parts != other.parts for other in plans):
                plans.append(plan)
        return sorted(plans, key=lambda plan: plan.length) or [self.shortest]

    def _sizes(self, target: Target, instances: list[FreeCapacity]) -> list[Amounts]:
        """What storage leaves of the different capacities that can take each single step, largest first."""
        largest = self._graph.largest[target]
        usable = [free.capacity for free in instances if not lacking(free.capacity, largest)]
        storage = [item.demand for item in self._graph.storage if item.target == target]
        stored = {dimension: sum(demand.get(dimension, 0) for demand in storage) for dimension in largest}
        sizes = {tuple(max(capacity[name] - stored[name], 0) for name in largest) for capacity in usable}
        return [dict(zip(largest, size, strict=True)) for size in sorted(sizes, reverse=True)] or [{}]

    def _within(self, capacities: dict[Target, Amounts]) -> Plan:
        key = tuple((target, *capacity.values()) for target, capacity in capacities.items())
        if not (plan := self._plans.get(key)):
            if len(self._plans) >= REMEMBERED:
                self._plans.clear()
            plan = self._plans[key] = _plan(self._graph, capacities)
        return plan


def _plan(graph: Graph, capacities: dict[Target, Amounts]) -> Plan:
    starts, serialised = lay_out(graph, capacities)
    steps = [
        Part(step.target, start, start + step.duration, step.demand, step.name, step.environments)
        for step, start in zip(graph.steps, starts, strict=True)
    ]
    parts = steps.copy()
    whole = min(starts, default=0), max((step.end for step in steps), default=UNTIMED)
    for item in graph.storage:
        users = [steps[index] for index in item.links]
        span = (min(user.start for user in users), max(user.end for user in users)) if users else whole
        parts.append(Part(item.target, *span, item.demand, item.name))

    if any(limits.DURATION_S < step.end < UNTIMED for step in steps):
        raise Invalid(f"The steps' `duration_s` add up to more than {spell_length(limits.DURATION_S)}")
    if whole[1] < UNTIMED:
        return Plan(parts, serialised)
    if max(starts, default=0) >= UNTIMED:
        # Nobody knows when a step starts that waits for one without a duration.
        return Plan(parts, serialised).at_peak(FOREVER)
    return Plan([structs.replace(p, end=FOREVER) if p.end >= UNTIMED else p for p in parts], serialised)


def stretched(
    bookings: Sequence[PlannedBooking], span: tuple[int, int], length: int, fixed: Sequence[str]
) -> Plan:
    """The plan of bookings that exist over `span`, for a window of another length.

    What lasted to the old end lasts to the new one, and what lies past the new one is cut off. Instances that
    have the same bookings make one target. On the resources in `fixed`, the instances stay as they are.
    """
    start, end = span
    on_instance: dict[tuple[str, str], list[PlannedBooking]] = {}
    for booking in bookings:
        if booking.start - start < length:
            on_instance.setdefault((booking.resource, booking.instance), []).append(booking)
    alike: dict[object, list[list[PlannedBooking]]] = {}
    for (resource, _), own in on_instance.items():
        uses = tuple((b.step, b.start, b.end, b.environments, b.whole or (*b.demand.items(),)) for b in own)
        alike.setdefault((resource, uses), []).append(own)

    parts = []
    for instances in alike.values():
        resource, names = instances[0][0].resource, tuple(own[0].instance for own in instances)
        target = Target(resource, len(names), names, resource in fixed)
        for copies in zip(*instances, strict=True):
            first, numbers = copies[0], tuple(booking.number for booking in copies)
            until = length if first.end == end else min(length, first.end - start)
            demand = {} if first.whole else first.demand
            parts.append(
                Part(target, first.start - start, until, demand, first.step, first.environments, numbers)
            )
    return Plan(parts)
