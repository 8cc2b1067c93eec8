"""One replica of a peer: its parts, wired to a store, a bus and a clock."""

import sys
import time
from functools import partial
from random import Random, SystemRandom

from prometheus_client import Histogram

from scheduler_svc.access.callers import Authenticator, Throttle
from scheduler_svc.backends.connections import Backends
from scheduler_svc.backends.nomad.backend import NomadBackend
from scheduler_svc.background import Background, Chore, run_all
from scheduler_svc.bus.interface import Bus
from scheduler_svc.coordinator.agenda import advance_due
from scheduler_svc.coordinator.agreement import Agreement
from scheduler_svc.coordinator.changes import Changes
from scheduler_svc.coordinator.check import Checks
from scheduler_svc.coordinator.delivery import Delivery
from scheduler_svc.coordinator.events import Events
from scheduler_svc.coordinator.hold import Holds
from scheduler_svc.coordinator.moveup import MoveUp
from scheduler_svc.coordinator.previews import Previews
from scheduler_svc.coordinator.recovery import Recovery
from scheduler_svc.coordinator.rules import OwnersRules
from scheduler_svc.coordinator.schedulings import Schedulings
from scheduler_svc.coordinator.snapshot import Snapshots
from scheduler_svc.coordinator.stream import Streams, Watches
from scheduler_svc.coordinator.windback import WindBack
from scheduler_svc.coordinator.workflows import Workflows
from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.federation.link import Link
from scheduler_svc.federation.loads import Loads
from scheduler_svc.federation.partners import Partners
from scheduler_svc.federation.publisher import Publisher
from scheduler_svc.federation.twins import Twins
from scheduler_svc.ledger import retention
from scheduler_svc.ledger.history import retire_finished
from scheduler_svc.ledger.lease import RENEW_EVERY_S, Lease
from scheduler_svc.ledger.lineage import establish
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.probe import probe
from scheduler_svc.ledger.snapshots import save_when_due
from scheduler_svc.model import limits
from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.model.time import Clock, SteadyClock
from scheduler_svc.notifications import notices
from scheduler_svc.notifications.outbox import Outbox
from scheduler_svc.notifications.subscriptions import Notifications
from scheduler_svc.owner.maintenance import MaintenanceWindows
from scheduler_svc.owner.quotas import Quotas
from scheduler_svc.owner.site import Site
from scheduler_svc.owner.tariffs import Partnerships
from scheduler_svc.pool import Pool
from scheduler_svc.reports.heatmap import Heatmap
from scheduler_svc.reports.timeline import Timeline
from scheduler_svc.settings import Settings
from scheduler_svc.store.interface import Store

BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Peer:
    def __init__(self, settings: Settings, ledger: Ledger, bus: Bus, random: Random, replica: str) -> None:
        self.filling = False  # while the demo books its samples, it serves but is not ready
        self.settings = settings
        self.ledger = ledger
        self.bus = bus
        self.background = Background()
        self.lease = Lease(ledger.store, replica, ledger.clock)
        # The histogram is not registered globally, as one process may hold several peers.
        name, meaning = "scheduler_request_seconds", "Time to answer a request."
        self.latencies = Histogram(name, meaning, ["route", "status"], buckets=BUCKETS_S, registry=None)
        self.authenticator = Authenticator(ledger, settings)
        self.throttle = Throttle(settings, self.authenticator, ledger.clock)

        link = Link(bus, settings)
        self.loads = Loads(ledger, link)
        self.partners = Partners(ledger, link, self.background, random)
        self._twins = Twins(ledger, link, self.background)
        self.cache = PlannerCache(ledger, link, self.partners, self._twins, self.background, settings)
        self._publisher = Publisher(ledger, link, self.partners, random, settings.bytes_per_s)
        self._delivery = Delivery(ledger, link, self.partners, self.cache, self.background)
        self._recovery = Recovery(ledger, self.cache, self.partners)
        agreement = Agreement(ledger, self._delivery)
        self.pool = Pool(settings.pool_workers, settings.pool_queue, settings.pool_heavy_from)
        # One worker, as a faulty body takes many times its size in memory. The throttle bounds the queue.
        self.decoding_pool = Pool(workers=1, queue=sys.maxsize, heavy_from=limits.LARGE_BODY_BYTES)
        self.import_pool = Pool(limits.IMPORTS, limits.IMPORTS_WAITING, heavy_from=0)
        self._rules = OwnersRules(ledger, link, self.cache, self.background)
        snapshots = Snapshots(ledger, self.cache, self.loads, self._rules)
        holds = Holds(ledger, snapshots, agreement, self.pool, settings, random)

        self.site = Site(ledger, self.cache, self._delivery.report_now, self._rules.tariffs)
        self.workflows = Workflows(ledger, self.pool)
        self.schedulings = Schedulings(ledger, agreement, self.cache, self._delivery.report_now)
        self.checks = Checks(ledger, snapshots, self.workflows, self.schedulings, holds, self.pool, settings)
        self.changes = Changes(ledger, self.schedulings, holds, self.cache)
        self.previews = Previews(self.changes)
        self.streams = Streams(ledger, self.checks, holds, self.schedulings, Watches(ledger, self.cache))
        self.timeline = Timeline(ledger, self.cache)
        self.heatmap = Heatmap(ledger, self.timeline)
        self.quotas = Quotas(ledger)
        self.partnerships = Partnerships(ledger)
        self.maintenance = MaintenanceWindows(ledger, self._delivery.report_now)
        self.events = Events(ledger, bus, self.lease, self.background)
        self.notifications = Notifications(ledger)
        self.nomad = NomadBackend(settings, ledger, self.lease, self.loads, self.background, random)
        self.backends = Backends(
            settings, ledger, self.lease, self.background, self._delivery.report_now, self.nomad.reconcilers
        )
        move_up = MoveUp(ledger, self.cache, self.checks, self.changes, self.lease, self.background, settings)
        holds.give_way = move_up.give_way
        self.wind_back = WindBack(ledger, settings.hold_ttl)
        self.chores = [
            Chore("lease", RENEW_EVERY_S, self.lease.renew),
            Chore("clock", 1, self._watch_clock),
            Chore("heartbeat", settings.heartbeat_s, self._publisher.heartbeat),
            Chore("sweep", 1, self._sweep),
            Chore("move_up", 1, move_up.wake),
            Chore("notices", 1, partial(notices.give_due, ledger, self.lease)),
            Chore("outbox", 1, Outbox(ledger, self.lease, self.background).deliver),
            Chore("events", 1, self.events.deliver),
            Chore("streams", 1, self.streams.watches.tick),
            Chore("retire", 5, self._retire),
            Chore("snapshot", 5, self._snapshot),
            Chore("retention", retention.EVERY_S, self._discard_old),
            Chore("probe", 1, lambda: probe(ledger, suspect="lease" in self.background.failing)),
            Chore("prune", 60, self.cache.prune),
            Chore("loads", settings.heartbeat_s, self.loads.repeat),
            *self.nomad.chores,
            *self.backends.chores,
        ]

    @classmethod
    async def start(
        cls,
        settings: Settings,
        store: Store,
        bus: Bus,
        clock: Clock = time.time,
        random: Random | None = None,
        replica: str | None = None,
        monotonic: Clock | None = None,
    ) -> "Peer":
        """Load the ledger and join the federation. The caller runs the chores, and closes store and bus.

        A `replica` that comes back under the same name need not wait for its own lease to run out.
        Without a `monotonic` clock to compare it with, `clock` is followed wherever it jumps.
        """
        random = random or SystemRandom()
        steady = SteadyClock(clock, monotonic or clock, settings.clock_jump_wait_s if monotonic else 0)
        ledger = await Ledger.open(store, settings.peer_id, steady, random)
        peer = cls(settings, ledger, bus, random, replica or f"{random.getrandbits(48):012x}")
        await establish(
            ledger, lasting=not settings.store_url.endswith(":memory:"), federated=bool(settings.nats)
        )
        await peer.cache.start()
        await peer._twins.call_the_roll(peer._publisher.heartbeat)
        await peer._rules.start()
        await peer._publisher.start()
        await peer.partners.start()
        if ledger.stopped.done():
            await peer.background.close()
            raise Misconfigured(ledger.stopped.result())
        await peer.lease.renew()
        await peer._delivery.start()
        await peer.loads.start()
        # Greeting a newcomer fills its cache at once, and not only with the next heartbeats.
        peer.cache.on_newcomer = lambda: peer.background.wake("heartbeat", peer._publisher.heartbeat)
        await peer._publisher.heartbeat()
        return peer

    async def do(self, chore: Chore) -> None:
        """Start a chore, unless it is still running."""
        self.background.start(chore.name, chore.work)

    async def close(self) -> None:
        await self.background.close()
        await self.pool.close()
        await self.decoding_pool.close()
        await self.import_pool.close()
        await self.backends.close()
        await self.ledger.close()
        await self.lease.release()

    async def _watch_clock(self) -> None:
        self.wind_back.log_jumps(self.ledger.clock)
        if self.lease.held:
            await self.wind_back.run_if_behind()

    async def _sweep(self) -> None:
        self.ledger.revive_listeners()
        await self.ledger.refresh()
        await run_all(partial(advance_due, self.ledger), self._notice_restores, self._delivery.repeat)

    async def _notice_restores(self) -> None:
        if self.lease.held:
            await self._recovery.run()

    async def _retire(self) -> None:
        if self.lease.held:
            await retire_finished(self.ledger)

    async def _snapshot(self) -> None:
        if self.lease.held:
            await save_when_due(self.ledger, self.settings.snapshot_after, forget=self.settings.has_retention)

    async def _discard_old(self) -> None:
        if self.lease.held:
            await retention.discard_old(self.ledger, self.settings)
