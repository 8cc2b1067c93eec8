"""Three peers, their replicas, and the clock, store and bus that they live on."""

import asyncio
import contextlib
import logging
import traceback
from functools import partial
from random import Random
from unittest.mock import patch

import structlog

from scheduler_svc import pool
from scheduler_svc.model.errors import Misconfigured, Unavailable
from scheduler_svc.peer import Peer
from scheduler_svc.settings import Settings
from tests.simulation.auditor import Auditor
from tests.simulation.books import Books
from tests.simulation.loop import InstantThreads, Process, VirtualLoop
from tests.simulation.network import Network, SimulatedBus
from tests.simulation.pipelines import BANDWIDTHS
from tests.simulation.store import Disk, SimulatedStore

PEERS = ("lyon", "nice", "paris")
ORIGIN = 1_798_761_540  # 2026-12-31T23:59:00Z, so that bookings lie on both sides of a budget's period
HOLD_TTL_S = 60
ASAP_BUFFER_S = 10
JUMP_WAIT_S = 120
CHORES_EVERY_S = 5  # less often than in service, which is cheaper, and no promise depends on it
HEALING_ROUNDS = 12


class Replica:
    def __init__(self, world, peer_id, name, skew_s, disk=None):
        self.world = world
        self.peer_id = self.site = peer_id
        self.name = name
        self.skew_s = skew_s
        self.clock_error_s = 0  # of its system clock. The monotonic one has none
        self.may_give_way = False  # to another store under its name
        self.peer = None  # while it is down
        self._own_disk = disk

    def start(self):
        world = self.world
        self.process = Process()
        self.bus = SimulatedBus(world.network, self.process)
        self.store = SimulatedStore(self._own_disk or world.disks[self.peer_id], world.weather, self.crash)
        return self.process.spawn(self._boot())

    def crash(self):
        if self.process.alive:
            self.world.note(self.name, "crashes")
            self.stop()
            asyncio.get_running_loop().call_later(self.world.random.uniform(0, 5), self.start)

    def stop(self):
        self.process.kill()
        self.world.network.leave(self.bus)
        self.peer = None

    def do_chores(self, names=None):
        for chore in self.peer.chores if self.peer else ():
            if names is None or chore.name in names:
                self.process.spawn(self.peer.do(chore))

    async def _boot(self):
        world = self.world
        settings = Settings(
            peer_id=self.peer_id,
            hold_ttl=HOLD_TTL_S,
            asap_buffer_s=ASAP_BUFFER_S,
            bandwidth=BANDWIDTHS[self.peer_id],
            snapshot_after=12,
            clock_jump_wait_s=JUMP_WAIT_S,
        )
        random = Random(world.random.getrandbits(64))
        try:
            self.peer = await Peer.start(
                settings, self.store, self.bus, self._clock, random, self.name, world.now
            )
        except Unavailable:
            self.crash()
        except Misconfigured as refusal:
            asyncio.get_running_loop().call_soon(self._exit, self.process, str(refusal))
        else:
            process = self.process
            self.peer.ledger.stopped.add_done_callback(lambda cause: self._exit(process, cause.result()))

    def _clock(self):
        return self.world.now() + self.skew_s + self.clock_error_s

    def _exit(self, process, cause):
        if process.alive:
            self.world.note(self.name, f"exits: {cause}")
            self.stop()
            if not self.may_give_way:
                self.world.auditor.fail("the peer goes on", f"{self.name} has exited: {cause}")


class World:
    """`skews` has, for each peer, by how much the clock of each of its replicas is ahead."""

    def __init__(self, weather, skews, *, ticking=True):
        self.loop = VirtualLoop()
        self.weather = weather
        self.random = weather.random
        self.trace = []
        self.chores = None  # the names of those that `work` does, if not all
        self.auditor = Auditor(PEERS, self.latest, self.note)
        self.network = Network(weather)
        self.disks = {peer: Disk(partial(self.auditor.commit, peer)) for peer in PEERS}
        self.replicas = [
            Replica(self, peer, f"{peer}-{number}", skew_s)
            for peer in PEERS
            for number, skew_s in enumerate(skews[peer])
        ]
        self._ticking = ticking
        self._leapt_s = 0

    def now(self):
        return ORIGIN + self._leapt_s + self._ticking * self.loop.time()

    def earliest(self):
        return int(self.now() + min(replica.skew_s for replica in self.replicas))

    def latest(self):
        """The time on the clock that is furthest ahead. What lies after it is the future for all."""
        return int(self.now() + max(replica.skew_s for replica in self.replicas))

    def leap(self, seconds):
        """Time passes while nothing runs, as when machines are suspended."""
        self._leapt_s += seconds
        self.note("clocks", f"leap {seconds} s")

    def replace_disk(self, peer_id, disk):
        self.note(peer_id, "its store goes back")
        self.disks[peer_id], disk.on_entry = disk, partial(self.auditor.commit, peer_id)
        self.auditor.books[peer_id] = Books.read(peer_id, disk)

    def note(self, who, what):
        self.trace.append((self.now() - ORIGIN, who, what))

    async def call(self, peer_id, operation):
        """Run `operation(peer)` on one of the peer's replicas, as a load balancer would."""
        running = [replica for replica in self.replicas if replica.site == peer_id and replica.peer]
        if not running:
            raise Unavailable(f"{peer_id} is down")
        replica = self.random.choice(running)
        task = replica.process.spawn(operation(replica.peer))
        await asyncio.wait([task])
        if task.cancelled():
            raise Unavailable(f"{replica.name} crashed")
        return task.result()

    async def work(self):
        """Every replica does every chore, and all that follows from them."""
        for replica in self.replicas:
            replica.do_chores(self.chores)
        while tasks := [task for replica in self.replicas for task in replica.process.tasks]:
            await asyncio.wait(tasks)

    async def settle(self, *audits):
        """Peers have a minute of chores to put things right."""
        for _ in range(HEALING_ROUNDS):
            await self.work()
            if not (found := [violation for audit in audits for violation in audit(self)]):
                return
            await asyncio.sleep(CHORES_EVERY_S)
        for violation in found:
            self.auditor.fail(*violation)

    @contextlib.contextmanager
    def running(self):
        """Within this, an error that any peer logs is a violation."""
        former = structlog.get_config()
        quiet = structlog.make_filtering_bound_logger(logging.ERROR)
        structlog.configure(processors=[self._logged], wrapper_class=quiet)
        self.loop.set_exception_handler(self._unhandled)
        try:
            with patch.object(pool, "ThreadPoolExecutor", InstantThreads):
                yield
        finally:
            self.loop.run_until_complete(self._stop())
            self.loop.close()
            structlog.configure(**former)

    async def _stop(self):
        for replica in self.replicas:
            replica.stop()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _logged(self, _logger, _level, entry):
        self.auditor.fail("no unexpected error", f"{entry['event']}\n{traceback.format_exc()}")
        raise structlog.DropEvent

    def _unhandled(self, _loop, context):
        if not isinstance(error := context.get("exception"), Unavailable):
            cause = "".join(traceback.format_exception(error)) if error else context["message"]
            self.auditor.fail("no unexpected error", cause)
