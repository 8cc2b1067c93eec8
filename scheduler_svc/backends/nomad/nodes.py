"""Nomad's nodes: their pools, speeds and drains, and the live load of the instances that name one."""

import contextlib
import math
from datetime import datetime

import structlog
from msgspec import Struct, field

from scheduler_svc.backends.nomad.client import Down, Nomad, for_each
from scheduler_svc.federation.loads import Loads
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.errors import Invalid, NotFound
from scheduler_svc.model.quantities import Quantities
from scheduler_svc.model.runtime import NomadState
from scheduler_svc.model.time import FOREVER, Clock

READ_EVERY_S = 4  # so each regular round reads the nodes, and the quick ones between do not
DEFAULT_POOL = "default"

log = structlog.get_logger()


class Node(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    pool: str = DEFAULT_POOL
    version: str = ""
    core_mhz: int = 0  # what Nomad counts for one of its cores
    drain_at: int | None = None  # while it drains: when the jobs that are left are killed. May be FOREVER


class _Cpu(Struct, frozen=True, rename="pascal"):
    cpu_shares: int = 0
    total_cpu_cores: int = 0


class _Resources(Struct, frozen=True, rename="pascal"):
    cpu: _Cpu = _Cpu()


class _Node(Struct, frozen=True, kw_only=True, rename="pascal"):
    id: str = field(name="ID")
    name: str
    status: str
    version: str = ""
    node_pool: str = ""
    drain: bool = False
    node_resources: _Resources | None = None


class _Drain(Struct, frozen=True, rename="pascal"):
    started_at: datetime
    deadline: int  # a length of time: 0 means no deadline, and a negative one means at once
    force_deadline: datetime | None = None

    def kills_at(self) -> int:
        if not self.deadline:
            return FOREVER
        return int(max(self.started_at, self.force_deadline or self.started_at).timestamp())


class _Detail(Struct, frozen=True, rename="pascal"):
    drain_strategy: _Drain | None = None


class _Core(Struct, frozen=True, rename="pascal"):
    total_percent: float


class _Memory(Struct, frozen=True, rename="pascal"):
    used: int


class _Stats(Struct, frozen=True, kw_only=True, rename="pascal"):
    cores: list[_Core] = field(name="CPU")
    memory: _Memory


class Inventory:
    def __init__(self, nomad: Nomad, clock: Clock) -> None:
        self.nodes: dict[str, Node] = {}  # by id
        self.forbidden = False  # whether the token may not read nodes. Jobs can be run all the same
        self._nomad = nomad
        self._clock = clock
        self._stale_at = -math.inf

    async def refresh(self) -> None:
        if self._clock() < self._stale_at:
            return
        try:
            listed = await self._nomad.pages("/v1/nodes", list[_Node], resources=True)
        except Down as down:
            if down.state is not NomadState.FORBIDDEN:
                raise
            self.nodes, self.forbidden = {}, True
        else:
            deadlines = await self._deadlines([each.id for each in listed if each.drain])
            self.nodes = {each.id: _node(each, deadlines.get(each.id)) for each in listed}
            self.forbidden = False
        self._stale_at = self._clock() + READ_EVERY_S

    async def _deadlines(self, draining: list[str]) -> dict[str, int]:
        found = {}

        async def read(node_id: str) -> None:
            if drain := (await self._nomad.get(f"/v1/node/{node_id}", _Detail)).drain_strategy:
                found[node_id] = drain.kills_at()

        await for_each(draining, read)
        return found


def _node(listed: _Node, drain_at: int | None) -> Node:
    cpu = (listed.node_resources or _Resources()).cpu
    return Node(
        id=listed.id,
        name=listed.name,
        pool=listed.node_pool or DEFAULT_POOL,
        version=listed.version,
        core_mhz=cpu.cpu_shares // cpu.total_cpu_cores if cpu.total_cpu_cores else 0,
        drain_at=drain_at,
    )


class LiveLoad:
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
