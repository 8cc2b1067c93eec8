"""Runs jobs as `when_possible` bookings on one pool of cores under a virtual clock, and sums them up."""

from collections import deque
from collections.abc import Iterator
from heapq import heappop, heappush
from statistics import fmean

import numpy as np
from msgspec import Struct

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.feed import Delta
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning import moveup
from scheduler_svc.planning.fit import DemandProfile, earliest
from scheduler_svc.planning.planner import Planner
from scheduler_svc.replay.workload import Adjustment, Job, Skip, Tally, Workload

RESOURCE, INSTANCE, DIMENSION = "machine", "pool", "cores"

SLOWDOWN_BOUND_S = 10


class Run(Struct, frozen=True, kw_only=True, gc=False):
    job: Job
    promised: int  # the start that it was given on arrival
    start: int  # the clock when it started

    @property
    def end(self) -> int:
        return self.start + self.job.run_s

    @property
    def wait_s(self) -> int:
        return self.start - self.job.submit


class _Queued(Struct, frozen=True):
    job: Job
    need: DemandProfile
    waiter: moveup.Waiter
    promised: int


def runs(jobs: list[Job], cores: int) -> Iterator[Run]:
    """Yield each job as it starts. `jobs` must be in order of arrival, and each must fit the machine."""
    machine = _Machine(cores)
    # Keys break ties in the move-up order, so they sort as the jobs arrived.
    arrivals = deque((f"{number:012}", job) for number, job in enumerate(jobs))
    while arrivals or machine.queue:
        now = min(machine.next_event(), arrivals[0][1].submit if arrivals else FOREVER)
        if machine.release_ended(now):
            machine.move_up(now)
        while arrivals and arrivals[0][1].submit == now:
            machine.admit(*arrivals.popleft())
        yield from machine.start_due(now)


class _Machine:
    def __init__(self, cores: int) -> None:
        self.queue: dict[str, _Queued] = {}
        self._ends: list[tuple[int, str]] = []  # a heap
        self._starts: list[tuple[int, str]] = []  # a heap; a moved job's old entry stays in it
        self._planner = Planner()
        self._planner.apply(Delta(offers={RESOURCE: Offer(capacities={INSTANCE: {DIMENSION: cores}})}))
        self._pool = self._planner.instance(RESOURCE, INSTANCE)

    def next_event(self) -> int:
        return min(heap[0][0] if heap else FOREVER for heap in (self._ends, self._starts))

    def admit(self, key: str, job: Job) -> None:
        need = DemandProfile({DIMENSION: [(0, job.booked_s, job.cores)]})
        waiter = moveup.Waiter(key, job.cores * job.booked_s, job.booked_s, job.submit)
        promised = earliest(self._pool.free, need, job.submit)
        self.queue[key] = _Queued(job, need, waiter, promised)
        self._book(key, promised)

    def release_ended(self, now: int) -> bool:
        """Whether any job gave back time that it had booked."""
        freed = False
        while self._ends and self._ends[0][0] <= now:
            _, key = heappop(self._ends)
            freed |= self._planner.bookings[key].end > now
            self._planner.apply(Delta(bookings={key: None}))
        return freed

    def move_up(self, now: int) -> None:
        for turn in moveup.moves([queued.waiter for queued in self.queue.values()], now):
            latest = self._planner.bookings[turn.key].start - 1
            start = earliest(self._pool.free_for(turn.key), self.queue[turn.key].need, turn.since, latest)
            if start != FOREVER:
                self._book(turn.key, start)

    def start_due(self, now: int) -> Iterator[Run]:
        while self._starts and self._starts[0][0] <= now:
            _, key = heappop(self._starts)
            if key in self.queue and self._planner.bookings[key].start <= now:
                queued = self.queue.pop(key)
                run = Run(job=queued.job, promised=queued.promised, start=now)
                heappush(self._ends, (run.end, key))
                yield run

    def _book(self, key: str, start: int) -> None:
        job = self.queue[key].job
        booking = Booking(
            id=key,
            group=key,
            resource_id=RESOURCE,
            instance=INSTANCE,
            start=start,
            end=start + job.booked_s,
            demand={DIMENSION: job.cores},
        )
        self._planner.apply(Delta(bookings={key: booking}))
        heappush(self._starts, (start, key))


class Summary(Struct, frozen=True, kw_only=True):
    jobs: int
    cores: int
    span_s: int  # from the first arrival to the last end
    utilisation: float
    mean_response_s: float
    mean_bounded_slowdown: float
    mean_wait_s: float
    median_wait_s: int
    p95_wait_s: int
    max_wait_s: int
    mean_promised_wait_s: float
    early_starts: int
    late_starts: int
    skipped_rows: int
    skipped: dict[Skip, Tally]
    adjusted: dict[Adjustment, Tally]


def summarise(workload: Workload, runs: list[Run]) -> Summary:
    waits = [run.wait_s for run in runs]
    median, p95 = np.percentile(waits, [50, 95], method="inverted_cdf")
    span_s = max(run.end for run in runs) - min(run.job.submit for run in runs)
    return Summary(
        jobs=len(runs),
        cores=workload.cores,
        span_s=span_s,
        utilisation=sum(run.job.cores * run.job.run_s for run in runs) / (workload.cores * span_s),
        mean_response_s=fmean(run.wait_s + run.job.run_s for run in runs),
        mean_bounded_slowdown=fmean(map(_bounded_slowdown, runs)),
        mean_wait_s=fmean(waits),
        median_wait_s=int(median),
        p95_wait_s=int(p95),
        max_wait_s=max(waits),
        mean_promised_wait_s=fmean(run.promised - run.job.submit for run in runs),
        early_starts=sum(run.start < run.promised for run in runs),
        late_starts=sum(run.start > run.promised for run in runs),
        skipped_rows=sum(tally.rows for tally in workload.skipped.values()),
        skipped=workload.skipped,
        adjusted=workload.adjusted,
    )


def _bounded_slowdown(run: Run) -> float:
    return max(1, (run.wait_s + run.job.run_s) / max(run.job.run_s, SLOWDOWN_BOUND_S))
