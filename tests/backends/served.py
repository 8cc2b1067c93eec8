"""A peer on a real port with a cluster in memory, for commands, pages and other programs."""

from contextlib import contextmanager
from types import SimpleNamespace

from anyio.from_thread import start_blocking_portal

from scheduler_svc import app
from scheduler_svc.settings import Settings
from tests.backends.memory import MemoryCluster
from tests.processes import Process

NODES = ("n1", "n2")
GRANTS = {"peers": {"users": ["guest"]}, "peer:lyon": {"accounts": ["climate"]}}
HPC = {
    "backend": {"kind": "slurm", "grants": GRANTS},
    "instances": [{"id": name, "capacity": {"cpu": 8, "memory": "16Gi", "gpu": 4}} for name in NODES],
}


@contextmanager
def served_cluster(folder, **settings):
    """`lyon`, which offers `hpc`. After changing its `cluster`, call `reconcile`."""
    lyon = Process(folder, "lyon", [], {})
    chosen = Settings(peer_id="lyon", port=lyon.port, store="sqlite::memory:", **settings)
    with (
        lyon.http,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(app.running(chosen)) as peer,
    ):
        lyon.cluster = MemoryCluster(SimpleNamespace(peer=peer), NODES)
        lyon.reconcile = lambda: portal.call(peer.backends.reconcilers[0].wake)
        lyon.call("PUT", "/v1/resources/hpc", HPC, expect=201)
        yield lyon
