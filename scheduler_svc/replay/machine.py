"""One pool of cores, on which every job is a `when_possible` booking, under a virtual clock."""

from collections import deque
from collections.abc import Iterator
from heapq import heappop, heappush

from msgspec import Struct

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.feed import Delta
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning import moveup
from scheduler_svc.planning.fit import DemandProfile, earliest
from scheduler_svc.planning.planner import Planner
from scheduler_svc.replay.workload import Job

RESOURCE, INSTANCE, DIMENSION = "machine", "pool", "cores"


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
    """Each job as it starts. The jobs are in order of arrival, and none is wider than the machine."""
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
        self._starts: list[tuple[int, str]] = []  # a heap, in which a move leaves the former start behind
        self._planner = Planner()
        self._planner.apply(Delta(offers={RESOURCE: Offer(capacities={INSTANCE: {DIMENSION: cores}})}))
        self._pool = self._planner.instance(RESOURCE, INSTANCE)

    def next_event(self) -> int:
        return min(heap[0][0] if heap else FOREVER for heap in (self._ends, self._starts))

    def admit(self, key: str, job: Job) -> None:
        need = DemandProfile({DIMENSION: [(0, job.booked_s, job.cores)]})
        waiter = moveup.Waiter(key, job.cores * job.booked_s, job.booked_s, job.submit)
        promised = earliest(self._pool.room, need, job.submit)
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
            start = earliest(self._pool.room_without(turn.key), self.queue[turn.key].need, turn.since, latest)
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
