"""People who run the sites: they close instances, evict, resize, relabel and set quotas."""

from msgspec import structs

from scheduler_svc.model.maintenance import Maintenance
from scheduler_svc.model.quota import Quota
from scheduler_svc.model.time import to_end, to_time
from tests.simulation.sites import INSTANCES, LABELS, resource
from tests.simulation.trade import tariffs
from tests.simulation.world import PEERS


class Operators:
    def __init__(self, users):
        self._users = users
        self._random = users.random
        self._auditor = users.world.auditor

    async def act(self):
        actions = self._users.mix.actions
        (action,) = self._random.choices(list(actions), list(actions.values()))
        await getattr(self, f"_{action}")(*self._random.choice(self._users.favourites).split("/"))

    async def evict(self, peer_id, booking):
        self._auditor.at_risk.add((booking.id.partition("-")[0], booking.occurrence))
        await self._users.ask(peer_id, "evict", lambda peer: peer.site.evict(booking.id), booking.id)

    async def close_over(self, peer_id, booking, *, force=True):
        start, end = to_time(booking.start), to_end(booking.end)
        window = Maintenance(
            resource=booking.resource_id, instance=booking.instance, start=start, end=end, force=force
        )
        await self._users.ask(peer_id, "maintenance", lambda peer: peer.maintenance.put("n", window), window)

    async def close_before_its_end(self, peer_id, booking):
        """Once it runs, so that it gets notice."""
        world = self._users.world
        world.leap(max(0, booking.start + 1 - int(world.now())))
        start = int(world.now()) + self._random.choice([3, 15, 30])
        await self.close_over(
            peer_id, structs.replace(booking, start=start, end=start + self._users.length())
        )

    async def ration(self):
        await self._set_quota(*self._random.choice(self._users.favourites).split("/"))

    async def _set_quota(self, peer_id, resource_id):
        random = self._random
        quota = Quota(
            subject=random.choice(["peers", "peers", "project:x", f"peer:{random.choice(PEERS)}"]),
            resource=random.choice([None, resource_id]),
            max_concurrent={"gpu": random.randint(2, 5)},
        )
        await self._users.ask(peer_id, "quota", lambda peer: peer.quotas.put("share", quota), quota)

    async def _lift_quota(self, peer_id, _resource_id):
        await self._users.ask(peer_id, "lift quota", lambda peer: peer.quotas.delete("share"))

    async def _close(self, peer_id, resource_id):
        random, start = self._random, self._users.time()
        window = Maintenance(
            resource=resource_id,
            instance=random.choice(["a", "a", None]),
            start=random.choice([to_time(start), to_time(start), None]),
            end=None if random.random() < 0.1 else to_time(start + self._users.length()),
            force=random.random() < 0.8,
        )
        await self._users.ask(peer_id, "maintenance", lambda peer: peer.maintenance.put("m", window), window)

    async def _close_over_a_step(self, peer_id, _resource_id):
        now = self._users.world.latest()
        if coming := [each for each in self._auditor.books[peer_id].booked() if each.start > now]:
            await self.close_over(peer_id, self._random.choice(coming))

    async def _relabel(self, peer_id, resource_id):
        offer = resource(INSTANCES[resource_id], labels=self._swapped_labels())
        await self._users.ask(peer_id, "relabel", lambda p: p.site.put_resource(resource_id, offer), offer)

    def _swapped_labels(self):
        return dict(zip(LABELS, self._random.sample(list(LABELS.values()), len(LABELS)), strict=True))

    async def _reopen(self, peer_id, _resource_id):
        await self._users.ask(peer_id, "reopen", lambda peer: peer.maintenance.delete("m"))

    async def _evict(self, peer_id, _resource_id):
        if bookings := self._auditor.books[peer_id].booked():
            await self.evict(peer_id, self._random.choice(bookings))

    async def _resize(self, peer_id, resource_id):
        random = self._random
        if random.random() < 0.1:
            await self._users.ask(peer_id, "withdraw", lambda peer: peer.site.delete_resource(resource_id))
            return
        instances = random.choice([INSTANCES[resource_id], "a", "ab", "abcd"])
        labels, pack = random.choice([LABELS, self._swapped_labels()]), random.random() < 0.3
        prices = tariffs(random) if self._users.pay else ()
        offer = resource(instances, random.randint(2, 4), random.choice([0, 0, 10, 30]), labels, pack, prices)
        await self._users.ask(
            peer_id, "resize", lambda peer: peer.site.put_resource(resource_id, offer), offer
        )
