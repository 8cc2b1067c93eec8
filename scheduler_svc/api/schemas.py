"""What schemas/ holds: OpenAPI, AsyncAPI for the NATS subjects, and JSON Schemas.

`python -m scheduler_svc.api.schemas FOLDER` writes the files.
"""

import json
import re
from argparse import ArgumentParser
from inspect import getdoc
from pathlib import Path
from typing import Any

from msgspec import Struct

from scheduler_svc.api import nats
from scheduler_svc.api.json_schema import Components, Json, Problem
from scheduler_svc.api.openapi import openapi
from scheduler_svc.coordinator import delivery
from scheduler_svc.federation.link import PREFIX
from scheduler_svc.model import protocol
from scheduler_svc.model.check import CheckRequest, CheckResult
from scheduler_svc.model.events import CloudEvent, CloudNews
from scheduler_svc.model.feed import PlannerUpdate
from scheduler_svc.model.load import LoadUpdate
from scheduler_svc.model.resource import Resource
from scheduler_svc.model.scheduling import SchedulingView
from scheduler_svc.model.workflow import Workflow

_TOKENS = {
    "peer": "The id of a peer.",
    "to": "The peer that is asked.",
    "from": "The peer that asks.",
    "replica": "The `replica` of the snapshot's previous page.",
    "caller": "The project that asks.",
    "type": "The `type` of the event or notice in `data`.",
}


class Subject(Struct, frozen=True):
    name: str
    address: str  # after the prefix
    message: Any
    reply: Any = None
    actions: tuple[str, ...] = ("send", "receive")
    summary: str | None = None  # default: the first line of the message's docstring


_BETWEEN_PEERS = "peer.{to}.{from}"

SUBJECTS = [
    Subject("planner", "planner.{peer}", PlannerUpdate),
    Subject("usage", "usage.{peer}", LoadUpdate),
    Subject("snapshot", f"{_BETWEEN_PEERS}.snapshot", protocol.SnapshotRequest, protocol.SnapshotPage),
    Subject(
        "snapshot_page",
        f"{_BETWEEN_PEERS}.snapshot.{{replica}}",
        protocol.SnapshotRequest,
        protocol.SnapshotPage,
        summary="Ask the replica that began a snapshot for its next page.",
    ),
    *(
        Subject(verb, f"{_BETWEEN_PEERS}.{verb}", request, protocol.Answer)
        for request, verb in delivery.VERBS.items()
    ),
    Subject("hello", f"{_BETWEEN_PEERS}.hello", protocol.Hello, protocol.Greeting),
    Subject("report", f"{_BETWEEN_PEERS}.report", protocol.Report, protocol.Verdict),
    Subject("rules", f"{_BETWEEN_PEERS}.rules", protocol.RulesRequest, protocol.OwnerRules),
    Subject("event", "events.{peer}.{type}", CloudEvent, actions=("send",)),
    Subject("notice", "notices.{peer}.{type}", CloudNews, actions=("send",)),
    *(
        Subject(
            f"api_{name}",
            f"api.{{peer}}.{{caller}}.{name}",
            verb.request,
            verb.reply,
            actions=("receive",),
            summary=getdoc(verb.handler),
        )
        for name, verb in nats.VERBS.items()
    ),
]


def asyncapi() -> Json:
    components = Components(
        "#/components/schemas/",
        read=[subject.message for subject in SUBJECTS],
        written=[Problem, *(subject.reply for subject in SUBJECTS if subject.reply)],
    )
    channels: Json = {}
    operations: Json = {}
    for subject in SUBJECTS:
        channels |= _channels(subject, components)
        operations |= {f"{action}_{subject.name}": _operation(subject, action) for action in subject.actions}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "scheduler-svc",
            "version": "1",
            "description": "Planner updates, calls between peers, and calls from other services. "
            "One replica of a peer answers each request, with a problem if it is bad or fails. A bad update "
            "is logged and dropped. Between peers, a message that is too large for NATS is sent as gzip. "
            "Rates are whole billionths of their currency, and sums whole millionths. A peer's replicas also "
            "talk among themselves, on peer.PEER.PEER.replicas and peer.PEER.PEER.rollcall.",
        },
        "defaultContentType": "application/json",
        "servers": {"nats": {"host": "localhost:4222", "protocol": "nats"}},
        "channels": channels,
        "operations": operations,
        "components": {
            "schemas": {
                name: _allowing_unknown_fields(each) for name, each in components.used_by(channels).items()
            }
        },
    }


def _channels(subject: Subject, components: Components) -> Json:
    def messages(*structs: Any) -> Json:
        return {components.definition(s)["title"]: {"payload": components.schema(s)} for s in structs}

    tokens = re.findall(r"\{(\w+)\}", subject.address)
    channels: Json = {
        subject.name: {
            "address": f"{PREFIX}.{subject.address}",
            "parameters": {token: {"description": _TOKENS[token]} for token in tokens},
            "messages": messages(subject.message),
        }
    }
    if subject.reply:
        channels[f"{subject.name}_reply"] = {
            "address": None,
            "description": "The inbox that the request names.",
            "messages": messages(subject.reply, Problem),
        }
    return channels


def _operation(subject: Subject, action: str) -> Json:
    operation: Json = {
        "action": action,
        "summary": (subject.summary or getdoc(subject.message) or "").partition("\n")[0],
        "channel": {"$ref": f"#/channels/{subject.name}"},
    }
    if subject.reply:
        operation["reply"] = {"channel": {"$ref": f"#/channels/{subject.name}_reply"}}
    return operation


def _allowing_unknown_fields(definition: Json) -> Json:
    """Over NATS, unknown fields are ignored."""
    return {key: value for key, value in definition.items() if key != "additionalProperties"}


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
    "rules-request": protocol.RulesRequest,
    "rules": protocol.OwnerRules,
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


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m scheduler_svc.api.schemas", description="Write the schemas.")
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files().items():
        (folder / name).write_bytes(text.encode())
