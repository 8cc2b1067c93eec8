"""Flexible plans together with the service's other capabilities."""

# ruff: noqa: F811 (fixtures are imported)
import json

import pytest

from scheduler_svc.cli import jobs
from tests.api.test_stream import open_stream  # noqa: F401
from tests.backends.memory import MemoryCluster
from tests.flexible.test_flexible import HOUR, block, chain, flexible, last_event, places, site, take  # noqa: F401
from tests.notifications.conftest import hook, webhooks  # noqa: F401
from tests.sites import at, iso, path_of, step

THREE = chain(*["lyon/pool"] * 3)


def times(found):
    return {each.step: f"{each.start:%H:%M}-{each.end:%H:%M}" for each in found.bookings}


async def test_a_service_books_over_the_bus(federation, site):
    await site.book(steps=[step("lyon/pool", nodes=2)], during="11:00-12:00")
    bus = federation.network.connect()

    async def ask(verb, body):
        return json.loads(
            await bus.request(f"scheduler.v1.api.lyon.ci.{verb}", json.dumps(body).encode(), 10)
        )

    held = await ask("check", site.request(**flexible(THREE, max_wait_s=HOUR)))
    booked = await ask("confirm", {"scheduling_id": held["scheduling_id"]})
    await bus.close()
    assert (booked["layout"], booked["end"]) == ("flexible", iso("14:00"))
    assert booked["after"] == {"a": [], "b": ["a"], "c": ["b"]}


async def test_the_stream_sends_a_new_plan_when_a_gap_closes_or_opens(open_stream, paris):
    stream = await open_stream()
    assert (await stream.ask(**flexible(chain("paris/pool", "paris/pool", gpus=1))))["end"] == iso("12:00")
    other = await paris.book(gpu=1, during="11:00-13:00")
    assert (await stream.next())["end"] == iso("14:00")
    await paris.cancel(other)
    assert (await stream.next())["end"] == iso("12:00")


async def test_max_price_and_a_budget_count_each_step_once(federation, lyon, paris, take):
    await lyon.offer(instances=("x", "y"), gpu=8, tariffs=[{"rates": {"gpu": 1}}])
    await lyon.put("/v1/quotas/guests", subject="peer:paris", max_spend={"credits": "24"})
    await paris.put("/v1/quotas/ours", subject="project:default", max_spend={"credits": "24"})
    await federation.work()
    assert (await paris.check(**flexible(THREE, max_price={"credits": "23"}))).status == "over_quota"
    booked = await paris.book(**flexible(THREE, max_price={"credits": "24"}))
    assert (await paris.check(**flexible(THREE[:1]))).status == "over_quota"

    await federation.at("10:30")
    await take()
    await federation.run_for(2)
    assert places(await paris.get(booked))[1] == ("b", "lyon/pool", "y", "11:00")
    assert (await paris.change(booked, start="15:00")).price == {"credits": "24.00"}
    await federation.at("18:00")
    assert (await paris.get(booked)).price == {"credits": "24.00"}
    assert (await lyon.call("GET", "/v1/quotas/guests"))["spent"] == {"credits": "24.00"}


@pytest.mark.parametrize(("tariffs", "price"), [([], {}), ([{"rates": {"gpu": 1}}], {"credits": "8.00"})])
async def test_the_only_step_on_an_owner_keeps_its_tariff_when_it_is_displaced(
    federation, lyon, paris, tariffs, price
):
    await lyon.offer(instances=("x", "y"), gpu=8, tariffs=tariffs)
    await paris.offer(gpu=8)
    await federation.work()
    booked = await paris.book(**flexible(chain("paris/pool", "lyon/pool")))
    await lyon.offer(instances=("x", "y"), gpu=8, tariffs=[{"rates": {"gpu": 2}}])
    await federation.at("10:30")
    await block(lyon, "x", "11:00-12:00", preemption=True)
    await federation.run_for(2)
    mended = await paris.get(booked)
    assert (places(mended)[1:], mended.price) == ([("b", "lyon/pool", "y", "11:00")], price)


async def test_a_star_goes_where_max_price_allows(federation, lyon, paris):
    await lyon.offer(gpu=8, tariffs=[{"rates": {"gpu": 2}}])
    await paris.offer(gpu=8, tariffs=[{"rates": {"gpu": 1}}])
    await paris.book(gpu=8, during="08:00-14:00")
    await federation.work()
    booked = await lyon.book(**flexible(chain("*/pool", "*/pool"), max_price={"credits": "16"}))
    assert (booked.price, booked.end) == ({"credits": "16.00"}, at("16:00"))


@pytest.mark.parametrize("away", ["coordinator", "displacing owner", "other owner"])
async def test_a_displaced_step_gets_its_place_when_a_peer_is_back(federation, site, paris, nice, take, away):
    await nice.offer(gpu=8)
    await federation.work()
    booked = await paris.book(**flexible(chain("lyon/pool", "lyon/pool", "nice/pool")))
    await federation.at("10:30")
    await (nice if away == "other owner" else paris).stop()
    await take()
    if away == "displacing owner":
        await site.stop()
        await paris.start()
    await federation.run_for(3)
    await federation.at("10:40")
    await {"coordinator": paris, "displacing owner": site, "other owner": nice}[away].start()
    await federation.run_for(40)
    mended = await paris.get(booked)
    assert (mended.state, mended.preempted_at) == ("confirmed", None)
    assert [each[2:] for each in places(mended)] == [("x", "10:00"), ("y", "11:00"), ("a", "12:00")]


async def test_a_plan_under_notice_that_loses_its_last_step_is_preempted(federation, site):
    for instance in "xy":
        await block(site, instance, "11:00-12:00")
    booked = await site.book(**flexible(THREE, finish_by=iso("14:00")))
    federation.clock.set("11:15")  # the first step is over before its start has been announced
    await site.put("/v1/maintenance/late", resource="pool", start=iso("13:00"), force=True)
    await federation.run_for(2)
    assert (await site.get(booked)).preempted_at == at("13:00")

    await federation.at("11:30")
    await site.put("/v1/maintenance/early", resource="pool", start=iso("12:00"), end=iso("13:00"), force=True)
    await federation.run_for(2)
    lost = await site.get(booked)
    assert (lost.state, times(lost)) == ("preempted", {"a": "10:00-11:00"})
    assert (await last_event(site))["type"] == "preempted"


async def test_a_step_that_is_due_before_its_owner_is_back_ends_the_whole(
    federation, site, paris, nice, take
):
    await nice.offer(gpu=8)
    await federation.work()
    booked = await paris.book(**flexible(chain("lyon/pool", "lyon/pool", "nice/pool")))
    await federation.at("10:30")
    await nice.stop()
    await take()
    await federation.run_for(3)
    await federation.at("11:01")
    await federation.run_for(3)
    assert (await paris.get(booked)).state == "preempted"
    assert "The step 'b'" in (await last_event(paris))["reason"]


@pytest.mark.parametrize("when_possible", [False, True])
async def test_nothing_brings_a_step_back_before_the_time_it_was_moved_to(
    federation, site, paris, when_possible
):
    booked = await paris.book(**flexible(THREE, when_possible=when_possible))
    await federation.at("10:30")
    await paris.change(booked, start="15:00")
    await federation.run_for(2)
    await block(site, "x", "15:00-16:00", preemption=True)
    await federation.run_for(2)
    assert places(await paris.get(booked))[1] == ("b", "lyon/pool", "y", "15:00")


async def test_one_that_can_wait_is_booked_again_when_its_owner_is_back(federation, site, paris, nice, take):
    await nice.offer(gpu=8)
    await federation.work()
    booked = await paris.book(**flexible(chain("lyon/pool", "lyon/pool", "nice/pool"), when_possible=True))
    await federation.at("10:30")
    await nice.stop()
    await take()
    await federation.at("11:01")
    await federation.run_for(3)
    await nice.start()
    await federation.run_for(70)
    again = await paris.get(booked)
    assert (again.state, list(times(again))) == ("confirmed", ["a", "b", "c"])
    assert again.bookings[1].start > at("11:01")


async def book_with_storage(site, coordinator, used_by, **fields):
    await site.offer("disk", instances=("d1", "d2"), storage="1TB", kind="storage")
    await site.federation.work()
    workflow = {"steps": THREE, "storage": [{"id": "data", "resource": "lyon/disk", "used_by": used_by}]}
    return await coordinator.book(**flexible(THREE, **fields), workflow=workflow)


@pytest.mark.parametrize(
    ("used_by", "moved"),
    [([], "10:00-17:00"), (["a"], "10:00-11:00"), (["b"], "15:00-16:00"), (["a", "b"], "10:00-16:00")],
)
async def test_storage_follows_its_steps_through_a_move(federation, site, paris, used_by, moved):
    booked = await book_with_storage(site, paris, used_by)
    await federation.at("10:30")
    assert times(await paris.change(booked, start="15:00"))["data"] == moved
    assert times(await paris.change(booked, start="11:00")) == times(booked)


async def test_storage_lasts_until_a_displaced_step_is_done(federation, site, paris, take):
    await block(site, "y", "08:00-20:00")
    booked = await book_with_storage(site, paris, [], when_possible=True)
    await federation.at("10:30")
    await take()
    await federation.run_for(2)
    assert times(await paris.get(booked))["data"] == "10:00-14:00"


async def test_storage_that_loses_its_place_before_its_start_gets_another(federation, site, paris):
    booked = await book_with_storage(site, paris, ["b", "c"])
    await federation.at("10:30")
    closed = {"resource": "disk", "instance": "d1", "start": iso("12:00"), "end": iso("13:00")}
    await site.put("/v1/maintenance/repair", **closed, force=True)
    await federation.run_for(2)
    mended = await paris.get(booked)
    assert (times(mended), places(mended)[-1][2]) == (times(booked), "d2")
    assert (await last_event(paris))["reason"].startswith("The storage 'data' lost its place")


async def test_any_resource_of_any_peer_is_of_the_right_kind(federation, site, paris):
    await paris.offer("big", gpu=16)
    await paris.offer("disk", storage="1TB", kind="storage")
    await federation.work()
    steps = [*chain("*/*", gpus=16), step("*/*", {"gpu": 8}, id="b", duration_s=HOUR)]
    workflow = {"steps": steps, "storage": [{"id": "data", "resource": "*/*"}]}
    booked = await site.book(**flexible(steps), workflow=workflow)
    assert [each.resource for each in booked.bookings] == ["paris/big", "lyon/pool", "paris/disk"]
    assert (await site.change(booked, start="12:00")).end == at("13:00")


@pytest.mark.parametrize(("checks_in", "state"), [(True, "confirmed"), (False, "cancelled")])
async def test_one_check_in_lasts_through_a_move(federation, lyon, paris, checks_in, state):
    await lyon.offer(gpu=8, checkin_within_s=600)
    booked = await paris.book(**flexible(THREE))
    assert booked.checkin_by == at("10:10")
    await federation.at("10:00")
    if checks_in:
        await paris.call("POST", f"{path_of(booked)}/checkin")
    await paris.change(booked, start="15:00")
    for time in ("10:11", "15:00", "15:11"):
        await federation.at(time)
    assert (await paris.get(booked)).state == state


async def test_a_notification_names_the_step_that_lost_its_place(federation, site, paris, take, hook):
    told = ["confirmed", "starting", "started", "moved", "completed"]
    await paris.put("/v1/notifications/team", subject="project:default", url=hook.url, events=told)
    await paris.book(**flexible(THREE))
    for time in ("09:50", "10:00", "10:30"):
        await federation.at(time)
    await take()
    await federation.run_for(2)
    for time in ("11:00", "12:00", "12:56", "13:00"):
        await federation.at(time)
    assert hook.types() == told
    assert "Reason: The step 'b'" in hook.taken[3]["message"]


@pytest.fixture
async def cluster(federation, lyon):
    cluster = MemoryCluster(lyon, ("x", "y", "z"))
    backend = {"kind": "slurm", "grants": {"peer:paris": {"users": ["guest"]}}}
    await lyon.offer(instances=("x", "y", "z"), gpu=8, backend=backend)
    await federation.work()
    return cluster


async def reservations(federation, coordinator, booked):
    await federation.run_for(3)
    return {each.step: each.access["slurm_reservation"] for each in (await coordinator.get(booked)).bookings}


async def test_each_step_has_one_reservation_and_keeps_it(federation, cluster, lyon, paris):
    wide = step("lyon/pool", {"gpu": 4}, id="wide", nodes=2, duration_s=HOUR)
    late = step("lyon/pool", {"gpu": 4}, id="late", duration_s=600, after=["a"])
    booked = await paris.book(
        **flexible([*chain(*["lyon/pool"] * 3, gpus=4), wide, late], when_possible=True)
    )
    names = await reservations(federation, paris, booked)
    assert sorted(names.values()) == sorted(cluster.held)
    assert len(cluster.held[names["wide"]].nodes) == 2
    assert len(jobs.reservations((await paris.get(booked)).bookings)) == 5

    await federation.at("10:30")
    closed = {"resource": "pool", "start": iso("11:30"), "end": iso("12:00")}
    await lyon.put("/v1/maintenance/repair", **closed, force=True)
    assert await reservations(federation, paris, booked) == names
    assert cluster.held[names["b"]].start == at("12:00").timestamp()

    await federation.at("12:30")
    await paris.change(booked, start="15:00")
    await federation.run_for(3)
    assert {name: each.start for name, each in cluster.held.items()} == {
        names["b"]: at("12:00").timestamp(),
        names["c"]: at("15:00").timestamp(),
    }


async def test_9000_steps_are_booked_and_moved(federation, lyon, paris):
    await lyon.offer(instances=[f"n{n}" for n in range(16)], cpu=48)
    steps = [
        step("lyon/pool", {"cpu": 8}, id=str(n), duration_s=60, after=[str(n - 90)] * (n >= 90))
        for n in range(9000)
    ]
    booked = await paris.book(**flexible(steps))
    assert (len(booked.bookings), booked.end) == (9000, at("11:40"))
    await federation.at("10:49:30")
    assert (await paris.change(booked, start="12:00")).end == at("12:50")
