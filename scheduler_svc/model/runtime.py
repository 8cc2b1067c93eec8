"""Provisioners, environments and runners, as callers see them."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Input, Message, view_of
from scheduler_svc.model.names import Id, Label, OwnResource
from scheduler_svc.model.quantities import Quantity
from scheduler_svc.model.time import Seconds

MOST_JOBS = 5_000  # of one provisioner or pool
INACTIVITY_S = 600
DRAIN_AT = "drain_at"  # in the `access` of a booking whose runner Nomad is going to end

Config = dict[str, Any]
Port = Annotated[int, Meta(ge=1, le=65535)]


def new_drains(
    before: Mapping[int, Mapping[str, str]], after: Mapping[int, Mapping[str, str]]
) -> dict[str, list[int]]:
    """Compares the runners' access, by booking number. Returns each new drain's reason, with its bookings."""
    found: dict[str, list[int]] = {}
    for number, access in after.items():
        new = access.items() - before.get(number, {}).items()
        if time := min((text for key, text in new if key.rpartition(".")[2] == DRAIN_AT), default=None):
            found.setdefault(drain_reason(time), []).append(number)
    return found


def drain_reason(time: str) -> str:
    return f"Nomad is draining the runner's node, and will end the runner at {time}"


class NomadState(StrEnum):
    """How the answering replica's last exchange with Nomad went.

    `forbidden` means that the token may not list jobs. A forbidden submit shows in `last_failure`.
    """

    UNKNOWN = "unknown"
    OK = "ok"
    UNREACHABLE = "unreachable"
    NO_LEADER = "no_leader"
    FORBIDDEN = "forbidden"


class Provisioner(Input, frozen=True, kw_only=True):
    """Without `target_cores`, it follows the confirmed bookings on `resource`, `lead_s` ahead.

    The target is the peak of confirmed `cpu` in that time, rounded up to whole jobs. Jobs never add up to
    more than `max_cores` or `max_jobs`, counting those being stopped. Scaling down stops pending jobs first,
    and then the newest. Cores may be fractional, and `memory_per_job` is at least `10Mi`.

    `driver` and `config` are those of a Nomad task, which gets `WORKER_CORES`, `WORKER_MEMORY` in bytes, and
    `ORCHESTRATOR_URL`. For Dask, `args` might be `["worker", "${ORCHESTRATOR_URL}"]`. A container is held to
    its cores only if `config` has `cpu_hard_limit`. `node_pool` defaults to the pool that the resource's
    nodes share, or else `default`. Changing any of these, or a job's size, replaces all the jobs.

    With `stop_on_exit`, the jobs stop when the leading replica shuts down, and the next leader starts new
    ones.
    """

    resource: OwnResource | None = None
    driver: Id
    config: Config
    node_pool: Id | None = None
    cores_per_job: Quantity
    memory_per_job: Quantity
    max_cores: Quantity
    max_jobs: Annotated[int, Meta(ge=0, le=MOST_JOBS)]
    lead_s: Seconds = 0
    target_cores: Quantity | None = None
    orchestrator_url: Label | None = None
    stop_on_exit: bool = False


class ProvisionerStats(Message, frozen=True, kw_only=True):
    """Active jobs are pending or running, and `estimated_cores` is their sum."""

    target_cores: float
    estimated_cores: float
    active_jobs: int
    running_jobs: int
    nomad: NomadState
    last_failure: str | None = None


@view_of(Provisioner)
class ProvisionerView(Message, frozen=True, kw_only=True):
    """Only admins get `driver`, `config`, `orchestrator_url` and `stats.last_failure`."""

    id: str
    resource: str | None = None
    driver: str | None = None
    config: Config | None = None
    node_pool: str | None = None
    cores_per_job: float
    memory_per_job: int
    max_cores: float
    max_jobs: int
    lead_s: int
    target_cores: float | None = None
    orchestrator_url: str | None = None
    stop_on_exit: bool
    stats: ProvisionerStats
    etag: str | None = None


class Environment(Input, frozen=True, kw_only=True):
    """`cpu` and `memory` are for each runner. A container has no network unless it asks, or exposes ports.

    Other drivers keep the host's network, and `raw_exec` does not hold a task to its `cpu`. A container
    listens on an exposed port itself, and any other task on `NOMAD_PORT_<port>`. `node_pool` defaults to the
    template's pool, or else `default`.

    `prewarming_pool_size` includes runners that are still starting, and changing only that replaces none. A
    runner is idle once its task has started, which may be before it listens.
    """

    driver: Id
    config: Config = {}
    image: Label | None = None
    node_pool: Id | None = None
    cpu: Quantity
    memory: Quantity
    network_access: bool | None = None
    exposed_ports: Annotated[list[Port], Meta(max_length=32)] = []
    prewarming_pool_size: Annotated[int, Meta(ge=0, le=MOST_JOBS)] = 0


@view_of(Environment)
class EnvironmentView(Message, frozen=True, kw_only=True):
    """Only admins get `driver`, `config` and `last_failure`."""

    id: str
    driver: str | None = None
    config: Config | None = None
    image: str | None = None
    node_pool: str | None = None
    cpu: float
    memory: int
    network_access: bool
    exposed_ports: list[int]
    prewarming_pool_size: int
    idle_runners: int
    starting_runners: int
    used_runners: int
    nomad: NomadState
    last_failure: str | None = None
    warnings: list[str] = []
    etag: str | None = None


class Claim(Input, frozen=True, kw_only=True):
    """The runner is destroyed once `inactivity_timeout_s` passes with no keep-alive.

    If an instance names the runner's node, the claim takes the environment's `cpu` and `memory` there until
    `expires_at`. Nothing preempts it, and it counts against `max_concurrent` and `max_duration_s`. If no idle
    runner has room for the whole timeout, the refusal gives the longest that would fit. A keep-alive reaches
    only as far as there is room, so read `expires_at` in its reply.

    A runner that died in the last 5 s can still be claimed.
    """

    environment: Id
    inactivity_timeout_s: Annotated[int, Meta(ge=1, le=limits.DURATION_S)] = INACTIVITY_S


class RunnerView(Message, frozen=True, kw_only=True):
    """`ports` has an address for each exposed port. A booking's runner has no timeout.

    While its node is being drained, `drain_at` is when Nomad will end it.
    """

    id: str
    environment: str
    ports: dict[str, str]
    project: str | None = None
    scheduling_id: str | None = None
    inactivity_timeout_s: int | None = None
    expires_at: datetime | None = None
    drain_at: datetime | None = None
