"""Stored workflows. Each project has its own ids."""

from msgspec import structs

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.site import StoredWorkflow
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import NotFound, TooMany
from scheduler_svc.model.names import ANY_PEER, peer_of
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.versions import UNCONDITIONAL, Precondition, etag_of
from scheduler_svc.model.workflow import Workflow, WorkflowView
from scheduler_svc.planning.graph import read_workflow
from scheduler_svc.planning.plan import Layouts
from scheduler_svc.pool import Pool


class Workflows:
    def __init__(self, ledger: Ledger, pool: Pool) -> None:
        self._ledger = ledger
        self._pool = pool

    async def put(
        self, caller: Caller, workflow_id: str, workflow: Workflow, precondition: Precondition = UNCONDITIONAL
    ) -> tuple[WorkflowView, bool]:
        """Returns the workflow, and whether it is new."""
        units = len(workflow.steps) + len(workflow.storage)
        layouts = await self._pool.run(
            units, lambda: Layouts(read_workflow(workflow)), project=caller.project
        )
        key, record = f"{caller.project}/{workflow_id}", StoredWorkflow(workflow=workflow)

        def command(tx: Transaction) -> bool:
            created = key not in tx.workflows
            if (
                created
                and sum(each.startswith(f"{caller.project}/") for each in tx.workflows) >= limits.WORKFLOWS
            ):
                raise TooMany(f"A project may store {limits.WORKFLOWS} workflows. Delete one first")
            with precondition.guarding(f"The workflow {workflow_id}", lambda: _etag(tx, key)):
                tx.workflows.put(key, record)
            return created

        view = structs.replace(_view((key, record)), warnings=layouts.warnings)
        return view, await self._ledger.execute(command)

    async def get(self, caller: Caller, workflow_id: str) -> WorkflowView:
        async with self._ledger.searching() as state:
            key = _key(state, caller, workflow_id)
        return _view((key, state.workflows[key]))

    async def list(self, caller: Caller, paging: Paging) -> Page[WorkflowView]:
        stored = (await self._ledger.latest()).workflows.items()
        own = ((key, (key, record)) for key, record in stored if key.partition("/")[0] == caller.project)
        return paging.page(own, _view)

    async def delete(
        self, caller: Caller, workflow_id: str, precondition: Precondition = UNCONDITIONAL
    ) -> None:
        """Delete only the project's own. Otherwise an admin's repeated call would delete another's."""
        confined = Caller(caller.project, Role.USER)

        def command(tx: Transaction) -> None:
            key = _key(tx, confined, workflow_id)
            with precondition.guarding(f"The workflow {workflow_id}", lambda: _etag(tx, key)):
                tx.workflows.delete(key)

        await self._ledger.execute(command)

    async def peers(self, caller: Caller, workflow_id: str, paging: Paging) -> Page[str]:
        workflow = await self.get(caller, workflow_id)
        peers = {peer_of(each.resource) for items in (workflow.steps, workflow.storage) for each in items}
        return paging.page(((peer, peer) for peer in peers - {ANY_PEER}), str)

    async def stored(self, caller: Caller, workflow_id: str) -> Workflow:
        """A stored workflow, from memory. If it is missing, the store is read: a replica may have put it."""
        try:
            key = _key(self._ledger.state, caller, workflow_id)
        except NotFound:
            async with self._ledger.searching() as state:
                key = _key(state, caller, workflow_id)
        return self._ledger.state.workflows[key].workflow


def _key(state: LedgerState, caller: Caller, workflow_id: str) -> str:
    """An admin who has no workflow of this id may read another project's."""
    if (own := f"{caller.project}/{workflow_id}") in state.workflows:
        return own
    if caller.role is Role.ADMIN and (keys := [k for k in state.workflows if k.endswith(f"/{workflow_id}")]):
        return min(keys)
    raise NotFound(f"There is no workflow {workflow_id}")


def _view(stored: tuple[str, StoredWorkflow]) -> WorkflowView:
    key, workflow = stored[0], stored[1].workflow
    return WorkflowView(id=key.partition("/")[2], etag=etag_of(workflow), **structs.asdict(workflow))


def _etag(state: LedgerState, key: str) -> str | None:
    return etag_of(state.workflows[key].workflow) if key in state.workflows else None
