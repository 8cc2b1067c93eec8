"""A workflow that has been checked, in the form that planning needs."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from unicodedata import normalize

from msgspec import Struct, structs

from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import ANY
from scheduler_svc.model.quantities import Amounts, to_amounts, to_bytes
from scheduler_svc.model.resource import Kind
from scheduler_svc.model.selector import ANY_ONE, Selector, read_selector
from scheduler_svc.model.workflow import Step, Storage, Workflow

# Stands in for the duration of a step that has none. It is longer than any plan that ends.
UNTIMED = limits.STEPS * limits.DURATION_S + 1


class Target(Struct, frozen=True, gc=False, cache_hash=True):
    """Where steps run: on `count` nodes of a resource, or as `count` copies. Equal ones share instances."""

    resource: str
    selector: Selector = ANY_ONE
    count: int = 1
    kind: Kind | None = None  # where the resource's id is `*`
    # For a change. The pairs are an instance and the copies on it.
    instances: tuple[tuple[str, int], ...] = ()  # where it is booked now, and stays if that fits
    fixed: bool = False  # it must stay on `instances`
    joins: tuple[tuple[str, int], ...] = ()  # if it is what a running step gains: where that step runs

    @property
    def joined(self) -> int:
        return sum(copies for _, copies in self.joins)

    @property
    def most_on_one(self) -> int:
        return self.count if self.selector.copies > 1 else 1


class WorkItem(Struct, frozen=True, gc=False):
    """A step or a storage item. `links` are the steps that it comes after, or that use it."""

    name: str
    target: Target
    demand: Amounts  # empty for the whole instance
    links: list[int]
    duration: int = 0
    environments: tuple[str, ...] = ()
    output: int = 0  # bytes


class Graph(Struct, frozen=True, kw_only=True):
    name: str
    steps: list[WorkItem]
    storage: list[WorkItem]
    successors: list[list[int]]
    tails: list[int]  # for each step, the longest path from its start to the end of the workflow
    largest: dict[Target, Amounts]  # for each target, the most that a single item asks of each dimension
    lags: dict[tuple[int, int], int] = {}  # by step and successor: the seconds that the output travels
    warnings: list[str] = []  # of amounts that were hardly meant


def read_workflow(workflow: Workflow) -> Graph:
    if not workflow.steps and not workflow.storage:
        raise Invalid("A workflow needs `steps` or `storage`")
    numbers = _numbers_by_id(workflow.steps, "steps")
    _numbers_by_id(workflow.storage, "storage")
    steps = [
        _read_item(step, f"steps[{index}]", "after", numbers, math.ceil(step.duration_s or 0) or UNTIMED)
        for index, step in enumerate(workflow.steps)
    ]
    storage = [
        _read_item(item, f"storage[{index}]", "used_by", numbers, 0)
        for index, item in enumerate(workflow.storage)
    ]
    largest = _largest(steps + storage)
    if len(largest) > limits.RESOURCES:
        detail = f"`steps` and `storage` name more than {limits.RESOURCES} resources"
        if any(target.selector != ANY_ONE for target in largest):
            detail += ". One counts again for each different `nodes`, `copies`, `where` and `same`"
        raise Invalid(detail)
    if (size := sum(item.target.selector.nodes for item in steps + storage)) > limits.BOOKINGS:
        raise Invalid(f"`nodes` would make {size} bookings, and the limit is {limits.BOOKINGS}")
    for target, most in largest.items():
        if len(most) > limits.DIMENSIONS:
            raise Invalid(f"The demands on {target.resource} name more than {limits.DIMENSIONS} dimensions")
    successors: list[list[int]] = [[] for _ in steps]
    for index, step in enumerate(steps):
        for predecessor in step.links:
            successors[predecessor].append(index)
    return Graph(
        name=workflow.name,
        steps=steps,
        storage=storage,
        successors=successors,
        tails=_tails(steps, successors),
        largest=largest,
        warnings=workflow.doubts(),
    )


def on_resources(graph: Graph, names: Mapping[Target, str]) -> Graph:
    """The graph with these resources in place of those with a `*`."""
    targets = {target: structs.replace(target, resource=name, kind=None) for target, name in names.items()}
    return _with_items(
        graph, lambda item: structs.replace(item, target=targets.get(item.target, item.target))
    )


def with_defaults(graph: Graph, per_gpu: Mapping[str, Amounts]) -> Graph:
    """The graph with each resource's `default_per_gpu` added to its demands."""

    def completed(item: WorkItem) -> WorkItem:
        return structs.replace(item, demand=add_defaults(item.demand, per_gpu.get(item.target.resource, {})))

    return _with_items(graph, completed)


def numbered(graph: Graph) -> Graph:
    """The graph with each item named by its number, the storage after the steps."""
    numbers = count()
    return _with_items(graph, lambda item: structs.replace(item, name=str(next(numbers))))


def alone(item: WorkItem) -> Graph:
    only = structs.replace(item, links=[], duration=item.duration or 1)
    return Graph(
        name="", steps=[only], storage=[], successors=[[]], tails=[only.duration], largest=_largest([only])
    )


def add_defaults(demand: Amounts, per_gpu: Amounts) -> Amounts:
    if not (gpus := demand.get("gpu")):
        return demand
    return demand | {name: min(n * gpus, limits.AMOUNT) for name, n in per_gpu.items() if name not in demand}


def _with_items(graph: Graph, changed: Callable[[WorkItem], WorkItem]) -> Graph:
    steps, storage = list(map(changed, graph.steps)), list(map(changed, graph.storage))
    return structs.replace(graph, steps=steps, storage=storage, largest=_largest(steps + storage))


def _largest(items: list[WorkItem]) -> dict[Target, Amounts]:
    largest: dict[Target, Amounts] = {}
    for item in items:
        most = largest.setdefault(item.target, {})
        for dimension, amount in item.demand.items():
            if amount > most.get(dimension, 0):
                most[dimension] = amount
    return largest


def _numbers_by_id(items: Sequence[Step | Storage], field: str) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for index, item in enumerate(items):
        if numbers.setdefault(item.id, index) != index:
            raise Invalid(f"`{field}[{index}].id` repeats {item.id!r}")
    return numbers


def _read_item(
    item: Step | Storage, field: str, link: str, numbers: dict[str, int], duration: int
) -> WorkItem:
    try:
        links = [numbers[name] for name in getattr(item, link)]
    except KeyError as unknown:
        alike = [name for name in numbers if _bare(name) == _bare(unknown.args[0])]
        advice = f". Did you mean {alike[0]!r}?" if alike else ""
        raise Invalid(f"`{field}.{link}` names the unknown step {unknown}{advice}") from None
    demand = to_amounts(item.demand, f"{field}.demand")
    if demand and not any(demand.values()):
        raise Invalid(
            f"`{field}.demand` is all zeros. Ask for an amount, or leave it out for a whole instance"
        )
    environments = (item.environment,) if isinstance(item, Step) and item.environment else ()
    output = to_bytes(item.output, f"{field}.output") if isinstance(item, Step) and item.output else 0
    return WorkItem(item.id, _target(item, field), demand, links, duration, environments, output)


def _target(item: Step | Storage, field: str) -> Target:
    if isinstance(item, Step):
        kind, selector = Kind.COMPUTE, read_selector(field, item.where, item.nodes, item.copies, item.same)
    else:
        kind, selector = Kind.STORAGE, read_selector(field, item.where)
    return Target(item.resource, selector, selector.count, kind if item.resource.endswith(ANY) else None)


def _bare(name: str) -> str:
    """A name without what is easily typed in another way: case, spaces and punctuation."""
    return "".join(filter(str.isalnum, normalize("NFKC", name).casefold()))


def _tails(steps: list[WorkItem], successors: list[list[int]]) -> list[int]:
    tails = [0] * len(steps)
    unmeasured = [len(following) for following in successors]
    ready = [index for index, count in enumerate(unmeasured) if not count]
    for index in ready:
        tails[index] += steps[index].duration
        for predecessor in steps[index].links:
            tails[predecessor] = max(tails[predecessor], tails[index])
            unmeasured[predecessor] -= 1
            if not unmeasured[predecessor]:
                ready.append(predecessor)
    if len(ready) < len(steps):
        raise _cycle(steps, successors, unmeasured)
    return tails


def _cycle(steps: list[WorkItem], successors: list[list[int]], unmeasured: list[int]) -> Invalid:
    """Every unmeasured step has an unmeasured successor, so following those must lead into a cycle."""
    visited: dict[int, int] = {}
    index = next(index for index, count in enumerate(unmeasured) if count)
    while index not in visited:
        visited[index] = len(visited)
        index = next(following for following in successors[index] if unmeasured[following])
    names = [repr(steps[step].name) for step in [*list(visited)[visited[index] :], index]]
    shown = " -> ".join(names if len(names) <= 10 else [*names[:9], "..."])
    return Invalid(f"`steps[{index}].after` closes a cycle: {shown}")
