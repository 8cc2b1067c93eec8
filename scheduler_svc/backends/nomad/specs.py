"""Job specs. Nomad interpolates their fields, so they hold only ids and what an admin has set."""

from copy import deepcopy
from hashlib import blake2b

import msgspec
from msgspec import Struct

from scheduler_svc.backends.nomad import jobs
from scheduler_svc.backends.nomad.jobs import Kind
from scheduler_svc.backends.nomad.nomad import Json
from scheduler_svc.ledger.records.nomad import StoredEnvironment, Task
from scheduler_svc.model.codec import encode
from scheduler_svc.model.quantities import to_number
from scheduler_svc.settings import Settings

CONTAINER_DRIVERS = ("docker", "podman")
MIB = 1024 * 1024

# Replacing a job is our business, with back-off.
_NO_RESTART = {"Attempts": 0, "Mode": "fail"}
_NO_RESCHEDULE = {"Attempts": 0, "Unlimited": False}
_WORKER: Json = {"Datacenters": ["*"], "TaskGroups": [{"Name": "worker", "Tasks": [{"Name": "worker"}]}]}


class Spec(Struct, frozen=True):
    """What the jobs of one provisioner or environment have in common."""

    peer_id: str
    kind: Kind
    owner: str
    version: str
    body: Json

    def job(self, name: str) -> Json:
        """The same name always gives the same job, so a submit is safe to repeat."""
        return self._named(self.kind, name, {})

    def template(self, environment: StoredEnvironment) -> Json:
        """Being parameterized, it takes no resources and Nomad keeps it."""
        meta = {jobs.DEFINITION: definition(environment)}
        return self._named(Kind.TEMPLATE, self.owner, meta) | {"ParameterizedJob": {"Payload": "forbidden"}}

    def _named(self, kind: Kind, name: str, meta: dict[str, str]) -> Json:
        job_id = jobs.job_id(self.peer_id, kind, name)
        ours = {jobs.PEER: self.peer_id, jobs.OWNER: self.owner, jobs.VERSION: self.version}
        return self.body | {"ID": job_id, "Name": job_id, "Meta": self.body["Meta"] | ours | meta}


def worker_spec(settings: Settings, provisioner_id: str, task: Task) -> Spec:
    told = {"WORKER_CORES": str(to_number("cpu", task.cpu)), "WORKER_MEMORY": str(task.memory)}
    if task.orchestrator_url:
        told["ORCHESTRATOR_URL"] = task.orchestrator_url
    return _spec(settings, Kind.WORKER, provisioner_id, _WORKER, task, told)


def runner_spec(settings: Settings, environment_id: str, task: Task, template: Json) -> Spec:
    return _spec(settings, Kind.RUNNER, environment_id, template, task, {})


def definition(environment: StoredEnvironment) -> str:
    return encode(StoredEnvironment(task=environment.task, pool_size=environment.pool_size)).decode()


def main_task(group: Json) -> Json | None:
    tasks: list[Json] = group.get("Tasks") or []
    return next((task for task in tasks if len(tasks) == 1 or task["Name"] == "runner"), None)


def has_network(task: Task) -> bool:
    """Only a container can be kept from it."""
    return task.driver not in CONTAINER_DRIVERS or bool(task.network_access or task.ports)


def _spec(settings: Settings, kind: Kind, owner: str, base: Json, task: Task, env: dict[str, str]) -> Spec:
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
        "CPU": -(-task.cpu * settings.nomad_mhz_per_core // 1000),
        "Cores": None,
        "MemoryMB": -(-task.memory // MIB),
    }
    if kind is Kind.RUNNER:
        _confine(group, main["Config"], task)
    version = blake2b(msgspec.json.encode(job, order="sorted"), digest_size=8).hexdigest()
    return Spec(settings.peer_id, kind, owner, version, job)


def _confine(group: Json, config: Json, task: Task) -> None:
    """A port's label is its number. Outside a container, the task must listen on NOMAD_PORT_<number>."""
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
