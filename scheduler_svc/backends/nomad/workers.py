"""Bringing each provisioner's jobs to its target.

A worker's id ends in a slot, the lowest that is free. There are only as many slots as the limits allow
jobs, so a submit that is repeated or arrives late cannot exceed them.
"""

from msgspec import structs

from scheduler_svc.backends.nomad.jobs import Job, Kind, Listing, Phase, job_id
from scheduler_svc.backends.nomad.orders import Orders, Submit
from scheduler_svc.backends.nomad.setbacks import Setbacks
from scheduler_svc.backends.nomad.specs import Spec, worker_spec
from scheduler_svc.backends.nomad.timetable import Timetable
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.nomad import Census, StoredProvisioner
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.settings import Settings


class Workers:
    def __init__(self, settings: Settings, ledger: Ledger, timetable: Timetable, setbacks: Setbacks) -> None:
        self._settings = settings
        self._ledger = ledger
        self._timetable = timetable
        self._setbacks = setbacks

    async def plan(self, listing: Listing, sound: dict[str, Job], orders: Orders) -> None:
        seen: dict[str, tuple[StoredProvisioner, Census, str | None]] = {}
        workers = listing.of(Kind.WORKER)
        for name, provisioner in self._ledger.state.provisioners.items():
            spec = worker_spec(self._settings, name, provisioner.task)
            jobs = [job for job in workers if job.owner == name]
            wanted = min(-(-self._timetable.target(provisioner) // provisioner.task.cpu), _slots(provisioner))
            current = [job for job in jobs if job.id in sound and job.version == spec.version]
            kept = sorted(current, key=lambda job: (job.phase is Phase.PENDING, job.age_rank))[:wanted]
            orders.specs.append(spec)
            orders.keep += kept
            missing = min(wanted - len(kept), _room(provisioner, jobs))
            orders.submit += _submits(spec, provisioner, listing, missing)
            seen[name] = provisioner, _census(jobs), self._setbacks.cause(spec)

        def note(tx: Transaction) -> None:
            for name, (planned, census, cause) in seen.items():
                if (now := tx.provisioners.get(name)) and now.task == planned.task:
                    failure = cause or now.last_failure
                    tx.provisioners.put(name, structs.replace(now, census=census, last_failure=failure))

        if seen:
            await self._ledger.execute(note)


def _slots(provisioner: StoredProvisioner) -> int:
    return min(provisioner.max_jobs, provisioner.max_cpu // provisioner.task.cpu)


def _room(provisioner: StoredProvisioner, jobs: list[Job]) -> int:
    """For how many more jobs. One that is being stopped still counts."""
    present = [job for job in jobs if job.phase is not Phase.STOPPED]
    free_cpu = provisioner.max_cpu - sum(job.cpu for job in present)
    return min(provisioner.max_jobs - len(present), free_cpu // provisioner.task.cpu)


def _submits(spec: Spec, provisioner: StoredProvisioner, listing: Listing, count: int) -> list[Submit]:
    if count <= 0:
        return []
    names = (f"{spec.owner}.{slot}" for slot in range(_slots(provisioner)))
    free = [name for name in names if job_id(spec.peer_id, Kind.WORKER, name) not in listing.ids]
    return [Submit(spec, spec.job(name)) for name in free[:count]]


def _census(jobs: list[Job]) -> Census:
    active = [job for job in jobs if job.active]
    running = sum(job.phase is Phase.RUNNING for job in active)
    return Census(cpu=sum(job.cpu for job in active), active=len(active), running=running)
