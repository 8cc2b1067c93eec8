"""What one peer sends, or how many fall silent, stays bounded."""

import json

from structlog.testing import capture_logs

from scheduler_svc.federation import cache, inbox
from tests.federation.foreign import Foreign, booking, full, update
from tests.sites import iso

MANY = [booking(f"job-{number}", gpu=0) for number in range(400)]
OVER = [each | {"start": iso("05:00"), "end": iso("06:00")} for each in MANY]


def count_reads(monkeypatch):
    read, real = [], cache.read_update
    monkeypatch.setattr(cache, "read_update", lambda each: read.append(each.peer_id) or real(each))
    return read


async def announce(site, *peers):
    bus = site.federation.network.connect()
    for peer in peers:
        bus.publish(f"scheduler.v1.planner.{peer}", json.dumps(full(1, peer_id=peer)).encode())
    await bus.flush()
    await bus.close()


async def peers(site):
    return {each["peer_id"] for each in await site.items("/v1/peers")}


async def test_of_many_full_updates_only_the_last_is_read(lyon, oslo, monkeypatch):
    read = count_reads(monkeypatch)
    await oslo.publish(*(full(seq, *MANY) for seq in range(1, 51)))
    await lyon.peer.background.wait()
    assert (read, (await oslo.cached())[0]) == (["oslo"], 50)


async def test_a_healthy_peer_does_not_wait_behind_a_flood(lyon, oslo, monkeypatch):
    await oslo.publish(full(0))
    read = count_reads(monkeypatch)
    await oslo.publish(*(update(seq, *MANY) for seq in range(1, 21)))
    await announce(lyon, "bergen")
    await lyon.peer.background.wait()
    assert (read.index("bergen") < 3, (await oslo.cached())[0]) == (True, 20)


async def test_a_flood_past_the_limit_becomes_a_gap(lyon, oslo, monkeypatch):
    monkeypatch.setattr(inbox, "QUEUED_BYTES", 200_000)
    await oslo.publish(full(0), *(update(seq, *MANY) for seq in range(1, 6)))
    await lyon.peer.background.wait()
    assert not await oslo.fresh()


async def test_a_planner_past_the_limit_is_unknown_and_says_why(federation):
    oslo = Foreign(lyon := await federation.site("lyon", max_peer_bookings=399))
    await oslo.publish(full(1, *MANY))
    await lyon.peer.background.wait()
    assert (await oslo.look(1)).status == "unknown"
    assert (await oslo.status())["warning"] == "Its planner has more than 399 bookings"
    await oslo.publish(full(2, *MANY[:3]))
    assert ((await oslo.look(1)).status, "warning" in await oslo.status()) == ("available", False)


async def test_what_has_ended_leaves_the_cache(federation, lyon, oslo):
    await oslo.publish(full(1, *OVER, booking("coming")))
    await lyon.peer.background.wait()
    assert await oslo.cached() == (1, {"coming"})
    federation.clock.set("12:01")
    await oslo.publish(update(1))
    await federation.work()
    assert await oslo.cached() == (1, set())


async def test_a_planner_that_a_wrong_clock_has_pruned_is_not_believed(federation, lyon, oslo):
    lyon.clock_error_s = 86_400
    await oslo.publish(full(1, booking("coming", gpu=8)))
    await federation.work()
    lyon.clock_error_s = 0
    await federation.work()
    assert (await oslo.look(8)).status == "unknown"


async def test_silent_peers_cost_a_check_little_and_leave_in_the_end(federation, lyon, monkeypatch):
    await announce(lyon, *(f"silent-{number}" for number in range(500)))
    await federation.at("08:01")
    asked, request = [], lyon.bus.request
    monkeypatch.setattr(
        lyon.bus, "request", lambda subject, *rest: asked.append(subject) or request(subject, *rest)
    )
    with capture_logs() as logged:
        assert (await lyon.check(on="*/gpu", gpu=1, during="10:00-11:00")).status == "unknown"
    assert (len(asked), len(logged)) == (cache.STALE_ASKED, 1)

    await federation.at("09:01")
    assert (await peers(lyon), list(lyon.peer.ledger.state.epochs)) == ({"lyon"}, ["lyon"])


async def test_a_full_cache_takes_a_new_peer_only_in_place_of_a_silent_one(federation):
    lyon = await federation.site("lyon", max_peers=3)
    await announce(lyon, "a", "b", "c")
    assert await peers(lyon) == {"lyon", "a", "b"}
    federation.clock.set("08:01")
    await announce(lyon, "b", "c")
    assert await peers(lyon) == {"lyon", "b", "c"}
