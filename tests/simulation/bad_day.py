"""An operator's bad day, which strikes one peer while users go on booking the same few hours."""

import asyncio
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

from scheduler_svc.coordinator.recovery import PATIENCE_S
from scheduler_svc.ledger import backup
from scheduler_svc.ledger.records.scheduling import LINGER_S
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.scheduling import ChangeRequest, ConfirmRequest
from scheduler_svc.model.time import to_time
from scheduler_svc.model.workflow import Step, Workflow
from tests.simulation import at_rest, bills
from tests.simulation.aftermath import GOES_ON, GPUS, RESOURCE, STRANGER, Aftermath
from tests.simulation.sites import resource
from tests.simulation.store import Disk, SimulatedStore
from tests.simulation.trade import BUDGETS, tariffs, terms_of_sale
from tests.simulation.world import HOLD_TTL_S, JUMP_WAIT_S, PEERS, Replica

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400
TWIN = "twin"  # what its users call, in place of the peer
CHORES = ("lease", "clock", "heartbeat", "sweep", "retire", "snapshot", "prune")  # the others cost only time
USER = Caller("x", Role.PREEMPT)


class BadDay:
    def __init__(self, users):
        self.world = world = users.world
        self.random = world.random
        self.struck = self.random.choice(PEERS)
        self.calm = self.random.random() < 0.5
        self.rules = Aftermath(world, self.struck, calm=self.calm)
        self._users = users
        self._replicas = [each for each in world.replicas if each.peer_id == self.struck]
        self._morning = int(world.now())
        self._booked = []  # (coordinator, scheduling id)

    async def live(self, kind):
        world = self.world
        world.note("bad day", f"{kind} at {self.struck}")
        world.chores = CHORES
        for peer_id in PEERS:
            await world.call(peer_id, self._furnish)
        for _ in range(3):
            await self._book(self.random.choice(PEERS))
        self._users.outcomes[f"day of {await KINDS[kind](self)}"] += 1

        world.weather.clear()
        await world.work()
        world.leap(max(HOLD_TTL_S, PATIENCE_S) + 30)  # so that no hold is open, and no comparison
        stale_caches = partial(at_rest.stale_caches, since=self._morning)
        await world.settle(at_rest.disagreements, stale_caches, self._recovering)
        await self._book(self.random.choice(PEERS))
        if not await self._book(self.struck, PEERS, start=self._morning + DAY // 2):
            world.auditor.fail(GOES_ON, f"{self.struck} cannot book a free hour")
        self.rules.judge()
        if self._users.pay:
            await world.settle(bills.undelivered)
            for violation in await bills.unequal_bills(world, self._morning + 1750, self.rules.unbillable()):
                world.auditor.fail(*violation)

    async def jump(self):
        random, world = self.random, self.world
        by_s = random.choice([HOUR, DAY, YEAR]) * random.choice([1, 1, -1])
        believed = random.random() < 0.7
        self._worsen()
        for error_s in (by_s, 0):
            world.note(self.struck, f"its clock is off by {error_s} s")
            for replica in self._replicas:
                replica.clock_error_s = error_s
            if believed and random.random() < 0.4:
                await self._restart()  # a process believes the clock with which it starts
            elif believed:
                await world.work()
                world.leap(JUMP_WAIT_S)
            await self._bustle()
            if believed and error_s:
                world.leap(LINGER_S)  # what the clock has ended moves to the history
                await self._bustle(visits=1)
        return "a jump that is believed" if believed else "a brief jump"

    async def restore(self):
        disk = Disk()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "backup")
            await self._save(partial(_back_up, path))
            with patch.object(backup, "token_hex", lambda size: self.random.randbytes(size).hex()):
                await backup.restore(backup.verify(path), SimulatedStore(disk, self.world.weather))
        await self._go_back(disk)
        return "a restore"

    async def rollback(self):
        await self._go_back(await self._save(self._copy))
        return "a rollback"

    async def twin(self):
        """It runs for a while, beside the real peer or in its place. Then the operator puts things right."""
        random, world = self.random, self.world
        empty, beside = random.random() < 0.6, random.random() < 0.5
        disk = Disk() if empty else await self._save(self._copy, visits=random.choice([0, 3]))
        (self.rules.watch_stranger if empty else self.rules.watch_copy)(disk)
        twin = Replica(world, self.struck, TWIN, 0, disk)
        twin.site = TWIN
        for replica in [twin] if empty else [twin, *self._replicas]:
            replica.may_give_way = True
        for replica in () if beside else self._replicas:
            replica.stop()

        self._worsen()
        world.replicas.append(twin)
        await twin.start()
        if empty:
            await self._users.ask(TWIN, "furnish", self._furnish)
        await self._bustle(sites=(*PEERS, TWIN))
        world.weather.clear()
        await world.settle(lambda _: self._rivals(twin, empty))

        twin.stop()
        world.replicas.remove(twin)
        for replica in self._replicas:
            replica.may_give_way = False
        await asyncio.gather(*(each.start() for each in self._replicas if not each.peer))
        await self._bustle(visits=1)
        return "a stranger" if empty else "a twin"

    async def _furnish(self, peer):
        prices = tariffs(self.random) if self._users.pay else ()
        await peer.site.put_resource(RESOURCE, resource("a", GPUS, tariffs=prices))
        await peer.ledger.refresh()
        for name in ("share", *BUDGETS):
            if name in peer.ledger.state.quotas:
                await peer.quotas.delete(name)

    def _rivals(self, twin, empty):
        """A copy is as good as a replica for as long as the logs are equal."""
        last_entries = {each.peer.ledger.entry for each in (twin, *self._replicas) if each.peer}
        if twin.peer and (empty or len(last_entries) > 1):
            yield STRANGER, f"a second {self.struck} is still running"

    def _recovering(self, world):
        for peer, books in world.auditor.books.items():
            if books.recovering:
                yield GOES_ON, f"{peer} is still comparing"

    async def _copy(self, _peer):
        return self.world.disks[self.struck].copy()

    async def _save(self, how, visits=4):
        """The state is saved at any moment of the first visit. The others come after it."""
        async with asyncio.TaskGroup() as group:
            if visits:
                group.create_task(self._visit(PEERS))
            await asyncio.sleep(self.random.uniform(0, 30 * self.world.weather.pace_s))
            self.rules.saved()
            saved = await self.world.call(self.struck, how)
        for _ in range(visits):
            await self._visit(PEERS)
        return saved

    async def _go_back(self, disk):
        self._worsen()
        self.rules.expect_losses()
        await self._restart(disk)
        await self._bustle()

    async def _restart(self, disk=None):
        for replica in self._replicas:
            replica.stop()
        await asyncio.sleep(self.random.choice([0.1, 10]))
        if disk:
            self.world.replace_disk(self.struck, disk)
        await asyncio.gather(*(replica.start() for replica in self._replicas))

    def _worsen(self):
        if not self.calm:
            self.world.weather.drizzle()

    async def _bustle(self, visits=3, sites=PEERS):
        """Users come before, between and after two rounds of chores."""

        async def visit():
            await asyncio.sleep(self.random.choice([0, 1, 3]) * self.random.random())
            await self._visit(sites)

        async with asyncio.TaskGroup() as group:
            for _ in range(visits):
                group.create_task(visit())
            for _ in range(2):
                await asyncio.sleep(self.random.random())
                await self.world.work()

    async def _visit(self, sites):
        (act,) = self.random.choices([None, self._move, self._cancel], [3, 1, 1])
        if act and self._booked:
            await act(*self.random.choice(self._booked))
        else:
            await self._book(self.random.choice(sites))

    def _start(self):
        """Most lie after the day, and within the shortest jump. Some begin while the day lasts."""
        return self._morning + self.random.choice([100, 1200, 1200, 1800, 1800])

    async def _book(self, site, owners=None, start=None):
        random, ask = self.random, self._users.ask
        owners = owners or sorted(
            {random.choice([self.struck, *PEERS]), random.choice([self.struck, *PEERS])}
        )
        demand, length_s = {"gpu": random.randint(1, GPUS)}, random.choice([600, 1200])
        steps = [Step(id=o, resource=f"{o}/{RESOURCE}", demand=demand, duration_s=length_s) for o in owners]
        terms = terms_of_sale(random, steps) if self._users.pay and not start else {}
        request = CheckRequest(workflow=Workflow(steps=steps), start=to_time(start or self._start()), **terms)
        held = await ask(site, "hold", lambda peer: peer.checks.check(USER, request, None, None), request)
        if not held or not held.available:
            return False
        key = held.scheduling_id
        if not await ask(site, "confirm", lambda p: p.schedulings.confirm(USER, key, ConfirmRequest()), key):
            return False
        if site != TWIN:
            self._booked.append((site, key))
            self.rules.promised[key] = site
        return True

    async def _move(self, site, key):
        change = ChangeRequest(start=to_time(start := self._start()))
        self.world.auditor.asked_starts.add((key, start))
        await self._users.ask(site, "change", lambda peer: peer.changes.change(USER, key, change), key, start)

    async def _cancel(self, site, key):
        self._booked.remove((site, key))
        del self.rules.promised[key]
        await self._users.ask(site, "cancel", lambda peer: peer.schedulings.cancel(USER, key, None), key)


KINDS = {each.__name__: each for each in (BadDay.jump, BadDay.restore, BadDay.rollback, BadDay.twin)}


async def _back_up(path, peer):
    await peer.ledger.refresh()
    await backup.back_up(peer.ledger, path)
