"""Holds reservations on Kubernetes.

The namespace carries the mark from its first write, and is deleted after the labels on the nodes. So whatever
a crash leaves behind, the next survey finds it.
"""

import asyncio
from collections.abc import Iterable, Mapping

from scheduler_svc.backends.enforcement.cluster import Rejected, Reservation, Survey
from scheduler_svc.backends.interface import Down, Facts
from scheduler_svc.backends.kubernetes.api import Api, Json
from scheduler_svc.backends.kubernetes.kubeconfig import Kubeconfig
from scheduler_svc.backends.kubernetes.manifests import (
    BINDING,
    GRACE_S,
    KINDS,
    LIMITS,
    NAMESPACE,
    NODE_LABEL,
    PRIORITY_CLASS,
    QUOTA,
    Kind,
    Manifests,
    could_pile,
    mark_of,
    overstays,
)
from scheduler_svc.backends.kubernetes.objects import Metadata, Pod, bookable
from scheduler_svc.backends.kubernetes.snapshot import Found, Snapshot, take_snapshot
from scheduler_svc.background import run_together

QUOTA_WITHIN_S = 3
QUOTA_POLL_S = 0.05
NEVER_ENFORCED = [
    "The quota counts requests. Containers that request less than they use can together exceed a booking.",
    "Where a booking's nodes have different shares, a pod that is too large for its node is deleted only in "
    "the next round.",
    "Kubernetes does not know the times: while the service is down, no booking starts or ends.",
]


class Kubernetes:
    def __init__(self, config: Kubeconfig, peer_id: str) -> None:
        self.api = Api(config)
        self._mark = mark_of(peer_id)
        self._snapshot = Snapshot()

    def access(self, reservation: Reservation) -> dict[str, str]:
        return {
            "namespace": NAMESPACE + reservation.name,
            "priority_class": PRIORITY_CLASS,
            "node_selector": f"{NODE_LABEL}{reservation.name}={self._mark}",
        } | ({"one_pod_per": "kubernetes.io/hostname"} if could_pile(reservation) else {})

    async def survey(self, wanted: Mapping[str, Reservation], now: int) -> Survey:
        self._snapshot = snapshot = await take_snapshot(self.api, self._mark)
        held: dict[str, str | None] = {}
        for name, found in snapshot.found.items():
            if name in wanted and (found.is_ours or found.nodes):
                held[name] = self._difference(self._manifests(wanted[name], now), found)
            elif found.nodes or (found.is_ours and not found.is_ending) or any(map(overstays, found.pods)):
                held[name] = None
        return Survey(
            nodes=bookable(snapshot.nodes, snapshot.pods),
            down={name: why for name, node in snapshot.nodes.items() if (why := node.why_down)},
            busy=list(snapshot.busy()),
            held=held,
            working=frozenset(
                name
                for name, found in snapshot.found.items()
                if any(pod.spec.node_name for pod in found.pods)
            ),
            facts=Facts(snapshot.version, [*snapshot.gaps, *NEVER_ENFORCED]),
        )

    async def reserve(self, reservation: Reservation, now: int) -> None:
        """Access comes last, as a namespace is unlimited until its quota is in force."""
        manifests, found = self._manifests(reservation, now), self._snapshot.found[reservation.name]
        if obstacle := self._obstacle(found):
            raise Rejected(obstacle)
        await self.api.apply(f"/api/v1/namespaces/{manifests.namespace}", manifests.of_namespace())
        found.namespace, found.is_ours = Metadata(name=manifests.namespace), True
        await self._label(reservation.name, found, manifests.nodes)
        await self._write(manifests, LIMITS)
        quota: Json | None = await self._write(manifests, QUOTA)
        # A lower quota evicts nothing.
        await self._delete(manifests.surplus(found.pods))
        for _ in range(round(QUOTA_WITHIN_S / QUOTA_POLL_S)):
            if quota and _is_in_force(quota):
                await self._write(manifests, BINDING)
                return
            await asyncio.sleep(QUOTA_POLL_S)
            quota = await self.api.get(QUOTA.path(manifests.namespace), Json)
        raise Down("Kubernetes' controller manager does not put quotas in force")

    async def release(self, name: str) -> None:
        """A deleted namespace takes no more pods or jobs, but leaves its pods for some seconds."""
        found = self._snapshot.found[name]
        await self._label(name, found, set())
        if found.is_ours:
            path = f"/api/v1/namespaces/{NAMESPACE}{name}"
            await self.api.delete(path)
            await self._delete(pod for pod in found.pods if pod.grace_s > GRACE_S)
            await self.api.delete(f"{path}/pods")

    async def close(self) -> None:
        await self.api.aclose()

    def _manifests(self, reservation: Reservation, now: int) -> Manifests:
        return Manifests(reservation, self._mark, self._snapshot.nodes, now)

    def _obstacle(self, found: Found) -> str | None:
        if self._snapshot.priority is None:
            return f"the priority class {PRIORITY_CLASS} is missing"
        if found.namespace and not found.is_ours:
            return "a namespace of its name exists, and does not carry this peer's mark"
        return "its namespace is being deleted, and is made again after that" if found.is_ending else None

    def _difference(self, manifests: Manifests, found: Found) -> str | None:
        if obstacle := self._obstacle(found):
            return obstacle
        if not (found.namespace and manifests.match_namespace(found.namespace)):
            return "its namespace differs"
        for kind in KINDS:
            if kind not in found.objects:
                return f"its {kind.words} is missing"
            if not manifests.match(kind, found.objects[kind]):
                return f"its {kind.words} differs"
        if not _is_in_force(found.objects[QUOTA]):
            return "its quota is not in force"
        if found.nodes != manifests.nodes:
            return "its label is not on the right nodes"
        return "it has pods beyond the booking" if manifests.surplus(found.pods) else None

    async def _write(self, manifests: Manifests, kind: Kind) -> Json:
        """Applying neither removes what others have added nor changes what is immutable. Replacing does."""
        path, manifest = kind.path(manifests.namespace), manifests.of(kind)
        try:
            if manifests.match(kind, written := await self.api.apply(path, manifest)):
                return written
        except Rejected as rejection:
            if "immutable" not in rejection.reason and "cannot change roleRef" not in rejection.reason:
                raise
        await self.api.delete(path)
        if manifests.match(kind, written := await self.api.apply(path, manifest)):
            return written
        raise Rejected(f"something in the cluster changes its {kind.words} as it is written")

    async def _label(self, name: str, found: Found, nodes: set[str]) -> None:
        async def label(node: str) -> None:
            labels = {NODE_LABEL + name: self._mark if node in nodes else None}
            await self.api.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": labels}})

        await run_together(map(label, found.nodes ^ nodes))
        found.nodes = nodes

    async def _delete(self, pods: Iterable[Pod]) -> None:
        await run_together(
            self.api.delete(
                f"/api/v1/namespaces/{pod.metadata.namespace}/pods/{pod.metadata.name}",
                gracePeriodSeconds=min(pod.grace_s, GRACE_S),
                preconditions={"uid": pod.metadata.uid},
            )
            for pod in pods
        )


def _is_in_force(quota: Json) -> bool:
    return bool(quota.get("status", {}).get("hard") == quota["spec"].get("hard"))
