"""Amounts are integers inside the service (millicores, bytes, counts), and quantities at its edges."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid

Dimension = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_./-]*$(?!\n)", max_length=128)]
Quantity = int | float | Annotated[str, Meta(max_length=64)]
Quantities = Annotated[dict[Dimension, Quantity], Meta(max_length=limits.DIMENSIONS)]
Numbers = dict[str, int | float]
Amounts = dict[str, int]

BYTE_DIMENSIONS = ("memory", "storage")

MOST_DOUBTS = 5  #: Warnings of doubtful amounts in one reply

_FEW_BYTES = 10**6  # less than anybody books
_FRACTIONS = {"m": Fraction(1, 10**3), "u": Fraction(1, 10**6), "n": Fraction(1, 10**9)}
_EXACT_IN_A_FLOAT = 10**15
_QUANTITY = re.compile(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)\s*([A-Za-z]*)\s*", re.ASCII)
_FACTORS: dict[str, Fraction | int] = {"": 1, "b": 1}
for _power, _prefix in enumerate("kmgtpe", start=1):
    _FACTORS |= {_prefix: 1000**_power, f"{_prefix}b": 1000**_power}
    _FACTORS |= {f"{_prefix}i": 1024**_power, f"{_prefix}ib": 1024**_power}


def to_amounts(quantities: Quantities, field: str) -> Amounts:
    """Read a caller's quantities. The result may be shared, so it is never changed."""
    try:
        return _parse_all(tuple(quantities.items()))
    except ValueError as error:
        dimension, cause = error.args
        raise Invalid(f"`{field}.{dimension}` {cause}: got {quantities[dimension]!r}") from None


def to_bytes(quantity: Quantity, field: str) -> int:
    try:
        return _parse("storage", quantity)
    except ValueError as error:
        raise Invalid(f"`{field}` {error.args[1]}: got {quantity!r}") from None


@lru_cache(maxsize=4096)
def _parse_all(quantities: tuple[tuple[str, Quantity], ...]) -> Amounts:
    return {dimension: _parse(dimension, quantity) for dimension, quantity in quantities}


def _parse(dimension: str, quantity: Quantity) -> int:
    value: Fraction | int
    number, unit = "", ""
    if isinstance(quantity, int):
        value = quantity
    else:
        match = _QUANTITY.fullmatch(str(quantity))
        factor = match and (_FRACTIONS.get(match[2]) or _FACTORS.get(match[2].lower()))
        if not match or not factor:
            raise ValueError(dimension, 'must be a number or a quantity such as "250m", "32Gi" or "500GB"')
        number, unit = match.groups()
        value = Fraction(number) * factor
    if value < 0:
        raise ValueError(dimension, "must not be negative")
    if dimension == "cpu":
        value *= 1000
    elif dimension in BYTE_DIMENSIONS and unit in _FRACTIONS:
        # Kubernetes writes 1.2Gi as 1288490188800m, whereas Docker and Java write megabytes with an m.
        if 0 < value < _FEW_BYTES:
            cause = f'has `{unit}`, a fraction of a byte. For megabytes, write "{number}M" or "{number}Mi"'
            raise ValueError(dimension, cause)
    elif value.denominator != 1 and (unit in _FRACTIONS or _FACTORS[unit.lower()] == 1):
        raise ValueError(dimension, "must be a whole number, as only cpu has fractions")
    if value > limits.AMOUNT:
        raise ValueError(dimension, "is too large for a 64-bit amount")
    return math.ceil(value)


@lru_cache(maxsize=4096)
def as_amount(text: str) -> Fraction | None:
    """What a label such as "80Gi" or "12.4" stands for, if it is an amount."""
    match = _QUANTITY.fullmatch(text)
    factor = match and (_FRACTIONS.get(match[2]) or _FACTORS.get(match[2].lower()))
    return Fraction(match[1]) * factor if match and factor else None


def doubts(fields: Iterable[tuple[str, Quantities]]) -> list[str]:
    """Warnings of quantities that are valid but probably a mistake. `fields` pairs each with its name."""
    found = (
        f"`{field}.{dimension}` {doubt}"
        for field, quantities in fields
        for dimension, quantity in quantities.items()
        if (doubt := _doubt(dimension, quantity))
    )
    return list(islice(found, MOST_DOUBTS))


@lru_cache(maxsize=4096)
def _doubt(dimension: str, quantity: Quantity) -> str | None:
    if not (match := _QUANTITY.fullmatch(str(quantity))):
        return None
    number, unit = match.groups()
    if dimension in BYTE_DIMENSIONS and not unit and 0 < float(number) < _FEW_BYTES:
        count = f"{float(number):g}"
        return f'is only {count} bytes, as it has no unit. Did you mean "{count}Mi" or "{count}Gi"?'
    if dimension in ("cpu", "gpu") and unit not in ("", "k", "K", *_FRACTIONS):
        meant = f"{number}m" if (dimension, unit) == ("cpu", "M") else number
        read = spell_amount(dimension, _parse(dimension, quantity))
        return f'is {read}, as `{unit}` is a unit of size. Did you mean "{meant}"?'
    return None


def to_number(dimension: str, amount: int) -> float:
    if dimension != "cpu":
        return amount
    return amount / 1000 if amount % 1000 else amount // 1000


def to_numbers(amounts: Amounts) -> Numbers:
    if "cpu" not in amounts:
        return amounts  # type: ignore[return-value]
    return {**amounts, "cpu": to_number("cpu", amounts["cpu"])}


def to_quantities(amounts: Amounts) -> Quantities:
    """Quantities that read back as exactly these amounts."""
    if amounts.get("cpu", 0) >= _EXACT_IN_A_FLOAT:
        return {**amounts, "cpu": f"{amounts['cpu']}m"}
    return to_numbers(amounts)  # type: ignore[return-value]


def spell_number(dimension: str, number: float) -> str:
    """A number of cores, bytes or things for people: "0.5 cpu", "32 GiB memory", "50 GB storage"."""
    if dimension not in BYTE_DIMENSIONS:
        return f"{number:.15g} {dimension}"
    return f"{spell_bytes(number)} {dimension}"


def spell_bytes(number: float) -> str:
    base, infix = (1024, "i") if number % 1024**2 == 0 and number % 1000**2 else (1000, "")
    power = next((power for power in range(6, 0, -1) if number >= base**power), 0)
    unit = f"{'kMGTPE'[power - 1]}{infix}B" if power else "B"
    return f"{number / base**power:.4g} {unit}"


def spell_amount(dimension: str, amount: int) -> str:
    return spell_number(dimension, to_number(dimension, amount))
