"""What runs goes on until its capacity is needed."""

import pytest

from tests.sites import at, iso, step, window

BOTH = ["lyon/pool", "paris/pool"]
URGENT = {"gpu": 1, "during": "14:00-15:00", "preemption": True}


@pytest.fixture
async def running(federation, lyon, paris, nice):
    """A scheduling of nice that fills lyon and paris, and has run for an hour."""
    for owner in (lyon, paris):
        await owner.offer(gpu=1, access={"ssh": "node"})
    booked = await nice.book(on=BOTH, gpu=1, during="09:00-18:00")
    await federation.at("10:00")
    return booked


async def close(site, during):
    return await site.put("/v1/maintenance/m", resource="pool", force=True, **window(during))


async def story(site, scheduling):
    """Its events after the start."""
    events = [e for e in await site.items("/v1/events") if e["scheduling_id"] == scheduling.scheduling_id]
    return [(each["type"], each["end"][11:16], each.get("preempted_at", "")[11:16]) for each in events[2:]]


async def ends(*sites):
    return [sorted(each["end"][11:16] for each in await site.bookings()) for site in sites]


@pytest.mark.parametrize("cause", ["preemption", "maintenance"])
async def test_it_runs_on_all_its_owners_until_it_is_needed(federation, lyon, paris, nice, running, cause):
    if cause == "preemption":
        held = await lyon.hold(**URGENT)
        assert held.victims[0].needed_at == at("14:00")
        await lyon.confirm(held)
    else:
        assert (await close(lyon, "14:00-15:00"))["preempted"][0]["needed_at"] == iso("14:00")

    await federation.at("13:59")
    view = await nice.get(running)
    assert (view.state, view.phase, view.end, view.preempted_at) == (
        "confirmed",
        "active",
        *[at("14:00")] * 2,
    )
    assert [(each.end, each.access) for each in view.bookings] == [(at("14:00"), {"ssh": "node"})] * 2
    assert (await paris.check(gpu=1, during="13:59-15:00")).earliest_start == at("14:00")

    await federation.at("14:00")
    view = await nice.get(running)
    assert (view.state, view.end, view.bookings[0].access) == ("preempted", at("14:00"), {})
    for site in (lyon, paris, nice):
        assert await story(site, running) == [
            (kind, "14:00", "14:00") for kind in ("moved", "ending", "preempted")
        ]
    usage = await paris.items("/v1/reports/usage", **{"from": iso("08:00"), "to": iso("20:00")})
    assert [row["booked_hours"] for row in usage] == [5]


async def test_the_buffer_comes_before_the_time_that_is_needed(federation, lyon):
    await lyon.offer(gpu=1, buffer_s=600)
    booked = await lyon.book(gpu=1, during="08:00-18:00")
    held = await lyon.hold(**URGENT)
    await lyon.confirm(held)
    assert held.victims[0].needed_at == (await lyon.get(booked)).preempted_at == at("13:50")
    await close(lyon, "12:00-13:00")
    assert (await lyon.get(booked)).preempted_at == at("11:50")


async def test_each_victim_runs_until_the_step_that_needs_it(lyon):
    await lyon.offer(gpu=3)
    victims = [await lyon.book(gpu=1, during="08:00-18:00", priority=priority) for priority in (1, 2)]
    steps = [
        step("lyon/pool", {"gpu": n}, id=str(n), duration_s=3600, after=[str(n - 1)] * (n > 1))
        for n in (1, 2, 3)
    ]
    held = await lyon.hold(steps=steps, start=iso("10:00"), preemption=True)
    await lyon.confirm(held)
    assert [(await lyon.get(each)).preempted_at for each in victims] == [at("11:00"), at("12:00")]
    assert sorted(each.needed_at for each in held.victims) == [at("11:00"), at("12:00")]


async def test_a_quota_that_both_share_may_need_it_sooner(lyon):
    await lyon.offer(gpu=1)
    await lyon.offer("other", gpu=1)
    await lyon.put("/v1/quotas/one", subject="peer:lyon", max_concurrent={"gpu": 1})
    booked = await lyon.book(gpu=1, during="08:00-18:00")
    first = step("lyon/other", {"gpu": 1}, id="first", duration_s=3600)
    second = step("lyon/pool", {"gpu": 1}, id="second", duration_s=3600, after=["first"])
    await lyon.book(steps=[first, second], start=iso("10:00"), preemption=True)
    assert (await lyon.get(booked)).preempted_at == at("10:00")


async def test_a_victim_that_is_no_longer_needed_is_spared(lyon):
    await lyon.offer(gpu=2)
    victim, other = [await lyon.book(gpu=1, during="08:00-18:00", priority=priority) for priority in (0, 90)]
    held = await lyon.hold(**URGENT)
    await lyon.cancel(other)
    await lyon.confirm(held)
    assert await lyon.get(victim) == victim


async def test_it_goes_on_elsewhere_when_a_later_step_loses_its_place(federation, lyon, paris, nice):
    for owner in (lyon, paris):
        await owner.offer(gpu=1)
    steps = [step(BOTH[1], id="first", duration_s=7200), step(BOTH[0], duration_s=3600, after=["first"])]
    booked = await nice.book(steps=steps, start=iso("08:00"))
    await close(lyon, "09:00-12:00")
    await federation.at("09:59")
    assert ((await nice.get(booked)).state, await ends(lyon, paris)) == ("confirmed", [[], ["10:00"]])
    await federation.at("10:00")
    assert (await nice.get(booked)).state == "preempted"


async def test_its_user_may_cancel_or_shorten_it_meanwhile(federation, lyon, paris, nice, running):
    await close(lyon, "14:00-15:00")
    assert (await nice.change(running, end="14:00")).preempted_at == at("14:00")
    assert (await nice.change(running, end="12:00")).preempted_at is None
    await close(lyon, "11:00-15:00")
    await nice.cancel(running)
    await federation.at("11:00")
    view = await nice.get(running)
    assert (view.state, view.end, view.preempted_at) == ("cancelled", at("10:00"), None)


async def test_it_can_be_extended_again_only_if_the_capacity_is_free(federation, lyon, paris, nice, running):
    await close(lyon, "14:00-15:00")
    assert (await nice.change(running, end="18:00", expect=409))["longest_fit_s"] == 5 * 3600
    await lyon.call("DELETE", "/v1/maintenance/m", expect=204)
    assert (await nice.change(running, end="18:00")).preempted_at is None
    assert await ends(lyon, paris) == [["18:00"], ["18:00"]]
    await federation.at("18:00")
    assert [(await story(site, running))[-1][0] for site in (lyon, paris, nice)] == ["completed"] * 3


async def test_the_earliest_of_several_notices_counts(lyon, paris, nice, running):
    await lyon.book(**URGENT)
    await paris.book(**URGENT | {"during": "12:00-13:00"})
    assert (await nice.get(running)).preempted_at == at("12:00")
    assert await ends(lyon, paris) == [["12:00", "15:00"], ["12:00", "13:00"]]


async def test_an_admins_eviction_still_ends_it_now(lyon, paris, nice, running):
    await close(lyon, "14:00-15:00")
    await lyon.call("DELETE", f"/v1/bookings/{running.bookings[0].id}", expect=204)
    view = await nice.get(running)
    assert (view.state, view.end, await ends(lyon, paris)) == ("preempted", at("10:00"), [[], []])


async def test_the_notice_runs_out_while_its_coordinator_is_away(federation, lyon, paris, nice, running):
    await nice.stop()
    await close(lyon, "14:00-15:00")
    await lyon.restart()
    await federation.at("14:30")
    assert (await story(lyon, running))[-1] == ("preempted", "14:00", "14:00")
    await nice.start()
    await federation.at("14:31")
    view = await nice.get(running)
    assert (view.state, view.end, await ends(lyon, paris)) == ("preempted", at("14:00"), [[], []])


async def test_a_series_loses_the_rest_of_one_occurrence(federation, lyon):
    await lyon.offer(gpu=1)
    series = await lyon.book(gpu=1, during="08:00-09:00", cron="0 */2 * * *", count=2)
    await close(lyon, "08:30-09:30")
    first, _ = (await lyon.get(series)).occurrences
    assert (first.state, first.end, first.preempted_at) == ("confirmed", at("08:30"), at("08:30"))
    await federation.at("08:30")
    assert [each.state for each in (await lyon.get(series)).occurrences] == ["preempted", "confirmed"]


async def test_a_waiter_is_booked_again_for_its_whole_length_once_it_has_ended(federation, lyon):
    await lyon.offer(gpu=1)
    waiter = await lyon.book(gpu=1, duration_s=8 * 3600, when_possible=True)
    await federation.at("10:00")
    await lyon.book(**URGENT)
    await federation.at("13:00")
    assert (await lyon.get(waiter)).phase == "active"
    await federation.at("14:00")
    view = await lyon.get(waiter)
    assert (view.state, view.start, view.end, view.preempted_at) == (
        "confirmed",
        at("15:00"),
        at("23:00"),
        None,
    )


async def test_a_replica_whose_clock_is_behind_does_not_cut_a_notice_short(federation, lyon):
    await lyon.offer(gpu=1)
    booked = await lyon.book(gpu=1, during="10:00-18:00")
    await federation.at("10:00:10")
    behind = await federation.site("lyon")
    behind.clock_error_s = -8

    await close(behind, "10:00:05-11:00")
    await federation.work()
    view = await lyon.get(booked)
    assert (view.state, view.end) == ("preempted", at("10:00:05"))
