"""Nodes and pods as Kubernetes lists them, and what they have and take.

`Requests` go by Kubernetes' names, such as `nvidia.com/gpu`, and `Amounts` by ours, such as `gpu`.
Both are millicores, bytes and counts.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from scheduler_svc.backends.kubernetes.api import Api
from scheduler_svc.model.quantities import Amounts, as_amount

Requests = Counter[str]

USUAL_GPU = "nvidia.com/gpu"
_GPUS = ("/gpu", "gpu.intel.com/i915", "gpu.intel.com/xe")
_SCRATCH = "ephemeral-storage"


class _Part(Struct, rename="camel", frozen=True, kw_only=True):
    pass


class _Owner(_Part, frozen=True):
    kind: str


class Metadata(_Part, frozen=True):
    name: str
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[_Owner] = []
    creation_timestamp: str = ""
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None


class _Resources(_Part, frozen=True):
    requests: dict[str, str] = {}


class _Container(_Part, frozen=True):
    resources: _Resources = field(default_factory=_Resources)
    restart_policy: str | None = None


class _PodSpec(_Part, frozen=True):
    containers: list[_Container]
    init_containers: list[_Container] = []
    resources: _Resources = field(default_factory=_Resources)
    overhead: dict[str, str] = {}
    node_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
    termination_grace_period_seconds: int = 30


class Pod(_Part, frozen=True):
    metadata: Metadata
    spec: _PodSpec

    @property
    def is_resident(self) -> bool:
        """Whether it belongs to its node: a DaemonSet's pod, or a static one."""
        return any(owner.kind in ("DaemonSet", "Node") for owner in self.metadata.owner_references)

    @property
    def is_leaving(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def grace_s(self) -> int:
        told = self.metadata.deletion_grace_period_seconds
        return self.spec.termination_grace_period_seconds if told is None else told

    def requests(self) -> Requests:
        """As the scheduler counts them: sidecars run beside all that starts after them."""
        sidecars, peak = Requests(), Requests()
        for container in self.spec.init_containers:
            own = read_requests(container.resources.requests)
            peak |= sidecars + own
            sidecars += own if container.restart_policy else Requests()
        running = sum((read_requests(each.resources.requests) for each in self.spec.containers), sidecars)
        return (peak | running | read_requests(self.spec.resources.requests)) + read_requests(
            self.spec.overhead
        )


class _Taint(_Part, frozen=True):
    key: str
    effect: str


class _NodeSpec(_Part, frozen=True):
    unschedulable: bool = False
    taints: list[_Taint] = []


class _Condition(_Part, frozen=True):
    type: str
    status: str


class _NodeStatus(_Part, frozen=True):
    allocatable: dict[str, str] = {}
    conditions: list[_Condition] = []


class Node(_Part, frozen=True):
    metadata: Metadata
    spec: _NodeSpec = field(default_factory=_NodeSpec)
    status: _NodeStatus = field(default_factory=_NodeStatus)

    @property
    def why_down(self) -> str | None:
        if _Condition(type="Ready", status="True") not in self.status.conditions:
            return "not ready"
        return "cordoned" if self.spec.unschedulable else None

    @property
    def taints(self) -> list[str]:
        """The keys of those that keep pods off."""
        return [taint.key for taint in self.spec.taints if taint.effect != "PreferNoSchedule"]

    def names(self) -> dict[str, str]:
        """Kubernetes' name for each dimension. The kind of GPU that the node has most of is `gpu`."""
        has = read_requests(self.status.allocatable)
        devices = sorted(name for name in has if "/" in name or name.startswith("hugepages-"))
        gpu = max((name for name in devices if name.endswith(_GPUS)), key=has.__getitem__, default=USUAL_GPU)
        others = {name: name for name in devices if name != gpu}
        return {"cpu": "cpu", "memory": "memory", "gpu": gpu, "storage": _SCRATCH, **others}

    def to_amounts(self, requests: Requests) -> Amounts:
        return {ours: requests[theirs] for ours, theirs in self.names().items() if requests[theirs]}


async def list_nodes(api: Api) -> dict[str, Node]:
    return {node.metadata.name: node for node in await api.all("/api/v1/nodes", Node)}


async def list_pods(api: Api) -> list[Pod]:
    """Those that have not finished."""
    return await api.all("/api/v1/pods", Pod, fieldSelector="status.phase!=Succeeded,status.phase!=Failed")


def bookable(nodes: Mapping[str, Node], pods: Iterable[Pod]) -> dict[str, Amounts]:
    """What each node can allocate, less its resident pods. One that is being replaced counts once."""
    free = {name: read_requests(node.status.allocatable) for name, node in nodes.items()}
    for pod in pods:
        if pod.is_resident and not pod.is_leaving and pod.spec.node_name in free:
            free[pod.spec.node_name] -= pod.requests()
    return {
        name: {"cpu": 0, "memory": 0, "gpu": 0} | node.to_amounts(free[name]) for name, node in nodes.items()
    }


def read_requests(quantities: Mapping[str, str]) -> Requests:
    return Requests(
        {
            name: math.ceil((as_amount(text) or 0) * (1000 if name == "cpu" else 1))
            for name, text in quantities.items()
        }
    )


def spell(name: str, amount: int) -> str:
    """In the form that Kubernetes gives back, so that what was written compares equal to what is read."""
    if name == "cpu" and amount % 1000:
        return f"{amount}m"
    amount //= 1000 if name == "cpu" else 1
    is_binary = amount % 1024 == 0 and (name in ("memory", _SCRATCH) or name.startswith("hugepages-"))
    base, units = (1024, ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) if is_binary else (1000, [*"kMGTPE"])
    unit = ""
    while amount and amount % base == 0 and units:
        amount, unit = amount // base, units.pop(0)
    return f"{amount}{unit}"
