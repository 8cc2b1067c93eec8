"""Amounts are integers inside the service (millicores, bytes, counts), and quantities at its edges."""

import math
import re
from fractions import Fraction
from functools import lru_cache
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


@lru_cache(maxsize=4096)
def _parse_all(quantities: tuple[tuple[str, Quantity], ...]) -> Amounts:
    return {dimension: _parse(dimension, quantity) for dimension, quantity in quantities}


def _parse(dimension: str, quantity: Quantity) -> int:
    value: Fraction | int
    factor: Fraction | int | None = 1
    if isinstance(quantity, int):
        value = quantity
    else:
        match = _QUANTITY.fullmatch(str(quantity))
        factor = match and (Fraction(1, 1000) if match[2] == "m" else _FACTORS.get(match[2].lower()))
        if not match or not factor:
            raise ValueError(dimension, 'must be a number or a quantity such as "250m", "32Gi" or "500GB"')
        value = Fraction(match[1]) * factor
    if value < 0:
        raise ValueError(dimension, "must not be negative")
    if dimension == "cpu":
        value *= 1000
    elif value.denominator != 1 and not (factor and factor > 1):
        raise ValueError(dimension, "must be a whole number, as only cpu has fractions")
    if value > limits.AMOUNT:
        raise ValueError(dimension, "is too large for a 64-bit amount")
    return math.ceil(value)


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
    base, infix = (1024, "i") if number % 1024**2 == 0 and number % 1000**2 else (1000, "")
    power = next((power for power in range(6, 0, -1) if number >= base**power), 0)
    unit = f"{'kMGTPE'[power - 1]}{infix}B" if power else "B"
    return f"{number / base**power:.4g} {unit} {dimension}"


def spell_amount(dimension: str, amount: int) -> str:
    return spell_number(dimension, to_number(dimension, amount))
