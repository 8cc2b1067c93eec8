"""No provisioner, pool, booking or project holds up the others. Nomad is scripted."""

import httpx
import pytest

from scheduler_svc.backends.nomad import rounds
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.runtime import Claim
from tests.backends.nomad.builders import (
    DASK,
    PYTHON,
    URL,
    claim,
    environment,
    provisioner,
    runner,
    runners_reach,
    stats_reach,
    worker,
)
from tests.sites import step


@pytest.fixture
async def lyon(nomad, federation):
    nomad.outage, nomad.runs = None, True
    site = await federation.site("lyon", nomad=URL)
    await site.offer(cpu=8)
    return site


async def book_a_runner(site):
    return await site.book(steps=[step("lyon/pool", {"cpu": 1}, environment="python")], during="08:00-10:00")


async def test_a_forbidden_job_is_a_setback_of_its_provisioner_alone(federation, lyon, nomad):
    nomad.forbids = lambda request: b".dask." in request.content
    await lyon.put(DASK, **provisioner(target_cores=0.5))
    await lyon.put("/v1/provisioners/ray", **provisioner(target_cores=2))

    await stats_reach(lyon, "ray", running_jobs=4, nomad="ok")
    assert "403 Forbidden: Permission denied" in (await stats_reach(lyon))["last_failure"]
    assert [job["ID"] for job in nomad.submitted].count(worker(0)) == 1

    nomad.forbids = lambda request: False
    await federation.at("08:00:01")
    await stats_reach(lyon, running_jobs=1)


async def test_a_forbidden_stop_or_parse_holds_up_no_worker(lyon, nomad):
    nomad.forbids = lambda request: request.method == "DELETE" or request.url.path == "/v1/jobs/parse"
    await lyon.put(DASK, **provisioner(target_cores=0.5))
    await stats_reach(lyon, running_jobs=1)
    await lyon.call("DELETE", DASK, expect=204)
    await lyon.put(PYTHON, **environment())
    await lyon.put("/v1/provisioners/ray", **provisioner(target_cores=0.5))

    await stats_reach(lyon, "ray", running_jobs=1, nomad="ok")
    assert "Permission denied" in (await lyon.call("GET", PYTHON))["last_failure"]


async def test_a_large_pool_takes_turns_with_workers(federation, lyon, nomad, monkeypatch):
    monkeypatch.setattr(rounds, "MOST_SUBMITS", 4)
    nomad.outage = httpx.ConnectError("")
    await lyon.put(PYTHON, **environment(10))
    await lyon.put(DASK, **provisioner(target_cores=1))
    await federation.work()

    nomad.outage = None
    await federation.work()

    assert {worker(0), worker(1)} < {job["ID"] for job in nomad.submitted[:4]}


async def test_a_runner_that_keeps_ending_makes_only_its_booking_wait(federation, lyon, nomad):
    await lyon.put(PYTHON, **environment(1))
    await book_a_runner(lyon)
    for time in ("08:00:00", "08:00:01", "08:00:03"):
        await federation.at(time)
        await runners_reach(lyon, idle=1, used=1)
        [booked] = await lyon.items("/v1/runners")
        nomad.lose(runner(booked["id"]))
        assert "vanished" in (await runners_reach(lyon, idle=1, starting=1))["last_failure"]

    await federation.at("08:00:06")
    await lyon.put(PYTHON, **environment(2))
    await runners_reach(lyon, idle=2, starting=1)
    await federation.at("08:00:07")
    await runners_reach(lyon, idle=2, used=1)


async def test_a_project_has_only_so_many_live_claims(federation, lyon, monkeypatch):
    monkeypatch.setattr(limits, "CLAIMS", 1)
    await lyon.put(PYTHON, **environment(3))
    await book_a_runner(lyon)
    await runners_reach(lyon, idle=3, used=1)
    once = {"inactivity_timeout_s": 5, "headers": {"Idempotency-Key": "k"}}
    first = await claim(lyon, **once)

    assert (await claim(lyon, expect=429))["code"] == "too_many"
    assert await claim(lyon, **once) == first
    await lyon.peer.nomad.claims.claim(Caller("other", Role.USER), Claim(environment="python"), None)
    federation.clock.set("08:00:06")
    await claim(lyon)
