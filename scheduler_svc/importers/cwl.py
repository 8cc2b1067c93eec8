"""A workflow in the Common Workflow Language, v1.0 to v1.2, as a workflow of ours.

The walk follows values through the graph without running anything. What a tool or an expression would
compute is `_Unknown`, which matters only where it sizes a scatter, decides a condition or asks for resources.
As in CWL's reference runner, a step waits for the whole of each step that it reads from.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import islice, product
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from msgspec import Struct

from scheduler_svc.importers.cwl_files import (
    Documents,
    LocalFiles,
    OneText,
    Process,
    by_class,
    misspelt_hints,
    short_name,
    typed_value,
)
from scheduler_svc.importers.draft import Draft, without_rounds
from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.quantities import Quantities
from scheduler_svc.model.workflow import Workflow

MIB = 1024**2
MOST_VISITS = 10 * limits.STEPS  # also bounds loops whose rounds book nothing
MOST_NESTED = 50

_REFERENCE = re.compile(r"\s*\$\(inputs((?:\.\w+)+)\)\s*")

Values = Mapping[str, Any]


class _Unknown(Struct, frozen=True):
    origin: str  # such as "the output of split"


class _Result(Struct, frozen=True):
    outputs: Values
    last: Sequence[str]  # the booked steps that a successor waits for


class _Scope(Struct, frozen=True):
    """What a process inherits, by class. The innermost wins, but any requirement wins over any hint."""

    requirements: Mapping[str, Values] = {}
    hints: Mapping[str, Values] = {}
    callers: tuple[Process, ...] = ()

    def within(self, part: Process) -> "_Scope":
        return _Scope(
            {**self.requirements, **by_class(part.requirements)},
            {**self.hints, **by_class(part.hints)},
            (*self.callers, part),
        )

    def get(self, *classes: str) -> Values:
        found = (each[name] for each in (self.requirements, self.hints) for name in classes if name in each)
        return next(found, {})


def to_workflow(file: Path, fragment: str, job_file: Path | None, draft: Draft) -> Workflow:
    return _to_workflow(Documents(LocalFiles()), file.resolve(), fragment, job_file, draft)


def packed_to_workflow(text: str, filename: str, fragment: str, draft: Draft) -> Workflow:
    """From the text of one file, without touching the disk."""
    file = PurePosixPath("/", PurePosixPath(filename).name)
    return _to_workflow(Documents(OneText(file.as_uri(), text)), file, fragment, None, draft)


def _to_workflow(
    documents: Documents, file: PurePath, fragment: str, job_file: Path | None, draft: Draft
) -> Workflow:
    process = documents.process(f"{file.as_uri()}#{fragment}")
    job = dict(documents.job(job_file)) if job_file else {}
    if added := job.get("cwl:requirements"):
        process.requirements = [*(process.requirements or ()), *_listed(added)]
    for each in process.inputs:
        name = short_name(each.id)
        if (text := draft.parameter(name)) is not None:
            job[name] = typed_value(name, text)
        # Without a job file, nothing says that an optional input will be left out.
        if job.get(name) is None and each.default is None and not (job_file and _is_optional(each.type_)):
            job[name] = _Unknown(f"the input {name}, which has no value (--job FILE gives inputs)")
    name = "" if _is(process, "Workflow") else fragment or file.stem
    _Walk(documents, draft).process(process, name, file.stem, job, _Scope(), ())
    return draft.finish(process.label or file.stem)


class _Walk:
    def __init__(self, documents: Documents, draft: Draft) -> None:
        self.documents = documents
        self.draft = draft
        self.visits = 0

    def process(
        self,
        process: Process,
        name: str,
        kind: str | None,
        given: Values,
        scope: _Scope,
        after: Sequence[str],
    ) -> _Result:
        if any(process is each for each in scope.callers):
            raise Invalid(f"Step {name} runs a workflow that it is part of, which is a cycle")
        if len(scope.callers) > 2 * MOST_NESTED:
            raise Invalid(f"Step {name} is nested in more than {MOST_NESTED} workflows")
        scope = scope.within(process)
        inputs = {
            short_name(each.id): _or(given.get(short_name(each.id)), each.default) for each in process.inputs
        }
        if _is(process, "Workflow"):
            return self._workflow(process, name, inputs, scope, after)
        outputs = {short_name(each.id): _output_of(name) for each in process.outputs}
        if _is(process, "ExpressionTool"):
            self.draft.note(f"{without_rounds(name)} is an expression for the runner, and is not booked")
            return _Result(outputs, after)
        if _is(process, "ProcessGenerator"):
            raise Invalid(f"Step {name} generates its process as it runs: import the generated one")
        self._tool(name, kind, inputs, scope, after)
        return _Result(outputs, [name])

    def _workflow(
        self, workflow: Process, name: str, inputs: Values, scope: _Scope, after: Sequence[str]
    ) -> _Result:
        values = {each.id: inputs[short_name(each.id)] for each in workflow.inputs}
        last: dict[str, Sequence[str]] = {}
        awaited: set[str] = set()
        for step, parents in _in_order(workflow):
            waits = list(dict.fromkeys(each for parent in parents for each in last[parent])) or after
            place = f"{name}.{short_name(step.id)}" if name else short_name(step.id)
            result = self._step(step, place, _step_inputs(step, values), scope.within(step), waits)
            values |= {uri: result.outputs.get(short_name(uri)) for uri in _outputs(step)}
            last[step.id] = result.last
            awaited.update(parents)
        ends = dict.fromkeys(each for step, ids in last.items() if step not in awaited for each in ids)
        outputs = {short_name(each.id): _merged(each, each.outputSource, values) for each in workflow.outputs}
        return _Result(outputs, list(ends) or after)

    def _step(self, step: Process, name: str, inputs: Values, scope: _Scope, after: Sequence[str]) -> _Result:
        if "Loop" in by_class(step.requirements):
            return self._loop(step, name, inputs, scope, after)
        if not step.scatter:
            return self._round(step, name, inputs, scope, after)
        keys = [short_name(each) for each in _listed(step.scatter)]
        if missing := [key for key in keys if key not in inputs]:
            raise Invalid(f"Step {name} scatters over {missing[0]}, which is not one of its inputs")
        if len(keys) > 1 and not step.scatterMethod:
            raise Invalid(f"Step {name} scatters over several inputs, and needs a `scatterMethod`")
        rounds, shape = self._scatter(name, {key: inputs[key] for key in keys}, step.scatterMethod)
        results = [
            self._round(
                step, f"{name}[{index}]", {**inputs, **dict(zip(keys, items, strict=True))}, scope, after
            )
            for index, items in enumerate(rounds)
        ]
        outputs = {
            key: _nested(iter([each.outputs.get(key) for each in results]), shape)
            for key in map(short_name, _outputs(step))
        }
        return _Result(outputs, list(dict.fromkeys(end for each in results for end in each.last)) or after)

    def _scatter(self, name: str, lists: Values, method: str | None) -> tuple[Iterator[Any], list[int]]:
        """The items of each round, and the shape of the step's outputs."""
        for key, value in lists.items():
            if not isinstance(value, list | _Unknown):
                raise Invalid(f"Step {name} scatters over {key}, which is not a list")
        crossed = len(lists) > 1 and method != "dotproduct"
        known = {len(each) for each in lists.values() if isinstance(each, list)}
        if not crossed and len(known) > 1:
            raise Invalid(f"Step {name} pairs lists of different lengths: {sorted(known)}")
        sizes = []
        for key, value in lists.items():
            if isinstance(value, list):
                sizes.append(len(value))
            elif known and not crossed:
                sizes.append(min(known))
            else:
                loop = f"{name}.{key}" if crossed else name
                sizes.append(self.draft.loop_size(loop, f"scatters over {value.origin}"))
        count = math.prod(sizes) if crossed else sizes[0]
        self.draft.require_room(max(count, *sizes), f"The scatter of {name}")
        columns = [
            each if isinstance(each, list) else [each] * size
            for each, size in zip(lists.values(), sizes, strict=True)
        ]
        rounds = product(*columns) if crossed else zip(*columns, strict=True)
        return rounds, sizes if method == "nested_crossproduct" else [count]

    def _loop(self, step: Process, name: str, inputs: Values, scope: _Scope, after: Sequence[str]) -> _Result:
        """The extension `cwltool:Loop`, whose rounds follow one another."""
        count = self.draft.loop_size(name, "repeats while an expression holds")
        self.draft.require_room(count, f"The loop of {name}")
        changing = dict.fromkeys(
            inputs, _Unknown(f"an input that the loop of {without_rounds(name)} may change")
        )
        for index in range(count):
            after = self._round(step, f"{name}[{index}]", changing if index else inputs, scope, after).last
        return _Result({short_name(uri): _output_of(name) for uri in _outputs(step)}, after)

    def _round(
        self, step: Process, name: str, inputs: Values, scope: _Scope, after: Sequence[str]
    ) -> _Result:
        self.visits += 1
        if self.visits > MOST_VISITS:
            raise Invalid(f"Step {name} takes the workflow past the limit of {MOST_VISITS} rounds")
        computed = {
            short_name(each.id): _look_up(each.valueFrom, inputs, inputs[short_name(each.id)])
            for each in step.in_
            if each.valueFrom is not None
        }
        inputs = {**inputs, **computed}
        if condition := getattr(step, "when", None):
            runs = _look_up(condition, inputs)
            if not isinstance(runs, bool):
                runs = self.draft.condition(name, f"runs only if {_quoted(condition)}")
            if not runs:
                return _Result({}, after)
        if not isinstance(step.run, str):
            return self.process(step.run, name, None, inputs, scope, after)
        kind = short_name(step.run).removesuffix(".cwl")
        return self.process(self.documents.process(step.run), name, kind, inputs, scope, after)

    def _tool(self, name: str, kind: str | None, inputs: Values, scope: _Scope, after: Sequence[str]) -> None:
        def amount(fields: Values, *keys: str) -> float:
            key = next((key for key in keys if fields.get(key) is not None), None)
            return self._number(name, key, fields[key], inputs) if key else 0

        for hint in misspelt_hints(scope.hints):
            self.draft.note(f"The hint {hint} of {without_rounds(name)} is not read: check its spelling")
        asked, cuda = scope.get("ResourceRequirement"), scope.get("CUDARequirement")
        demand: Quantities = {
            "cpu": math.ceil(amount(asked, "coresMin", "coresMax") * 1000) / 1000,
            "memory": math.ceil(amount(asked, "ramMin", "ramMax") * MIB),
            "gpu": math.ceil(amount(cuda, "cudaDeviceCountMin", "cudaDeviceCountMax") or bool(cuda)),
        }
        demand = {key: int(each) if float(each) % 1 == 0 else each for key, each in demand.items() if each}
        if scope.get("MPIRequirement"):
            self.draft.note(
                f"{without_rounds(name)} uses MPI, and is booked as one process: set its `copies`"
            )
        limit = _look_up(scope.get("ToolTimeLimit", "TimeLimit").get("timelimit", 0), inputs)
        if isinstance(limit, _Unknown):
            self.draft.note(f"The time limit of {without_rounds(name)} is not used: it is {limit.origin}")
            limit = 0
        seconds = _checked(limit, name, "timelimit")
        self.draft.add_step(name, {"cpu": 1} | demand if demand else {}, after, duration_s=seconds, kind=kind)
        if not self.draft.answers.storage:
            if any(asked.get(key) for key in ("tmpdirMin", "tmpdirMax", "outdirMin", "outdirMax")):
                self.draft.note_unbooked_storage()
        elif size := amount(asked, "tmpdirMin", "tmpdirMax") + amount(asked, "outdirMin", "outdirMax"):
            self.draft.add_storage(f"{name}.files", math.ceil(size * MIB), [name])

    def _number(self, name: str, field: str, written: object, inputs: Values) -> float:
        key = f"{name}.{field}"
        text = self.draft.answer("--param", self.draft.answers.parameters, key)
        value = _look_up(written, inputs) if text is None else typed_value(key, text)
        if not isinstance(value, _Unknown):
            return _checked(value, name, field)
        cause = f"{field} of {without_rounds(name)} is {value.origin}"
        self.draft.unknown(cause, "--param", f"{without_rounds(key)}=N")
        return 1


def _in_order(workflow: Process) -> list[tuple[Process, list[str]]]:
    """Each step with the ids of those that it reads from, which come before it."""
    steps = {step.id: step for step in workflow.steps}
    if len(steps) < len(workflow.steps):
        ids = [step.id for step in workflow.steps]
        raise Invalid(f"Two steps are named {short_name(next(each for each in ids if ids.count(each) > 1))}")
    makers = {uri: step.id for step in workflow.steps for uri in _outputs(step)}
    sources = makers.keys() | {each.id for each in workflow.inputs}
    parents = {}
    for step in workflow.steps:
        read = [uri for each in step.in_ for uri in _listed(each.source)]
        if missing := [uri.partition("#")[2] for uri in read if uri not in sources]:
            raise Invalid(
                f"Step {short_name(step.id)} reads {missing[0]}, which is no input and no step's `out`"
            )
        parents[step.id] = list(dict.fromkeys(makers[uri] for uri in read if uri in makers))
    try:
        return [(steps[each], parents[each]) for each in TopologicalSorter(parents).static_order()]
    except CycleError as error:
        raise Invalid(f"Its steps form a cycle: {' -> '.join(map(short_name, error.args[1]))}") from None


def _step_inputs(step: Process, values: Values) -> Values:
    return {short_name(each.id): _or(_merged(each, each.source, values), each.default) for each in step.in_}


def _merged(sink: Process, source: object, values: Values) -> object:
    """The value that arrives at a step's input or a workflow's output, after `linkMerge` and `pickValue`."""
    parts = [values.get(uri, _Unknown(f"the value of {short_name(uri)}")) for uri in _listed(source)]
    if not parts:
        return None
    value = parts[0] if len(parts) == 1 and not sink.linkMerge else parts
    unknown = next((each for each in _listed(value) if isinstance(each, _Unknown)), None)
    if sink.linkMerge == "merge_flattened":
        if unknown:
            return unknown
        value = [item for part in parts for item in (part if isinstance(part, list) else [part])]
    if not (pick := getattr(sink, "pickValue", None)) or not isinstance(value, list):
        return value
    present = [each for each in value if each is not None]
    # An unknown value may turn out to be null, and so change which are picked.
    if pick == "all_non_null":
        return next((each for each in present if isinstance(each, _Unknown)), present)
    return present[0] if present else None


def _look_up(written: object, inputs: Values, own: object = None) -> object:
    """A constant, or the value that a plain reference such as `$(inputs.threads)` names. Nothing is run."""
    if not isinstance(written, str) or not ("$(" in written or "${" in written):
        return written
    if written.strip() == "$(self)":
        return own
    unknown = _Unknown(f"the expression {_quoted(written)}")
    if not (reference := _REFERENCE.fullmatch(written)):
        return unknown
    value: object = inputs
    for key in reference[1].split(".")[1:]:
        if isinstance(value, list) and key == "length":
            value = len(value)
        elif isinstance(value, Mapping) and key in value:
            value = value[key]
        else:
            return unknown
    return value


def _checked(value: object, name: str, field: str) -> float:
    if value is None:
        return 0
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= limits.AMOUNT:
        raise Invalid(f"{field} of {name} must be a number, 0 or more: got {str(value)[:80]!r}")
    return float(value)


def _nested(items: Iterator[object], shape: Sequence[int]) -> list[object]:
    if len(shape) == 1:
        return list(islice(items, shape[0]))
    return [_nested(items, shape[1:]) for _ in range(shape[0])]


def _outputs(step: Process) -> list[str]:
    return [each if isinstance(each, str) else each.id for each in step.out]


def _output_of(name: str) -> _Unknown:
    return _Unknown(f"the output of {without_rounds(name)}")


def _is(process: Process, kind: str) -> bool:
    return type(process).__name__ == kind


def _is_optional(kind: object) -> bool:
    return "null" in _listed(kind)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _or(value: object, default: object) -> object:
    return default if value is None else value


def _quoted(expression: str) -> str:
    return f"`{' '.join(expression.split())[:80]}`"
