"""Each fixed limit: at it a request works, and just past it the refusal names the field or the limit."""

import asyncio
import json
from datetime import timedelta

import pytest
from msgspec import ValidationError, convert

from scheduler_svc.access.callers import LOCAL_ADMIN
from scheduler_svc.model import limits
from scheduler_svc.model.workflow import Workflow
from scheduler_svc.settings import Settings
from tests.sites import at, iso, step

START = iso("10:00")


def chain(length):
    return [
        step("lyon/pool", {"cpu": 1}, id=str(n), duration_s=1, after=[str(n - 1)] if n else [])
        for n in range(length)
    ]


def check(steps=None, storage=(), name="", **fields):
    workflow = {"name": name, "steps": steps or chain(1), "storage": storage}
    return "POST", "/v1/check", {"workflow": workflow, "start": START, "hold": False, **fields}


def resource(instances=1, **capacity):
    listed = [{"id": f"n{n}", "capacity": capacity or {"cpu": 1}} for n in range(instances)]
    return "PUT", "/v1/resources/new", {"instances": listed}


def after(seconds):
    return (at("10:00") + timedelta(seconds=seconds)).isoformat()


SIZED = {
    "storage": (
        limits.BOOKINGS - limits.STEPS,
        lambda size: check(storage=[step("lyon/pool", {"storage": 1}, id=str(n)) for n in range(size)]),
        "`workflow.storage`: Expected `array` of length <= 5000",
    ),
    "resources": (
        limits.RESOURCES,
        lambda size: check([step(f"lyon/r{n}") for n in range(size)]),
        "more than 100 resources",
    ),
    "count": (limits.OCCURRENCES, lambda size: check(cron="0 * * * *", count=size), "`count`"),
    "until": (
        limits.OCCURRENCES,
        lambda size: check(cron="0 * * * *", until=after(3600 * size - 1800)),
        "more than 1000 times",
    ),
    "bookings": (
        limits.BOOKINGS // 100,
        lambda size: check(chain(100), cron="0 * * * *", count=size),
        "the limit is 25000",
    ),
    "instances": (limits.INSTANCES, resource, "`instances`: Expected `array` of length <= 10000"),
    "dimensions": (
        limits.DIMENSIONS,
        lambda size: resource(**{f"d{n}": 1 for n in range(size)}),
        "`instances[0].capacity`: Expected `object` of length <= 32",
    ),
    "amount": (limits.AMOUNT, lambda size: resource(storage=size), "storage` is too large"),
    "millicores": (limits.AMOUNT, lambda size: resource(cpu=f"{size}m"), "cpu` is too large"),
    "text": (limits.TEXT, lambda size: check(name="é" * size), "`workflow.name`"),
    "page": (limits.PAGE, lambda size: ("GET", f"/v1/bookings?limit={size}", None), "`limit`"),
    "duration": (limits.DURATION_S, lambda size: check(duration_s=size), "`duration_s`"),
    "window": (limits.DURATION_S, lambda size: check(end=after(size)), "`end` is more than"),
    "past": (limits.PAST_S, lambda size: check(start=after(-7200 - size)), "`start`"),
}


@pytest.fixture(autouse=True)
async def pool(lyon):
    await lyon.offer(cpu=4, storage="1Gi")


@pytest.mark.parametrize(("limit", "sized", "named"), SIZED.values(), ids=SIZED)
async def test_at_a_limit_and_past_it(lyon, limit, sized, named):
    method, path, body = sized(limit)
    response = await lyon.http.request(method, path, json=body)
    assert response.is_success, response.text
    assert named in (await lyon.call(*sized(limit + 1), expect=400))["detail"]


async def test_ten_thousand_steps_are_booked(lyon):
    booked = await lyon.book(steps=chain(10_000), start=START)
    assert (booked.state, len(booked.bookings)) == ("confirmed", 10_000)


async def test_the_longest_workflow_is_booked_on_another_peer_and_outlives_a_restart(federation, lyon):
    steps = limits.STEPS
    paris = await federation.site("paris")
    booked = await paris.book(steps=chain(steps), start=START)
    await lyon.restart()
    assert (len(booked.bookings), booked.end) == (steps, at("10:00") + timedelta(seconds=steps))
    assert len(lyon.peer.cache.planner("lyon").bookings) == steps


async def test_one_step_more_is_refused(lyon):
    problem = await lyon.call(*check(chain(limits.STEPS + 1)), expect=400)
    assert problem["detail"] == "`workflow.steps`: Expected `array` of length <= 20000"


async def test_the_longest_series_is_booked(lyon):
    booked = await lyon.book(cpu=1, during="10:00-10:30", cron="0 * * * *", count=limits.OCCURRENCES)
    assert len(booked.occurrences) == limits.OCCURRENCES


@pytest.mark.parametrize("chunked", [False, True])
async def test_the_largest_body(lyon, chunked):
    async def post(size):
        body = json.dumps(check()[2]).encode().ljust(size)

        async def chunks():
            for offset in range(0, size, 65_536):
                yield body[offset : offset + 65_536]

        return (await lyon.http.post("/v1/check", content=chunks() if chunked else body)).json()

    assert (await post(limits.BODY_BYTES))["available"]
    problem = await post(limits.BODY_BYTES + 1)
    assert (problem["status"], "8 MiB" in problem["detail"]) == (413, True)


async def test_nesting_is_refused_for_its_depth_only_far_beyond_any_real_body(lyon):
    for depth, named in ((100, "unknown field `x`"), (100_000, "nested too deeply")):
        response = await lyon.http.post("/v1/check", content=b'{"x":%s}' % (b"[" * depth + b"]" * depth))
        assert (response.status_code, named in response.json()["detail"]) == (400, True)


async def test_a_null_is_allowed_up_to_a_number_of_values(lyon):
    def with_links(links):
        first, second = chain(2)
        return check([first, second | {"after": ["0"] * links}], asap=None)

    assert (await lyon.call(*with_links(limits.VALUES - 100)))["available"]
    problem = await lyon.call(*with_links(limits.VALUES), expect=400)
    assert "over 1000000 values may have no `null`" in problem["detail"]


async def test_a_project_stores_only_so_many_workflows(lyon):
    workflow = {"steps": chain(1)}
    valid = convert(workflow, Workflow)
    await asyncio.gather(
        *(lyon.peer.workflows.put(LOCAL_ADMIN, f"w{n}", valid) for n in range(limits.WORKFLOWS))
    )
    assert "1000 workflows" in (await lyon.call("PUT", "/v1/workflows/more", workflow, expect=429))["detail"]
    await lyon.call("PUT", "/v1/workflows/w0", workflow, expect=200)
    await lyon.call("DELETE", "/v1/workflows/w0", expect=204)
    await lyon.call("PUT", "/v1/workflows/more", workflow, expect=201)


async def test_the_longest_hold_is_granted_by_another_peer(federation):
    nice = await federation.site("nice", hold_ttl=limits.HOLD_TTL_S)
    held = await nice.hold(on="lyon/pool", start=iso("2027-02-01 10:00"), duration_s=60)
    assert held.hold_expires_at == at("2027-01-05 08:00")
    with pytest.raises(ValidationError, match="hold_ttl"):
        convert({"hold_ttl": limits.HOLD_TTL_S + 1}, Settings)
