"""Steps that choose nodes by their labels, together with everything else that a scheduling can do."""

import asyncio
import json

import pytest
from websockets.asyncio.client import connect

from scheduler_svc.client.wording import explain
from tests.api.serving import served
from tests.sites import at, iso, path_of, step, window

H100 = {"model": "h100"}
RACKS = {"a": "h100", "b": "h100", "c": "a100"}  # each has three nodes, as in a1, a2 and a3
MORNING = "10:00-11:00"


def node(name, **labels):
    return {"id": name, "capacity": {"gpu": 8, "cpu": 64}, "labels": labels}


@pytest.fixture(params=["lyon", "paris"])
async def owner(request, lyon, paris):
    """Lyon coordinates, and is the owner too or is not."""
    site = {"lyon": lyon, "paris": paris}[request.param]
    nodes = [node(f"{rack}{n}", rack=rack, model=model) for rack, model in RACKS.items() for n in (1, 2, 3)]
    await site.put("/v1/resources/pool", instances=nodes, pack=True, default_per_gpu={"cpu": 4})
    await site.grant_priority()
    return site


def asking(owner, gpu=8, **selector):
    return [step(f"{owner.id}/pool", {"gpu": gpu}, **selector)]


def pair(owner):
    """Two H100 nodes in one rack."""
    return asking(owner, nodes=2, where=H100, same="rack")


async def take(owner, names, during=MORNING, gpu=8, **fields):
    names = names.split()
    steps, selected = asking(owner, gpu, nodes=len(names)), {f"{owner.id}/pool": names}
    return await owner.book(steps=steps, during=during, selected_instances=selected, **fields)


def nodes_of(scheduling, occurrence=None):
    return " ".join(sorted(each.instance for each in scheduling.bookings if each.occurrence == occurrence))


async def preempted(owner, **schedulings):
    await owner.federation.work()
    return [name for name, each in schedulings.items() if (await owner.get(each)).state == "preempted"]


async def limit(owner, **quota):
    subject = "project:default" if owner.id == "lyon" else "peer:lyon"
    await owner.put("/v1/quotas/share", subject=subject, **quota)


# Holds


async def test_a_hold_keeps_all_its_nodes_until_it_lapses(federation, lyon, owner):
    holds = [await lyon.hold(steps=pair(owner), during=MORNING) for _ in range(3)]
    assert [nodes_of(each) for each in holds] == ["a1 a2", "b1 b2", ""]
    assert [(each.needed, each.free) for each in holds[2].shortfalls] == [(2, 1)]
    assert {each.cause for each in holds[2].conflicts} == {"hold"}

    await federation.at("08:10")
    assert await owner.bookings() == []
    assert nodes_of(await lyon.book(steps=pair(owner), during=MORNING)) == "a1 a2"


async def test_checking_again_within_a_hold_may_change_the_count_and_the_labels(federation, lyon, owner):
    held = await lyon.hold(steps=asking(owner, nodes=5, where=H100), during=MORNING)
    again = {"during": MORNING, "scheduling_id": held.scheduling_id}
    assert nodes_of(await lyon.hold(steps=asking(owner, nodes=6, where=H100), **again)) == "a1 a2 a3 b1 b2 b3"
    await lyon.book(steps=asking(owner, nodes=2, where={"model": "!=h100"}), **again)
    await federation.work()
    assert sorted(each["instance"] for each in await owner.bookings()) == ["c1", "c2"]


async def test_copies_fill_few_nodes_and_each_gpu_brings_its_cores(lyon, owner):
    booked = await lyon.book(steps=asking(owner, 2, copies=5, where={"model": "a100"}), during=MORNING)
    taken = {each.instance: each.demand for each in booked.bookings}
    assert taken == {"c1": {"gpu": 8, "cpu": 32}, "c2": {"gpu": 2, "cpu": 8}}
    assert nodes_of(await lyon.book(steps=asking(owner, 1), during=MORNING)) == "c2"


# Preemption


async def test_preemption_takes_the_rack_with_the_lowest_victims(lyon, owner):
    others = {
        "high": await take(owner, "a1 a2 a3", priority=30),
        "low": await take(owner, "b1", priority=10),
        "middle": await take(owner, "b2", priority=20),
        "spared": await take(owner, "b3", priority=25),
        "other_model": await take(owner, "c1 c2 c3"),
    }
    assert nodes_of(await lyon.book(steps=pair(owner), during=MORNING, preemption=True)) == "b1 b2"
    assert await preempted(owner, **others) == ["low", "middle"]


async def test_among_equals_preemption_stops_the_fewest_schedulings(lyon, owner):
    others = {name: await take(owner, name) for name in ("a1", "a2", "a3", "b1")}
    others["wide"] = await take(owner, "b2 b3")
    assert nodes_of(await lyon.book(steps=pair(owner), during=MORNING, preemption=True)) == "b2 b3"
    assert await preempted(owner, **others) == ["wide"]


async def test_a_victim_on_several_nodes_loses_them_all(lyon, owner):
    wide = await take(owner, "a1 a2 a3 b1 b2 b3")
    booked = await lyon.book(steps=pair(owner), during=MORNING, preemption=True)
    assert await preempted(owner, wide=wide) == ["wide"]
    assert {each["scheduling_id"] for each in await owner.bookings()} == {booked.scheduling_id}


async def test_copies_evict_only_for_the_room_that_they_lack(lyon, owner):
    others = {
        "half": await take(owner, "c1", gpu=4, priority=20),
        "low": await take(owner, "c2", gpu=6, priority=10),
        "full": await take(owner, "c3", priority=20),
    }
    steps = asking(owner, 2, copies=6, where={"rack": "c"})
    assert nodes_of(await lyon.book(steps=steps, during=MORNING, preemption=True)) == "c1 c2"
    assert await preempted(owner, **others) == ["low"]


async def test_nobody_is_evicted_if_no_rack_can_be_freed(lyon, owner):
    await take(owner, "a1 a2 b1 b2", priority=90)
    await take(owner, "a3 b3")
    answer = await lyon.hold(steps=pair(owner), during=MORNING, preemption=True)
    assert (answer.status, answer.victims, answer.earliest_start) == ("busy", [], at("11:00"))


# Waiting


async def test_a_waiter_moves_up_only_onto_nodes_that_match(federation, lyon, owner):
    await take(owner, "a1 a2", "10:00-14:00")
    second_rack = await take(owner, "b1 b2", "10:00-16:00")
    other_model = await take(owner, "c1 c2 c3", "10:00-16:00")
    waiter = await lyon.book(steps=pair(owner), during=MORNING, when_possible=True)
    assert (waiter.start, nodes_of(waiter)) == (at("14:00"), "a1 a2")

    await owner.cancel(other_model)
    await federation.work()
    assert (await lyon.get(waiter)).start == at("14:00")

    await owner.cancel(second_rack)
    await federation.work()
    moved = await lyon.get(waiter)
    assert (moved.start, nodes_of(moved)) == (at("10:00"), "b1 b2")


async def test_a_preempted_waiter_is_booked_again_on_nodes_that_match(federation, lyon, owner):
    waiter = await lyon.book(steps=pair(owner), during=MORNING, when_possible=True)
    await take(owner, "b1 b2", "10:00-12:00", priority=90)
    await take(owner, "a1 a2", "10:00-13:00", preemption=True)
    await federation.run_for(3)
    again = await lyon.get(waiter)
    assert (again.state, again.start, nodes_of(again)) == ("confirmed", at("12:00"), "b1 b2")


# Series


def thrice(owner, **fields):
    every_other_hour = {"cron": "0 10,12,14 * * *", "count": 3, "start": iso("09:00"), "duration_s": 3600}
    return {"steps": pair(owner), **every_other_hour, **fields}


async def test_each_occurrence_finds_its_own_rack(lyon, owner):
    await take(owner, "a1 a2", "12:00-13:00")
    await take(owner, "b1 b2", "10:00-11:00")
    await take(owner, "b2 b3", "14:00-15:00")
    series = await lyon.book(**thrice(owner))
    assert [nodes_of(series, number) for number in range(3)] == ["a1 a2", "b1 b2", "a1 a2"]

    await lyon.call("DELETE", path_of(series), params={"occurrence": 1}, expect=204)
    await lyon.federation.work()
    left = [each for each in await owner.bookings() if each["scheduling_id"] == series.scheduling_id]
    assert sorted(each["instance"] for each in left) == ["a1", "a1", "a2", "a2"]


async def test_an_occurrence_for_which_no_rack_has_room_is_skipped(lyon, owner):
    await take(owner, "a1 a2 b1 b2", "12:00-12:30")
    refused = await lyon.check(**thrice(owner))
    assert [each.earliest_start for each in refused.occurrences] == [None, at("12:30"), None]
    assert [(each.needed, each.free) for each in refused.shortfalls] == [(2, 1)]
    series = await lyon.book(**thrice(owner, skip_conflicts=True))
    assert [nodes_of(series, number) for number in range(3)] == ["a1 a2", "", "a1 a2"]


async def test_preemption_takes_one_occurrence_from_all_its_nodes(lyon, owner):
    series = await lyon.book(**thrice(owner))
    await take(owner, "a1", "12:00-13:00", preemption=True)
    await lyon.federation.work()
    assert [each.state for each in (await lyon.get(series)).occurrences] == [
        "confirmed",
        "preempted",
        "confirmed",
    ]
    assert len(await owner.bookings()) == 5


# Quotas


@pytest.mark.parametrize("most", [{"gpu": 20}, {"cpu": 80}])
@pytest.mark.parametrize("count", ["nodes", "copies"])
async def test_a_quota_counts_every_node_and_the_cores_that_come_with_it(lyon, owner, most, count):
    await limit(owner, max_concurrent=most)
    assert (await lyon.hold(steps=asking(owner, **{count: 3}), during=MORNING)).status == "over_quota"
    await lyon.book(steps=asking(owner, **{count: 2}), during=MORNING)
    assert (await lyon.book(steps=pair(owner), during=MORNING, when_possible=True)).start == at("11:00")


async def test_fewer_nodes_are_offered_only_within_the_quota(lyon, paris):
    await paris.put("/v1/resources/pool", instances=[node(name) for name in "abcde"])
    await take(paris, "a b")
    await limit(paris, max_concurrent={"gpu": 16})
    answer = await lyon.check(steps=asking(paris, nodes=4), during=MORNING)
    assert (answer.shortfalls[0].free, answer.largest_fit) == (3, 2)


# Changes


async def test_a_move_goes_to_another_rack_as_a_whole_and_never_to_another_model(lyon, owner):
    booked = await lyon.book(steps=pair(owner), during=MORNING)
    await take(owner, "a2 a3", "12:00-15:00")
    await take(owner, "b2 b3", "14:00-15:00")
    await lyon.restart()
    assert nodes_of(await lyon.change(booked, start="12:00")) == "b1 b2"
    assert (await lyon.change(booked, start="14:00", expect=409))["code"] == "busy"
    assert (await lyon.get(booked)).start == at("12:00")


async def test_a_running_booking_is_extended_only_on_its_own_nodes(federation, lyon, owner):
    booked = await lyon.book(steps=asking(owner, 2, copies=6, where=H100), during=MORNING)
    await take(owner, "a2", "12:00-13:00")
    await federation.at("10:30")
    longer = await lyon.change(booked, end="12:00")
    assert {each.instance: each.demand["gpu"] for each in longer.bookings} == {"a1": 8, "a2": 4}
    assert (await lyon.change(booked, end="12:30", expect=409))["code"] == "busy"


async def test_a_booking_on_any_resource_keeps_its_labels_when_it_moves(lyon, owner):
    await lyon.offer("bare", instances=("x", "y"), gpu=8)
    booked = await lyon.book(
        steps=[step("*/*", {"gpu": 8}, nodes=2, where=H100, same="rack")], during=MORNING
    )
    await take(owner, "a1 a2", "12:00-13:00")
    moved = await lyon.change(booked, start="12:00")
    assert (nodes_of(moved), moved.bookings[0].resource) == ("b1 b2", f"{owner.id}/pool")


# The stream, events and reports


@pytest.mark.parametrize("anywhere", [False, True])
async def test_the_stream_tells_when_a_rack_comes_free(lyon, owner, anywhere):
    blocker = await take(owner, "a1 a2 b1 b2")
    steps = [each | {"resource": "*/*"} if anywhere else each for each in pair(owner)]
    async with served(lyon) as port, connect(f"ws://127.0.0.1:{port}/v1/check/stream", proxy=None) as stream:
        await stream.send(json.dumps(lyon.request(steps=steps, during=MORNING)))
        busy = json.loads(await asyncio.wait_for(stream.recv(), 10))
        await owner.cancel(blocker)
        free = json.loads(await asyncio.wait_for(stream.recv(), 10))
    assert busy["shortfalls"] == [{"resource": f"{owner.id}/pool", "needed": 2, "free": 1}]
    assert [each["instance"] for each in free["bookings"]] == ["a1", "a2"]


async def test_each_event_comes_once_and_names_every_node(federation, lyon, owner):
    await lyon.book(steps=pair(owner), during=MORNING)
    for time in ("10:00", "10:59", "11:00"):
        await federation.at(time)
    events = await owner.items("/v1/events")
    assert [each["type"] for each in events] == ["confirmed", "started", "ending", "completed"]
    assert all([booking["instance"] for booking in each["bookings"]] == ["a1", "a2"] for each in events)


async def test_reports_count_every_node(federation, lyon, owner):
    booked = await lyon.book(steps=pair(owner), during=MORNING)
    await lyon.book(steps=asking(owner, 2, copies=5), during="12:00-14:00")
    calendar = await lyon.http.get(f"{path_of(booked)}/calendar.ics")
    assert f"LOCATION:{owner.id}/pool (a[1-2])\r\n" in calendar.text
    assert calendar.text.count("BEGIN:VEVENT") == 1

    await federation.at("15:00")
    day = dict(zip(("from", "to"), window("08:00-18:00").values(), strict=True))
    rows = await owner.items("/v1/reports/usage", **day)
    assert {each["dimension"]: each["booked_hours"] for each in rows} == {"gpu": 36, "cpu": 144}


# Refusals


async def test_a_no_on_1000_nodes_is_one_line(lyon):
    names = [f"g{number:04}" for number in range(1000)]
    await lyon.put("/v1/resources/pool", instances=[node(name) for name in names])
    until_tuesday = {"start": iso("08:00"), "end": iso("2027-01-05 09:12")}
    await lyon.book(steps=asking(lyon, nodes=997), **until_tuesday)

    answer = await lyon.check(steps=asking(lyon, nodes=4), start=iso("08:00"), duration_s=3 * 86_400)

    told = "lyon/pool: needs 4 nodes, 3 are free; earliest Tuesday 2027-01-05 09:12; 3 nodes fit now."
    assert explain(answer, answer.start.tzinfo, at("08:00")) == told
    assert len(answer.conflicts) == 20


@pytest.mark.parametrize(
    ("selector", "cause"),
    [
        ({"where": {"model": "H100"}}, "has model=H100: model is a100, h100"),
        ({"where": {"modle": "h100"}}, "has the label modle: its labels are model, rack"),
        ({"where": {"model": "a100", "rack": "a"}}, "has model=a100 and rack=a"),
        ({"where": {"model": ">5"}}, "has model>5: model is a100, h100"),
        ({"nodes": 2, "same": "row"}, "has the label row"),
        ({"nodes": 4, "same": "rack"}, "can never give 4 nodes in one rack: at most 3 fit"),
        ({"copies": 7, "where": H100}, "can never give 7 copies: at most 6 of those that match fit"),
    ],
)
async def test_what_never_fits_names_what_exists(lyon, owner, selector, cause):
    answer = await lyon.check(steps=asking(owner, **selector), during=MORNING)
    assert (answer.status, cause in answer.warnings[0]) == ("never_fits", True), answer.warnings


@pytest.mark.parametrize(
    ("selector", "cause"),
    [
        ({"nodes": 2, "copies": 2}, "both `nodes` and `copies`"),
        ({"nodes": 0}, "nodes`: Expected `int` >= 1"),
        ({"nodes": 10_001}, "nodes`: Expected `int` <= 10000"),
        ({"where": {"memory": ">=lots"}}, "where.memory` must compare with an amount"),
        ({"where": {"memory": "=>4"}}, "unknown comparison `=>`"),
        ({"where": {"rack": []}}, "where[...]`: Expected `array` of length >= 1"),
        ({"where": {"my rack": "a"}}, "A label's name"),
        ({"where": "rack=a"}, "where`: Expected `object`"),
        ({"same": "my rack"}, "same`: A label's name"),
    ],
)
async def test_a_bad_selector_is_refused_with_its_cause(lyon, selector, cause):
    body = lyon.request(steps=asking(lyon, **selector), during=MORNING)
    assert cause in (await lyon.call("POST", "/v1/check", body, expect=400))["detail"]


@pytest.mark.parametrize(
    ("spare", "taken", "ends_on"), [("h100", 0, "c"), ("h100", 1, None), ("a100", 0, None)]
)
async def test_steps_that_share_a_node_move_only_to_one_that_suits_them_all(lyon, spare, taken, ends_on):
    models = {"a": "h100", "b": "a100", "c": spare}
    nodes = [
        {"id": n, "capacity": {"gpu": 3}, "labels": {"model": m, "rack": "r1"}} for n, m in models.items()
    ]
    await lyon.put("/v1/resources/few", instances=nodes)
    if taken:
        await lyon.book(on="lyon/few", gpu=taken, during=MORNING, selected_instances={"lyon/few": "c"})
    steps = [
        step("lyon/few", {"gpu": 1}, id="1", where=H100),
        step("lyon/few", {"gpu": 1}, id="2", copies=2, same="rack"),
    ]
    booked = await lyon.book(steps=steps, during=MORNING)
    assert {each.instance for each in booked.bookings} == {"a"}

    await lyon.put("/v1/maintenance/m", resource="few", instance="a", force=True)
    after = await lyon.get(booked)
    if ends_on:
        assert (after.state, {each.instance for each in after.bookings}) == ("confirmed", {ends_on})
    else:
        assert after.state == "preempted"
