"""Running a labelled cluster: maintenance on many instances, moving bookings, and changing labels."""

import pytest
from msgspec import structs

from scheduler_svc.model.feed import Position
from scheduler_svc.model.protocol import Hold, Line
from scheduler_svc.model.selector import read_selector
from scheduler_svc.owner import holds
from scheduler_svc.owner.relocation import relocate
from tests.sites import at, iso, step, window

PATH = "/v1/maintenance/m"
RACKS = {"g1": "r1", "g2": "r1", "g3": "r1", "g4": "r2", "g5": "r2", "g6": "r3"}


def cluster(racks=RACKS, **fields):
    listed = [
        {"id": name, "capacity": {"gpu": 8, "cpu": 64}, "labels": {"rack": rack}}
        for name, rack in racks.items()
    ]
    return {"instances": listed, **fields}


@pytest.fixture
async def lyon(lyon):
    await lyon.put("/v1/resources/pool", **cluster())
    return lyon


def wish(during, gpu=8, **selector):
    return {"steps": [step("lyon/pool", {"gpu": gpu}, **selector)], "during": during}


async def take(site, instance, during, gpu=8):
    return await site.book(**wish(during, gpu), selected_instances={"lyon/pool": instance})


async def close(site, during=None, *, expect=201, path=PATH, **fields):
    body = {"resource": "pool", **(window(during) if during else {}), **fields}
    return await site.call("PUT", path, body, expect=expect)


async def free(site, during):
    checks = {
        name: await site.check(**wish(during), selected_instances={"lyon/pool": name}) for name in RACKS
    }
    return [name for name, result in checks.items() if result.available]


async def instances(site, scheduling):
    await site.federation.work()
    return [each.instance for each in (await site.get(scheduling)).bookings]


def shown(reply):
    return [(each["start"][11:16], each["end"][11:16], each["instances"]) for each in reply["windows"]]


@pytest.mark.parametrize("chosen", [{"instances": ["g1", "g2", "g3"]}, {"where": {"rack": "r1"}}])
async def test_a_list_or_a_label_closes_those_instances(lyon, paris, chosen):
    assert shown(await close(lyon, "10:00-11:00", **chosen)) == [("10:00", "11:00", "g[1-3]")]
    assert await free(paris, "10:30-12:00") == ["g4", "g5", "g6"]


async def test_it_repeats_and_rolls_and_can_be_put_back(federation, lyon):
    rule = {"cron": "0 10,14 * * *", "timezone": "UTC", "count": 2, "duration_s": 3600}
    put = await close(lyon, where={"rack": "r1"}, rolling=2, **rule)
    assert shown(put) == [
        ("10:00", "11:00", "g[1-2]"),
        ("11:00", "12:00", "g3"),
        ("14:00", "15:00", "g[1-2]"),
        ("15:00", "16:00", "g3"),
    ]
    await federation.at("12:30")
    got = await lyon.call("GET", PATH)
    assert (got["etag"], shown(got)) == (put["etag"], shown(put)[2:])
    assert await lyon.call("PUT", PATH, got, headers={"If-Match": got["etag"]}) == got
    await lyon.call("PUT", PATH, got | {"rolling": 1}, headers={"If-Match": '"stale"'}, expect=412)
    assert await free(lyon, "13:00-14:00") == list(RACKS)
    assert await free(lyon, "15:00-15:30") == ["g1", "g2", "g4", "g5", "g6"]
    past = [
        b for key, each in lyon.peer.ledger.state.maintenance.items() if key != "m" for b in each.bookings
    ]
    assert [b.end - b.start for b in past] == [3600] * 3


async def test_a_dry_run_names_who_is_hit_and_changes_nothing(lyon, paris):
    running = await take(paris, "g1", "08:00-18:00")
    movable = await paris.book(**wish("14:00-15:00"))
    fields = {"instances": ["g2", "g1"], "rolling": 1, "duration_s": 3600, "start": iso("14:00")}
    seq = lyon.peer.ledger.seq

    dry = await close(lyon, path=f"{PATH}?dry_run=true", expect=200, **fields)

    assert [(b["scheduling_id"], b["instance"]) for b in dry["moved"]] == [(movable.scheduling_id, "g3")]
    assert [(b["scheduling_id"], b["needed_at"]) for b in dry["preempted"]] == [
        (running.scheduling_id, iso("15:00"))
    ]
    assert (dry["dry_run"], dry["in_the_way"], lyon.peer.ledger.seq) == (True, 2, seq)
    assert await lyon.items("/v1/maintenance") == []
    assert (await lyon.hold(**wish("14:00-15:00", nodes=4))).available
    assert (await paris.get(running)).preempted_at is None


@pytest.mark.parametrize(
    ("fields", "start"),
    [
        ({"duration_s": 3600}, "09:00"),
        ({"duration_s": 3601}, "12:00"),
        ({"duration_s": 3600, "rolling": 1, "start": iso("08:30")}, "11:00"),
        ({}, "12:00"),
    ],
)
async def test_soonest_takes_the_first_window_with_nobody_in_the_way(lyon, fields, start):
    await take(lyon, "g1", "08:00-09:00")
    await take(lyon, "g2", "10:00-12:00")
    await take(lyon, "g3", "08:00-20:00")
    assert (await close(lyon, instances=["g1", "g2"], soonest=True, **fields))["start"] == iso(start)


async def test_soonest_names_a_booking_that_never_ends(lyon):
    endless = await lyon.book(gpu=1)
    problem = await close(lyon, soonest=True, duration_s=3600, expect=409)
    assert [each["scheduling_id"] for each in problem["bookings"]] == [endless.scheduling_id]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"instances": ["g1", "g9"]}, "has no instance g9"),
        ({"instances": []}, "`instances`"),
        ({"instance": "g1", "where": {"rack": "r1"}}, "not both"),
        ({"where": {"rack": "r9"}}, "rack is r1, r2, r3"),
        ({"where": {"rack": "=>1"}}, "unknown comparison"),
        ({"rolling": 2}, "`rolling` needs the length"),
        ({"count": 2}, "need `cron`"),
        ({"cron": "@daily", "duration_s": 60}, "`count` or `until`"),
        ({"cron": "@daily", "count": 2, "duration_s": 60, "soonest": True}, "`soonest`"),
        ({"cron": "@hourly", "count": 2, "duration_s": 3600, "rolling": 3}, "takes 2 h"),
        ({"duration_s": 60, "end": iso("12:00")}, "not both"),
        ({"duration_s": 0}, "above zero"),
    ],
)
async def test_bad_maintenance_names_its_cause(lyon, fields, cause):
    assert cause in (await close(lyon, expect=400, **fields))["detail"]


async def test_occurrences_times_instances_have_a_limit(lyon):
    await lyon.offer(gpu=1, instances=[f"n{n}" for n in range(51)])
    problem = await close(lyon, cron="@daily", count=1000, duration_s=60, expect=400)
    assert "50,000 occurrences times instances" in problem["detail"]


async def test_maintenance_follows_labels_unless_a_booking_is_in_the_way(lyon):
    await close(lyon, "10:00-11:00", where={"rack": "r3"})
    booked = await take(lyon, "g1", "10:00-11:00")
    problem = await lyon.call("PUT", "/v1/resources/pool", cluster(RACKS | {"g1": "r3"}), expect=409)
    assert "the maintenance m would close g1" in problem["detail"]
    assert [each["scheduling_id"] for each in problem["bookings"]] == [booked.scheduling_id]

    put = await lyon.put("/v1/resources/pool", **cluster(RACKS | {"g2": "r3", "g6": "r1"}))
    assert put["warnings"] == ["The maintenance m now closes g2", "The maintenance m no longer closes g6"]
    assert await free(lyon, "10:00-11:00") == ["g3", "g4", "g5", "g6"]


async def test_rolling_keeps_its_turns_and_a_list_loses_what_is_removed(lyon):
    await close(lyon, "10:00-11:00", where={"rack": "r1"}, rolling=1)
    await close(lyon, "10:00-11:00", instances=["g1", "g6"], path="/v1/maintenance/n")
    racks = {name: rack for name, rack in RACKS.items() if name != "g1"} | {"g4": "r1"}
    listed, rolling = (await lyon.put("/v1/resources/pool", **cluster(racks)))["warnings"]
    assert listed == "The maintenance n no longer names g1"
    assert rolling.endswith("Put it again to take in the change to g4")
    assert shown(await lyon.call("GET", PATH)) == [("11:00", "12:00", "g2"), ("12:00", "13:00", "g3")]
    assert (await lyon.call("GET", "/v1/maintenance/n"))["instances"] == ["g6"]


@pytest.mark.parametrize(
    ("closed", "selector", "after"),
    [
        (["g1"], {"same": "rack"}, ["g3", "g2"]),
        (["g1", "g3"], {"same": "rack"}, ["g4", "g5"]),
        (["g1", "g3"], {"where": {"rack": ["r1", "r3"]}}, ["g6", "g2"]),
    ],
)
async def test_a_move_keeps_where_and_same(lyon, paris, closed, selector, after):
    booked = await paris.book(**wish("10:00-11:00", nodes=2, **selector))
    assert "preempted" not in await close(lyon, "09:00-12:00", instances=closed, force=True)
    assert await instances(paris, booked) == after


async def test_a_set_that_fits_in_no_one_rack_is_preempted(lyon):
    booked = await lyon.book(**wish("10:00-11:00", nodes=3, same="rack"))
    assert "moved" not in await close(lyon, "09:00-12:00", instance="g1", force=True)
    assert (await lyon.get(booked)).state == "preempted"


async def test_a_move_packs(lyon):
    await lyon.put("/v1/resources/pool", **cluster(pack=True))
    small = [await lyon.book(**wish("10:00-11:00", gpu=2)) for _ in range(3)]
    await take(lyon, "g5", "10:00-11:00", gpu=6)
    await close(lyon, "09:00-12:00", instance="g1", force=True)
    assert sorted([(await instances(lyon, each))[0] for each in small]) == ["g2", "g2", "g5"]


async def test_the_largest_share_of_copies_is_placed_first(lyon):
    booked = await lyon.book(**wish("10:00-11:00", gpu=1, copies=10))
    for name in ("g4", "g5", "g6"):
        await take(lyon, name, "10:00-11:00", gpu=6)
    await close(lyon, "09:00-12:00", instances=["g1", "g2"], force=True)
    after = (await lyon.get(booked)).bookings
    assert sorted((each.instance, each.demand["gpu"]) for each in after) == [("g3", 8), ("g4", 2)]


async def test_an_occurrence_moves_alone_when_its_series_cannot(federation, lyon, paris):
    series = await paris.book(**wish("09:00-09:30"), cron="0 * * * *", count=3)
    await federation.at("09:10")
    await close(lyon, "10:00-10:30", instance="g1", force=True)
    assert await instances(paris, series) == ["g1", "g2", "g1"]
    await close(lyon, "10:00-12:00", instances=["g1", "g2"], force=True, expect=200)
    assert await instances(paris, series) == ["g1", "g3", "g3"]


async def test_bookings_can_be_moved_off_failed_nodes_without_a_window(lyon):
    running = await lyon.book(**wish("08:00-09:00"))
    coming = await lyon.book(**wish("10:00-11:00", nodes=2, same="rack"))
    tied = await lyon.book(**wish("12:00-13:00", nodes=2, where={"rack": "r1"}))

    moved, staying = await lyon.peer.ledger.execute(lambda tx: relocate(tx, "pool", off={"g1", "g2"}))

    assert [each.instance for each in moved] == await instances(lyon, coming) == ["g4", "g5"]
    assert {each.id for each in staying} == {each.id for each in running.bookings + tied.bookings}
    assert await instances(lyon, tied) == ["g1", "g2"]


async def test_a_waiter_that_is_preempted_is_booked_again_by_its_labels(federation, lyon, paris):
    chosen = wish("10:00-11:00", nodes=2, same="rack", where={"rack": ["r1", "r3"]})
    booked = await paris.book(steps=chosen["steps"], start=iso("10:00"), duration_s=3600, when_possible=True)
    await close(lyon, "09:00-12:00", instances=["g1", "g2"], force=True)
    assert await instances(paris, booked) == ["g1", "g2"]
    assert (await paris.get(booked)).start == at("12:00")


async def test_a_resource_cannot_shrink_under_a_set_of_nodes(lyon):
    await lyon.book(**wish("10:00-11:00", nodes=2, same="rack"))
    fewer = cluster({name: rack for name, rack in RACKS.items() if name != "g2"})
    problem = await lyon.call("PUT", "/v1/resources/pool", fewer, expect=409)
    assert [each["instance"] for each in problem["bookings"]] == ["g2"]


@pytest.mark.parametrize(
    ("selector", "broken", "named"),
    [({"same": "rack"}, "the same rack", ["g1", "g2"]), ({"where": {"rack": "r1"}}, "rack=r1", ["g2"])],
)
@pytest.mark.parametrize("how", ["hold", "book"])
async def test_labels_cannot_be_changed_under_a_booking(lyon, paris, how, selector, broken, named):
    await getattr(paris, how)(**wish("10:00-11:00", nodes=2, **selector))
    problem = await lyon.call("PUT", "/v1/resources/pool", cluster(RACKS | {"g2": "r2"}), expect=409)
    assert f"would no longer have {broken}" in problem["detail"]
    assert sorted(each["instance"] for each in problem["bookings"]) == named
    await lyon.put("/v1/resources/pool", **cluster(RACKS | {"g3": "r2"}))


async def ask(owner, names, demand, *, signed=True, **selector):
    """The owner's answer to a coordinator that planned on other labels than it has."""
    start, chosen = int(at("10:00").timestamp()), read_selector("step", selector.pop("where", {}), **selector)
    line = Line(number=0, resource_id="pool", instance="", start=start, end=start + 60, demand=demand)
    lines = [structs.replace(line, number=n, instance=name, selector=chosen) for n, name in enumerate(names)]
    sender = Position(epoch="e") if signed else None
    hold = Hold(scheduling_id="s", generation=1, expires_at=start, lines=lines, sender=sender)
    return await owner.peer.ledger.execute(lambda tx: holds.hold(tx, "paris", hold))


@pytest.mark.parametrize("selector", [{"same": "rack"}, {"where": {"rack": "r1"}}])
async def test_the_owner_checks_labels_again(lyon, selector):
    refused = await ask(lyon, ["g1", "g4"], {"gpu": 1}, **selector)
    assert (refused.outcome, "rack" in refused.detail) == ("busy", True)
    assert (await ask(lyon, ["g1", "g2"], {"gpu": 1}, **selector)).outcome == "granted"


async def test_the_owner_sells_no_gpu_without_its_cores(lyon, paris):
    earlier = await paris.book(**wish("12:00-13:00", gpu=1))
    await lyon.put("/v1/resources/pool", **cluster(default_per_gpu={"cpu": 8}))
    assert (await ask(lyon, ["g1"], {"gpu": 1})).outcome == "busy"
    refused = await ask(lyon, ["g1"], {"gpu": 1}, signed=False)
    assert (refused.outcome, "each GPU with 8 cpu" in refused.detail) == ("never_fits", True)
    assert (await ask(lyon, ["g1"], {"gpu": 1, "cpu": 2000}, signed=False)).outcome == "granted"
    assert (await paris.change(earlier, end="14:00")).end == at("14:00")
