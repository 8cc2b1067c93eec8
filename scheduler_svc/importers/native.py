"""A workflow in our own format, as people write it in a file."""

import re
from typing import Any, TypeVar

from msgspec import structs

from scheduler_svc.model.codec import convert
from scheduler_svc.model.maintenance import Maintenance
from scheduler_svc.model.ranges import expand
from scheduler_svc.model.selector import Where
from scheduler_svc.model.workflow import Step, Storage, Workflow
from scheduler_svc.planning import graph

Selecting = TypeVar("Selecting", Step, Storage, Maintenance)

_SEVERAL = re.compile(r"(!=|(?![<>!=]))(.*[,\[\]].*)")


def to_workflow(fields: dict[str, Any]) -> Workflow:
    workflow = convert(fields, Workflow, from_text=True)
    steps = [with_values_listed(each, f"steps[{n}]") for n, each in enumerate(workflow.steps)]
    storage = [with_values_listed(each, f"storage[{n}]") for n, each in enumerate(workflow.storage)]
    workflow = structs.replace(workflow, steps=steps, storage=storage)
    graph.read_workflow(workflow)
    return workflow


def with_values_listed(item: Selecting, place: str = "") -> Selecting:
    """As in `--where`, `h100,a100` or `!=r[1-2]` stands for a list. A list's own items are literal."""
    lists: Where = {}
    for label, value in item.where.items():
        if isinstance(value, str) and (match := _SEVERAL.fullmatch(value.strip())):
            field = f"{place}.where.{label}".lstrip(".")
            lists[label] = [match[1] + each for each in expand(match[2], field)]
    return structs.replace(item, where=item.where | lists) if lists else item
