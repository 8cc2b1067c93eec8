"""Flexible plans as their users see them."""

import pytest

from tests.sites import at, iso, step

HOUR = 3600


def chain(*resources, gpus=8, **more):
    """Steps `a`, `b` and so on, of an hour each, one after another."""
    names = "abcdef"[: len(resources)]
    return [
        step(resource, {"gpu": gpus}, id=name, duration_s=HOUR, after=list(names[max(0, n - 1) : n]), **more)
        for n, (name, resource) in enumerate(zip(names, resources, strict=True))
    ]


def places(found):
    return [(each.step, each.resource, each.instance, f"{each.start:%H:%M}") for each in found.bookings]


def flexible(steps, **fields):
    return {"steps": steps, "layout": "flexible", "start": iso("10:00"), **fields}


async def block(site, instance, during, **fields):
    return await site.book(gpu=8, during=during, selected_instances={f"{site.id}/pool": instance}, **fields)


@pytest.fixture
async def site(lyon):
    await lyon.offer(instances=("x", "y"), gpu=8)
    return lyon


async def test_each_step_takes_its_own_instance_and_gap(site, paris):
    for instance, during in (("x", "11:00-20:00"), ("y", "08:00-11:30"), ("y", "12:30-13:00")):
        await block(site, instance, during)
    booked = await paris.book(**flexible(chain(*["lyon/pool"] * 3)))
    assert [each[2:] for each in places(booked)] == [("x", "10:00"), ("y", "11:30"), ("y", "13:00")]
    assert (booked.layout, booked.start, booked.end) == ("flexible", at("10:00"), at("14:00"))


@pytest.mark.parametrize("layout", ["rigid", "flexible"])
async def test_an_instance_that_is_selected_twice_counts_once(site, layout):
    request = flexible(
        chain("lyon/pool", nodes=2), layout=layout, selected_instances={"lyon/pool": ["x", "x"]}
    )
    result = await site.check(**request)
    assert result.status == "never_fits"
    assert "lyon/pool can never give 2 nodes: at most 1 of those that match fit" in result.warnings


@pytest.mark.parametrize("layout", ["rigid", "flexible"])
async def test_a_selected_instance_that_does_not_exist_is_named(site, layout):
    request = flexible(chain("lyon/pool"), layout=layout, selected_instances={"lyon/pool": ["x", "typo"]})
    result = await site.check(**request)
    assert result.status == "never_fits"
    assert any(warning.startswith("lyon/pool has no instance typo") for warning in result.warnings)


async def test_each_star_is_its_own_peer(federation, site, paris):
    await paris.offer(gpu=8)
    await site.book(steps=[step("lyon/pool", nodes=2)], during="11:00-20:00")
    await paris.book(gpu=8, during="08:00-11:00")
    await federation.work()
    booked = await site.book(**flexible(chain("*/pool", "*/pool")))
    assert places(booked) == [("a", "lyon/pool", "x", "10:00"), ("b", "paris/pool", "a", "11:00")]


async def test_no_step_waits_longer_than_max_wait(site):
    await site.book(steps=[step("lyon/pool", nodes=2)], during="11:00-12:00")
    steps = chain("lyon/pool", "lyon/pool")
    starts = [(await site.check(**flexible(steps, max_wait_s=wait))).start for wait in (HOUR, HOUR - 1)]
    assert starts == [at("10:00"), at("12:00")]


async def test_a_deadline_that_cannot_be_met_says_when_it_would_end(site):
    reply = await site.hold(**flexible(chain("lyon/pool", "lyon/pool"), finish_by=iso("11:59")))
    assert (reply.status, reply.end, reply.scheduling_id) == ("busy", at("12:00"), None)


async def test_steps_in_one_rack_each_take_their_own_rack(federation, lyon, paris):
    nodes = [{"id": f"n{n}", "capacity": {"gpu": 8}, "labels": {"rack": f"r{n // 2}"}} for n in range(4)]
    await lyon.put("/v1/resources/pool", instances=nodes)
    await block(lyon, "n0", "11:00-20:00")
    await block(lyon, "n2", "08:00-11:00")
    booked = await paris.book(**flexible(chain("lyon/pool", "lyon/pool", nodes=2, same="rack")))
    assert [each[2:] for each in places(booked)] == [
        ("n0", "10:00"),
        ("n1", "10:00"),
        ("n2", "11:00"),
        ("n3", "11:00"),
    ]


async def test_steps_queue_within_a_quota(site):
    await site.put("/v1/quotas/few", subject="project:default", max_concurrent={"gpu": 8})
    steps = [step("lyon/pool", {"gpu": 8}, id=name, duration_s=HOUR) for name in "ab"]
    assert (await site.book(**flexible(steps))).end == at("12:00")


async def test_cheapest_takes_the_cheapest_peer_that_meets_the_deadline(federation, lyon, paris):
    await lyon.offer(gpu=8, tariffs=[{"rates": {"gpu": 2}}])
    await paris.offer(gpu=8, tariffs=[{"rates": {"gpu": 1}}])
    await paris.book(gpu=8, during="08:00-14:00")
    await federation.work()
    steps = chain("*/pool", "*/pool")
    replies = [
        await lyon.check(**flexible(steps, prefer="cheapest", finish_by=iso(by))) for by in ("16:00", "12:00")
    ]
    assert [each.price["credits"] for each in replies] == ["16.00", "32.00"]


async def test_storage_is_held_no_longer_than_it_has_to_be(site):
    await site.offer("disk", storage="1TB", kind="storage")
    await site.book(steps=[step("lyon/pool", nodes=2)], during="13:00-14:00")
    await site.book(steps=[step("lyon/pool", nodes=2)], during="14:00-15:00")
    steps = chain("lyon/pool", "lyon/pool")
    steps[1]["duration_s"] = 3 * HOUR
    workflow = {"steps": steps, "storage": [{"id": "scratch", "resource": "lyon/disk"}]}
    body = {"workflow": workflow, "layout": "flexible", "start": iso("10:00")}
    scratch = (await site.call("POST", "/v1/check", body))["bookings"][-1]
    assert (scratch["start"], scratch["end"]) == (iso("12:00"), iso("18:00"))


async def test_steps_stay_early_if_their_storage_has_no_room_later(site):
    await site.offer("disk", storage="1TB", kind="storage")
    await site.put("/v1/maintenance/for-good", resource="disk", start=iso("11:00"))
    steps = [step("lyon/pool", {"gpu": 1}, id=f"{hours}h", duration_s=hours * HOUR) for hours in (1, 3)]
    workflow = {"steps": steps, "storage": [{"id": "scratch", "resource": "lyon/disk", "used_by": ["1h"]}]}
    body = {"workflow": workflow, "layout": "flexible", "start": iso("10:00")}
    scratch = (await site.call("POST", "/v1/check", body))["bookings"][-1]
    assert (scratch["start"], scratch["end"]) == (iso("10:00"), iso("11:00"))


async def test_a_move_plans_again_what_has_not_started(federation, site, paris):
    booked = await paris.book(**flexible(chain(*["lyon/pool"] * 3)))
    await federation.at("10:30")
    moved = await paris.change(booked, start="15:00")
    assert [each[3] for each in places(moved)] == ["10:00", "15:00", "16:00"]
    assert (await paris.change(booked, end="20:00", expect=409))["code"] == "flexible"


async def test_a_running_plan_moves_up_what_has_not_started(federation, site, paris):
    other = await site.book(steps=[step("lyon/pool", nodes=2)], during="11:00-15:00")
    booked = await paris.book(**flexible(chain("lyon/pool", "lyon/pool"), when_possible=True))
    await federation.at("10:30")
    await site.cancel(other)
    await federation.run_for(2)
    assert [each[3] for each in places(await paris.get(booked))] == ["10:00", "11:00"]


@pytest.fixture(params=["a preemption", "maintenance"])
def take(request, site):
    """Takes the instance `x` from 11:00 to 12:00."""

    async def taking():
        if request.param == "maintenance":
            closed = {"resource": "pool", "instance": "x", "start": iso("11:00"), "end": iso("12:00")}
            await site.put("/v1/maintenance/repair", **closed, force=True)
        else:
            await block(site, "x", "11:00-12:00", preemption=True)
        return request.param

    return taking


async def last_event(site):
    return (await site.items("/v1/events"))[-1]


async def test_a_step_that_loses_its_place_gets_another_and_what_runs_stays(federation, site, paris, take):
    booked = await paris.book(**flexible(chain(*["lyon/pool"] * 3)))
    await federation.at("10:30")
    cause = await take()
    await federation.run_for(2)
    mended = await paris.get(booked)
    assert [each[2:] for each in places(mended)] == [("x", "10:00"), ("y", "11:00"), ("x", "12:00")]
    assert (mended.state, mended.end) == ("confirmed", booked.end)
    reason = (await last_event(paris))["reason"]
    assert reason.startswith("The step 'b'")
    assert f"lost its place on lyon/pool at {iso('11:00')} to {cause}" in reason
    assert len([each for each in await site.bookings() if each["coordinator"] == "paris"]) == 3


@pytest.mark.parametrize(
    ("when_possible", "state", "end"), [(False, "preempted", "11:00"), (True, "confirmed", "14:00")]
)
async def test_an_end_that_cannot_be_kept_gets_later_only_if_asked(
    federation, site, paris, take, when_possible, state, end
):
    await block(site, "y", "08:00-20:00")
    booked = await paris.book(**flexible(chain(*["lyon/pool"] * 3), when_possible=when_possible))
    await federation.at("10:30")
    await take()
    await federation.run_for(2)
    assert (await paris.get(booked)).state == "confirmed"
    reason = (await last_event(paris))["reason"]
    assert reason.startswith("The step 'b'")
    assert f"ends at {iso('14:00')}" in reason
    await federation.at("11:00")
    after = await paris.get(booked)
    assert (after.state, after.end) == (state, at(end))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"duration_s": 60}, "cannot be combined with `duration_s`"),
        ({"cron": "0 * * * *", "count": 2}, "cannot be combined with `cron`"),
        ({"preemption": True}, "cannot be combined with `preemption`"),
        ({"steps": [step("lyon/pool", id="a")]}, "needs `steps[0].duration_s`, of 'a'"),
        ({"steps": chain("lyon/pool", output="much")}, "`steps[0].output` must be a number"),
        ({"layout": "rigid", "max_wait_s": 5}, "`max_wait_s` needs `layout`"),
    ],
)
async def test_what_cannot_be_flexible_is_named(site, fields, cause):
    body = site.request(**flexible(chain("lyon/pool")) | fields)
    assert cause in (await site.call("POST", "/v1/check", body, expect=400))["detail"]


async def test_a_step_that_can_never_fit_is_named(site):
    reply = await site.check(**flexible(chain("lyon/pool", gpus=9)))
    assert reply.status == "never_fits"
    assert reply.warnings[:1] == ["'a' has no place on lyon/pool"]
    assert "can never give 9 gpu" in reply.warnings[1]


@pytest.mark.parametrize("layout", ["rigid", "flexible"])
async def test_output_delays_a_successor_on_another_peer(federation, layout):
    lyon, paris = (
        await federation.site("lyon", bandwidth="1GB"),
        await federation.site("paris", bandwidth="10GB"),
    )
    for each in (lyon, paris):
        await each.offer(gpu=8)
    booked = await paris.book(**flexible(chain("lyon/pool", "paris/pool", output="599.5GB"), layout=layout))
    assert [each[3] for each in places(booked)] == ["10:00", "11:10"]
    (transfer,) = (await paris.change(booked, start="12:00")).transfers
    assert (transfer.step, transfer.source, transfer.target, transfer.end) == (
        "a",
        "lyon",
        "paris",
        at("13:10"),
    )


async def test_work_stays_near_its_data_unless_moving_pays(federation, paris):
    lyon = await federation.site("lyon", bandwidth="1GB")
    for each in (lyon, paris):
        await each.offer(gpu=8)
    await lyon.book(gpu=8, during="11:00-11:30")
    await federation.work()
    small, large = [
        await lyon.check(**flexible(chain("lyon/pool", "*/pool", output=size))) for size in ("60GB", "6TB")
    ]
    assert (places(small)[1], places(large)[1]) == (
        ("b", "paris/pool", "a", "11:01"),
        ("b", "lyon/pool", "a", "11:30"),
    )
    assert "The `bandwidth` of paris is unknown" in small.warnings[0]


async def test_a_step_that_loses_one_node_is_not_shown_on_the_other_while_it_has_no_place(
    federation, site, paris
):
    booked = await paris.book(**flexible(chain("lyon/pool", nodes=2)))
    await block(site, "x", "10:00-11:00", preemption=True)
    assert (await paris.get(booked)).bookings == []
    federation.clock.set("10:00:01")
    assert (await paris.get(booked)).bookings == []
    await federation.work()
    assert ((await paris.get(booked)).state, len(await site.bookings())) == ("preempted", 1)
