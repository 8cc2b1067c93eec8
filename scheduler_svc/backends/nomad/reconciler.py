"""One round on Nomad: list our jobs, compare them with the ledger, and mend the difference.

A round keeps nothing that it needs for the next, so it may be cut short anywhere. The ledger is read after
the list, and a job is submitted only after its record is stored, so a listed job without one is a leftover.
"""

from collections.abc import Iterable
from itertools import zip_longest
from random import Random

import structlog
from msgspec import structs

from scheduler_svc.backends.nomad.backoff import Backoff, BackoffKey, backoff_key
from scheduler_svc.backends.nomad.booking_index import BookingIndex, Lookahead
from scheduler_svc.backends.nomad.client import Down, Nomad, Rejected, for_each
from scheduler_svc.backends.nomad.jobs import Job, JobKind, JobPhase, list_jobs, probe
from scheduler_svc.backends.nomad.pools import Pools
from scheduler_svc.backends.nomad.provisioners import Workers
from scheduler_svc.backends.nomad.recovery import recover
from scheduler_svc.backends.nomad.runners import Claims, serve_bookings
from scheduler_svc.backends.nomad.specs import RoundPlan, Submit, Template
from scheduler_svc.background import Background, Chore
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.ledger.records.nomad import StoredEnvironment, StoredProvisioner, StoredRunner
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.state import Change
from scheduler_svc.model.runtime import NomadState
from scheduler_svc.model.time import FOREVER
from scheduler_svc.settings import Settings

FAST_ROUNDS_S = 10  # after an order, for how long rounds follow each other closely while jobs start or stop
MOST_SUBMITS = 100  # in one round, so that a large target does not hold up what comes after it

log = structlog.get_logger()


class Reconciler:
    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        lease: Lease,
        nomad: Nomad,
        template: Template,
        index: BookingIndex,
        random: Random,
    ) -> None:
        self.state = NomadState.UNKNOWN
        self.due: float = 0  # when a round is wanted ahead of the regular one
        self._ledger = ledger
        self._lease = lease
        self._nomad = nomad
        self._backoff = Backoff(nomad, settings.nomad_pending_s, ledger.clock, random)
        self._workers = Workers(settings, ledger, index, self._backoff)
        self._pools = Pools(settings, ledger, template, self._backoff, random)
        self._last_write = 0.0

    async def run(self) -> None:
        """A replica that does not lead only learns Nomad's state."""
        self.due = FOREVER
        try:
            if self._lease.held:
                await self._round()
            else:
                self._backoff.expect(RoundPlan())
                await probe(self._nomad, self._ledger.peer_id)
        except Down as down:
            if self.state is not down.state:
                log.warning("Nomad cannot be used", cause=down.detail)
            self.state = down.state
        else:
            if self.state is not NomadState.OK:
                log.info("Nomad answers")
            self.state = NomadState.OK

    async def stop_workers(self, provisioners: set[str]) -> None:
        workers = (await list_jobs(self._nomad, self._ledger.peer_id)).of(JobKind.WORKER)
        await for_each([job for job in workers if job.owner in provisioners and job.active], self._remove)

    async def _round(self) -> None:
        ledger, began = self._ledger, self._ledger.clock()
        listing = await list_jobs(self._nomad, ledger.peer_id)
        healthy = await self._backoff.review(listing)
        # A replica that has lost the lease meanwhile would take the new leader's jobs for vanished.
        if not self._lease.held:
            return
        await ledger.execute(lambda tx: recover(tx, ledger.epoch, listing))

        plan = RoundPlan()
        await self._pools.plan(listing, healthy, plan)
        await self._workers.plan(listing, healthy, plan)
        self._backoff.expect(plan)

        staying = {job.id for job in (*plan.keep, *plan.spare)}
        going = [job for job in listing.jobs.values() if job.id not in staying]
        submits = _round_robin(each for each in plan.submit if not self._backoff.waiting(each))[:MOST_SUBMITS]
        await for_each([job for job in going if job.phase is not JobPhase.STOPPING], self._remove)
        await for_each(submits, self._submit)

        unsettled = going or submits or any(job.phase is JobPhase.PENDING for job in plan.keep)
        hurry = unsettled and ledger.clock() < self._last_write + FAST_ROUNDS_S
        self.due = 0 if hurry else self._backoff.next_retry(after=began)

    async def _remove(self, job: Job) -> None:
        if not self._lease.held:
            return
        try:
            await self._nomad.stop(
                job.id, purge=job.phase is JobPhase.STOPPED or job.kind is JobKind.TEMPLATE
            )
        except Rejected:
            log.warning("Nomad refused to stop a job", job=job.id)
        else:
            self._last_write = self._ledger.clock()

    async def _submit(self, order: Submit) -> None:
        spec, job = order.spec, order.job
        if not self._lease.held or self._backoff.waiting(order):
            return
        self._last_write = self._ledger.clock()
        try:
            await (self._nomad.register(job) if order.replacing else self._nomad.create(job))
        except Rejected as no:
            self._backoff.fail(backoff_key(spec), job["ID"], "was refused", no.text, for_good=no.invalid)
        else:
            if not job["ParameterizedJob"]:
                self._backoff.submitted(job["ID"], spec)


def _round_robin(submits: Iterable[Submit]) -> list[Submit]:
    """One of each spec at a time, so that a large one does not take the whole round."""
    queues: dict[BackoffKey, list[Submit]] = {}
    for each in submits:
        queues.setdefault(backoff_key(each.spec), []).append(each)
    return [each for turn in zip_longest(*queues.values()) for each in turn if each]


ROUND_EVERY_S = 5
LEDGER_CHECK_EVERY_S = 0.25


class Triggers:
    """Looking needs only the ledger and has a task of its own, so a slow Nomad does not hold it up."""

    def __init__(
        self,
        ledger: Ledger,
        lease: Lease,
        background: Background,
        index: BookingIndex,
        claims: Claims,
        reconciler: Reconciler,
        random: Random,
    ) -> None:
        self.chores = [
            Chore("nomad-look", LEDGER_CHECK_EVERY_S, self._tick),
            Chore("nomad", ROUND_EVERY_S, self._regular),
        ]
        self._ledger = ledger
        self._lease = lease
        self._background = background
        self._index = index
        self._claims = claims
        self._reconciler = reconciler
        self._random = random
        self._targets: dict[str, int] = {}
        self._served: Lookahead | None = None  # the bookings whose runners are as they should be
        ledger.listeners.append(self._on_commit)

    def _on_commit(self, commit: Commit) -> None:
        self._index.follow(commit)
        if commit.full or any(map(_alters_jobs, commit.changes)):
            self._served = None
            self._wake_round()
        elif not any(isinstance(change.new or change.old, OwnedBookings) for change in commit.changes):
            return
        self._wake_ledger_check()

    async def _regular(self) -> None:
        self._background.wake("nomad-round", self._reconciler.run)

    async def _tick(self) -> None:
        self._wake_ledger_check()
        if self._reconciler.due <= self._ledger.clock():
            self._background.start("nomad-round", self._reconciler.run)

    def _wake_round(self) -> None:
        if self._lease.held:
            self._background.wake("nomad-round", self._reconciler.run)

    def _wake_ledger_check(self) -> None:
        if self._lease.held and self._ledger.healthy:
            self._background.wake("nomad-bookings", self._check_ledger)

    async def _check_ledger(self) -> None:
        ledger, index = self._ledger, self._index
        targets = {name: index.target(each) for name, each in ledger.state.provisioners.items()}
        if targets != self._targets:
            self._targets = targets
            self._wake_round()
        if (under_way := index.with_environments()) is not self._served:
            self._served, keys = under_way, index.keys_to_serve()
            try:
                await ledger.execute(lambda tx: serve_bookings(tx, keys, ledger.epoch, self._random))
            except Exception:
                self._served = None
                raise
        await self._claims.expire()


def _alters_jobs(change: Change) -> bool:
    """What a round only notes, and a keep-alive, call for no further round."""
    match change.old, change.new:
        case StoredRunner() as old, StoredRunner() as new:
            return structs.replace(old, expires_at=new.expires_at) != new
        case StoredProvisioner() as before, StoredProvisioner() as after:
            return structs.replace(before, census=after.census, last_failure=after.last_failure) != after
    return isinstance(change.new or change.old, StoredProvisioner | StoredEnvironment | StoredRunner)
