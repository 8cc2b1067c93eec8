"""Prices, budgets and bills when an owner hears late, or when a change meets a commitment."""

from unittest.mock import patch

import pytest

from scheduler_svc.coordinator.delivery import Delivery
from scheduler_svc.ledger import history
from scheduler_svc.model.time import LATEST
from tests.money.shop import POOL, billed, euros, sell, tariff
from tests.money.test_bills import COMMITTED, retire
from tests.sites import iso, step

FEBRUARY = {"from": iso("2027-02-01 00:00"), "to": iso("2027-03-01 00:00")}


def two_steps(first, second=POOL):
    """An hour each."""
    return [
        step(first, {"gpu": 1}, id="a", duration_s=3600),
        step(second, {"gpu": 1}, id="b", duration_s=3600, after=["a"]),
    ]


def unheard():
    """Within this, other peers are not told of decisions."""
    return patch.object(Delivery, "tell")


async def test_a_commitment_that_a_change_drops_is_due_though_its_confirmation_was_lost(
    federation, shop, paris
):
    await sell(shop, tariff("2", buying="committed"))
    await paris.offer(gpu=8)
    with unheard():
        booked = await paris.book(
            steps=two_steps("paris/pool"), start=iso("10:00"), selected_buyings=COMMITTED
        )
        await paris.change(booked, end="11:00")
        await paris.change(booked, end="10:30")
    await federation.run_for(6)
    assert ((await paris.get(booked)).price, await billed(shop, paris)) == (euros("2.00"), 2)


async def test_a_commitment_that_a_change_drops_is_due_though_only_what_is_free_is_left(shop, buyer):
    await sell(shop, tariff("2", buying="committed"))
    await shop.offer("free", gpu=8)
    booked = await buyer.book(steps=two_steps("lyon/free"), start=iso("10:00"), selected_buyings=COMMITTED)
    assert (await buyer.change(booked, end="11:00")).price == euros("2.00")
    assert await billed(shop, buyer) == 2


async def test_a_dropped_step_is_not_billed_however_many_verdicts_its_owner_misses(federation, shop, paris):
    await paris.offer(gpu=8)
    booked = await paris.book(steps=two_steps("paris/pool"), start=iso("10:00"))
    with unheard():
        await paris.change(booked, end="11:00")
        federation.clock.set("10:30")
        await paris.change(booked, end="13:00")
        federation.clock.set("11:30")
    await paris.cancel(booked)
    await federation.run_for(6)
    assert await billed(shop, paris) == 0


async def test_an_owner_that_has_missed_a_move_does_not_bill_the_former_hours(federation, shop, paris):
    booked = await paris.book(on=POOL, gpu=1, during="10:00-14:00")
    with unheard():
        await paris.change(booked, start="15:00")
    federation.clock.set("12:00")
    await paris.cancel(booked)
    await federation.run_for(6)
    assert await billed(shop, paris) == 0


async def test_a_waiter_that_had_notice_is_not_booked_again_at_a_higher_price(federation, shop, paris):
    waiter = await paris.book(on=POOL, gpu=2, start=iso("10:00"), duration_s=7200, when_possible=True)
    await federation.at("10:30")
    await shop.put("/v1/maintenance/fans", resource="pool", start=iso("11:00"), force=True)
    await retire(federation)
    assert not shop.peer.ledger.state.owned

    await sell(shop, tariff("9"))
    await shop.call("DELETE", "/v1/maintenance/fans", expect=204)
    await federation.run_for(2)
    assert ((await paris.get(waiter)).state, await billed(shop, paris)) == ("preempted", 5)


async def test_a_cancellation_counts_though_its_owner_is_cut_off_until_after_the_end(federation, shop, paris):
    booked = await paris.book(on=POOL, gpu=1, during="10:00-14:00")
    await federation.work()
    with unheard():
        await paris.cancel(booked)
    await paris.stop()
    await retire(federation)
    await paris.start()
    await federation.run_for(6)
    assert await billed(shop, paris) == 0


async def test_a_waiter_that_is_booked_again_while_its_record_retires_is_billed_for_both_runs(
    federation, shop
):
    waiter = await shop.book(gpu=2, start=iso("10:00"), duration_s=7200, when_possible=True)
    await federation.at("11:00")
    await shop.put("/v1/maintenance/fans", resource="pool", force=True)
    await federation.work()
    federation.clock.set("12:00")
    ledger, archive = shop.peer.ledger, shop.store.archive

    async def archive_and_book_again(records):
        await archive(records)
        if (record := ledger.state.schedulings[waiter.scheduling_id]).awaits_rebooking:
            await shop.call("DELETE", "/v1/maintenance/fans", expect=204)
            await shop.peer.changes.move_up(record, ledger.now() + 60, LATEST)

    with patch.object(shop.store, "archive", archive_and_book_again):
        await history.retire_finished(ledger)
    assert [len(each.booked()) for each in ledger.state.owned.values()] == [2]
    await retire(federation)
    assert await billed(shop, shop) == 15


async def test_the_bill_of_a_commitment_moves_with_it(shop, buyer):
    await sell(shop, tariff("2", buying="committed"))
    booked = await buyer.book(on=POOL, gpu=1, during="10:00-14:00", selected_buyings=COMMITTED)
    await buyer.change(booked, start="2027-02-02 10:00")
    assert await billed(shop, buyer, **FEBRUARY) == await billed(shop, buyer) == 8


@pytest.mark.parametrize("keeper", ["owner", "coordinator"])
async def test_a_commitment_that_a_change_drops_gives_no_budget_back(shop, paris, keeper):
    await sell(shop, tariff("2", buying="committed"))
    await shop.offer("first", gpu=8, tariffs=[tariff("2")])
    budget = {"max_spend": euros("3"), "period": "month"}
    if keeper == "owner":
        await shop.put("/v1/quotas/q", subject="peer:paris", **budget)
    else:
        await paris.put("/v1/quotas/q", subject="project:default", resource="*/*", **budget)
    booked = await paris.book(
        steps=two_steps("lyon/first"), start=iso("2027-01-31 23:00"), selected_buyings=COMMITTED
    )
    refusal = await paris.change(booked, start="2027-02-02 10:00", end="2027-02-02 11:00", expect=409)
    assert refusal["code"] == "over_quota"
    await paris.change(booked, start="2027-02-02 10:00", end="2027-02-02 10:30")
    assert await billed(shop, paris, **FEBRUARY) == 3
