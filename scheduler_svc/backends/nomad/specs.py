"""The jobs that should run on Nomad: their specs, the template for runners, and a round's plan.

Nomad interpolates a job's fields, so they hold only ids and what an admin has set.
"""

import json
from collections.abc import Iterable
from copy import deepcopy
from hashlib import blake2b
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from scheduler_svc.backends.nomad import jobs
from scheduler_svc.backends.nomad.client import Json, Nomad, Rejected
from scheduler_svc.backends.nomad.jobs import Job, JobKind
from scheduler_svc.backends.nomad.nodes import DEFAULT_POOL, Node
from scheduler_svc.ledger.records.nomad import JobDefinition, StoredEnvironment
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Misconfigured, Refused
from scheduler_svc.model.quantities import to_number
from scheduler_svc.settings import Settings

CONTAINER_DRIVERS = ("docker", "podman")
MIB = 1024 * 1024

# Nomad must not restart or reschedule a job: the reconciler replaces it, with back-off.
_NO_RESTART = {"Attempts": 0, "Mode": "fail"}
_NO_RESCHEDULE = {"Attempts": 0, "Unlimited": False}
_WORKER: Json = {"Datacenters": ["*"], "TaskGroups": [{"Name": "worker", "Tasks": [{"Name": "worker"}]}]}

DEFAULT_TEMPLATE = Path(__file__).with_name("runner.hcl")
BookingKey = tuple[str, int]  # a key of the ledger's `owned` table, and a booking's number


class Spec(Struct, frozen=True):
    """What the jobs of one provisioner or environment have in common."""

    peer_id: str
    kind: JobKind
    owner: str
    version: str
    body: Json
    cpu: int
    hard_limit: bool  # a task gets no more than the share of its node's MHz that it asks for

    def for_nodes(self, nodes: Iterable[Node], pool: str | None = None) -> "Spec":
        """In `pool`, unless it names its own, and with whole cores on the fastest node that it can land on.

        The version stays the same, so that a node that joins does not replace the jobs on all others.
        """
        body = deepcopy(self.body)
        if pool := body.get("NodePool") or pool:
            body["NodePool"] = pool
        if self.hard_limit:
            speeds = (node.core_mhz for node in nodes if (pool or DEFAULT_POOL) in (node.pool, "all"))
            resources = (main_task(body["TaskGroups"][0]) or {})["Resources"]
            resources["CPU"] = max(resources["CPU"], _mhz(self.cpu, max(speeds, default=0)))
            body["Meta"][jobs.MHZ] = str(resources["CPU"])
        return structs.replace(self, body=body)

    def accepts(self, job: Job) -> bool:
        """Whether the job may stay, if nobody has taken it. Nomad itself moves no batch job in a drain."""
        in_pool = job.pool == (self.body.get("NodePool") or job.pool)
        throttled = self.hard_limit and job.node and job.mhz < _mhz(self.cpu, job.node.core_mhz)
        as_defined = job.version == self.version and not job.altered
        return as_defined and in_pool and not throttled and job.drain_at is None

    def job(self, name: str) -> Json:
        """The same name always gives the same job, so a submit is safe to repeat."""
        return self._named(self.kind, name, {})

    def template(self, environment: StoredEnvironment) -> Json:
        """A job that only stores the environment. It is parameterized, so Nomad never runs it."""
        meta = {jobs.DEFINITION: definition(environment)}
        return self._named(JobKind.TEMPLATE, self.owner, meta) | {
            "ParameterizedJob": {"Payload": "forbidden"}
        }

    def _named(self, kind: JobKind, name: str, meta: dict[str, str]) -> Json:
        job_id = jobs.job_id(self.peer_id, kind, name)
        ours = {jobs.PEER: self.peer_id, jobs.OWNER: self.owner, jobs.VERSION: self.version}
        return self.body | {"ID": job_id, "Name": job_id, "Meta": self.body["Meta"] | ours | meta}


def worker_spec(settings: Settings, provisioner_id: str, task: JobDefinition) -> Spec:
    told = {"WORKER_CORES": str(to_number("cpu", task.cpu)), "WORKER_MEMORY": str(task.memory)}
    if task.orchestrator_url:
        told["ORCHESTRATOR_URL"] = task.orchestrator_url
    return _spec(settings, JobKind.WORKER, provisioner_id, _WORKER, task, told)


def runner_spec(settings: Settings, environment_id: str, task: JobDefinition, template: Json) -> Spec:
    return _spec(settings, JobKind.RUNNER, environment_id, template, task, {})


def definition(environment: StoredEnvironment) -> str:
    return encode(StoredEnvironment(task=environment.task, pool_size=environment.pool_size)).decode()


def main_task(group: Json) -> Json | None:
    tasks: list[Json] = group.get("Tasks") or []
    return next((task for task in tasks if len(tasks) == 1 or task["Name"] == "runner"), None)


def has_network(task: JobDefinition) -> bool:
    """Only a container can be cut off from the network."""
    return task.driver not in CONTAINER_DRIVERS or bool(task.network_access or task.ports)


def _spec(
    settings: Settings, kind: JobKind, owner: str, base: Json, task: JobDefinition, env: dict[str, str]
) -> Spec:
    job: Json = deepcopy(base) | {"Type": "batch", "ParameterizedJob": None, "Periodic": None}
    job["Meta"] = (job.get("Meta") or {}) | {jobs.CPU: str(task.cpu)}
    group = job["TaskGroups"][0]
    group |= {"Count": 1, "RestartPolicy": _NO_RESTART, "ReschedulePolicy": _NO_RESCHEDULE}
    main = main_task(group) or {}
    inherited = main.get("Config") if main.get("Driver") in ("", task.driver) else None
    main["Driver"] = task.driver
    main["Config"] = (inherited or {}) | task.config
    main["RestartPolicy"] = _NO_RESTART
    main["Env"] = (main.get("Env") or {}) | env
    main["Resources"] = (main.get("Resources") or {}) | {
        "CPU": _mhz(task.cpu, settings.nomad_mhz_per_core),
        "Cores": None,
        "MemoryMB": -(-task.memory // MIB),
    }
    if task.node_pool:
        job["NodePool"] = task.node_pool
    if kind is JobKind.RUNNER:
        _confine(group, main["Config"], task)
    version = blake2b(msgspec.json.encode(job, order="sorted"), digest_size=8).hexdigest()
    return Spec(
        settings.peer_id, kind, owner, version, job, task.cpu, bool(main["Config"].get("cpu_hard_limit"))
    )


def _mhz(millicores: int, per_core: int) -> int:
    return -(-millicores * per_core // 1000)


def _confine(group: Json, config: Json, task: JobDefinition) -> None:
    """Sets a runner's image, CPU limit, network and ports.

    A port's label is its number. Outside a container, the task must listen on NOMAD_PORT_<number>.
    """
    contained = task.driver in CONTAINER_DRIVERS
    if task.image:
        config["image"] = task.image
    if contained:
        config.setdefault("cpu_hard_limit", True)
    if not has_network(task):
        group["Networks"] = None
        config["network_mode"] = "none"
    if task.ports:
        network = (group.get("Networks") or [{}])[0]
        exposed = [{"Label": str(port), "To": port if contained else 0} for port in task.ports]
        network["DynamicPorts"] = (network.get("DynamicPorts") or []) + exposed
        group["Networks"] = [network]
        if contained:
            config["ports"] = [port["Label"] for port in network["DynamicPorts"]]


class Template:
    """The HCL job that runners are made from: the built-in one, or the operator's."""

    def __init__(self, nomad: Nomad, path: str | None) -> None:
        self._nomad = nomad
        self._path = Path(path) if path else DEFAULT_TEMPLATE
        self._hcl = _read(self._path)
        self._parsed: Json | str | None = None  # a string says why the template is invalid

    async def job(self) -> Json:
        """Only Nomad can parse HCL, so a faulty template is found on first use and not at start-up."""
        if self._parsed is None:
            self._parsed = await self._parse()
        if isinstance(self._parsed, str):
            raise Refused(f"The template {self._path} is invalid: {self._parsed}", code="template_invalid")
        return self._parsed

    async def _parse(self) -> Json | str:
        try:
            job = await self._nomad.parse(self._hcl)
        except Rejected as rejection:
            if not rejection.invalid:
                raise
            return rejection.text.replace("input.hcl:", "line ")
        groups = job.get("TaskGroups") or []
        if len(groups) != 1 or main_task(groups[0]) is None:
            return 'it needs one group, with one task or a task named "runner"'
        return job


def _read(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except OSError as error:
        raise Misconfigured(f"Cannot read `nomad_template` {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise Misconfigured(f"`nomad_template` {path}, line {line}: it is not UTF-8") from None


class Submit(Struct, frozen=True):
    spec: Spec
    job: Json
    replacing: bool = False


class RoundPlan(Struct):
    """What one round of reconciliation will do. Any job of ours not in `keep` or `spare` is stopped."""

    specs: list[Spec] = []
    keep: list[Job] = []
    spare: list[Job] = []  # kept too, but it is no failure if they end
    submit: list[Submit] = []
    booked: dict[str, BookingKey] = {}  # for each runner job, the booking that it serves
