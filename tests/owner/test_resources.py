"""Offering, changing and withdrawing resources."""

import asyncio

import pytest

POOL = "/v1/resources/pool"


def resource(*instances, buffer_s=0, **capacity):
    return {"buffer_s": buffer_s, "instances": [{"id": name, "capacity": capacity} for name in instances]}


def in_the_way(problem):
    return [each["scheduling_id"] for each in problem["bookings"]]


async def test_a_resource_is_created_replaced_and_withdrawn(lyon, paris):
    async def status():
        return (await paris.check(on="lyon/pool", gpu=2, during="10:00-11:00")).status

    await lyon.call("PUT", POOL, resource("a", gpu=1), expect=201)
    assert await status() == "never_fits"
    replaced = await lyon.call("PUT", POOL, resource("a", gpu=2), expect=200)
    assert await status() == "available"
    await lyon.restart()
    assert await lyon.call("GET", POOL) == replaced
    await paris.call("GET", POOL, expect=404)

    await lyon.call("DELETE", POOL, expect=204)
    await lyon.call("GET", POOL, expect=404)
    assert (await status(), await paris.items("/v1/resources")) == ("never_fits", [])


async def test_amounts_come_back_as_numbers(lyon):
    given = resource("a", cpu="2500m", memory="32GiB", storage="500GB", licence="3")
    (instance,) = (await lyon.call("PUT", POOL, given, expect=201))["instances"]
    assert instance["capacity"] == {"cpu": 2.5, "memory": 32 * 2**30, "storage": 500 * 10**9, "licence": 3}


async def test_a_resource_shrinks_to_what_is_booked_and_no_further(lyon, paris):
    await lyon.offer(gpu=8)
    booked = await paris.book(on="lyon/pool", gpu=2, during="10:00-11:00")
    held = await lyon.hold(gpu=2, during="10:30-11:30")
    await lyon.book(gpu=3, during="12:00-13:00")

    problem = await lyon.call("PUT", POOL, resource("a", gpu=3), expect=409)

    assert (problem["code"], in_the_way(problem)) == ("busy", [booked.scheduling_id, held.scheduling_id])
    assert (await paris.check(on="lyon/pool", gpu=8, during="14:00-15:00")).available
    await lyon.call("PUT", POOL, resource("a", gpu=4))


@pytest.mark.parametrize(
    ("method", "body"),
    [("DELETE", None), ("PUT", resource("b", gpu=1)), ("PUT", resource("a", cpu=1)), ("PUT", resource())],
    ids=["resource", "instance", "dimension", "all instances"],
)
async def test_what_is_booked_cannot_be_taken_away(lyon, method, body):
    await lyon.offer(gpu=1)
    before, booked = await lyon.call("GET", POOL), await lyon.book(gpu=1, during="10:00-11:00")
    assert in_the_way(await lyon.call(method, POOL, body, expect=409)) == [booked.scheduling_id]
    assert await lyon.call("GET", POOL) == before
    await lyon.cancel(booked)
    await lyon.call(method, POOL, body, expect=200 if body else 204)


async def test_a_buffer_cannot_grow_into_the_next_booking(lyon):
    await lyon.offer(gpu=1)
    await lyon.book(gpu=1, during="10:00-11:00")
    await lyon.book(gpu=1, during="11:10-12:00")
    problem = await lyon.call("PUT", POOL, resource("a", gpu=1, buffer_s=601), expect=409)
    assert problem["detail"].startswith("A buffer of 10 min 1 s on lyon/pool would run into later bookings")
    await lyon.call("PUT", POOL, resource("a", gpu=1, buffer_s=600))


async def test_finished_bookings_and_lapsed_drafts_are_not_in_the_way(federation, lyon):
    await lyon.offer(gpu=1)
    await lyon.book(gpu=1, during="09:00-10:00")
    await lyon.hold(gpu=1, during="12:00-13:00")
    federation.clock.set("10:00")
    await lyon.call("DELETE", POOL, expect=204)


async def test_of_a_withdrawal_and_a_simultaneous_hold_one_wins(lyon, paris):
    await lyon.offer(gpu=1)
    held, withdrawal = await asyncio.gather(
        paris.hold(on="lyon/pool", during="10:00-11:00"), lyon.http.delete(POOL)
    )
    assert (held.status, withdrawal.status_code) in {("available", 409), ("never_fits", 204)}


async def test_confirmed_schedulings_follow_a_change_of_access(lyon, paris):
    await paris.offer(gpu=2, access={"ssh": "old"})
    booked = {site: await site.book(on="paris/pool", gpu=1, during="10:00-11:00") for site in (lyon, paris)}
    await paris.offer(gpu=2, access={"ssh": "new"})
    for site, scheduling in booked.items():
        assert (await site.get(scheduling)).bookings[0].access == {"ssh": "new"}


async def test_an_instance_under_maintenance_is_not_reopened_by_a_rename(lyon):
    await lyon.offer(instances=("a", "b"), gpu=1)
    await lyon.put("/v1/maintenance/fans", resource="pool", instance="b")
    problem = await lyon.call("PUT", POOL, resource("a", "c", gpu=1), expect=409)
    assert problem["detail"].startswith("The maintenance fans closes b, which this replaces with c")

    shrunk = await lyon.call("PUT", POOL, resource("a", gpu=1))
    assert shrunk["warnings"] == ["The maintenance fans is removed along with its instance, b"]
    assert await lyon.items("/v1/maintenance") == []


@pytest.mark.parametrize(
    ("path", "fields", "name"),
    [
        ("/v1/maintenance/x", {}, "the maintenance x"),
        ("/v1/quotas/x", {"subject": "peers", "max_priority": 1}, "the quota x"),
    ],
)
async def test_a_resource_is_not_withdrawn_from_under_its_maintenance_or_quota(lyon, path, fields, name):
    await lyon.offer(gpu=1)
    await lyon.put(path, resource="pool", **fields)
    assert name in (await lyon.call("DELETE", POOL, expect=409))["detail"]
    await lyon.call("DELETE", path, expect=204)
    await lyon.call("DELETE", POOL, expect=204)


async def test_a_dry_run_gives_the_warnings_or_the_refusal_and_changes_nothing(lyon):
    before = await lyon.call("PUT", POOL, resource("a", "b", gpu=1), expect=201)
    await lyon.call("PUT", "/v1/maintenance/fans", {"resource": "pool", "instance": "b"}, expect=201)
    await lyon.book(gpu=1, during="10:00-11:00")

    tried = await lyon.call("PUT", f"{POOL}?dry_run=true", resource("a", gpu=1))
    assert tried["warnings"] == ["The maintenance fans is removed along with its instance, b"]
    await lyon.call("PUT", f"{POOL}?dry_run=true", resource("b", gpu=1), expect=409)
    await lyon.call("PUT", "/v1/resources/new?dry_run=true", resource("a", gpu=1))

    assert await lyon.call("GET", POOL) == before
    assert [len(await lyon.items(f"/v1/{each}")) for each in ("maintenance", "resources")] == [1, 1]


async def test_the_resources_of_one_peer_are_listed(lyon, paris):
    await lyon.offer(gpu=1)
    await paris.offer(gpu=1)
    await lyon.check(on="paris/pool", gpu=1, during="10:00-11:00")
    for peer in ("lyon", "paris"):
        assert [each["resource"] for each in await lyon.items("/v1/resources", peer=peer)] == [f"{peer}/pool"]


async def test_ranges_are_expanded_as_in_a_site_file(lyon):
    async def expand(*ranges, expect=200):
        return await lyon.call("POST", "/v1/ranges", {"ranges": ranges}, expect=expect)

    assert await expand("g[08-10],h", "a") == {"ids": [["g08", "g09", "g10", "h"], ["a"]]}
    assert "not closed" in (await expand("g[1", expect=400))["detail"]
    assert "letters, digits" in (await expand("g.[1-2]", expect=400))["detail"]
    assert "200,000" in (await expand(*["g[1-10000]"] * 21, expect=400))["detail"]
