"""Slurm's partitions as resources, for `import slurm`."""

import re

from scheduler_svc.backends.slurm.layout import facts_of
from scheduler_svc.backends.slurm.state import MIB, Node, Setup
from scheduler_svc.model import limits
from scheduler_svc.model.backend import Backend, BackendKind
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import to_id
from scheduler_svc.model.quantities import Amounts, Quantities
from scheduler_svc.model.ranges import compress
from scheduler_svc.model.resource import Instance, Resource
from scheduler_svc.model.selector import Labels
from scheduler_svc.model.time import FOREVER, spell_length

BUFFER_S = 60  # for the jobs of one booking to die before the next begins

_is_label = re.compile(r"[A-Za-z0-9][A-Za-z0-9_./-]{0,319}").fullmatch


def resources_of(setup: Setup, only: list[str]) -> tuple[dict[str, Resource], list[str]]:
    """With notes for the admin. A node in several partitions goes to one, or it would be sold twice."""
    partitions = {each.name: each for each in setup.partitions}
    if unknown := [name for name in only if name not in partitions]:
        raise Invalid(f"Slurm has no partition {unknown[0]!r}. It has {', '.join(sorted(partitions))}")
    resources, notes, taken = dict[str, Resource](), [], set[str]()
    for name in dict.fromkeys(only) or partitions:
        partition = partitions[name]
        nodes = [node for node in setup.nodes.values() if node.name in partition.nodes]
        if shared := taken & partition.nodes:
            notes.append(f"Left out of partition {name}, as another resource has them: {compress(shared)}")
        if not (nodes := [node for node in nodes if node.name not in taken]):
            continue
        taken |= partition.nodes
        resources[to_id(name, resources)] = _resource(nodes)
        if partition.max_time_s < FOREVER:
            limit = spell_length(partition.max_time_s)
            notes.append(f"A job in partition {name} runs for at most {limit}, also in a longer booking")
    if not resources:
        raise Invalid("Slurm has no partition with nodes")
    if lost := sorted(
        {f for name in taken for f in setup.nodes[name].features if f not in _labels(setup.nodes[name])}
    ):
        notes.append(f"These features cannot be labels, and are left out: {', '.join(lost)}")
    return resources, [*notes, *facts_of(setup).not_enforced]


def _resource(nodes: list[Node]) -> Resource:
    instances: dict[str, Instance] = {}
    for node in nodes:
        key = to_id(node.name, instances)
        name = None if key == node.name else node.name
        instances[key] = Instance(id=key, node=name, capacity=_spelled(node.amounts), labels=_labels(node))
    return Resource(
        buffer_s=BUFFER_S,
        pack=True,
        default_per_gpu=_per_gpu([node for node in nodes if node.amounts["gpu"]]),
        backend=Backend(kind=BackendKind.SLURM),
        instances=list(instances.values()),
    )


def _per_gpu(nodes: list[Node]) -> Quantities:
    """The share that a GPU has on the poorest node, so that all GPUs can be booked with it."""
    if not nodes:
        return {}
    cpus = min(node.cores // node.amounts["gpu"] * node.threads for node in nodes)
    return _spelled(
        {"cpu": cpus * 1000, "memory": min(n.amounts["memory"] // n.amounts["gpu"] for n in nodes)}
    )


def _labels(node: Node) -> Labels:
    labels: Labels = dict.fromkeys(list(filter(_is_label, node.features))[: limits.LABELS - 1], True)
    if len(node.gpu_types) == 1 and node.gpu_types[0]:
        labels["gpu_model"] = node.gpu_types[0]
    return labels


def _spelled(amounts: Amounts) -> Quantities:
    mib = amounts["memory"] // MIB
    memory = f"{mib}Mi" if mib % 1024 else f"{mib // 1024}Gi"
    spelled: Quantities = {
        "cpu": amounts["cpu"] // 1000,
        "memory": mib and memory,
        "gpu": amounts.get("gpu", 0),
    }
    return {name: each for name, each in spelled.items() if each}
