"""What a cache does with the updates of a foreign program."""

import pytest
from structlog.testing import capture_logs

from tests.federation.foreign import GPUS, booking, full, update
from tests.sites import at, iso


async def test_checks_plan_on_a_full_update(oslo):
    await oslo.publish(full(41, booking("b1", gpu=2), removed=[]))

    assert (await oslo.look(gpu=6)).status == "available"
    refused = await oslo.look(gpu=7)
    assert (refused.status, refused.conflicts[0].free, refused.earliest_start) == ("busy", 6, at("11:00"))


async def test_a_full_update_replaces_the_planner(oslo):
    await oslo.publish(full(1, booking("old")), full(7, booking("new")))
    assert await oslo.cached() == (7, {"new"})


async def test_a_delta_adds_replaces_and_removes_bookings(oslo):
    await oslo.publish(full(1, booking("grows"), booking("goes", gpu=4), booking("stays")))
    await oslo.publish(update(2, booking("grows", gpu=3), booking("comes", gpu=2), removed=["goes"]))

    assert await oslo.cached() == (2, {"grows", "stays", "comes"})
    assert (await oslo.look(gpu=8)).conflicts[0].free == 2


async def test_a_delta_replaces_and_removes_resources(oslo):
    larger = {"gpu": {"instances": [{"id": "a100", "capacity": {"gpu": 16}}]}}
    await oslo.publish(full(1, booking("b1")), update(2, resources=larger))
    assert (await oslo.look(gpu=16)).conflicts[0].free == 15

    await oslo.publish(update(3, removed_resources=["gpu"]))
    assert (await oslo.look(gpu=1)).status == "never_fits"


@pytest.mark.parametrize(
    "late", [full(4, booking("late")), update(5, booking("late")), update(6, booking("late"))]
)
async def test_older_and_repeated_updates_are_ignored(oslo, late):
    await oslo.publish(full(5), update(6, booking("b1")), late)

    assert await oslo.fresh()
    assert await oslo.cached() == (6, {"b1"})


async def test_a_new_epoch_replaces_the_planner_whatever_its_seq(oslo):
    await oslo.publish(full(90, booking("old")), full(1, booking("new"), epoch="two"))
    assert await oslo.cached() == (1, {"new"})


@pytest.mark.parametrize("late", [full(91, booking("old")), update(2, booking("old")), update(90)])
async def test_an_epoch_that_was_left_is_ignored(oslo, late):
    await oslo.publish(full(90), full(1, booking("new"), epoch="two"), late)

    assert await oslo.fresh()
    assert await oslo.cached() == (1, {"new"})


async def test_a_planner_is_stale_from_30_s_of_silence_until_the_next_update(federation, oslo):
    await oslo.publish(full(1, booking("b1", gpu=8)))
    federation.clock.set("08:00:29")
    assert (await oslo.look(gpu=1)).status == "busy"

    federation.clock.set("08:00:30")
    assert await oslo.status() == {"peer_id": "oslo", "epoch": "one", "seq": 1, "age_s": 30, "fresh": False}
    unknown = await oslo.look(gpu=1)
    assert unknown.status == "unknown"
    assert "oslo" in unknown.warnings[0]

    await oslo.publish(update(1))
    assert (await oslo.look(gpu=1)).status == "busy"


async def test_heartbeats_keep_a_planner_fresh_and_unchanged(federation, oslo):
    await oslo.publish(full(1, booking("b1")))
    federation.clock.set("08:00:25")
    await oslo.publish({"peer_id": "oslo", "epoch": "one", "seq": 1})
    federation.clock.set("08:00:50")

    assert await oslo.fresh()
    assert await oslo.cached() == (1, {"b1"})


async def test_the_cache_drops_a_draft_when_it_expires(federation, oslo):
    await oslo.publish(full(1, booking("draft", gpu=8, state="draft", expires_at=iso("08:00:10"))))
    federation.clock.set("08:00:09")
    assert (await oslo.look(gpu=1)).conflicts[0].cause == "hold"

    federation.clock.set("08:00:11")
    assert (await oslo.look(gpu=8)).status == "available"
    assert await oslo.cached() == (1, set())


async def test_a_draft_that_was_confirmed_outlives_its_expiry(federation, oslo):
    await oslo.publish(full(1, booking("b1", state="draft", expires_at=iso("08:00:10"))))
    await oslo.publish(update(2, booking("b1")))
    federation.clock.set("08:00:11")
    assert await oslo.cached() == (2, {"b1"})


async def test_null_lists_are_empty(oslo):
    await oslo.publish(full(1, bookings=None, removed=None, removed_resources=None))
    await oslo.publish(update(2, booking("b1", replaces=None), resources=None, removed=None))
    assert await oslo.cached() == (2, {"b1"})


async def test_unknown_fields_are_ignored(oslo):
    resources = {"gpu": {**GPUS["gpu"], "rack": 4}}
    await oslo.publish(full(1, booking("b1", colour="red"), resources=resources, written_by={"go": 1.24}))
    assert await oslo.cached() == (1, {"b1"})


BAD = {
    "empty": b"",
    "not JSON": b"{seq: 2",
    "not UTF-8": b'{"peer_id": "oslo", "epoch": "\xff", "seq": 2}',
    "not an object": b"[2]",
    "nested too deep": b'{"x": ' + b"[" * 5000 + b"]" * 5000 + b"}",
    "no seq": {"peer_id": "oslo", "epoch": "one"},
    "negative seq": update(-2),
    "another peer's id": update(2, booking("b2"), peer_id="nice"),
    "no offset": update(2, booking("b2", start="2027-01-04T10:00:00")),
    "ends before it starts": update(2, booking("b2"), booking("b3", during="11:00-10:00"), removed=["b1"]),
    "negative amount": update(2, booking("b2", gpu=-1)),
    "amount beyond 64 bits": full(2, booking("b2", gpu=2**70)),
    "sum beyond 64 bits": full(2, *(booking(f"b{n}", gpu=2**62) for n in range(2, 9))),
}


@pytest.mark.parametrize("bad", BAD.values(), ids=BAD)
async def test_a_bad_update_is_logged_and_dropped_whole(oslo, bad):
    await oslo.publish(full(1, booking("b1")))
    with capture_logs() as logs:
        await oslo.publish(bad)

    assert [(line["event"], line["subject"]) for line in logs] == [
        ("message dropped", "scheduler.v1.planner.oslo")
    ]
    assert await oslo.cached() == (1, {"b1"})
    await oslo.publish(update(2, booking("next")))
    assert await oslo.cached() == (2, {"b1", "next"})


async def test_a_program_that_answers_no_hold_is_believed_again_with_its_next_heartbeat(lyon, oslo):
    await oslo.publish(full(1, booking("b1", gpu=8)))
    assert (await lyon.hold(on="oslo/gpu", gpu=1, during="12:00-13:00")).status == "unknown"
    await oslo.publish(update(1))
    assert (await oslo.look(gpu=1)).status == "busy"
