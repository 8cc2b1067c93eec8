import asyncio

import pytest

from tests.money.shop import POOL, euros, sell, tariff
from tests.sites import at, iso, step

FEBRUARY = "2027-02-01 00:00"


@pytest.fixture(params=["own project", "peer, at the owner", "project, elsewhere"])
async def budget(request, shop, paris):
    """Sets a budget in one of the three places, and gives the site that books under it."""
    keeper, asker, fields = {
        "own project": (shop, shop, {"subject": "project:default"}),
        "peer, at the owner": (shop, paris, {"subject": "peer:paris"}),
        "project, elsewhere": (paris, paris, {"subject": "project:*", "resource": "*/*"}),
    }[request.param]

    async def put(**limits):
        await keeper.put("/v1/quotas/budget", **fields, **limits)
        return asker

    put.read = lambda: keeper.call("GET", "/v1/quotas/budget")
    put.keeper = keeper
    return put


async def test_twenty_clients_on_two_replicas_that_race_for_five_hours_get_five(federation, budget):
    site = await budget(max_hours={"gpu": 5})
    replicas = [site, await federation.site(site.id)]
    windows = [f"{hour}:00-{hour + 1}:00" for hour in range(10, 20)]
    replies = await asyncio.gather(
        *(each.hold(on=POOL, gpu=1, during=w) for each in replicas for w in windows)
    )
    assert sorted(reply.status for reply in replies) == ["available"] * 5 + ["over_quota"] * 15


async def test_a_refusal_gives_the_limit_the_use_and_when_it_will_fit(budget):
    site = await budget(max_spend=euros("20"), period="month")
    await site.book(on=POOL, gpu=8, during="10:00-11:00")
    for reply in (
        await site.check(on=POOL, gpu=1, during="12:00-13:00"),
        await site.hold(on=POOL, gpu=1, during="12:00-13:00"),
    ):
        assert (reply.status, reply.earliest_start) == ("over_quota", at(FEBRUARY))
        assert reply.warnings[0].endswith(
            "the budget is 20.00 EUR in 2027-01, 20.00 EUR are used, and this asks for 2.50 EUR"
        )
    view = await budget.read()
    assert (view["spent"], view["left_to_spend"], view["period_ends"]) == (
        euros("20.00"),
        euros("0.00"),
        iso(FEBRUARY),
    )
    assert (await site.book(on=POOL, gpu=1, duration_s=3600, when_possible=True)).start == at(FEBRUARY)


async def test_a_refused_change_does_not_count_the_booking_twice(budget):
    site = await budget(max_hours={"gpu": 5})
    await site.book(on=POOL, gpu=1, during="09:00-10:00")
    booked = await site.book(on=POOL, gpu=1, during="10:00-12:00")
    problem = await site.change(booked, end="15:00", expect=409)
    assert "1 gpu-hours are used besides this booking, and this asks for 5 gpu-hours" in problem["detail"]


async def test_what_is_left_can_be_read_for_a_later_month(shop):
    await shop.put("/v1/quotas/budget", subject="project:default", max_hours={"gpu": 5}, period="month")
    await shop.book(on=POOL, gpu=1, start=iso("2027-01-31 23:00"), duration_s=3 * 3600)
    for query, left in [("", 4), (f"?at={iso(FEBRUARY)}", 3), (f"?at={iso('2027-03-01 00:00')}", 5)]:
        [quota] = (await shop.call("GET", f"/v1/quotas{query}"))["items"]
        assert quota["hours_left"] == {"gpu": left}


async def test_an_admin_can_list_only_the_quotas_that_bind_them(shop):
    for name, subject in [("mine", "project:default"), ("theirs", "project:other"), ("rest", "project:*")]:
        await shop.put(f"/v1/quotas/{name}", subject=subject, max_hours={"gpu": 5})
    assert [each["id"] for each in (await shop.call("GET", "/v1/quotas?own=true"))["items"]] == ["mine"]


async def test_a_share_falls_in_the_month_in_which_it_runs(budget):
    site = await budget(max_hours={"gpu": 5}, period="month")
    await site.book(on=POOL, gpu=4, during="10:00-11:00")
    assert (await site.check(on=POOL, gpu=1, during="12:00-15:00")).earliest_start == at("2027-01-31 23:00")
    body = site.request(on=POOL, gpu=1, duration_s=6 * 3600, finish_by=iso("2027-03-15 00:00"))
    slots = [
        (each["start"], each["latest_start"])
        for each in (await site.call("POST", "/v1/slots", body))["items"]
    ]
    assert slots == [(iso("2027-01-31 23:00"),) * 2, (iso("2027-02-28 19:00"), iso("2027-02-28 23:00"))]


async def test_what_is_cancelled_comes_back_unless_it_was_committed(federation, shop, budget):
    await sell(shop, tariff("2"), tariff("1", buying="committed"))
    site = await budget(max_hours={"gpu": 10}, max_spend=euros("100"))
    free_to_go = await site.book(on=POOL, gpu=1, during="08:00-12:00")
    committed = await site.book(on=POOL, gpu=1, during="10:00-16:00", selected_buyings={POOL: "committed"})
    await federation.at("09:00")
    for each in (free_to_go, committed):
        await site.cancel(each)
    for time in ("09:01", "09:30", "20:00"):  # as they retire
        await federation.at(time)
        view = await budget.read()
        assert (view["used_hours"], view["spent"]) == ({"gpu": 7}, euros("8.00"))


async def test_use_outlives_retirement_and_a_restart_and_counts_for_a_later_budget(
    federation, shop, paris, budget
):
    site = await budget(max_duration_s=86_400)
    await site.book(on=POOL, gpu=4, during="10:00-11:00")
    for time in ("11:00", "11:10", "11:20"):
        await federation.at(time)
    assert not shop.peer.ledger.state.owned
    assert not site.peer.ledger.state.schedulings
    await budget(max_hours={"gpu": 5}, period="year")
    await budget.keeper.restart()
    await federation.work()
    assert (await site.hold(on=POOL, gpu=2, during="12:00-13:00")).earliest_start == at("2027-12-31 23:30")
    assert (await site.hold(on=POOL, gpu=1, during="12:00-13:00")).available


async def test_a_hold_counts_until_it_lapses(federation, budget):
    site = await budget(max_hours={"gpu": 1})
    first = await site.hold(on=POOL, gpu=1, during="10:00-11:00")
    assert (
        await site.hold(on=POOL, gpu=1, during="12:00-13:00", scheduling_id=first.scheduling_id)
    ).available
    assert not (await site.hold(on=POOL, gpu=1, during="10:00-11:00")).available
    await federation.at("08:10")
    assert (await site.hold(on=POOL, gpu=1, during="10:00-11:00")).available


async def test_a_change_and_a_series_stay_within_it(budget):
    site = await budget(max_hours={"gpu": 5})
    daily = {"on": POOL, "gpu": 1, "cron": "0 20 * * *", "duration_s": 3600}
    assert (await site.hold(**daily, count=6)).status == "over_quota"
    await site.book(**daily, count=2)
    booked = await site.book(on=POOL, gpu=1, during="10:00-12:00")
    assert (await site.change(booked, end="13:00:01", expect=409))["code"] == "over_quota"
    await site.change(booked, end="13:00")
    await budget(max_hours={"gpu": 1})
    assert (await site.change(booked, start="14:00")).start == at("14:00")


async def test_a_booking_must_end_within_max_advance(budget):
    site = await budget(max_advance_s=4 * 3600)
    assert (await site.hold(on=POOL, gpu=1, during="11:00-12:00")).available
    late = await site.hold(on=POOL, gpu=1, during="11:00-12:30")
    assert (late.status, late.longest_fit_s) == ("over_quota", 3600)
    assert late.warnings[0].endswith(f"can be booked from {iso('08:30')} on")


async def test_occurrences_that_touch_are_one_stretch(budget):
    site = await budget(max_duration_s=7 * 86_400)
    daily = {"on": POOL, "gpu": 1, "cron": "0 0 * * *", "count": 8}
    assert "asks for 8 days" in (await site.hold(**daily, duration_s=86_400)).warnings[0].replace(
        "8 d", "8 days"
    )
    assert (await site.hold(**daily, duration_s=80_000)).available


async def test_max_concurrent_holds_elsewhere_too(shop, paris):
    await paris.offer(gpu=8)
    await paris.put(
        "/v1/quotas/away", subject="project:default", resource="lyon/*", max_concurrent={"gpu": 4}
    )
    await paris.book(steps=[step(POOL, {"gpu": 3}), step("paris/pool", {"gpu": 8})], during="10:00-11:00")
    reply = await paris.hold(on=POOL, gpu=2, during="10:00-11:00")
    assert (reply.status, reply.earliest_start) == ("over_quota", at("11:00"))


async def test_a_default_is_for_each_one_that_has_no_quota_of_its_own_there(shop, paris, nice):
    await shop.offer("other", gpu=8)
    await shop.put("/v1/quotas/all", subject="peer:*", max_hours={"gpu": 1})
    await shop.put("/v1/quotas/nice", subject="peer:nice", resource="pool", max_hours={"gpu": 4})

    async def holds(site, resource, gpus):
        return (await site.hold(on=resource, gpu=gpus, during="10:00-11:00")).available

    assert [await holds(paris, POOL, 1), await holds(paris, "lyon/other", 1)] == [True, False]
    assert [
        await holds(nice, POOL, 4),
        await holds(nice, "lyon/other", 1),
        await holds(nice, "lyon/other", 1),
    ] == [True, True, False]
    assert await holds(shop, POOL, 2)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"max_hours": {"gpu": "many"}}, "`max_hours.gpu` must be a number"),
        ({"max_hours": {"tpu": 1}, "resource": "pool"}, "`max_hours.tpu` would limit nothing"),
        ({"max_spend": {"E UR": 1}}, "`max_spend` must be a currency"),
        ({"max_spend": euros("1"), "period": "week"}, "week"),
        ({"max_duration_s": 1, "period": "year"}, "`period` needs `max_hours` or `max_spend`"),
        ({"max_hours": {"gpu": 1}, "subject": "peers", "resource": "nice/*"}, "decides only over its own"),
    ],
)
async def test_a_bad_budget_is_named(shop, fields, cause):
    problem = await shop.call("PUT", "/v1/quotas/budget", {"subject": "project:a", **fields}, expect=400)
    assert cause in problem["detail"]
