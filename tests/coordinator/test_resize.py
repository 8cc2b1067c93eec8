"""Growing and shrinking a booking, and what every change keeps of its `where` and `same`."""

import asyncio
from collections import Counter
from random import Random

import pytest

from tests.sites import at, iso, path_of, step

CAPACITY = {"gpu": 8, "cpu": 64}


@pytest.fixture(params=["lyon", "paris"])
async def owner(request, lyon, paris):
    """Lyon coordinates, and is the owner too or is not. An instance's rack is its letter, and a0 is old."""
    site = {"lyon": lyon, "paris": paris}[request.param]
    listed = [
        {"id": name, "capacity": CAPACITY, "labels": {"rack": name[0], "new": name != "a0"}}
        for name in ("a0", "a1", "a2", "a3", "b1", "b2", "b3", "b4")
    ]
    await site.put("/v1/resources/pool", instances=listed, default_per_gpu={"cpu": 4})
    await site.grant_priority()
    return site


@pytest.fixture
def book(lyon, owner):
    async def book(gpu=8, request=None, **fields):
        steps = [step(f"{owner.id}/pool", {"gpu": gpu}, where={"new": True}, same="rack", **fields)]
        return await lyon.book(steps=steps, during="10:00-12:00", **request or {})

    return book


async def take(owner, instance, during="10:00-12:00", gpu=1):
    return await owner.book(gpu=gpu, during=during, selected_instances={f"{owner.id}/pool": instance})


async def shares(owner, scheduling):
    """As in "a1 10:00-12:00 8", with the GPUs last. The owner must have the same."""
    told = sorted(
        f"{b.instance} {b.start:%H:%M}-{b.end:%H:%M} {b.demand['gpu']}" for b in scheduling.bookings
    )
    all_day = await owner.bookings(**{"from": iso("00:00")})
    owned = [each for each in all_day if each["scheduling_id"] == scheduling.scheduling_id]
    assert told == sorted(
        f"{b['instance']} {b['start'][11:16]}-{b['end'][11:16]} {b['demand']['gpu']}" for b in owned
    )
    return told


def instances(scheduling):
    return sorted(booking.instance for booking in scheduling.bookings)


async def test_it_grows_and_shrinks_on_the_instances_that_it_has(lyon, owner, book):
    booked = await book(nodes=2)
    grown = await lyon.change(booked, nodes=3)
    assert await shares(owner, grown) == ["a1 10:00-12:00 8", "a2 10:00-12:00 8", "a3 10:00-12:00 8"]
    assert await lyon.change(booked, nodes=3) == grown

    shrunk = await lyon.change(booked, nodes=1, demand={"gpu": 2}, end="11:00")
    assert await shares(owner, shrunk) == ["a1 10:00-11:00 2"]
    events = [(each["type"], each.get("reason")) for each in await lyon.items("/v1/events")]
    assert events == [("confirmed", None), *[("moved", "It was resized")] * 2]


async def test_a_hold_is_resized_and_stays_a_hold(lyon, owner):
    held = await lyon.hold(on=f"{owner.id}/pool", gpu=1, during="10:00-12:00")
    assert (await lyon.change(held, nodes=2)).state == "held"
    assert await shares(owner, await lyon.confirm(held)) == ["a0 10:00-12:00 1", "a1 10:00-12:00 1"]


async def test_before_its_start_it_goes_to_a_rack_that_is_large_enough(lyon, book):
    assert instances(await lyon.change(await book(nodes=2), nodes=4)) == ["b1", "b2", "b3", "b4"]


@pytest.mark.parametrize("change", [{"start": "13:00"}, {"end": "14:00"}, {"demand": {"gpu": 8}}])
async def test_every_change_keeps_where_and_same(lyon, owner, book, change):
    booked = await book(gpu=4, nodes=2)
    for name in ("a2", "a3"):
        await take(owner, name, "10:00-12:00", gpu=4)
        await take(owner, name, "12:00-16:00", gpu=8)
    assert instances(booked) == ["a1", "a2"]
    assert instances(await lyon.change(booked, **change)) == ["b1", "b2"]  # a0 and a1 are free

    for name in ("b2", "b3", "b4"):
        await take(owner, name, "18:00-20:00", gpu=8)
    for name in ("a2", "a3"):
        await take(owner, name, "18:00-20:00", gpu=8)
    refused = await lyon.change(booked, start="18:00", expect=409)
    assert refused["detail"].startswith(f"{owner.id}/pool: needs 2 nodes in one rack, 1 is free")


async def test_a_running_one_gains_nodes_of_its_rack_from_now_on(federation, lyon, owner, book):
    booked = await book(nodes=2)
    await take(owner, "a3", "10:10-10:20")
    await federation.at("11:00")

    grown = await lyon.change(booked, nodes=3)
    assert await shares(owner, grown) == ["a1 10:00-12:00 8", "a2 10:00-12:00 8", "a3 11:00-12:00 8"]
    assert (grown.start, grown.end) == (booked.start, booked.end)
    refused = await lyon.change(booked, nodes=4, expect=409)
    assert refused["code"] == "never_fits"
    assert "4 nodes in one rack with those that it runs on: at most 3 fit" in refused["detail"]

    extended = await lyon.change(booked, end="13:00")
    assert await shares(owner, extended) == ["a1 10:00-13:00 8", "a2 10:00-13:00 8", "a3 11:00-13:00 8"]
    await federation.at("14:00")
    events = [e["type"] for e in await lyon.items("/v1/events") if e["scheduling_id"] == booked.scheduling_id]
    assert events == ["confirmed", "started", "moved", "moved", "ending", "completed"]


async def test_a_running_one_is_refused_rather_than_moved(federation, lyon, owner, book):
    booked = await book(gpu=4, nodes=2)
    await take(owner, "a2", gpu=4)
    await take(owner, "a3", gpu=8)
    await federation.at("11:00")
    before = await lyon.get(booked)

    more_nodes = await lyon.change(booked, nodes=3, expect=409)
    assert more_nodes["detail"] == f"{owner.id}/pool: needs 3 nodes in one rack, 2 are free"
    assert more_nodes["shortfalls"] == [{"resource": f"{owner.id}/pool", "needed": 3, "free": 2}]
    more_gpus = await lyon.change(booked, demand={"gpu": 5}, expect=409)
    assert [(each["instance"], each["dimension"]) for each in more_gpus["conflicts"]] == [("a2", "gpu")]
    assert await lyon.get(booked) == before
    assert await shares(owner, before) == ["a1 10:00-12:00 4", "a2 10:00-12:00 4"]


async def test_what_has_run_keeps_its_size_and_the_rest_is_free_at_once(federation, lyon, owner, book):
    booked = await book(nodes=2)
    await federation.at("11:00")
    shrunk = await lyon.change(booked, nodes=1, demand={"gpu": 2})
    assert await shares(owner, shrunk) == ["a1 10:00-11:00 8", "a1 11:00-12:00 2", "a2 10:00-11:00 8"]
    numbers = [each.id.rpartition("-")[2] for each in (booked.bookings[0], shrunk.bookings[-1])]
    assert numbers[0] == numbers[1]  # by which its runner stays
    await take(owner, "a1", "11:00-13:00", gpu=6)
    await take(owner, "a2", "11:00-13:00", gpu=8)

    await federation.at("11:30")
    await lyon.restart()
    extended = await lyon.change(booked, end="13:00")
    assert await shares(owner, extended) == ["a1 10:00-11:00 8", "a1 11:00-13:00 2", "a2 10:00-11:00 8"]


async def test_running_copies_stay_where_they_are(federation, lyon, owner, book):
    neighbour = await take(owner, "a1", gpu=4)
    await take(owner, "a2", gpu=6)
    booked = await book(gpu=2, copies=3, request={"selected_instances": {f"{owner.id}/pool": ["a1", "a2"]}})
    await owner.cancel(neighbour)
    await federation.at("11:00")

    grown = await lyon.change(booked, copies=4)
    assert await shares(owner, grown) == ["a1 10:00-11:00 4", "a1 11:00-12:00 6", "a2 10:00-12:00 2"]
    assert (await lyon.change(booked, copies=6, expect=409))["shortfalls"][0]["free"] == 5
    assert "were selected" in (await lyon.change(booked, nodes=3, expect=409))["detail"]


async def test_it_can_end_in_the_second_in_which_it_was_resized(federation, lyon, owner, book):
    booked = await book()
    await federation.at("11:00")
    await lyon.change(booked, demand={"gpu": 1})
    assert await shares(owner, await lyon.change(booked, end="11:00")) == ["a1 10:00-11:00 8"]


async def test_a_preempted_one_is_booked_again_at_its_last_size(federation, lyon, owner, book):
    booked = await book(nodes=1, request={"when_possible": True})
    await federation.at("11:00")
    await lyon.change(booked, nodes=2)
    await federation.at("11:10")
    await owner.book(steps=[step(f"{owner.id}/pool", nodes=8)], during="11:10-13:00", preemption=True)
    await federation.run_for(3)
    again = await lyon.get(booked)
    assert [(b.instance, b.start, b.end) for b in again.bookings] == [
        (name, at("13:00"), at("15:00")) for name in ("a1", "a2")
    ]


async def test_default_cores_follow_the_gpus_and_chosen_ones_stay(lyon, book):
    booked = await book(gpu=1)
    for demand, expected in [
        ({"gpu": 2}, {"gpu": 2, "cpu": 8}),
        ({"cpu": 10}, {"gpu": 2, "cpu": 10}),
        ({"gpu": 4}, {"gpu": 4, "cpu": 10}),
        ({}, CAPACITY),
    ]:
        assert (await lyon.change(booked, demand=demand)).bookings[0].demand == expected


@pytest.mark.parametrize("now", ["09:00", "11:00"])
async def test_a_quota_stops_growth_but_never_shrinking(federation, lyon, owner, book, now):
    booked = await book(nodes=2)
    subject = "peer:lyon" if owner is not lyon else f"project:{booked.project}"
    await owner.put("/v1/quotas/few", subject=subject, max_concurrent={"gpu": 4})
    await federation.at(now)
    refused = await lyon.change(booked, nodes=3, expect=409)
    assert refused["code"] == "over_quota"
    assert "the limit is 4 gpu at once, and this asks for 24 gpu" in refused["detail"]
    assert (await lyon.change(booked, nodes=1)).revision == booked.revision + 1


async def test_rivals_for_the_last_node_do_not_both_get_it(federation, lyon, owner):
    rivals = [
        await lyon.book(steps=[step(f"{owner.id}/pool", nodes=n)], during="10:00-12:00") for n in (3, 4)
    ]
    await federation.at("11:00")
    replies = await asyncio.gather(
        *(lyon.http.patch(path_of(each), json={"nodes": len(each.bookings) + 1}) for each in rivals)
    )
    assert sorted(reply.status_code for reply in replies) == [200, 409]
    taken = [each["instance"] for each in await owner.bookings()]
    assert len(taken) == len(set(taken)) == 8


@pytest.mark.parametrize("seed", range(3))
async def test_random_changes_keep_every_promise(federation, lyon, owner, book, seed):
    random, granted = Random(seed), 0
    mine = [await book(gpu=2, **size) for size in ({"nodes": 2}, {"copies": 5}, {"nodes": 3}, {})]
    federation.clock.set("09:50")
    for _ in range(50):
        federation.clock.now += random.choice([0, 60, 120])
        now, before = federation.clock.now, await lyon.get(random.choice(mine))
        body = random.choice([{}, {"nodes": random.randint(1, 4)}, {"copies": random.randint(1, 9)}])
        body |= random.choice(
            [{"demand": {"gpu": random.randint(1, 5)}}, {"end": iso(f"{random.randint(12, 15)}:00")}]
        )
        reply = await lyon.http.patch(path_of(before), json=body)
        after = await lyon.get(before)
        await shares(owner, after)
        if reply.status_code != 200:
            assert (reply.status_code, after) == (409, before)
            continue

        granted += 1
        old, new = ({b.instance for b in each.bookings if b.end == each.end} for each in (before, after))
        assert len({name[0] for name in new}) == 1
        assert "a0" not in new
        assert len(new) == body.get("nodes", len(new))
        if before.start.timestamp() <= now:
            assert old <= new or new <= old
            assert gpu_seconds(after, until=now) == gpu_seconds(before, until=now)
        in_use = Counter()
        for each in await owner.bookings():
            in_use[each["instance"]] += each["demand"]["gpu"]
        assert max(in_use.values()) <= CAPACITY["gpu"]
    assert 15 < granted < 50


def gpu_seconds(scheduling, until):
    return sum(
        b.demand["gpu"] * max(0, min(b.end.timestamp(), until) - b.start.timestamp())
        for b in scheduling.bookings
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"nodes": 2, "copies": 2}, "both `nodes` and `copies`"),
        ({"nodes": 0}, "nodes"),
        ({"demand": {"gpu": "many"}}, "`demand.gpu`"),
        ({"demand": {"gpu": 0}}, "all zeros"),
    ],
)
async def test_a_bad_size_is_named(lyon, body, cause):
    await lyon.offer(gpu=2)
    booked = await lyon.book(gpu=1, during="10:00-11:00")
    assert cause in (await lyon.change(booked, expect=400, **body))["detail"]


@pytest.mark.parametrize("window", [{}, {"end": iso("12:00")}])
async def test_several_steps_have_no_one_size(lyon, window):
    await lyon.offer(gpu=4)
    steps = [step("lyon/pool", {"gpu": 1}, id=name, duration_s=600) for name in "ab"]
    booked = await lyon.book(steps=steps, start=iso("10:00"), **window)
    assert (await lyon.change(booked, demand={"gpu": 2}, expect=409))["code"] == "several_steps"
