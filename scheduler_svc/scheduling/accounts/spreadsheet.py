"""The usage report as CSV (RFC 4180) that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from decimal import Decimal

from msgspec import structs

from scheduler_svc.model.usage import UsageRow

FORMULA_MARKS = ("=", "+", "-", "@")


def to_csv(rows: Iterable[UsageRow]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(UsageRow.__struct_fields__)
    writer.writerows(map(_cell, structs.astuple(row)) for row in rows)
    return text.getvalue().encode()


def _cell(value: str | float | None) -> str:
    """Text that would run as a formula gets a quote in front. Numbers have no exponent."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(FORMULA_MARKS) else value
    return "" if value is None else f"{Decimal(repr(value)).normalize():f}"
