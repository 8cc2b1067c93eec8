"""Runs jobs as `when_possible` bookings on a pool of cores or on nodes, under a virtual clock.

Within one second, ends come first, then moves, arrivals and starts. Under `eager`, each early end offers each
waiter one move, whereas the service repeats its rounds until nobody moves. Under `near`, rounds repeat as
they do in the service.

The running time grows with the queue. On a machine that is far too small, it grows at least with the square
of the number of jobs.
"""

from collections import deque
from collections.abc import Iterator
from heapq import heappop, heappush
from statistics import fmean

import numpy as np
from msgspec import Struct

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.feed import Delta
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.scheduling import MoveUpRule
from scheduler_svc.model.selector import Selector
from scheduler_svc.model.time import FOREVER, LATEST, spell_time
from scheduler_svc.planning import moveup
from scheduler_svc.planning.fit import earliest
from scheduler_svc.planning.graph import Target
from scheduler_svc.planning.plan import Part, Plan, PlannedBooking, Plans
from scheduler_svc.planning.planner import Planner
from scheduler_svc.planning.query import Query, ResourceSnapshot, Snapshot
from scheduler_svc.planning.search import Search
from scheduler_svc.replay.workload import Adjustment, Job, Skip, Tally, Workload

PEER, RESOURCE_ID, DIMENSION = "replay", "machine", "cores"
RESOURCE = f"{PEER}/{RESOURCE_ID}"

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


class _Queued(Struct):
    job: Job
    waiter: moveup.Waiter
    plans: Plans
    need: moveup.Need
    start: int
    promised: int


def runs(jobs: list[Job], cores: int, nodes: int = 1, rule: MoveUpRule = MoveUpRule.EAGER) -> Iterator[Run]:
    """Yield each job as it starts. `jobs` must be in order of arrival, and each must fit the machine."""
    machine = _Machine(cores, nodes, rule)
    # Keys break ties in the move-up order, so they sort as the jobs arrived.
    arrivals = deque((f"{number:012}", job) for number, job in enumerate(jobs))
    while arrivals or machine.queue:
        now = min(machine.next_event(), arrivals[0][1].submit if arrivals else FOREVER)
        if machine.release_ended(now) or now >= machine.near_at:
            machine.move_up(now)
        while arrivals and arrivals[0][1].submit == now:
            machine.admit(*arrivals.popleft())
        yield from machine.start_due(now)


class _Machine:
    """The simulated machine and its queue. A pool of cores is treated as one large node."""

    def __init__(self, cores: int, nodes: int, rule: MoveUpRule) -> None:
        self.queue: dict[str, _Queued] = {}
        self.near_at = FOREVER  # when an opening that was too far away comes near
        self._rule = rule
        self._node = {DIMENSION: cores // nodes}
        self._ends: list[tuple[int, str]] = []  # a heap
        self._starts: list[tuple[int, str]] = []  # a heap; a moved job's old entry stays in it
        self._booked: dict[str, list[str]] = {}  # the ids of each job's bookings
        self._planner = Planner()
        offer = Offer(capacities={f"n{number}": self._node for number in range(nodes)}, pack=True)
        self._planner.apply(Delta(offers={RESOURCE_ID: offer}))
        self._nodes = list(self._planner.offered[RESOURCE_ID].values())

    def next_event(self) -> int:
        return min(self.near_at, *(heap[0][0] if heap else FOREVER for heap in (self._ends, self._starts)))

    def admit(self, key: str, job: Job) -> None:
        """A job that fits on one node shares it. A wider one takes whole nodes."""
        nodes, cores = -(-job.cores // self._node[DIMENSION]), min(job.cores, self._node[DIMENSION])
        target = Target(RESOURCE, Selector(nodes=nodes), nodes)
        plans = Plans(Plan([Part(target, 0, job.booked_s, {DIMENSION: cores})]))
        bookings = self._place(key, plans, job.submit, known_to_fit=False)
        waiter = moveup.Waiter(key, nodes * cores * job.booked_s, job.booked_s, job.submit)
        start = bookings[0].start
        self.queue[key] = _Queued(job, waiter, plans, self._book(key, bookings), start, promised=start)

    def release_ended(self, now: int) -> bool:
        """Release the jobs that have ended. Returns whether any gave back time that it had booked."""
        freed = False
        while self._ends and self._ends[0][0] <= now:
            ids = self._booked.pop(heappop(self._ends)[1])
            freed |= self._planner.bookings[ids[0]].end > now
            self._planner.apply(Delta(bookings=dict.fromkeys(ids)))
        return freed

    def move_up(self, now: int) -> None:
        """Under `eager`, run one round. Under `near`, repeat until nobody moves."""
        while self._round(now) and self._rule == MoveUpRule.NEAR:
            pass

    def start_due(self, now: int) -> Iterator[Run]:
        while self._starts and self._starts[0][0] <= now:
            _, key = heappop(self._starts)
            if key in self.queue and self.queue[key].start <= now:
                queued = self.queue.pop(key)
                run = Run(job=queued.job, promised=queued.promised, start=now)
                heappush(self._ends, (run.end, key))
                yield run

    def _round(self, now: int) -> bool:
        """Offer each waiter a move, and return whether any has moved."""
        openings, moved, self.near_at = moveup.Openings(self._planner, now), False, FOREVER
        for move in moveup.moves([queued.waiter for queued in self.queue.values()], now, self._rule):
            queued = self.queue[move.key]
            if (opening := openings.earliest(queued.need, move.since, queued.start)) <= move.until:
                bookings = self._place(move.key, queued.plans, opening, known_to_fit=True)
                queued.need, queued.start, moved = self._book(move.key, bookings), opening, True
            elif opening < FOREVER:
                self.near_at = min(self.near_at, opening - moveup.NEAR_S)
        return moved

    def _place(self, key: str, plans: Plans, since: int, *, known_to_fit: bool) -> list[PlannedBooking]:
        """Plan it at the earliest fit. A pool has no instance to choose, so it needs no search."""
        if len(self._nodes) == 1:
            (target,), (pool,), plan = plans.targets, self._nodes, plans.shortest
            if not known_to_fit:
                since = earliest(pool.free, plan.demand(target, self._node), since)
            return plan.bookings({target: [(pool.instance, self._node, 1)]}, since)
        resource = ResourceSnapshot(self._planner.fleets[RESOURCE_ID], self._planner.instances(RESOURCE_ID))
        query = Query(plans=plans, now=since, project="", start=since, group=key, when_possible=True)
        fit = Search(Snapshot(peer_id=PEER, resources={RESOURCE: resource}), query, lambda: None).run()
        if not fit.bookings:
            raise Invalid(f"On nodes, a replay must end by {spell_time(LATEST)}, counted from 1970")
        return fit.bookings

    def _book(self, key: str, planned: list[PlannedBooking]) -> moveup.Need:
        bookings: dict[str, Booking | None] = {
            f"{key}-{each.number}": Booking(
                id=f"{key}-{each.number}",
                group=key,
                resource_id=RESOURCE_ID,
                instance=each.instance,
                start=each.start,
                end=each.end,
                demand=each.demand,
            )
            for each in planned
        }
        self._booked[key] = list(bookings)  # the same ids as before a move
        self._planner.apply(Delta(bookings=bookings))
        heappush(self._starts, (planned[0].start, key))
        return moveup.Need(key, planned, {each.instance for each in planned}, pinned=False)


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
