"""Rows as CSV that is safe in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from decimal import Decimal

FORMULA_MARKS = ("=", "+", "-", "@")


def to_csv(rows: Iterable[object], columns: Sequence[str]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(getattr(row, name)) for name in columns] for row in rows)
    return text.getvalue().encode()


def _cell(value: str | float | None) -> str:
    """Text that a spreadsheet would run as a formula gets a quote in front. Numbers have no exponent."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(FORMULA_MARKS) else value
    return "" if value is None else f"{Decimal(repr(value)).normalize():f}"
