"""Real `scheduler-svc serve` processes on free loopback ports.

with Processes(tmp_path) as processes:
    lyon = processes.serve("lyon", "--hold-ttl", 5, nats=nats_url, env={"SCHEDULER_HEARTBEAT_S": 1})
    lyon.call("GET", "/v1/peers")
    lyon.restart()
"""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx

from tests.servers.process import START_TIMEOUT_S, free_port
from tests.waiting import until

CHECKOUT = Path(__file__).resolve().parents[1]
CALL_TIMEOUT_S = 30


class Process:
    """One replica of a peer. It keeps its port, store and log when it is started again."""

    def __init__(self, folder, peer_id, flags, env):
        self.peer_id = peer_id
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.flags = ["--peer-id", peer_id, "--port", self.port, *flags]
        self.env = env
        self.http = httpx.Client(base_url=self.url, timeout=CALL_TIMEOUT_S, trust_env=False)
        self.process = None
        self._log = folder / f"{peer_id}-{self.port}.log"

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def launch(self):
        """Start, without waiting."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SCHEDULER_")}
        env = {**inherited, "PYTHONPATH": CHECKOUT, **self.env}
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "scheduler_svc", "serve", *map(str, self.flags)],
                env={name: str(value) for name, value in env.items()},
                cwd=self._log.parent,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def ready(self):
        assert self.process.poll() is None, f"{self.peer_id} ended:\n{self.log[-3000:]}"
        try:
            return self.http.get("/readyz", timeout=2).is_success
        except httpx.TransportError:
            return False

    def start(self):
        self.launch()
        until(self.ready, START_TIMEOUT_S)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        """Start again, after a SIGKILL if it still runs."""
        self.kill()
        self.start()

    def terminate(self):
        """Send SIGTERM, and return the exit code."""
        self.process.terminate()
        return self.process.wait(CALL_TIMEOUT_S)

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def call(self, method, path, body=None, *, expect=200, **options):
        """The JSON of a reply that must have this status."""
        response = self.http.request(method, path, json=body, **options)
        assert response.status_code == expect, response.text
        return response.json() if response.content else None

    def items(self, path, **query):
        """Every page of a list."""
        page = self.call("GET", path, params={"limit": 1000, **query})
        rest = self.items(path, **{**query, "cursor": page["next"]}) if page.get("next") else []
        return page["items"] + rest


class Processes(ExitStack):
    """Kills what it started when its block ends. Logs and default stores lie in `folder`."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.all = []

    def launch(self, peer_id, *flags, store=None, nats=None, env=None):
        """Start a peer without waiting, so that several can start together. Then call `wait`."""
        flags = [*flags, *(["--store", store] if store else []), *(["--nats", nats] if nats else [])]
        process = Process(self.folder, peer_id, flags, dict(env or {}))
        self.callback(process.http.close)
        self.callback(process.kill)
        self.all.append(process)
        process.launch()
        return process

    def wait(self):
        for process in self.all:
            until(process.ready, START_TIMEOUT_S)

    def serve(self, peer_id, *flags, **options):
        """Start a peer, and wait until it is ready."""
        process = self.launch(peer_id, *flags, **options)
        until(process.ready, START_TIMEOUT_S)
        return process
