"""Makes Nomad match the ledger, in rounds: list our jobs, compare, then stop and submit jobs.

No round depends on the one before it, so a round may be interrupted anywhere. The ledger is read after the
jobs are listed, and a job is submitted only after its record is stored, so a listed job without a record is a
leftover.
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
from scheduler_svc.ledger.records.scheduling import OwnedBookings
from scheduler_svc.ledger.state import Change
from scheduler_svc.model.runtime import NomadState
from scheduler_svc.model.time import FOREVER
from scheduler_svc.settings import Settings

ROUND_EVERY_S = 5
LEDGER_CHECK_EVERY_S = 0.25
FAST_ROUNDS_S = 10  # after a submit or stop, rounds repeat quickly for this long while jobs are unsettled
MOST_SUBMITS = 100  # in one round, so that a large target does not delay the next round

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
        self.due: float = 0  # the time of the next extra round
        self._ledger = ledger
        self._lease = lease
        self._nomad = nomad
        self._backoff = Backoff(nomad, settings.nomad_pending_s, ledger.clock.monotonic, random)
        self._workers = Workers(settings, ledger, index, self._backoff)
        self._pools = Pools(settings, ledger, template, self._backoff, random)
        self._last_write = 0.0

    async def run(self) -> None:
        """Run one round. A replica that is not the leader only checks whether Nomad answers."""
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
        ledger, began = self._ledger, self._ledger.clock.monotonic()
        listing = await list_jobs(self._nomad, ledger.peer_id)
        healthy = await self._backoff.review(listing)
        # If the lease was lost meanwhile, the new leader's jobs would look as if they had vanished.
        if not self._lease.held:
            return
        await ledger.execute(lambda tx: recover(tx, ledger.epoch, listing))

        plan = RoundPlan()
        await self._pools.add_to(plan, listing, healthy)
        await self._workers.add_to(plan, listing, healthy)
        self._backoff.expect(plan)

        staying = {job.id for job in (*plan.keep, *plan.spare)}
        going = [job for job in listing.jobs.values() if job.id not in staying]
        submits = _round_robin(each for each in plan.submit if not self._backoff.waiting(each))[:MOST_SUBMITS]
        await for_each([job for job in going if job.phase is not JobPhase.STOPPING], self._remove)
        await for_each(submits, self._submit)

        unsettled = going or submits or any(job.phase is JobPhase.PENDING for job in plan.keep)
        hurry = unsettled and ledger.clock.monotonic() < self._last_write + FAST_ROUNDS_S
        self.due = 0 if hurry else self._backoff.next_retry(after=began)

    async def _remove(self, job: Job) -> None:
        if not self._lease.held:
            return
        try:
            purge = job.phase is JobPhase.STOPPED or job.kind is JobKind.TEMPLATE
            await self._nomad.stop(job.id, purge=purge)
        except Rejected:
            log.warning("Nomad refused to stop a job", job=job.id)
        else:
            self._last_write = self._ledger.clock.monotonic()

    async def _submit(self, submit: Submit) -> None:
        spec, job = submit.spec, submit.job
        if not self._lease.held or self._backoff.waiting(submit):
            return
        self._last_write = self._ledger.clock.monotonic()
        try:
            await (self._nomad.register(job) if submit.replacing else self._nomad.create(job))
        except Rejected as no:
            self._backoff.fail(backoff_key(spec), job["ID"], "was refused", no.text, for_good=no.invalid)
        else:
            if not job["ParameterizedJob"]:
                self._backoff.submitted(job["ID"], spec)


def _round_robin(submits: Iterable[Submit]) -> list[Submit]:
    """Take one job of each spec in turn, so that a large spec does not fill the whole round."""
    queues: dict[BackoffKey, list[Submit]] = {}
    for each in submits:
        queues.setdefault(backoff_key(each.spec), []).append(each)
    return [each for turn in zip_longest(*queues.values()) for each in turn if each]


class Triggers:
    """Starts a round after a relevant commit, when one is due, and at regular intervals.

    Checking the ledger for started bookings and expired claims is a separate task, so that a slow Nomad does
    not delay it.
    """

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
        self._served: Lookahead | None = None  # the bookings that were last given their runners
        ledger.listen(self._on_commit)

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
        if self._reconciler.due <= self._ledger.clock.monotonic():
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
    """Status notes and keep-alives do not trigger a reconciliation."""
    match change.old, change.new:
        case StoredRunner() as old, StoredRunner() as new:
            return structs.replace(old, expires_at=new.expires_at) != new
        case StoredProvisioner() as before, StoredProvisioner() as after:
            return structs.replace(before, census=after.census, last_failure=after.last_failure) != after
    return isinstance(change.new or change.old, StoredProvisioner | StoredEnvironment | StoredRunner)
