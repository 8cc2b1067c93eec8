"""A replay as a picture: cores in use and the queue over time, and the waits beside those promised."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from scheduler_svc.replay.machine import Run, Summary

BINS = 200
_UNITS = {"days": 86_400, "hours": 3_600, "minutes": 60}
_WAIT_TICKS = {"0": 0, "1 min": 60, "10 min": 600, "1 h": 3_600, "6 h": 21_600, "1 d": 86_400, "7 d": 604_800}


def save_plot(path: Path, title: str, summary: Summary, runs: list[Run]) -> None:
    figure = Figure(figsize=(10, 8), dpi=120, layout="constrained")
    figure.suptitle(f"{title}: {summary.jobs:,} jobs on {summary.cores:,} cores", parse_math=False)
    use, queue, waits = figure.subplots(3)
    _draw_load(use, queue, summary, runs)
    _draw_waits(waits, runs)
    figure.savefig(path)


def mean_levels(pieces: list[tuple[int, int, int]], edges: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean sum of the pieces (start, end, amount) between each two edges."""
    starts, ends, amounts = np.array(pieces, np.float64).T
    areas = [(amounts * (edge.clip(starts, ends) - starts)).sum() for edge in edges]
    return np.diff(areas) / np.diff(edges)


def _draw_load(use: Axes, queue: Axes, summary: Summary, runs: list[Run]) -> None:
    unit, unit_s = next((each for each in _UNITS.items() if summary.span_s >= 3 * each[1]), ("seconds", 1))
    offsets = np.linspace(0, summary.span_s, BINS + 1)
    edges = offsets + min(run.job.submit for run in runs)
    running = mean_levels([(run.start, run.end, run.job.cores) for run in runs], edges)
    waiting = mean_levels([(run.job.submit, run.start, 1) for run in runs], edges)

    use.stairs(running, offsets / unit_s, fill=True)
    use.axhline(summary.utilisation * summary.cores, color="black", linestyle="--", linewidth=1)
    use.set(title=f"Utilisation: {summary.utilisation:.1%}", ylabel="Cores in use", ylim=(0, summary.cores))
    queue.stairs(waiting, offsets / unit_s, fill=True, color="tab:orange")
    queue.set(title="Queue", ylabel="Jobs waiting", ylim=(0, max(1, waiting.max() * 1.05)))
    for axes in (use, queue):
        axes.set(xlabel=f"{unit.capitalize()} since the first arrival", xlim=(0, summary.span_s / unit_s))


def _draw_waits(axes: Axes, runs: list[Run]) -> None:
    promised = [run.promised - run.job.submit for run in runs]
    axes.ecdf([run.wait_s for run in runs], label="Actual")
    axes.ecdf(promised, label="Promised on arrival", linestyle="--")
    axes.set_xscale("symlog", linthresh=60, linscale=0.5)
    axes.set_xticks(list(_WAIT_TICKS.values()), list(_WAIT_TICKS))
    axes.set(
        title="Waits", xlabel="Wait", ylabel="Jobs started", xlim=(0, max(60, *promised)), ylim=(0, 1.02)
    )
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
