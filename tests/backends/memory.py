"""A cluster in memory, for what is the same on every cluster. Tests make it refuse, fail and run jobs."""

from msgspec import structs

from scheduler_svc.backends.enforcement.cluster import Busy, Rejected
from scheduler_svc.backends.enforcement.simulated import SimulatedCluster
from scheduler_svc.backends.interface import Down, Facts
from scheduler_svc.model.backend import BackendKind
from tests.backends.rig import Rig


class MemoryCluster(SimulatedCluster):
    def __init__(self, site, nodes):
        super().__init__(nodes)
        self.down = {}
        self.refusing = set()  # nodes
        self.working = set()  # reservations
        self.reachable = True
        self.writes = 0
        self.connect(site)

    def connect(self, site):
        site.peer.backends.enforcers[BackendKind.SLURM].cluster = self

    def places(self):
        return sorted(sorted(each.nodes) for each in self.held.values())

    async def survey(self, wanted, now):
        if not self.reachable:
            raise Down("Slurm does not answer")
        survey = await super().survey(wanted, now)
        return structs.replace(survey, down=dict(self.down), working=frozenset(self.working), facts=Facts())

    async def reserve(self, reservation, now):
        self.writes += 1
        if self.refusing & reservation.nodes.keys():
            raise Rejected("Requested nodes are busy", of_nodes=True)
        for other in self.held.values():
            overlap = other.start < reservation.end and reservation.start < other.end
            if other.name != reservation.name and overlap and other.whole & reservation.whole:
                raise Rejected("Requested reservation overlaps with another", of_nodes=True)
        await super().reserve(reservation, now)

    async def release(self, name):
        self.writes += 1
        await super().release(name)


class _Wired(MemoryCluster):
    def __init__(self, site, wire):
        super().__init__(site, ["n1"])
        self._wire = wire

    async def survey(self, wanted, now):
        self._carry(write=False)
        return await super().survey(wanted, now)

    async def reserve(self, reservation, now):
        self._carry(write=True)
        await super().reserve(reservation, now)

    async def release(self, name):
        self._carry(write=True)
        await super().release(name)

    def _carry(self, *, write):
        if not self._wire.carry(write=write):
            raise Down("Slurm does not answer")


class MemoryRig(Rig):
    """Each peer has a cluster of its own, so only the real back ends put the marks to the test."""

    kind = "slurm"

    def __init__(self, federation, request):
        super().__init__(federation, request)
        self._clusters = {}

    async def start(self, peer_id):
        site = await self.federation.site(peer_id)
        self._clusters[peer_id] = _Wired(site, self.wire)
        grants = {f"peer:{peer_id}": {"users": ["climate"]}}
        await site.offer(instances=["n1"], cpu=8, backend={"kind": "slurm", "grants": grants})
        return site

    async def restart(self, site):
        await site.restart()
        self._clusters[site.id].connect(site)

    def held(self, peer_id):
        return dict(self._clusters[peer_id].held)

    def plant(self):
        self._clusters["lyon"].busy.append(Busy(what="job 17", node="n1", amounts={"cpu": 1000}))

    def foreign(self):
        return list(self._clusters["lyon"].busy)

    def alter(self, name):
        held = self._clusters["lyon"].held
        held[name] = structs.replace(held[name], end=held[name].end + 60)

    def delete(self, name):
        del self._clusters["lyon"].held[name]
