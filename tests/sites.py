"""Peers for tests: the real HTTP app, ledger and in-process bus, on a clock that the test moves.

Times are written as "10:00" or "10:00:09" on one future day, and windows as "10:00-11:00".
No chore runs unless the test calls `Federation.work`.
"""

import time
from datetime import UTC, datetime

import httpx

from scheduler_svc.api.http import create_app
from scheduler_svc.api.nats import serve_calls
from scheduler_svc.bus.local import LocalNetwork
from scheduler_svc.model.check import CheckResult
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.model.scheduling import SchedulingView
from scheduler_svc.peer import Peer
from scheduler_svc.settings import Settings
from scheduler_svc.store import open_store

DAY = "2027-01-04"
DIMENSIONS = ("cpu", "memory", "gpu", "storage")


def at(clock_time):
    """A time of the test day, or of another as in "2027-03-07 21:00"."""
    text = clock_time if " " in clock_time else f"{DAY} {clock_time}"
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def iso(clock_time):
    return at(clock_time).isoformat().replace("+00:00", "Z")


def window(during):
    start, end = during.split("-")
    return {"start": iso(start), "end": iso(end)}


def step(resource, demand=None, **more):
    return {"id": more.pop("id", resource), "resource": resource, "demand": demand or {}, **more}


class Clock:
    def __init__(self, clock_time="08:00"):
        self.set(clock_time)

    def __call__(self):
        return self.now

    def set(self, clock_time):
        self.now = at(clock_time).timestamp()


class Site:
    """One replica of a peer, as its callers see it."""

    def __init__(self, federation, settings):
        self.federation = federation
        self.settings = settings
        self.id = settings.peer_id
        self.peer = None
        self.clock_error_s = 0
        self.monotonic = None  # without one, the peer believes every move of its clock

    async def start(self):
        self.store = await open_store(self.settings.store)
        self.bus = self.federation.network.connect()
        try:
            self.peer = await Peer.start(
                self.settings, self.store, self.bus, self.clock, monotonic=self.monotonic
            )
        except Misconfigured:
            await self.bus.close()
            await self.store.close()
            raise
        await serve_calls(self.peer)
        transport = httpx.ASGITransport(create_app(self.peer))
        self.http = httpx.AsyncClient(transport=transport, base_url="http://localhost")

    def clock(self):
        return self.federation.clock() + self.clock_error_s

    async def stop(self):
        if self.peer:
            await self.http.aclose()
            await self.bus.close()
            await self.peer.close()
            await self.store.close()
            self.peer = None

    async def restart(self):
        await self.stop()
        await self.start()

    async def call(self, method, path, body=None, *, expect=200, **options):
        """The JSON of a reply that must have this status."""
        response = await self.http.request(method, path, json=body, **options)
        assert response.status_code == expect, response.text
        return response.json() if response.content else None

    async def items(self, path, **query):
        return (await self.call("GET", path, params={"limit": 1000, **query}))["items"]

    async def offer(self, resource_id="pool", *, instances=("a",), access=None, **fields):
        """A resource whose instances each have the capacity given as `cpu=`, `gpu=` and so on."""
        capacity = _take_amounts(fields)
        listed = [{"id": name, "capacity": capacity, "access": access or {}} for name in instances]
        response = await self.http.put(f"/v1/resources/{resource_id}", json={"instances": listed, **fields})
        assert response.is_success, response.text

    async def put(self, path, **body):
        response = await self.http.put(path, json=body)
        assert response.is_success, response.text
        return response.json()

    async def grant_priority(self):
        await self.put("/v1/quotas/priority", subject="peers", max_priority=100)

    def request(self, *, on=None, steps=None, during=None, **fields):
        """A check's body: `steps`, or else one step with the given amounts on each resource of `on`."""
        demand = _take_amounts(fields)
        resources = [on] if isinstance(on, str) else on or [f"{self.id}/pool"]
        workflow = {"steps": steps or [step(resource, demand) for resource in resources]}
        return {"workflow": workflow, **(window(during) if during else {}), **fields}

    async def check(self, *, hold=False, **fields):
        body = await self.call("POST", "/v1/check", self.request(hold=hold, **fields))
        return convert(body, CheckResult)

    async def hold(self, **fields):
        return await self.check(hold=True, **fields)

    async def book(self, **fields):
        held = await self.hold(**fields)
        assert held.available, held
        return await self.confirm(held)

    async def confirm(self, scheduling):
        return convert(await self.call("POST", f"{path_of(scheduling)}/confirm"), SchedulingView)

    async def get(self, scheduling):
        return convert(await self.call("GET", path_of(scheduling)), SchedulingView)

    async def change(self, scheduling, *, expect=200, occurrence=None, **fields):
        """The changed scheduling, or with `expect`, the problem."""
        body = {name: iso(value) if name in ("start", "end") else value for name, value in fields.items()}
        query = {} if occurrence is None else {"occurrence": occurrence}
        reply = await self.call("PATCH", path_of(scheduling), body, expect=expect, params=query)
        return convert(reply, SchedulingView) if expect == 200 else reply

    async def cancel(self, scheduling):
        await self.call("DELETE", path_of(scheduling), expect=204)

    async def bookings(self, **query):
        return await self.items("/v1/bookings", **query)


class Federation:
    def __init__(self, folder):
        self.folder = folder
        self.network = LocalNetwork()
        self.clock = Clock()
        self.sites = []

    async def site(self, peer_id, **settings):
        """Start a peer. A second call with the same id starts a replica of it."""
        settings.setdefault("store", f"sqlite:{self.folder / peer_id}.db")
        site = Site(self, Settings(peer_id=peer_id, **settings))
        self.sites.append(site)
        await site.start()
        return site

    async def work(self):
        """Run every chore of every running peer, and wait for all that follows from them."""
        running = [site.peer for site in self.sites if site.peer and not site.peer.ledger.stopped.done()]
        for peer in running:
            for chore in peer.chores:
                await chore.work()
        deadline = time.monotonic() + 30
        while any([await peer.background.wait() for peer in running]):
            assert time.monotonic() < deadline, "background work never came to rest"

    async def at(self, clock_time):
        """Move the clock, and let the peers catch up with it."""
        self.clock.set(clock_time)
        await self.work()

    async def run_for(self, seconds):
        """Second by second."""
        for _ in range(seconds):
            self.clock.now += 1
            await self.work()

    async def close(self):
        for site in self.sites:
            await site.stop()


def path_of(scheduling):
    return f"/v1/schedulings/{scheduling.scheduling_id}"


def _take_amounts(fields):
    return {name: fields.pop(name) for name in DIMENSIONS if name in fields}
