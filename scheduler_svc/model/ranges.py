"""Ranges of ids, as Slurm writes them: `g[001-256]`, `g[1-3,7],h1`, `r[1-2]n[01-16]`."""

import itertools
import re
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Input, Message
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import require_id

ID = "${id}"  # in the text that goes with a range, it stands for each of its ids

_TOKEN = re.compile(r"\[[^\[\]]*\]|[^\[\],]+|.", re.DOTALL)
_SPAN = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_LAST_NUMBER = re.compile(r"(.*[^0-9]|)([0-9]{1,18})([^0-9]*)")


class Ranges(Input, frozen=True):
    """Each may stand for 10,000 ids, and all together for 200,000."""

    ranges: Annotated[list[str], Meta(max_length=limits.EXPANDED)]


class ExpandedRanges(Message, frozen=True):
    """The ids of each range, in the order given."""

    ids: list[list[str]]


def expand_all(request: Ranges) -> ExpandedRanges:
    expanded, total = [], 0
    for text in request.ranges:
        ids = [require_id(each, "ranges") for each in expand(text, "ranges")]
        if (total := total + len(ids)) > limits.EXPANDED:
            raise Invalid(f"`ranges` stands for more than {limits.EXPANDED:,} ids in all")
        expanded.append(ids)
    return ExpandedRanges(expanded)


def expand(text: str, field: str, most: int = limits.INSTANCES) -> list[str]:
    """The ids that `text` stands for, in its order. Each number is as wide as the first of its range."""
    shown = f"`{field}` ({text if len(text) <= 80 else text[:77] + '...'})"
    ids: list[str] = []
    for pieces in _names(text, shown):
        choices, count = [], 1
        for piece in pieces:
            spans = _spans(piece, shown) if piece[0] == "[" else []
            count *= sum(len(span) for span, _ in spans) or 1
            if len(ids) + count > most:
                raise Invalid(f"{shown} stands for more than {most:,} ids")
            choices.append([f"{n:0{width}}" for span, width in spans for n in span] or [piece])
        ids += map("".join, itertools.product(*choices))
    return ids


def compress(ids: Iterable[str]) -> str:
    """Folds the last number of each id, so that `expand` gives them back, once each and sorted."""
    numbers: dict[tuple[str, str], list[str]] = {}
    for each in set(ids):
        match = _LAST_NUMBER.fullmatch(each)
        head, digits, tail = match.groups() if match else (each, "", "")
        numbers.setdefault((head, tail), []).append(digits)
    names = []
    for (head, tail), group in sorted(numbers.items()):
        if "" in group:
            group.remove("")
            names.append(head)
        if group:
            names.append(head + (group[0] if len(group) == 1 else f"[{_fold(group)}]") + tail)
    return ",".join(names)


def _names(text: str, shown: str) -> list[list[str]]:
    """For each name between commas, its plain parts and its brackets."""
    names: list[list[str]] = [[]]
    for token in _TOKEN.findall(text):
        if token == "[":
            raise Invalid(f"{shown} has a `[` that is not closed")
        if token == "]":
            raise Invalid(f"{shown} has a `]` without a `[`")
        if token == ",":
            names.append([])
        elif token.strip():
            names[-1].append(token.strip())
    if not all(names):
        raise Invalid(f"{shown} has an empty id")
    if any(sum(1 if piece[0] == "[" else len(piece) for piece in name) > limits.TEXT for name in names):
        raise Invalid(f"{shown} has an id that is too long")
    return names


def _spans(brackets: str, shown: str) -> list[tuple[range, int]]:
    spans = []
    for part in brackets[1:-1].split(","):
        match = _SPAN.fullmatch(part.strip())
        if not match:
            raise Invalid(
                f"{shown} must have numbers between its brackets, as in g[01-16,20]: got {part[:40]!r}"
            )
        first, last = match[1], match[2] or match[1]
        if int(first) > int(last):
            raise Invalid(f"{shown} has the reversed range {first}-{last}. Write {last}-{first}")
        width = len(first) if first[0] == "0" else 1
        if f"{int(last):0{width}}" != last:
            raise Invalid(f"{shown} pads {first} and {last} differently. Give both the same width")
        spans.append((range(int(first), int(last) + 1), width))
    return spans


def _fold(numbers: list[str]) -> str:
    runs: list[list[str]] = []
    for digits in sorted(numbers, key=lambda each: (len(each), each)):
        if runs and digits == f"{int(runs[-1][1]) + 1:0{len(runs[-1][0])}}":
            runs[-1][1] = digits
        else:
            runs.append([digits, digits])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in runs)
