"""Keeps each environment's template job and pool of runners in line with the ledger."""

from random import Random
from typing import TypeVar

import structlog
from msgspec import structs

from scheduler_svc.backends.nomad.backoff import Backoff
from scheduler_svc.backends.nomad.client import Rejected
from scheduler_svc.backends.nomad.jobs import Job, JobKind, Listing, job_id
from scheduler_svc.backends.nomad.nodes import Node
from scheduler_svc.backends.nomad.recovery import read_template
from scheduler_svc.backends.nomad.specs import RoundPlan, Spec, Submit, Template, definition, runner_spec
from scheduler_svc.ledger.events import record_event
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.nomad import JobDefinition, StoredRunner
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.errors import Refused
from scheduler_svc.model.events import NoticeType
from scheduler_svc.model.runtime import drain_reason
from scheduler_svc.model.time import FOREVER, spell_time
from scheduler_svc.settings import Settings

T = TypeVar("T")

log = structlog.get_logger()


class Pools:
    def __init__(
        self, settings: Settings, ledger: Ledger, template: Template, backoff: Backoff, random: Random
    ) -> None:
        self._settings = settings
        self._ledger = ledger
        self._template = template
        self._backoff = backoff
        self._random = random
        self._logged: set[tuple[str, str]] = set()

    async def add_to(self, plan: RoundPlan, listing: Listing, healthy: dict[str, Job]) -> None:
        tasks = {name: each.task for name, each in self._ledger.state.environments.items()}
        specs, failures = await self._specs(tasks)
        specs = {name: spec.for_nodes(listing.nodes.values()) for name, spec in specs.items()}

        def unchanged(state: LedgerState, by_name: dict[str, T]) -> dict[str, T]:
            same = {name for name, each in state.environments.items() if each.task == tasks.get(name)}
            return {name: each for name, each in by_name.items() if name in same}

        def command(tx: Transaction) -> None:
            _sync_runners(tx, listing, healthy, unchanged(tx, specs), self._random)
            for name, free in free_runners(tx).items():
                _resize(tx, name, free, self._random)
            for name, failure in unchanged(tx, failures).items():
                tx.environments.put(name, structs.replace(tx.environments[name], last_failure=failure))

        await self._ledger.execute(command)
        state = self._ledger.state
        specs = unchanged(state, specs)
        plan.specs += specs.values()
        self._plan_templates(state, listing, specs, plan)
        _plan_runners(state, listing, specs, plan)

    async def _specs(self, tasks: dict[str, JobDefinition]) -> tuple[dict[str, Spec], dict[str, str]]:
        """Each environment's spec and last failure. A faulty template gives no specs, so runners stay."""
        try:
            template = await self._template.job() if tasks else {}
        except Refused as error:
            self._log_once("the template file is invalid; an environment's last_failure says why", "")
            return {}, dict.fromkeys(tasks, error.detail)
        except Rejected as error:
            self._log_once("Nomad refuses to parse the template; an environment's last_failure says why", "")
            return {}, dict.fromkeys(tasks, f"Nomad refuses to parse the template: {error.text}")
        specs = {name: runner_spec(self._settings, name, task, template) for name, task in tasks.items()}
        return specs, {name: cause for name, spec in specs.items() if (cause := self._backoff.cause(spec))}

    def _plan_templates(
        self, state: LedgerState, listing: Listing, specs: dict[str, Spec], plan: RoundPlan
    ) -> None:
        for job in listing.of(JobKind.TEMPLATE):
            if job.name in state.environments:
                plan.spare.append(job)
            elif isinstance(fault := read_template(job), str):
                self._log_once(f"a template is skipped, as it is {fault}", job.id)
                plan.spare.append(job)
        for name, spec in specs.items():
            environment, template_id = state.environments[name], job_id(state.peer_id, JobKind.TEMPLATE, name)
            found = listing.jobs.get(template_id)
            if not found and template_id in listing.ids:
                self._log_once("a template is skipped, as another's job has its id", template_id)
            elif not (
                found
                and found.active
                and (found.version, found.definition) == (spec.version, definition(environment))
            ):
                if found and isinstance(fault := read_template(found), str):
                    self._log_once(f"a template is registered again, as it is {fault}", found.id)
                plan.submit.append(Submit(spec, spec.template(environment), replacing=bool(found)))

    def _log_once(self, event: str, job: str) -> None:
        if (event, job) not in self._logged:
            self._logged.add((event, job))
            log.warning(event, job=job or None)


def new_runner_id(random: Random) -> str:
    return f"{random.getrandbits(96):024x}"


def _sync_runners(
    tx: Transaction, listing: Listing, healthy: dict[str, Job], specs: dict[str, Spec], random: Random
) -> None:
    """Note the runners that have come up or must leave, and drop those that are gone or out of date."""
    for key, runner in list(tx.runners.items()):
        name = job_id(tx.peer_id, JobKind.RUNNER, key)
        job, spec = healthy.get(name), specs.get(runner.environment)
        if not job:
            if runner.allocation or name in listing.ids:
                _drop_lost(tx, key, random)
        elif runner.allocation and runner.allocation != job.allocation:
            _drop_lost(tx, key, random)  # Nomad replaced the allocation that was handed out
        elif spec and not spec.accepts(job) and not runner.taken:
            tx.runners.delete(key)
        elif job.node:
            _note_running(tx, key, job, job.node)


def _note_running(tx: Transaction, key: str, job: Job, node: Node) -> None:
    """Also announces the drain of a claimed runner. `serve_bookings` does that for a booking's runner."""
    runner, drain_at = tx.runners[key], None if node.drain_at == FOREVER else node.drain_at
    where = node.name, node.id
    tx.runners.put(
        key,
        structs.replace(runner, allocation=job.allocation, ports=job.ports, node=where, drain_at=drain_at),
    )
    if runner.taken and not runner.booking and drain_at and drain_at != runner.drain_at:
        record_event(
            tx,
            NoticeType.DRAINING,
            coordinator=tx.peer_id,
            scheduling_id=key,
            project=runner.project or None,
            span=(runner.created_at, drain_at),
            bookings=[],
            reason=drain_reason(spell_time(drain_at)),
        )


def _drop_lost(tx: Transaction, key: str, random: Random) -> None:
    """Drop a runner. Its booking gets a new one, since one from the pool would bypass the back-off."""
    lost = tx.runners[key]
    tx.runners.delete(key)
    if lost.booking:
        fresh = StoredRunner(
            environment=lost.environment, created_at=tx.now, project=lost.project, booking=lost.booking
        )
        tx.runners.put(new_runner_id(random), fresh)


def free_runners(state: LedgerState) -> dict[str, list[str]]:
    """By environment, the runners that nobody has taken: idle ones first, and then the oldest."""
    free: dict[str, list[str]] = {name: [] for name in state.environments}
    untaken = [(not r.allocation, r.created_at, key) for key, r in state.runners.items() if not r.taken]
    for _, _, key in sorted(untaken):
        free[state.runners[key].environment].append(key)
    return free


def _resize(tx: Transaction, name: str, free: list[str], random: Random) -> None:
    size = tx.environments[name].pool_size
    for key in free[size:]:
        tx.runners.delete(key)
    for _ in range(size - len(free)):
        tx.runners.put(new_runner_id(random), StoredRunner(environment=name, created_at=tx.now))


def _plan_runners(state: LedgerState, listing: Listing, specs: dict[str, Spec], plan: RoundPlan) -> None:
    # Runners that a booking is waiting for are submitted first.
    for key, runner in sorted(state.runners.items(), key=lambda pair: not pair[1].booking):
        name = job_id(state.peer_id, JobKind.RUNNER, key)
        if runner.booking:
            plan.booked[name] = runner.booking
        if job := listing.jobs.get(name):
            # A user may end their own runner, which must not slow the pool for others.
            (plan.spare if runner.taken and not runner.booking else plan.keep).append(job)
        elif spec := specs.get(runner.environment):
            plan.submit.append(Submit(spec, spec.job(key)))
