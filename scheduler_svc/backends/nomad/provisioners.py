"""Setting and reading provisioners, on any replica."""

from collections.abc import Callable

from msgspec import structs

from scheduler_svc.backends.nomad.definitions import to_provisioner
from scheduler_svc.backends.nomad.timetable import Timetable
from scheduler_svc.backends.nomad.vetting import Vetting
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.nomad import StoredProvisioner
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import Invalid, NotFound
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.quantities import to_number
from scheduler_svc.model.runtime import NomadState, Provisioner, ProvisionerStats, ProvisionerView


class Provisioners:
    def __init__(
        self, ledger: Ledger, timetable: Timetable, vetting: Vetting, nomad_state: Callable[[], NomadState]
    ) -> None:
        self._ledger = ledger
        self._timetable = timetable
        self._vetting = vetting
        self._nomad_state = nomad_state

    async def put(self, caller: Caller, name: str, given: Provisioner) -> tuple[ProvisionerView, bool]:
        new = to_provisioner(given, self._ledger.peer_id)
        await self._vetting.worker(name, new.task)

        def command(tx: Transaction) -> tuple[StoredProvisioner, bool]:
            if new.target_cpu is None and new.resource_id not in tx.resources:
                raise Invalid(f"`resource`: there is no resource {new.resource_id} on {tx.peer_id}")
            if not (old := tx.provisioners.get(name)):
                return tx.provisioners.put(name, new), True
            failure = old.last_failure if old.task == new.task else None
            return tx.provisioners.put(
                name, structs.replace(new, census=old.census, last_failure=failure)
            ), False

        stored, created = await self._ledger.execute(command)
        return self._view(caller, name, stored), created

    async def get(self, caller: Caller, name: str) -> ProvisionerView:
        async with self._ledger.searching() as state:
            return self._view(caller, name, _find(state, name))

    async def list(self, caller: Caller, paging: Paging) -> Page[ProvisionerView]:
        table = (await self._ledger.latest()).provisioners
        return paging.page(((key, key) for key in table), lambda key: self._view(caller, key, table[key]))

    async def delete(self, name: str) -> None:
        def command(tx: Transaction) -> None:
            _find(tx, name)
            tx.provisioners.delete(name)

        await self._ledger.execute(command)

    def _view(self, caller: Caller, name: str, stored: StoredProvisioner) -> ProvisionerView:
        task, admin = stored.task, caller.role is Role.ADMIN
        return ProvisionerView(
            id=name,
            resource=stored.resource_id and f"{self._ledger.peer_id}/{stored.resource_id}",
            driver=task.driver if admin else None,
            config=task.config if admin else None,
            cores_per_job=to_number("cpu", task.cpu),
            memory_per_job=task.memory,
            max_cores=to_number("cpu", stored.max_cpu),
            max_jobs=stored.max_jobs,
            lead_s=stored.lead_s,
            target_cores=None if stored.target_cpu is None else to_number("cpu", stored.target_cpu),
            orchestrator_url=task.orchestrator_url if admin else None,
            stop_on_exit=stored.stop_on_exit,
            stats=ProvisionerStats(
                target_cores=to_number("cpu", self._timetable.target(stored)),
                estimated_cores=to_number("cpu", stored.census.cpu),
                active_jobs=stored.census.active,
                running_jobs=stored.census.running,
                nomad=self._nomad_state(),
                last_failure=stored.last_failure if admin else None,
            ),
        )


def _find(state: LedgerState, name: str) -> StoredProvisioner:
    if name not in state.provisioners:
        raise NotFound(f"There is no provisioner {name} on {state.peer_id}")
    return state.provisioners[name]
