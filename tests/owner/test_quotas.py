import pytest

from scheduler_svc.owner import admission
from scheduler_svc.planning.query import Refusal
from tests.sites import at, iso

QUOTA = "/v1/quotas/q"


async def test_a_refusal_gives_the_limit_the_use_and_the_first_start_within_it(lyon):
    await lyon.offer(gpu=8)
    await lyon.put(QUOTA, subject="project:default", max_concurrent={"gpu": 4})
    await lyon.hold(gpu=3, during="10:00-11:00")

    for hold in (False, True):
        result = await lyon.check(gpu=2, during="10:30-11:30", hold=hold)
        assert (result.available, result.status, result.earliest_start) == (False, "over_quota", at("11:00"))
        assert "the limit is 4 gpu at once, 3 gpu is in use" in result.warnings[0]
    assert (await lyon.hold(gpu=1, during="10:30-11:30")).available


async def test_the_owner_enforces_a_quota_on_all_other_peers_together(lyon, paris, nice):
    await lyon.offer(gpu=8)
    await lyon.put(QUOTA, subject="peers", resource="lyon/pool", max_concurrent={"gpu": 2})
    await paris.book(on="lyon/pool", gpu=2, during="10:00-11:00")

    refused = await nice.hold(on="lyon/pool", gpu=1, during="10:00-11:00")
    later = await nice.book(on="lyon/pool", gpu=1, during="10:00-11:00", when_possible=True)

    assert (refused.status, refused.earliest_start) == ("over_quota", at("11:00"))
    assert "peers would be over the quota q of lyon" in refused.warnings[0]
    assert later.start == at("11:00")
    assert (await lyon.hold(gpu=6, during="10:00-11:00")).available


async def test_a_quota_counts_what_was_booked_before_it_and_survives_a_restart(federation, lyon):
    await lyon.offer(cpu=8)
    booked = await lyon.book(cpu=6, during="10:00-12:00")
    await lyon.put(QUOTA, subject="project:default", max_concurrent={"cpu": "1500m"})
    await lyon.restart()
    await federation.at("10:30")

    assert (await lyon.call("GET", QUOTA))["in_use"] == {"cpu": 6}
    assert "6 cpu is in use" in (await lyon.check(cpu=1, during="11:00-11:30")).warnings[0]
    assert (await lyon.change(booked, end="13:00", expect=409))["code"] == "over_quota"
    assert (await lyon.change(booked, end="11:00")).end == at("11:00")
    await lyon.call("DELETE", QUOTA, expect=204)
    assert (await lyon.check(cpu=8, during="11:00-11:30")).available


async def test_a_booking_does_not_count_against_itself(lyon, paris):
    await lyon.offer(gpu=8)
    await lyon.put(QUOTA, subject="peer:paris", max_concurrent={"gpu": 2}, max_duration_s=7200)
    booked = await paris.book(on="lyon/pool", gpu=2, during="10:00-11:00")
    assert (await paris.change(booked, end="12:00")).end == at("12:00")
    problem = await paris.change(booked, end="12:01", expect=409)
    assert "the limit is 2 h, and this asks for 2 h 1 min" in problem["detail"]
    assert "has no end" in (await paris.hold(on="lyon/pool", gpu=1, start=iso("13:00"))).warnings[0]


async def test_other_peers_have_no_priority_until_it_is_granted(lyon, paris, nice):
    await lyon.offer(gpu=8)
    wish = {"on": "lyon/pool", "gpu": 1, "during": "10:00-11:00", "priority": 30}
    assert "`max_priority` of 0, and this asks for 30" in (await paris.hold(**wish)).warnings[0]
    await lyon.put("/v1/quotas/all", subject="peers", max_priority=10)
    await lyon.put(QUOTA, subject="peer:paris", max_priority=30)
    assert [(await site.hold(**wish)).status for site in (paris, nice, lyon)] == [
        "available",
        "over_quota",
        "available",
    ]


async def test_preempting_ones_own_booking_stays_within_the_quota(lyon):
    await lyon.offer(gpu=2)
    await lyon.put(QUOTA, subject="project:default", max_concurrent={"gpu": 2})
    victim = await lyon.book(gpu=2, during="10:00-11:00")
    await lyon.book(gpu=2, during="10:00-11:00", preemption=True)
    assert (await lyon.get(victim)).state == "preempted"


@pytest.mark.parametrize(
    ("quota", "cause"),
    [
        ({"subject": "team:x", "max_priority": 1}, "`subject`: A subject is"),
        ({"subject": "peers"}, "needs `max_concurrent`"),
        ({"subject": "peers", "max_concurrent": {"gpu": -1}}, "`max_concurrent.gpu`"),
        ({"subject": "peers", "max_priority": 1, "resource": "paris/pool"}, "this peer is lyon"),
        ({"subject": "peers", "max_priority": 1, "resource": "pol"}, "no resource pol"),
    ],
)
async def test_a_bad_quota_names_its_cause(lyon, quota, cause):
    await lyon.offer(gpu=1)
    assert cause in (await lyon.call("PUT", QUOTA, quota, expect=400))["detail"]
    assert await lyon.items("/v1/quotas") == []


@pytest.mark.parametrize(
    ("quota", "earliest", "slot"),
    [
        ({"max_concurrent": {"gpu": 3}}, "11:00", "11:00"),
        ({"max_concurrent": {"gpu": 2}}, "12:10", "12:15"),
        ({"max_duration_s": 60}, None, None),
    ],
)
async def test_a_busy_result_offers_only_starts_that_quotas_allow(lyon, quota, earliest, slot):
    await lyon.offer(gpu=4)
    await lyon.book(gpu=2, during="11:00-12:10")
    await lyon.put("/v1/maintenance/m", resource="pool", start=iso("10:00"), end=iso("11:00"))
    await lyon.put("/v1/quotas/q", subject="project:default", **quota)
    result = await lyon.check(gpu=1, during="10:00-11:00")
    assert result.status == "busy"
    assert (result.earliest_start, result.next_slot) == (earliest and at(earliest), slot and at(slot))
    assert ("quota q" in result.warnings[-1]) is (earliest != "11:00")


async def test_a_rule_in_the_list_binds_coordinator_and_owner_alike(monkeypatch, lyon, paris):
    def not_before_noon(_admission, lines, _victims):
        if (early := int(at("12:00").timestamp()) - min(line.start for line in lines)) > 0:
            yield Refusal("nothing starts before noon", delay_s=early)

    monkeypatch.setattr(admission, "RULES", (*admission.RULES, not_before_noon))
    await lyon.offer(gpu=8)
    await lyon.put("/v1/quotas/own", subject="project:default", max_duration_s=7200)
    await lyon.put("/v1/quotas/others", subject="peers", max_duration_s=7200)

    asked = {"on": "lyon/pool", "gpu": 1, "during": "10:00-11:00"}
    for answer in (await lyon.check(**asked), await paris.hold(**asked)):
        assert (answer.status, answer.earliest_start) == ("over_quota", at("12:00"))
        assert answer.warnings == ["nothing starts before noon"]
