"""A workflow laid out in time: its demand on each resource, relative to its start."""

from collections.abc import Iterable
from itertools import islice, product

from msgspec import Struct, structs

from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import ANY_PEER, peer_of
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.fit import DemandProfile, FreeCapacity, lacking
from scheduler_svc.planning.graph import UNTIMED, Graph, on_peer
from scheduler_svc.planning.layout import lay_out
from scheduler_svc.planning.profile import footprint

MOST_LAYOUTS = 64  # tried for instances of different sizes: fewer for a large workflow, but at least 4
REMEMBERED = 256


class Part(Struct, frozen=True, gc=False):
    """What will be one booking."""

    resource: str
    start: int
    end: int
    demand: Amounts  # empty for the whole instance
    step: str | None = None
    environments: tuple[str, ...] = ()
    number: int | None = None  # of the booking that it is already


class Plan:
    def __init__(self, parts: Iterable[Part], serialised: Iterable[str] = (), takes: int = 0) -> None:
        self.parts: dict[str, list[Part]] = {}
        self.length = 0
        for part in parts:
            self.parts.setdefault(part.resource, []).append(part)
            self.length = max(self.length, part.end)
        self.serialised = list(serialised)
        self.takes = takes or self.length  # how long the steps need, which a given window may not allow
        self._whole = {name for name, parts in self.parts.items() if not all(part.demand for part in parts)}
        self._needs: dict[object, DemandProfile] = {}
        self._at_peak: Plan | None = None

    def need(self, resource: str, capacity: Amounts, buffer_s: int = 0) -> DemandProfile:
        key = resource, buffer_s, tuple(capacity.items()) if resource in self._whole else None
        if key not in self._needs:
            uses = [(part.start, part.end, part.demand or capacity) for part in self.parts[resource]]
            self._needs[key] = DemandProfile(footprint(uses, buffer_s))
        return self._needs[key]

    def suits(self, resource: str, room: FreeCapacity) -> bool:
        """Whether the instance is large enough, were it empty."""
        return self.need(resource, room.capacity, room.buffer_s).is_within(room.capacity)

    def at_peak(self, length: int) -> "Plan":
        """Every resource for the whole of a window, at this plan's peak demand on it."""
        if not (plan := self._at_peak) or plan.length != length:
            parts = [self._peak(resource, length) for resource in self.parts]
            plan = self._at_peak = Plan(parts, self.serialised, self.length)
        return plan

    def _peak(self, resource: str, length: int) -> Part:
        parts = self.parts[resource]
        if len(parts) == 1:
            return structs.replace(parts[0], start=0, end=length)
        demand = {} if resource in self._whole else self.need(resource, {}).peak or parts[0].demand
        environments = dict.fromkeys(name for part in parts for name in part.environments)
        return Part(resource, 0, length, demand, environments=tuple(environments))


class Layouts:
    """The plans of one workflow. There are several where its steps must queue on the smaller instances.

    Threads share it. At worst, two of them work out the same plan.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.anywhere = [name[2:] for name in graph.largest if peer_of(name) == ANY_PEER]  # resource ids
        self.peers = sorted({peer_of(name) for name in graph.largest} - {ANY_PEER})
        self.size = len(graph.steps) + len(graph.storage)
        self._plans: dict[object, Plan] = {}
        self._on_peer: dict[str, Layouts] = {}

    def on_peer(self, peer: str) -> "Layouts":
        if not (layouts := self._on_peer.get(peer)):
            if len(self._on_peer) * len(self.graph.steps) >= 10 * limits.STEPS:
                self._on_peer.clear()
            layouts = self._on_peer[peer] = Layouts(on_peer(self.graph, peer))
        return layouts

    def unlimited(self) -> Plan:
        return self._plans.get(()) or self._plan({})

    def plans(self, rooms: dict[str, list[FreeCapacity]]) -> list[Plan]:
        """The different plans for these instances, shortest first."""
        unlimited = self.unlimited()
        if self.size == 1:
            return [unlimited]
        suited = [[unlimited.suits(resource, room) for room in each] for resource, each in rooms.items()]
        if all(map(all, suited)):
            return [unlimited]
        most = max(4, min(MOST_LAYOUTS, limits.STEPS // (len(self.graph.steps) + 1)))
        plans = [unlimited] if all(map(any, suited)) else []
        for sizes in islice(product(*(self._sizes(name, each) for name, each in rooms.items())), most):
            plan = self._plan(dict(zip(rooms, sizes, strict=True)))
            if all(plan.parts != other.parts for other in plans):
                plans.append(plan)
        return sorted(plans, key=lambda plan: plan.length) or [unlimited]

    def _sizes(self, resource: str, rooms: list[FreeCapacity]) -> list[Amounts]:
        """What storage leaves of the different capacities that can take each single step, largest first."""
        largest = self.graph.largest[resource]
        usable = [room.capacity for room in rooms if not lacking(room.capacity, largest)]
        storage = [item.demand for item in self.graph.storage if item.resource == resource]
        stored = {dimension: sum(demand.get(dimension, 0) for demand in storage) for dimension in largest}
        sizes = {tuple(max(capacity[name] - stored[name], 0) for name in largest) for capacity in usable}
        return [dict(zip(largest, size, strict=True)) for size in sorted(sizes, reverse=True)] or [{}]

    def _plan(self, capacities: dict[str, Amounts]) -> Plan:
        key = tuple((resource, *capacity.values()) for resource, capacity in capacities.items())
        if not (plan := self._plans.get(key)):
            if len(self._plans) >= REMEMBERED:
                self._plans.clear()
            plan = self._plans[key] = _plan(self.graph, *lay_out(self.graph, capacities))
        return plan


def _plan(graph: Graph, starts: list[int], serialised: list[str]) -> Plan:
    steps = [
        Part(step.resource, start, start + step.duration, step.demand, step.name, step.environments)
        for step, start in zip(graph.steps, starts, strict=True)
    ]
    parts = steps.copy()
    whole = min(starts, default=0), max((step.end for step in steps), default=UNTIMED)
    for item in graph.storage:
        users = [steps[index] for index in item.links]
        span = (min(user.start for user in users), max(user.end for user in users)) if users else whole
        parts.append(Part(item.resource, *span, item.demand, item.name))

    if any(limits.DURATION_S < step.end < UNTIMED for step in steps):
        raise Invalid(f"The steps' `duration_s` add up to more than {limits.DURATION_S} s")
    if whole[1] < UNTIMED:
        return Plan(parts, serialised)
    if max(starts, default=0) >= UNTIMED:
        # Nobody knows when a step starts that waits for one without a duration.
        return Plan(parts, serialised).at_peak(FOREVER)
    return Plan([structs.replace(p, end=FOREVER) if p.end >= UNTIMED else p for p in parts], serialised)
