"""A Kubernetes control plane with deploy/kubernetes-backend applied.

It has no kubelet: pods are admitted, bound, preempted and deleted, but no container runs.
"""

import json
import secrets
import signal
import ssl
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from tests.servers.certificates import nats_tls
from tests.servers.process import START_TIMEOUT_S, Node, free_port
from tests.servers.programs import CHECKOUT, kubernetes_programs
from tests.waiting import until

MANIFESTS = CHECKOUT / "deploy" / "kubernetes-backend"
USERS = {"admin": "system:masters", "alice": "climate", "bob": "physics"}  # each with a group
SERVICE = "service"  # stands for the service account of the manifests
CONTROLLERS = "resourcequota,namespace,garbagecollector,job"


class ControlPlane:
    def __init__(self, folder):
        self.folder = folder
        self.url = f"https://127.0.0.1:{free_port()}"
        self.ca = folder / "ca.pem"
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self.api_server = None
        trust = ssl.create_default_context(cafile=self.ca)
        self.http = httpx.Client(base_url=self.url, verify=trust, timeout=30, trust_env=False)

    def kubeconfig(self, user="admin"):
        """The path of a file for one of `USERS`, or for `SERVICE`."""
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "clusters": [
                {"name": "test", "cluster": {"server": self.url, "certificate-authority": str(self.ca)}}
            ],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
        }
        if not (path := self.folder / f"{user}.kubeconfig").exists():
            path.write_text(json.dumps(config))
        return path

    @property
    def settings(self):
        """Of a peer that has only the role of the manifests."""
        return {"kubeconfig": str(self.kubeconfig(SERVICE))}

    def request(self, method, path, body=None, *, user="admin", **query):
        headers = {"Authorization": f"Bearer {self.tokens[user]}"}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        return self.http.request(method, path, json=body, params=query, headers=headers)

    def call(self, method, path, body=None, **options):
        response = self.request(method, path, body, **options)
        assert response.is_success, response.text
        return response.json()

    def named(self, path, **query):
        """The objects of a list, by name."""
        return {each["metadata"]["name"]: each for each in self.call("GET", path, **query)["items"]}

    def kubectl(self, *arguments, user="admin"):
        command = [kubernetes_programs() / "kubectl", "--kubeconfig", self.kubeconfig(user)]
        command += ["--cache-dir", self.folder / "cache", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, env={})
        assert done.returncode == 0, done.stderr
        return done.stdout

    def add_node(self, name, *, cpu="8", memory="16Gi", gpu=0, labels=None, more=None, **spec):
        amounts = {"cpu": str(cpu), "memory": memory, "pods": "110", **(more or {})}
        amounts |= {"nvidia.com/gpu": str(gpu)} if gpu else {}
        ready = [{"type": "Ready", "status": "True"}]
        node = {
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
            "spec": spec,
            "status": {"capacity": amounts, "allocatable": amounts, "conditions": ready},
        }
        self.call("POST", "/api/v1/nodes", node)

    def pods(self, namespace):
        """The node of each pod, or None while it waits."""
        pods = self.named(f"/api/v1/namespaces/{namespace}/pods")
        return {name: pod["spec"].get("nodeName") for name, pod in pods.items()}

    @contextmanager
    def paused(self):
        """The API server takes connections, and answers none."""
        self.api_server.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.api_server.process.send_signal(signal.SIGCONT)

    def clear(self):
        """Remove all nodes, pods and bookings."""
        self.call("DELETE", "/api/v1/namespaces/default/pods", gracePeriodSeconds=0)
        self.call("DELETE", "/api/v1/nodes")
        for name in self.named("/api/v1/namespaces"):
            if name.startswith("sched-"):
                self.purge(name)

    def purge(self, namespace):
        """Delete it, and do the namespace controller's work without the 5 s for which that waits."""
        path = f"/api/v1/namespaces/{namespace}"
        self.request("DELETE", path)
        self.request("DELETE", f"/apis/batch/v1/namespaces/{namespace}/jobs")
        self.request("DELETE", f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings")
        for kind in ("pods", "resourcequotas", "limitranges"):
            self.request("DELETE", f"{path}/{kind}", gracePeriodSeconds=0)
        self.request("PUT", f"{path}/finalize", {"metadata": {"name": namespace}, "spec": {}})


def pod(name, requests=None, **spec):
    """Without a kubelet, only a pod with no grace period goes when it is deleted."""
    amounts = {key: str(amount) for key, amount in (requests or {}).items()}
    container = {"name": "main", "image": "none", "resources": {"requests": amounts, "limits": amounts}}
    spec = {"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0, **spec}
    return {"metadata": {"name": name}, "spec": spec}


@contextmanager
def control_plane():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="scheduler-test-")))
        nats_tls(folder)
        plane = ControlPlane(folder)
        stack.enter_context(plane.http)

        def start(program, flags, ready_text=""):
            (folder / program).mkdir()
            command = [kubernetes_programs() / program, *(f"--{k}={v}" for k, v in flags.items())]
            node = Node(command, port=None, url=None, folder=folder / program, ready_text=ready_text)
            stack.callback(node.kill)
            node.start()
            return node

        etcd = _etcd_flags(folder)
        start("etcd", etcd)
        plane.api_server = start("kube-apiserver", _api_server_flags(plane, etcd["listen-client-urls"]))
        until(lambda: _is_ready(plane), START_TIMEOUT_S)
        common = {"kubeconfig": plane.kubeconfig(), "leader-elect": "false", "secure-port": 0}
        start("kube-scheduler", common)
        start("kube-controller-manager", {**common, "controllers": CONTROLLERS, "kube-api-qps": 500})
        _install(plane)
        yield plane


def _etcd_flags(folder):
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    return {
        "data-dir": folder / "etcd" / "data",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }


def _api_server_flags(plane, etcd):
    folder = plane.folder
    lines = (f"{plane.tokens[user]},{user},{user},{group}\n" for user, group in USERS.items())
    (folder / "tokens.csv").write_text("".join(lines))
    return {
        "etcd-servers": etcd,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": httpx.URL(plane.url).port,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.0.0.0/24",  # nothing listens or calls there
        "tls-cert-file": folder / "server.pem",
        "tls-private-key-file": folder / "server.key",
        "client-ca-file": plane.ca,
        "token-auth-file": folder / "tokens.csv",
        "authorization-mode": "RBAC",
        "service-account-issuer": "test",
        "service-account-key-file": folder / "server.pem",
        "service-account-signing-key-file": folder / "server.key",
        # Both wait for controllers that need a kubelet, or do not run here.
        "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
    }


def _is_ready(plane):
    assert plane.api_server.process.poll() is None, plane.api_server.output[-3000:]
    try:
        return plane.request("GET", "/readyz").is_success
    except httpx.TransportError:
        return False


def _install(plane):
    """Apply the manifests, and wait until the policies and the quota controller are at work."""
    plane.kubectl("create", "--validate=false", "--filename", MANIFESTS)
    token = plane.kubectl("create", "token", "scheduler-svc", "--namespace=scheduler-svc", "--duration=24h")
    plane.tokens[SERVICE] = token.strip()
    quotas, other = "/api/v1/namespaces/scheduler-svc/resourcequotas", {"metadata": {"name": "other"}}
    plane.call("POST", quotas, {"metadata": {"name": "probe"}, "spec": {"hard": {"pods": "0"}}})
    until(lambda: plane.call("GET", f"{quotas}/probe")["status"], START_TIMEOUT_S)
    plane.call("DELETE", f"{quotas}/probe")
    until(lambda: plane.request("POST", quotas, other, user=SERVICE, dryRun="All").status_code == 422)
