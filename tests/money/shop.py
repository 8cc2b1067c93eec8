"""Tariffs and questions that the tests of money share."""

from decimal import Decimal

PUBLIC = {"rates": {"gpu": "2.50"}, "currency": "EUR"}
POOL = "lyon/pool"
ALWAYS = {"from": "2027-01-01T00:00:00Z", "to": "2029-01-01T00:00:00Z"}


def tariff(rate, **fields):
    return {"rates": {"gpu": rate}, "currency": "EUR", **fields}


def euros(amount):
    return {"EUR": amount}


async def sell(shop, *tariffs):
    await shop.offer(instances=("a", "b"), gpu=8, tariffs=list(tariffs))


async def total(site, side, **period):
    rows = await site.items("/v1/reports/charges", side=side, group_by="", **(period or ALWAYS))
    return sum(Decimal(row["amount"]) for row in rows)


async def billed(shop, buyer, **period):
    """The sum on which both sides agree."""
    earned, spent = await total(shop, "earned", **period), await total(buyer, "spent", **period)
    assert earned == spent
    return earned
