"""One reading of the cluster, in the same number of calls however many reservations there are."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct, field

from scheduler_svc.backends.enforcement.cluster import Busy
from scheduler_svc.backends.kubernetes.api import Api, Json
from scheduler_svc.backends.kubernetes.manifests import (
    KINDS,
    MARK,
    NAMESPACE,
    NODE_LABEL,
    OBJECT,
    PRIORITY_CLASS,
    Kind,
)
from scheduler_svc.backends.kubernetes.objects import Metadata, Node, Pod, list_nodes, list_pods
from scheduler_svc.background import run_together

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_NAME = re.compile(rf"{NAMESPACE}([0-9a-f]{{20}})")
_WITHOUT_POLICY = {
    "scheduler-svc-bookings": "a booking's pods can land on any node until the next round deletes them",
    "scheduler-svc-outsiders": "any pod can take the priority of a booking, and is then not evicted",
}


class _Namespace(Struct):
    metadata: Metadata


class Found(Struct):
    """What there is under one reservation's name."""

    namespace: Metadata | None = None
    is_ours: bool = False  # whether the namespace carries the mark, or one of `objects` does
    objects: dict[Kind, Json] = {}
    nodes: set[str] = set()  # that have its label
    pods: list[Pod] = []

    @property
    def is_ending(self) -> bool:
        return bool(self.namespace and self.namespace.deletion_timestamp)


class Snapshot(Struct):
    nodes: dict[str, Node] = {}
    pods: list[Pod] = []  # outside this peer's namespaces
    found: defaultdict[str, Found] = field(default_factory=lambda: defaultdict(Found))
    priority: int | None = None  # of the priority class, if that exists
    version: str | None = None
    gaps: list[str] = []  # a sentence for each thing that the site has yet to install

    def busy(self) -> Iterator[Busy]:
        """The pods that no booking can evict. Resident ones lower their node's amounts instead."""
        for pod in self.pods:
            outranks = self.priority is not None and pod.spec.priority >= self.priority
            node = self.nodes.get(pod.spec.node_name)
            if node and outranks and not (pod.is_resident or pod.is_leaving):
                amounts = node.to_amounts(pod.requests())
                yield Busy(what=f"pod {pod.metadata.uid}", node=node.metadata.name, amounts=amounts)


async def read_cluster(api: Api) -> Snapshot:
    """The nodes, all pods and the setup, without looking for this peer's reservations."""
    snapshot = Snapshot()
    nodes, pods = asyncio.create_task(list_nodes(api)), asyncio.create_task(list_pods(api))
    await run_together([nodes, pods, _read_setup(api, snapshot)])
    snapshot.nodes, snapshot.pods = nodes.result(), pods.result()
    return snapshot


async def take_snapshot(api: Api, mark: str) -> Snapshot:
    cluster = asyncio.create_task(read_cluster(api))
    namespaces = asyncio.create_task(api.all("/api/v1/namespaces", _Namespace, paged=False))
    ours = f"{MARK}={mark}"
    objects = {
        k: asyncio.create_task(api.all(k.path(), Json, paged=False, labelSelector=ours)) for k in KINDS
    }
    await run_together([cluster, namespaces, *objects.values()])

    snapshot = cluster.result()
    pods, snapshot.pods = snapshot.pods, []
    by_namespace = {}
    for metadata in (each.metadata for each in namespaces.result()):
        if name := _NAME.fullmatch(metadata.name):
            found = Found(namespace=metadata, is_ours=metadata.labels.get(MARK) == mark)
            by_namespace[metadata.name] = snapshot.found[name[1]] = found
    for kind, listed in objects.items():
        for each in listed.result():
            home = by_namespace.get(each["metadata"]["namespace"])
            if home and each["metadata"]["name"] == OBJECT:
                home.objects[kind], home.is_ours = each, True
    for pod in pods:
        home = by_namespace.get(pod.metadata.namespace)
        (home.pods if home and home.is_ours else snapshot.pods).append(pod)
    for node in snapshot.nodes.values():
        for label, value in node.metadata.labels.items():
            if value == mark and label.startswith(NODE_LABEL):
                snapshot.found[label.removeprefix(NODE_LABEL)].nodes.add(node.metadata.name)
    return snapshot


async def _read_setup(api: Api, snapshot: Snapshot) -> None:
    """What the site has installed of deploy/kubernetes-backend."""

    async def get(path: str) -> Json:
        return await api.get(path, Json) or {}

    snapshot.version = (await get("/version")).get("gitVersion")
    priority = await get(f"/apis/scheduling.k8s.io/v1/priorityclasses/{PRIORITY_CLASS}")
    snapshot.priority, gaps = priority.get("value"), snapshot.gaps
    if not priority:
        gaps.append(f"The priority class {PRIORITY_CLASS} is missing, so no booking can be held.")
    elif priority.get("preemptionPolicy") == "Never":
        gaps.append(f"The priority class {PRIORITY_CLASS} never preempts, so outsiders are not evicted.")
    for name, consequence in _WITHOUT_POLICY.items():
        policy = await get(f"{_ADMISSION}/validatingadmissionpolicies/{name}")
        binding = await get(f"{_ADMISSION}/validatingadmissionpolicybindings/{name}")
        if not policy or "Deny" not in binding.get("spec", {}).get("validationActions", ()):
            gaps.append(f"The admission policy {name} is missing or does not deny, so {consequence}.")
