"""`import kubernetes`, under the service's role."""

import asyncio
from datetime import UTC, datetime

import pytest
from msgspec import to_builtins

from scheduler_svc.cli import main
from scheduler_svc.cli.apply import read_site
from tests.backends.kubernetes.users import GRANTS, run_outside, run_resident
from tests.servers.kubernetes import SERVICE

pytestmark = pytest.mark.xdist_group("kubernetes")

H100 = {"nvidia.com/gpu.product": "H100", "nvidia.com/gpu.memory": "81920", "rack": "010"}


@pytest.fixture
def imported(kubernetes, tmp_path, capsys):
    """The resources as `apply` reads them, or None, and what was said on standard error."""

    def imported(*flags):
        with pytest.raises(SystemExit) as ended:
            main(["import", "kubernetes", "--kubeconfig", str(kubernetes.kubeconfig(SERVICE)), *flags])
        printed, said = capsys.readouterr()
        (tmp_path / "site.yaml").write_text(printed)
        site = None if ended.value.code else read_site(tmp_path / "site.yaml", datetime.now(UTC))
        return site and site.resources, said

    return imported


def test_pools_become_resources_and_nodes_instances(kubernetes, imported):
    for name in ("g1", "g2"):
        kubernetes.add_node(name, gpu=4, labels=H100, taints=[{"key": "gpu", "effect": "NoSchedule"}])
    many = {f"feature.node.kubernetes.io/f{n}": "true" for n in range(70)} | {"zone": "no", "empty": ""}
    kubernetes.add_node("a.lan", cpu="7910m", memory="16283456Ki", labels=many)
    kubernetes.add_node("a-lan", unschedulable=True, more={"example.org/fpga": "2", "hugepages-2Mi": "0"})
    kubernetes.add_node("e1", labels={"eks.amazonaws.com/nodegroup": "spot.v2"})
    kubernetes.add_node(
        "cp", taints=[{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]
    )
    resources, said = imported()

    assert list(resources) == ["cpu", "gpu", "spot-v2"]
    gpu = resources["gpu"]
    assert (gpu.pack, gpu.backend.kind, gpu.buffer_s) == (True, "kubernetes", 30)
    assert gpu.default_per_gpu == {"cpu": "2", "memory": "4Gi"}
    assert [each.id for each in gpu.instances] == ["g1", "g2"]
    assert gpu.instances[0].labels == H100 | {"gpu_model": "H100", "gpu_memory": "80Gi"}
    plain, dotted = resources["cpu"].instances
    assert (plain.id, plain.node, dotted.id, dotted.node) == ("a-lan", None, "a-lan_", "a.lan")
    assert plain.capacity == {"cpu": "8", "memory": "16Gi", "example.org/fpga": "2"}
    assert dotted.capacity == {"cpu": "7.91", "memory": "16283456Ki"}
    assert (len(dotted.labels), dotted.labels["zone"], dotted.labels["empty"]) == (64, "no", "")
    assert said.splitlines() == [
        "Warning: Cannot be booked while cordoned: a-lan",
        "Warning: Only 64 labels are kept of: a.lan",
        "Warning: Left out, as they run the control plane: cp",
        "Warning: Pods need a toleration of gpu on: g[1-2]",
    ]

    resources, said = imported("--pool-label", "rack")
    assert list(resources) == ["010"]
    resources, said = imported("--pool-label", "typo")
    assert resources is None
    assert "no node to offer. Left out, as they have no label typo" in said


async def test_all_that_an_import_offers_can_be_booked(federation, kubernetes, imported):
    kubernetes.add_node("g1.lan", gpu=4)
    run_resident(kubernetes, "agent", {"cpu": "300m", "memory": "1Gi"}, "g1.lan")
    run_outside(kubernetes, "dns", {"cpu": "100m"}, "g1.lan", priorityClassName="system-cluster-critical")
    gpu = to_builtins((await asyncio.to_thread(imported))[0]["gpu"])
    assert gpu["instances"][0]["capacity"] == {"cpu": "7.7", "memory": "15Gi", "gpu": "4"}

    lyon = await federation.site("lyon", **kubernetes.settings)
    await lyon.put("/v1/resources/gpu", **gpu | {"backend": {"kind": "kubernetes", "grants": GRANTS}})
    await federation.work()
    (booking,) = (await lyon.book(on="lyon/gpu", gpu=4, during="10:00-11:00")).bookings
    assert (booking.enforcement, booking.demand) == ("enforced", {"gpu": 4, "cpu": 7.6, "memory": 15 * 2**30})
