"""Whatever a reply offers can be had, on other peers too."""

import random
from datetime import timedelta

import pytest

from scheduler_svc.ledger.state import LedgerState
from tests.sites import at, iso, step

THERE = {"on": "paris/pool", "gpu": 1}


@pytest.fixture
async def calls(lyon, paris, monkeypatch):
    """Lyon's calls to other peers from now on: each verb, and its reply."""
    await paris.offer(gpu=4)
    made, request = [], lyon.bus.request

    async def recorded(subject, data, timeout_s):
        made.append((subject.rpartition(".")[2], reply := await request(subject, data, timeout_s)))
        return reply

    monkeypatch.setattr(lyon.bus, "request", recorded)
    return made


@pytest.mark.parametrize("in_the_way", [False, True])
async def test_an_extension_is_offered_as_far_as_the_owners_quota_allows(lyon, paris, calls, in_the_way):
    await paris.put("/v1/quotas/short", subject="peers", max_duration_s=7200)
    booked = await lyon.book(**THERE, during="10:00-11:00")
    if in_the_way:
        await paris.book(gpu=4, during="13:00-14:00")
    problem = await lyon.change(booked, end="15:00", expect=409)
    assert (problem["longest_fit_s"], problem.get("earliest_start")) == (7200, None)
    assert (await lyon.change(booked, end="12:00")).end == at("12:00")


async def test_what_is_above_a_lowered_quota_can_still_be_shortened(lyon, paris, calls):
    booked = await lyon.book(**THERE, during="10:00-15:00")
    await paris.put("/v1/quotas/short", subject="peers", max_duration_s=60)
    assert (await lyon.change(booked, end="14:00")).end == at("14:00")


async def test_looking_counts_what_all_other_peers_use_of_a_shared_quota(lyon, paris, nice, calls):
    await paris.put("/v1/quotas/guests", subject="peers", max_concurrent={"gpu": 1})
    await paris.book(gpu=2, during="09:00-18:00")
    assert (await lyon.check(**THERE, during="10:00-12:00")).available

    theirs = await nice.book(**THERE, during="11:00-13:00")
    result = await lyon.check(**THERE, during="10:00-12:00")
    assert (result.status, result.earliest_start, result.longest_fit_s) == ("over_quota", at("13:00"), 3600)

    await nice.cancel(theirs)
    assert (await lyon.check(**THERE, during="10:00-12:00")).available


async def test_the_starts_that_a_busy_reply_offers_are_within_the_quota(lyon, paris, calls):
    await paris.put("/v1/quotas/lyon", subject="peer:lyon", max_concurrent={"gpu": 1})
    await paris.book(gpu=4, during="10:00-11:00")
    await lyon.book(**THERE, during="11:00-12:10")
    result = await lyon.check(**THERE, during="10:00-11:00")
    assert (result.status, result.earliest_start, result.next_slot) == ("busy", at("12:10"), at("12:15"))
    series = await lyon.check(**THERE, during="10:00-11:00", cron="0 10 * * *", count=2)
    assert series.occurrences[0].earliest_start == at("12:10")


async def test_looking_knows_the_owners_priorities_and_environments(lyon, paris, calls):
    assert (await lyon.check(**THERE, during="10:00-11:00", priority=5)).status == "over_quota"
    await paris.grant_priority()
    assert (await lyon.check(**THERE, during="10:00-11:00", priority=5)).available
    result = await lyon.check(steps=[step("paris/pool", environment="none")], start=iso("10:00"))
    assert (result.status, result.warnings) == ("never_fits", ["paris has no environment none"])


async def test_a_peer_learns_only_its_own_quotas_and_asks_once(lyon, paris, calls):
    published = []
    await lyon.bus.listen("scheduler.v1.planner.*", lambda _, data: published.append(data))
    await lyon.check(**THERE, during="10:00-11:00")
    assert calls == []

    for name, subject in {"ours": "peer:lyon", "secret1": "peer:nice", "secret2": "project:default"}.items():
        await paris.put(f"/v1/quotas/{name}", subject=subject, max_duration_s=7200)
    for _ in range(3):
        await paris.book(gpu=1, during="10:00-11:00")
        assert (await lyon.check(**THERE, during="10:00-13:00")).status == "over_quota"

    ((verb, reply),) = calls
    assert (verb, b"ours" in reply, b"secret" in reply) == ("rules", True, False)
    assert published
    assert not any(b"ours" in each or b"secret" in each for each in published)


async def test_an_owner_that_tells_no_version_is_not_asked(federation, lyon, paris, calls, monkeypatch):
    monkeypatch.setattr(LedgerState, "quota_version", lambda _: None)
    await paris.put("/v1/quotas/short", subject="peers", max_duration_s=60)
    assert ((await lyon.check(**THERE, during="10:00-11:00")).available, calls) == (True, [])
    assert (await lyon.hold(**THERE, during="10:00-11:00")).status == "over_quota"


async def test_a_changed_quota_is_learned_again(lyon, paris, calls):
    for limit_s in (3600, 7200, 1800):
        await paris.put("/v1/quotas/short", subject="peers", max_duration_s=limit_s)
        assert (await lyon.check(**THERE, during="10:00-15:00")).longest_fit_s == limit_s
    await paris.call("DELETE", "/v1/quotas/short", expect=204)
    assert (await lyon.check(**THERE, during="10:00-15:00")).available


@pytest.mark.parametrize("seed", range(4))
async def test_every_start_and_length_that_is_offered_can_be_held(lyon, paris, nice, seed):
    rng, offers = random.Random(seed), 0
    await paris.offer(gpu=3, instances="ab"[: 1 + seed % 2], buffer_s=300 * (seed // 2))
    await paris.put("/v1/quotas/q", subject="peers", max_concurrent={"gpu": 3}, max_duration_s=7200)
    for _ in range(25):
        start, length = at("09:00") + timedelta(minutes=20 * rng.randrange(18)), 1800 * rng.randint(1, 5)
        wish = {
            "on": "paris/pool",
            "gpu": rng.randint(1, 3),
            "start": start.isoformat(),
            "duration_s": length,
        }
        site = rng.choice([lyon, paris, nice])
        result = await site.check(**wish)
        if result.available:
            await site.book(**wish)
        instead = [{"start": each.isoformat()} for each in (result.earliest_start, result.next_slot) if each]
        for offer in instead + [{"duration_s": result.longest_fit_s}] * bool(result.longest_fit_s):
            held = await site.hold(**wish | offer)
            assert held.available, (wish, offer, held.warnings)
            await site.cancel(held)
            offers += 1
    assert offers >= 10
