"""Three `serve` processes on real NATS and MongoDB. They are shared, so each test has its own resources."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import nats
import pytest

from tests.processes import Processes
from tests.servers import nats_cluster
from tests.sites import step
from tests.waiting import until

PEERS = ("lyon", "nice", "paris")
START = (datetime.now(UTC) + timedelta(days=7)).isoformat()
# A busy machine must not pass for a dead peer.
PATIENT = {"SCHEDULER_PEER_TIMEOUT_S": 8}


class Sites:
    def __init__(self, processes, mongo, nats_url):
        self.processes, self.nats_url = processes, nats_url
        self.stores = {peer_id: mongo.fresh_url() for peer_id in PEERS}
        self.lyon, self.nice, self.paris = map(self.launch, PEERS)
        processes.wait()

    def launch(self, peer_id):
        return self.processes.launch(peer_id, store=self.stores[peer_id], nats=self.nats_url, env=PATIENT)


class Pool:
    """A resource of five GPUs on lyon, and another on paris."""

    def __init__(self, sites):
        self.id = uuid4().hex
        self.owners = [sites.lyon, sites.paris]
        for owner in self.owners:
            resource = {"instances": [{"id": "a", "capacity": {"gpu": 5}}]}
            owner.call("PUT", f"/v1/resources/{self.id}", resource, expect=201)
        for process in (sites.lyon, sites.nice, sites.paris):
            until(lambda process=process: self.status(process, gpu=5) == "available")

    def request(self, gpu=1, **more):
        steps = [step(f"{owner.peer_id}/{self.id}", {"gpu": gpu}) for owner in self.owners]
        return {"workflow": {"steps": steps}, "start": START, "duration_s": 3600, **more}

    def status(self, process, gpu):
        return process.call("POST", "/v1/check", self.request(gpu, hold=False))["status"]

    def hold(self, process, gpu=1, **options):
        return process.call("POST", "/v1/check", self.request(gpu), **options)

    def has(self, *expected):
        """Whether each owner has just these bookings, given as (scheduling, state)."""
        wanted = sorted((scheduling["scheduling_id"], state) for scheduling, state in expected)
        return all(self._bookings(owner) == wanted for owner in self.owners)

    def _bookings(self, owner):
        ours = [each for each in owner.items("/v1/bookings") if each["resource"].endswith(self.id)]
        return sorted((each["scheduling_id"], each["state"]) for each in ours)


@pytest.fixture(scope="module")
def sites(mongo, tmp_path_factory):
    with nats_cluster() as bus, Processes(tmp_path_factory.mktemp("peers")) as processes:
        yield Sites(processes, mongo, bus.url)


@pytest.fixture
def pool(sites):
    return Pool(sites)


def path(scheduling):
    return f"/v1/schedulings/{scheduling['scheduling_id']}"


def confirm(process, held):
    return process.call("POST", f"{path(held)}/confirm")


def test_of_30_clients_that_race_for_5_gpus_exactly_5_win(sites, pool):
    def book(process):
        held = pool.hold(process)
        return confirm(process, held) if held["available"] else held

    with ThreadPoolExecutor(30) as clients:
        outcomes = list(clients.map(book, [sites.lyon, sites.nice, sites.paris] * 10))

    winners = [each for each in outcomes if each.get("state") == "confirmed"]
    assert len(winners) == 5
    assert [each["status"] for each in outcomes if each not in winners] == ["busy"] * 25
    until(lambda: pool.has(*((winner, "confirmed") for winner in winners)))


def test_holds_confirmations_and_keys_survive_sigkill_of_every_peer(sites, pool):
    key = {"Idempotency-Key": pool.id}
    booked = confirm(sites.nice, pool.hold(sites.nice, gpu=2))
    held = pool.hold(sites.nice, gpu=3, headers=key)

    for process in (sites.lyon, sites.nice, sites.paris):
        process.kill()
    for process in (sites.lyon, sites.nice, sites.paris):
        process.launch()
    sites.processes.wait()

    until(lambda: pool.has((booked, "confirmed"), (held, "draft")))
    until(lambda: pool.status(sites.nice, gpu=1) == "busy")
    assert sites.nice.call("GET", path(booked)) == booked
    assert pool.hold(sites.nice, gpu=3, headers=key) == held
    assert confirm(sites.nice, held)["state"] == "confirmed"
    until(lambda: pool.has((booked, "confirmed"), (held, "confirmed")))


async def test_a_service_checks_confirms_and_cancels_over_nats(sites, pool):
    async with await nats.connect(sites.nats_url) as connection:

        async def call(verb, body):
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            reply = await connection.request(f"scheduler.v1.api.nice.physics.{verb}", data, timeout=30)
            return json.loads(reply.data)

        assert (await call("check", b"{not json"))["status"] == 400
        held = await call("check", pool.request(gpu=5))
        assert pool.has((held, "draft"))

        named = {"scheduling_id": held["scheduling_id"]}
        booked = await call("confirm", named)
        assert (booked["state"], booked["project"]) == ("confirmed", "physics")
        assert (await call("check", pool.request()))["status"] == "busy"

        assert await call("cancel", named) == {}
    assert sites.nice.call("GET", path(held))["state"] == "cancelled"
    until(pool.has)


def test_a_hold_on_one_replica_is_confirmed_on_another(sites, pool):
    replica = sites.launch("lyon")
    try:
        sites.processes.wait()
        held = pool.hold(sites.lyon, gpu=5)
        booked = confirm(replica, held)
        assert sites.lyon.call("GET", path(held)) == booked
        assert pool.hold(replica)["status"] == "busy"
    finally:
        sites.processes.all.remove(replica)
        exit_code = replica.terminate()

    assert exit_code == 0
    until(lambda: pool.has((held, "confirmed")))
