"""A Gantt chart as an SVG file. It is built as a tree, so users' names can only be text."""

from pathlib import Path
from typing import Annotated
from xml.etree.ElementTree import Element, SubElement, tostring

from typer import Option

from scheduler_svc.cli.gantt import Bar, Chart, Mark
from scheduler_svc.cli.output import print_warnings, window
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.time import spell_length, to_time

Svg = Annotated[Path | None, Option(metavar="FILE", help="Save the plan as a Gantt chart in SVG.")]

_ROWS = 60
_WIDTH, _LEFT, _PLOT, _TOP = 1200, 290, 860, 110
_ROW, _TALLEST, _GAP = 14, 90, 6
_WAIT = "#c9ced6"
_COLOURS = {
    Mark.CRITICAL_PATH: "#b3400a",
    Mark.STEP: "#5b9bd5",
    Mark.TRANSFER: "#6a3d9a",
    Mark.STORAGE: "#9ccfa8",
}


def save_chart(chart: Chart | None, path: Path | None) -> None:
    if path and not chart:
        print_warnings([f"{path} is not written, as there is no plan of timed steps to draw"])
    elif path and chart:
        try:
            path.write_bytes(tostring(_drawn(chart), encoding="utf-8", xml_declaration=True))
        except OSError as error:
            raise Invalid(f"Cannot write {path}: {error.strerror}") from None


def _drawn(chart: Chart) -> Element:
    """Every bar is drawn. Those that share a row are thin, and lie one below the other."""
    rows = chart.rows(_ROWS)
    heights = [min(_TALLEST, _ROW + 2 * (len(row.bars) - 1)) for row in rows]
    bottom = _TOP + sum(heights) + _GAP * len(rows)
    size = {"width": str(_WIDTH), "height": str(bottom + 20), "viewBox": f"0 0 {_WIDTH} {bottom + 20}"}
    font = {"font-family": "sans-serif", "font-size": "12"}
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", **size, **font})
    _add(svg, "rect", width="100%", height="100%", fill="white")
    _add_heading(svg, chart)
    for time, label in chart.ticks(10):
        x = _x(chart, time)
        _add(svg, "line", x1=x, x2=x, y1=_TOP - 10, y2=bottom, stroke="#e6e8ec")
        _add(svg, "text", label, x=x, y=_TOP - 15, text_anchor="middle", fill="#555")
    top = _TOP
    for row, height in zip(rows, heights, strict=True):
        _add(svg, "text", row.label(36), x=_LEFT - 10, y=top + height / 2 + 4, text_anchor="end")
        thickness = max(2, height / len(row.bars))
        for index, bar in enumerate(row.bars):
            y = top + (height - thickness) * index / max(1, len(row.bars) - 1)
            _add_bar(svg, chart, bar, y, thickness)
        top += height + _GAP
    return svg


def _add_heading(svg: Element, chart: Chart) -> None:
    _add(svg, "text", window(to_time(chart.start), to_time(chart.end)), x=20, y=26, font_size=16)
    _add(svg, "text", chart.summary, x=20, y=46)
    marks = {bar.mark for bar in chart.bars}
    legend = {mark.meaning: colour for mark, colour in _COLOURS.items() if mark in marks}
    if any(bar.ready < bar.start for bar in chart.bars):
        legend["wait"] = _WAIT
    for index, (meaning, colour) in enumerate(legend.items()):
        _add(svg, "rect", x=20 + 120 * index, y=58, width=18, height=10, fill=colour)
        _add(svg, "text", meaning, x=44 + 120 * index, y=67)


def _add_bar(svg: Element, chart: Chart, bar: Bar, y: float, height: float) -> None:
    ready, start, end = (_x(chart, time) for time in (bar.ready, bar.start, bar.end))
    told = f"{bar.name}: {bar.place}, {window(to_time(bar.start), to_time(bar.end))}"
    if bar.ready < bar.start:
        _add(svg, "rect", x=ready, y=y + height / 3, width=start - ready, height=height / 3, fill=_WAIT)
        told += f", after a wait of {spell_length(bar.start - bar.ready)}"
    box = _add(svg, "rect", x=start, y=y, width=max(2, end - start), height=height, fill=_COLOURS[bar.mark])
    _add(box, "title", told)


def _x(chart: Chart, time: int) -> float:
    return _LEFT + _PLOT * (time - chart.start) / chart.length


def _add(parent: Element, tag: str, text: str = "", **attributes: str | float) -> Element:
    """Characters that XML cannot hold, such as controls, are written as their escapes."""
    spelled = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{value:g}"
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, spelled)
    element.text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return element
