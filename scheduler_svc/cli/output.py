"""What commands print, and their exit codes. Times are shown in the user's zone.

Text from users is never interpreted as markup or terminal codes.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, tzinfo
from enum import IntEnum
from typing import TypeVar

import msgspec

from scheduler_svc.client.wording import reword, spell_moment
from scheduler_svc.model.check import CheckResult, Status
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Problem, Refused
from scheduler_svc.model.page import Page
from scheduler_svc.model.quantities import Numbers, spell_number
from scheduler_svc.model.time import spell_length

T = TypeVar("T")

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_UNWRAPPED_WIDTH = 10_000


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def say(text: str = "") -> None:
    print(encodable(text), flush=True)


def print_json(value: object) -> None:
    _write(msgspec.json.format(encode(value), indent=2) + b"\n")


def print_list(items: list[T], as_json: bool, show: Callable[[list[T]], None], if_empty: str) -> None:
    if as_json:
        print_json(Page(items))
    elif items:
        show(items)
    else:
        say(if_empty)


def print_json_line(value: object) -> None:
    _write(encode(value) + b"\n")


def print_file(text: str) -> None:
    """Write UTF-8 with the line ends unchanged. On a terminal, escape control characters."""
    if not sys.stdout.isatty():
        _write(text.encode())
        return
    for line in text.splitlines():
        say(line)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column with nothing in it is left out. Each row is one line, and no cell is cut."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[encodable("" if cell is None else str(cell)) for cell in row] for row in rows]
    used = [index for index in range(len(headings)) if any(row[index] for row in cells)]
    table = Table(box=None, pad_edge=False)
    for index in used:
        table.add_column(headings[index])
    for row in cells:
        table.add_row(*(Text(row[index]) for index in used))
    # Rich would cut cells to fit, ids too, so a narrow terminal gets whole lines to wrap itself.
    unwrapped = Console(width=_UNWRAPPED_WIDTH, height=1, color_system=None)
    terminal = Console()
    if sys.stdout.isatty() and unwrapped.measure(table).maximum <= terminal.width:
        terminal.print(table)
        return
    with unwrapped.capture() as captured:
        unwrapped.print(table)
    for line in captured.get().splitlines():
        say(line.rstrip())


def local_zone() -> tzinfo:
    from pendulum.tz.local_timezone import get_local_timezone

    return get_local_timezone()


def zone_name() -> str:
    zone = local_zone()
    return getattr(zone, "name", None) or f"{datetime.now(UTC).astimezone(zone):%Z}"


def _write(content: bytes) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def moment(time: datetime | None, beside: datetime | None = None) -> str:
    return spell_moment(time, local_zone(), beside) if time else "open"


def span(start: datetime, end: datetime | None) -> tuple[str, str]:
    """The Start and End cells of a table row."""
    return moment(start), moment(end, start)


def window(start: datetime, end: datetime | None) -> str:
    if end is None:
        return f"from {moment(start)} {zone_name()}, with no end"
    length = spell_length((end - start).total_seconds())
    return f"{moment(start)} to {moment(end, start)} {zone_name()} ({length})"


def amounts(numbers: Numbers) -> str:
    return ", ".join(spell_number(*each) for each in numbers.items())


def name_the_zone() -> None:
    say(f"Times are in {zone_name()}.")


class Exit(IntEnum):
    DONE = 0
    ERROR = 1
    USAGE = 2
    BUSY = 3
    NEVER_FITS = 4

    @classmethod
    def of_result(cls, result: CheckResult) -> "Exit":
        return cls.DONE if result.available else cls.of_status(result.status)

    @classmethod
    def of_status(cls, status: Status) -> "Exit":
        """For an answer that is not available."""
        return _BY_CODE.get(status, cls.ERROR)

    @classmethod
    def of_error(cls, error: Exception) -> "Exit":
        return _BY_CODE.get(error.code, cls.ERROR) if isinstance(error, Problem) else cls.ERROR


_BY_CODE: dict[str, Exit] = {
    Status.BUSY: Exit.BUSY,
    Status.OVER_QUOTA: Exit.BUSY,
    Status.NEVER_FITS: Exit.NEVER_FITS,
}


def print_error(error: Exception) -> None:
    detail = reword(error.detail, local_zone()) if isinstance(error, Refused) else error
    for line in (f"Error: {detail}", *getattr(error, "__notes__", ())):
        print(printable(line), file=sys.stderr)


@contextmanager
def errors_as_json(as_json: bool) -> Iterator[None]:
    """With --json, also print a problem on standard output, where a script reads the answer."""
    try:
        yield
    except Problem as problem:
        if as_json:
            print_json(problem.document())
        raise


def print_warnings(warnings: Iterable[str], about: str = "") -> None:
    """On standard error, so that they are seen with --json too."""
    for warning in warnings:
        print(printable(f"Warning: {about}{warning}"), file=sys.stderr)
