"""Amounts near 2^63, whose sums do not fit in a planner's integers."""

import pytest

from tests.sites import at, iso, window

EI = 2**60
PERIOD = {"from": iso("10:00"), "to": iso("14:00")}


@pytest.mark.parametrize("size", [4, 5])
async def test_the_timeline_shows_a_hold_beside_its_victim(lyon, size):
    await lyon.offer(storage=size * EI)
    await lyon.items("/v1/timeline", **PERIOD)
    await lyon.book(storage=size * EI, during="10:00-11:00")
    held = await lyon.hold(storage=size * EI, during="10:00-12:00", preemption=True)

    async def own_use():
        (lane,) = await lyon.items("/v1/timeline", **PERIOD, buckets=4)
        return [round(level[3] / EI) for level in lane["levels"]]

    assert await own_use() == [8, size, 0]
    await lyon.confirm(held)
    assert await own_use() == [size, 0]
    assert not lyon.peer.ledger.behind


async def test_a_buffer_that_would_overflow_is_refused_and_the_planner_stays_right(lyon):
    await lyon.offer(storage="7Ei")
    for during in ("10:00-11:00", "11:00-12:00", "12:00-13:00"):
        await lyon.book(storage="7Ei", during=during)
    body = {"buffer_s": 86_400, "instances": [{"id": "a", "capacity": {"storage": "7Ei"}}]}

    assert "64 bits" in (await lyon.call("PUT", "/v1/resources/pool", body, expect=400))["detail"]

    assert (await lyon.hold(storage=1, during="12:00-13:00")).earliest_start == at("13:00")
    assert (await lyon.hold(storage="7Ei", during="13:00-14:00")).available


async def test_overlapping_maintenance_quotas_and_usage(federation, lyon, paris):
    await lyon.offer(storage=2**63 - 1, instances="abc", buffer_s=600)
    await lyon.put("/v1/quotas/all", subject="peers", max_concurrent={"storage": 2**63 - 1})
    await paris.book(on="lyon/pool", storage="7Ei", during="10:00-11:00")
    assert (await paris.hold(on="lyon/pool", storage="7Ei", during="10:00-11:00")).status == "over_quota"
    await federation.at("10:30")
    for name in "mno":
        await lyon.put(f"/v1/maintenance/{name}", resource="pool", force=True, **window("10:30-12:00"))

    assert (await paris.check(on="lyon/pool", storage=1, during="11:00-12:00")).earliest_start == at("12:00")
    assert len(await lyon.items("/v1/timeline", **PERIOD)) == 3
    assert [row["booked_hours"] for row in await lyon.items("/v1/reports/usage", **PERIOD)] == [3.5 * EI]
