"""Lines, tables and JSON on standard output. Users' text is never read as markup or terminal codes."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo

import msgspec

from scheduler_svc.model.codec import encode

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_UNWRAPPED_WIDTH = 10_000
_NEVER_WRAPPED = ("Id", "Scheduling", "Start", "End")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def say(text: str = "") -> None:
    print(_encodable(text), flush=True)


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(encode(value), indent=2) + b"\n")
    sys.stdout.buffer.flush()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column with nothing in it is left out. In a pipe, each row is one line."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[_encodable("" if cell is None else str(cell)) for cell in row] for row in rows]
    used = [index for index in range(len(headings)) if any(row[index] for row in cells)]
    table = Table(box=None, pad_edge=False)
    for index in used:
        table.add_column(headings[index], overflow="fold", no_wrap=headings[index] in _NEVER_WRAPPED)
    for row in cells:
        table.add_row(*(Text(row[index]) for index in used))
    # Rich would rather drop a column than overflow, so a narrow terminal gets whole lines to wrap itself.
    unwrapped = Console(width=_UNWRAPPED_WIDTH)
    terminal = Console()
    fits = sys.stdout.isatty() and unwrapped.measure(table).minimum + 2 * len(used) <= terminal.width
    (terminal if fits else unwrapped).print(table)


def local_zone() -> tzinfo:
    import pendulum

    return pendulum.local_timezone()


def zone_name() -> str:
    zone = local_zone()
    return getattr(zone, "name", None) or f"{datetime.now(UTC).astimezone(zone):%Z}"


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)
