import asyncio

import pytest

from scheduler_svc.coordinator import moveup
from scheduler_svc.coordinator.changes import Changes
from tests.sites import at, iso
from tests.waiting import eventually

SOON = {"when_possible": True, "start": iso("10:00")}


async def test_it_takes_the_earliest_start_and_moves_up_to_its_own_bound(federation, lyon, paris):
    await paris.offer(gpu=1)
    blocker = await paris.book(gpu=1, during="09:00-12:00")
    waiting = await lyon.book(on="paris/pool", gpu=1, duration_s=3600, **SOON)
    assert waiting.start == at("12:00")

    await paris.change(blocker, end="11:00")
    await federation.work()
    assert (await lyon.get(waiting)).start == at("11:00")

    await paris.cancel(blocker)
    await federation.work()
    assert [(b["start"], b["end"]) for b in await paris.bookings()] == [(iso("10:00"), iso("11:00"))]


async def test_it_moves_no_nearer_than_the_asap_buffer(federation, lyon):
    await lyon.offer(gpu=1)
    blocker = await lyon.book(gpu=1, during="09:00-12:00")
    waiting = await lyon.book(gpu=1, duration_s=3600, **SOON)
    await federation.at("10:30")
    await lyon.cancel(blocker)
    await federation.work()
    assert (await lyon.get(waiting)).start == at("10:32")


async def test_the_smallest_moves_first_and_none_moves_later(federation, lyon):
    await lyon.offer(gpu=2)
    blocker = await lyon.book(gpu=2, during="10:00-12:00")
    large = await lyon.book(gpu=2, duration_s=7200, **SOON)
    small = await lyon.book(gpu=1, duration_s=1800, **SOON)
    assert (large.start, small.start) == (at("12:00"), at("14:00"))

    await lyon.cancel(blocker)
    await federation.work()

    assert [(await lyon.get(each)).start for each in (small, large)] == [at("10:00"), at("10:30")]


async def test_capacity_that_came_free_during_the_hold_is_not_missed(federation, lyon):
    await lyon.offer(gpu=1)
    blocker = await lyon.book(gpu=1, during="10:00-12:00")
    held = await lyon.hold(gpu=1, duration_s=600, **SOON)
    await lyon.cancel(blocker)
    await federation.work()
    await lyon.confirm(held)
    await federation.work()
    assert (await lyon.get(held)).start == at("10:00")


async def test_a_preempted_one_is_booked_again_unless_it_is_cancelled(federation, lyon, paris):
    await paris.offer(gpu=1)
    waiting = await lyon.book(on="paris/pool", gpu=1, duration_s=3600, **SOON)

    await paris.book(gpu=1, during="10:00-13:00", preemption=True)
    await federation.work()

    again = await lyon.get(waiting)
    assert (again.state, again.start, again.end) == ("confirmed", at("13:00"), at("14:00"))
    assert [e["type"] for e in await lyon.items("/v1/events")] == ["confirmed", "preempted", "moved"]

    await paris.put("/v1/maintenance/dead", resource="pool", start=iso("13:00"), force=True)
    await federation.work()
    assert (await lyon.get(waiting)).state == "preempted"
    await lyon.cancel(waiting)
    await paris.call("DELETE", "/v1/maintenance/dead", expect=204)
    await federation.work()
    assert (await lyon.get(waiting)).state == "cancelled"


async def test_a_start_that_the_user_has_chosen_stays(federation, lyon):
    await lyon.offer(gpu=1)
    waiting = await lyon.book(gpu=1, duration_s=600, **SOON)
    await lyon.change(waiting, start="15:00")
    await federation.at("08:01")
    assert (await lyon.get(waiting)).start == at("15:00")


async def test_another_replica_goes_on_moving_them_up(federation, lyon):
    await lyon.offer(gpu=1)
    blocker = await lyon.book(gpu=1, during="10:00-12:00")
    waiting = await lyon.book(gpu=1, duration_s=600, **SOON)
    replica = await federation.site("lyon")
    await lyon.bus.close()
    await lyon.peer.background.close()
    federation.sites.remove(lyon)

    await replica.cancel(blocker)
    await federation.at("08:00:10")

    assert (await replica.get(waiting)).start == at("10:00")
    await lyon.stop()


async def test_a_preempted_hold_does_not_claim_to_be_waiting(lyon):
    await lyon.offer(gpu=1)
    held = await lyon.hold(gpu=1, duration_s=600, **SOON)
    await lyon.put("/v1/maintenance/dead", resource="pool", force=True)
    assert not (await lyon.get(held)).when_possible


async def queue_of_three(site, owner):
    """A blocker until 14:00, and waiters of an hour each behind it."""
    await owner.offer(gpu=1)
    blocker = await owner.book(gpu=1, during="10:00-14:00")
    waiters = [await site.book(on=f"{owner.id}/pool", gpu=1, duration_s=3600, **SOON) for _ in range(3)]
    await site.federation.work()
    return blocker, waiters


async def starts(site, schedulings):
    return sorted([(await site.get(each)).start for each in schedulings])


@pytest.fixture
def moves_go_on(monkeypatch):
    """No waiter moves until this event is set."""
    event, move_up = asyncio.Event(), Changes.move_up

    async def when_set(*arguments):
        await event.wait()
        return await move_up(*arguments)

    monkeypatch.setattr(Changes, "move_up", when_set)
    return event


@pytest.mark.parametrize("asked", ["lyon/pool", "paris/pool", "*/pool"])
async def test_a_new_request_does_not_take_a_release_before_the_waiters(lyon, paris, asked):
    owner = lyon if asked == "lyon/pool" else paris
    blocker, waiters = await queue_of_three(lyon, owner)
    await owner.cancel(blocker)

    new = await lyon.hold(on=asked, gpu=1, duration_s=3600, **SOON)

    assert await starts(lyon, waiters) == [at("10:00"), at("11:00"), at("12:00")]
    assert new.start == at("13:00")


async def test_a_new_request_on_another_replica_lets_the_waiters_go_first(federation, lyon):
    blocker, waiters = await queue_of_three(lyon, lyon)
    replica = await federation.site("lyon")
    await federation.work()
    await replica.cancel(blocker)

    asking = asyncio.create_task(replica.hold(gpu=1, duration_s=3600, **SOON))
    await eventually(lambda: _worked(federation, asking))

    assert await starts(lyon, waiters) == [at("10:00"), at("11:00"), at("12:00")]
    assert asking.result().start == at("13:00")


async def _worked(federation, task):
    await federation.work()
    return task.done()


async def test_if_the_waiters_are_slow_a_new_request_goes_behind_them_and_moves_up_later(
    federation, lyon, moves_go_on, monkeypatch
):
    monkeypatch.setattr(moveup, "GIVE_WAY_S", 0.05)
    blocker, waiters = await queue_of_three(lyon, lyon)
    await lyon.cancel(blocker)

    new = await lyon.book(gpu=1, duration_s=7200, **SOON)
    assert new.start == at("17:00")

    moves_go_on.set()
    await federation.work()
    assert await starts(lyon, waiters) == [at("10:00"), at("11:00"), at("12:00")]
    assert (await lyon.get(new)).start == at("13:00")


async def test_if_the_waiters_are_slow_a_request_with_a_deadline_must_ask_again(
    federation, lyon, moves_go_on, monkeypatch
):
    monkeypatch.setattr(moveup, "GIVE_WAY_S", 0.05)
    blocker, _ = await queue_of_three(lyon, lyon)
    await lyon.cancel(blocker)
    wish = {"gpu": 1, "duration_s": 3600, "finish_by": iso("14:00"), **SOON}

    problem = await lyon.call("POST", "/v1/check", lyon.request(hold=True, **wish), expect=503)
    assert "still being offered" in problem["detail"]

    moves_go_on.set()
    await federation.work()
    assert (await lyon.hold(**wish)).start == at("13:00")


async def test_a_fixed_start_or_another_resource_does_not_wait_for_the_waiters(lyon, moves_go_on):
    await lyon.offer("other", gpu=1)
    blocker, _ = await queue_of_three(lyon, lyon)
    await lyon.cancel(blocker)

    assert (await lyon.hold(on="lyon/other", gpu=1, duration_s=3600, **SOON)).start == at("10:00")
    assert (await lyon.hold(gpu=1, during="10:00-11:00")).available


async def test_near_moves_a_waiter_only_once_the_gap_is_an_hour_away(federation):
    site = await federation.site("nice", move_up="near")
    await site.offer(gpu=1)
    blocker = await site.book(gpu=1, during="10:00-14:00")
    waiting = await site.book(gpu=1, duration_s=3600, **SOON)
    await site.cancel(blocker)

    await federation.at("08:57:59")
    assert (await site.get(waiting)).start == at("14:00")
    await federation.at("08:58:00")
    assert (await site.get(waiting)).start == at("10:00")


@pytest.mark.parametrize(("rule", "first"), [("eager", "small"), ("near", "patient")])
async def test_the_rule_says_who_gets_a_gap(federation, rule, first):
    site = await federation.site("nice", move_up=rule)
    await site.offer(gpu=1)
    blocker = await site.book(gpu=1, during="08:00-20:00")
    waiters = {"patient": await site.book(gpu=1, duration_s=7200, when_possible=True)}
    await federation.at("12:00")
    waiters["small"] = await site.book(gpu=1, duration_s=5400, when_possible=True)

    await site.cancel(blocker)
    await federation.work()

    assert (await site.get(waiters[first])).start == at("12:02")


async def test_near_books_a_preempted_one_again_however_far_away(federation):
    site = await federation.site("nice", move_up="near")
    await site.offer(gpu=1)
    waiting = await site.book(gpu=1, duration_s=3600, **SOON)
    await site.book(gpu=1, during="10:00-18:00", preemption=True)
    await federation.work()
    assert (await site.get(waiting)).start == at("18:00")
