"""Labels on instances, and how a step says which instances it wants and how many."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Literal, cast

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Input, Message, convert
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.quantities import as_amount
from scheduler_svc.model.ranges import expand

LabelName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_./-]*$(?!\n)", max_length=320)]
LabelText = Annotated[str, Meta(max_length=limits.LABEL_VALUE)]
LabelValue = LabelText | bool | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | float
Labels = Annotated[dict[LabelName, LabelValue], Meta(max_length=limits.LABELS)]
Where = Annotated[
    dict[LabelName, LabelValue | Annotated[list[LabelValue], Meta(min_length=1, max_length=limits.PAGE)]],
    Meta(
        max_length=limits.LABELS,
        description="By label: a value, a list of values of which one must match, or comparisons such as "
        '">=40Gi" and "!=r1", which must all hold. Case matters, but True matches true, and 4.0 matches 4.',
    ),
]
Nodes = Annotated[int, Meta(ge=1, le=limits.INSTANCES)]
Copies = Annotated[int, Meta(ge=1, le=limits.COPIES)]
Operator = Literal["=", "!=", "<", "<=", ">", ">="]

_COMPARISON = re.compile(r"\s*([<>!=]+)\s*(.*?)\s*", re.DOTALL)
_CONDITION = re.compile(r"([^<>!=]*)([<>!=]+)(.*)", re.DOTALL)
_WHOLE = re.compile(r"-?[0-9]+\.0")
_COMPARE: dict[str, Callable[[Fraction, Fraction], bool]] = {
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Condition(Message, frozen=True):
    """The label has one of the `values`, or compares so with the only one."""

    label: LabelName
    operator: Operator
    values: Annotated[tuple[LabelText, ...], Meta(min_length=1, max_length=limits.PAGE)]

    def accepts(self, value: str | None) -> bool:
        if value is None:
            return False
        if self.operator == "=":
            return _plain(value) in _plain_values(self.values)
        amount, bound = as_amount(value), as_amount(self.values[0])
        if amount is None or bound is None:
            return self.operator == "!=" and _plain(value) != _plain(self.values[0])
        return _COMPARE[self.operator](amount, bound)

    def __str__(self) -> str:
        return f"{self.label}{self.operator}{','.join(self.values)}"


class Selector(Message, frozen=True, kw_only=True, cache_hash=True):
    """A step's `nodes`, `copies`, `where` and `same`. Steps with equal ones share their instances."""

    nodes: Nodes = 1
    copies: Copies = 1
    where: Annotated[tuple[Condition, ...], Meta(max_length=limits.PAGE)] = ()
    same: LabelName | None = None
    part: Annotated[int, Meta(ge=0)] = 0  # tells apart the steps of a flexible plan, each in its own zone

    @property
    def count(self) -> int:
        return self.nodes * self.copies

    @property
    def has_labels(self) -> bool:
        return bool(self.where or self.same)

    def accepts(self, labels: Mapping[str, str]) -> bool:
        has_same = self.same is None or self.same in labels
        return has_same and all(each.accepts(labels.get(each.label)) for each in self.where)

    def spell(self, count: int) -> str:
        """As in "4 nodes in one rack"."""
        one, several = ("copy", "copies") if self.copies > 1 else ("node", "nodes")
        return (
            f"1 {one}" if count == 1 else f"{count} {several}" + (f" in one {self.same}" if self.same else "")
        )


ANY_ONE = Selector()


def read_selector(
    field: str, where: Where, nodes: int | None = None, copies: int | None = None, same: str | None = None
) -> Selector:
    if not (where or nodes or copies or same):
        return ANY_ONE
    if nodes and copies:
        raise Invalid(f"`{field}` has both `nodes` and `copies`. Give one")
    return Selector(
        nodes=nodes or 1, copies=copies or 1, where=read_where(where, f"{field}.where"), same=same
    )


def write_where(conditions: Iterable[Condition]) -> dict[str, list[str]]:
    """The reverse of `read_where`."""
    where: dict[str, list[str]] = {}
    for each in conditions:
        sign = "" if each.operator == "=" else each.operator
        where.setdefault(each.label, []).extend(sign + value for value in each.values)
    return where


def read_where(where: Where, field: str) -> tuple[Condition, ...]:
    """In a list, every comparison must hold, and one of the plain values."""
    conditions = []
    for label, wanted in sorted(where.items()):
        texts = sorted({to_text(each) for each in (wanted if isinstance(wanted, list) else [wanted])})
        comparisons = {text: match for text in texts if (match := _COMPARISON.fullmatch(text))}
        conditions += [
            _comparison(label, match[1], match[2], f"{field}.{label}") for match in comparisons.values()
        ]
        if plain := tuple(text for text in texts if text not in comparisons):
            conditions.append(Condition(label, "=", plain))
    if len(conditions) > limits.PAGE:
        raise Invalid(f"`{field}` has more than {limits.PAGE} conditions")
    return tuple(conditions)


class _Conditions(Input, frozen=True):
    where: Where


def parse_where(texts: Iterable[str], comparison: str = "as LABEL>=AMOUNT") -> Where:
    """From `gpu_model=h100,a100`, `rack!=r[1-2]` and `gpu_memory>=40Gi`. All of them must hold.

    `comparison` is how an error tells the user to write one, since a shell needs quotes around it.
    """
    where: dict[str, list[str]] = {}
    for text in texts:
        match = _CONDITION.fullmatch(text)
        label, sign, value = map(str.strip, match.groups()) if match else ("", "", "")
        if not (label and value):
            raise Invalid(f"Write it as LABEL=VALUE, or {comparison}: got {text!r}")
        sign, wanted = "" if sign in ("=", "==") else sign, where.setdefault(label, [])
        if not sign and any(each[0] not in "<>!=" for each in wanted):
            raise Invalid(f"{label!r} is given twice. For either of two values, write {label}=A,B")
        wanted += [sign + each for each in (expand(value, label) if sign in ("", "!=") else [value])]
    checked = convert({"where": where}, _Conditions).where
    read_where(checked, "where")
    return checked


def read_labels(labels: Labels, field: str) -> dict[str, str]:
    texts = {name: to_text(value) for name, value in labels.items()}
    for name, text in texts.items():
        if _COMPARISON.fullmatch(text):
            raise Invalid(f"`{field}.{name}` begins like a comparison, so no `where` could name it: {text!r}")
    return texts


def to_text(value: LabelValue) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _plain(text: str) -> str:
    """YAML, JSON and flags spell one value differently: `True` is `true`, and `4.0` is `4`."""
    if (lower := text.lower()) in ("true", "false"):
        return lower
    return text[:-2] if _WHOLE.fullmatch(text) else text


@lru_cache(maxsize=64)
def _plain_values(texts: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(_plain, texts))


def _comparison(label: str, sign: str, value: str, field: str) -> Condition:
    if sign not in _COMPARE:
        raise Invalid(
            f"`{field}` has the unknown comparison `{sign}`. Give a value, or one of {' '.join(_COMPARE)}"
        )
    if not value or (sign != "!=" and as_amount(value) is None):
        raise Invalid(f'`{field}` must compare with an amount, as in "{sign}40Gi": got {sign + value!r}')
    return Condition(label, cast(Operator, sign), (value,))
