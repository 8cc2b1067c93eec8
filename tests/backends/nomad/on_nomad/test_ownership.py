"""Whose jobs are whose, across lost replies, other peers, replicas and crashes."""

import ssl
from functools import partial

import httpx
import pytest

from scheduler_svc.backends.nomad import backend, client
from tests.backends.nomad.builders import (
    DASK,
    PATIENCE_S,
    PYTHON,
    TEMPLATE,
    environment,
    plain_job,
    provisioner,
    runner,
    stats_reach,
    worker,
    working_until,
)
from tests.processes import Processes
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("nomad")


async def test_a_submit_that_timed_out_is_adopted(federation, nomad, tasks, monkeypatch):
    trust = ssl.create_default_context(cafile=nomad.cluster.ca)
    trust.load_cert_chain(nomad.cluster.cert, nomad.cluster.key)
    submits = []

    async def lose_replies_to_submits(request):
        response = await real.handle_async_request(request)
        await response.aread()
        if (request.method, request.url.path) == ("POST", "/v1/jobs"):
            submits.append(request)
            raise httpx.ReadTimeout("")
        return response

    lossy = httpx.MockTransport(lose_replies_to_submits)
    monkeypatch.setattr(backend, "Nomad", partial(client.Nomad, transport=lossy))
    monkeypatch.setattr(client, "PER_PAGE", 1)
    async with httpx.AsyncHTTPTransport(verify=trust) as real:
        lyon = await federation.site("lyon", **nomad.settings)
        await lyon.put(DASK, **provisioner(config=tasks.config, target_cores=1))
        await stats_reach(lyon, active_jobs=2, running_jobs=2, nomad="ok")
        await lyon.stop()
    assert len(submits) == len(nomad.allocations("running")) == 2


async def test_jobs_of_others_are_never_touched(federation, lyon, nomad):
    for job_id in (worker(0), runner("theirs"), TEMPLATE):
        nomad.call("POST", "/v1/jobs", plain_job(job_id, ParameterizedJob={}))
    lyon2 = await federation.site("lyon-2", **nomad.settings)
    await lyon2.put(DASK, **provisioner(target_cores=0.5))
    await stats_reach(lyon2, running_jobs=1)
    theirs = {name: job["JobModifyIndex"] for name, job in nomad.jobs().items()}

    await lyon.put(DASK, **provisioner(target_cores=0.5))
    await lyon.put(PYTHON, **environment(0))
    await stats_reach(lyon, running_jobs=1)
    assert nomad.jobs().keys() - theirs.keys() == {worker(1)}
    for path in (DASK, PYTHON):
        await lyon.call("DELETE", path, expect=204)
    await working_until(lyon, lambda: worker(1) not in nomad.jobs())
    assert {name: job["JobModifyIndex"] for name, job in nomad.jobs().items()} == theirs


async def test_only_the_leader_drives_and_its_exit_stops_what_asks_for_that(federation, lyon, nomad):
    replica = await federation.site("lyon", **nomad.settings)
    await replica.put(DASK, **provisioner(target_cores=0.5, stop_on_exit=True))
    await replica.put("/v1/provisioners/ray", **provisioner(target_cores=0.5))
    for chore in (*replica.peer.nomad.chores, *replica.peer.backends.chores):
        await chore.work()
    await replica.peer.background.wait()
    assert nomad.jobs() == {}

    for name in ("dask", "ray"):
        await stats_reach(replica, name, running_jobs=1, nomad="ok")
    await replica.restart()
    assert not any(job["Stop"] for job in nomad.jobs().values())
    await lyon.stop()
    assert [name for name, job in nomad.jobs().items() if job["Stop"]] == [worker(0)]
    await working_until(replica, lambda: [job["Stop"] for job in nomad.jobs().values()] == [False, False])


def test_a_sigkill_leaves_no_orphan_and_no_duplicate(nomad, tasks, tmp_path):
    env = {f"SCHEDULER_{name.upper()}": value for name, value in nomad.settings.items()}
    with Processes(tmp_path) as processes:
        lyon = processes.serve("lyon", "--nomad", env.pop("SCHEDULER_NOMAD"), env=env)
        lyon.call("PUT", PYTHON, environment(1, config=tasks.config), expect=201)
        lyon.call(
            "PUT", "/v1/provisioners/old", provisioner(config=tasks.config, target_cores=0.5), expect=201
        )
        until(lambda: lyon.call("GET", PYTHON)["idle_runners"] and len(tasks.alive()) == 2, PATIENCE_S)
        claimed = lyon.call("POST", "/v1/runners", {"environment": "python"}, expect=201)
        lyon.call("PUT", DASK, provisioner(config=tasks.config, target_cores=1.5), expect=201)
        until(lambda: any(".dask." in name for name in nomad.jobs()))
        lyon.call("DELETE", "/v1/provisioners/old", expect=204)
        lyon.restart()

        until(lambda: lyon.call("GET", DASK)["stats"]["running_jobs"] == 3, PATIENCE_S)
        until(lambda: lyon.call("GET", PYTHON)["idle_runners"] == 1, PATIENCE_S)
        until(lambda: len(nomad.jobs()) == 6 and len(tasks.alive()) == 5, PATIENCE_S)
        assert nomad.jobs().keys() > {TEMPLATE, runner(claimed["id"]), worker(0), worker(1), worker(2)}
        assert len(tasks.started()) == 6
        assert lyon.items("/v1/runners") == [claimed]
        assert lyon.terminate() == 0
        assert nomad.settings["nomad_token"] not in lyon.log
