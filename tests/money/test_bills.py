from decimal import Decimal
from itertools import pairwise
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_svc.coordinator.delivery import Delivery
from scheduler_svc.model.price import Charge, Rate, Strategy
from scheduler_svc.model.quota import Period
from scheduler_svc.planning.pricing import charged_until, shares
from tests.money.shop import ALWAYS, POOL, billed, euros, sell, tariff
from tests.sites import iso, path_of, step

COMMITTED = {POOL: "committed"}


async def retire(federation):
    for time in ("2027-01-06 00:00", "2027-01-06 00:10", "2027-01-06 00:20"):
        await federation.at(time)


@pytest.mark.parametrize(
    ("fields", "ender", "price"),
    [
        ({}, "user", "3.00"),
        ({"strategy": "per_hour"}, "user", "4.00"),
        ({"strategy": "once"}, "user", "2.00"),
        ({"buying": "committed"}, "user", "8.00"),
        ({"strategy": "per_day"}, "owner", "3.00"),
        ({"strategy": "once"}, "owner", "0.75"),
        ({"buying": "committed"}, "owner", "3.00"),
    ],
)
async def test_an_early_end_is_billed_alike_on_both_sides(federation, shop, buyer, fields, ender, price):
    await sell(shop, tariff("2", **fields))
    buying = {POOL: fields.get("buying", "on_demand")}
    booked = await buyer.book(on=POOL, gpu=1, during="10:00-14:00", selected_buyings=buying)
    await federation.at("11:30")
    if ender == "user":
        await buyer.cancel(booked)
    else:
        await shop.call("DELETE", f"/v1/bookings/{booked.bookings[0].id}", expect=204)
    ended = await buyer.get(booked)
    assert (ended.price, ended.bookings[0].price) == (euros(price), euros(price))
    assert await billed(shop, buyer) == Decimal(price)
    await retire(federation)
    assert await billed(shop, buyer) == Decimal(price)


async def test_a_commitment_is_not_lowered_by_a_change_nor_paid_twice(federation, shop, buyer):
    await sell(shop, tariff("1", buying="committed"))
    booked = await buyer.book(on=POOL, gpu=1, during="10:00-14:00", selected_buyings=COMMITTED)
    prices = [
        (await buyer.change(booked, end=end)).price["EUR"] for end in ("11:00", "13:00", "15:00", "11:00")
    ]
    assert prices == ["4.00", "4.00", "5.00", "5.00"]
    await buyer.cancel(booked)
    await federation.at("08:30")
    assert await billed(shop, buyer, **{"from": iso("14:00"), "to": iso("20:00")}) == 1


async def test_a_victim_with_notice_pays_by_the_second_until_it_is_needed(federation, shop, buyer):
    await shop.offer(gpu=8, tariffs=[tariff("1", strategy="per_day")])
    victim = await buyer.book(on=POOL, gpu=8, during="08:00-14:00")
    await shop.book(gpu=8, during="09:00-10:00", preemption=True)
    await retire(federation)
    assert (await buyer.get(victim)).price == euros("8.00")


async def test_clocks_that_differ_give_equal_bills(federation, shop, paris):
    booked = await paris.book(on=POOL, gpu=1, during="10:00-14:00")
    paris.clock_error_s = 17
    await federation.at("11:00")
    await paris.cancel(booked)
    assert await billed(shop, paris) == Decimal("2.50")


async def test_an_eviction_that_is_heard_of_after_retirement_corrects_the_bill(federation, shop, paris):
    await paris.put("/v1/quotas/all", subject="project:*", resource="*/*", max_spend=euros("99"))
    booked = await paris.book(on=POOL, gpu=1, during="10:00-14:00")
    await federation.at("11:00")
    await paris.stop()
    await shop.call("DELETE", f"/v1/bookings/{booked.bookings[0].id}", expect=204)
    await shop.stop()
    await paris.start()
    await retire(federation)
    assert not paris.peer.ledger.state.schedulings
    await shop.start()
    await federation.run_for(6)
    assert await billed(shop, paris) == Decimal("2.50")
    assert (await paris.call("GET", "/v1/quotas/all"))["spent"] == euros("2.50")


async def test_rows_have_the_keys_asked_for_as_json_and_as_csv(shop, paris):
    await paris.book(on=POOL, gpu=1, during="10:00-11:00")
    await shop.book(gpu=2, during="10:00-11:00")
    await shop.hold(gpu=1, during="10:00-11:00")
    assert await shop.items("/v1/reports/charges", group_by="peer", **ALWAYS) == [
        {"peer": "lyon", "currency": "EUR", "amount": "5.00"},
        {"peer": "paris", "currency": "EUR", "amount": "2.50"},
    ]
    response = await paris.http.get("/v1/reports/charges", params=ALWAYS | {"side": "spent", "format": "csv"})
    assert response.text.splitlines() == [
        "project,user,peer,resource,currency,amount",
        "default,,lyon,lyon/pool,EUR,2.50",
    ]
    problem = await shop.call("GET", "/v1/reports/charges?group_by=team", expect=400)
    assert problem["detail"] == "`group_by` has 'team'. The choices are project, user, peer, resource"


@given(
    start=st.integers(1_800_000_000, 1_900_000_000),
    length=st.integers(1, 10**8),
    rate=st.integers(0, 10**12),
    millicores=st.integers(1, 10**6),
    strategy=st.sampled_from(Strategy),
    cuts=st.lists(st.integers(-100, 10**8 + 100)),
)
def test_the_charges_of_adjoining_periods_add_up_to_the_whole(
    start, length, rate, millicores, strategy, cuts
):
    priced = Rate(billionths=(("cpu", rate),), currency="EUR", strategy=strategy)
    charge = Charge(resource_id="a", start=start, end=start + length, demand={"cpu": millicores}, rate=priced)
    hours = {
        "per_second": Decimal(length) / 3600,
        "per_hour": -(-length // 3600),
        "per_day": -(-length // 86_400) * 24,
    }
    exact = Decimal(rate) * millicores * hours.get(strategy, 1) / 10**6
    whole = charged_until(charge)
    assert abs(whole - exact) <= Decimal("0.500001")
    edges = sorted([0, 2**40, *(start + cut for cut in cuts)])
    parts = [charged_until(charge, b) - charged_until(charge, a) for a, b in pairwise(edges)]
    assert (sum(parts), min(parts) >= 0) == (whole, True)
    for period in Period:
        uses = [use for _, use in shares(charge, period)]
        assert (sum(use["$EUR"] for use in uses), sum(use["cpu"] for use in uses)) == (
            whole,
            millicores * length,
        )


async def test_a_commitment_is_due_though_its_owner_hears_only_of_the_cancellation(federation, shop, paris):
    await sell(shop, tariff("2", buying="committed"))
    held = await paris.hold(on=POOL, gpu=1, during="10:00-14:00", selected_buyings=COMMITTED)
    with patch.object(Delivery, "tell"):
        await paris.confirm(held)
    assert [each["state"] for each in await shop.bookings()] == ["prepared"]

    await paris.cancel(held)
    await retire(federation)
    assert await billed(shop, paris) == 8


async def test_both_sides_bill_alike_when_an_owner_evicts_what_another_clock_saw_end(federation, shop, paris):
    booked = await paris.book(on=POOL, gpu=8, during="10:00-14:00")
    await federation.at("11:00:09")
    await paris.cancel(booked)
    await federation.work()
    behind = await federation.site("lyon")
    behind.clock_error_s = -9

    await behind.call("DELETE", f"/v1/bookings/{booked.bookings[0].id}", expect=204)
    await federation.work()
    assert await billed(shop, paris) == 20


async def test_bills_agree_again_when_an_owner_whose_clock_was_ahead_finds_its_bookings(
    federation, shop, paris
):
    booked = await paris.book(on=POOL, gpu=1, during="10:00-12:00")
    shop.clock_error_s = 86_400
    await federation.run_for(3)
    await paris.http.patch(path_of(booked), json={"start": iso("13:00")})
    await federation.run_for(3)

    shop.clock_error_s = 0
    await federation.run_for(10)
    assert await billed(shop, paris) == 5


async def test_a_step_that_a_change_drops_is_not_billed_by_an_owner_that_hears_late(federation, shop, paris):
    await paris.offer(gpu=8)
    first = step("paris/pool", {"gpu": 1}, id="a", duration_s=3600)
    booked = await paris.book(
        steps=[first, step(POOL, {"gpu": 1}, id="b", duration_s=3600, after=["a"])], start=iso("10:00")
    )
    await shop.stop()
    await paris.change(booked, end="11:00")
    federation.clock.set("11:30")
    await shop.start()
    await federation.run_for(3)
    assert await billed(shop, paris) == 0


async def test_a_buyer_whose_clock_is_behind_keeps_the_bill_for_what_its_owner_saw_end(
    federation, shop, paris
):
    booked = await paris.book(on=POOL, gpu=1, during="10:00-11:00")
    await federation.at("11:00")
    await retire(federation)
    paris.clock_error_s = -3 * 86_400
    await federation.run_for(2)
    await paris.change(booked, end="12:00", expect=503)
    await federation.run_for(3)
    paris.clock_error_s = 0
    await federation.work()
    assert await billed(shop, paris) == Decimal("2.50")


async def test_ending_it_now_is_billed_until_then_however_long_the_decision_takes(
    federation, shop, paris, monkeypatch
):
    await sell(shop, tariff("3600"))
    await federation.work()
    booked = await paris.book(on=POOL, gpu=1, during="10:00-11:00")
    await federation.at("10:30")
    execute = paris.peer.ledger.execute

    async def slowly(command):
        federation.clock.now += 1
        return await execute(command)

    monkeypatch.setattr(paris.peer.ledger, "execute", slowly)
    ended = await paris.change(booked, end="10:30")
    monkeypatch.undo()
    await federation.work()
    assert ended.end.timestamp() < federation.clock()
    assert await billed(shop, paris) == (ended.end - ended.start).seconds
