"""A booking that nobody checks in to is released after a reminder."""

import asyncio
import json

import pytest

from scheduler_svc.coordinator.agenda import advance_due
from tests.backends.memory import MemoryCluster
from tests.money.shop import billed, tariff
from tests.sites import at, iso, path_of, step

MORNING = {"on": "lyon/pool", "gpu": 8, "during": "10:00-12:00"}
DAILY = MORNING | {"cron": "0 10 * * *", "timezone": "UTC", "count": 3}
RELEASED = "Nobody checked in by 2027-01-04T10:10:00Z, as lyon/pool requires"


@pytest.fixture(params=["lyon", "paris"])
async def site(request, lyon, paris):
    """The owner's own project, and a partner's. Lyon asks for a check-in within ten minutes."""
    await lyon.offer(gpu=8, checkin_within_s=600)
    return lyon if request.param == "lyon" else paris


@pytest.fixture
async def cluster(federation, site, lyon):
    cluster = MemoryCluster(lyon, ["a"])
    grants = {"peer:lyon": {"users": ["ada"]}, "peer:paris": {"users": ["guest"]}}
    await lyon.offer(gpu=8, checkin_within_s=600, backend={"kind": "slurm", "grants": grants})
    await federation.work()
    return cluster


async def checkin(site, scheduling, expect=200, **query):
    return await site.call("POST", f"{path_of(scheduling)}/checkin", expect=expect, params=query)


async def news(site):
    return [(each["type"], each.get("reason")) for each in await site.items("/v1/events", notices=True)]


async def through(federation, *times):
    """What an owner reports in one round of chores takes effect in the next."""
    for time in times:
        await federation.at(time)
        await federation.work()


async def test_users_learn_of_it_at_the_check_and_the_confirmation(site):
    assert (await site.check(**MORNING)).warnings == [
        "lyon/pool requires a check-in within 10 min of the start, or the booking is released"
    ]
    assert (await site.check(**MORNING | {"during": "10:00-10:10"})).warnings == []
    booked = await site.book(**MORNING)
    assert booked.checkin_by == at("10:10")
    assert booked.warnings == ["Check in to it by 2027-01-04T10:10:00Z, or it is released"]


async def test_a_no_show_is_reminded_and_released_and_a_waiter_moves_up(federation, site, lyon):
    booked = await site.book(**MORNING)
    waiter = await lyon.book(gpu=8, start=iso("10:00"), duration_s=3600, when_possible=True)
    await through(federation, "10:00", "10:09:59")
    assert (await site.get(booked)).state == "confirmed"
    assert (await news(site))[-1] == ("checkin_due", "Check in by 2027-01-04T10:10:00Z, or it is released")

    await through(federation, "10:10", "10:10:02")
    released = await site.get(booked)
    assert (released.state, released.end, released.reason) == ("cancelled", at("10:10"), RELEASED)
    assert ("cancelled", RELEASED) in await news(lyon)
    assert waiter.start == at("12:00")
    assert at("10:12") <= (await lyon.get(waiter)).start <= at("10:12:02")
    for time in ("10:11", "11:00"):  # by then it is in the history
        await federation.at(time)
        assert RELEASED in (await checkin(site, booked, 409))["detail"]


async def test_a_check_in_keeps_it_through_a_restart_and_an_extension(federation, site):
    held = await site.hold(**MORNING)
    assert (await checkin(site, held, 409))["code"] == "not_confirmed"
    booked = await site.confirm(held)
    assert "opens at 2027-01-04T09:45:00Z" in (await checkin(site, booked, 409))["detail"]
    await federation.at("09:45")
    assert (await checkin(site, booked))["checked_in_at"] == iso("09:45")
    await site.restart()
    await through(federation, "10:00")
    await site.change(booked, end="13:00")
    await through(federation, "10:10", "10:30")
    shown = await checkin(site, booked)
    assert (shown["state"], shown["checked_in_at"], shown.get("checkin_by")) == (
        "confirmed",
        iso("09:45"),
        None,
    )
    assert "checkin_due" not in dict(await news(site))


async def test_what_is_put_off_needs_a_new_check_in(federation, site):
    booked = await site.book(**MORNING)
    await federation.at("09:50")
    await checkin(site, booked)
    assert (await site.change(booked, start="10:05")).checkin_by is None
    assert (await site.change(booked, start="15:00")).checkin_by == at("15:10")


@pytest.mark.parametrize("turns", range(0, 12, 3))
async def test_a_check_in_that_races_the_release_on_another_replica_is_kept_or_refused(
    federation, site, turns
):
    replica = await federation.site(site.id)
    booked = await site.book(**MORNING)
    await through(federation, "10:00", "10:09:59")
    site.clock_error_s = 1

    async def after(turns, call):
        for _ in range(turns):
            await asyncio.sleep(0)
        return await call

    reply, _ = await asyncio.gather(
        replica.http.post(f"{path_of(booked)}/checkin"), after(turns, site.peer._sweep())
    )
    await through(federation, "10:10:05")
    assert (reply.status_code, (await site.get(booked)).state) in [(200, "confirmed"), (409, "cancelled")]


async def test_a_check_in_on_another_replica_is_seen_by_the_one_that_would_release(federation, site):
    replica = await federation.site(site.id)
    booked = await site.book(**MORNING)
    await through(federation, "10:00", "10:09:59")
    await checkin(replica, booked)
    federation.clock.set("10:10")
    await advance_due(site.peer.ledger)
    assert (await site.get(booked)).state == "confirmed"


async def test_each_occurrence_checks_in_for_itself(federation, site):
    booked = await site.book(**DAILY)
    await through(federation, "10:00")
    await checkin(site, booked)
    assert (await checkin(site, booked, 409, occurrence=1))["code"] == "too_early"
    assert (await checkin(site, booked, 404, occurrence=3))["code"] == "no_occurrence"
    await through(federation, "10:10", "2027-01-05 10:00", "2027-01-05 10:10")
    shown = await site.get(booked)
    assert [(each.state, each.checked_in_at, each.checkin_by) for each in shown.occurrences] == [
        ("completed", at("10:00"), None),
        ("cancelled", None, None),
        ("confirmed", None, at("2027-01-06 10:10")),
    ]


async def test_the_time_runs_from_the_step_that_is_on_the_resource(federation, site, paris):
    await paris.offer(cpu=8)
    first = step("paris/pool", {"cpu": 1}, id="first", duration_s=3600)
    second = step("lyon/pool", {"gpu": 1}, id="second", duration_s=3600, after=["first"])
    assert (await site.book(steps=[first, second], start=iso("10:00"))).checkin_by == at("11:10")


@pytest.mark.parametrize("before", [[], ["10:00"]])
async def test_after_an_outage_a_reminder_comes_first(federation, site, before):
    booked = await site.book(**MORNING)
    await through(federation, *before, "10:30")
    assert (await news(site))[-1] == ("checkin_due", "Check in by 2027-01-04T10:35:00Z, or it is released")
    await through(federation, "10:35")
    assert (await site.get(booked)).state == "cancelled"


async def test_a_booking_that_ran_out_in_an_outage_is_completed(federation, site):
    booked = await site.book(**MORNING)
    await through(federation, "10:00", "12:00")
    assert (await site.get(booked)).state == "completed"
    assert (await news(site))[-1] == ("completed", None)


@pytest.mark.parametrize(("within_s", "by"), [(60, "10:10"), (1200, "10:20"), (None, None)])
async def test_an_owner_can_ease_its_terms_for_what_is_confirmed_but_not_tighten_them(
    site, lyon, within_s, by
):
    booked = await site.book(**MORNING)
    await lyon.offer(gpu=8, checkin_within_s=within_s)
    assert (await site.get(booked)).checkin_by == (by and at(by))


async def test_what_was_confirmed_without_terms_needs_no_check_in(federation, lyon):
    await lyon.offer(gpu=8)
    booked = await lyon.book(**MORNING)
    await lyon.offer(gpu=8, checkin_within_s=600)
    await through(federation, "10:00", "10:10")
    seq = lyon.peer.ledger.seq
    assert not (await checkin(lyon, booked)).keys() & {"checkin_by", "checked_in_at"}
    assert lyon.peer.ledger.seq == seq
    assert await news(lyon) == [("confirmed", None), ("started", None)]


@pytest.mark.parametrize(("buying", "amount"), [("on_demand", 4), ("committed", 48)])
async def test_it_is_billed_as_a_cancellation_by_its_user(federation, site, lyon, buying, amount):
    await lyon.offer(gpu=8, checkin_within_s=600, tariffs=[tariff("3", buying=buying)])
    await site.book(**MORNING, selected_buyings={"lyon/pool": buying})
    await through(federation, "10:00", "10:10", "10:10:02")
    assert await billed(lyon, site) == amount


async def test_over_nats(federation, site):
    booked = await site.book(**MORNING)
    await federation.at("10:00")
    call = json.dumps({"scheduling_id": booked.scheduling_id}).encode()
    reply = await site.bus.request(f"scheduler.v1.api.{site.id}.default.checkin", call, 5)
    assert json.loads(reply)["checked_in_at"] == iso("10:00")


async def test_work_on_a_back_end_checks_it_in(federation, site, cluster):
    busy, idle = [await site.book(**MORNING | {"gpu": gpu}) for gpu in (1, 2)]
    await through(federation, "10:00")
    cluster.working = {busy.bookings[0].access["slurm_reservation"]}
    await through(federation, "10:05")
    cluster.working = set()
    await through(federation, "10:10", "10:10:02")
    assert (await site.get(busy)).checked_in_at == at("10:05")
    assert [(await site.get(each)).state for each in (busy, idle)] == ["confirmed", "cancelled"]


@pytest.mark.parametrize("worked", [True, False])
async def test_nothing_is_released_while_the_back_end_cannot_tell(federation, site, cluster, worked):
    booked = await site.book(**MORNING)
    await through(federation, "10:00")
    cluster.reachable, cluster.working = False, set(cluster.held) if worked else set()
    await through(federation, "10:10", "10:10:30", "10:20")
    cluster.reachable = True
    await through(federation, "10:30", "10:30")
    assert (await site.get(booked)).state == "confirmed"
    await through(federation, "10:35")
    assert (await site.get(booked)).state == ("confirmed" if worked else "cancelled")
