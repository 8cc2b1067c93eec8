"""Kubernetes' node pools as resources, for `import kubernetes`."""

from collections import Counter
from contextlib import aclosing

from scheduler_svc.backends.kubernetes.api import Api
from scheduler_svc.backends.kubernetes.kubeconfig import Kubeconfig
from scheduler_svc.backends.kubernetes.manifests import GRACE_S, NODE_LABEL, PRIORITY_CLASS
from scheduler_svc.backends.kubernetes.objects import Node, bookable, spell
from scheduler_svc.backends.kubernetes.snapshot import Snapshot, read_cluster
from scheduler_svc.model import limits
from scheduler_svc.model.backend import Backend, BackendKind
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import is_id, to_id
from scheduler_svc.model.quantities import Amounts, Quantities, to_number
from scheduler_svc.model.ranges import compress
from scheduler_svc.model.resource import Instance, Resource
from scheduler_svc.model.selector import Labels

POOL_LABELS = (
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
    "kubernetes.azure.com/agentpool",
)
_GPU_MODELS = ("nvidia.com/gpu.product", "amd.com/gpu.product-name", "cloud.google.com/gke-accelerator")
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_LEFT_OUT = (NODE_LABEL, "beta.kubernetes.io/", "kubernetes.io/hostname")
_DISCOVERED = "feature.node.kubernetes.io/"  # there may be a hundred of them
_MIB = 2**20


async def read_resources(config: Kubeconfig, pool_label: str | None) -> tuple[dict[str, Resource], list[str]]:
    """With notes for the admin."""
    async with aclosing(Api(config)) as api:
        snapshot = await read_cluster(api)
    snapshot.pods = [pod for pod in snapshot.pods if pod.spec.priority_class_name != PRIORITY_CLASS]
    pools: dict[str, list[Node]] = {}
    notes: dict[str, list[str]] = {}
    amounts = bookable(snapshot.nodes, snapshot.pods)
    for name, node in sorted(snapshot.nodes.items()):
        pool = _pool(node, amounts[name], pool_label)
        if _CONTROL_PLANE in node.taints or not pool:
            why = "they run the control plane" if pool else f"they have no label {pool_label}"
            notes.setdefault(f"Left out, as {why}", []).append(name)
            continue
        pools.setdefault(pool, []).append(node)
        for note in _notes(node):
            notes.setdefault(note, []).append(name)
    said = [f"{note}: {compress(names)}" for note, names in notes.items()]
    if not pools:
        raise Invalid(". ".join(["Kubernetes has no node to offer", *said]))
    resources: dict[str, Resource] = {}
    for pool in sorted(pools):
        resources[to_id(pool, resources)] = _resource(pools[pool], amounts, snapshot)
    return resources, [*said, *snapshot.gaps]


def _pool(node: Node, amounts: Amounts, pool_label: str | None) -> str | None:
    labels = node.metadata.labels
    if pool_label:
        return labels.get(pool_label)
    return next(filter(None, map(labels.get, POOL_LABELS)), "gpu" if amounts["gpu"] else "cpu")


def _notes(node: Node) -> list[str]:
    taints = [key for key in node.taints if not key.startswith("node.kubernetes.io/")]
    notes = [f"Pods need a toleration of {key} on" for key in taints]
    if len(_labels(node)) > limits.LABELS:
        notes.append(f"Only {limits.LABELS} labels are kept of")
    return [*notes, f"Cannot be booked while {node.why_down}"] if node.why_down else notes


def _resource(nodes: list[Node], amounts: dict[str, Amounts], snapshot: Snapshot) -> Resource:
    instances: dict[str, Instance] = {}
    # A name that is an id keeps it, whatever others are turned into.
    for node in sorted(nodes, key=lambda node: not is_id(node.metadata.name)):
        name = node.metadata.name
        key = to_id(name, instances)
        instances[key] = Instance(
            id=key,
            node=None if key == name else name,
            capacity=_spelled(amounts[name]),
            labels=dict(list(_labels(node).items())[: limits.LABELS]),
        )
    free = {node.metadata.name: Counter(amounts[node.metadata.name]) for node in nodes}
    for each in snapshot.busy():
        free.get(each.node, Counter()).subtract(each.amounts)
    return Resource(
        buffer_s=GRACE_S,
        pack=True,
        default_per_gpu=_per_gpu([each for each in free.values() if each["gpu"] > 0]),
        backend=Backend(kind=BackendKind.KUBERNETES),
        instances=list(instances.values()),
    )


def _per_gpu(nodes: list[Counter[str]]) -> Quantities:
    """The share that a GPU has on the poorest node, so that all GPUs can be booked with it."""
    cpu, memory = (min((each[d] // each["gpu"] for each in nodes), default=0) for d in ("cpu", "memory"))
    return _spelled({"cpu": cpu, "memory": memory // _MIB * _MIB})


def _labels(node: Node) -> Labels:
    """The most useful come first."""
    given = node.metadata.labels
    labels: Labels = {}
    if model := next(filter(None, map(given.get, _GPU_MODELS)), None):
        labels["gpu_model"] = model
    if (mebibytes := given.get("nvidia.com/gpu.memory", "")).isdigit():
        labels["gpu_memory"] = spell("memory", int(mebibytes) * _MIB)
    names = sorted(given, key=lambda name: (name.startswith(_DISCOVERED), name))
    return labels | {name: given[name] for name in names if not name.startswith(_LEFT_OUT)}


def _spelled(amounts: Amounts) -> Quantities:
    """Scratch space is not offered, as pods use it without requesting it."""
    return {
        name: spell(name, amount) if name.startswith(("memory", "hugepages-")) else to_number(name, amount)
        for name, amount in amounts.items()
        if amount > 0 and name != "storage"
    }
