"""A recorded run in WfCommons' WfFormat 1.2 to 1.5, as a workflow."""

import math
from collections import Counter
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, field, structs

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
    input_files: list[str] = []
    output_files: list[str] = []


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


class _OlderFile(Struct, frozen=True, rename="camel"):
    name: str
    link: Literal["input", "output"]
    path: str = ""
    size_in_bytes: Size | None = None
    size: Size = 0  # The schema says KB, but published runs have bytes, and WfCommons migrates them as bytes.

    @property
    def id(self) -> str:
        return self.path + self.name


class _OlderTask(Struct, frozen=True, rename="camel"):
    """Before 1.5, a task has its own measurements and files, and links are by name."""

    name: Label
    id: Text | int = ""
    parents: list[str] = []
    children: list[str] = []
    files: list[_OlderFile] = []
    runtime_in_seconds: Duration | None = None
    runtime: Duration | None = None
    cores: Size = 1
    memory_in_bytes: Size = 0
    memory_kb: Size = field(default=0, name="memory")

    def __post_init__(self) -> None:
        """Lets other threads run, as `_Item` does."""


class _OlderParts(Struct, frozen=True):
    tasks: Annotated[list[_OlderTask], Meta(max_length=limits.STEPS)] = []
    jobs: Annotated[list[_OlderTask], Meta(max_length=limits.STEPS)] = []  # their name in 1.2


class _OlderRun(Struct, frozen=True):
    workflow: _OlderParts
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


def warnings(document: dict[str, Any]) -> list[str]:
    if str(document.get("schemaVersion")) in ("1.2", "1.3"):
        return ["File sizes are read as bytes, as in WfCommons' own runs. This version's schema says KB"]
    return []


def _to_run(document: dict[str, Any]) -> _Run:
    workflow = document.get("workflow")
    parts = workflow if isinstance(workflow, dict) else {}
    if "specification" in parts:
        return convert(document, _Run, from_text=True)
    if parts.get("tasks") or parts.get("jobs"):
        older = convert(document, _OlderRun, from_text=True)
        return _Run(_upgraded(older.workflow.tasks or older.workflow.jobs), older.name)
    version = document.get("schemaVersion")
    found = f" Its `schemaVersion` is {str(version)[:100]}." if version else ""
    raise Invalid(f"Its `workflow` has no `specification`, `tasks` or `jobs`, so it is not WfFormat.{found}")


def _upgraded(older: list[_OlderTask]) -> _Parts:
    tasks: dict[str, _Task] = {}
    files, measured = [], []
    for task in _linked(_with_unique_names(older)):
        runtime = task.runtime if task.runtime_in_seconds is None else task.runtime_in_seconds
        if runtime is None:
            raise Invalid(f"Task {task.name!r} has no run time")
        if task.name in tasks:
            raise Invalid(f"Two tasks have the same `name` and `id`: {task.name!r}")
        ids: dict[str, list[str]] = {"input": [], "output": []}
        for file in task.files:
            size = file.size if file.size_in_bytes is None else file.size_in_bytes
            files.append(_File(id=file.id, size_in_bytes=size))
            ids[file.link].append(files[-1].id)
        tasks[task.name] = _Task(
            id=task.name,
            parents=task.parents,
            children=task.children,
            input_files=ids["input"],
            output_files=ids["output"],
        )
        memory = task.memory_in_bytes or task.memory_kb * 1000
        measured.append(
            _Measured(id=task.name, runtime_in_seconds=runtime, core_count=task.cores, memory_in_bytes=memory)
        )
    return _Parts(_Specification(list(tasks.values()), files), _Execution(measured))


def _with_unique_names(tasks: list[_OlderTask]) -> list[_OlderTask]:
    """Nextflow gives all tasks of a process one name. Their ids tell them apart."""
    uses = Counter(task.name for task in tasks)
    return [structs.replace(t, name=f"{t.name}_{t.id}") if uses[t.name] > 1 else t for t in tasks]


def _linked(tasks: list[_OlderTask]) -> list[_OlderTask]:
    """In a run that lists no links at all, a task follows those that write its inputs."""
    if any(task.parents or task.children for task in tasks):
        return tasks
    writers: dict[str, str] = {}
    for task in tasks:
        for file in task.files:
            if file.link == "output":
                writers.setdefault(file.id, task.name)

    def parents(task: _OlderTask) -> list[str]:
        found = (writers.get(file.id) for file in task.files if file.link == "input")
        return [name for name in found if name and name != task.name]

    return [structs.replace(task, parents=parents(task)) for task in tasks]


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
    outputs = _outputs(tasks, after, parts.specification.files)
    return [
        Step(
            id=task_id,
            resource=resource,
            demand=_demand(measured[task_id], with_memory),
            duration_s=max(1, math.ceil(measured[task_id].runtime_in_seconds)),
            after=list(parents),
            output=outputs[task_id] or None,
        )
        for task_id, parents in after.items()
    ]


def _outputs(
    tasks: dict[str, _Task], after: dict[str, dict[str, None]], files: list[_File]
) -> dict[str, int]:
    """For each task, the bytes of those of its files that a successor reads."""
    sizes = {file.id: math.ceil(file.size_in_bytes) for file in files}
    written = {task.id: set(task.output_files) for task in tasks.values()}
    read: dict[str, set[str]] = {task_id: set() for task_id in tasks}
    for task_id, parents in after.items():
        inputs = set(tasks[task_id].input_files)
        for parent in parents:
            read[parent] |= written[parent] & inputs
    return {task_id: sum(sizes.get(file, 0) for file in names) for task_id, names in read.items()}


def _demand(task: _Measured, with_memory: bool) -> Quantities:
    demand: Quantities = {"cpu": to_number("cpu", round(task.core_count * 1000)) or 1}
    if with_memory and task.memory_in_bytes:
        demand["memory"] = math.ceil(task.memory_in_bytes)
    return demand


def _space(files: list[_File], resource: str) -> Storage:
    size = sum(math.ceil(size) for size in {file.id: file.size_in_bytes for file in files}.values())
    if not size:
        raise Invalid("Its files have no sizes, so there is no storage to book")
    return Storage(id="files", resource=resource, demand={"storage": size})


def _by_id(items: list[Item], field: str) -> dict[str, Item]:
    by_id: dict[str, Item] = {}
    for item in items:
        if by_id.setdefault(item.id, item) is not item:
            raise Invalid(f"`{field}` repeats the id {item.id!r}")
    return by_id
