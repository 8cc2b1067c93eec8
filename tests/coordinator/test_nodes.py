"""A step on several instances: each booking has its own, wherever the scheduling goes."""

import asyncio

import pytest

from tests.sites import at, iso, step, window


@pytest.fixture(params=["lyon", "paris"])
async def owner(request, lyon, paris):
    """Lyon coordinates, and is the owner too or is not."""
    site = {"lyon": lyon, "paris": paris}[request.param]
    listed = [{"id": name, "capacity": {"gpu": 8}, "access": {"host": name}} for name in "abcd"]
    await site.put("/v1/resources/pool", instances=listed)
    await site.grant_priority()
    return site


def pair(owner, **fields):
    return {"steps": [step(f"{owner.id}/pool", {"gpu": 8}, nodes=2)], **fields}


async def take(owner, instance, during, **fields):
    selected = {f"{owner.id}/pool": instance}
    return await owner.book(gpu=1, during=during, selected_instances=selected, **fields)


def instances(scheduling):
    return sorted(booking.instance for booking in scheduling.bookings)


async def booked_at(owner, scheduling):
    found = await owner.bookings()
    return sorted(each["instance"] for each in found if each["scheduling_id"] == scheduling.scheduling_id)


async def test_each_booking_has_its_own_instance_and_access(lyon, owner):
    await take(owner, "a", "10:00-11:00")
    booked = await lyon.book(**pair(owner, during="10:00-11:00"))
    assert instances(booked) == await booked_at(owner, booked) == ["b", "c"]
    assert [each.access for each in booked.bookings] == [{"host": each.instance} for each in booked.bookings]

    await lyon.restart()
    assert await lyon.get(booked) == booked


async def test_it_waits_until_enough_instances_are_free_together(lyon, owner):
    for instance, during in {"a": "10:00-12:00", "b": "10:00-13:00", "c": "10:00-14:00"}.items():
        await take(owner, instance, during)
    await take(owner, "d", "12:30-15:00")
    answer = await lyon.check(**pair(owner, during="10:00-11:00"))
    assert (answer.status, answer.earliest_start) == ("busy", at("13:00"))


async def test_a_change_keeps_the_instances_that_still_fit(lyon, owner):
    booked = await lyon.book(**pair(owner, during="10:00-11:00"))
    await take(owner, "a", "12:00-13:00")
    moved = await lyon.change(booked, start="12:00")
    assert instances(moved) == await booked_at(owner, booked) == ["b", "c"]


async def test_maintenance_moves_only_the_booking_on_the_closed_instance(federation, lyon, owner):
    booked = await lyon.book(**pair(owner, during="10:00-11:00"))
    await owner.put("/v1/maintenance/fan", resource="pool", instance="b", force=True, **window("09:00-12:00"))
    await federation.work()
    after = await lyon.get(booked)
    assert instances(after) == await booked_at(owner, booked) == ["a", "c"]
    assert [each.access for each in after.bookings] == [{"host": each.instance} for each in after.bookings]


async def test_it_moves_up_onto_other_instances(federation, lyon, owner):
    blockers = {
        name: await take(owner, name, "10:00-12:00" if name in "ab" else "10:00-18:00") for name in "abcd"
    }
    waiter = await lyon.book(**pair(owner, start=iso("10:00"), duration_s=3600, when_possible=True))
    assert (waiter.start, instances(waiter)) == (at("12:00"), ["a", "b"])
    await owner.cancel(blockers["c"])
    await federation.work()
    assert (await lyon.get(waiter)).start == at("12:00")

    await owner.cancel(blockers["d"])
    await federation.work()
    after = await lyon.get(waiter)
    assert (after.start, instances(after)) == (at("10:00"), ["c", "d"])
    assert await booked_at(owner, waiter) == ["c", "d"]


async def test_preemption_evicts_only_as_many_as_it_lacks(federation, lyon, owner):
    priorities = {"a": 30, "b": 10, "c": 20}
    others = {
        name: await take(owner, name, "10:00-11:00", priority=each) for name, each in priorities.items()
    }
    booked = await lyon.book(**pair(owner, during="10:00-11:00", preemption=True))
    await federation.work()
    assert instances(booked) == ["b", "d"]
    states = {name: (await owner.get(each)).state for name, each in others.items()}
    assert states == {"a": "confirmed", "b": "preempted", "c": "confirmed"}


@pytest.mark.parametrize("pack", [False, True])
async def test_of_twelve_clients_that_race_for_3_of_10_nodes_exactly_three_book(lyon, paris, pack):
    await lyon.offer(instances="abcdefghij", gpu=8, pack=pack)

    async def race(site):
        held = await site.hold(steps=[step("lyon/pool", {"gpu": 8}, nodes=3)], during="10:00-11:00")
        return await site.confirm(held) if held.available else held

    answers = await asyncio.gather(*map(race, [lyon, paris] * 6))
    booked = [instances(each) for each in answers if getattr(each, "state", None) == "confirmed"]
    refused = [(each.status, each.shortfalls[0].free) for each in answers if not each.bookings]
    assert [len(each) for each in booked] == [3, 3, 3]
    assert refused == [("busy", 1)] * 9
    taken = sorted(each["instance"] for each in await lyon.bookings())
    assert taken == sorted({name for each in booked for name in each})
    assert len(taken) == 9
