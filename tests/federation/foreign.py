"""A program that is not scheduler-svc, and feeds a cache with the documented JSON."""

import asyncio
import json

from tests.sites import window

GPUS = {"gpu": {"kind": "compute", "instances": [{"id": "a100", "capacity": {"gpu": 8}}]}}


def booking(name, gpu=1, during="10:00-11:00", **more):
    place = {"resource_id": "gpu", "instance": "a100"}
    return {"id": name, **place, "demand": {"gpu": gpu}, "priority": 0, **window(during), **more}


def update(seq, *bookings, **more):
    return {"peer_id": "oslo", "epoch": "one", "seq": seq, "bookings": list(bookings), **more}


def full(seq, *bookings, **more):
    return update(seq, *bookings, **{"full": True, "resources": GPUS, **more})


class Foreign:
    """The peer `oslo`, and what the cache of `site` makes of it."""

    def __init__(self, site):
        self.site = site
        self.bus = site.federation.network.connect()
        self.requests = []
        self.replies = asyncio.Queue()

    async def publish(self, *messages):
        for message in messages:
            data = message if isinstance(message, bytes) else json.dumps(message).encode()
            self.bus.publish("scheduler.v1.planner.oslo", data)
        await self.bus.flush()

    async def serve_snapshots(self):
        """From now on, each request waits for a reply from `answer`."""

        async def reply(_subject, data):
            self.requests.append(json.loads(data))
            return json.dumps(await self.replies.get()).encode()

        await self.bus.serve("scheduler.v1.peer.oslo.*.snapshot", reply)

    async def answer(self, *pages):
        for page in pages:
            self.replies.put_nowait(page)
        await self.site.peer.background.wait()

    async def status(self):
        return next(peer for peer in await self.site.items("/v1/peers") if peer["peer_id"] == "oslo")

    async def fresh(self):
        return (await self.status())["fresh"]

    async def cached(self):
        """The `seq` and the booking ids."""
        planner = await self.site.call("GET", "/v1/planners/oslo")
        return planner["seq"], {each["id"] for each in planner["bookings"]}

    async def look(self, gpu, during="10:00-11:00"):
        return await self.site.check(on="oslo/gpu", gpu=gpu, during=during)
