"""What holds with no Nomad, or with one that does not answer."""

from itertools import count, dropwhile

import httpx
import pytest
from structlog.testing import capture_logs

from scheduler_svc.api.routes import HANDLERS, runtime
from scheduler_svc.backends.nomad import client, definitions
from scheduler_svc.backends.nomad.client import Nomad
from scheduler_svc.backends.nomad.specs import Template
from scheduler_svc.ledger import backup
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.model.page import Paging
from scheduler_svc.settings import Settings
from scheduler_svc.store import open_store
from tests.api.endpoints import endpoints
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

SECRET = "s3cr3t"
ROUTES = endpoints(each for each in HANDLERS if each.fn.__module__ == runtime.__name__)


@pytest.fixture
async def lyon(nomad, federation):
    site = await federation.site("lyon", nomad=URL, nomad_token=f" {SECRET}\r\n")
    await site.offer(cpu=8)
    return site


@pytest.mark.parametrize("endpoint", ROUTES, ids=lambda each: f"{each.method} {each.path}")
async def test_every_route_says_that_nomad_is_not_set_up(paris, endpoint):
    bodies = {"Provisioner": provisioner(), "Environment": environment(), "Claim": {"environment": "x"}}
    body = endpoint.body and bodies[endpoint.body.__name__]
    refused = await paris.call(endpoint.method, endpoint.path.format(id="x"), body, expect=409)
    assert (refused["code"], "--nomad" in refused["detail"]) == ("nomad_not_configured", True)
    assert endpoint.admin == (endpoint.method != "GET" and "runners" not in endpoint.path)


@pytest.mark.parametrize(
    ("outage", "state"),
    [
        (httpx.ReadTimeout(SECRET), "unreachable"),
        (httpx.Response(500, text="No cluster leader"), "no_leader"),
        (httpx.Response(502, text=SECRET), "unreachable"),
        (httpx.Response(200, text="<html>"), "unreachable"),
    ],
)
async def test_an_outage_shows_is_logged_once_and_is_outlasted(federation, lyon, nomad, outage, state):
    await lyon.put(DASK, **provisioner(target_cores=0))
    await federation.work()
    nomad.outage = None
    await stats_reach(lyon, nomad="ok")
    nomad.outage = outage
    with capture_logs() as logged:
        await stats_reach(lyon, nomad=state)
        await federation.work()
    assert [each["event"] for each in logged] == ["a back end cannot be used"]
    assert SECRET not in str(logged)
    assert "scheduler_nomad_up 0.0" in (await lyon.http.get("/metrics")).text
    nomad.outage = None
    await stats_reach(lyon, nomad="ok")
    assert "scheduler_nomad_up 1.0" in (await lyon.http.get("/metrics")).text


async def test_recovery_waits_for_a_leader(federation, lyon, nomad):
    definition = (
        '{"task": {"driver": "exec", "config": {}, "cpu": 500, "memory": 1000000000}, "pool_size": 3}'
    )
    meta = {"scheduler_peer": "lyon", "scheduler_definition": definition}
    template = {"ID": "scheduler.lyon.template.python", "Status": "running", "Stop": False, "CreateIndex": 1}
    nomad.jobs, nomad.outage = [template | {"Meta": meta}], httpx.Response(500, text="No cluster leader")
    await federation.work()
    await lyon.call("GET", PYTHON, expect=404)
    nomad.outage = None
    await federation.work()
    recovered = await lyon.call("GET", PYTHON)
    assert (recovered["cpu"], recovered["prewarming_pool_size"]) == (0.5, 3)


async def test_a_nomad_that_hangs_holds_up_no_booking(lyon, nomad, monkeypatch):
    monkeypatch.setattr(definitions, "VALIDATE_TIMEOUT_S", 0.01)
    nomad.hangs = True
    await lyon.put(DASK, **provisioner(resource="pool", lead_s=7200))
    await lyon.put(PYTHON, **environment())
    booked = await lyon.book(
        steps=[step("lyon/pool", {"cpu": 1}, environment="python")], during="09:00-10:00"
    )
    await lyon.restart()
    assert (await lyon.get(booked)).state == "confirmed"
    assert (await lyon.call("GET", DASK))["stats"]["target_cores"] == 1
    assert (await claim(lyon, expect=503))["code"] == "no_idle_runner"


async def test_a_booking_asks_for_its_runner_and_gives_it_up_while_nomad_is_down(federation, lyon):
    await lyon.put(PYTHON, **environment(0))
    await lyon.book(steps=[step("lyon/pool", {"cpu": 1}, environment="python")], during="09:00-10:00")
    await federation.at("09:00")
    assert (await runners_reach(lyon, idle=0, starting=1))["nomad"] == "unreachable"
    await federation.at("10:00")
    await runners_reach(lyon, idle=0)


async def test_the_target_is_the_peak_of_what_is_confirmed_within_the_lead(federation, lyon):
    await lyon.offer("other", cpu=8)
    await lyon.put(DASK, **provisioner(resource="pool", lead_s=600, max_cores=6))
    await lyon.book(cpu=2, during="09:00-10:00")
    moved = await lyon.book(cpu=3, during="10:00-11:00")
    await lyon.book(cpu=1, during="10:30-10:40")
    await lyon.book(during="12:00-13:00")
    await lyon.book(on="lyon/other", cpu=5, during="09:00-13:00")

    async def target(at):
        federation.clock.set(at)
        return (await lyon.call("GET", DASK))["stats"]["target_cores"]

    assert [await target(at) for at in ("08:49:59", "08:50", "09:49:59", "09:50")] == [0, 2, 2, 3]
    await lyon.change(moved, start="10:15")
    assert await target("09:50") == 2
    await lyon.restart()
    assert [await target(at) for at in ("10:00", "10:20", "10:40", "11:15", "12:00")] == [0, 4, 3, 0, 6]


@pytest.mark.parametrize(("refusal", "submits"), [("1 error occurred:\n\t* bad", 1), ("try later", 2)])
async def test_a_job_that_nomad_calls_invalid_is_not_sent_again(federation, lyon, nomad, refusal, submits):
    await lyon.put(DASK, **provisioner(target_cores=0.5))
    await federation.work()
    nomad.outage, nomad.refusal = None, f"{refusal} {SECRET} hunter2"
    with capture_logs() as logged:
        for time in ("08:00", "08:00", "09:00", "09:00"):
            await federation.at(time)
    assert len(nomad.submitted) == submits
    assert (await stats_reach(lyon, nomad="ok"))["last_failure"].endswith("*** hunter2")
    assert {each["event"] for each in logged} == {"a back end answers", "a Nomad job was refused"}
    assert "hunter2" not in str(logged)


async def test_only_admins_see_how_jobs_are_run(lyon):
    config = {"command": SECRET}
    await lyon.put(DASK, **provisioner(config=config, target_cores=1, orchestrator_url=f"tcp://{SECRET}@x"))
    await lyon.put(PYTHON, **environment(config=config))
    for part in (lyon.peer.nomad.provisioners, lyon.peer.nomad.environments):
        for role in Role:
            [view] = (await part.list(Caller("physics", role), Paging())).items
            shown = encode(view).decode()
            assert (SECRET in shown, "raw_exec" in shown) == (role is Role.ADMIN,) * 2


async def test_an_environment_that_cannot_be_cut_off_says_so(lyon):
    view = await lyon.put(PYTHON, **environment(network_access=False))
    assert (view["network_access"], len(view["warnings"])) == (True, 1)
    view = await lyon.put(PYTHON, **environment(driver="docker", image="python"))
    assert (view["network_access"], "warnings" in view) == (False, False)


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        (DASK, provisioner(), "`target_cores`"),
        (DASK, provisioner(resource="missing"), "no resource missing"),
        (DASK, provisioner(resource="paris/pool"), "this peer is lyon"),
        (DASK, provisioner(target_cores=-1), "`target_cores` must not be negative"),
        (DASK, provisioner(target_cores=1, cores_per_job=0), "`cores_per_job`"),
        (DASK, provisioner(target_cores=1, cores_per_job=3), "above `max_cores`"),
        (DASK, provisioner(target_cores=1, memory_per_job=512), "a plain number is bytes"),
        (DASK, provisioner(target_cores=1, orchestrator_url=f"tcp://{SECRET}@${{x}}"), "`orchestrator_url`"),
        (PYTHON, environment(-1), "`prewarming_pool_size`"),
        (PYTHON, environment(cpu="lots"), "`cpu` must be a number"),
        (PYTHON, environment(exposed_ports=[0]), "`exposed_ports[0]`"),
        (PYTHON, environment(exposed_ports=[80], network_access=False), "`network_access`"),
        (PYTHON, environment(image="python"), "`image` needs a driver"),
        (PYTHON, environment(driver="docker", image="${meta.x}"), "`image`"),
        (PYTHON, environment(config=nested(17)), "`config`"),
        (PYTHON, environment(config={"a": SECRET * 20_000}), "`config`"),
    ],
)
async def test_a_bad_definition_names_its_cause(lyon, path, body, cause):
    detail = (await lyon.call("PUT", path, body, expect=400))["detail"]
    assert (cause in detail, SECRET in detail) == (True, False)
    await lyon.call("GET", path, expect=404)
    await lyon.call("DELETE", path, expect=404)


async def test_a_claim_names_an_environment_and_never_a_command(lyon):
    await claim(lyon, expect=404)
    await lyon.put(PYTHON, **environment(0))
    assert "`prewarming_pool_size` is 0" in (await claim(lyon, expect=503))["detail"]
    assert "`command`" in (await claim(lyon, command="id", expect=400))["detail"]
    assert "`inactivity_timeout_s`" in (await claim(lyon, inactivity_timeout_s=0, expect=400))["detail"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"nomad": f"user:{SECRET}@127.0.0.1:4646"}, "`nomad` must be a URL"),
        ({"nomad_token": f"{SECRET}\nx"}, "`nomad_token`"),
        ({"nomad_ca": "ca.pem"}, "https://"),
        ({"nomad_key": "key.pem"}, "needs `nomad_cert`"),
        ({"nomad": "https://127.0.0.1:4646", "nomad_ca": "missing.pem"}, "Cannot load `nomad_ca`"),
        ({"nomad": "https://127.0.0.1:4646", "nomad_cert": __file__}, "Cannot load `nomad_cert`"),
    ],
)
def test_a_bad_setting_stops_the_start_and_names_its_cause(settings, cause):
    with pytest.raises(Misconfigured, match=cause) as refused:
        Nomad(Settings(**{"nomad": URL} | settings))
    assert SECRET not in str(refused.value)


def test_a_template_file_that_cannot_be_read_stops_the_start(tmp_path):
    file = tmp_path / "runner.hcl"
    with pytest.raises(Misconfigured, match="No such file"):
        Template(None, str(file))
    file.write_bytes('job "x" {\n# café\n}'.encode("latin-1"))
    with pytest.raises(Misconfigured, match="line 2"):
        Template(None, str(file))


async def test_a_keep_alive_stores_no_idempotency_key(lyon, nomad):
    nomad.outage, nomad.runs = None, True
    await lyon.put(PYTHON, **environment())
    await runners_reach(lyon, idle=1)
    claimed = await claim(lyon)
    await lyon.call("POST", f"/v1/runners/{claimed['id']}/keepalive", headers={"Idempotency-Key": "k"})
    assert not lyon.peer.ledger.state.keys


@pytest.mark.parametrize("deleting", ["environment", "runner"])
async def test_what_is_deleted_after_a_restore_is_not_read_back(federation, lyon, nomad, tmp_path, deleting):
    nomad.outage, nomad.runs = None, True
    await lyon.put(PYTHON, **environment())
    await runners_reach(lyon, idle=1)
    claimed = (await claim(lyon))["id"]
    await runners_reach(lyon, idle=1, used=1)
    await backup.back_up(lyon.peer.ledger, tmp_path / "backup")
    await lyon.stop()
    url = f"sqlite:{tmp_path}/restored.db"
    store = await open_store(url)
    await backup.restore(backup.verify(tmp_path / "backup"), store)
    await store.close()

    nomad.outage = httpx.ConnectError("")
    restored = await federation.site("lyon", store=url, nomad=URL)
    path = PYTHON if deleting == "environment" else f"/v1/runners/{claimed}"
    await restored.call("DELETE", path, expect=204)
    nomad.outage = None
    await federation.at("08:01")

    await restored.call("GET", path, expect=404)
    assert runner(claimed) not in [job["ID"] for job in nomad.jobs]
    assert not [key for key in restored.peer.ledger.state.counters if "deleted" in key]


def node(name, mhz):
    resources = {"Cpu": {"CpuShares": 4 * mhz, "TotalCpuCores": 4}}
    return {"ID": f"id-{name}", "Name": name, "Status": "ready", "NodeResources": resources}


async def test_a_job_under_a_hard_limit_is_replaced_only_if_its_own_node_throttles_it(
    federation, lyon, nomad
):
    def asked():
        return [job["TaskGroups"][0]["Tasks"][0]["Resources"]["CPU"] for job in nomad.jobs]

    nomad.outage, nomad.runs, nomad.nodes = None, True, [node("n1", 2000)]
    await lyon.put(DASK, **provisioner(driver="docker", config={"cpu_hard_limit": True}, target_cores=0.5))
    await stats_reach(lyon, running_jobs=1)
    nomad.nodes.append(node("n2", 3000))
    await federation.run_for(5)
    assert asked() == [1000]
    nomad.placed[worker(0)] = "n2"
    await federation.run_for(2)
    assert asked() == [1500]


async def test_a_token_that_may_not_read_nodes_runs_jobs_and_says_what_it_misses(lyon, nomad):
    nomad.outage, nomad.runs, nomad.forbids = None, True, lambda request: request.url.path == "/v1/nodes"
    await lyon.put(DASK, **provisioner(target_cores=0.5))
    await stats_reach(lyon, running_jobs=1, nomad="ok")
    (view,) = await lyon.items("/v1/backends")
    assert "may not read nodes" in view["not_enforced"][-1]


@pytest.mark.parametrize("indexes", [range(996, 1004), range(990, 998)])
async def test_a_server_that_compares_page_tokens_as_text_is_read_to_the_end(monkeypatch, indexes):
    def old_server(request):
        """As before 1.10.2, where "996" counts as past "1000"."""
        query = request.url.params
        rest = list(dropwhile(lambda index: str(index) < query.get("next_token", ""), indexes))
        size = int(query.get("per_page", len(rest)))
        assert next(requests) < 10
        headers = {"X-Nomad-NextToken": str(rest[size])} if rest[size:] else {}
        return httpx.Response(200, json=rest[:size], headers=headers)

    monkeypatch.setattr(client, "PER_PAGE", 2)
    requests, api = count(), Nomad(Settings(nomad=URL), httpx.MockTransport(old_server))
    assert await api.pages("/v1/allocations", list[int]) == list(indexes)
    await api.close()
