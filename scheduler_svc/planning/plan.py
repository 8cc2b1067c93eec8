"""A workflow laid out in time: what it demands of each target, counted from its start."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count, islice, product
from operator import itemgetter

from msgspec import Struct, structs

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Message
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import ANY, peer_of
from scheduler_svc.model.price import Rate
from scheduler_svc.model.protocol import Line
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.selector import ANY_ONE, Selector
from scheduler_svc.model.time import FOREVER, later, spell_length
from scheduler_svc.planning.fit import DemandProfile, lacking
from scheduler_svc.planning.graph import UNTIMED, Graph, Target, numbered, on_resources, with_defaults
from scheduler_svc.planning.layout import lay_out
from scheduler_svc.planning.profile import footprint
from scheduler_svc.planning.transfers import Bandwidths, with_lags

MOST_LAYOUTS = 64  # tried for instances of different sizes: fewer for a large workflow, but at least 4
REMEMBERED = 256  # plans of one workflow
MOST_VARIANTS = 4096  # of one workflow, for the resources that `*` may stand for

Sizes = Mapping[Target, list[Amounts]]  # the different capacities of the instances that each may use
Places = Sequence[tuple[str, Amounts, int]]  # instances, with their capacities and the copies on each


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
    selector: Selector | None = None
    copies: int = 1  # of its step's demand, which `demand` is the sum of
    rate: Rate | None = None

    @property
    def owner(self) -> str:
        return self.resource.partition("/")[0]

    def of_one_copy(self) -> Amounts:
        """Its step's demand, which is empty for a whole instance."""
        return {} if self.whole else {name: amount // self.copies for name, amount in self.demand.items()}


def lines_for(owner: str, bookings: Iterable[PlannedBooking]) -> list[Line]:
    """The bookings on one owner, as that owner is asked for them. `*` gives all, under their full names."""
    prefix = "" if owner == ANY else f"{owner}/"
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
            selector=booking.selector if booking.selector and booking.selector.has_labels else None,
            rate=booking.rate,
        )
        for booking in bookings
        if booking.resource.startswith(prefix)
    ]


class Plan:
    """The parts of a workflow by target, with their times counted from the plan's start."""

    def __init__(
        self,
        parts: Iterable[Part],
        serialised: Iterable[Target] = (),
        takes: int = 0,
        first_number: int = 0,
        occurrence: int = 0,
    ) -> None:
        self.first_number = first_number  # for bookings that are new
        self.occurrence = occurrence  # its number, where one occurrence of a series is planned alone
        self.parts: dict[Target, list[Part]] = {}
        self.length = 0
        self.size = 0  # in bookings, at the least
        for part in parts:
            self.parts.setdefault(part.target, []).append(part)
            self.length = max(self.length, part.end)
            self.size += part.target.count // part.target.most_on_one
        self.serialised = list(serialised)  # the targets on which steps had to wait for space
        self.ends: list[int] = []  # of its graph's steps, where they have `output` and all have durations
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

    def suits(self, target: Target, capacity: Amounts, buffer_s: int = 0) -> bool:
        """Whether an instance of this capacity is large enough, were it empty."""
        if target in self._whole and len(self.parts[target]) == 1:
            return True
        return self.demand(target, capacity, buffer_s).is_within(capacity)

    def at_peak(self, length: int) -> "Plan":
        """Every target for the whole of a window, at this plan's peak demand on it."""
        if not (plan := self._at_peak) or plan.length != length:
            parts = [self._peak(target, length) for target in self.parts]
            plan = self._at_peak = Plan(parts, self.serialised, self.length)
        return plan

    def bookings(
        self, places: Mapping[Target, Places], start: int, occurrence: int = 0, first_number: int = 0
    ) -> list[PlannedBooking]:
        """A booking for each part on each of its instances. A target that has no places is unknown."""
        found: list[PlannedBooking] = []
        fresh = count(max(first_number, self.first_number))
        for target, parts in self.parts.items():
            unknown: Places = [("", {}, target.most_on_one)] * (target.count // target.most_on_one)
            instances = _in_former_order(target, places.get(target) or unknown)
            selector = None if target.selector == ANY_ONE else target.selector
            for part in parts:
                for former, (instance, capacity, copies) in instances:
                    demand = part.demand or capacity
                    booking = PlannedBooking(
                        number=part.numbers[former] if former < len(part.numbers) else next(fresh),
                        resource=target.resource,
                        instance=instance,
                        start=start + part.start,
                        end=later(part.end, start),
                        demand=demand if copies == 1 else {name: n * copies for name, n in demand.items()},
                        step=part.step,
                        occurrence=occurrence or self.occurrence,
                        whole=not part.demand,
                        environments=part.environments,
                        selector=selector,
                        copies=copies,
                    )
                    found.append(booking)
        return found

    def _peak(self, target: Target, length: int) -> Part:
        parts = self.parts[target]
        if len(parts) == 1:
            return structs.replace(parts[0], start=0, end=length)
        named = {name: 0 for part in parts for name, amount in part.demand.items() if not amount}
        peak = self.demand(target, {}).peak
        demand = {} if target in self._whole else peak | {name: 0 for name in named if name not in peak}
        environments = dict.fromkeys(name for part in parts for name in part.environments)
        return Part(target, 0, length, demand, environments=tuple(environments))


def _in_former_order(target: Target, places: Places) -> list[tuple[int, tuple[str, Amounts, int]]]:
    """Each with its position in `target.instances`, so that a kept instance's bookings keep their numbers."""
    if not target.instances:
        return list(enumerate(places))
    kept = {place[0] for place in places}
    former = {name: position for position, (name, _) in enumerate(target.instances) if name in kept}
    taken = set(former.values())
    vacant = (position for position in count() if position not in taken)
    placed = [(former[place[0]] if place[0] in former else next(vacant), place) for place in places]
    return sorted(placed, key=itemgetter(0))


class Plans:
    """The plans that a query may choose from. This class has one, and `Layouts` may have several."""

    def __init__(self, plan: Plan, name: str = "") -> None:
        self.name = name
        self.warnings: list[str] = []
        self.shortest = plan
        self.targets = list(plan.parts)
        self.resources = list(dict.fromkeys(target.resource for target in plan.parts))
        self.open = [target for target in plan.parts if ANY in target.resource]  # with a `*` to be filled in
        self.anywhere = [name[2:] for name in self.resources if peer_of(name) == ANY]  # the ID of each `*/ID`
        self.peers = sorted({peer_of(name) for name in self.resources} - {ANY})
        self.needs_runners = any(part.environments for parts in plan.parts.values() for part in parts)
        self.has_outputs = False
        self.size = plan.size
        self.steps = sum(map(len, plan.parts.values()))

    def on_resources(self, names: Sequence[str]) -> "Plans":
        """With these resources for the targets that are `open`."""
        return self

    def with_defaults(self, per_gpu: Mapping[str, Amounts]) -> "Plans":
        """With each resource's `default_per_gpu`. Bookings that exist have theirs already."""
        return self

    def suiting(self, sizes: Sizes) -> list[Plan]:
        """The different plans for instances of these sizes, shortest first."""
        return [self.shortest]


class Layouts(Plans):
    """The plans of one workflow. There are several where its steps must queue on the smaller instances.

    Threads share it. At worst, two of them work out the same plan.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__(_plan(graph, {}), graph.name)
        self.size = sum(item.target.selector.nodes for item in (*graph.steps, *graph.storage))
        self.steps = len(graph.steps) + len(graph.storage)
        self.warnings = graph.warnings
        self.has_outputs = any(step.output for step in graph.steps)
        self.graph = graph
        self._plans: dict[object, Plan] = {(): self.shortest}
        self._variants: dict[object, Layouts] = {}

    def on_resources(self, names: Sequence[str]) -> "Layouts":
        return self._variant(
            tuple(names), lambda: on_resources(self.graph, dict(zip(self.open, names, strict=True)))
        )

    def with_defaults(self, per_gpu: Mapping[str, Amounts]) -> "Layouts":
        key = tuple((name, *amounts.items()) for name, amounts in per_gpu.items())
        return self._variant(key, lambda: with_defaults(self.graph, per_gpu))

    def with_lags(self, bandwidths: Bandwidths) -> "Layouts":
        key = "lags", *(bandwidths.get(peer) for peer in self.peers)
        return self._variant(key, lambda: with_lags(self.graph, bandwidths))

    def numbered(self) -> "Layouts":
        return self._variant("numbered", lambda: numbered(self.graph))

    def suiting(self, sizes: Sizes) -> list[Plan]:
        if self.steps == 1:
            return [self.shortest]
        known = {target: sizes[target] for target in self.graph.largest if target in sizes}
        suited = [[self.shortest.suits(target, size) for size in each] for target, each in known.items()]
        if all(map(all, suited)):
            return [self.shortest]
        most = max(4, min(MOST_LAYOUTS, limits.STEPS // (len(self.graph.steps) + 1)))
        plans = [self.shortest] if all(map(any, suited)) else []
        for left in islice(product(*(self._sizes(target, each) for target, each in known.items())), most):
            plan = self._within(dict(zip(known, left, strict=True)))
            if all(plan.parts != other.parts for other in plans):
                plans.append(plan)
        return sorted(plans, key=lambda plan: plan.length) or [self.shortest]

    def _variant(self, key: object, graph: Callable[[], Graph]) -> "Layouts":
        if not (layouts := self._variants.get(key)):
            if len(self._variants) >= min(MOST_VARIANTS, 10 * limits.STEPS // self.steps):
                self._variants.clear()
            layouts = self._variants[key] = Layouts(graph())
        return layouts

    def _sizes(self, target: Target, capacities: list[Amounts]) -> list[Amounts]:
        """What storage leaves of the different capacities that can take each single step, largest first."""
        largest = self.graph.largest[target]
        usable = [capacity for capacity in capacities if not lacking(capacity, largest)]
        storage = [item.demand for item in self.graph.storage if item.target == target]
        stored = {dimension: sum(demand.get(dimension, 0) for demand in storage) for dimension in largest}
        sizes = {tuple(max(capacity[name] - stored[name], 0) for name in largest) for capacity in usable}
        return [dict(zip(largest, size, strict=True)) for size in sorted(sizes, reverse=True)] or [{}]

    def _within(self, capacities: dict[Target, Amounts]) -> Plan:
        key = tuple((target, *capacity.values()) for target, capacity in capacities.items())
        if not (plan := self._plans.get(key)):
            if len(self._plans) >= REMEMBERED:
                self._plans.clear()
            plan = self._plans[key] = _plan(self.graph, capacities)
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
        plan = Plan(parts, serialised)
        plan.ends = [step.end for step in steps] if any(step.output for step in graph.steps) else []
        return plan
    if max(starts, default=0) >= UNTIMED:
        # Nobody knows when a step starts that waits for one without a duration.
        return Plan(parts, serialised).at_peak(FOREVER)
    return Plan([structs.replace(p, end=FOREVER) if p.end >= UNTIMED else p for p in parts], serialised)


def stretched(
    bookings: Sequence[PlannedBooking],
    span: tuple[int, int],
    length: int,
    fixed: Sequence[str],
    first_number: int,
) -> Plan:
    """The plan of bookings that exist over `span`, for a window of another length.

    What lasted to the old end lasts to the new one, and what lies past the new one is cut off. Instances that
    have the same bookings make one target. On the resources in `fixed`, the instances stay as they are.
    """
    start, end = span
    on_instance: dict[tuple[str, Selector, str], list[PlannedBooking]] = {}
    for booking in bookings:
        if booking.start - start < length:
            key = booking.resource, booking.selector or ANY_ONE, booking.instance
            on_instance.setdefault(key, []).append(booking)
    alike: dict[tuple[str, Selector, object], list[list[PlannedBooking]]] = {}
    for (resource, selector, _), own in on_instance.items():
        uses = tuple((b.step, b.start, b.end, b.environments, *b.of_one_copy().items()) for b in own)
        alike.setdefault((resource, selector, uses), []).append(own)

    parts = []
    for (resource, selector, _), instances in alike.items():
        had = tuple((own[0].instance, own[0].copies) for own in instances)
        target = Target(resource, selector, sum(n for _, n in had), instances=had, fixed=resource in fixed)
        for bookings_of_step in zip(*instances, strict=True):
            first, numbers = bookings_of_step[0], tuple(booking.number for booking in bookings_of_step)
            until = length if first.end == end else min(length, first.end - start)
            demand = first.of_one_copy()
            parts.append(
                Part(target, first.start - start, until, demand, first.step, first.environments, numbers)
            )
    return Plan(parts, first_number=first_number, occurrence=bookings[0].occurrence if bookings else 0)
