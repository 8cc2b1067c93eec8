"""Pools, claims and the runners of bookings."""

import asyncio
import os
import signal
import sys
from functools import partial

import httpx
import pytest
from structlog.testing import capture_logs

from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import NotFound
from scheduler_svc.model.page import Paging
from scheduler_svc.model.runtime import Claim
from tests.backends.nomad.builders import (
    PYTHON,
    TEMPLATE,
    claim,
    environment,
    plain_job,
    runner,
    runners_reach,
    working_until,
)
from tests.sites import step
from tests.waiting import eventually

pytestmark = pytest.mark.xdist_group("nomad")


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
    claims, stranger = lyon.peer.nomad.claims, Caller("other", Role.USER)
    for call in (claims.get, claims.delete, claims.keep_alive):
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
    assert not any(share.runners for share in lyon.peer.ledger.state.owned.values())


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
