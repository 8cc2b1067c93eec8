"""The live load of the instances that name a Nomad node."""

import contextlib
import math

import structlog
from msgspec import Struct, field

from scheduler_svc.backends.nomad.client import Down, Nomad, for_each
from scheduler_svc.federation.loads import Loads
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.errors import Invalid, NotFound
from scheduler_svc.model.quantities import Quantities

log = structlog.get_logger()


class _Node(Struct, frozen=True, kw_only=True, rename="pascal"):
    id: str = field(name="ID")
    name: str
    status: str


class _Core(Struct, frozen=True, rename="pascal"):
    total_percent: float


class _Memory(Struct, frozen=True, rename="pascal"):
    used: int


class _Stats(Struct, frozen=True, kw_only=True, rename="pascal"):
    cores: list[_Core] = field(name="CPU")
    memory: _Memory


class Nodes:
    def __init__(self, ledger: Ledger, lease: Lease, loads: Loads, nomad: Nomad) -> None:
        self._ledger = ledger
        self._lease = lease
        self._loads = loads
        self._nomad = nomad
        self._silent: set[str] = set()

    async def poll(self) -> None:
        """Store each node's load. A node that does not answer is skipped, and its last value goes stale."""
        resources = self._ledger.state.resources
        named = {key: each.nodes for key, each in resources.items() if each.nodes and not each.backend}
        if not named or not self._lease.held:
            return
        wanted = {node for nodes in named.values() for node in nodes.values()}
        measured: dict[str, Quantities] = {}
        with contextlib.suppress(Down):
            await self._measure(wanted, measured)
        if newly_silent := wanted - measured.keys() - self._silent:
            log.warning("Nomad gives no load for some nodes", nodes=sorted(newly_silent)[:20])
        self._silent = wanted - measured.keys()
        for resource_id, nodes in named.items():
            if load := {instance: measured[node] for instance, node in nodes.items() if node in measured}:
                with contextlib.suppress(NotFound, Invalid):  # the resource has changed meanwhile
                    await self._loads.put(resource_id, load)

    async def _measure(self, wanted: set[str], measured: dict[str, Quantities]) -> None:
        ready = [node for node in await self._nomad.pages("/v1/nodes", list[_Node]) if node.status == "ready"]
        ids = {node.name: node.id for node in ready} | {node.id: node.id for node in ready}

        async def measure(node: str) -> None:
            with contextlib.suppress(Down):
                stats = await self._nomad.get("/v1/client/stats", _Stats, node_id=ids[node])
                busy = math.fsum(core.total_percent for core in stats.cores) / 100
                if stats.cores and busy >= 0 and stats.memory.used >= 0:
                    measured[node] = {"cpu": busy, "memory": stats.memory.used}

        await for_each(wanted & ids.keys(), measure)
