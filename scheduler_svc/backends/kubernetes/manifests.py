"""What stands in the cluster for one reservation. deploy/kubernetes-backend/ uses the same names.

From the confirmation on, there is a namespace `sched-NAME` with a quota of no pods and a limit range. Once
the quota is in force, the grant gets the role `scheduler-svc-user` there. At the start, the nodes get the
label `booking.scheduler-svc/NAME`, and the quota admits what was booked. The peer's mark is the label
`scheduler-svc/peer`. A namespace that is deleted by hand is made again once it has gone, and the booking is
at risk until then.
"""

import re
from collections.abc import Mapping
from functools import reduce
from hashlib import blake2b
from operator import or_

from msgspec import Struct

from scheduler_svc.backends.enforcement.cluster import Reservation
from scheduler_svc.backends.kubernetes.api import Json
from scheduler_svc.backends.kubernetes.objects import Metadata, Node, Pod, Requests, read_requests, spell
from scheduler_svc.model.backend import Grant

MARK = "scheduler-svc/peer"
NODE_LABEL = "booking.scheduler-svc/"  # and the reservation's name
NAMESPACE = "sched-"  # and the reservation's name
PRIORITY_CLASS = "scheduler-svc-booked"
OBJECT = "booking"  # the name of each object in the namespace
GRACE_S = 30  # the longest that a pod may take to leave what is no longer booked

_SHARE = "scheduler-svc/share"
_USER_ROLE = "scheduler-svc-user"
_RBAC = "rbac.authorization.k8s.io"
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?")


class Kind(Struct, frozen=True):
    """Of an object in a reservation's namespace."""

    name: str
    api_version: str
    words: str

    def path(self, namespace: str | None = None) -> str:
        """Of the object, or without a namespace, of the list of all."""
        root = f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"
        plural = f"{self.name.lower()}s"
        return f"{root}/namespaces/{namespace}/{plural}/{OBJECT}" if namespace else f"{root}/{plural}"


LIMITS = Kind("LimitRange", "v1", "limit range")
QUOTA = Kind("ResourceQuota", "v1", "quota")
BINDING = Kind("RoleBinding", f"{_RBAC}/v1", "role binding")
KINDS = (LIMITS, QUOTA, BINDING)


def mark_of(peer_id: str) -> str:
    """The peer's id, where a label can hold it. No id has a dot, so a digest is never another's id."""
    if _LABEL_VALUE.fullmatch(peer_id):
        return peer_id
    return f"peer.{blake2b(peer_id.encode(), digest_size=10).hexdigest()}"


def could_pile(reservation: Reservation) -> bool:
    """Whether its pods could take more than its share of a node, as a quota cannot tell nodes apart.

    The admission policy then allows one pod on each node, no larger than the namespace's annotation says.
    """
    return len(reservation.nodes) > 1 and reservation.whole != reservation.nodes.keys()


def overstays(pod: Pod) -> bool:
    """Whether it would still be there after `GRACE_S`."""
    return not pod.is_leaving or pod.grace_s > GRACE_S


class Manifests:
    """A reservation as it should stand at one time. Before its start, it has no nodes and admits no pods."""

    def __init__(self, reservation: Reservation, mark: str, nodes: Mapping[str, Node], now: int) -> None:
        self.namespace = NAMESPACE + reservation.name
        self._mark = mark
        own = {name: nodes.get(name) or Node(metadata=Metadata(name=name)) for name in reservation.nodes}
        self._shares = {name: _share(node, reservation.nodes[name]) for name, node in own.items()}
        self._limited = sorted({name for share in self._shares.values() for name in share})
        has_started = reservation.start <= now
        self.nodes = {name for name in own if has_started and name in nodes}

        total = sum(self._shares.values(), Requests())
        largest = reduce(or_, self._shares.values(), Requests())
        pods = sum(read_requests(nodes[name].status.allocatable)["pods"] for name in self.nodes)
        hard = {f"requests.{name}": spell(name, total[name]) for name in self._limited}
        self._contents = {
            LIMITS: _limits(largest),
            QUOTA: {"spec": {"hard": {**hard, "pods": spell("pods", pods)}}},
            BINDING: _binding(reservation.grant),
        }
        share = ",".join(f"{name}={spell(name, largest[name])}" for name in self._limited)
        self._annotations = {_SHARE: share if could_pile(reservation) else ""}
        self._labels = {MARK: mark, "pod-security.kubernetes.io/enforce": "baseline"}

    def of_namespace(self) -> Json:
        metadata = {"name": self.namespace, "labels": self._labels, "annotations": self._annotations}
        return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}

    def of(self, kind: Kind) -> Json:
        metadata = {"name": OBJECT, "namespace": self.namespace, "labels": {MARK: self._mark}}
        return {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "metadata": metadata,
            **self._contents[kind],
        }

    def match_namespace(self, found: Metadata) -> bool:
        """Labels and annotations that others have added may stay."""
        share = found.annotations.get(_SHARE, "")
        return self._labels.items() <= found.labels.items() and share == self._annotations[_SHARE]

    def match(self, kind: Kind, found: Json) -> bool:
        return all(found.get(key) == value for key, value in self._contents[kind].items())

    def surplus(self, pods: list[Pod]) -> list[Pod]:
        """The pods that are beyond the booking. The oldest that fit stay, and running ones before others."""
        taken = {name: Requests() for name in self.nodes}
        total = sum((self._shares[name] for name in self.nodes), Requests())
        surplus, all_taken = [], Requests()
        staying = filter(overstays, pods)
        for pod in sorted(staying, key=lambda pod: (not pod.spec.node_name, pod.metadata.creation_timestamp)):
            node, all_requests = pod.spec.node_name, pod.requests()
            requests = Requests({name: all_requests[name] for name in self._limited})
            has_place = node in taken and taken[node] + requests <= self._shares[node]
            if self.nodes and (has_place or not node) and all_taken + requests <= total:
                all_taken += requests
                taken.get(node, Requests()).update(requests)
            else:
                surplus.append(pod)
        return surplus


def _share(node: Node, booked: Mapping[str, int]) -> Requests:
    """With 0 for what is not booked, which would otherwise be unlimited. Only scratch space is left free."""
    names = node.names().items()
    return Requests({their: booked.get(our, 0) for our, their in names if our != "storage" or our in booked})


def _limits(share: Requests) -> Json:
    """Holds a container to the share. Requests default to 0, or the quota would refuse a pod without any."""
    most = {name: spell(name, share[name]) for name in ("cpu", "memory") if share[name]}
    limits = {"type": "Container", "defaultRequest": {"cpu": "0", "memory": "0"}}
    return {"spec": {"limits": [limits | ({"max": most, "default": most} if most else {})]}}


def _binding(grant: Grant) -> Json:
    accounts = (each.split("/") for each in grant.service_accounts)
    subjects = [
        *({"apiGroup": _RBAC, "kind": "User", "name": name} for name in grant.users),
        *({"apiGroup": _RBAC, "kind": "Group", "name": name} for name in grant.groups),
        *({"kind": "ServiceAccount", "namespace": namespace, "name": name} for namespace, name in accounts),
    ]
    return {"roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": _USER_ROLE}, "subjects": subjects}
