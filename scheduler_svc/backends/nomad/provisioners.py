"""Provisioners: their API, and the worker jobs that they keep running.

A worker's id ends in the lowest free slot number. There are only as many slots as the limits allow jobs, so a
repeated or late submit cannot exceed the limits.
"""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec import structs

from scheduler_svc.backends.nomad.backoff import Backoff
from scheduler_svc.backends.nomad.booking_index import BookingIndex
from scheduler_svc.backends.nomad.client import Nomad
from scheduler_svc.backends.nomad.definitions import to_provisioner, validate_job
from scheduler_svc.backends.nomad.jobs import Job, JobKind, JobPhase, Listing, job_id
from scheduler_svc.backends.nomad.specs import RoundPlan, Spec, Submit, worker_spec
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.nomad import JobCounts, StoredProvisioner
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import Invalid, NotFound
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.quantities import to_number
from scheduler_svc.model.runtime import NomadState, Provisioner, ProvisionerStats, ProvisionerView
from scheduler_svc.model.versions import UNCONDITIONAL, Precondition, etag_of
from scheduler_svc.settings import Settings


@dataclass
class Provisioners:
    """The API's calls, which any replica can serve."""

    _settings: Settings
    _ledger: Ledger
    _nomad: Nomad
    _index: BookingIndex
    _nomad_state: Callable[[], NomadState]

    async def put(
        self, caller: Caller, name: str, given: Provisioner, precondition: Precondition = UNCONDITIONAL
    ) -> tuple[ProvisionerView, bool]:
        new = to_provisioner(given, self._ledger.peer_id)
        await validate_job(self._settings, self._nomad, name, new.task)

        def command(tx: Transaction) -> tuple[StoredProvisioner, bool]:
            with precondition.guarding(f"The provisioner {name}", lambda: _etag(tx.provisioners.get(name))):
                if new.target_cpu is None and new.resource_id not in tx.resources:
                    raise Invalid(f"`resource`: there is no resource {new.resource_id} on {tx.peer_id}")
                if not (old := tx.provisioners.get(name)):
                    return tx.provisioners.put(name, new), True
                failure = old.last_failure if old.task == new.task else None
                updated = structs.replace(new, census=old.census, last_failure=failure)
                return tx.provisioners.put(name, updated), False

        stored, created = await self._ledger.execute(command)
        return self._view(caller, name, stored), created

    async def get(self, caller: Caller, name: str) -> ProvisionerView:
        async with self._ledger.searching() as state:
            return self._view(caller, name, _find(state, name))

    async def list(self, caller: Caller, paging: Paging) -> Page[ProvisionerView]:
        table = (await self._ledger.latest()).provisioners
        return paging.page(((key, key) for key in table), lambda key: self._view(caller, key, table[key]))

    async def delete(self, name: str, precondition: Precondition = UNCONDITIONAL) -> None:
        def command(tx: Transaction) -> None:
            with precondition.guarding(f"The provisioner {name}", lambda: _etag(tx.provisioners.get(name))):
                _find(tx, name)
                tx.provisioners.delete(name)

        await self._ledger.execute(command)

    def _view(self, caller: Caller, name: str, stored: StoredProvisioner) -> ProvisionerView:
        task, admin = stored.task, caller.role is Role.ADMIN
        return ProvisionerView(
            id=name,
            etag=_etag(stored) if admin else None,
            resource=stored.resource_id and f"{self._ledger.peer_id}/{stored.resource_id}",
            driver=task.driver if admin else None,
            config=task.config if admin else None,
            node_pool=task.node_pool,
            cores_per_job=to_number("cpu", task.cpu),
            memory_per_job=task.memory,
            max_cores=to_number("cpu", stored.max_cpu),
            max_jobs=stored.max_jobs,
            lead_s=stored.lead_s,
            target_cores=None if stored.target_cpu is None else to_number("cpu", stored.target_cpu),
            orchestrator_url=task.orchestrator_url if admin else None,
            stop_on_exit=stored.stop_on_exit,
            stats=ProvisionerStats(
                target_cores=to_number("cpu", self._index.target(stored)),
                estimated_cores=to_number("cpu", stored.census.cpu),
                active_jobs=stored.census.active,
                running_jobs=stored.census.running,
                nomad=self._nomad_state(),
                last_failure=stored.last_failure if admin else None,
            ),
        )


def _etag(stored: StoredProvisioner | None) -> str | None:
    if not stored:
        return None
    return etag_of(
        stored.task,
        stored.resource_id,
        stored.max_cpu,
        stored.max_jobs,
        stored.lead_s,
        stored.target_cpu,
        stored.stop_on_exit,
    )


def _find(state: LedgerState, name: str) -> StoredProvisioner:
    if name not in state.provisioners:
        raise NotFound(f"There is no provisioner {name} on {state.peer_id}")
    return state.provisioners[name]


class Workers:
    """Decides which worker jobs to keep and submit, so that each provisioner reaches its target."""

    def __init__(self, settings: Settings, ledger: Ledger, index: BookingIndex, backoff: Backoff) -> None:
        self._settings = settings
        self._ledger = ledger
        self._index = index
        self._backoff = backoff

    async def add_to(self, plan: RoundPlan, listing: Listing, healthy: dict[str, Job]) -> None:
        seen: dict[str, tuple[StoredProvisioner, JobCounts, str | None]] = {}
        workers = listing.of(JobKind.WORKER)
        for name, provisioner in self._ledger.state.provisioners.items():
            spec = worker_spec(self._settings, name, provisioner.task)
            spec = spec.for_nodes(listing.nodes.values(), _pool_of(self._ledger.state, provisioner, listing))
            jobs = [job for job in workers if job.owner == name]
            wanted = min(-(-self._index.target(provisioner) // provisioner.task.cpu), _slots(provisioner))
            current = [job for job in jobs if job.id in healthy and spec.accepts(job)]
            kept = sorted(current, key=lambda job: (job.phase is JobPhase.PENDING, job.age_rank))[:wanted]
            plan.specs.append(spec)
            plan.keep += kept
            missing = min(wanted - len(kept), _jobs_allowed(provisioner, jobs))
            plan.submit += _submits(spec, provisioner, listing, missing)
            seen[name] = provisioner, _count_jobs(jobs), self._backoff.cause(spec)

        def note(tx: Transaction) -> None:
            for name, (planned, census, cause) in seen.items():
                if (stored := tx.provisioners.get(name)) and stored.task == planned.task:
                    failure = cause or stored.last_failure
                    tx.provisioners.put(name, structs.replace(stored, census=census, last_failure=failure))

        if seen:
            await self._ledger.execute(note)


def _pool_of(state: LedgerState, provisioner: StoredProvisioner, listing: Listing) -> str | None:
    """The node pool of the nodes that its resource names, if they share one."""
    resource = state.resources.get(provisioner.resource_id or "")
    named = set(resource.nodes.values()) if resource and not resource.backend else set()
    pools = {node.pool for node in listing.nodes.values() if node.id in named or node.name in named}
    return pools.pop() if len(pools) == 1 else None


def _slots(provisioner: StoredProvisioner) -> int:
    return min(provisioner.max_jobs, provisioner.max_cpu // provisioner.task.cpu)


def _jobs_allowed(provisioner: StoredProvisioner, jobs: list[Job]) -> int:
    """How many more jobs the limits allow. A job that is being stopped still counts."""
    present = [job for job in jobs if job.phase is not JobPhase.STOPPED]
    free_cpu = provisioner.max_cpu - sum(job.cpu for job in present)
    return min(provisioner.max_jobs - len(present), free_cpu // provisioner.task.cpu)


def _submits(spec: Spec, provisioner: StoredProvisioner, listing: Listing, count: int) -> list[Submit]:
    if count <= 0:
        return []
    names = (f"{spec.owner}.{slot}" for slot in range(_slots(provisioner)))
    free = [name for name in names if job_id(spec.peer_id, JobKind.WORKER, name) not in listing.ids]
    return [Submit(spec, spec.job(name)) for name in free[:count]]


def _count_jobs(jobs: list[Job]) -> JobCounts:
    active = [job for job in jobs if job.active]
    running = sum(job.phase is JobPhase.RUNNING for job in active)
    return JobCounts(cpu=sum(job.cpu for job in active), active=len(active), running=running)
