"""Claims on bookable nodes. Nomad is scripted, and puts every runner on n1."""

import pytest

from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.runtime import Claim
from tests.backends.nomad.builders import PYTHON, URL, claim, environment, runners_reach
from tests.sites import at, iso

NODE = {"id": "a", "capacity": {"cpu": 2}, "node": "n1"}


@pytest.fixture
async def lyon(nomad, federation):
    nomad.outage, nomad.runs = None, True
    site = await federation.site("lyon", nomad=URL)
    await site.put("/v1/resources/pool", instances=[NODE])
    await site.put(PYTHON, **environment(3, cpu=1))
    await runners_reach(site, idle=3)
    return site


async def keep_alive(site, claimed, now):
    await site.federation.at(now)
    return (await site.call("POST", f"/v1/runners/{claimed['id']}/keepalive"))["expires_at"]


async def test_a_claim_is_busy_time_until_it_expires_and_nothing_preempts_it(federation, lyon):
    claimed = await claim(lyon)
    await keep_alive(lyon, claimed, "08:05")
    await lyon.restart()
    busy = await lyon.check(cpu=2, during="08:05-09:00", preemption=True, priority=100)
    assert (busy.status, busy.earliest_start) == ("busy", at("08:15"))
    await federation.at("08:15:01")
    assert not lyon.peer.ledger.planner().bookings


async def test_a_claim_never_takes_what_is_booked(lyon):
    await lyon.book(cpu=2, during="08:05-09:00")
    refused = await claim(lyon, expect=409)
    assert (refused["code"], refused["detail"]) == (
        "busy",
        f"The idle runner is on a of lyon/pool, which has no room from {iso('08:05')}. "
        "An `inactivity_timeout_s` of 300 would fit",
    )
    await claim(lyon, inactivity_timeout_s=300)
    await claim(lyon, inactivity_timeout_s=300)
    assert "would fit" not in (await claim(lyon, inactivity_timeout_s=1, expect=409))["detail"]


async def test_a_claim_takes_a_runner_on_another_node_if_the_first_has_no_room(federation, lyon, nomad):
    await lyon.book(cpu=2, during="08:00-09:00")
    elsewhere = max(lyon.peer.ledger.state.runners)
    nomad.placed[f"scheduler.lyon.runner.{elsewhere}"] = "n2"
    await federation.work()
    assert (await claim(lyon))["id"] == elsewhere


@pytest.mark.parametrize(("buffer_s", "last"), [(0, "08:12"), (60, "08:11")])
async def test_a_keep_alive_reaches_no_further_than_the_next_booking(lyon, buffer_s, last):
    await lyon.put("/v1/resources/pool", instances=[NODE], buffer_s=buffer_s)
    claimed = await claim(lyon)
    booked = await lyon.book(cpu=2, during="08:12-09:00")
    assert [await keep_alive(lyon, claimed, now) for now in ("08:05", "08:06")] == [iso(last)] * 2
    await lyon.cancel(booked)
    assert await keep_alive(lyon, claimed, "08:07") == iso("08:17")


async def test_claims_and_bookings_share_a_quota(lyon):
    claimed = await claim(lyon)
    quota = await lyon.put("/v1/quotas/one", subject="project:default", max_concurrent={"cpu": 1})
    assert quota["in_use"] == {"cpu": 1}
    assert (await claim(lyon, expect=409))["code"] == "over_quota"
    assert (await lyon.check(cpu=1, during="08:00-09:00")).status == "over_quota"
    await lyon.peer.nomad.claims.claim(Caller("other", Role.USER), Claim(environment="python"), None)

    await lyon.call("DELETE", f"/v1/runners/{claimed['id']}", expect=204)
    await lyon.book(cpu=1, during="08:00-09:00")
    assert (await lyon.call("GET", "/v1/quotas/one"))["in_use"] == {"cpu": 1}


async def test_a_claim_lasts_no_longer_than_a_quota_allows(lyon):
    await lyon.put("/v1/quotas/short", subject="project:default", max_duration_s=900)
    assert "the limit is 15 min" in (await claim(lyon, inactivity_timeout_s=901, expect=409))["detail"]
    assert await keep_alive(lyon, await claim(lyon), "08:09") == iso("08:15")


async def test_a_claim_stands_in_the_way_of_no_change_to_the_site(lyon):
    claimed = await claim(lyon)
    await lyon.put("/v1/maintenance/m", resource="pool", start=iso("08:05"), end=iso("08:30"))
    for path in ("/v1/bookings", "/v1/timeline", "/v1/resources/pool"):
        await lyon.call("GET", path)
    await lyon.call("DELETE", "/v1/maintenance/m", expect=204)
    await lyon.put("/v1/resources/pool", instances=[NODE | {"capacity": {"cpu": 0.5}}])
    await lyon.call("DELETE", "/v1/resources/pool", expect=204)
    assert await keep_alive(lyon, claimed, "08:05") == iso("08:15")
    assert not lyon.peer.ledger.planner().bookings
