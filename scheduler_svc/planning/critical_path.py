"""What holds a plan up: how long each step waits once it is ready, and the chain that decides the end."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.check import CriticalPath, Transfer, Wait
from scheduler_svc.model.names import peer_of

After = Mapping[str, Sequence[str]]  # each step's predecessors


class _Run(Struct, gc=False):
    """All the bookings of one step."""

    resource: str
    is_storage: bool
    start: datetime
    end: datetime


def trace(
    bookings: Sequence[BookingView], transfers: Sequence[Transfer], after: After
) -> tuple[list[Wait], CriticalPath | None]:
    """The waits and the critical path.

    The path leads back from the step that ends last, each time to the predecessor whose output came last.
    A step without predecessors is ready when the plan's first step starts.
    """
    if not (runs := _runs(bookings, after)):
        return [], None
    arrivals = {(each.step, each.target): each.end for each in transfers}
    start = min(run.start for run in runs.values())
    awaited: dict[str, str] = {}
    ready: dict[str, datetime] = {}
    for name, run in runs.items():
        peer = peer_of(run.resource)
        inputs = {
            each: arrivals.get((each, peer), runs[each].end)
            for each in after[name]
            if each in runs and runs[each].start < run.start
        }
        awaited[name] = max(inputs, key=inputs.__getitem__, default="")
        ready[name] = min(run.start, inputs.get(awaited[name], start))
    path = [max(runs, key=lambda name: runs[name].end)]
    while awaited[path[-1]]:
        path.append(awaited[path[-1]])
    running = sum(_between(runs[name].start, runs[name].end) for name in path)
    waiting = sum(_between(ready[name], runs[name].start) for name in path)
    in_transfer = max(0, _between(start, runs[path[0]].end) - running - waiting)
    return (
        [
            Wait(step=name, start=ready[name], end=run.start)
            for name, run in runs.items()
            if ready[name] < run.start
        ],
        CriticalPath(steps=path[::-1], running_s=running, waiting_s=waiting, transfer_s=in_transfer),
    )


def _runs(bookings: Sequence[BookingView], after: After) -> dict[str, _Run]:
    """Storage may have the id of a step. Its bookings come after the step's, and are left out."""
    runs: dict[str, _Run] = {}
    for each in bookings:
        if each.step and each.step in after and each.end:
            is_storage = list(each.demand) == ["storage"]
            run = runs.setdefault(each.step, _Run(each.resource, is_storage, each.start, each.end))
            if (run.resource, run.is_storage) == (each.resource, is_storage):
                run.start, run.end = min(run.start, each.start), max(run.end, each.end)
    return runs


def _between(start: datetime, end: datetime) -> int:
    return int((end - start).total_seconds())
