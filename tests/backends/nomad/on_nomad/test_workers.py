"""Provisioners and their workers."""

import os
import signal
from functools import partial

import pytest

from tests.backends.nomad.builders import (
    DASK,
    provisioner,
    stats_reach,
    worker,
    working_until,
)
from tests.waiting import eventually

pytestmark = pytest.mark.xdist_group("nomad")


async def test_a_confirmed_booking_starts_workers_and_its_end_stops_them(federation, lyon, nomad, tasks):
    await lyon.offer(cpu=8)
    url = "tcp://scheduler.example:8786"
    await lyon.put(DASK, **provisioner(resource="pool", lead_s=60, config=tasks.config, orchestrator_url=url))
    await lyon.book(cpu=0.8, during="10:00-11:00")
    await federation.at("09:58:59")
    await lyon.hold(cpu=4, during="10:00-11:00")
    assert nomad.jobs() == {}

    await federation.at("09:59")
    await stats_reach(lyon, target_cores=0.8, estimated_cores=1, active_jobs=2, running_jobs=2, nomad="ok")
    await eventually(lambda: list(tasks.started().values()) == [f"{url} 0.5"] * 2)
    assert lyon.peer.nomad.gauges().items() >= {"nomad_up": 1, "nomad_running_jobs": 2}.items()
    await federation.at("10:59:59")
    assert len(tasks.alive()) == 2

    await federation.at("11:00")
    await working_until(lyon, lambda: not nomad.jobs())
    assert not tasks.alive()
    await stats_reach(lyon, target_cores=0, estimated_cores=0, active_jobs=0, running_jobs=0)


async def test_a_commit_that_changes_the_target_acts_without_any_chore(lyon, nomad):
    await lyon.offer(cpu=8)
    await lyon.put(DASK, **provisioner(resource="lyon/pool", lead_s=7200))
    booked = await lyon.book(cpu=0.5, during="09:00-10:00")
    await eventually(lambda: list(nomad.jobs()) == [worker(0)])
    await lyon.cancel(booked)
    await eventually(lambda: all(job["Stop"] for job in nomad.jobs().values()))


async def test_limits_bound_the_jobs_and_scaling_down_takes_the_newest(lyon, nomad, tasks):
    await lyon.put(DASK, **provisioner(config=tasks.config, target_cores=0.5))
    await stats_reach(lyon, running_jobs=1)
    oldest = await eventually(tasks.alive)
    await lyon.put(DASK, **provisioner(config=tasks.config, target_cores=100, max_cores=1.7))
    await stats_reach(lyon, target_cores=1.7, estimated_cores=1.5, active_jobs=3, running_jobs=3)
    await lyon.put(DASK, **provisioner(config=tasks.config, target_cores=100, max_jobs=1))
    await working_until(lyon, lambda: list(nomad.jobs()) == [worker(0)])
    assert tasks.alive() == oldest

    await lyon.put(DASK, **provisioner(config=tasks.config, target_cores=1, cores_per_job=1, max_cores=1))
    await stats_reach(lyon, estimated_cores=1, running_jobs=1)
    assert not tasks.alive() & oldest
    await lyon.call("DELETE", DASK, expect=204)
    await working_until(lyon, lambda: not nomad.jobs())
    assert not tasks.alive()


async def test_pending_jobs_go_first_and_are_given_up_in_time(federation, lyon, nomad):
    large = partial(provisioner, cores_per_job=3, max_cores=12)  # each of the two nodes has room for one
    await lyon.put(DASK, **large(target_cores=12))
    await stats_reach(lyon, active_jobs=4, running_jobs=2)
    placed = {each["ID"] for each in nomad.allocations("running")}
    await lyon.put(DASK, **large(target_cores=9))
    await working_until(lyon, lambda: len(nomad.jobs()) == 3)

    await federation.at("08:05:01")
    stats = await stats_reach(lyon, active_jobs=2)
    assert "pending for over 5 min: nodes are short of cpu" in stats["last_failure"]
    await federation.at("08:05:02")
    await stats_reach(lyon, active_jobs=3, running_jobs=2)
    assert {each["ID"] for each in nomad.allocations("running")} == placed


async def test_killed_and_vanished_workers_are_replaced_with_growing_waits(federation, lyon, nomad, tasks):
    await lyon.put(DASK, **provisioner(config=tasks.config, target_cores=0.5))
    await stats_reach(lyon, running_jobs=1)
    [first] = await eventually(tasks.alive)
    os.kill(first, signal.SIGKILL)
    await working_until(lyon, lambda: not nomad.jobs())
    assert "Exit Code: 137" in (await stats_reach(lyon, active_jobs=0))["last_failure"]
    await federation.at("08:00:01")
    await stats_reach(lyon, running_jobs=1)
    await eventually(lambda: len(tasks.alive()) == 1)

    nomad.call("DELETE", f"/v1/job/{worker(0)}", purge=True)
    assert "vanished" in (await stats_reach(lyon, active_jobs=0))["last_failure"]
    await federation.at("08:00:02")
    assert nomad.jobs() == {}
    await federation.at("08:00:03")
    await stats_reach(lyon, running_jobs=1)
    await eventually(lambda: len(tasks.started()) == 3 and len(tasks.alive()) == 1)
