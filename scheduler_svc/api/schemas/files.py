"""What schemas/ holds."""

import json
from typing import Any

from scheduler_svc.api.schemas.asyncapi import asyncapi
from scheduler_svc.api.schemas.components import Components, Json
from scheduler_svc.api.schemas.openapi import openapi
from scheduler_svc.api.schemas.problem import Problem
from scheduler_svc.model import protocol
from scheduler_svc.model.check import CheckRequest, CheckResult
from scheduler_svc.model.feed import PlannerUpdate
from scheduler_svc.model.resource import Resource
from scheduler_svc.model.scheduling import SchedulingView
from scheduler_svc.model.workflow import Workflow

READ = {
    "resource": Resource,
    "workflow": Workflow,
    "check-request": CheckRequest,
    "planner-update": PlannerUpdate,
    "snapshot-request": protocol.SnapshotRequest,
    "snapshot-page": protocol.SnapshotPage,
    "hold": protocol.Hold,
    "prepare": protocol.Prepare,
    "verdict": protocol.Verdict,
    "report": protocol.Report,
    "answer": protocol.Answer,
}
WRITTEN = {"check-result": CheckResult, "scheduling": SchedulingView, "problem": Problem}


def files() -> dict[str, str]:
    """The text of each file, by its name."""
    documents = {"openapi.json": openapi(), "asyncapi.json": asyncapi()}
    components = Components("#/$defs/", read=READ.values(), written=WRITTEN.values())
    for name, struct in (READ | WRITTEN).items():
        documents[f"{name}.schema.json"] = _standalone(struct, components)
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


def _standalone(struct: Any, components: Components) -> Json:
    definition = components.definition(struct)
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **definition}
    return schema | {"$defs": used} if (used := components.used_by(definition)) else schema
