"""Three peers, one of them with two replicas, on three MongoDB nodes and three NATS nodes."""

from contextlib import contextmanager

from tests.faults.audit import Seen
from tests.processes import Processes
from tests.servers import mongo_replica_set, nats_cluster

REPLICAS = ("lyon", "lyon", "nice", "paris")
CAPACITY = {f"{peer_id}/gpu": 4 for peer_id in REPLICAS}
HOLD_TTL_S = 8


class Cluster:
    def __init__(self, mongo, nats, processes):
        self.mongo, self.nats, self.processes = mongo, nats, processes.all
        self.peers = {peer_id: [] for peer_id in REPLICAS}
        stores = {peer_id: mongo.fresh_url() for peer_id in self.peers}
        for peer_id in REPLICAS:
            process = processes.launch(
                peer_id, "--hold-ttl", HOLD_TTL_S, store=stores[peer_id], nats=nats.url
            )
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
    with mongo_replica_set(3) as mongo, nats_cluster(3) as nats, Processes(folder) as processes:
        yield Cluster(mongo, nats, processes)
