"""A cluster in memory, for the demo. It takes every reservation, and runs the jobs that are put in `busy`."""

from collections.abc import Iterable, Mapping

from scheduler_svc.backends.enforcement.cluster import Busy, Reservation, Survey
from scheduler_svc.backends.interface import Facts
from scheduler_svc.model.quantities import Amounts


class SimulatedCluster:
    def __init__(self, nodes: Iterable[str]) -> None:
        self.nodes: dict[str, Amounts] = {name: {} for name in nodes}
        self.busy: list[Busy] = []
        self.held: dict[str, Reservation] = {}

    def access(self, reservation: Reservation) -> dict[str, str]:
        return {"slurm_reservation": reservation.name}

    async def survey(self, wanted: Mapping[str, Reservation], now: int) -> Survey:
        held = {name: None if wanted.get(name) == each else "changed" for name, each in self.held.items()}
        return Survey(nodes=dict(self.nodes), busy=list(self.busy), held=held, facts=Facts("simulated"))

    async def reserve(self, reservation: Reservation, now: int) -> None:
        self.held[reservation.name] = reservation

    async def release(self, name: str) -> None:
        del self.held[name]

    async def close(self) -> None:
        pass
