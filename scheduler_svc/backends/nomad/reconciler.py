"""One round on Nomad: list our jobs, compare them with the ledger, and mend the difference.

A round keeps nothing that it needs for the next, so it may be cut short anywhere. The ledger is read after
the list, and a job is submitted only after its record is stored, so a listed job without one is a leftover.
"""

from collections.abc import Iterable
from itertools import zip_longest
from random import Random

import structlog

from scheduler_svc.backends.nomad.jobs import Job, Kind, Phase, list_jobs, probe
from scheduler_svc.backends.nomad.nomad import Down, Nomad, Rejected, for_each
from scheduler_svc.backends.nomad.orders import Orders, Submit
from scheduler_svc.backends.nomad.pools import Pools
from scheduler_svc.backends.nomad.recovery import recover
from scheduler_svc.backends.nomad.setbacks import Owner, Setbacks, owner_of
from scheduler_svc.backends.nomad.template import Template
from scheduler_svc.backends.nomad.timetable import Timetable
from scheduler_svc.backends.nomad.workers import Workers
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.runtime import NomadState
from scheduler_svc.model.time import FOREVER
from scheduler_svc.settings import Settings

HASTE_S = 10  # after an order, for how long rounds follow each other closely while jobs start or stop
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
        timetable: Timetable,
        random: Random,
    ) -> None:
        self.state = NomadState.UNKNOWN
        self.due: float = 0  # when a round is wanted ahead of the regular one
        self._ledger = ledger
        self._lease = lease
        self._nomad = nomad
        self._setbacks = Setbacks(nomad, settings.nomad_pending_s, ledger.clock, random)
        self._workers = Workers(settings, ledger, timetable, self._setbacks)
        self._pools = Pools(settings, ledger, template, self._setbacks, random)
        self._last_order = 0.0

    async def run(self) -> None:
        """A replica that does not lead only learns Nomad's state."""
        self.due = FOREVER
        try:
            if self._lease.held:
                await self._round()
            else:
                self._setbacks.expect(Orders())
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
        workers = (await list_jobs(self._nomad, self._ledger.peer_id)).of(Kind.WORKER)
        await for_each([job for job in workers if job.owner in provisioners and job.active], self._remove)

    async def _round(self) -> None:
        ledger, began = self._ledger, self._ledger.clock()
        listing = await list_jobs(self._nomad, ledger.peer_id)
        sound = await self._setbacks.review(listing)
        # A replica that has lost the lease meanwhile would take the new leader's jobs for vanished.
        if not self._lease.held:
            return
        await ledger.execute(lambda tx: recover(tx, ledger.epoch, listing))

        orders = Orders()
        await self._pools.plan(listing, sound, orders)
        await self._workers.plan(listing, sound, orders)
        self._setbacks.expect(orders)

        staying = {job.id for job in (*orders.keep, *orders.spare)}
        going = [job for job in listing.jobs.values() if job.id not in staying]
        submits = _in_turns(each for each in orders.submit if not self._setbacks.waiting(each))[:MOST_SUBMITS]
        await for_each([job for job in going if job.phase is not Phase.STOPPING], self._remove)
        await for_each(submits, self._submit)

        unsettled = going or submits or any(job.phase is Phase.PENDING for job in orders.keep)
        hurry = unsettled and ledger.clock() < self._last_order + HASTE_S
        self.due = 0 if hurry else self._setbacks.next_retry(after=began)

    async def _remove(self, job: Job) -> None:
        if not self._lease.held:
            return
        try:
            await self._nomad.stop(job.id, purge=job.phase is Phase.STOPPED or job.kind is Kind.TEMPLATE)
        except Rejected:
            log.warning("Nomad refused to stop a job", job=job.id)
        else:
            self._last_order = self._ledger.clock()

    async def _submit(self, order: Submit) -> None:
        spec, job = order.spec, order.job
        if not self._lease.held or self._setbacks.waiting(order):
            return
        self._last_order = self._ledger.clock()
        try:
            await (self._nomad.register(job) if order.replacing else self._nomad.create(job))
        except Rejected as no:
            self._setbacks.fail(owner_of(spec), job["ID"], "was refused", no.text, for_good=no.invalid)
        else:
            if not job["ParameterizedJob"]:
                self._setbacks.submitted(job["ID"], spec)


def _in_turns(submits: Iterable[Submit]) -> list[Submit]:
    """One of each spec at a time, so that a large one does not take the whole round."""
    queues: dict[Owner, list[Submit]] = {}
    for each in submits:
        queues.setdefault(owner_of(each.spec), []).append(each)
    return [each for turn in zip_longest(*queues.values()) for each in turn if each]
