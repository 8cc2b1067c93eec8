"""A plan as a Gantt chart: its bars, and how they are drawn in a terminal."""

import re
import shutil
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from enum import Enum

from msgspec import Struct, structs

from scheduler_svc.cli.folding import spell_ids
from scheduler_svc.cli.output import encodable, local_zone, say
from scheduler_svc.grouping import grouped
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.check import CriticalPath, Transfer, Wait
from scheduler_svc.model.quantities import spell_number
from scheduler_svc.model.time import spell_length
from scheduler_svc.planning.critical_path import After, trace

WAIT = "."
_ROWS, _WIDEST = 30, 160
_DAY = 86_400
_TICKS_S = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, _DAY)


class Mark(Enum):
    """What a bar stands for, with its character in a terminal."""

    CRITICAL_PATH = "#"
    STEP = "="
    TRANSFER = ">"
    STORAGE = "-"

    @property
    def meaning(self) -> str:
        return self.name.lower().replace("_", " ")


class Bar(Struct, frozen=True):
    """It waits from `ready` to `start`. Times are in seconds."""

    mark: Mark
    name: str
    place: str
    ready: int
    start: int
    end: int


class Row(Struct, frozen=True):
    name: str
    bars: list[Bar]

    def label(self, width: int) -> str:
        """Within `width` cells. A long name loses its middle, as the steps of a loop differ at the end."""
        from rich.cells import cell_len, chop_cells

        name, count = encodable(self.name), f" ({len(self.bars)})" * (len(self.bars) > 1)
        if cell_len(name) > (room := width - len(count)):
            tail = chop_cells(name[::-1], room // 3)[0][::-1]
            name = f"{chop_cells(name, room - room // 3 - 2)[0]}..{tail}"
        return name + count


class Chart(Struct, frozen=True):
    bars: list[Bar]
    start: int
    end: int
    summary: str  # of the critical path, if the steps' order is known

    @property
    def length(self) -> int:
        return max(1, self.end - self.start)

    def rows(self, most: int) -> list[Row]:
        """Up to `most` rows, by start. The kinds of bar share them, and pass on those they do not need."""
        kinds = sorted(grouped(self.bars, lambda bar: bar.mark).values(), key=len)
        rows: list[Row] = []
        for done, bars in enumerate(kinds):
            rows += _folded(bars, (most - len(rows)) // (len(kinds) - done))
        return sorted(rows, key=lambda row: (row.bars[0].mark is Mark.STORAGE, row.bars[0].start))

    def ticks(self, most: int) -> list[tuple[int, str]]:
        """Round times in the user's zone, with labels of up to 11 characters."""
        least = self.length / most
        step = next((each for each in _TICKS_S if each >= least), -int(-least // _DAY) * _DAY)
        zone = local_zone()
        first, last = (datetime.fromtimestamp(each, zone) for each in (self.start, self.end))
        midnight = datetime(first.year, first.month, first.day, tzinfo=zone)
        passed = (first.hour * 3600 + first.minute * 60 + first.second) // step
        # Adding to a local time keeps ticks on round hours across a change of the clocks.
        times = {(midnight + timedelta(seconds=step * (passed + n))).timestamp() for n in range(most + 3)}
        clock = "%H:%M:%S" if step < 60 else "%H:%M" if first.date() == last.date() else "%a %H:%M"
        form = "%Y-%m-%d" if step >= _DAY else clock
        return [
            (int(time), datetime.fromtimestamp(time, UTC).astimezone(zone).strftime(form))
            for time in sorted(times)
            if self.start <= time <= self.end
        ]


def chart_of(bookings: Sequence[BookingView], transfers: Sequence[Transfer], after: After) -> Chart | None:
    """None unless it is a plan of named steps that end. Waits and a critical path need `after`."""
    if not bookings or any(not each.step or not each.end or each.occurrence for each in bookings):
        return None
    steps: dict[str, Bar] = {}
    storage = []
    parts = grouped(bookings, lambda each: (each.step, each.resource, list(each.demand) == ["storage"]))
    for own in parts.values():
        name, resource = own[0].step or "", own[0].resource
        start, end = min(_seconds(b.start) for b in own), max(_seconds(b.end or b.start) for b in own)
        bar = Bar(Mark.STEP, name, f"{resource} {spell_ids(b.instance for b in own)}", start, start, end)
        if name in steps or (name not in after if after else list(own[0].demand) == ["storage"]):
            storage.append(structs.replace(bar, mark=Mark.STORAGE))
        else:
            steps[name] = bar
    transfers = [each for each in transfers if each.step in steps]
    summary = _mark(steps, *trace(bookings, transfers, after))
    bars = sorted([*steps.values(), *map(_transfer_bar, transfers), *storage], key=lambda bar: bar.start)
    return Chart(bars, bars[0].start, max(bar.end for bar in bars), summary)


def _mark(steps: dict[str, Bar], waits: list[Wait], path: CriticalPath | None) -> str:
    """Give the steps their waits, mark the critical path, and say where its time goes."""
    if not path:
        return ""
    for wait in waits:
        steps[wait.step] = structs.replace(steps[wait.step], ready=_seconds(wait.start))
    for name in path.steps:
        steps[name] = structs.replace(steps[name], mark=Mark.CRITICAL_PATH)
    shares = {"running": path.running_s, "waiting": path.waiting_s, "in transfer": path.transfer_s}
    told = ", ".join(f"{spell_length(seconds)} {what}" for what, seconds in shares.items() if seconds)
    return f"Critical path: {len(path.steps)} of {len(steps)} steps, {told}."


def _transfer_bar(transfer: Transfer) -> Bar:
    size, start = spell_number("storage", transfer.bytes).removesuffix(" storage"), _seconds(transfer.start)
    place = f"{size} from {transfer.source} to {transfer.target}"
    return Bar(
        Mark.TRANSFER, f"{transfer.step} > {transfer.target}", place, start, start, _seconds(transfer.end)
    )


def _seconds(time: datetime) -> int:
    return int(time.timestamp())


def _folded(bars: list[Bar], most: int) -> list[Row]:
    """A row for each, or else for names that differ only in numbers, or else for neighbours in time."""
    if len(bars) <= most:
        return [Row(bar.name, [bar]) for bar in bars]
    alike = list(grouped(bars, _pattern).values())
    if len(alike) > most or len(alike) == 1:
        size = -(-len(bars) // most)
        alike = [bars[index : index + size] for index in range(0, len(bars), size)]
        return [Row(own[0].name + " etc." * (len(own) > 1), own) for own in alike]
    return [Row(_pattern(own[0]) if len(own) > 1 else own[0].name, own) for own in alike]


def _pattern(bar: Bar) -> str:
    return re.sub(r"\d+", "*", bar.name)


def show_chart(chart: Chart | None) -> None:
    """In plain ASCII, as wide as the terminal. A single step needs no chart."""
    if not chart or sum(bar.mark is not Mark.STORAGE for bar in chart.bars) < 2:
        return
    from rich.cells import cell_len, set_cell_size

    width, rows = min(_WIDEST, max(48, shutil.get_terminal_size().columns)), chart.rows(_ROWS)
    labels = [row.label(width // 3) for row in rows]
    indent = max(map(cell_len, labels))
    cells = width - indent - 3
    say()
    say(" " * (indent + 2) + _axis(chart, cells))
    lines = [_line(chart, row, cells) for row in rows]
    for label, line in zip(labels, lines, strict=True):
        say(f"{set_cell_size(label, indent)} |{line}|")
    meanings = {mark.value: mark.meaning for mark in Mark} | {WAIT: "wait"}
    say("   ".join(f"{sign} {meaning}" for sign, meaning in meanings.items() if sign in "".join(lines)))
    if chart.summary:
        say(chart.summary)
    say()


def _axis(chart: Chart, cells: int) -> str:
    line = ""
    for time, label in chart.ticks(max(2, cells // 11)):
        column = (time - chart.start) * cells // chart.length
        if len(line) <= column <= cells - len(label):
            line = f"{line:<{column}}|{label} "
    return line.rstrip()


def _line(chart: Chart, row: Row, cells: int) -> str:
    """A bar takes one cell at least, so that none is missed."""

    def column(time: int) -> int:
        return (time - chart.start) * cells // chart.length

    line = [" "] * cells
    for bar in row.bars:
        line[column(bar.ready) : column(bar.start)] = WAIT * (column(bar.start) - column(bar.ready))
    for bar in row.bars:
        first = min(column(bar.start), cells - 1)
        count = max(1, column(bar.end) - first)
        line[first : first + count] = bar.mark.value * count
    return "".join(line)
