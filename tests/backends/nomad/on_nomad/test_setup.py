"""Templates, validation, nodes and credentials."""

import os

import pytest

from scheduler_svc.backends.nomad import client
from scheduler_svc.backends.nomad.definitions import to_environment
from scheduler_svc.backends.nomad.specs import Template, runner_spec
from scheduler_svc.model.runtime import Environment
from scheduler_svc.settings import Settings
from tests.backends.nomad.builders import (
    DASK,
    PYTHON,
    environment,
    provisioner,
    runners_reach,
    stats_reach,
    working_until,
)
from tests.waiting import eventually

pytestmark = pytest.mark.xdist_group("nomad")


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
