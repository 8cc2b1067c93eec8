"""Who sees which tariffs, and what is said when they are not known."""

import asyncio

import pytest

from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.page import Paging
from tests.money.shop import POOL, PUBLIC, euros, sell, tariff
from tests.sites import iso

UNKNOWN = "The price on lyon is unknown, as it has not told its tariffs. A hold shows the price"


async def seen(site, project="default", role=Role.USER):
    """The rates of lyon's pool, and its warnings."""
    page = await site.peer.site.resources(Caller(project=project, role=role), Paging())
    [pool] = [each for each in page.items if each.resource == POOL]
    return [each.rates["gpu"] for each in pool.tariffs] + pool.warnings


async def test_each_caller_sees_the_tariffs_that_it_is_offered_in_their_order(federation, shop, paris, nice):
    await shop.put("/v1/partnerships/alps", members=["peer:paris"], until=iso("09:00"))
    await shop.put("/v1/partnerships/lab", members=["project:climate"])
    await sell(shop, tariff("1", partnership="alps"), PUBLIC, tariff("2", partnership="lab"))
    assert await seen(paris) == await seen(paris, "climate", Role.ADMIN) == ["1.00", "2.50"]
    assert await seen(nice, "climate") == await seen(shop) == ["2.50"]
    assert await seen(shop, "climate") == ["2.50", "2.00"]
    assert await seen(shop, role=Role.ADMIN) == ["1.00", "2.50", "2.00"]
    alone = await shop.peer.site.resource(Caller(project="climate", role=Role.USER), "pool")
    assert [each.partnership for each in alone.tariffs] == [None, "lab"]
    await federation.at("09:00")
    assert await seen(paris) == ["2.50"]


async def test_a_resource_with_no_tariff_for_the_caller_does_not_look_free(federation, shop, buyer):
    await sell(shop, tariff("1", partnership="alps"))
    await federation.work()
    assert await seen(buyer) == ["lyon/pool has no tariff for you, so you cannot book it"]


@pytest.fixture
def untold(paris, monkeypatch):
    """Lyon's rules never reach Paris."""
    request = paris.bus.request

    async def losing_the_rules(subject, *rest):
        if subject.endswith(".rules") and "lyon" in subject:
            raise Unreachable("lost")
        return await request(subject, *rest)

    monkeypatch.setattr(paris.bus, "request", losing_the_rules)


async def test_a_price_that_is_not_known_does_not_pass_for_free(shop, paris, untold):
    look = await paris.check(on=POOL, gpu=1, during="10:00-11:00")
    assert (look.price, UNKNOWN in look.warnings) == ({}, True)
    assert await seen(paris) == ["The tariffs of lyon are unknown"]


async def test_slots_do_not_pass_for_free_while_the_rules_are_slow(federation, shop, monkeypatch):
    paris = await federation.site("paris", peer_timeout_s=0.2)
    await federation.work()
    request, let_through = paris.bus.request, asyncio.Event()

    async def delaying_the_rules(subject, *rest):
        if subject.endswith(".rules"):
            await let_through.wait()
        return await request(subject, *rest)

    monkeypatch.setattr(paris.bus, "request", delaying_the_rules)
    body = paris.request(on=POOL, gpu=1, duration_s=3600)
    assert (await paris.call("POST", "/v1/slots", body))["warnings"] == [UNKNOWN]
    held = await paris.hold(on=POOL, gpu=1, during="10:00-11:00")
    assert (held.price, held.warnings) == (euros("2.50"), [])
    let_through.set()
    await federation.work()
    slots = await paris.call("POST", "/v1/slots", body)
    assert (slots["warnings"], slots["items"][0]["price"]) == ([], euros("2.50"))


async def test_a_price_that_is_not_known_is_not_the_cheapest(federation, shop, paris, nice, untold):
    await nice.offer(gpu=8, tariffs=[tariff("2")])
    await federation.work()
    look = await paris.check(on="*/pool", gpu=1, during="10:00-11:00", prefer="cheapest")
    assert (look.bookings[0].resource, look.price, look.warnings) == ("nice/pool", euros("2.00"), [])
