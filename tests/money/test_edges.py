"""Prices, budgets and bills through all that can happen to a scheduling."""

from decimal import Decimal

import pytest

from tests.money.shop import POOL, PUBLIC, billed, euros, sell, tariff
from tests.money.test_bills import retire
from tests.sites import at, iso, path_of, step


@pytest.fixture
async def costs(federation, shop, buyer):
    """Asserts that the scheduling, both bills, and the budgets of both sides all show this sum."""
    await shop.put("/v1/quotas/here", subject=f"peer:{buyer.id}", max_spend=euros("1000"))
    await buyer.put("/v1/quotas/away", subject="project:default", resource="*/*", max_spend=euros("1000"))

    async def costs(scheduling, amount):
        await federation.work()
        assert (await buyer.get(scheduling)).price == euros(amount)
        assert await billed(shop, buyer) == Decimal(amount)
        assert (await shop.call("GET", "/v1/quotas/here"))["spent"] == euros(amount)
        assert (await buyer.call("GET", "/v1/quotas/away"))["spent"] == euros(amount)

    return costs


async def test_a_series_with_one_occurrence_changed_and_one_cancelled(federation, shop, buyer, costs):
    series = await buyer.book(on=POOL, gpu=1, cron="0 10,12,14 * * *", count=3, duration_s=3600)
    await costs(series, "7.50")
    await sell(shop, tariff("9"))
    await buyer.change(series, occurrence=1, end="13:30", max_price=euros("8.74"), expect=409)
    await buyer.change(series, occurrence=1, end="13:30", max_price=euros("8.75"))
    await costs(series, "8.75")
    await buyer.call("DELETE", f"{path_of(series)}?occurrence=2", expect=204)
    await costs(series, "6.25")
    await federation.at("11:30")
    await buyer.change(series, occurrence=1, demand={"gpu": 2})
    await costs(series, "10.00")
    await federation.at("12:30")
    await buyer.cancel(series)
    await costs(series, "5.00")
    await retire(federation)
    await costs(series, "5.00")


async def test_a_running_booking_that_is_resized_pays_for_each_size_while_it_had_it(federation, buyer, costs):
    booked = await buyer.book(steps=[step(POOL, {"gpu": 2}, nodes=1)], during="10:00-14:00")
    await federation.at("11:00")
    await buyer.change(booked, demand={"gpu": 4})
    await costs(booked, "35.00")
    await federation.at("12:00")
    await buyer.change(booked, nodes=2)
    await costs(booked, "55.00")
    await federation.at("13:00")
    await buyer.change(booked, nodes=1, demand={"gpu": 1})
    await costs(booked, "37.50")
    await retire(federation)
    await costs(booked, "37.50")


@pytest.mark.parametrize(
    ("strategy", "whole", "halved", "least", "longer"),
    [
        ("per_hour", "16.00", "10.00", "7.00", "31.00"),
        ("per_day", "96.00", "96.00", "96.00", "120.00"),
        ("once", "4.00", "4.00", "4.00", "4.00"),
    ],
)
async def test_a_booking_that_shrinks_pays_for_no_time_twice(
    federation, shop, buyer, costs, strategy, whole, halved, least, longer
):
    await sell(shop, tariff("1", strategy=strategy))
    booked = await buyer.book(on=POOL, gpu=4, during="10:00-14:00")
    await costs(booked, whole)
    await federation.at("10:15")
    await buyer.change(booked, demand={"gpu": 2}, max_price=euros(halved))
    await costs(booked, halved)
    await federation.at("10:45")
    await buyer.change(booked, demand={"gpu": 1}, max_price=euros(least))
    await costs(booked, least)
    await buyer.change(booked, end="2027-01-05 14:00", max_price=euros(longer))
    await costs(booked, longer)


@pytest.mark.parametrize(("strategy", "price"), [("per_day", "96.00"), ("once", "4.00")])
async def test_a_node_is_given_back_at_no_higher_price(federation, shop, buyer, costs, strategy, price):
    await sell(shop, tariff("1", strategy=strategy))
    booked = await buyer.book(steps=[step(POOL, {"gpu": 2}, nodes=2)], during="10:00-14:00")
    await federation.at("11:00")
    await buyer.change(booked, nodes=1, max_price=euros(price))
    await costs(booked, price)


@pytest.mark.parametrize(("strategy", "price"), [("per_day", "96.00"), ("once", "4.00")])
async def test_maintenance_does_not_raise_the_price_of_what_has_shrunk(
    federation, shop, buyer, costs, strategy, price
):
    await sell(shop, tariff("1", strategy=strategy))
    booked = await buyer.book(on=POOL, gpu=4, during="10:00-14:00")
    await federation.at("11:00")
    await buyer.change(booked, demand={"gpu": 2})
    await shop.put("/v1/maintenance/fans", resource="pool", start=iso("12:00"), force=True)
    await costs(booked, price)


async def test_a_waiter_that_has_shrunk_pays_anew_when_it_is_booked_again(federation, shop, buyer, costs):
    await sell(shop, tariff("1", strategy="once"))
    waiter = await buyer.book(on=POOL, gpu=4, start=iso("10:00"), duration_s=7200, when_possible=True)
    await federation.at("10:30")
    await buyer.change(waiter, demand={"gpu": 2})
    await federation.at("11:00")
    await shop.put("/v1/maintenance/fans", resource="pool", end=iso("12:00"), force=True)
    await federation.run_for(6)
    assert (await buyer.get(waiter)).start == at("12:00")
    await costs(waiter, "6.00")


async def test_what_a_booking_gains_is_not_paid_for_by_its_smaller_past(federation, shop, buyer, costs):
    await sell(shop, tariff("1", strategy="per_day"))
    booked = await buyer.book(on=POOL, gpu=1, during="10:00-14:00")
    await federation.at("11:00")
    await buyer.change(booked, demand={"gpu": 4})
    await costs(booked, "120.00")


@pytest.mark.parametrize(
    ("fields", "price"), [({"strategy": "per_day"}, "120.00"), ({"strategy": "once"}, "5.00")]
)
async def test_a_booking_that_maintenance_moves_keeps_its_price(shop, buyer, costs, fields, price):
    await sell(shop, PUBLIC | fields)
    booked = await buyer.book(on=POOL, gpu=2, during="10:00-14:00")
    await sell(shop, tariff("9"))
    window = {"resource": "pool", "start": iso("11:00"), "end": iso("12:00"), "force": True}
    await shop.put("/v1/maintenance/fans", instance=booked.bookings[0].instance, **window)
    await costs(booked, price)
    assert (await buyer.get(booked)).bookings[0].instance != booked.bookings[0].instance


async def test_a_commitment_that_maintenance_ends_is_paid_until_then(federation, shop, buyer, costs):
    await sell(shop, tariff("1", buying="committed", strategy="per_day"))
    booked = await buyer.book(on=POOL, gpu=2, during="10:00-14:00", selected_buyings={POOL: "committed"})
    await federation.at("10:30")
    await shop.put("/v1/maintenance/fans", resource="pool", start=iso("11:00"), end=iso("12:00"), force=True)
    for time in ("10:31", "11:01"):
        await federation.at(time)
        await costs(booked, "2.00")


async def test_a_waiter_that_is_booked_again_after_preemption_pays_once(federation, shop, buyer, costs):
    waiter = await buyer.book(on=POOL, gpu=2, start=iso("10:00"), duration_s=3600, when_possible=True)
    await sell(shop, tariff("9"))
    await shop.put("/v1/maintenance/fans", resource="pool", start=iso("09:00"), end=iso("12:00"), force=True)
    await federation.run_for(5)
    again = await buyer.get(waiter)
    assert (again.state, again.start) == ("confirmed", at("12:00"))
    await costs(waiter, "5.00")
    await retire(federation)
    await costs(waiter, "5.00")


async def test_a_selection_follows_a_star_to_its_resource(federation, shop, buyer, costs):
    await sell(shop, PUBLIC, tariff("1", buying="committed"))
    await federation.work()
    for name in ("*/pool", "lyon/*", "*/*"):
        asked = {"on": name, "gpu": 1, "during": "10:00-11:00", "selected_buyings": {name: "committed"}}
        assert (await buyer.check(**asked)).price == euros("1.00")
    await costs(await buyer.book(**asked), "1.00")


async def test_a_star_passes_over_a_peer_that_is_too_dear(federation, shop, paris):
    await paris.offer(gpu=8, tariffs=[tariff("1")])
    await federation.work()
    held = await shop.hold(on="*/pool", gpu=1, during="10:00-11:00", max_price=euros("2"))
    assert (held.bookings[0].resource, held.price) == ("paris/pool", euros("1.00"))
