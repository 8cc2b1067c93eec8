"""Kinds of fault that users of other booking systems have reported, each with the right answer."""

import asyncio

from tests.sites import at, iso, path_of, step


async def test_of_simultaneous_bookers_exactly_one_wins(lyon, paris, nice):
    await lyon.offer(gpu=1)
    askers = [lyon, paris, nice] * 7
    results = await asyncio.gather(
        *(site.hold(on="lyon/pool", gpu=1, during="10:00-11:00") for site in askers[:20])
    )
    assert sorted(result.status for result in results) == ["available"] + ["busy"] * 19
    assert len(await lyon.bookings()) == 1


async def test_holds_count_against_capacity(lyon):
    await lyon.offer(gpu=4)
    await lyon.hold(gpu=3, during="10:00-11:00")
    second = await lyon.hold(gpu=3, during="10:00-11:00")
    assert second.status == "busy"
    assert [(each.needed, each.free, each.cause) for each in second.conflicts] == [(3, 1, "hold")]


async def test_a_late_confirmation_leaves_the_next_booker_alone(federation, lyon, paris):
    await lyon.offer(gpu=1)
    late = await paris.hold(on="lyon/pool", gpu=1, during="10:00-11:00")
    federation.clock.set("08:05")
    next_booker = await lyon.book(gpu=1, during="10:00-11:00")

    problem = await paris.call("POST", f"{path_of(late)}/confirm", expect=409)

    assert problem["code"] == "hold_expired"
    assert await lyon.get(next_booker) == next_booker
    assert [each["scheduling_id"] for each in await lyon.bookings()] == [next_booker.scheduling_id]


async def test_abandoned_holds_come_back_with_no_sweeper(federation, lyon, paris):
    await lyon.offer(gpu=10)
    await paris.hold(on="lyon/pool", gpu=9, during="10:00-11:00")
    for now, free in (("08:04:59", False), ("08:05:00", True)):
        federation.clock.set(now)
        for site in (paris, lyon):
            result = await site.check(on="lyon/pool", gpu=10, during="10:00-11:00")
            assert (result.available, result.status) == (free, "available" if free else "busy")
    assert (await paris.hold(on="lyon/pool", gpu=10, during="10:00-11:00")).available


async def test_ones_own_hold_is_not_in_the_way(lyon, paris):
    await lyon.offer(gpu=1)
    first = await paris.hold(on="lyon/pool", gpu=1, during="10:00-11:00")
    again = await paris.hold(on="lyon/pool", gpu=1, during="10:30-11:30", scheduling_id=first.scheduling_id)
    assert (again.available, again.scheduling_id, again.revision) == (True, first.scheduling_id, 2)
    assert [each["start"] for each in await lyon.bookings()] == [iso("10:30")]


async def test_a_booking_may_start_when_another_ends(lyon):
    await lyon.offer(gpu=1)
    await lyon.book(gpu=1, during="10:00:00-10:00:10")
    assert (await lyon.check(gpu=1, start=iso("10:00:10"), duration_s=10)).available
    assert not (await lyon.check(gpu=1, start=iso("10:00:09"), duration_s=10)).available


async def test_the_whole_window_is_checked_and_not_only_its_start(lyon):
    await lyon.offer(gpu=1)
    await lyon.book(gpu=1, during="12:50-13:37")
    result = await lyon.check(gpu=1, start=iso("12:30"), duration_s=1800)
    assert result.status == "busy"
    assert (result.next_slot, result.earliest_start) == (at("13:45"), at("13:37"))
    assert result.longest_fit_s == 1200
    assert [(each.start, each.end) for each in result.conflicts] == [(at("12:50"), at("13:37"))]


async def test_amounts_add_up_only_where_they_overlap(lyon):
    await lyon.offer(cpu=10)
    await lyon.book(cpu=6, during="09:00-10:00")
    await lyon.book(cpu=6, during="10:00-11:00")
    assert (await lyon.check(cpu=4, during="09:00-11:00")).available
    assert not (await lyon.check(cpu=5, during="09:00-11:00")).available
    parallel = [step("lyon/pool", {"cpu": 3}, id=name, duration_s=7200) for name in "ab"]
    assert not (await lyon.check(steps=parallel, start=iso("09:00"))).available
    assert not (await lyon.check(steps=parallel, during="09:00-11:00")).available


async def test_every_resource_on_one_peer_is_checked(lyon):
    await lyon.offer("cpu", cpu=16)
    await lyon.offer("disk", kind="storage", storage="100GB")
    await lyon.book(on="lyon/disk", storage="100GB", during="10:00-11:00")
    workflow = {
        "steps": [step("lyon/cpu", {"cpu": 1}, duration_s=600)],
        "storage": [step("lyon/disk", {"storage": "1GB"})],
    }
    result = await lyon.check(workflow=workflow, start=iso("10:00"))
    assert result.status == "busy"
    assert [conflict.resource for conflict in result.conflicts] == ["lyon/disk"]
    assert [warning.split()[0] for warning in result.warnings] == ["lyon/disk"]


async def test_a_refusal_names_only_what_is_short(lyon):
    await lyon.offer(cpu=16, storage="100GB")
    await lyon.book(storage="80GB", during="10:00-11:00")
    busy = await lyon.check(cpu=4, storage="50GB", during="10:00-11:00")
    assert [(c.dimension, c.needed, c.free) for c in busy.conflicts] == [("storage", 50e9, 20e9)]

    never = await lyon.check(cpu=32, during="10:00-11:00")
    assert (never.status, never.next_slot, never.earliest_start) == ("never_fits", None, None)
    assert never.warnings == ["lyon/pool can never give 32 cpu: a has 16 cpu in all"]


async def test_an_unreachable_peer_leaves_no_draft_on_the_others(lyon, paris):
    await lyon.offer(gpu=1)
    await paris.offer(gpu=1)
    assert (await lyon.check(on="paris/pool", gpu=1, during="10:00-11:00")).status == "available"
    await paris.stop()

    result = await lyon.hold(on=["lyon/pool", "paris/pool"], gpu=1, during="10:00-11:00")

    assert (result.available, result.status, result.scheduling_id) == (False, "unknown", None)
    assert result.warnings == ["paris/pool is unknown: the peer paris did not answer"]
    assert await lyon.bookings() == []


async def test_a_restart_does_not_revive_what_was_released(lyon):
    await lyon.offer(cpu=4)
    await lyon.book(cpu=2, during="10:00-11:00")
    await lyon.cancel(await lyon.book(cpu=2, during="10:00-11:00"))
    await lyon.restart()
    assert (await lyon.check(cpu=2, during="10:00-11:00")).available
    assert not (await lyon.check(cpu=2.001, during="10:00-11:00")).available


async def test_preemption_evicts_no_more_than_it_must(lyon):
    await lyon.offer(gpu=8)
    booked = [
        await lyon.book(gpu=gpu, priority=priority, during="10:00-11:00")
        for gpu, priority in ((2, 1), (4, 2), (2, 3))
    ]
    too_large = await lyon.hold(gpu=9, priority=9, preemption=True, during="10:00-11:00")
    assert (too_large.available, too_large.victims) == (False, [])

    held = await lyon.hold(gpu=4, priority=9, preemption=True, during="10:00-11:00")
    assert [(victim.demand, victim.priority) for victim in held.victims] == [({"gpu": 4}, 2)]
    await lyon.confirm(held)
    assert [(await lyon.get(each)).state for each in booked] == ["confirmed", "preempted", "confirmed"]
