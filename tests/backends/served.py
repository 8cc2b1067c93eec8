"""A peer on a real port with a cluster in memory, for commands, pages and other programs."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from types import SimpleNamespace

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
    started, done = Future(), Future()

    async def serve():
        async with app.running(chosen) as peer:
            started.set_result((peer, asyncio.get_running_loop()))
            await asyncio.wrap_future(done)

    with lyon.http, ThreadPoolExecutor(1) as thread:
        serving = thread.submit(asyncio.run, serve())
        try:
            peer, loop = next(as_completed([started, serving])).result()
            lyon.cluster = MemoryCluster(SimpleNamespace(peer=peer), NODES)
            lyon.reconcile = lambda: loop.call_soon_threadsafe(peer.backends.reconcilers[0].wake)
            lyon.call("PUT", "/v1/resources/hpc", HPC, expect=201)
            yield lyon
        finally:
            done.set_result(None)
