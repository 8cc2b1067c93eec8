"""What users of the cluster do, inside a booking and outside."""

from tests.servers.kubernetes import pod
from tests.waiting import until

GPU = "nvidia.com/gpu"
GRANTS = {
    "peer:lyon": {"users": ["alice"], "service_accounts": ["ci/runner"]},
    "peer:paris": {"groups": ["physics"]},
}
ONE_PER_NODE = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}
        ]
    }
}


class Inside:
    """The user of a booking, who knows only its `access`."""

    def __init__(self, cluster, access, user="alice"):
        self.cluster, self.user = cluster, user
        self.namespace = access["namespace"]
        self.path = f"/api/v1/namespaces/{self.namespace}"
        self.selector = dict([access["node_selector"].split("=")])
        self.spec = {"priorityClassName": access["priority_class"], "nodeSelector": self.selector}

    def send(self, name, requests, **spec):
        body = pod(name, requests, **self.spec | spec)
        return self.cluster.request("POST", f"{self.path}/pods", body, user=self.user)

    def submit(self, name, requests, **spec):
        """The API server's caches take a moment to learn of a change."""
        until(lambda: self.send(name, requests, **spec).is_success)

    def run(self, name, requests, **spec):
        """The node that the pod gets."""
        self.submit(name, requests, **spec)
        return until(lambda: self.pods()[name])

    def refusal(self, requests, **spec):
        response = self.send("refused", requests, **spec)
        assert response.status_code in (403, 422), response.text
        return response.json()["message"]

    def pods(self):
        return self.cluster.pods(self.namespace)


def run_outside(cluster, name, requests, node, metadata=None, **spec):
    body = pod(name, requests, nodeSelector={"kubernetes.io/hostname": node}, **spec)
    body["metadata"] |= metadata or {}
    cluster.call("POST", "/api/v1/namespaces/default/pods", body)
    until(lambda: cluster.pods("default")[name])


def run_resident(cluster, name, requests, node):
    """A static pod, as a kubelet would report it."""
    uid = cluster.call("GET", f"/api/v1/nodes/{node}")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid}
    run_outside(cluster, name, requests, node, {"ownerReferences": [owner]})


def labelled(cluster):
    nodes = cluster.named("/api/v1/nodes")
    return [name for name, node in nodes.items() if "scheduler-svc" in str(node["metadata"]["labels"])]
