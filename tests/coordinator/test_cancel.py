"""Dropping a hold, cancelling, and releasing what is running."""

import asyncio

import pytest

from tests.sites import at, iso, path_of, step

BOTH = ["lyon/pool", "paris/pool"]
WANTED = {"on": BOTH, "gpu": 1, "during": "10:00-11:00"}


@pytest.fixture(autouse=True)
async def offers(lyon, paris):
    await lyon.offer(gpu=1)
    await paris.offer(gpu=1)


@pytest.mark.parametrize("take", ["hold", "book"])
async def test_cancelling_frees_every_peer_and_may_be_repeated(lyon, paris, take):
    taken = await getattr(lyon, take)(**WANTED)
    await lyon.cancel(taken)
    cancelled = await lyon.get(taken)
    assert (cancelled.state, cancelled.phase, cancelled.bookings) == ("cancelled", "ended", [])

    successor = await paris.book(**WANTED)
    await lyon.cancel(taken)
    assert (await lyon.get(taken), await paris.get(successor)) == (cancelled, successor)


async def test_an_owner_that_was_down_is_told_even_after_a_restart(federation, lyon, paris):
    booked = await lyon.book(**WANTED)
    await paris.stop()
    await lyon.cancel(booked)
    assert ((await lyon.get(booked)).state, await lyon.bookings()) == ("cancelled", [])

    await federation.at("09:00")
    await lyon.restart()
    await paris.start()
    await federation.at("09:01")
    assert await paris.bookings() == []


async def test_a_running_scheduling_is_released_from_now(federation, lyon, paris):
    booked = await lyon.book(**WANTED)
    await federation.at("10:20")
    await lyon.cancel(booked)

    released = await lyon.get(booked)
    assert (released.state, released.phase, released.end) == ("cancelled", "ended", at("10:20"))
    assert await lyon.bookings() == await paris.bookings() == []
    assert [each["end"] for each in await paris.bookings(to=iso("12:00"))] == [iso("10:20")]
    assert (await paris.hold(on=BOTH, gpu=1, during="10:20-11:00")).available


async def test_a_release_keeps_the_steps_that_ran_and_drops_the_rest(federation, lyon, paris):
    first = step("lyon/pool", id="first", duration_s=600)
    second = step("paris/pool", id="second", duration_s=600, after=["first"])
    third = step("lyon/pool", id="third", duration_s=600, after=["second"])
    booked = await lyon.book(steps=[first, second, third], start=iso("10:00"))
    await federation.at("10:15")
    await lyon.cancel(booked)
    ran = {each.step: each.end for each in (await lyon.get(booked)).bookings}
    assert ran == {"first": at("10:10"), "second": at("10:15")}


async def test_the_buffer_follows_a_release(federation, lyon, paris):
    await paris.offer(gpu=1, buffer_s=1800)
    booked = await lyon.book(on="paris/pool", gpu=1, start=iso("10:00"))
    await federation.at("10:20")
    await lyon.cancel(booked)
    for now in ("10:20", "10:30", "10:45"):
        await federation.at(now)
        assert (await lyon.check(on="paris/pool", gpu=1, duration_s=60)).earliest_start == at("10:50")


async def test_cancelling_what_is_over_changes_nothing(federation, lyon):
    completed = await lyon.book(**WANTED)
    expired = await lyon.hold(gpu=1, during="12:00-13:00")
    for now in ("11:00", "12:00"):
        await federation.at(now)
        for scheduling, state in ((completed, "completed"), (expired, "expired")):
            await lyon.cancel(scheduling)
            assert (await lyon.get(scheduling)).state == state


async def test_a_cancellation_that_races_a_confirmation_leaves_nothing(lyon, paris):
    held = await lyon.hold(**WANTED)
    confirmation, _ = await asyncio.gather(lyon.http.post(f"{path_of(held)}/confirm"), lyon.cancel(held))
    assert confirmation.status_code in (200, 409)
    assert (await lyon.get(held)).state == "cancelled"
    assert await lyon.bookings() == await paris.bookings() == []


async def test_a_cancellation_that_races_a_second_hold_leaves_nothing(lyon, paris):
    held = await lyon.hold(**WANTED)
    again = lyon.request(on=BOTH, gpu=1, during="12:00-13:00", scheduling_id=held.scheduling_id)
    second, _ = await asyncio.gather(lyon.http.post("/v1/check", json=again), lyon.cancel(held))
    assert second.status_code in (200, 409)
    assert (await lyon.get(held)).state == "cancelled"
    assert await lyon.bookings() == await paris.bookings() == []


async def test_a_peer_without_a_part_cannot_cancel_another_peers_scheduling(lyon, paris, nice):
    booked = await lyon.book(**WANTED)
    await nice.call("DELETE", path_of(booked), expect=404)
    assert len(await paris.bookings()) == 1


async def test_a_cancellation_reaches_an_owner_that_was_away_for_a_month(federation, lyon, paris):
    await paris.offer(gpu=1)
    booked = await lyon.book(on="paris/pool", gpu=1, start=iso("10:00"))
    await paris.stop()
    await lyon.cancel(booked)
    await federation.at("2027-02-04 08:00")
    await paris.start()
    await federation.at("2027-02-04 08:01")
    assert await paris.bookings() == []
