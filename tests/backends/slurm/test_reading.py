"""Clusters and versions other than the one that the tests can start, from what their commands print."""

import time

import pytest

from scheduler_svc.backends.enforcement.cluster import Reservation
from scheduler_svc.backends.interface import Down
from scheduler_svc.backends.slurm import commands
from scheduler_svc.backends.slurm.layout import facts_of, layout_of, size_arguments
from scheduler_svc.backends.slurm.resources import resources_of
from scheduler_svc.backends.slurm.state import read_setup
from scheduler_svc.cli.apply import read_site
from scheduler_svc.cli.clusters import print_site
from scheduler_svc.model.backend import Grant
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.resource import to_offer
from tests.sites import at

TYPED = "cpu,gres/gpu,gres/gpu:h100"


def node(name, more=""):
    return f"NodeName={name} {more} CoresPerSocket=8 CPUTot=32 RealMemory=64000 Sockets=2 State=IDLE\n"


class Printed:
    def __init__(self, version="26.05.5", tracked=TYPED):
        self.config = f"AccountingStorageTRES   = {tracked}\nSLURM_VERSION           = {version}\n"
        self.nodes = (
            node("c10", "AvailableFeatures=ib,rack:4")
            + node("c9", "CPUEfctv=28 MemSpecLimit=4000")
            + node("old.example", "Gres=gpu:2")
            + "".join(node(f"g0{n}", "Gres=gpu:h100:4(S:0-1),shard:h100:32") for n in (1, 2, 3))
        )
        self.partitions = (
            "PartitionName=all Default=YES MaxTime=2-00:00:00 Nodes=c[9-10],g[01-03],old.example State=UP\n"
            "PartitionName=debug MaxTime=00:30:00 Nodes=c9 State=UP\n"
            "PartitionName=gpu.h100 MaxTime=2-00:00:00 Nodes=g[01-03] State=UP\n"
            "PartitionName=owners AllowAccounts=bio MaxTime=UNLIMITED Nodes=g01 State=UP\n"
            "PartitionName=spare MaxTime=UNLIMITED Nodes=(null) State=UP\n"
        )

    async def read(self, *command):
        return getattr(self, command[-1])


@pytest.mark.parametrize("as_json", [False, True])
async def test_an_import_sells_each_node_once_and_can_be_applied(capsys, tmp_path, as_json):
    print_site(*resources_of(await read_setup(Printed()), []), as_json)
    printed, notes = capsys.readouterr()
    (tmp_path / "site.yaml").write_text(printed)
    resources = read_site(tmp_path / "site.yaml", at("08:00")).resources
    gpu, rest = to_offer(resources["gpu-h100"]), to_offer(resources["all"])

    assert (list(resources), "g[01-03]" in printed) == (["gpu-h100", "all"], True)
    assert gpu.capacities["g02"] == {"cpu": 32_000, "memory": 64_000 * 2**20, "gpu": 4}
    assert (gpu.labels["g03"], gpu.pack) == ({"gpu_model": "h100"}, True)
    assert gpu.default_per_gpu == {"cpu": 8000, "memory": 16_000 * 2**20}
    assert rest.capacities["c9"] == {"cpu": 28_000, "memory": 60_000 * 2**20}
    assert rest.labels == {"c10": {"ib": "true"}}
    named = [(each.id, each.node) for each in resources["all"].instances]
    assert named == [("c10", None), ("c9", None), ("old-example", "old.example")]
    for note in ("partition debug, as another resource has them: c9", "at most 2 d", "left out: rack:4"):
        assert note in notes


async def test_partitions_that_are_named_take_their_nodes_in_that_order():
    setup = await read_setup(Printed())
    resources, _ = resources_of(setup, ["owners", "gpu.h100"])
    assert [[each.id for each in one.instances] for one in resources.values()] == [["g01"], ["g02", "g03"]]
    with pytest.raises(Invalid, match=r"no partition 'gpus'\. It has all, debug"):
        resources_of(setup, ["gpus"])


@pytest.mark.parametrize(
    ("version", "tracked", "nodes", "size"),
    [
        ("22.05.8", TYPED, {"c9": (1, 0), "c10": (5, 0)}, "CoreCnt=3,1"),
        ("22.05.8", TYPED, {"g01": (2, 1)}, "CoreCnt=16"),
        ("24.11.5", TYPED, {"c9": (1, 0), "c10": (5, 0)}, "TRESPerNode=cpu=3"),
        ("24.11.5", TYPED, {"c9": (28, 0), "c10": (32, 0)}, "CoreCnt=30"),
        ("25.11.1", TYPED, {"g01": (8, 1)}, "CoreCnt=16"),
        ("25.11.2", TYPED, {"g01": (8, 1), "g02": (8, 1)}, "TRESPerNode=cpu=4,gres/gpu:h100=1"),
        ("26.05.5", TYPED, {"g01": (0, 1)}, "TRESPerNode=cpu=2,gres/gpu:h100=1"),
        ("26.05.5", "cpu,gres/gpu", {"g01": (8, 1)}, "CoreCnt=16"),
        ("26.05.5", TYPED, {"old.example": (8, 1)}, "CoreCnt=16"),
    ],
)
async def test_each_version_is_asked_for_what_it_can_enforce(version, tracked, nodes, size):
    setup = await read_setup(Printed(version, tracked))
    amounts = {name: {"cpu": cpus * 1000, "gpu": gpus} for name, (cpus, gpus) in nodes.items()}
    booked = Reservation(name="0", start=0, end=1, nodes=amounts, whole=frozenset(), grant=Grant())
    assert size_arguments(layout_of(booked, setup), setup) == [size]


async def test_the_facts_name_the_nodes_whose_gpus_cannot_be_counted():
    assert "takes old.example whole" in " ".join(facts_of(await read_setup(Printed())).not_enforced)


async def test_a_command_that_hangs_or_is_missing_means_that_slurm_is_down(monkeypatch):
    monkeypatch.setattr(commands, "TIMEOUT_S", 0.1)
    began = time.monotonic()
    with pytest.raises(Down, match="does not answer"):
        await commands.Commands().write("sleep", "60")
    assert time.monotonic() - began < 30
    with pytest.raises(Down, match="`no-scontrol` cannot be run"):
        await commands.Commands().read("no-scontrol")
