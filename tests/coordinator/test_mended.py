"""Races and edges that the simulation and the stateful test reach only by chance."""

import asyncio

import pytest

from scheduler_svc.bus.interface import Unreachable
from tests.sites import at, iso, step


def lose(monkeypatch, site, verb):
    """From now on, this site's calls with this verb get nowhere."""
    request = site.bus.request

    async def lossy(subject, data, timeout_s):
        if subject.endswith(f".{verb}"):
            raise Unreachable("lost")
        return await request(subject, data, timeout_s)

    monkeypatch.setattr(site.bus, "request", lossy)


async def test_evicting_an_occurrence_that_is_still_prepared_spares_the_others(
    federation, lyon, paris, monkeypatch
):
    await lyon.offer(gpu=1)
    lose(monkeypatch, paris, "settle")
    series = await paris.book(on="lyon/pool", gpu=1, during="10:00-10:30", cron="0 * * * *", count=3)
    (second,) = [each for each in await lyon.bookings() if each["start"] == iso("11:00")]
    assert second["state"] == "prepared"

    await lyon.call("DELETE", f"/v1/bookings/{second['id']}", expect=204)
    monkeypatch.undo()
    await federation.at("08:01")

    assert [each.state for each in (await paris.get(series)).occurrences] == [
        "confirmed",
        "preempted",
        "confirmed",
    ]
    assert [(each["start"], each["state"]) for each in await lyon.bookings()] == [
        (iso("10:00"), "confirmed"),
        (iso("12:00"), "confirmed"),
    ]


async def test_a_change_cannot_undo_an_eviction_that_its_coordinator_has_yet_to_hear_of(
    federation, lyon, paris, monkeypatch
):
    await lyon.offer(gpu=2)
    booked = await paris.book(on="lyon/pool", gpu=1, during="10:00-11:00")
    await federation.at("10:30")
    lose(monkeypatch, lyon, "report")
    await lyon.call("DELETE", f"/v1/bookings/{booked.bookings[0].id}", expect=204)

    problem = await paris.change(booked, end="12:00", expect=409)

    assert (problem["code"], (await paris.get(booked)).state) == ("ended", "preempted")
    ran = await lyon.bookings(**{"from": iso("08:00")})
    assert [(each["start"], each["end"]) for each in ran] == [(iso("10:00"), iso("10:30"))]


@pytest.mark.parametrize("now", ["11:00", "11:10"])
async def test_a_scheduling_can_be_ended_before_the_only_step_that_it_has_left(federation, lyon, paris, now):
    await lyon.offer(gpu=1)
    await paris.offer(gpu=1)
    steps = [
        step("lyon/pool", {"gpu": 1}, duration_s=3600),
        step("paris/pool", {"gpu": 1}, duration_s=3600, after=["lyon/pool"]),
    ]
    booked = await lyon.book(steps=steps, start=iso("10:00"))
    await federation.at(now)

    ended = await lyon.change(booked, end=now)

    assert ended.end == at(now)
    assert await paris.bookings() == []


async def test_a_move_up_that_an_owner_refuses_is_not_set_off_again_by_its_own_release(
    federation, lyon, paris
):
    await lyon.offer(gpu=2)
    await paris.offer(gpu=2)
    ahead = await lyon.book(gpu=2, during="10:00-11:00")
    waiting = await lyon.book(on=["lyon/pool", "paris/pool"], gpu=2, during="10:00-11:00", when_possible=True)
    await paris.put("/v1/quotas/q", subject="peers", max_concurrent={"gpu": 1})

    await lyon.cancel(ahead)
    await asyncio.wait_for(federation.work(), 10)
    assert (await lyon.get(waiting)).start == at("11:00")

    await paris.call("DELETE", "/v1/quotas/q", expect=204)
    await federation.at("08:00:30")
    await federation.work()
    assert (await lyon.get(waiting)).start == at("10:00")


async def test_a_shorter_scheduling_cannot_slide_a_step_over_the_quota_of_its_resource(lyon):
    await lyon.offer("x", gpu=4)
    await lyon.offer("y", gpu=4)
    await lyon.put("/v1/quotas/q", subject="project:default", resource="x", max_concurrent={"gpu": 1})
    steps = [
        step("lyon/x", {"gpu": 1}, duration_s=3600),
        step("lyon/y", {"gpu": 1}, duration_s=3600, after=["lyon/x"]),
    ]
    booked = await lyon.book(steps=steps, start=iso("10:00"))
    await lyon.book(on="lyon/x", gpu=1, during="11:00-12:00")

    assert (await lyon.change(booked, start="10:30", end="12:00", expect=409))["code"] == "over_quota"


async def test_a_victim_cannot_keep_the_quota_that_its_claimant_counts_on(lyon):
    await lyon.offer(gpu=1, instances=("a", "b"))
    await lyon.put("/v1/quotas/q", subject="project:default", max_concurrent={"gpu": 1})
    victim = await lyon.book(gpu=1, during="10:00-12:00")
    await lyon.hold(gpu=1, during="10:00-12:00", preemption=True, selected_instances={"lyon/pool": "a"})

    assert (await lyon.change(victim, end="11:00", expect=409))["code"] == "over_quota"


async def test_a_claimant_cannot_count_on_the_quota_of_a_victim_that_is_moving(lyon, paris, monkeypatch):
    await lyon.offer(gpu=1, instances=("a", "b"))
    await lyon.put("/v1/quotas/q", subject="peers", max_concurrent={"gpu": 1}, max_priority=100)
    on_a = {"on": "lyon/pool", "gpu": 1, "selected_instances": {"lyon/pool": "a"}}
    victim = await paris.book(on="lyon/pool", gpu=1, during="10:00-11:00")
    await lyon.book(during="11:00-12:00", **on_a)
    lose(monkeypatch, paris, "settle")
    assert (await paris.change(victim, end="12:00")).bookings[0].instance == "b"
    await paris.federation.work()

    assert (await paris.hold(during="10:00-11:00", preemption=True, **on_a)).status == "over_quota"


async def test_forced_maintenance_ends_what_is_left_of_a_booking_by_a_slower_clock(federation, lyon, paris):
    await lyon.offer(gpu=1, instances="ab")
    booked = await paris.book(on="lyon/pool", gpu=1, during="08:00-09:00")
    await federation.at("08:30")
    lyon.peer.ledger.clock = lambda: federation.clock() - 10
    await paris.change(booked, end="08:30")

    reply = await lyon.put("/v1/maintenance/m", resource="pool", instance="a", force=True)

    assert (len(reply["preempted"]), await lyon.bookings()) == (1, [])


async def test_a_hold_keeps_its_claim_when_its_first_step_is_over(federation, lyon):
    await lyon.offer(gpu=2)
    victim = await lyon.book(gpu=1, during="08:30-09:00")
    steps = [
        step("lyon/pool", {"gpu": 1}, duration_s=60) | {"id": "first"},
        step("lyon/pool", {"gpu": 2}, duration_s=3540, after=["first"]),
    ]
    held = await lyon.hold(steps=steps, start=iso("08:00"), preemption=True)
    await federation.at("08:02")

    assert (await lyon.hold(gpu=1, during="08:30-09:00")).status == "busy"
    await lyon.confirm(held)
    assert (await lyon.get(victim)).state == "preempted"


async def test_a_hold_fetches_again_a_planner_that_falls_out_of_step_before_it_is_read(
    federation, lyon, paris, monkeypatch
):
    await lyon.offer(gpu=1)
    await federation.work()
    ledger = paris.peer.ledger

    async def after_a_gap(command):
        monkeypatch.undo()
        paris.peer.cache.peers["lyon"].in_step = False
        return await ledger.execute(command)

    monkeypatch.setattr(ledger, "execute", after_a_gap)
    assert (await paris.hold(on="lyon/pool", gpu=1, during="10:00-11:00")).status == "available"


@pytest.mark.parametrize("hold", [False, True])
async def test_a_planner_that_falls_out_of_step_while_its_rules_are_asked_for_is_fetched_again(
    federation, lyon, paris, monkeypatch, hold
):
    await lyon.offer(gpu=1)
    await lyon.grant_priority()
    await federation.work()
    request = paris.bus.request

    async def with_a_gap(subject, data, timeout_s):
        if subject.endswith(".rules"):
            monkeypatch.undo()
            paris.peer.cache.peers["lyon"].in_step = False
        return await request(subject, data, timeout_s)

    monkeypatch.setattr(paris.bus, "request", with_a_gap)
    assert (await paris.check(on="lyon/pool", gpu=1, during="10:00-11:00", hold=hold)).status == "available"
    assert paris.bus.request == request


async def test_a_planner_that_falls_out_of_step_while_another_is_fetched_is_fetched_too(
    federation, lyon, nice, paris, monkeypatch
):
    await lyon.offer(gpu=1)
    await nice.offer(gpu=1)
    await federation.work()
    cached, request = paris.peer.cache.peers, paris.bus.request

    async def with_a_gap(subject, data, timeout_s):
        monkeypatch.undo()
        cached["lyon"].in_step = False
        return await request(subject, data, timeout_s)

    cached["nice"].in_step = False
    monkeypatch.setattr(paris.bus, "request", with_a_gap)
    checked = await paris.check(on=["lyon/pool", "nice/pool"], gpu=1, during="10:00-11:00")
    assert checked.status == "available"
