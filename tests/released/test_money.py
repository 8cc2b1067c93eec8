"""Prices and budgets beside a released peer, which knows of neither."""

from uuid import uuid4

import pytest

from tests.money.shop import euros, tariff
from tests.released.test_clusters import check, labelled, offer
from tests.released.test_federation import confirm, hour, path
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("released federation")


def charged(peer, side, resource):
    period = {"from": hour(0), "to": hour(24)}
    rows = peer.items("/v1/reports/charges", side=side, group_by="peer,resource", **period)
    return [(row["peer"], row["amount"]) for row in rows if row["resource"] == resource]


def test_a_released_coordinator_pays_its_default_tariff_within_its_budget(peers):
    old, today = peers["released"], peers["today"]
    today.call("PUT", "/v1/partnerships/alps", {"members": ["peer:released"]}, expect=201)
    tariffs = [tariff("2.50"), tariff("2", partnership="alps"), tariff("1", buying="committed")]
    pool = offer(today, old, labelled(2), tariffs=tariffs)
    budget, limits = f"/v1/quotas/{uuid4().hex}", {"max_spend": euros("20"), "resource": pool}
    today.call("PUT", budget, {"subject": "peer:released", **limits}, expect=201)

    booked = confirm(old, check(old, pool))
    until(lambda: charged(today, "earned", pool) == [("released", "16.00")])
    refused = check(old, pool)
    assert refused["status"] == "over_quota"
    assert "the budget is 20.00 EUR in total, 16.00 EUR are used" in refused["warnings"][0]
    assert old.call("PATCH", path(booked), {"end": hour(2)}, expect=409)["code"] == "over_quota"

    old.call("DELETE", path(booked), expect=204)
    until(lambda: today.call("GET", budget)["spent"] == euros("0.00"))
    assert charged(today, "earned", pool) == []
    assert check(old, pool)["available"]


def test_a_released_owner_is_free_and_a_budget_in_hours_holds_on_it(peers):
    old, today = peers["released"], peers["today"]
    pool = offer(old, today, [{"id": name, "capacity": {"gpu": 8}} for name in "ab"])
    budget = {"subject": "project:*", "resource": pool, "max_hours": {"gpu": 10}}
    today.call("PUT", f"/v1/quotas/{uuid4().hex}", budget, expect=201)

    look = check(today, pool, more={"hold": False})
    assert (look["available"], look.get("price"), look.get("warnings")) == (True, None, None)
    booked = confirm(today, check(today, pool, more={"max_price": euros("0")}))
    assert (booked.get("price"), charged(today, "spent", pool)) == (None, [])
    assert "8 gpu-hours are used, and this asks for 8 gpu-hours" in check(today, pool)["warnings"][0]
    assert today.call("PATCH", path(booked), {"end": hour(2)}, expect=409)["code"] == "over_quota"
    assert check(today, pool, {"gpu": 2})["available"]
