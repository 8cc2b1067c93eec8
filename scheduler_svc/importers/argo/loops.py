"""The rounds of `withItems`, `withSequence` and `withParam`."""

import json
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import structs

from scheduler_svc.importers.argo.expressions import as_text, is_open, open_variables
from scheduler_svc.importers.argo.manifests import (
    Sequence,
    Task,
)
from scheduler_svc.importers.argo.values import GLOBAL, Place, Values, quoted
from scheduler_svc.importers.documents import errors_in
from scheduler_svc.model.errors import Invalid


def rounds(values: Values, task: Task, place: Place) -> Iterator[Place]:
    if not (task.with_items or task.with_param or task.with_sequence):
        yield place
        return
    outer = {name: value for name, value in place.variables.items() if name.split(".")[0] != "item"}
    for index, item in enumerate(_items(values, task, place)):
        variables = {} if item is None else {"item": as_text(item)}
        if isinstance(item, dict):
            variables |= {f"item.{key}": as_text(value) for key, value in item.items()}
        name, label = f"{place.name}[{index}]", f"{place.label}[{index}]"
        yield structs.replace(place, name=name, label=label, variables=ChainMap(variables, outer))


def _items(values: Values, task: Task, place: Place) -> Iterable[Any]:
    """An item is None where only the loop's size is known."""
    if task.with_items:
        return (values.fill_item(item, place) for item in task.with_items)
    if sequence := task.with_sequence:
        bounds = {key: getattr(sequence, key) for key in ("count", "start", "end")}
        known = {key: values.fill(value, place) for key, value in bounds.items() if value is not None}
        source = " ".join(known.values())
        if not is_open(source):
            return _sequence(values, sequence, known, place)
    else:
        source = values.fill(task.with_param, place)
        try:
            items = json.loads(source)
        except (ValueError, RecursionError):
            items = None
        if isinstance(items, list):
            return items
        if not is_open(source):
            raise Invalid(f"{place.name}: `withParam` is not a JSON list: {quoted(source)}")
    cause = f"loops over {quoted(source)}"
    if missing := [name for name in open_variables(source) if name.startswith(GLOBAL)]:
        cause += f", which --param {missing[0].removeprefix(GLOBAL)}=VALUE can set"
    size = values.draft.loop_size(place.label, cause)
    values.draft.require_room(size, f"The loop {place.name}")
    return [None] * size


def _sequence(values: Values, sequence: Sequence, bounds: Mapping[str, str], place: Place) -> list[str]:
    with errors_in(f"{place.name}: `withSequence`"):
        if ("count" in bounds) == ("end" in bounds):
            raise Invalid("It needs either `count` or `end`")
        if not all(re.fullmatch(r"\s*-?\d{1,18}\s*", text) for text in bounds.values()):
            raise Invalid(f"It needs whole numbers: got {quoted(', '.join(bounds.values()))}")
    start = int(bounds.get("start", 0))
    if "count" in bounds:
        numbers = range(start, start + int(bounds["count"]))
    else:
        end = int(bounds["end"])
        numbers = range(start, end + 1) if start <= end else range(start, end - 1, -1)
    values.draft.require_room(len(numbers), f"The loop {place.name}")
    form = values.fill(sequence.format, place)
    if not re.fullmatch(r"[^%]{0,200}%\d{0,2}[dxXo][^%]{0,200}", form):
        return ["{{item}}"] * len(numbers)
    return [form % number for number in numbers]
