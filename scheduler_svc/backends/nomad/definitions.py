"""Validates the provisioners and environments that an admin sends, and converts them to records.

No error quotes `config` or a URL, since they may hold secrets.
"""

import asyncio

import msgspec

from scheduler_svc.backends.nomad.client import Down, Nomad, Rejected
from scheduler_svc.backends.nomad.specs import CONTAINER_DRIVERS, MIB, Template, runner_spec, worker_spec
from scheduler_svc.ledger.records.nomad import JobDefinition, StoredEnvironment, StoredProvisioner
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import own_resource
from scheduler_svc.model.quantities import Quantity, to_amounts
from scheduler_svc.model.runtime import Config, Environment, Provisioner
from scheduler_svc.settings import Settings

LEAST_MEMORY = 10 * MIB  # Nomad's minimum
MOST_CPU = 10_000_000 * 1000
CONFIG_BYTES = 64 * 1024  #: A provisioner's or an environment's `config`
CONFIG_DEPTH = 16  #: Levels of nesting in that `config`
VALIDATE_TIMEOUT_S = 2


def to_provisioner(given: Provisioner, peer_id: str) -> StoredProvisioner:
    if given.resource is None and given.target_cores is None:
        raise Invalid("Give `target_cores`, or a `resource` whose bookings are to be followed")
    task = JobDefinition(
        driver=given.driver,
        config=_config(given.config),
        cpu=_cores(given.cores_per_job, "cores_per_job", least=1),
        memory=_memory(given.memory_per_job, "memory_per_job"),
        orchestrator_url=_literal(given.orchestrator_url, "orchestrator_url"),
        node_pool=given.node_pool,
    )
    max_cpu = _cores(given.max_cores, "max_cores")
    if 0 < max_cpu < task.cpu:
        raise Invalid("`cores_per_job` is above `max_cores`, so no job could start")
    return StoredProvisioner(
        task=task,
        resource_id=given.resource and own_resource(given.resource, peer_id),
        max_cpu=max_cpu,
        max_jobs=given.max_jobs,
        lead_s=given.lead_s,
        target_cpu=None if given.target_cores is None else _cores(given.target_cores, "target_cores"),
        stop_on_exit=given.stop_on_exit,
    )


def to_environment(given: Environment) -> StoredEnvironment:
    if given.exposed_ports and given.network_access is False:
        raise Invalid("`exposed_ports` cannot be reached while `network_access` is false")
    task = JobDefinition(
        driver=given.driver,
        config=_config(given.config),
        cpu=_cores(given.cpu, "cpu", least=1),
        memory=_memory(given.memory, "memory"),
        image=_literal(given.image, "image"),
        network_access=given.network_access,
        ports=tuple(sorted(set(given.exposed_ports))),
        node_pool=given.node_pool,
    )
    if task.image and task.driver in ("raw_exec", "exec", "java"):
        raise Invalid(f"`image` needs a driver that runs images, such as {CONTAINER_DRIVERS[0]}")
    return StoredEnvironment(task=task, pool_size=given.prewarming_pool_size)


def _amount(dimension: str, quantity: Quantity, field: str) -> int:
    try:
        return to_amounts({dimension: quantity}, "")[dimension]
    except Invalid as error:
        raise Invalid(error.detail.replace(f"`.{dimension}`", f"`{field}`", 1)) from None


def _cores(quantity: Quantity, field: str, least: int = 0) -> int:
    if not least <= (cpu := _amount("cpu", quantity, field)) <= MOST_CPU:
        raise Invalid(
            f"`{field}` must be from {least / 1000:g} to {MOST_CPU // 1000} cores: got {quantity!r}"
        )
    return cpu


def _memory(quantity: Quantity, field: str) -> int:
    if (memory := _amount("memory", quantity, field)) < LEAST_MEMORY:
        raise Invalid(f'`{field}` must be at least "10Mi", and a plain number is bytes: got {quantity!r}')
    return memory


def _literal(text: str | None, field: str) -> str | None:
    if text and ("${" in text or not text.strip().isprintable()):
        raise Invalid(f"`{field}` must be one line without `${{`, which Nomad would interpolate")
    return text and text.strip()


def _config(config: Config) -> Config:
    if _deeper_than(CONFIG_DEPTH, config) or len(stored := encode(config)) > CONFIG_BYTES:
        raise Invalid(f"`config` may have at most {CONFIG_BYTES // 1024} KiB and {CONFIG_DEPTH} levels")
    return msgspec.json.decode(stored, type=Config)  # as other replicas will read it


def _deeper_than(levels: int, value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list) and (not levels or any(_deeper_than(levels - 1, each) for each in value))


async def validate_job(
    settings: Settings, nomad: Nomad, name: str, task: JobDefinition, template: Template | None = None
) -> None:
    """Raise `Invalid` if Nomad would refuse the job: a runner's if `template` is given, or else a worker's.

    If Nomad does not answer in time the definition passes, and any fault shows later as `last_failure`.
    """
    try:
        async with asyncio.timeout(VALIDATE_TIMEOUT_S):
            if template:
                spec = runner_spec(settings, name, task, await template.job())
            else:
                spec = worker_spec(settings, name, task)
            await nomad.validate(spec.job("trial"))
    except (Down, TimeoutError):
        return
    except Rejected as rejection:
        if rejection.invalid:
            raise Invalid(f"Nomad refuses the job: {rejection.text}") from None
