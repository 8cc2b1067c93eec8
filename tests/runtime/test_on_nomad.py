"""Everything that needs a real Nomad. Each test has a namespace and a token of its own."""

import asyncio
import os
import signal
import ssl
import sys
from functools import partial

import httpx
import pytest
from structlog.testing import capture_logs

from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import NotFound
from scheduler_svc.model.page import Paging
from scheduler_svc.model.runtime import Claim, Environment
from scheduler_svc.runtime import nomad as client
from scheduler_svc.runtime import runtime
from scheduler_svc.runtime.definitions import to_environment
from scheduler_svc.runtime.specs import runner_spec
from scheduler_svc.runtime.template import Template
from scheduler_svc.settings import Settings
from tests.processes import Processes
from tests.runtime.builders import (
    PATIENCE_S,
    SLEEP,
    Tasks,
    claim,
    environment,
    provisioner,
    runners_reach,
    stats_reach,
    working_until,
)
from tests.servers.nomad import nomad_cluster
from tests.sites import step
from tests.waiting import eventually, until

pytestmark = pytest.mark.xdist_group("nomad")

DASK, PYTHON = "/v1/provisioners/dask", "/v1/environments/python"
TEMPLATE = "scheduler.lyon.template.python"


@pytest.fixture(scope="session")
def cluster():
    with nomad_cluster() as started:
        yield started


@pytest.fixture
def nomad(cluster):
    with cluster.namespace() as namespace:
        yield namespace


@pytest.fixture
async def lyon(nomad, federation):
    site = await federation.site("lyon", **nomad.settings)
    yield site
    await federation.close()


@pytest.fixture
def tasks(tmp_path):
    return Tasks(tmp_path)


def worker(slot):
    return f"scheduler.lyon.worker.dask.{slot}"


def runner(runner_id):
    return f"scheduler.lyon.runner.{runner_id}"


def plain_job(job_id, **fields):
    task = {"Name": "t", "Driver": "raw_exec", "Config": SLEEP, "Resources": {"CPU": 10, "MemoryMB": 16}}
    return {"Job": {"ID": job_id, "Type": "batch", "TaskGroups": [{"Name": "g", "Tasks": [task]}], **fields}}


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
    assert lyon.peer.runtime.gauges().items() >= {"nomad_up": 1, "nomad_running_jobs": 2}.items()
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
    assert "pending for over 300 s: nodes are short of cpu" in stats["last_failure"]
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
    monkeypatch.setattr(runtime, "Nomad", partial(client.Nomad, transport=lossy))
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
    for chore in replica.peer.runtime.chores:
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


async def test_of_many_claims_at_once_on_two_replicas_no_two_get_the_same_runner(federation, lyon, nomad):
    replica = await federation.site("lyon", **nomad.settings)
    await lyon.call("PUT", PYTHON, environment(20), expect=201)
    await runners_reach(replica, idle=20)
    assert len(nomad.jobs()) == 21
    federation.clock.set("08:01")  # the lease runs out, so nobody refills the pool

    replies = await asyncio.gather(
        *(site.http.post("/v1/runners", json={"environment": "python"}) for site in [lyon, replica] * 12)
    )
    claimed = [reply.json()["id"] for reply in replies if reply.status_code == 201]
    assert len(claimed) == 20
    assert set(map(runner, claimed)) == {each["JobID"] for each in nomad.allocations("running")}
    refused = [reply for reply in replies if reply.status_code == 503]
    assert [(r.json()["code"], r.headers["Retry-After"]) for r in refused] == [("no_idle_runner", "1")] * 4


async def test_a_claim_is_its_projects_and_lasts_while_it_is_kept_alive(federation, lyon, nomad):
    serve = ["-m", "http.server", "--bind", "127.0.0.1", "${NOMAD_PORT_8888}"]
    config = {"command": sys.executable, "args": serve}
    await lyon.put(PYTHON, **environment(config=config, memory="64Mi", exposed_ports=[8888]))
    await runners_reach(lyon, idle=1)
    once = {"inactivity_timeout_s": 60, "headers": {"Idempotency-Key": "k"}}
    claimed = await claim(lyon, **once)
    path = f"/v1/runners/{claimed['id']}"
    await runners_reach(lyon, idle=1, used=1)
    assert await claim(lyon, **once) == await lyon.call("GET", path) == claimed
    await claim(lyon, **once | {"inactivity_timeout_s": 61}, expect=409)

    def answers():
        try:
            return httpx.get(f"http://{claimed['ports']['8888']}/", trust_env=False).is_success
        except httpx.TransportError:
            return False

    await eventually(answers)
    claims, stranger = lyon.peer.runtime.claims, Caller("other", Role.USER)
    for call in (claims.get, claims.delete, partial(claims.keep_alive, idempotency_key=None)):
        with pytest.raises(NotFound):
            await call(stranger, claimed["id"])
    own = await claims.claim(stranger, Claim(environment="python"), None)
    assert (await claims.list(stranger, Paging())).items == [own]
    await claims.delete(stranger, own.id)

    await federation.at("08:00:50")
    await lyon.call("POST", f"{path}/keepalive")
    await federation.at("08:01:50")
    await lyon.call("GET", path)
    await federation.at("08:01:51")
    await lyon.call("POST", f"{path}/keepalive", expect=404)
    await working_until(lyon, lambda: not {runner(claimed["id"]), runner(own.id)} & nomad.jobs().keys())
    assert not answers()


async def test_a_pool_is_mended_trimmed_updated_and_deleted(federation, lyon, nomad, tasks):
    await lyon.call("PUT", PYTHON, environment(2, config=tasks.config), expect=201)
    await runners_reach(lyon, idle=2)
    await eventually(lambda: len(tasks.alive()) == 2)
    os.kill(min(tasks.alive()), signal.SIGKILL)
    assert "ended" in (await runners_reach(lyon, idle=1, starting=1))["last_failure"]
    await federation.at("08:00:01")
    await runners_reach(lyon, idle=2)

    before = nomad.jobs().keys()
    await lyon.call("PUT", PYTHON, environment(1, config=tasks.config), expect=200)
    await working_until(lyon, lambda: len(nomad.jobs()) == 2)
    assert nomad.jobs().keys() < before

    used = await claim(lyon)
    await runners_reach(lyon, idle=1, used=1)
    before = nomad.jobs().keys()
    updated = await lyon.put(PYTHON, **environment(1, config=tasks.config, memory="24Mi"))
    assert (updated["idle_runners"], updated["used_runners"]) == (0, 1)
    await runners_reach(lyon, idle=1, used=1)
    await working_until(lyon, lambda: nomad.jobs().keys() & before == {TEMPLATE, runner(used["id"])})
    fresh = nomad.call("GET", f"/v1/job/{runner((await claim(lyon))['id'])}")
    resources = fresh["TaskGroups"][0]["Tasks"][0]["Resources"]
    assert (resources["CPU"], resources["MemoryMB"]) == (100, 24)

    await lyon.call("DELETE", PYTHON, expect=204)
    await working_until(lyon, lambda: not nomad.jobs())
    assert not tasks.alive()
    assert await lyon.items("/v1/runners") == []


async def test_a_new_store_recovers_environments_and_never_hands_out_an_old_runner(federation, lyon, nomad):
    await lyon.put(PYTHON, **environment(1, exposed_ports=[80]))
    await lyon.put("/v1/environments/stopped", **environment(0))
    await runners_reach(lyon, idle=1)
    used = await claim(lyon)
    before = await runners_reach(lyon, idle=1, used=1)
    await lyon.stop()
    skipped = {f"scheduler.lyon.template.{name}" for name in ("stopped", "malformed")}
    nomad.call("DELETE", "/v1/job/scheduler.lyon.template.stopped")
    meta = {"scheduler_peer": "lyon", "scheduler_definition": "{"}
    nomad.call("POST", "/v1/jobs", plain_job(min(skipped), Meta=meta, ParameterizedJob={}))
    old = nomad.jobs().keys()

    with capture_logs() as logged:
        anew = await federation.site("lyon", store=f"sqlite:{federation.folder}/anew.db", **nomad.settings)
        await federation.work()
        assert await runners_reach(anew, idle=1, used=2) == before | {"used_runners": 2}
    assert sorted(each["job"] for each in logged if "skipped" in each["event"]) == sorted(skipped)
    assert [each["id"] for each in await anew.items("/v1/environments")] == ["python"]
    assert (await anew.call("GET", f"/v1/runners/{used['id']}"))["ports"] == used["ports"]
    assert runner((await claim(anew))["id"]) not in old

    for purge in (True, False):
        nomad.call("DELETE", f"/v1/job/{TEMPLATE}", purge=purge)
        await federation.work()
        assert nomad.jobs()[TEMPLATE]["Status"] == "running"
    await runners_reach(anew, idle=1, used=3)
    await anew.call("DELETE", PYTHON, expect=204)
    await working_until(anew, lambda: nomad.jobs().keys() == skipped)


async def test_a_step_has_a_runner_from_its_start_to_its_end_cancellation_or_eviction(
    federation, lyon, paris, nomad
):
    await lyon.offer(cpu=8, access={"ssh": "login"})
    await lyon.put(PYTHON, **environment(1, exposed_ports=[8888]))
    await runners_reach(lyon, idle=1)
    steps = [step("lyon/pool", {"cpu": 1}, id="${node.unique.id}", environment="python")]
    ending, cancelled, evicted = booked = [await paris.book(steps=steps, during="10:00-11:00") for _ in "abc"]

    async def access(scheduling):
        return (await paris.get(scheduling)).bookings[0].access

    async def runners_shown(count):
        shown = [each["runner"] for each in [await access(each) for each in booked] if "runner" in each]
        return len(shown) == count and shown

    await federation.at("09:59:59")
    assert await access(ending) == {"ssh": "login"}
    await federation.at("10:00")
    shown = await working_until(lyon, partial(runners_shown, 3))
    await runners_reach(lyon, idle=1, used=3)
    assert len(set(shown)) == 3
    first = await access(ending)
    assert first.keys() == {"ssh", "runner", "environment", "port_8888"}
    assert first in [each["access"] for each in await lyon.bookings()]
    assert "node.unique" not in str(nomad.call("GET", f"/v1/job/{runner(shown[0])}"))

    await paris.change(ending, end="11:30")
    await paris.cancel(cancelled)
    await lyon.call("DELETE", f"/v1/bookings/{evicted.bookings[0].id}", expect=204)
    await federation.at("11:29:59")
    await working_until(lyon, lambda: len(nomad.jobs()) == 3)
    assert await access(ending) == first
    assert runner(first["runner"]) in nomad.jobs()

    await lyon.call("DELETE", f"/v1/runners/{first['runner']}", expect=204)
    await runners_reach(lyon, idle=1, used=1)
    assert (await access(ending))["runner"] not in shown
    await federation.at("11:30")
    await runners_reach(lyon, idle=1)
    await working_until(lyon, lambda: len(nomad.jobs()) == 2)
    assert not any(share.runners for share in lyon.peer.ledger.state.shares.values())


async def test_a_booking_with_several_environments_gets_a_cold_runner_of_each(federation, lyon):
    await lyon.offer(cpu=8)
    for name in ("python", "r"):
        await lyon.put(f"/v1/environments/{name}", **environment(0))
    steps = [step("lyon/pool", {"cpu": 1}, id=name, environment=name) for name in ("python", "r")]
    booked = await lyon.book(steps=steps, during="10:00-11:00")

    async def shows(*names):
        return (await lyon.get(booked)).bookings[0].access.keys() == set(names)

    await federation.at("10:00")
    await working_until(lyon, partial(shows, "python.runner", "r.runner"))
    assert {each["scheduling_id"] for each in await lyon.items("/v1/runners")} == {booked.scheduling_id}
    await lyon.call("DELETE", "/v1/environments/r", expect=204)
    await working_until(lyon, partial(shows, "python.runner"))


async def test_an_operators_template_shapes_the_runners(federation, nomad, tasks, tmp_path):
    hcl = 'job "x" {\n group "g" {\n  task "main" {\n   env {\n ORCHESTRATOR_URL = "ours"\n}\n  }\n }\n}\n'
    file = tmp_path / "runner.hcl"
    file.write_text(hcl, "utf-8-sig", newline="\r\n")
    lyon = await federation.site("lyon", nomad_template=str(file), **nomad.settings)
    await lyon.put(PYTHON, **environment(config=tasks.config))
    await runners_reach(lyon, idle=1)
    await eventually(lambda: list(tasks.started().values()) == ["ours"])

    file.write_text(hcl.replace("env {", "env"))
    await lyon.restart()
    assert "line 4" in (await runners_reach(lyon, idle=1))["last_failure"]
    refused = await lyon.call("PUT", PYTHON, environment(), expect=409)
    assert (refused["code"], "line 4" in refused["detail"]) == ("template_invalid", True)

    file.write_text(hcl.replace("ours", "newer"))
    await lyon.restart()
    await working_until(lyon, lambda: [tasks.started()[pid] for pid in tasks.alive()] == ["newer"])
    await lyon.stop()


@pytest.mark.parametrize(
    ("fields", "config"),
    [
        ({}, {"network_mode": "none"}),
        ({"network_access": True}, {}),
        ({"exposed_ports": [80]}, {"ports": ["80"]}),
    ],
)
async def test_docker_specs_pass_nomads_validation(nomad, fields, config):
    settings = Settings(**nomad.settings)
    stored = to_environment(Environment(driver="docker", image="python:3.12", cpu=1, memory="1Gi", **fields))
    api = client.Nomad(settings)
    spec = runner_spec(settings, "python", stored.task, await Template(api, None).job())
    await api.close()
    for job in (spec.job("a"), spec.template(stored)):
        verdict = nomad.call("POST", "/v1/validate/job", {"Job": job})
        assert (verdict["Error"], verdict["Warnings"]) == ("", "")
        [task] = job["TaskGroups"][0]["Tasks"]
        assert task["Config"] == {"image": "python:3.12", "cpu_hard_limit": True, **config}


async def test_nomad_vets_a_definition_before_it_is_stored(federation, nomad, tmp_path):
    file = tmp_path / "runner.hcl"
    file.write_text('job "x" {\n priority = 9999\n group "g" {\n  task "t" {}\n }\n}\n')
    lyon = await federation.site("lyon", nomad_template=str(file), **nomad.settings)
    assert "priority" in (await lyon.call("PUT", PYTHON, environment(), expect=400))["detail"]
    docker = provisioner(driver="docker", config={"image": "daskdev/dask"}, target_cores=0.5)
    await lyon.call("PUT", DASK, docker, expect=201)
    assert "last_failure" not in await stats_reach(lyon, active_jobs=1, running_jobs=0)
    await lyon.stop()


async def test_an_instance_that_names_its_node_gets_its_load_from_nomad(lyon, paris, nomad):
    second = next(node["ID"] for node in nomad.call("GET", "/v1/nodes") if node["Name"] == "n2")
    capacity = {"cpu": 64, "memory": "1Ti"}
    nodes = {"a": "n1", "b": second, "c": "no-such-node"}
    instances = [{"id": name, "capacity": capacity, "node": node} for name, node in nodes.items()]
    await lyon.put("/v1/resources/pool", placement="dynamic", instances=instances)
    await working_until(lyon, lambda: paris.peer.loads.fresh("lyon/pool").keys() == {"a", "b"})
    used = paris.peer.loads.fresh("lyon/pool")["a"].used
    assert 0 <= used["cpu"] <= os.cpu_count() + 1
    assert used["memory"] > 2**20

    await lyon.put("/v1/resources/pool/usage", c={"cpu": 0, "memory": 0})
    result = await lyon.check(cpu=1, memory="1Gi", duration_s=60)
    assert (result.bookings[0].instance, result.warnings) == ("c", [])


@pytest.mark.parametrize(
    ("change", "state"),
    [
        ({"nomad_token": None}, "forbidden"),
        ({"nomad_namespace": "default"}, "forbidden"),
        ({"nomad_ca": None}, "unreachable"),
        ({"nomad_cert": None, "nomad_key": None}, "unreachable"),
    ],
)
async def test_missing_credentials_show_in_the_stats(federation, nomad, change, state):
    lyon = await federation.site("lyon", **nomad.settings | change)
    await lyon.put(DASK, **provisioner(target_cores=1))
    await stats_reach(lyon, nomad=state, active_jobs=0)
    assert nomad.jobs() == {}
