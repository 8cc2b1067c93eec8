"""Lists this peer's jobs on Nomad, and works out the phase of each."""

import re
from collections.abc import Mapping
from enum import Enum, StrEnum, auto

from msgspec import Struct, field

from scheduler_svc.backends.nomad.client import Down, Nomad
from scheduler_svc.backends.nomad.nodes import DEFAULT_POOL, Node

# The keys of a job's meta.
PEER = "scheduler_peer"
OWNER = "scheduler_owner"  # the id of its provisioner or environment
VERSION = "scheduler_version"
CPU = "scheduler_millicores"
MHZ = "scheduler_mhz"  # what it asks for, if it has a hard limit
DEFINITION = "scheduler_definition"  # on a template job: its environment, as JSON


class JobKind(StrEnum):
    WORKER = "worker"
    TEMPLATE = "template"
    RUNNER = "runner"


class JobPhase(Enum):
    PENDING = auto()
    RUNNING = auto()
    DEAD = auto()  # it ended without being stopped
    STOPPING = auto()
    STOPPED = auto()  # safe to purge; purging earlier would hide tasks that still run


def prefix(peer_id: str) -> str:
    """Peer ids have no dots, so one peer's prefix never matches another peer's jobs."""
    return f"scheduler.{peer_id}."


def job_id(peer_id: str, kind: JobKind, name: str) -> str:
    return f"{prefix(peer_id)}{kind}.{name}"


class Job(Struct, frozen=True, kw_only=True):
    id: str
    kind: JobKind
    name: str  # the end of its id
    owner: str
    version: str
    cpu: int
    mhz: int
    pool: str
    definition: str
    age_rank: int  # lower is older
    phase: JobPhase
    altered: bool  # by somebody else: a worker or runner is registered only once
    allocation: str | None  # the id of its running allocation
    node: Node | None  # where that is
    ports: dict[str, str]
    cause: str  # why it ended

    @property
    def active(self) -> bool:
        return self.phase in (JobPhase.PENDING, JobPhase.RUNNING)

    @property
    def drain_at(self) -> int | None:
        return self.node.drain_at if self.node else None


class Listing(Struct, frozen=True):
    jobs: dict[str, Job]
    ids: frozenset[str]  # includes other people's jobs whose ids have our prefix
    nodes: Mapping[str, Node]

    def of(self, kind: JobKind) -> list[Job]:
        return [job for job in self.jobs.values() if job.kind is kind]


class _Reply(Struct, frozen=True, kw_only=True, rename="pascal"):
    """Nomad sends null for what is empty."""


class _Stub(_Reply, frozen=True):
    id: str = field(name="ID")
    status: str
    stop: bool
    create_index: int
    job_modify_index: int = 0
    node_pool: str = ""
    meta: dict[str, str] | None = None


class _Port(_Reply, frozen=True):
    label: str
    value: int
    host: str = field(name="HostIP", default="")


class _Shared(_Reply, frozen=True):
    ports: list[_Port] | None = None


class _Resources(_Reply, frozen=True):
    shared: _Shared = _Shared()


class _Event(_Reply, frozen=True):
    type: str
    display_message: str = ""


class _TaskState(_Reply, frozen=True):
    events: list[_Event] | None = None


class _Allocation(_Reply, frozen=True):
    id: str = field(name="ID")
    job_id: str = field(name="JobID")
    create_index: int
    client_status: str
    desired_status: str
    node_id: str = field(name="NodeID", default="")
    node_name: str = ""
    allocated_resources: _Resources | None = None
    task_states: dict[str, _TaskState] | None = None


class _Shortage(_Reply, frozen=True):
    dimension_exhausted: dict[str, int] | None = None
    constraint_filtered: dict[str, int] | None = None


class _Evaluation(_Reply, frozen=True):
    failed: dict[str, _Shortage] | None = field(name="FailedTGAllocs", default=None)


async def probe(nomad: Nomad, peer_id: str) -> None:
    await nomad.get("/v1/jobs", list[_Stub], prefix=prefix(peer_id), per_page=1)


async def list_jobs(nomad: Nomad, peer_id: str, nodes: Mapping[str, Node]) -> Listing:
    """A job is ours if both its id and its meta say so. Allocations are read last, so none is missed."""
    start = prefix(peer_id)
    stubs = await nomad.pages("/v1/jobs", list[_Stub], prefix=start, meta=True)
    allocations: dict[str, list[_Allocation]] = {}
    for each in await nomad.pages(
        "/v1/allocations", list[_Allocation], resources=True, filter=f'JobID contains "{start}"'
    ):
        allocations.setdefault(each.job_id, []).append(each)
    ours = re.compile(rf"{re.escape(start)}({'|'.join(JobKind)})\.([\w.-]+)", re.ASCII)
    jobs = {
        stub.id: _job(stub, JobKind(named[1]), named[2], allocations.get(stub.id, []), nodes)
        for stub in stubs
        if (named := ours.fullmatch(stub.id)) and (stub.meta or {}).get(PEER) == peer_id
    }
    return Listing(jobs, frozenset(stub.id for stub in stubs), nodes)


async def why_pending(nomad: Nomad, job: Job) -> str:
    try:
        evaluations = await nomad.get(f"/v1/job/{job.id}/evaluations", list[_Evaluation])
    except Down:
        return job.cause
    causes: set[str] = set()
    for evaluation in evaluations:
        for shortage in (evaluation.failed or {}).values():
            causes |= {f"short of {name}" for name in shortage.dimension_exhausted or {}}
            causes |= {f"ruled out by {name}" for name in shortage.constraint_filtered or {}}
    return f"nodes are {', or '.join(sorted(causes))}" if causes else job.cause


def _job(
    stub: _Stub, kind: JobKind, name: str, allocations: list[_Allocation], nodes: Mapping[str, Node]
) -> Job:
    meta = stub.meta or {}
    alive = [each for each in allocations if each.client_status not in ("complete", "failed", "lost")]
    # Earlier allocations belong to a purged job of the same id.
    own = [each for each in allocations if each.create_index > stub.create_index]
    wanted = [each for each in alive if each.desired_status == "run" and each in own]
    running = next((each for each in wanted if each.client_status == "running"), None)
    if stub.stop:
        phase = JobPhase.STOPPING if alive else JobPhase.STOPPED
    elif running:
        phase = JobPhase.RUNNING
    else:
        phase = JobPhase.DEAD if stub.status == "dead" or (own and not wanted) else JobPhase.PENDING
    return Job(
        id=stub.id,
        kind=kind,
        name=name,
        owner=meta.get(OWNER, ""),
        version=meta.get(VERSION, ""),
        cpu=_number(meta.get(CPU, "")),
        mhz=_number(meta.get(MHZ, "")),
        pool=stub.node_pool or DEFAULT_POOL,
        definition=meta.get(DEFINITION, ""),
        age_rank=stub.create_index,
        phase=phase,
        altered=kind is not JobKind.TEMPLATE and stub.job_modify_index > stub.create_index,
        allocation=running.id if running else None,
        node=_node_of(running, nodes) if running else None,
        ports=_addresses(running) if running else {},
        cause="it was stopped in Nomad" if stub.stop else _last_event(own),
    )


def _node_of(allocation: _Allocation, nodes: Mapping[str, Node]) -> Node:
    return nodes.get(allocation.node_id) or Node(id=allocation.node_id, name=allocation.node_name)


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else 0


def _addresses(allocation: _Allocation) -> dict[str, str]:
    ports = (allocation.allocated_resources or _Resources()).shared.ports or []
    return {p.label: f"[{p.host}]:{p.value}" if ":" in p.host else f"{p.host}:{p.value}" for p in ports}


def _last_event(allocations: list[_Allocation]) -> str:
    if not allocations:
        return "it was never placed"
    last = max(allocations, key=lambda each: each.create_index)
    events = [
        f"{event.type}: {event.display_message[:300]}"
        for task in (last.task_states or {}).values()
        for event in task.events or []
        if event.type != "Not Restarting"
    ]
    return events[-1] if events and last.client_status != "lost" else f"its task is {last.client_status}"
