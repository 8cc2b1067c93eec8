"""What depends on the nodes: the speed of their cores, their pools, their drains, and their bookings."""

from datetime import datetime

import pytest

from tests.backends.nomad.builders import (
    DASK,
    PYTHON,
    claim,
    environment,
    provisioner,
    runner,
    runners_reach,
    worker,
    working_until,
)
from tests.sites import step

pytestmark = pytest.mark.xdist_group("nomad")


def nodes_at_work(nomad):
    running = (each for each in nomad.allocations("running") if each["DesiredStatus"] == "run")
    return {each["JobID"]: each["NodeName"] for each in running}


async def offer_node(site, node, **capacity):
    await site.put("/v1/resources/pool", instances=[{"id": "a", "capacity": capacity, "node": node}])


async def drain_notices(site):
    return [each for each in await site.items("/v1/events", notices=True) if each["type"] == "draining"]


async def test_under_a_hard_limit_a_job_asks_for_the_real_speed_of_its_cores(federation, nomad):
    lyon = await federation.site("lyon", nomad_mhz_per_core=1, **nomad.settings)
    await lyon.put(PYTHON, **environment(driver="docker", image="python", config={}, cpu=1))
    await lyon.put(DASK, **provisioner(cores_per_job=1, target_cores=1))
    await working_until(lyon, lambda: len(nomad.jobs()) == 3)

    def mhz(job_id):
        return nomad.call("GET", f"/v1/job/{job_id}")["TaskGroups"][0]["Tasks"][0]["Resources"]["CPU"]

    (limited,) = (name for name in nomad.jobs() if ".runner." in name)
    cpu = nomad.cluster.node("n1")["NodeResources"]["Cpu"]
    assert mhz(limited) / cpu["CpuShares"] * cpu["TotalCpuCores"] == pytest.approx(1, rel=0.02)
    assert mhz(worker(0)) == 1
    (view,) = await lyon.items("/v1/backends")
    assert view["version"] == nomad.cluster.node("n1")["Version"]
    assert "Nomad reserves nothing" in view["not_enforced"][0]
    await lyon.stop()


async def test_jobs_run_in_the_node_pool_that_is_named(lyon, nomad):
    assert (await lyon.put(PYTHON, **environment(node_pool="gpu")))["node_pool"] == "gpu"
    assert (await lyon.put(DASK, **provisioner(node_pool="gpu", target_cores=0.5)))["node_pool"] == "gpu"
    await working_until(lyon, lambda: list(nodes_at_work(nomad).values()) == ["g1", "g1"])

    refused = await lyon.call("PUT", DASK, provisioner(node_pool="nowhere", target_cores=0.5), expect=400)
    assert 'nonexistent node pool "nowhere"' in refused["detail"]


async def test_workers_follow_the_node_pool_of_their_resource(lyon, nomad):
    await offer_node(lyon, "g1", cpu=2)
    await lyon.put(DASK, **provisioner(resource="pool"))
    await lyon.book(cpu=0.5, during="08:00-09:00")
    await working_until(lyon, lambda: list(nodes_at_work(nomad).values()) == ["g1"])
    await offer_node(lyon, "n1", cpu=2)
    await working_until(lyon, lambda: list(nodes_at_work(nomad).values()) in (["n1"], ["n2"]))


@pytest.mark.parametrize(("path", "deadline_s"), [(DASK, 3600), (PYTHON, 0)])
async def test_workers_and_idle_runners_leave_a_node_that_drains(federation, lyon, nomad, path, deadline_s):
    await lyon.put(path, **provisioner(target_cores=0.5) if path == DASK else environment())
    (first,) = (await working_until(lyon, lambda: nodes_at_work(nomad))).values()
    with nomad.cluster.draining(first, deadline_s):
        await federation.at("08:00:05")
        await working_until(lyon, lambda: set(nodes_at_work(nomad).values()) == {"n1", "n2"} - {first})
    assert "last_failure" not in str(await lyon.call("GET", path))


async def test_the_users_of_runners_are_told_of_a_drain_once(federation, lyon, paris, nomad):
    await lyon.offer(cpu=8)
    await lyon.put(PYTHON, **environment(node_pool="gpu"))
    await runners_reach(lyon, idle=1)
    claimed = await claim(lyon)
    steps = [step("lyon/pool", {"cpu": 1}, environment="python")]
    own, theirs = [await site.book(steps=steps, during="08:00-09:00") for site in (lyon, paris)]
    await runners_reach(lyon, idle=1, used=3)
    path = f"/v1/runners/{claimed['id']}"

    with nomad.cluster.draining("g1", 3600) as drain:
        deadline = f"{drain['ForceDeadline'][:19]}Z"
        await federation.run_for(10)
        await runners_reach(lyon, idle=0, starting=1, used=3)
        assert (await lyon.call("POST", f"{path}/keepalive"))["drain_at"] == deadline
        told = (await paris.get(theirs)).bookings[0].access["drain_at"]
        assert datetime.fromisoformat(told) == datetime.fromisoformat(deadline)
        assert runner(claimed["id"]) in nodes_at_work(nomad)

    await federation.run_for(5)
    assert "drain_at" not in await lyon.call("GET", path)
    assert "drain_at" not in (await paris.get(theirs)).bookings[0].access
    notices = await drain_notices(lyon)
    concerned = [claimed["id"], own.scheduling_id, theirs.scheduling_id]
    assert sorted(each["scheduling_id"] for each in notices) == sorted(concerned)
    assert [each["scheduling_id"] for each in await drain_notices(paris)] == [theirs.scheduling_id]
    assert all(each["reason"].endswith(deadline) for each in notices)
    assert "draining" not in {each["type"] for each in await lyon.items("/v1/events")}


@pytest.mark.parametrize("field", ["Name", "ID"])
async def test_a_claim_on_a_bookable_node_takes_its_capacity_on_every_peer(
    federation, lyon, paris, nomad, field
):
    await offer_node(lyon, nomad.cluster.node("g1")[field], cpu=1)
    await lyon.put(PYTHON, **environment(node_pool="gpu"))
    await runners_reach(lyon, idle=1)
    claimed = await claim(lyon)
    await federation.work()
    assert (await paris.check(on="lyon/pool", cpu=1, during="08:00-09:00")).status == "busy"
    assert (await paris.check(on="lyon/pool", cpu=0.9, during="08:00-09:00")).available
    await lyon.call("DELETE", f"/v1/runners/{claimed['id']}", expect=204)
    await federation.work()
    assert (await paris.check(on="lyon/pool", cpu=1, during="08:00-09:00")).available
