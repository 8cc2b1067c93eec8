"""Print, as JSON, what one program answers to the generated requests of some seeds.

This runs under both programs, so it starts peers only through their own `tests.sites`.
"""

import asyncio
import json
import logging
import random
import sys
from pathlib import Path

import structlog

from tests.released.generated import Users
from tests.sites import Federation

SCHEDULING_ID_BITS = 52


class World:
    """Peers on one bus and one clock. They come to rest after each call, so no two calls race."""

    def __init__(self, seed):
        self.seed = seed
        self.federation = Federation(Path())
        self.sites = {}
        self.calls = []

    @property
    def now(self):
        return self.federation.clock.now

    def random_bits(self, bits):
        """Ties between victims go by id, so both programs must give a request the same scheduling id."""
        if bits == SCHEDULING_ID_BITS:
            return random.Random(f"{self.seed}/{len(self.calls)}").getrandbits(bits)
        return random.getrandbits(bits)

    async def call(self, kind, peer, method, path, body=None, key=None):
        headers = {"Idempotency-Key": key} if key else {}
        response = await self.sites[peer].http.request(method, path, json=body, headers=headers)
        reply = response.json() if response.content else {}
        request = {"at": self.now, "peer": peer, "method": method, "path": path, "body": body, "key": key}
        answer = {"status": response.status_code, "type": response.headers.get("content-type"), "body": reply}
        self.calls.append({"seed": self.seed, "kind": kind, "request": request, "answer": answer})
        await self._rest()
        await self._move_up()
        if self._has_notice():
            self.calls[-1]["gave notice"] = True
        return reply

    async def _move_up(self):
        """The released program passes a release on at its next chore, and today's at once."""
        for site in [*self.sites.values()] * 2:
            await next(chore for chore in site.peer.chores if chore.name in ("move_up", "waiting")).work()
            await self._rest()

    def _has_notice(self):
        records = [
            each for site in self.sites.values() for each in site.peer.ledger.state.schedulings.values()
        ]
        return any(getattr(record.current, "notices", None) for record in records)

    async def pass_time(self, seconds):
        """One peer's chores finish before the next one's begin. The second round sees the first's effects."""
        self.federation.clock.now += seconds
        for site in [*self.sites.values()] * 2:
            for chore in site.peer.chores:
                await chore.work()
                await self._rest()

    async def _rest(self):
        busy = True
        while busy:
            await asyncio.sleep(0)  # lets the bus deliver
            busy = any([await site.peer.background.wait() for site in self.sites.values()])


async def play(seed, actions, overrides):
    world = World(seed)
    random.SystemRandom.getrandbits = staticmethod(world.random_bits)
    users = Users(seed, world)
    settings = {"store": "sqlite::memory:", "stale_after_s": 3600, "peer_timeout_s": 60}
    settings |= {"pool_heavy_from": 1} if seed % 3 == 0 else {}
    for peer in users.peers:
        world.sites[peer] = await world.federation.site(peer, **settings | overrides)
    await world.pass_time(0)
    await users.set_up()
    for _ in range(actions):
        await users.act()
    await users.read_everything()
    await world.federation.close()
    return world.calls


def main(first, seeds, actions, overrides):
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    for seed in range(first, first + seeds):
        print(json.dumps(asyncio.run(play(seed, actions, overrides))))


if __name__ == "__main__":
    main(*map(json.loads, sys.argv[1:]))
