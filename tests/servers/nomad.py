"""A Nomad server and three clients that run `raw_exec` tasks, behind ACLs and mutual TLS."""

import json
import ssl
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

import httpx

from tests.servers.process import START_TIMEOUT_S, Node, free_port
from tests.servers.programs import nomad
from tests.waiting import until

CLIENTS = {"n1": "default", "n2": "default", "g1": "gpu"}  # each with its node pool
FIRST_TASK_PORT = 11_000  # and 1,000 for each client, below those of `free_port`
# What docs/site/nomad.md asks for.
POLICY = """
namespace "%s" { capabilities = ["list-jobs", "read-job", "parse-job", "submit-job"] }
node { policy = "read" }
"""


class Cluster:
    def __init__(self, folder, url):
        self.url = url
        self.ca = folder / "nomad-agent-ca.pem"
        self.cert = folder / "global-cli-nomad.pem"
        self.key = folder / "global-cli-nomad-key.pem"
        trust = ssl.create_default_context(cafile=self.ca)
        trust.load_cert_chain(self.cert, self.key)
        self.http = httpx.Client(base_url=url, verify=trust, timeout=30, trust_env=False)

    def call(self, method, path, body=None, **query):
        response = self.http.request(method, path, json=body, params=query)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def node(self, name):
        return next(node for node in self.call("GET", "/v1/nodes", resources=True) if node["Name"] == name)

    @contextmanager
    def draining(self, name, deadline_s):
        """Without a deadline if that is 0. Afterwards the node takes work again."""
        path = f"/v1/node/{self.node(name)['ID']}"
        self.call("POST", f"{path}/drain", {"DrainSpec": {"Deadline": deadline_s * 10**9}})
        try:
            yield self.call("GET", path)["DrainStrategy"]
        finally:
            self.call("POST", f"{path}/drain", {"DrainSpec": None, "MarkEligible": True})

    @contextmanager
    def namespace(self):
        """One that nothing has used. Its jobs are stopped at the end."""
        space = Namespace(self, f"test-{uuid4().hex[:12]}")
        try:
            yield space
        finally:
            for job in space.jobs():
                space.call("DELETE", f"/v1/job/{job}")


class Namespace:
    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name
        cluster.call("POST", "/v1/namespace", {"Name": name})
        cluster.call("POST", f"/v1/acl/policy/{name}", {"Name": name, "Rules": POLICY % name})
        token = cluster.call("POST", "/v1/acl/token", {"Type": "client", "Policies": [name]})
        self.settings = {
            "nomad": cluster.url,
            "nomad_namespace": name,
            "nomad_token": token["SecretID"],
            "nomad_ca": str(cluster.ca),
            "nomad_cert": str(cluster.cert),
            "nomad_key": str(cluster.key),
        }

    def call(self, method, path, body=None, **query):
        return self.cluster.call(method, path, body, namespace=self.name, **query)

    def jobs(self):
        return {job["ID"]: job for job in self.call("GET", "/v1/jobs", meta=True)}

    def allocations(self, *statuses):
        return [each for each in self.call("GET", "/v1/allocations") if each["ClientStatus"] in statuses]


@contextmanager
def nomad_cluster():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="scheduler-test-")))
        stack.callback(_unmount, folder)
        for what in (["ca", "create"], *(["cert", "create", f"-{r}"] for r in ("server", "client", "cli"))):
            subprocess.run([nomad(), "tls", *what], cwd=folder, check=True, capture_output=True)

        def start(name, role, settings):
            agent = _agent(folder, name, role, settings)
            stack.callback(agent.kill)
            agent.start()
            return agent

        rpc = free_port()
        server = start("server", "server", _server(rpc))
        cluster = Cluster(folder, server.url)
        stack.callback(cluster.http.close)
        # A task that is placed before the server has a signing key fails.
        until(lambda: '"kid"' in cluster.http.get("/.well-known/jwks.json").text, START_TIMEOUT_S)
        cluster.http.headers["X-Nomad-Token"] = cluster.call("POST", "/v1/acl/bootstrap")["SecretID"]
        for index, name in enumerate(CLIENTS):
            start(name, "client", _client(index, rpc, CLIENTS[name]))
        until(lambda: _ready_clients(cluster) == len(CLIENTS), START_TIMEOUT_S)
        # Tasks would outlive the agents.
        stack.callback(until, lambda: not _live_allocations(cluster), START_TIMEOUT_S)
        yield cluster


def _agent(folder, name, role, settings):
    home = folder / name
    home.mkdir()
    ports = {"http": free_port(), "rpc": free_port(), "serf": free_port()} | settings.pop("ports", {})
    config = {
        "name": name,
        "datacenter": "dc1",
        "data_dir": str(home / "data"),
        "log_level": "WARN",
        "bind_addr": "127.0.0.1",
        "advertise": dict.fromkeys(ports, "127.0.0.1"),
        "ports": ports,
        "acl": {"enabled": True},
        "tls": {
            "http": True,
            "verify_https_client": True,
            "ca_file": str(folder / "nomad-agent-ca.pem"),
            "cert_file": str(folder / f"global-{role}-nomad.pem"),
            "key_file": str(folder / f"global-{role}-nomad-key.pem"),
        },
        # Left alone, an agent calls out for updates and looks for Consul and Vault. One of its Consul
        # checks has no switch, so it is given a socket that does not exist.
        "disable_update_check": True,
        "disable_anonymous_signature": True,
        "consul": {
            "address": f"unix://{home}/no-consul.sock",
            "auto_advertise": False,
            "client_auto_join": False,
            "server_auto_join": False,
        },
        "vault": {"enabled": False},
        **settings,
    }
    (home / "agent.hcl").write_text(_hcl(config))
    command = [nomad(), "agent", "-config", home / "agent.hcl"]
    url = f"https://127.0.0.1:{ports['http']}"
    return Node(command, port=ports["http"], url=url, folder=home, ready_text="Nomad agent started")


def _server(rpc):
    return {"ports": {"rpc": rpc}, "server": {"enabled": True, "bootstrap_expect": 1}}


def _client(index, rpc, pool):
    return {
        "client": {
            "enabled": True,
            "servers": [f"127.0.0.1:{rpc}"],
            "node_pool": pool,
            "network_interface": "lo",
            "cpu_disable_dmidecode": True,
            "cpu_total_compute": 4000,
            "memory_total_mb": 2048,
            "min_dynamic_port": FIRST_TASK_PORT + 1000 * index,
            "max_dynamic_port": FIRST_TASK_PORT + 1000 * index + 999,
            "options": {
                # The cloud fingerprints would probe metadata addresses.
                '"fingerprint.denylist"': "env_aws,env_gce,env_azure,env_digitalocean,consul,vault",
                '"driver.allowlist"': "raw_exec",
            },
        },
        'plugin "raw_exec"': {"config": {"enabled": True}},
        "telemetry": {"publish_allocation_metrics": True},
    }


def _hcl(block):
    return "".join(
        f"{name} {{\n{_hcl(value)}}}\n" if isinstance(value, dict) else f"{name} = {json.dumps(value)}\n"
        for name, value in block.items()
    )


def _ready_clients(cluster):
    nodes = cluster.call("GET", "/v1/nodes")
    return sum(node["Status"] == "ready" and "raw_exec" in (node["Drivers"] or {}) for node in nodes)


def _live_allocations(cluster):
    listed = cluster.call("GET", "/v1/allocations", namespace="*", task_states=False)
    return [each["JobID"] for each in listed if each["ClientStatus"] in ("pending", "running")]


def _unmount(folder):
    """As root, a client mounts each task's secrets, and leaves them until it collects the allocation."""
    mounts = Path("/proc/mounts")
    places = [line.split()[1] for line in mounts.read_text().splitlines()] if mounts.exists() else []
    if ours := [place for place in places if Path(place).is_relative_to(folder.resolve())]:
        subprocess.run(["umount", *reversed(ours)], check=True)
