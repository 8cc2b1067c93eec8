"""`replay`: what waits and utilisation a job trace would get."""

import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from scheduler_svc.cli.output import errors_as_json, print_json, printable, say
from scheduler_svc.importers.documents import errors_in
from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.scheduling import MoveUpRule
from scheduler_svc.replay.workload import LARGEST, Tally, Workload, read_trace, workload

if TYPE_CHECKING:
    from scheduler_svc.replay.machine import Run, Summary

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def replay(
    file: Annotated[Path, Argument(metavar="FILE", help="A Standard Workload Format trace, plain or gzip.")],
    cores: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            max=LARGEST,
            help="The machine's size. Default: the header's MaxProcs, else MaxNodes.",
        ),
    ] = None,
    nodes: Annotated[
        int,
        Option(metavar="N", min=1, max=limits.INSTANCES, help="Split the cores into this many equal nodes."),
    ] = 1,
    move_up: Annotated[MoveUpRule, Option(help="How waiting jobs move up.")] = MoveUpRule.EAGER,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Save a plot: .png, .svg or .pdf.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Run a job trace through the planner on a virtual clock.

    The trace is in UTF-8 or UTF-16. Each row needs 18 fields, or as many more as all the others have.
    Decimals are rounded up, and a negative number means unknown. A malformed row stops the replay.

    A row is skipped if it is one stretch of a checkpointed job (status 2 to 4), lacks its submit time, run
    time or processors, ran for 0 s, or is wider than the machine. A job with no requested time books exactly
    its run time, which few real users could. One that ran past its request ends with its booking. Rows that
    are out of order are sorted.

    With --nodes, a job that fits on one node shares the fullest that has room, and a wider job takes whole
    nodes. Utilisation counts only the cores that it asked for.

    Response is wait plus run time. Bounded slowdown is response over run time, where the run time counts as
    at least 10 s and the result as at least 1. --plot needs the extra `plot`.
    """
    from scheduler_svc.replay.machine import runs, summarise

    with errors_as_json(as_json):
        if plot:
            _check_plot(plot)
        with errors_in(file):
            load = _read_workload(file, cores)
        if load.cores % nodes:
            raise Invalid(f"{load.cores} cores do not make {nodes} equal nodes. Change --nodes or --cores")
        started = list(_with_progress(runs(load.jobs, load.cores, nodes, move_up), len(load.jobs)))
    summary = summarise(load, started)
    show: Callable[[Summary], None] = print_json if as_json else _print_summary
    show(summary)
    if plot:
        from scheduler_svc.replay.plot import save_plot

        try:
            save_plot(plot, printable(file.name), summary, started)
        except OSError as error:
            raise Invalid(f"Cannot write {plot}: {error.strerror}") from None


def _check_plot(plot: Path) -> None:
    """A replay can take minutes, so find out first what would keep its plot from being saved."""
    if plot.suffix.lower() not in PLOT_SUFFIXES:
        raise BadParameter(f"The name must end in one of {', '.join(PLOT_SUFFIXES)}", param_hint="--plot")
    if not plot.parent.is_dir():
        raise BadParameter(f"There is no folder {plot.parent}", param_hint="--plot")
    if not find_spec("matplotlib"):
        raise Invalid("--plot needs matplotlib. Install the extra `plot`, or run: pip install matplotlib")


def _read_workload(file: Path, cores: int | None) -> Workload:
    trace = read_trace(file)
    if not (cores := cores or trace.cores):
        raise Invalid("Its header has no positive whole number for MaxProcs or MaxNodes. Give --cores")
    load = workload(trace.rows, cores)
    if not load.jobs:
        reasons = "; ".join(_spell_tally(*each) for each in load.skipped.items())
        raise Invalid(f"No row can be replayed with --cores {cores}. Skipped: {reasons}")
    return load


def _with_progress(runs: "Iterator[Run]", total: int) -> "Iterator[Run]":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    if not sys.stderr.isatty():
        yield from runs
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        yield from progress.track(runs, total, description="Replaying")


def _print_summary(summary: "Summary") -> None:
    figures = {
        "Jobs": f"{summary.jobs:,} over {summary.span_s / 86_400:,.1f} days",
        "Cores": f"{summary.cores:,}",
        "Utilisation": f"{summary.utilisation:.1%}",
        "Mean response": f"{summary.mean_response_s:,.0f} s",
        "Mean bounded slowdown": f"{summary.mean_bounded_slowdown:,.2f}",
        "Mean wait": f"{summary.mean_wait_s:,.0f} s (promised: {summary.mean_promised_wait_s:,.0f} s)",
        "Median wait": f"{summary.median_wait_s:,} s",
        "95th percentile wait": f"{summary.p95_wait_s:,} s",
        "Longest wait": f"{summary.max_wait_s:,} s",
        "Earlier than promised": f"{summary.early_starts:,}",
        "Later than promised": f"{summary.late_starts:,}",
    }
    skipped = [("Skipped", _spell_tally(*each)) for each in summary.skipped.items()]
    adjusted = [("Adjusted", _spell_tally(*each)) for each in summary.adjusted.items()]
    for name, figure in (*figures.items(), *skipped, *adjusted):
        say(f"{name:<23}{figure}")


def _spell_tally(reason: str, tally: Tally) -> str:
    plural = "s" if tally.rows > 1 else ""
    lines = ", ".join(map(str, tally.first_lines)) + (", ..." if tally.rows > len(tally.first_lines) else "")
    return f"{reason.replace('_', ' ')}: {tally.rows:,} row{plural} (line{plural} {lines})"
