"""A recorded run in WfCommons' WfFormat 1.5, as a workflow."""

import math
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from scheduler_svc.model import limits
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import Label, Text
from scheduler_svc.model.quantities import Quantities, to_number
from scheduler_svc.model.time import Duration
from scheduler_svc.model.workflow import Step, Storage, Workflow
from scheduler_svc.planning import graph

Size = Annotated[float, Meta(ge=0, le=limits.AMOUNT)]


class _Item(Struct, frozen=True, kw_only=True, rename="camel"):
    id: Label

    def __post_init__(self) -> None:
        """Threads switch only in Python code, so this lets others run while a long list is converted."""


class _Task(_Item, frozen=True, kw_only=True):
    parents: list[str] = []
    children: list[str] = []


class _File(_Item, frozen=True, kw_only=True):
    size_in_bytes: Size


class _Measured(_Item, frozen=True, kw_only=True):
    runtime_in_seconds: Duration
    core_count: Size = 1
    memory_in_bytes: Size = 0


class _Specification(Struct, frozen=True):
    tasks: Annotated[list[_Task], Meta(min_length=1, max_length=limits.STEPS)]
    files: list[_File] = []


class _Execution(Struct, frozen=True):
    tasks: list[_Measured]


class _Parts(Struct, frozen=True):
    specification: _Specification
    execution: _Execution


class _Run(Struct, frozen=True):
    workflow: _Parts
    name: Text = ""


Item = TypeVar("Item", bound=_Item)


def to_workflow(document: dict[str, Any], compute: str, storage: str | None, *, memory: bool) -> Workflow:
    """Every task runs on `compute`. With `storage`, space for all files is booked for the whole run."""
    run = _to_run(document)
    steps = _steps(run.workflow, compute, memory)
    space = [_space(run.workflow.specification.files, storage)] if storage else []
    workflow = Workflow(name=run.name, steps=steps, storage=space)
    graph.read_workflow(workflow)
    return workflow


def _to_run(document: dict[str, Any]) -> _Run:
    workflow = document.get("workflow")
    if not isinstance(workflow, dict) or "specification" not in workflow:
        version = document.get("schemaVersion")
        found = f" Its `schemaVersion` is {version}." if version else ""
        raise Invalid(f"It has no `workflow.specification`, so it is not WfFormat 1.5.{found}")
    return convert(document, _Run, from_text=True)


def _steps(parts: _Parts, resource: str, with_memory: bool) -> list[Step]:
    tasks = _by_id(parts.specification.tasks, "workflow.specification.tasks")
    measured = _by_id(parts.execution.tasks, "workflow.execution.tasks")
    after = {task.id: dict.fromkeys(task.parents) for task in tasks.values()}
    for task in tasks.values():
        if task.id not in measured:
            raise Invalid(f"Task {task.id!r} has no run time in `workflow.execution.tasks`")
        if unknown := [other for other in (*task.parents, *task.children) if other not in tasks]:
            raise Invalid(f"Task {task.id!r} is linked to {unknown[0]!r}, which is not a task")
        for child in task.children:
            after[child][task.id] = None
    return [
        Step(
            id=task_id,
            resource=resource,
            demand=_demand(measured[task_id], with_memory),
            duration_s=max(1, math.ceil(measured[task_id].runtime_in_seconds)),
            after=list(parents),
        )
        for task_id, parents in after.items()
    ]


def _demand(task: _Measured, with_memory: bool) -> Quantities:
    demand: Quantities = {"cpu": to_number("cpu", round(task.core_count * 1000)) or 1}
    if with_memory and task.memory_in_bytes:
        demand["memory"] = math.ceil(task.memory_in_bytes)
    return demand


def _space(files: list[_File], resource: str) -> Storage:
    size = sum(math.ceil(size) for size in {file.id: file.size_in_bytes for file in files}.values())
    if not size:
        raise Invalid("`workflow.specification.files` gives no sizes, so there is no storage to book")
    return Storage(id="files", resource=resource, demand={"storage": size})


def _by_id(items: list[Item], field: str) -> dict[str, Item]:
    by_id: dict[str, Item] = {}
    for item in items:
        if by_id.setdefault(item.id, item) is not item:
            raise Invalid(f"`{field}` repeats the id {item.id!r}")
    return by_id
