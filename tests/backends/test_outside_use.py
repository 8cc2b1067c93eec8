"""How a cluster's own work, and nodes that are down, read in reports, maintenance and metrics."""

import pytest

from tests.backends import test_enforcement
from tests.backends.test_enforcement import MORNING, job
from tests.sites import iso, step, window

cluster = test_enforcement.cluster


@pytest.fixture
async def booked(federation, cluster, lyon):
    """On n3, while a job has half of n1 and n2 is down."""
    cluster.busy, cluster.down = [job("n1", "12:00", cores=4)], {"n2": "down"}
    await federation.work()
    return await lyon.book(cpu=8, during=MORNING)


async def test_the_timeline_has_a_job_as_the_use_of_others_and_a_down_node_as_closed(booked, lyon):
    n1, n2, _ = await lyon.items("/v1/timeline", **{"from": iso("08:00"), "to": iso("16:00"), "buckets": 8})
    assert (n1["levels"], n1["maintenance"]) == ([[0, 4, 4, 0, 0], [4, 0, 0, 0, 0]], [])
    assert n2["maintenance"] == [{"start": iso("08:00")}]


async def test_only_what_was_booked_is_listed_reported_and_in_the_calendar(booked, lyon):
    assert [each["instance"] for each in await lyon.bookings()] == ["n3"]
    (row,) = await lyon.items("/v1/reports/usage", **{"from": iso("10:00"), "to": iso("11:00")})
    assert (row["booked_hours"], row["available_hours"]) == (8, 24)
    assert (await lyon.http.get("/v1/calendar.ics")).text.count("BEGIN:VEVENT") == 1
    assert await lyon.items("/v1/maintenance") == []


async def test_maintenance_minds_only_bookings_and_moves_none_onto_outside_use(booked, lyon):
    async def dry_run(**fields):
        body = {"resource": "pool", **window(MORNING), **fields}
        response = await lyon.http.put("/v1/maintenance/m", json=body, params={"dry_run": True})
        assert response.is_success, response.text
        return response.json()

    assert not (await dry_run(instances=["n1", "n2"])).get("in_the_way")
    forced = await dry_run(instances=["n3"], force=True)
    assert (forced.get("moved", []), [each["instance"] for each in forced["preempted"]]) == ([], ["n3"])
    assert (await dry_run(soonest=True))["start"] == iso("11:00")


@pytest.mark.parametrize(("cores", "enforcement"), [(8, "enforced"), (9, "at_risk")])
async def test_work_that_fits_beside_the_offer_is_no_risk(federation, cluster, lyon, cores, enforcement):
    cluster.nodes["n1"] = {"cpu": 16_000}
    running = await lyon.book(cpu=8, during="08:00-09:00")
    cluster.busy = [job("n1", "12:00", cores)]
    await federation.work()
    assert (await lyon.get(running)).bookings[0].enforcement == enforcement


async def test_metrics_count_bookings_by_enforcement(federation, cluster, lyon):
    async def metrics():
        lines = (await lyon.http.get("/metrics")).text.splitlines()
        return [
            line.removeprefix("scheduler_backend_") for line in lines if line.startswith("scheduler_backend")
        ]

    await lyon.book(steps=[step("lyon/pool", nodes=2)], during=MORNING)
    await lyon.hold(cpu=8, during="14:00-15:00")
    assert 'up{kind="slurm"} 1.0' in await metrics()
    assert 'bookings{enforcement="enforced",kind="slurm"} 2.0' in await metrics()
    cluster.reachable = False
    await lyon.book(cpu=8, during=MORNING)
    await federation.at("08:01")
    assert await metrics() == [
        'up{kind="slurm"} 0.0',
        'bookings{enforcement="pending",kind="slurm"} 1.0',
        'bookings{enforcement="enforced",kind="slurm"} 0.0',
        'bookings{enforcement="at_risk",kind="slurm"} 2.0',
    ]
