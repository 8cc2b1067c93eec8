"""Kubernetes for the contract suite. The service has only the role of deploy/kubernetes-backend."""

import httpx

from scheduler_svc.model.backend import BackendKind
from tests.backends.rig import Rig
from tests.servers.kubernetes import SERVICE

RBAC = "/apis/rbac.authorization.k8s.io/v1"
PARTS = {"limitranges": "/api/v1", "resourcequotas": "/api/v1", "rolebindings": RBAC}
PLANTED = "sched-" + "0" * 20


def driver_of(site):
    return site.peer.backends.enforcers[BackendKind.KUBERNETES].cluster


def through(driver, wire):
    async def carry(request):
        if not wire.carry(write=request.method != "GET"):
            raise httpx.ConnectError("the wire is cut")

    driver.api.http.event_hooks["request"] = [carry]


class KubernetesRig(Rig):
    kind = "kubernetes"
    has_credentials = True

    def __init__(self, federation, request):
        super().__init__(federation, request)
        self.cluster = request.getfixturevalue("kubernetes")
        self.cluster.add_node("n1")
        self.secrets = [self.cluster.tokens[SERVICE]]

    async def start(self, peer_id):
        site = await self.federation.site(peer_id, **self.cluster.settings)
        through(driver_of(site), self.wire)
        backend = {"kind": "kubernetes", "grants": {f"peer:{peer_id}": {"users": ["alice"]}}}
        await site.offer(instances=["n1"], cpu=8, backend=backend)
        return site

    async def restart(self, site):
        await site.restart()
        through(driver_of(site), self.wire)

    def held(self, peer_id):
        """A namespace that is being deleted counts as gone."""
        marked = {"labelSelector": f"scheduler-svc/peer={peer_id}"}
        namespaces = self.cluster.named("/api/v1/namespaces", **marked)
        held = {name: {} for name, each in namespaces.items() if each["status"]["phase"] == "Active"}
        for part, root in PARTS.items():
            for each in self.cluster.call("GET", f"{root}/{part}", **marked)["items"]:
                held.get(each["metadata"]["namespace"], {})[part] = each.get("spec") or each["subjects"]
        return held

    def is_complete(self, thing):
        return thing.keys() == PARTS.keys()

    def plant(self):
        self.cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": PLANTED}})
        limits = {"metadata": {"name": "booking"}, "spec": {"limits": [{"type": "Container"}]}}
        self.cluster.call("POST", f"/api/v1/namespaces/{PLANTED}/limitranges", limits)

    def foreign(self):
        path = f"/api/v1/namespaces/{PLANTED}"
        return self.cluster.call("GET", path), self.cluster.call("GET", f"{path}/limitranges/booking")

    def alter(self, name):
        raised = {"spec": {"hard": {"pods": "50", "requests.cpu": "64"}}}
        self.cluster.call("PATCH", f"/api/v1/namespaces/{name}/resourcequotas/booking", raised)

    def delete(self, name):
        self.cluster.purge(name)
