"""`python -m tests.backends.nomad.claim_time`: a caller's wait for a warm runner, and for a cold one.

Cold is from raising an empty pool's size until a claim succeeds. The task is `sleep` under `raw_exec`, so
nothing is pulled or started up. It includes up to 250 ms for the service to notice that the task runs.
"""

import statistics
import tempfile
import time
from pathlib import Path

from tests.backends.nomad.builders import PATIENCE_S, environment
from tests.processes import Processes
from tests.servers.nomad import nomad_cluster
from tests.waiting import until

ROUNDS = 30
PYTHON = "/v1/environments/python"


def warm(peer):
    until(lambda: peer.call("GET", PYTHON)["idle_runners"], PATIENCE_S)
    began = time.perf_counter()
    peer.call("POST", "/v1/runners", {"environment": "python"}, expect=201)
    return time.perf_counter() - began


def cold(peer):
    """From asking for one runner in an empty pool to the first claim that succeeds."""
    began = time.perf_counter()
    peer.call("PUT", PYTHON, environment(1))
    until(lambda: peer.http.post("/v1/runners", json={"environment": "python"}).is_success, PATIENCE_S)
    return time.perf_counter() - began


def measure(peer, nomad):
    times = {cold: [], warm: []}
    peer.call("PUT", PYTHON, environment(0), expect=201)
    for _ in range(ROUNDS):
        until(lambda: len(nomad.jobs()) == 1, PATIENCE_S)
        for way, taken in times.items():
            taken.append(1000 * way(peer))
        until(lambda: peer.call("GET", PYTHON)["idle_runners"], PATIENCE_S)
        peer.call("PUT", PYTHON, environment(0))
        for runner in peer.items("/v1/runners"):
            peer.call("DELETE", f"/v1/runners/{runner['id']}", expect=204)
    return times


def main():
    with (
        nomad_cluster() as cluster,
        cluster.namespace() as nomad,
        tempfile.TemporaryDirectory() as folder,
        Processes(Path(folder)) as processes,
    ):
        env = {f"SCHEDULER_{name.upper()}": value for name, value in nomad.settings.items()}
        for way, taken in measure(processes.serve("lyon", env=env), nomad).items():
            spread = f"from {min(taken):.1f} to {max(taken):.1f}"
            print(f"{way.__name__}: median {statistics.median(taken):.1f} ms, {spread}")


if __name__ == "__main__":
    main()
