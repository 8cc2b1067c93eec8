"""Nomad as the reconciler sees it: the jobs of ours that must be stopped or submitted to match the ledger.

The ledger is read after the jobs are listed, and a job is submitted only after its record is stored, so a
listed job without a record is a leftover.
"""

import asyncio
from collections.abc import Iterable
from functools import partial
from itertools import zip_longest
from random import Random

import structlog
from msgspec import structs

from scheduler_svc.backends.interface import Difference, Down, Facts
from scheduler_svc.backends.nomad.backoff import Backoff, backoff_key
from scheduler_svc.backends.nomad.booking_index import BookingIndex
from scheduler_svc.backends.nomad.client import TIMEOUT_S, Nomad, Rejected, for_each
from scheduler_svc.backends.nomad.jobs import Job, JobKind, JobPhase, list_jobs, probe
from scheduler_svc.backends.nomad.nodes import Inventory
from scheduler_svc.backends.nomad.pools import Pools
from scheduler_svc.backends.nomad.provisioners import Workers
from scheduler_svc.backends.nomad.recovery import recover
from scheduler_svc.backends.nomad.specs import RoundPlan, Submit, Template
from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.ledger.records.nomad import StoredEnvironment, StoredProvisioner, StoredRunner
from scheduler_svc.ledger.state import Change
from scheduler_svc.model.time import FOREVER
from scheduler_svc.settings import Settings

FAST_ROUNDS_S = 10  # after a submit or stop, rounds repeat quickly for this long while jobs are unsettled
MOST_SUBMITS = 100  # in one round, so that a large target does not delay the next round

NOT_ENFORCED = [
    "Nomad reserves nothing: other jobs can take booked capacity, and a booking's jobs then wait",
    "Nomad chooses the node of each worker and runner, whichever instance is booked",
    "Workers are shared by all bookings of a resource, and nobody is held to what they booked",
    "Only a container with `cpu_hard_limit` is held to its cores",
    "Only a claim on a node that an instance names counts against capacity and quotas",
]
WITHOUT_NODES = (
    "The token may not read nodes, so drains go unannounced and a hard limit may give less than a core"
)

log = structlog.get_logger()


class Rounds:
    kind = "nomad"
    in_use = True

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
        self._ledger = ledger
        self._lease = lease
        self._nomad = nomad
        self._inventory = Inventory(nomad, ledger.clock.monotonic)
        self._backoff = Backoff(nomad, settings.nomad_pending_s, ledger.clock.monotonic, random)
        self._workers = Workers(settings, ledger, index, self._backoff)
        self._pools = Pools(settings, ledger, template, self._backoff, random)
        self._compared_at = 0.0
        self._last_write = 0.0
        self._unsettled = False

    @property
    def facts(self) -> Facts:
        versions = sorted({node.version for node in self._inventory.nodes.values()})
        blind = [WITHOUT_NODES] if self._inventory.forbidden else []
        return Facts(", ".join(versions) or None, NOT_ENFORCED + blind)

    def is_concerned(self, commit: Commit) -> bool:
        return alters_jobs(commit)

    async def probe(self) -> None:
        self._backoff.expect(RoundPlan())
        await probe(self._nomad, self._ledger.peer_id)
        await self._inventory.refresh()

    async def compare(self) -> list[list[Difference]]:
        ledger, self._compared_at = self._ledger, self._ledger.clock.monotonic()
        await self._inventory.refresh()
        listing = await list_jobs(self._nomad, ledger.peer_id, self._inventory.nodes)
        healthy = await self._backoff.review(listing)
        # If the lease was lost meanwhile, the new leader's jobs would look as if they had vanished.
        if not self._lease.held:
            return []
        await ledger.execute(lambda tx: recover(tx, ledger.epoch, listing))

        plan = RoundPlan()
        await self._pools.add_to(plan, listing, healthy)
        await self._workers.add_to(plan, listing, healthy)
        self._backoff.expect(plan)

        staying = {job.id for job in (*plan.keep, *plan.spare)}
        going = [job for job in listing.jobs.values() if job.id not in staying]
        waiting = [each for each in plan.submit if self._backoff.waiting(each)]
        ready = _round_robin(each for each in plan.submit if not self._backoff.waiting(each))
        self._unsettled = bool(going or ready) or any(job.phase is JobPhase.PENDING for job in plan.keep)
        return [
            list(map(self._unwanted, going)),
            [Difference(_lacking(each), partial(self._submit, each)) for each in ready[:MOST_SUBMITS]],
            [Difference(_lacking(each)) for each in ready[MOST_SUBMITS:]],
            [Difference(f"{_lacking(each)}, and waits after a failure") for each in waiting],
        ]

    async def conclude(self, down: Down | None) -> float:
        if down:
            return FOREVER
        now = self._ledger.clock.monotonic()
        if self._unsettled and now < self._last_write + FAST_ROUNDS_S:
            return 0
        return self._backoff.next_retry(after=self._compared_at) - now

    async def close(self) -> None:
        leaving = {name for name, each in self._ledger.state.provisioners.items() if each.stop_on_exit}
        try:
            if leaving and self._lease.held:
                async with asyncio.timeout(TIMEOUT_S):
                    workers = (await list_jobs(self._nomad, self._ledger.peer_id, {})).of(JobKind.WORKER)
                    await for_each([j for j in workers if j.owner in leaving and j.active], self._remove)
        except (Down, TimeoutError):
            log.warning("workers are left running, as Nomad cannot be used", provisioners=sorted(leaving))
        finally:
            await self._nomad.close()

    def _unwanted(self, job: Job) -> Difference:
        if job.phase is JobPhase.STOPPING:
            return Difference(f"{job.id} is still stopping")
        return Difference(f"{job.id} {_fault(job)}", partial(self._remove, job))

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
        if self._backoff.waiting(submit):  # another job of its spec has just been refused
            return
        self._last_write = self._ledger.clock.monotonic()
        try:
            await (self._nomad.register(job) if submit.replacing else self._nomad.create(job))
        except Rejected as error:
            self._backoff.fail(
                backoff_key(spec), job["ID"], "was refused", error.text, for_good=error.invalid
            )
        else:
            if not job["ParameterizedJob"]:
                self._backoff.submitted(job["ID"], spec)


def _fault(job: Job) -> str:
    if not job.active:
        return "has ended"
    if job.altered:
        return "was changed in Nomad"
    return "is not wanted" if job.drain_at is None else "is on a node that is being drained"


def _lacking(submit: Submit) -> str:
    return f"{submit.job['ID']} is {'not as defined' if submit.replacing else 'missing'}"


def _round_robin(submits: Iterable[Submit]) -> list[Submit]:
    """Take one job of each spec in turn, so that a large spec does not fill the whole round."""
    queues = grouped(submits, lambda each: backoff_key(each.spec))
    return [each for turn in zip_longest(*queues.values()) for each in turn if each]


def alters_jobs(commit: Commit) -> bool:
    return commit.full or any(map(_alters_jobs, commit.changes))


def _alters_jobs(change: Change) -> bool:
    """Status notes and keep-alives do not trigger a reconciliation."""
    match change.old, change.new:
        case StoredRunner() as old, StoredRunner() as new:
            return structs.replace(old, expires_at=new.expires_at, charge=new.charge) != new
        case StoredProvisioner() as before, StoredProvisioner() as after:
            return structs.replace(before, census=after.census, last_failure=after.last_failure) != after
    return isinstance(change.new or change.old, StoredProvisioner | StoredEnvironment | StoredRunner)
