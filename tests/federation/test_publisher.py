"""What a peer tells the others of its planner."""

import json

import pytest

from scheduler_svc.bus.nats import NatsBus
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.model.booking import Booking, BookingState, booking_id, group_of
from scheduler_svc.model.resource import Instance, Resource
from scheduler_svc.peer import Peer
from scheduler_svc.settings import Settings
from scheduler_svc.store import open_store
from tests.sites import step, window
from tests.waiting import eventually


@pytest.fixture
async def updates(federation):
    heard, bus = [], federation.network.connect()
    await bus.listen("scheduler.v1.planner.*", lambda _, data: heard.append(json.loads(data)))
    yield heard
    await bus.close()


async def cached_bookings(site, peer_id):
    return (await site.call("GET", f"/v1/planners/{peer_id}"))["bookings"]


async def test_a_cache_follows_a_booking_by_deltas_alone(lyon, paris):
    await lyon.offer(gpu=4)
    await paris.federation.work()
    resyncs = paris.peer.cache.resyncs

    held = await lyon.hold(gpu=1, during="10:00-11:00")
    assert [each["state"] for each in await cached_bookings(paris, "lyon")] == ["draft"]
    await lyon.confirm(held)
    assert await cached_bookings(paris, "lyon") == await cached_bookings(lyon, "lyon") != []
    await lyon.cancel(held)
    assert await cached_bookings(paris, "lyon") == []
    assert paris.peer.cache.resyncs == resyncs


async def test_a_heartbeat_names_the_latest_entry_of_any_replica(federation, lyon, updates):
    await federation.work()
    seq, replica = lyon.peer.ledger.seq, await federation.site("lyon")
    await replica.bus.close()
    await replica.offer(gpu=4)
    await replica.stop()
    await federation.work()

    ledger, (last,) = lyon.peer.ledger, await lyon.store.read(seq, 1)
    position = {"store": {"id": ledger.epoch}, "epoch": ledger.epoch, "seq": seq + 1, "entry": last.id}
    assert updates[-1] == {"peer_id": "lyon", **position, "quota_version": 0}


async def test_updates_and_snapshots_name_no_project_workflow_or_access(federation, lyon, paris, updates):
    await lyon.offer(gpu=4, access={"ssh": "secret-host"})
    await paris.offer(gpu=4)
    steps = [step(f"{peer}/pool", {"gpu": 1}, id=f"secret-step-{peer}") for peer in ("lyon", "paris")]
    await lyon.call("PUT", "/v1/workflows/secret-id", {"name": "secret-name", "steps": steps}, expect=201)

    async def ask(subject, **body):
        return json.loads(await paris.bus.request(f"scheduler.v1.{subject}", json.dumps(body).encode(), 5))

    held = await ask("api.lyon.secret-project.check", workflow_id="secret-id", **window("10:00-11:00"))
    booked = await ask("api.lyon.secret-project.confirm", scheduling_id=held["scheduling_id"])
    snapshots = [await ask(f"peer.{peer}.oslo.snapshot") for peer in ("lyon", "paris")]

    assert (booked["project"], booked["name"]) == ("secret-project", "secret-name")
    assert {each["peer_id"] for each in updates if each.get("bookings")} == {"lyon", "paris"}
    assert all(snapshot["bookings"] for snapshot in snapshots)
    assert "secret" not in json.dumps([updates, snapshots])


@pytest.mark.parametrize(
    ("verb", "bad"),
    [("snapshot", b"{"), ("snapshot", b'{"seq": -1}'), ("hold", b"[]"), ("settle", b"\x1f\x8b!")],
)
async def test_a_bad_call_gets_a_problem_and_the_next_one_an_answer(lyon, paris, verb, bad):
    for _ in range(2):
        reply = await paris.bus.request(f"scheduler.v1.peer.lyon.paris.{verb}", bad, 5)
        assert json.loads(reply)["status"] == 400


def back_to_back(tx, minutes, start):
    """Book each of these minutes after `start`, ten to a scheduling of another peer."""
    for first in minutes[::10]:
        put_share(tx, range(first, first + 10), start)


def put_share(tx, numbers, start):
    scheduling_id = f"from-{numbers.start}"
    group = group_of("nice", scheduling_id)
    bookings = tuple(
        Booking(
            id=booking_id(group, 1, number),
            group=group,
            generation=1,
            resource_id="pool",
            instance="a",
            start=start + 60 * number,
            end=start + 60 * number + 60,
            demand={"gpu": 1 + number % 4},
            state=BookingState.CONFIRMED,
        )
        for number in numbers
    )
    tx.owned.put(group, OwnedBookings(coordinator="nice", scheduling_id=scheduling_id, bookings=bookings))


@pytest.fixture
async def on_nats(nats_url, tmp_path):
    peers = []

    async def start(peer_id):
        store, bus = (
            await open_store(f"sqlite:{tmp_path / peer_id}"),
            await NatsBus.connect([nats_url], name=peer_id),
        )
        peers.append(await Peer.start(Settings(peer_id=peer_id, peer_timeout_s=30), store, bus))
        return peers[-1]

    yield start
    for peer in peers:
        await peer.bus.close()
        await peer.close()
        await peer.ledger.store.close()


async def test_a_planner_of_100_000_bookings_crosses_nats(on_nats):
    lyon = await on_nats("lyon")
    assert lyon.bus.max_payload == 1024 * 1024
    await lyon.site.put_resource("pool", Resource(instances=[Instance(id="a", capacity={"gpu": 4})]))
    start = lyon.ledger.now() + 3600
    await lyon.ledger.execute(lambda tx: back_to_back(tx, range(90_000), start))

    paris = await on_nats("paris")
    planner = await eventually(lambda: paris.cache.fresh("lyon"), 120)
    assert len(planner.bookings) == 90_000

    # One entry whose delta is too large for a message.
    await lyon.ledger.execute(lambda tx: back_to_back(tx, range(90_000, 100_000), start))
    await eventually(lambda: paris.cache.view("lyon").seq == lyon.ledger.seq, 120)
    assert paris.cache.fresh("lyon").bookings == lyon.ledger.planner().bookings
    assert len(paris.cache.fresh("lyon").bookings) == 100_000
