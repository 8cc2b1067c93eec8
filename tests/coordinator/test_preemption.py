"""Evicting bookings of lower priority: who is named, and that nobody goes before the confirmation."""

import asyncio

import pytest
from msgspec import structs

from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.coordinator import delivery
from tests.sites import at, iso, path_of

BOTH = ["lyon/pool", "paris/pool"]
URGENT = {"gpu": 1, "during": "10:00-11:00", "preemption": True}


@pytest.fixture
async def victim(lyon, paris, nice):
    """A scheduling of nice that fills lyon and paris."""
    for owner in (lyon, paris):
        await owner.offer(gpu=1)
        await owner.grant_priority()
    return await nice.book(on=BOTH, gpu=1, during="09:00-12:10")


async def holders(site):
    return {(each["scheduling_id"], each["state"]) for each in await site.bookings()}


async def test_preemption_is_available_with_the_victims_and_the_alternative(paris, victim):
    result = await paris.check(on="lyon/pool", **URGENT)
    assert (result.available, result.preemptible, result.next_slot) == (True, True, at("12:15"))
    assert result.warnings[0].startswith("lyon/pool is short of 1 gpu")
    (named,) = result.victims
    assert (named.id, named.resource, named.instance) == (victim.bookings[0].id, "lyon/pool", "a")
    assert (named.start, named.end, named.demand, named.priority) == (at("09:00"), at("12:10"), {"gpu": 1}, 0)


async def test_a_hold_lists_its_victims_and_a_victim_keeps_what_it_had(paris, nice, federation, victim):
    held = await paris.hold(on=BOTH, **URGENT)
    read = await paris.get(held)
    assert read.evicts == 2
    assert {(each.id, each.resource, each.end) for each in read.victims} == {
        (each.id, each.resource, each.end) for each in victim.bookings
    }
    assert (await paris.confirm(held)).evicts == 0
    assert (await paris.get(held)).victims == []
    await federation.work()

    lost = await nice.get(victim)
    assert (lost.state, lost.bookings, lost.resources) == ("preempted", [], BOTH)
    assert [(each.resource, each.end) for each in lost.dropped] == [(name, at("12:10")) for name in BOTH]


@pytest.mark.parametrize(("theirs", "ours", "evicts"), [(49, None, True), (50, None, False), (0, 0, False)])
async def test_only_a_strictly_lower_priority_is_evicted(lyon, theirs, ours, evicts):
    await lyon.offer(gpu=1)
    await lyon.book(gpu=1, during="10:00-11:00", priority=theirs)
    result = await lyon.hold(**URGENT, priority=ours)
    assert (result.available, bool(result.victims), result.preemptible) == (evicts, evicts, True)


async def test_priority_alone_evicts_nobody(lyon):
    await lyon.offer(gpu=1)
    await lyon.book(gpu=1, during="10:00-11:00")
    result = await lyon.hold(gpu=1, during="10:00-11:00", priority=100)
    assert (result.status, result.preemptible, result.victims) == ("busy", False, [])


async def test_a_free_instance_is_taken_before_anybody_is_evicted(lyon):
    await lyon.offer(gpu=1, instances="ab")
    await lyon.book(gpu=1, during="10:00-11:00", priority=7)
    free = await lyon.check(**URGENT)
    assert (free.bookings[0].instance, free.victims, free.preemptible) == ("b", [], True)
    await lyon.book(gpu=1, during="10:00-11:00", priority=3)
    assert [(each.instance, each.priority) for each in (await lyon.check(**URGENT)).victims] == [("b", 3)]


async def test_nobody_is_named_if_another_resource_cannot_be_freed(lyon, paris, victim):
    await lyon.offer("other", gpu=1)
    await lyon.book(on="lyon/other", gpu=1, during="10:00-11:00", priority=90)
    result = await paris.hold(on=["lyon/other", "paris/pool"], **URGENT)
    assert (result.available, result.status, result.victims) == (False, "busy", [])
    assert await holders(paris) == {(victim.scheduling_id, "confirmed")}


async def test_a_victim_goes_on_all_its_peers_and_only_at_the_confirmation(lyon, paris, nice, victim):
    held = await paris.hold(on="lyon/pool", **URGENT)
    assert await nice.get(victim) == victim
    assert await holders(lyon) == {(victim.scheduling_id, "confirmed"), (held.scheduling_id, "draft")}

    await paris.confirm(held)

    assert (await nice.get(victim)).state == "preempted"
    assert await holders(lyon) == {(held.scheduling_id, "confirmed")}
    assert await holders(paris) == set()


async def test_a_victims_coordinator_learns_of_it_when_it_is_back(federation, lyon, paris, nice, victim):
    await nice.stop()
    await lyon.book(**URGENT)
    await lyon.restart()
    await nice.start()
    await federation.at("08:01")
    assert (await nice.get(victim)).state == "preempted"
    assert await holders(paris) == set()


async def test_a_confirmation_that_fails_evicts_nobody(lyon, paris, nice, victim):
    held = await lyon.hold(on=BOTH, **URGENT)
    await paris.stop()
    await lyon.call("POST", f"{path_of(held)}/confirm", expect=503)
    assert await nice.get(victim) == victim
    assert (victim.scheduling_id, "confirmed") in await holders(lyon)


async def test_a_claim_that_lapses_leaves_the_victim_and_frees_it_for_others(federation, lyon, nice, victim):
    lapsing = await lyon.hold(**URGENT)
    assert not (await lyon.hold(gpu=1, during="11:00-12:00")).available
    await federation.at("08:05")
    await lyon.call("POST", f"{path_of(lapsing)}/confirm", expect=409)
    assert await nice.get(victim) == victim
    assert await holders(lyon) == {(victim.scheduling_id, "confirmed")}
    assert (await lyon.hold(**URGENT)).available


async def test_of_rival_claimants_one_wins(lyon, paris, nice, victim):
    results = await asyncio.gather(*(site.hold(on="lyon/pool", **URGENT) for site in (lyon, paris, nice)))
    assert sorted(result.status for result in results) == ["available", "busy", "busy"]


async def test_checking_again_elsewhere_spares_the_first_victim(lyon, nice, victim):
    held = await lyon.hold(**URGENT)
    again = await lyon.hold(**URGENT | {"during": "13:00-14:00"}, scheduling_id=held.scheduling_id)
    await lyon.confirm(again)
    assert await nice.get(victim) == victim


async def test_checking_again_may_claim_the_same_victim(lyon, nice, victim):
    held = await lyon.hold(**URGENT)
    again = await lyon.hold(**URGENT | {"during": "10:30-11:30"}, scheduling_id=held.scheduling_id)
    assert (again.revision, again.victims) == (2, [structs.replace(held.victims[0], needed_at=at("10:30"))])
    await lyon.confirm(again)
    assert (await nice.get(victim)).state == "preempted"


async def test_a_victim_that_leaves_by_itself_does_not_free_the_claimed_room(lyon, nice, victim):
    held = await lyon.hold(**URGENT)
    await nice.cancel(victim)
    assert not (await lyon.hold(gpu=1, during="10:00-11:00")).available
    assert (await lyon.confirm(held)).state == "confirmed"
    assert (await nice.get(victim)).state == "cancelled"


async def test_a_running_victim_keeps_what_it_has_used(federation, lyon, paris, nice, victim):
    await federation.at("09:30")
    await lyon.book(**URGENT | {"during": "09:30-11:00"})
    evicted = await nice.get(victim)
    assert (evicted.state, evicted.phase, evicted.end) == ("preempted", "ended", at("09:30"))
    assert [each["end"] for each in await paris.bookings(to=iso("12:00"))] == [iso("09:30")]


async def test_an_evicted_hold_cannot_be_confirmed(lyon, paris):
    await lyon.offer(gpu=1)
    held = await paris.hold(on="lyon/pool", gpu=1, during="10:00-11:00")
    await lyon.book(**URGENT)
    problem = await paris.call("POST", f"{path_of(held)}/confirm", expect=409)
    assert (problem["code"], (await paris.get(held)).state) == ("busy", "preempted")


async def test_an_admin_preempts_a_booking_and_with_it_the_scheduling(lyon, paris, nice, victim):
    path = f"/v1/bookings/{victim.bookings[0].id}"
    await paris.call("DELETE", path, expect=404)
    await lyon.call("DELETE", path, expect=204)
    assert (await nice.get(victim)).state == "preempted"
    assert await holders(lyon) == await holders(paris) == set()


async def test_a_refusal_says_so_when_another_preemption_has_the_victim(lyon):
    await lyon.offer("one", gpu=1)
    wanted = {"on": "lyon/one", "gpu": 1, "during": "10:00-11:00"}
    await lyon.book(**wanted)
    rival = await lyon.hold(**wanted, preemption=True, priority=1)

    refused = await lyon.hold(**wanted, preemption=True, priority=100)
    await lyon.confirm(rival)

    assert "part of another preemption" in refused.warnings[-1]
    assert (await lyon.hold(**wanted, preemption=True, priority=100)).available


@pytest.mark.parametrize("buffer_s", [600, 3600])
async def test_a_victim_is_accounted_for_all_that_it_ran_despite_a_buffer(federation, lyon, buffer_s):
    await lyon.offer(gpu=1, buffer_s=buffer_s)
    await lyon.book(gpu=1, during="09:00-15:00")
    await federation.at("09:30")
    await lyon.book(gpu=1, during="09:32-11:00", preemption=True)
    period = {"from": iso("08:00"), "to": iso("09:31")}
    for time in ("09:31", "2027-01-05 09:00"):
        await federation.at(time)
        assert [each["end"] for each in await lyon.bookings(**period)] == [iso("09:30")]
        assert [row["booked_hours"] for row in await lyon.items("/v1/reports/usage", **period)] == [0.5]


async def test_repeating_an_admins_eviction_spares_what_was_booked_again(federation, lyon):
    await lyon.offer(gpu=1)
    await lyon.book(gpu=1, duration_s=3600, when_possible=True)
    await federation.at("08:30")
    (running,) = await lyon.bookings()
    for status in (204, 404):
        await lyon.call("DELETE", f"/v1/bookings/{running['id']}", expect=status)
        await federation.work()
    assert [each["type"] for each in await lyon.items("/v1/events")].count("preempted") == 1


async def test_a_silent_coordinator_is_waited_for_only_once(federation, lyon, paris, monkeypatch):
    async def silence(subject, data, timeout_s):
        await answered.wait()
        raise Unreachable("lost")

    async def wait_briefly(tasks, within_s):
        waited.append(len(list(tasks)))

    answered, waited = asyncio.Event(), []
    await lyon.offer(gpu=2)
    await paris.book(on="lyon/pool", gpu=1, during="10:00-11:00")
    monkeypatch.setattr(lyon.bus, "request", silence)
    monkeypatch.setattr(delivery, "wait_briefly", wait_briefly)
    await lyon.call("DELETE", f"/v1/bookings/{(await lyon.bookings())[0]['id']}", expect=204)
    await lyon.book(gpu=1, during="10:00-11:00")
    answered.set()
    assert waited == [1, 0]
