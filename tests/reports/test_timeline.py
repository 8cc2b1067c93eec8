import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scheduler_svc.planning.skyline import Skyline
from scheduler_svc.reports.timeline import MOST_NAMED
from tests.sites import iso, step, window

VIEW = {"from": iso("09:00"), "to": iso("15:00"), "buckets": 6}


async def test_a_lane_tells_apart_bookings_holds_maintenance_and_ones_own(lyon, paris):
    await paris.offer(gpu=8, cpu=64)
    await paris.book(gpu=2, cpu=0.5, during="10:00-12:00")
    await lyon.items("/v1/timeline")
    booked = await lyon.book(on="paris/pool", gpu=1, during="10:59-11:00")
    await lyon.hold(on="paris/pool", gpu=3, during="11:00-12:00")
    await paris.put("/v1/maintenance/m", resource="pool", **window("13:00-14:00"))
    await paris.call("GET", "/v1/peers")

    [lane] = await lyon.items("/v1/timeline", **VIEW)

    assert (lane["dimension"], lane["bucket_s"], lane["maintenance"]) == (
        "gpu",
        3600,
        [window("13:00-14:00")],
    )
    assert lane["levels"] == [
        [0, 0, 0, 0, 0],
        [1, 3, 3, 1, 1],
        [2, 5, 2, 3, 0],
        [3, 0, 0, 0, 0],
        [4, 8, 8, 0, 0],
        [5, 0, 0, 0, 0],
    ]
    await lyon.cancel(booked)
    assert (await lyon.items("/v1/timeline", **VIEW))[0]["levels"][1] == [1, 2, 2, 0, 0]
    assert (await lyon.items("/v1/timeline", **VIEW, dimension="cpu"))[0]["levels"][1][1] == 0.5


async def test_only_ones_own_confirmed_bookings_are_named_and_only_while_they_are_few(lyon, paris):
    await paris.offer(gpu=1000)
    await paris.book(gpu=2, during="10:00-12:00")
    await lyon.items("/v1/timeline")

    async def book(name, steps):
        each = [step("paris/pool", {"gpu": 1}) | {"id": str(n), "duration_s": 3600} for n in range(steps)]
        request = {"workflow": {"name": name, "steps": each}, "start": iso("10:00")}
        held = await lyon.call("POST", "/v1/check", request)
        await lyon.call("POST", f"/v1/schedulings/{held['scheduling_id']}/confirm")
        return f"/v1/schedulings/{held['scheduling_id']}"

    async def named():
        [lane] = await lyon.items("/v1/timeline", **VIEW)
        return [(each["name"], each["start"]) for each in lane.get("named", [])]

    mine = await book("Mine", 1)
    await lyon.hold(on="paris/pool", gpu=3, during="11:00-12:00")
    assert await named() == [("Mine", iso("10:00"))]
    await lyon.call("PATCH", mine, {"start": iso("13:00")})
    assert await named() == [("Mine", iso("13:00"))]
    crowd = await book("Crowd", MOST_NAMED)
    assert await named() == []
    await lyon.http.delete(crowd)
    assert await named() == [("Mine", iso("13:00"))]


async def test_lanes_can_be_limited_to_some_resources(lyon, paris):
    for site in (lyon, paris):
        for name in ("cpu", "gpu"):
            await site.put(f"/v1/resources/{name}", instances=[{"id": "a", "capacity": {name: 8}}])
    await lyon.call("GET", "/v1/peers")

    lanes = await lyon.items("/v1/timeline", resources="lyon/cpu, */gpu")

    assert [lane["resource"] for lane in lanes] == ["lyon/cpu", "lyon/gpu", "paris/gpu"]
    assert "PEER/RESOURCE" in (await lyon.http.get("/v1/timeline?resources=gpu")).json()["detail"]


@given(
    st.lists(st.tuples(st.integers(0, 3000), st.integers(1, 50), st.integers(-5, 5)), max_size=1200),
    st.integers(-10, 3000),
    st.integers(1, 400),
)
def test_the_summary_has_the_lowest_value_of_each_bucket(pieces, start, bucket_s):
    skyline = Skyline.flat(9).plus([(begin, begin + length, amount) for begin, length, amount in pieces])
    edges = start + bucket_s * np.arange(12)
    assert skyline.lows(edges).tolist() == [
        skyline.least(edge, edge + bucket_s) for edge in edges[:-1].tolist()
    ]


async def test_lanes_are_chosen_by_instance_and_limited_for_each_resource(lyon):
    await lyon.offer("big", instances=[f"g{number}" for number in range(1, 10)], gpu=8)
    await lyon.offer("small", gpu=8)

    async def lanes(**query):
        return [
            (each["instance"], each.get("unlisted")) for each in await lyon.items("/v1/timeline", **query)
        ]

    assert await lanes(instances="g[8-9]") == [("g8", None), ("g9", None)]
    assert await lanes(instances="g9", per_resource=2) == [("g1", 7), ("g9", 7), ("a", None)]
    problem = await lyon.call("GET", "/v1/timeline", params={"instances": "g[9-8]"}, expect=400)
    assert "reversed range" in problem["detail"]
