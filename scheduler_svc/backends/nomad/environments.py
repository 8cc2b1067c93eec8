"""Setting and reading environments, on any replica."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import structs

from scheduler_svc.backends.nomad.client import Nomad
from scheduler_svc.backends.nomad.definitions import to_environment, validate_job
from scheduler_svc.backends.nomad.jobs import JobKind
from scheduler_svc.backends.nomad.recovery import note_deletion
from scheduler_svc.backends.nomad.specs import Template, has_network
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.nomad import StoredEnvironment
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import NotFound
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.quantities import to_number
from scheduler_svc.model.runtime import Environment, EnvironmentView, NomadState
from scheduler_svc.model.versions import UNCONDITIONAL, Precondition, etag_of
from scheduler_svc.settings import Settings

Counts = Counter[tuple[str, str]]


@dataclass
class Environments:
    _settings: Settings
    _ledger: Ledger
    _nomad: Nomad
    _template: Template
    _nomad_state: Callable[[], NomadState]

    async def put(
        self, caller: Caller, name: str, given: Environment, precondition: Precondition = UNCONDITIONAL
    ) -> tuple[EnvironmentView, bool]:
        new = to_environment(given)
        await validate_job(self._settings, self._nomad, name, new.task, self._template)

        def command(tx: Transaction) -> tuple[EnvironmentView, bool]:
            with precondition.guarding(f"The environment {name}", lambda: _etag(tx.environments.get(name))):
                old = tx.environments.get(name)
                if old and old.task == new.task:
                    tx.environments.put(name, structs.replace(old, pool_size=new.pool_size))
                else:
                    tx.environments.put(name, new)
                    # Drop them in the same log entry, so that no later claim gets an outdated runner.
                    _drop_runners(tx, name, taken_too=False)
                return self._view(caller, tx, name, count_runners(tx)), not old

        return await self._ledger.execute(command)

    async def get(self, caller: Caller, name: str) -> EnvironmentView:
        async with self._ledger.searching() as state:
            return self._view(caller, state, name, count_runners(state))

    async def list(self, caller: Caller, paging: Paging) -> Page[EnvironmentView]:
        state = await self._ledger.latest()
        names, counts = ((name, name) for name in state.environments), count_runners(state)
        return paging.page(names, lambda name: self._view(caller, state, name, counts))

    async def delete(self, name: str, precondition: Precondition = UNCONDITIONAL) -> None:
        def command(tx: Transaction) -> None:
            with precondition.guarding(f"The environment {name}", lambda: _etag(tx.environments.get(name))):
                find_environment(tx, name)
                tx.environments.delete(name)
                note_deletion(tx, self._ledger.epoch, JobKind.TEMPLATE, name)
                _drop_runners(tx, name, taken_too=True)

        await self._ledger.execute(command)

    def _view(self, caller: Caller, state: LedgerState, name: str, counts: Counts) -> EnvironmentView:
        stored, admin = find_environment(state, name), caller.role is Role.ADMIN
        task = stored.task
        unconfined = task.network_access is False and has_network(task)
        return EnvironmentView(
            id=name,
            etag=_etag(stored) if admin else None,
            driver=task.driver if admin else None,
            config=task.config if admin else None,
            image=task.image,
            node_pool=task.node_pool,
            cpu=to_number("cpu", task.cpu),
            memory=task.memory,
            network_access=has_network(task),
            exposed_ports=[*task.ports],
            prewarming_pool_size=stored.pool_size,
            idle_runners=counts[name, "idle"],
            starting_runners=counts[name, "starting"],
            used_runners=counts[name, "used"],
            nomad=self._nomad_state(),
            last_failure=stored.last_failure if admin else None,
            warnings=["`network_access` stays on: only containers can be cut off"] if unconfined else [],
        )


def _etag(stored: StoredEnvironment | None) -> str | None:
    if not stored:
        return None
    return etag_of(stored.task, stored.pool_size)


def find_environment(state: LedgerState, name: str) -> StoredEnvironment:
    if name not in state.environments:
        raise NotFound(f"There is no environment {name} on {state.peer_id}")
    return state.environments[name]


def count_runners(state: LedgerState) -> Counts:
    """The number of runners by environment and state: starting, idle or used."""
    return Counter(
        (each.environment, "starting" if not each.allocation else "used" if each.taken else "idle")
        for each in state.runners.values()
    )


def _drop_runners(tx: Transaction, name: str, *, taken_too: bool) -> None:
    for key, runner in list(tx.runners.items()):
        if runner.environment == name and (taken_too or not runner.taken):
            tx.runners.delete(key)
