"""The faults. Each is undone before the next of its series, but the two series overlap."""

import resource
import time
from itertools import cycle

from tests.faults.cluster import ON_SQLITE
from tests.servers.process import START_TIMEOUT_S
from tests.waiting import until

LONGEST_PAUSE_S = 15  # longer than a hold, and than a coordinator has for a decision
STARTS = 10
CAN_FILL_DISK = hasattr(resource, "prlimit")  # only Linux has it


class Mishaps:
    def __init__(self, cluster, seconds, random, stop):
        self.done = []
        self._cluster = cluster
        self._random = random
        self._stop = stop
        self._pause_s = min(LONGEST_PAUSE_S, seconds / 4)
        self._end = time.monotonic() + seconds
        self._nats_nodes = cycle(cluster.nats.nodes)

    def strike_peers(self):
        """Every peer is both a coordinator and an owner."""
        self._repeat([self._kill_replica, self._kill_peer, self._pause, *[self._fill_disk] * CAN_FILL_DISK])

    def strike_servers(self):
        self._repeat([self._kill_nats_node, self._kill_primary, self._cut_network], calm_s=5)

    def _repeat(self, faults, calm_s=2):
        """Each fault at least once, and then until the time is up."""
        for count, fault in enumerate(cycle(self._random.sample(faults, len(faults)))):
            if count >= len(faults) and time.monotonic() > self._end:
                return
            if self._stop.wait(calm_s * self._random.uniform(0.5, 1.5)):
                return
            self.done.append(fault())

    def _kill_replica(self):
        self._kill(self._random.choice(self._cluster.peers["lyon"]))
        return "SIGKILL of one of two replicas"

    def _kill_peer(self):
        self._kill(*self._random.choice(list(self._cluster.peers.values())))
        return "SIGKILL of a whole peer"

    def _kill(self, *processes):
        for process in processes:
            assert process.process.poll() is None, (
                f"{process.peer_id} ended by itself:\n{process.log[-3000:]}"
            )
            process.kill()
        self._stop.wait(self._random.uniform(0, 2))
        for process in processes:
            process.launch()
        for process in processes:
            _supervise(process)

    def _pause(self):
        process = self._random.choice(self._cluster.processes)
        process.pause()
        self._stop.wait(self._pause_s * self._random.uniform(0.4, 1))
        process.resume()
        return "SIGSTOP of a process"

    def _fill_disk(self):
        """The kernel refuses the process every write to a file: to its store, and to its log."""
        (process,) = self._cluster.peers[ON_SQLITE]
        pid = process.process.pid
        limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        until(lambda: "cannot be written" in process.http.get("/readyz").text, START_TIMEOUT_S)
        self._stop.wait(self._pause_s * self._random.uniform(0.4, 1))
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
        return "full disk"

    def _cut_network(self):
        """Between the peers and some or all NATS nodes. The connections that were open stay dead."""
        proxies = self._random.sample(self._cluster.proxies, self._random.randint(2, 3))
        for proxy in proxies:
            proxy.swallow()
        self._stop.wait(self._pause_s * self._random.uniform(0.4, 1))
        for proxy in proxies:
            proxy.mend()
        return "cut network"

    def _kill_primary(self):
        node = self._cluster.mongo.primary()
        node.kill()
        self._cluster.mongo.primary()
        node.start()
        return "SIGKILL of the MongoDB primary"

    def _kill_nats_node(self):
        node = next(self._nats_nodes)
        node.kill()
        self._stop.wait(self._random.uniform(1, 3))
        node.start()
        return "SIGKILL of a NATS node"


def _supervise(process):
    """A peer refuses to start without a MongoDB primary or NATS, and its supervisor tries again."""
    for _ in range(STARTS):
        try:
            return until(process.ready, START_TIMEOUT_S)
        except AssertionError:
            refused = process.process.poll() is not None
            if not (refused and any(cause in process.log.splitlines()[-1] for cause in ("store", "NATS"))):
                raise
        process.launch()
    raise AssertionError(f"{process.peer_id} refused {STARTS} times to start:\n{process.log[-3000:]}")
