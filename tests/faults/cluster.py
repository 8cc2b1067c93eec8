"""Three peers: two on three MongoDB nodes, one of them with two replicas, and one on SQLite.

They reach each of three NATS nodes through a proxy.
"""

from contextlib import ExitStack, contextmanager
from uuid import uuid4

from tests.faults.audit import Seen
from tests.processes import Processes
from tests.servers import mongo_replica_set, nats_cluster
from tests.servers.proxy import Proxy

REPLICAS = ("lyon", "lyon", "nice", "paris")
CAPACITY = {f"{peer_id}/gpu": 4 for peer_id in REPLICAS}
HOLD_TTL_S = 8
ON_SQLITE = "nice"


class Cluster:
    def __init__(self, mongo, nats, proxies, processes):
        self.mongo, self.nats, self.proxies, self.processes = mongo, nats, proxies, processes.all
        self.peers = {peer_id: [] for peer_id in REPLICAS}
        stores = {peer_id: mongo.fresh_url() for peer_id in self.peers}
        stores[ON_SQLITE] = f"sqlite:{processes.folder}/{uuid4().hex}.db"
        urls = ",".join(f"nats://127.0.0.1:{proxy.port}" for proxy in proxies)
        for peer_id in REPLICAS:
            process = processes.launch(peer_id, "--hold-ttl", HOLD_TTL_S, store=stores[peer_id], nats=urls)
            self.peers[peer_id].append(process)
        processes.wait()
        for peer_id, (process, *_) in self.peers.items():
            resource = {"instances": [{"id": "a", "capacity": {"gpu": CAPACITY[f"{peer_id}/gpu"]}}]}
            process.call("PUT", "/v1/resources/gpu", resource, expect=201)

    def look(self):
        asked = [replicas[-1] for replicas in self.peers.values()]
        return Seen(
            capacity=CAPACITY,
            schedulings=[each for process in asked for each in process.items("/v1/schedulings")],
            bookings=[each for process in asked for each in process.items("/v1/bookings")],
        )

    def stale_caches(self):
        """A line for each cached planner that is not fresh, or differs from its owner's."""
        for peer_id, (owner, *_) in self.peers.items():
            truth = _planner(owner, peer_id)
            for process in self.processes:
                if _planner(process, peer_id) != truth:
                    yield f"{process.peer_id} at {process.url} has a wrong planner of {peer_id}"


def _planner(process, peer_id):
    planner = process.call("GET", f"/v1/planners/{peer_id}")
    return planner["fresh"], planner["resources"], {each["id"]: each for each in planner["bookings"]}


@contextmanager
def running_cluster(folder):
    proxies = []

    def behind_a_proxy(port):
        proxies.append(stack.enter_context(Proxy(port)))
        return proxies[-1].port

    with (
        ExitStack() as stack,
        mongo_replica_set(3) as mongo,
        nats_cluster(3, advertise=behind_a_proxy) as nats,
        Processes(folder) as processes,
    ):
        yield Cluster(mongo, nats, proxies, processes)
