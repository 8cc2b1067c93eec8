"""Unknown fields in a call over NATS. They are ignored with a warning, unless that would widen the call.

A step without `demand` takes a whole instance, for example, so `demands` cannot be passed over.
"""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any, TypeVar

from msgspec import Struct

from scheduler_svc.model.codec import decode
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.workflow import Step, Storage, Workflow

T = TypeVar("T", bound=Struct)

MOST_WARNINGS = 100
# Without one of these fields, a call books or cancels more. Each has the first words of likely wrong names.
NARROWING = {
    "demand": ("demand", "cpu", "cpus", "gpu", "gpus", "memory", "resources", "requests"),
    "duration_s": ("duration", "walltime"),
    "after": ("depends", "dependencies"),
    "used_by": (),
    "start": ("start", "starts", "begin"),
    "end": ("end", "ends"),
    "hold": ("dry", "dryrun"),
    "scheduling_id": (),
    "count": (),
    "until": (),
    "revision": (),
    "occurrence": (),
}


def read_call(data: bytes, into: type[T]) -> tuple[T, list[str]]:
    """The call, and a warning for each unknown field. One that many steps have gets one warning."""
    try:
        return decode(data, into), []
    except Invalid:
        call = decode(data, into, ignore_unknown=True)
    places: dict[tuple[type, str], str] = {}
    counts: Counter[tuple[type, str]] = Counter()
    for path, given, struct in _objects(decode(data, dict[str, Any]), into):
        for name in (name for name in given if name not in struct.__struct_encode_fields__):
            place = f"`{path}{name[:100]}`"
            if getattr(call, "hold", True) and (meant := _meant(name, given, struct)):
                detail = f"{place} is not a field. Did you mean `{meant}`? Without it, the call would do more"
                raise Invalid(detail)
            places.setdefault((struct, name), place)
            counts[struct, name] += 1
    warnings = [
        f"{places[key]} is not a field, and was ignored" + (f" in {count} places" if count > 1 else "")
        for key, count in counts.most_common(MOST_WARNINGS)
    ]
    if len(counts) > MOST_WARNINGS:
        warnings.append(f"{len(counts) - MOST_WARNINGS} more unknown fields were ignored")
    return call, warnings


def _objects(body: dict[str, Any], into: type[Struct]) -> Iterator[tuple[str, dict[str, Any], type[Struct]]]:
    yield "", body, into
    if "workflow" in into.__struct_fields__ and (workflow := body.get("workflow")):
        yield "workflow.", workflow, Workflow
        for name, struct in (("steps", Step), ("storage", Storage)):
            for index, each in enumerate(workflow.get(name) or ()):
                yield f"workflow.{name}[{index}].", each, struct


def _meant(name: str, given: dict[str, Any], struct: type[Struct]) -> str | None:
    """The missing field of `NARROWING` that this unknown name was probably meant to be, if any."""
    for field in _resembled(name[:100], struct):
        settled_by = ("end", "duration_s") if field in ("end", "duration_s") else (field,)
        matters = field not in ("count", "until") or given.get("cron")
        if matters and given[name] is not None and all(given.get(each) is None for each in settled_by):
            return field
    return None


@lru_cache(maxsize=256)
def _resembled(name: str, struct: type[Struct]) -> list[str]:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)] or [""]
    return [
        field
        for field in struct.__struct_fields__
        if field in NARROWING and (words[0] in NARROWING[field] or _is_typo("".join(words), field))
    ]


def _is_typo(typed: str, field: str) -> bool:
    """Whether about one letter is wrong, missing, added or out of place."""
    right = field.removesuffix("_s").replace("_", "")
    if abs(len(typed) - len(right)) > 1:
        return False
    return sorted(typed) == sorted(right) or SequenceMatcher(None, typed, right).ratio() >= 0.75
