from unittest.mock import ANY

import pytest

from tests.sites import at, iso, window

PATH = "/v1/maintenance/m"


async def test_maintenance_closes_an_instance_for_every_peer_and_is_never_evicted(lyon, paris):
    await lyon.offer(gpu=4)
    await lyon.grant_priority()
    await lyon.call(
        "PUT", PATH, {"resource": "pool", "reason": "firmware", **window("10:00-11:00")}, expect=201
    )

    for site in (lyon, paris):
        result = await site.check(on="lyon/pool", gpu=1, during="10:30-11:30", preemption=True, priority=100)
        assert (result.available, result.earliest_start) == (False, at("11:00"))
        assert result.conflicts[0].cause == "maintenance"
    assert "firmware" not in str(await paris.call("GET", "/v1/planners/lyon"))

    await lyon.call("DELETE", PATH, expect=204)
    await lyon.call("GET", PATH, expect=404)
    assert (await paris.check(on="lyon/pool", gpu=4, during="10:00-11:00")).available


async def test_a_dead_node_is_closed_until_further_notice(federation, lyon):
    await lyon.offer(gpu=1, instances=("a", "b"))
    await lyon.put(PATH, resource="lyon/pool", instance="a")
    await federation.at("09:00")
    assert (await lyon.book(gpu=1, during="10:00-11:00")).bookings[0].instance == "b"
    pinned = await lyon.check(gpu=1, during="10:00-11:00", selected_instances={"lyon/pool": "a"})
    assert (pinned.status, pinned.earliest_start) == ("busy", None)
    assert await lyon.items("/v1/maintenance") == [
        {"id": "m", "resource": "lyon/pool", "instance": "a", "start": iso("08:00"), "etag": ANY}
    ]


async def test_windows_may_overlap_and_cover_instances_added_later(lyon):
    await lyon.offer(gpu=1)
    await lyon.put(PATH, resource="pool", **window("10:00-12:00"))
    await lyon.put("/v1/maintenance/n", resource="pool", **window("11:00-13:00"))
    await lyon.offer(gpu=2, instances=("a", "b"))
    assert (await lyon.check(gpu=1, during="10:00-10:10")).earliest_start == at("13:00")


async def test_bookings_in_the_way_are_listed_and_nothing_changes(lyon):
    await lyon.offer(gpu=4)
    await lyon.put(PATH, resource="pool", **window("09:00-10:00"))
    booked = await lyon.book(gpu=1, during="10:00-11:00")

    problem = await lyon.call("PUT", PATH, {"resource": "pool", **window("10:30-12:00")}, expect=409)

    assert (problem["code"], [b["scheduling_id"] for b in problem["bookings"]]) == (
        "busy",
        [booked.scheduling_id],
    )
    assert (await lyon.call("GET", PATH))["end"] == iso("10:00")


async def test_force_moves_what_it_can_and_preempts_the_rest(federation, lyon, paris):
    await lyon.offer(gpu=3)
    wish = {"on": "lyon/pool", "gpu": 1}
    running = await paris.book(**wish, during="08:00-12:00")
    pinned = await paris.book(**wish, during="10:00-11:00", selected_instances={"lyon/pool": "a"})
    movable = await paris.book(**wish, during="10:00-11:00")
    await lyon.offer(gpu=3, instances=("a", "b"), access={"ssh": "node"})

    reply = await lyon.put(PATH, resource="pool", instance="a", force=True, **window("09:00-13:00"))
    await federation.work()

    assert [(b["scheduling_id"], b["instance"]) for b in reply["moved"]] == [(movable.scheduling_id, "b")]
    assert len(reply["preempted"]) == 2
    assert (await paris.get(pinned)).state == "preempted"
    assert (await paris.get(running)).preempted_at == at("09:00")
    [moved] = (await paris.get(movable)).bookings
    assert (moved.instance, moved.start, moved.access) == ("b", at("10:00"), {"ssh": "node"})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"resource": "pol"}, "`resource`"),
        ({"instance": "z"}, "`instance`"),
        (window("11:00-10:00"), "`end`"),
    ],
)
async def test_bad_maintenance_names_its_cause(lyon, fields, cause):
    await lyon.offer(gpu=1)
    assert cause in (await lyon.call("PUT", PATH, {"resource": "pool", **fields}, expect=400))["detail"]


async def test_a_check_that_is_refused_leaves_the_hold_pinned(lyon, paris):
    await lyon.offer(gpu=1, instances="ab")
    await paris.offer(gpu=1)
    wish = {"gpu": 1, "during": "10:00-11:00"}
    held = await lyon.hold(**wish, selected_instances={"lyon/pool": "a"})
    await paris.stop()
    again = await lyon.hold(**wish, on=["lyon/pool", "paris/pool"], scheduling_id=held.scheduling_id)
    assert not again.available
    await lyon.confirm(held)

    reply = await lyon.put(PATH, resource="pool", instance="a", force=True, **window("09:00-13:00"))

    assert ("moved" in reply, len(reply["preempted"])) == (False, 1)
