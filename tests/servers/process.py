"""Server processes that a test may kill and restart."""

import os
import random
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from tests.waiting import until

START_TIMEOUT_S = 90
# Below the range that the kernel gives to clients, or one could take a killed server's port.
PORTS = range(15_000, 32_000)


def _own_ports():
    """A port looks free until its server has started, so each of pytest's workers has a share of its own."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "0").removeprefix("gw")) % workers
    size = len(PORTS) // workers
    share = PORTS[worker * size :][:size]
    return islice(cycle(share), random.SystemRandom().randrange(size), None)


_ports = _own_ports()


def free_port():
    while True:
        port = next(_ports)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def three_free_ports():
    """The first of three in a row."""
    while True:
        first, *rest = (free_port() for _ in range(3))
        if rest == [first + 1, first + 2]:
            return first


class Node:
    """One server. It is ready once its output holds `ready_text`."""

    def __init__(self, command, *, port, url, folder, ready_text):
        self.port = port
        self.url = url
        self.folder = folder
        self.process = None
        self._command = command
        self._ready_text = ready_text

    @property
    def output(self):
        return (self.folder / "output").read_text(errors="replace")

    def start(self):
        with (self.folder / "output").open("w") as output:
            self.process = subprocess.Popen(self._command, stdout=output, stderr=subprocess.STDOUT)
        until(self._ready, START_TIMEOUT_S)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        """Start again on the same port and data, after a kill if it still runs."""
        self.kill()
        self.start()

    def _ready(self):
        assert self.process.poll() is None, f"{self._command[0]} ended:\n{self.output[-3000:]}"
        return self._ready_text in self.output


@dataclass(frozen=True)
class Servers:
    url: str
    nodes: list[Node]

    @property
    def urls(self):
        return [node.url for node in self.nodes]


@contextmanager
def running(count, make_node):
    """Start `make_node(index, folder)` for each index, and kill them all at the end."""
    with ExitStack() as stack:
        nodes = []
        for index in range(count):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="scheduler-test-"))
            node = make_node(index, Path(folder))
            stack.callback(node.kill)
            node.start()
            nodes.append(node)
        yield nodes
