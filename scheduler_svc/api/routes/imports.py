"""Workflows from other formats."""

from typing import Any

from scheduler_svc.api.endpoint import Call, Routes
from scheduler_svc.importers.wfformat import to_workflow
from scheduler_svc.model.codec import Input
from scheduler_svc.model.names import ResourceName
from scheduler_svc.model.workflow import Workflow

routes = Routes()


class WfFormatImport(Input, frozen=True, kw_only=True):
    """`run` is a WfFormat 1.5 instance. Its tasks run on `compute`, and its files lie on `storage`."""

    run: dict[str, Any]
    compute: ResourceName
    storage: ResourceName | None = None
    memory: bool = True


@routes.add("POST /v1/import/wfformat", body=WfFormatImport, reply=Workflow)
async def import_wfformat(call: Call[WfFormatImport]) -> Workflow:
    """Turn a recorded WfFormat run into a workflow. Nothing is stored."""
    given = call.given
    return to_workflow(given.run, given.compute, given.storage, memory=given.memory)
