"""Workflows, and the check."""

from scheduler_svc.api.endpoint import Call, Put, Routes
from scheduler_svc.model.check import CheckRequest, CheckResult
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.workflow import Workflow, WorkflowView

routes = Routes()


@routes.add("PUT /v1/workflows/{id}", body=Workflow, reply=WorkflowView)
async def put_workflow(call: Call[Workflow]) -> Put:
    """Store a workflow."""
    return Put(*await call.peer.workflows.put(call.caller, call.id, call.given))


@routes.add("GET /v1/workflows/{id}", reply=WorkflowView)
async def get_workflow(call: Call[None]) -> WorkflowView:
    """A stored workflow."""
    return await call.peer.workflows.get(call.caller, call.id)


@routes.add("DELETE /v1/workflows/{id}")
async def delete_workflow(call: Call[None]) -> None:
    """Forget a stored workflow. Its schedulings stay."""
    await call.peer.workflows.delete(call.caller, call.id)


@routes.add("GET /v1/workflows", query=Paging, reply=Page[WorkflowView])
async def list_workflows(call: Call[Paging]) -> Page[WorkflowView]:
    """The project's stored workflows."""
    return await call.peer.workflows.list(call.caller, call.given)


@routes.add("GET /v1/workflows/{id}/peers", query=Paging, reply=Page[str])
async def list_workflow_peers(call: Call[Paging]) -> Page[str]:
    """The peers that a workflow names."""
    return await call.peer.workflows.peers(call.caller, call.id, call.given)


@routes.add("POST /v1/workflows/{id}/check", body=CheckRequest, reply=CheckResult, errors=(409,))
async def check_stored(call: Call[CheckRequest]) -> CheckResult:
    """Check whether a stored workflow fits, and unless `hold` is false, hold it."""
    return await call.peer.checks.check(call.caller, call.given, call.id, call.key, call.gone)


@routes.add("POST /v1/check", body=CheckRequest, reply=CheckResult, errors=(404, 409))
async def check(call: Call[CheckRequest]) -> CheckResult:
    """Check whether the `workflow` in the body fits, and unless `hold` is false, hold it."""
    return await call.peer.checks.check(call.caller, call.given, None, call.key, call.gone)
