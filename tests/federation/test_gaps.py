"""A cache that has missed something asks for a snapshot."""

import pytest

from tests.federation.foreign import booking, full, update
from tests.waiting import eventually


@pytest.fixture(autouse=True)
async def snapshots(oslo):
    await oslo.serve_snapshots()


@pytest.mark.parametrize("sign", [update(3, booking("b3")), update(3), update(2)], ids=str)
async def test_a_planner_is_not_fresh_from_a_gap_until_the_snapshot(oslo, sign):
    await oslo.publish(full(1, booking("b1")), sign)
    assert await eventually(lambda: oslo.requests) == [{"epoch": "one", "seq": 1}]
    assert not await oslo.fresh()

    await oslo.answer(full(3, booking("b2"), booking("b3")))
    assert await oslo.fresh()
    assert await oslo.cached() == (3, {"b2", "b3"})


async def test_an_unknown_peer_is_asked_for_its_planner(oslo):
    await oslo.publish(update(12))
    await oslo.answer(full(12, booking("b1")))

    assert oslo.requests == [{}]
    assert await oslo.cached() == (12, {"b1"})


async def test_a_delta_of_a_new_epoch_is_not_applied_to_the_old_planner(oslo):
    await oslo.publish(full(1, booking("old")), update(2, booking("new"), epoch="two"))
    assert not await oslo.fresh()

    await oslo.answer(full(2, booking("new"), epoch="two"))
    assert await oslo.cached() == (2, {"new"})


async def test_deltas_that_overtake_the_snapshot_are_applied_after_it(oslo):
    await oslo.publish(full(1), update(3, booking("b3")), update(5, removed=["b2"]), update(4, booking("b4")))
    await oslo.answer(full(3, booking("b2"), booking("b3")))

    assert await oslo.cached() == (5, {"b3", "b4"})
    assert len(oslo.requests) == 1


async def test_a_snapshot_may_come_in_pages(oslo):
    await oslo.publish(update(4))
    await oslo.answer(full(4, booking("b1"), next="second"), full(4, booking("b2"), resources={}))

    assert oslo.requests == [{}, {"cursor": "second"}]
    assert await oslo.cached() == (4, {"b1", "b2"})


async def test_pages_of_different_moments_are_not_joined(oslo):
    await oslo.publish(full(1), update(4))
    await oslo.answer(full(4, booking("b1"), next="second"), full(5, booking("b2")))

    status = await oslo.status()
    assert (status["seq"], status["fresh"]) == (1, False)


async def test_a_late_snapshot_does_not_undo_a_newer_full_update(oslo):
    await oslo.publish(full(1), update(3))
    await eventually(lambda: oslo.requests)
    await oslo.publish(full(9, booking("new")))
    await oslo.answer(full(3, booking("old")))

    assert await oslo.cached() == (9, {"new"})


async def test_a_late_snapshot_does_not_bring_back_an_epoch_that_was_left(oslo):
    await oslo.publish(full(1), update(3))
    await eventually(lambda: oslo.requests)
    await oslo.publish(full(1, epoch="two"))
    await oslo.answer(full(3, booking("old")))
    await oslo.publish(update(2, booking("new"), epoch="two"))

    assert await oslo.cached() == (2, {"new"})


async def test_a_peer_that_is_asked_may_return_to_an_epoch_after_a_stray_update(federation, oslo):
    await oslo.publish(full(1), full(1, epoch="stray"))
    federation.clock.set("08:01")
    oslo.replies.put_nowait(full(2, booking("b2")))
    assert await oslo.cached() == (2, {"b2"})

    await oslo.publish(update(3, booking("b3")))
    assert await oslo.cached() == (3, {"b2", "b3"})


@pytest.mark.parametrize(
    "sign",
    [update(2, entry="real-2"), update(3, booking("b3"), entry="real-3", previous="real-2")],
    ids=["heartbeat", "next delta"],
)
async def test_a_delta_from_another_copy_of_the_store_does_not_stay(oslo, sign):
    await oslo.publish(
        full(1, entry="one"), update(2, booking("stray"), entry="copy-2", previous="one"), sign
    )
    assert await eventually(lambda: oslo.requests) == [{"epoch": "one", "seq": 2, "entry": "copy-2"}]
    assert not await oslo.fresh()

    await oslo.answer(full(3, booking("b3"), entry="real-3"))
    assert await oslo.cached() == (3, {"b3"})
