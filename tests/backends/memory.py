"""A cluster in memory, for what is the same on every cluster. Tests make it refuse, fail and run jobs."""

from scheduler_svc.backends.enforcement.cluster import Rejected, Survey
from scheduler_svc.backends.interface import Down
from scheduler_svc.model.backend import BackendKind


class MemoryCluster:
    def __init__(self, site, nodes):
        self.nodes = {name: {} for name in nodes}
        self.down, self.busy, self.held = {}, [], {}
        self.refusing = set()  # nodes
        self.reachable = True
        self.writes = 0
        self.connect(site)

    def connect(self, site):
        site.peer.backends.enforcers[BackendKind.SLURM].cluster = self

    def places(self):
        return sorted(sorted(each.nodes) for each in self.held.values())

    def access(self, reservation):
        return {"slurm_reservation": reservation.name}

    async def survey(self, wanted, now):
        if not self.reachable:
            raise Down("Slurm does not answer")
        held = {name: None if wanted.get(name) == each else "changed" for name, each in self.held.items()}
        return Survey(nodes=dict(self.nodes), down=dict(self.down), busy=list(self.busy), held=held)

    async def reserve(self, reservation, now):
        self.writes += 1
        if self.refusing & reservation.nodes.keys():
            raise Rejected("Requested nodes are busy", of_nodes=True)
        for other in self.held.values():
            overlap = other.start < reservation.end and reservation.start < other.end
            if other.name != reservation.name and overlap and other.whole & reservation.whole:
                raise Rejected("Requested reservation overlaps with another", of_nodes=True)
        self.held[reservation.name] = reservation

    async def release(self, name):
        self.writes += 1
        del self.held[name]

    async def close(self):
        pass
