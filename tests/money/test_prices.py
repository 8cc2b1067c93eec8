import pytest

from scheduler_svc.model.protocol import Hold, Line
from scheduler_svc.owner.holds import hold
from tests.money.shop import POOL, PUBLIC, euros, sell, tariff
from tests.sites import at, iso, step

MORNING = "10:00-12:00"


async def test_a_check_quotes_the_hold_fixes_and_a_new_tariff_changes_nothing(shop, buyer):
    look = await buyer.check(on=POOL, gpu=2, during=MORNING)
    held = await buyer.hold(on=POOL, gpu=2, during=MORNING)
    await sell(shop, tariff("9"))
    booked = await buyer.confirm(held)
    for each in (look, held, booked, await buyer.get(held)):
        assert (each.price, each.bookings[0].price) == (euros("10.00"), euros("10.00"))
    assert (await buyer.check(on=POOL, gpu=2, during=MORNING)).price == euros("36.00")
    assert (await buyer.change(booked, end="13:00")).price == euros("15.00")


async def test_what_is_busy_has_a_price_too_and_so_has_each_slot(shop, buyer):
    await shop.book(steps=[step(POOL, nodes=2)], during=MORNING)
    assert (await buyer.check(on=POOL, gpu=1, during=MORNING)).price == euros("5.00")
    slots = await buyer.call("POST", "/v1/slots", buyer.request(on=POOL, gpu=1, duration_s=3600))
    assert [each["price"] for each in slots["items"]] == [euros("2.50")] * 2


@pytest.mark.parametrize(
    ("strategy", "price"),
    [("per_second", "3.750694"), ("per_hour", "5.00"), ("per_day", "60.00"), ("once", "2.50")],
)
async def test_a_strategy_says_how_the_length_counts(shop, strategy, price):
    await sell(shop, PUBLIC | {"strategy": strategy})
    assert (await shop.check(gpu=1, during="10:00-11:30:01")).price == euros(price)


async def test_rates_are_for_a_core_and_a_gigabyte_and_each_booking_is_rounded_half_up(lyon):
    await lyon.offer(cpu=8, memory="64Gi", tariffs=[{"rates": {"cpu": "0.0036", "memory": 0.01}}])
    assert (await lyon.check(cpu=0.5, during="10:00-10:00:01")).price == {"credits": "0.000001"}
    assert (await lyon.check(memory="1Gi", during="10:00-11:00")).price == {"credits": "0.010737"}


async def test_the_cheapest_tariff_that_matches_is_taken_and_a_commitment_only_when_selected(shop, paris):
    await shop.put("/v1/partnerships/alps", members=["peer:paris"])
    committed = tariff("1", partnership="alps", buying="committed")
    await sell(shop, PUBLIC, tariff("2", partnership="alps"), committed, tariff("0.5", strategy="per_day"))

    async def price(during=MORNING, **selected):
        fields = {f"selected_{name}": {POOL: value} for name, value in selected.items()}
        look = await paris.check(on=POOL, gpu=1, during=during, **fields)
        held = await paris.hold(on=POOL, gpu=1, during=during, **fields)
        assert (look.status, look.price) == (held.status, held.price)
        return held.price.get("EUR", held.status)

    assert await price() == "4.00"
    assert await price("10:00-20:00") == "12.00"
    assert await price(buyings="committed") == await price(buyings=1) == "2.00"
    assert await price(strategies="per_day") == "12.00"
    assert await price("10:00-20:00", partnerships=0) == "20.00"
    assert await price(partnerships="andes") == await price(strategies=2) == "over_quota"


async def test_a_partners_tariff_reaches_nobody_else_and_ends_with_the_partnership(
    federation, shop, paris, nice
):
    heard = []

    def overhear(_subject, data):
        heard.append(data)

    for subject in ("scheduler.v1.planner.>", "scheduler.v1.events.>"):
        await nice.bus.listen(subject, overhear)
    await shop.put("/v1/partnerships/alps", members=["peer:paris"], until=iso("09:00"))
    await sell(shop, tariff("1.2345", partnership="alps"))
    assert (await paris.book(on=POOL, gpu=1, during="10:00-11:00")).price == euros("1.2345")
    refused = await nice.hold(on=POOL, gpu=1, during=MORNING)
    assert (refused.status, refused.warnings) == ("over_quota", ["lyon/pool has no tariff for peer:nice"])
    await federation.at("09:00")
    seen = [await nice.items("/v1/resources"), await nice.call("GET", "/v1/planners/lyon"), heard]
    assert heard
    assert not any(secret in repr(seen) for secret in ("12345", "1.2345", "alps"))
    assert (await paris.check(on=POOL, gpu=1, during=MORNING)).status == "over_quota"


async def test_above_max_price_nothing_is_held(shop, buyer):
    dear = await buyer.hold(on=POOL, gpu=2, during=MORNING, max_price=euros("9.99"))
    assert (dear.status, dear.price, dear.longest_fit_s) == ("over_quota", euros("10.00"), 7192)
    assert dear.warnings == ["The price is 10.00 EUR, and `max_price` is 9.99 EUR"]
    assert (await buyer.hold(on=POOL, gpu=2, during=MORNING, max_price={"USD": 99})).status == "over_quota"
    assert not await shop.bookings()
    assert (await buyer.hold(on=POOL, gpu=2, during=MORNING, max_price={"eur": 10})).available


@pytest.mark.parametrize(("most", "status", "held"), [("10", "over_quota", 0), ("36", "available", 1)])
async def test_a_price_that_rises_after_the_quote_is_shown_and_held_against_max_price(
    shop, paris, monkeypatch, most, status, held
):
    request = paris.bus.request

    async def raising_the_price_first(subject, *rest):
        if subject.endswith(".hold"):
            await sell(shop, tariff("9"))
        return await request(subject, *rest)

    monkeypatch.setattr(paris.bus, "request", raising_the_price_first)
    reply = await paris.hold(on=POOL, gpu=2, during=MORNING, max_price=euros(most))
    assert (reply.status, reply.price, len(await shop.bookings())) == (status, euros("36.00"), held)


async def test_cheapest_is_the_cheapest_peer_that_meets_the_deadline(federation, shop, paris, nice):
    await paris.offer(gpu=8, tariffs=[tariff("1")])
    await nice.offer(gpu=8, tariffs=[tariff("2")])
    await paris.book(gpu=8, during="08:00-14:00")
    await federation.work()

    async def place(**fields):
        reply = await shop.check(on="*/pool", gpu=1, duration_s=3600, when_possible=True, **fields)
        return reply.bookings[0].resource, reply.price["EUR"]

    assert await place() == (POOL, "2.50")
    assert await place(prefer="cheapest") == ("paris/pool", "1.00")
    assert await place(prefer="cheapest", finish_by=iso("14:59")) == ("nice/pool", "2.00")


async def test_a_move_up_never_raises_a_price(federation, lyon):
    sizes = [{"id": "small", "capacity": {"gpu": 2}}, {"id": "large", "capacity": {"gpu": 8}}]
    await lyon.put("/v1/resources/pool", instances=sizes, tariffs=[PUBLIC])
    small = await lyon.book(gpu=2, during="08:00-12:00", selected_instances={POOL: "small"})
    large = await lyon.book(gpu=8, during="08:00-14:00")
    waiter = await lyon.book(duration_s=3600, when_possible=True)
    await lyon.put("/v1/resources/pool", instances=sizes, tariffs=[tariff("9")])
    await lyon.cancel(large)
    await federation.at("08:01")
    assert (await lyon.get(waiter)).price == waiter.price == euros("5.00")
    await lyon.change(small, end="09:00")
    await federation.at("08:02")
    moved = await lyon.get(waiter)
    assert (moved.start, moved.price) == (at("09:00"), euros("5.00"))


async def test_what_has_a_price_needs_an_end(buyer):
    reply = await buyer.hold(on=POOL, gpu=1, start=iso("10:00"))
    assert (reply.status, reply.warnings) == (
        "over_quota",
        ["pool has a price, so a booking of it needs an end"],
    )


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (tariff("2,50"), '`tariffs[0].rates.gpu` must be a number of 0 or more with a point, such as "2.50"'),
        (tariff("-1"), "0 or more"),
        (tariff("NaN"), "must be a number"),
        (tariff("0.0000000001"), "at most 9 decimals"),
        (tariff("1e30"), "at most 1,000,000,000"),
        (PUBLIC | {"currency": "€"}, "`tariffs[0].currency` must be a currency"),
        (PUBLIC | {"strategy": "per_week"}, "per_week"),
        ({"rates": {"gpus": 1}}, "`tariffs[0].rates.gpus` would charge for nothing"),
    ],
)
async def test_a_bad_tariff_is_named(lyon, bad, cause):
    body = {"instances": [{"id": "a", "capacity": {"gpu": 1}}], "tariffs": [bad]}
    assert cause in (await lyon.call("PUT", "/v1/resources/pool", body, expect=400))["detail"]


async def test_a_hold_that_calls_itself_a_change_gets_nothing_for_free(federation, shop):
    await sell(shop, tariff("1", partnership="alps"))
    now = int(federation.clock())
    line = Line(number=0, resource_id="pool", instance="a", start=now, end=now + 60, demand={"gpu": 1})
    request = Hold(scheduling_id="x", generation=now, expires_at=now + 60, lines=[line], changing=True)
    answer = await shop.peer.ledger.execute(lambda tx: hold(tx, "nice", request))
    assert (answer.outcome, answer.detail) == ("over_quota", "lyon/pool has no tariff for peer:nice")
