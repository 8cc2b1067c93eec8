"""The AsyncAPI document: every NATS subject, as one peer sees it."""

import re
from inspect import getdoc
from typing import Any

from msgspec import Struct

from scheduler_svc.api import nats
from scheduler_svc.api.schemas.components import Components, Json
from scheduler_svc.api.schemas.problem import Problem
from scheduler_svc.coordinator import delivery
from scheduler_svc.federation.link import PREFIX
from scheduler_svc.model.events import CloudEvent
from scheduler_svc.model.feed import PlannerUpdate
from scheduler_svc.model.load import LoadUpdate
from scheduler_svc.model.protocol import Answer, Report, SnapshotPage, SnapshotRequest, Verdict

_TOKENS = {
    "peer": "The id of a peer.",
    "to": "The peer that is asked.",
    "from": "The peer that asks.",
    "replica": "The `replica` of the snapshot's previous page.",
    "caller": "The project that asks.",
    "type": "The `type` of the event in `data`.",
}


class Subject(Struct, frozen=True):
    name: str
    address: str  # after the prefix
    message: Any
    reply: Any = None
    actions: tuple[str, ...] = ("send", "receive")
    summary: str | None = None  # default: what the message says of itself


_BETWEEN_PEERS = "peer.{to}.{from}"

SUBJECTS = [
    Subject("planner", "planner.{peer}", PlannerUpdate),
    Subject("usage", "usage.{peer}", LoadUpdate),
    Subject("snapshot", f"{_BETWEEN_PEERS}.snapshot", SnapshotRequest, SnapshotPage),
    Subject(
        "snapshot_page",
        f"{_BETWEEN_PEERS}.snapshot.{{replica}}",
        SnapshotRequest,
        SnapshotPage,
        summary="Ask the replica that began a snapshot for its next page.",
    ),
    *(Subject(verb, f"{_BETWEEN_PEERS}.{verb}", request, Answer) for request, verb in delivery.VERBS.items()),
    Subject("report", f"{_BETWEEN_PEERS}.report", Report, Verdict),
    Subject("event", "events.{peer}.{type}", CloudEvent, actions=("send",)),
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
            "Between peers, a message that is too large for NATS is sent as gzip.",
        },
        "defaultContentType": "application/json",
        "servers": {"nats": {"host": "localhost:4222", "protocol": "nats"}},
        "channels": channels,
        "operations": operations,
        "components": {"schemas": {name: _open(each) for name, each in components.used_by(channels).items()}},
    }


def _channels(subject: Subject, components: Components) -> Json:
    def messages(*structs: Any) -> Json:
        return {
            components.definition(each)["title"]: {"payload": components.schema(each)} for each in structs
        }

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


def _open(definition: Json) -> Json:
    """Over NATS, unknown fields are ignored."""
    return {key: value for key, value in definition.items() if key != "additionalProperties"}
