"""What takes up Slurm's nodes besides bookings: jobs, other reservations, and what ours hold in excess.

A running or suspended job counts until its time limit, and Slurm takes no limit to be a year. A reservation
with `TIME_FLOAT` does not count.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from hashlib import blake2b
from itertools import count, islice, takewhile

from scheduler_svc.backends.enforcement.cluster import Busy, Reservation
from scheduler_svc.backends.slurm.layout import Layout, layout_as_held
from scheduler_svc.backends.slurm.state import Job, Node, Setup, SlurmReservation
from scheduler_svc.model.quantities import Amounts

REPEATS_FOR_S = 35 * 86_400
MOST_REPEATS = 48

_EVERY_DAY = range(7)
_REPEATS = {  # by flag: the step, and the days of the week
    "HOURLY": (timedelta(hours=1), _EVERY_DAY),
    "DAILY": (timedelta(days=1), _EVERY_DAY),
    "WEEKDAY": (timedelta(days=1), range(5)),
    "WEEKEND": (timedelta(days=1), range(5, 7)),
    "WEEKLY": (timedelta(weeks=1), _EVERY_DAY),
}

Shares = dict[str, dict[str, Amounts]]  # by job and node


def job_shares(jobs: list[Job], nodes: Mapping[str, Node]) -> Shares:
    """`squeue` gives only totals, so jobs that span nodes share what the others leave of a node's allocation.

    With 6 CPUs allocated, and 2 in a job that has only this node, a job that spans nodes has the other 4.
    """
    on_node: dict[str, list[Job]] = {}
    for job in jobs:
        for name in nodes.keys() & job.nodes:
            on_node.setdefault(name, []).append(job)
    shares: Shares = {job.id: {name: {} for name in job.nodes if name in nodes} for job in jobs}
    for name, here in on_node.items():
        for dimension, allocated in nodes[name].allocated.items():
            for job, share in _divided(allocated, dimension, sorted(here, key=lambda job: job.id)):
                shares[job.id][name][dimension] = share
    return shares


def _divided(left: int, dimension: str, jobs: list[Job]) -> Iterator[tuple[Job, int]]:
    weights = []
    for job in jobs:
        if dimension in job.amounts and len(job.nodes) == 1:
            yield job, (share := min(left, job.amounts[dimension]))
            left -= share
        else:
            hint = job.asked_gpus if dimension == "gpu" else 0
            weights.append((job, job.amounts.get(dimension, 0) / len(job.nodes) or hint))
    if not any(weight for _, weight in weights):  # a job that has a node to itself gets its GPUs unasked
        weights = [(job, 1) for job, _ in weights]
    for index, (job, weight) in enumerate(weights):
        share = round(left * weight / sum(each for _, each in weights[index:])) if weight else 0
        yield job, min(share, job.amounts.get(dimension, share))
        left -= share


def of_job(job: Job, shares: Shares, around: SlurmReservation | None, setup: Setup) -> Iterator[Busy]:
    """The reservation `around` it, if any, already counts for its cores, and for all of a whole node."""
    held = layout_as_held(around, setup) if around and "FLEX" not in around.flags else None
    for node, amounts in shares[job.id].items():
        if held and node in held.cores:
            reserved = _amounts(held, node, setup)
            amounts = {name: amount for name, amount in amounts.items() if name not in reserved}
        if any(amounts.values()):
            yield Busy(what=f"job {job.id}", node=node, end=job.end, amounts=amounts)


def of_foreign(held: SlurmReservation, setup: Setup) -> Iterator[Busy]:
    """A reservation that is not this peer's. Its name often holds a user's, so only a digest is shown."""
    layout = layout_as_held(held, setup)
    for start in _starts(held):
        digest = blake2b(f"{held.name}/{start}".encode(), digest_size=4).hexdigest()
        for node, cores in layout.cores.items():
            yield Busy(
                what=f"another reservation ({digest})",
                node=node,
                start=start,
                end=start + held.end - held.start,
                amounts=None if cores >= setup.nodes[node].cores else _amounts(layout, node, setup),
            )


def of_ours(
    booked: Reservation, held: Layout, jobs: list[Job], shares: Shares, setup: Setup
) -> Iterator[Busy]:
    """What the reservation holds beyond the booking, and what its jobs use beyond both."""
    taken = {node: Counter(_amounts(held, node, setup)) for node in held.cores}
    for node, amounts in taken.items():
        surplus = amounts - Counter(booked.nodes[node])
        del surplus["memory"]  # nobody else can use it without a core, and the booking may yet want it
        if surplus:
            what = f"the rest of reservation {booked.name}"
            yield Busy(what=what, node=node, start=booked.start, end=booked.end, amounts=dict(surplus))
        amounts |= Counter(booked.nodes[node])
    for job in sorted(jobs, key=lambda job: (-job.end, job.id)):
        for node, amounts in ((node, Counter(each)) for node, each in shares[job.id].items()):
            room = taken.get(node, Counter())
            if excess := amounts - room:
                yield Busy(
                    what=f"job {job.id}", node=node, end=min(job.end, booked.end), amounts=dict(excess)
                )
            taken[node] = room - amounts


def _amounts(layout: Layout, name: str, setup: Setup) -> Amounts:
    node = setup.nodes[name]
    if layout.cores[name] >= node.cores:
        return node.amounts
    return {"cpu": layout.cores[name] * node.threads * 1000} | ({"gpu": layout.gpus} if layout.gpus else {})


def _starts(held: SlurmReservation) -> list[int]:
    """Slurm lists only the next time of one that repeats. It repeats by the site's local time."""
    if "TIME_FLOAT" in held.flags:  # it stays ahead of the present, and never begins
        return []
    if not (flag := min(held.flags & _REPEATS.keys(), default=None)):
        return [held.start]
    step, days = _REPEATS[flag]
    first = datetime.fromtimestamp(held.start)  # noqa: DTZ006
    times = (first + step * index for index in count(1))
    later = (int(time.timestamp()) for time in times if time.weekday() in days)
    soon = takewhile(lambda start: start <= held.start + REPEATS_FOR_S, later)
    return [held.start, *islice(soon, MOST_REPEATS - 1)]


def meets(held: SlurmReservation, start: int, end: int) -> bool:
    return any(each < end and start < each + held.end - held.start for each in _starts(held))
