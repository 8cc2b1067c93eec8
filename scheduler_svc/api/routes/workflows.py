"""Workflows, their import from other formats, and the check."""

from functools import partial
from typing import Any

from litestar import Response, delete, get, post, put

from scheduler_svc.api.hooks import Body, CurrentCaller, CurrentContext, CurrentPeer, IfMatch, Paged, PathId
from scheduler_svc.api.requests import decode_body, put_response
from scheduler_svc.importers.isolation import read_isolated
from scheduler_svc.importers.wfformat import to_workflow
from scheduler_svc.model.check import CheckRequest, CheckResult, Slots
from scheduler_svc.model.codec import Input
from scheduler_svc.model.names import ResourceName
from scheduler_svc.model.page import Page
from scheduler_svc.model.upload import ImportedWorkflow, Upload
from scheduler_svc.model.workflow import Workflow, WorkflowView


@put("/v1/workflows/{id:str}")
async def put_workflow(
    peer: CurrentPeer, caller: CurrentCaller, id: PathId, data: Body[Workflow], precondition: IfMatch
) -> Response[WorkflowView]:
    """Store a workflow."""
    return put_response(*await peer.workflows.put(caller, id, data, precondition))


@get("/v1/workflows/{id:str}")
async def get_workflow(peer: CurrentPeer, caller: CurrentCaller, id: PathId) -> WorkflowView:
    """A stored workflow."""
    return await peer.workflows.get(caller, id)


@delete("/v1/workflows/{id:str}")
async def delete_workflow(
    peer: CurrentPeer, caller: CurrentCaller, id: PathId, precondition: IfMatch
) -> None:
    """Forget a stored workflow. Its schedulings stay."""
    await peer.workflows.delete(caller, id, precondition)


@get("/v1/workflows")
async def list_workflows(peer: CurrentPeer, caller: CurrentCaller, params: Paged) -> Page[WorkflowView]:
    """The project's stored workflows."""
    return await peer.workflows.list(caller, params)


@get("/v1/workflows/{id:str}/peers")
async def list_workflow_peers(
    peer: CurrentPeer, caller: CurrentCaller, id: PathId, params: Paged
) -> Page[str]:
    """The peers that a workflow names."""
    return await peer.workflows.peers(caller, id, params)


@post("/v1/workflows/{id:str}/check", status_code=200, opt={"errors": [409]})
async def check_stored(
    peer: CurrentPeer, caller: CurrentCaller, context: CurrentContext, id: PathId, data: Body[CheckRequest]
) -> CheckResult:
    """Check whether a stored workflow fits, and unless `hold` is false, hold it."""
    return await peer.checks.check(caller, data, id, context.idempotency_key, context.gone)


@post("/v1/check", status_code=200, opt={"errors": [404, 409]})
async def check(
    peer: CurrentPeer, caller: CurrentCaller, context: CurrentContext, data: Body[CheckRequest]
) -> CheckResult:
    """Check whether the `workflow` in the body fits, and unless `hold` is false, hold it."""
    return await peer.checks.check(caller, data, None, context.idempotency_key, context.gone)


@post("/v1/workflows/{id:str}/slots", status_code=200)
async def list_slots_of_stored(
    peer: CurrentPeer,
    caller: CurrentCaller,
    context: CurrentContext,
    id: PathId,
    data: Body[CheckRequest],
    params: Paged,
) -> Slots:
    """The stretches of starts at which a stored workflow fits. Nothing is held."""
    return await peer.checks.slots(caller, data, params, id, context.gone)


@post("/v1/slots", status_code=200, opt={"errors": [404]})
async def list_slots(
    peer: CurrentPeer, caller: CurrentCaller, context: CurrentContext, data: Body[CheckRequest], params: Paged
) -> Slots:
    """The stretches of starts at which the `workflow` in the body fits. Nothing is held."""
    return await peer.checks.slots(caller, data, params, None, context.gone)


@post("/v1/import", status_code=200, tags=["imports"])
async def import_workflow(
    peer: CurrentPeer, caller: CurrentCaller, context: CurrentContext, data: Body[Upload]
) -> ImportedWorkflow:
    """Turn a file into a workflow: our own format (JSON or YAML), WfFormat, Argo or packed CWL.

    Nothing is stored, run or fetched, and a file that refers to another is refused. So is one that takes
    over 10 seconds or 512 MiB to read. Where the file leaves something open, the problem has the code
    `incomplete`, and `questions`: each has a `cause`, the `field` that answers it, and perhaps a `key` in
    that field or its `choices`. Any problem may have the file's `format`, and `notes` with more detail.
    """
    async with peer.import_pool.worker(caller.project, context.gone) as place:
        imported = await read_isolated(data, place)
    return await decode_body(peer, caller.project, imported, ImportedWorkflow)


class WfFormatImport(Input, frozen=True, kw_only=True):
    """`run` is a WfFormat instance. Its tasks run on `compute`, and its files lie on `storage`."""

    run: dict[str, Any]
    compute: ResourceName
    storage: ResourceName | None = None
    memory: bool = True


@post("/v1/import/wfformat", status_code=200, tags=["imports"])
async def import_wfformat(peer: CurrentPeer, caller: CurrentCaller, data: Body[WfFormatImport]) -> Workflow:
    """Turn a recorded WfFormat run into a workflow. Nothing is stored."""
    convert = partial(to_workflow, data.run, data.compute, data.storage, memory=data.memory)
    # Its size is not known until it is read.
    return await peer.pool.run(peer.pool.heavy_from, convert, project=caller.project)
