"""The OpenAPI document."""

import re
from collections.abc import Sequence
from http import HTTPStatus
from inspect import getdoc

from scheduler_svc.api.endpoint import Endpoint
from scheduler_svc.api.replies import JSON, PROBLEM
from scheduler_svc.api.routes import ENDPOINTS
from scheduler_svc.api.schemas.components import Components, Json, without_null
from scheduler_svc.api.schemas.problem import Problem
from scheduler_svc.coordinator import idempotency
from scheduler_svc.model.names import Id

# Python's own phrases differ between its versions, and the document must not.
_CAUSES = {
    400: "The request is malformed or invalid.",
    401: "There is no valid token.",
    403: "This role, host or origin may not do that.",
    404: "The id is unknown.",
    409: "The present state forbids it.",
    413: "The body is too large.",
    429: "The caller is past a limit.",
    503: "Try again. A write may have taken effect.",
}
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Makes a repeat of this request harmless. With another request, the key gets 409.",
    "schema": {"type": "string", "maxLength": idempotency.LONGEST},
}


def openapi(endpoints: Sequence[Endpoint] = ENDPOINTS) -> Json:
    components = Components(
        "#/components/schemas/",
        read=[Id, *(given for each in endpoints for given in (each.body, each.query) if given)],
        written=[Problem, *(each.reply for each in endpoints if each.reply)],
    )
    paths: Json = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint, components)
    statuses = sorted({status for endpoint in endpoints for status in _refusals(endpoint)})
    problems = {f"Problem{status}": _problem(status, components) for status in statuses}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "scheduler-svc",
            "version": "1",
            "description": "Check, hold and confirm compute and storage across peers.",
        },
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "bearer": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "Not needed by a peer without authentication, which listens on loopback.",
                }
            },
            "responses": problems,
            "schemas": components.used_by(paths | problems),
        },
    }


def _operation(endpoint: Endpoint, components: Components) -> Json:
    handler = endpoint.handler
    summary, _, more = (getdoc(handler) or "").partition("\n\n")
    operation: Json = {
        "operationId": handler.__name__,
        "tags": [handler.__module__.rpartition(".")[2]],
        "summary": " ".join(summary.split()),
    }
    if description := f"{more} {'Needs the admin role.' if endpoint.admin else ''}".strip():
        operation["description"] = description
    if endpoint.public:
        operation["security"] = []
    if parameters := _parameters(endpoint, components):
        operation["parameters"] = parameters
    if endpoint.body:
        # No body reads as an empty object.
        operation["requestBody"] = {
            "required": endpoint.method != "POST" or "required" in components.definition(endpoint.body),
            "content": {JSON: {"schema": components.schema(endpoint.body)}},
        }
    operation["responses"] = _successes(endpoint, components) | {
        str(status): {"$ref": f"#/components/responses/Problem{status}"} for status in _refusals(endpoint)
    }
    return operation


def _parameters(endpoint: Endpoint, components: Components) -> list[Json]:
    parameters: list[Json] = [
        {"name": name, "in": "path", "required": True, "schema": components.schema(Id)}
        for name in re.findall(r"\{(\w+)\}", endpoint.path)
    ]
    if endpoint.token_in_url:
        about = "A calendar link's token, in place of the Authorization header."
        parameters.append(
            {"name": "token", "in": "query", "description": about, "schema": {"type": "string"}}
        )
    if endpoint.query:
        query = components.definition(endpoint.query)
        required = query.get("required", ())
        parameters += [
            {"name": name, "in": "query", "required": name in required, "schema": without_null(schema)}
            for name, schema in query["properties"].items()
        ]
    return [*parameters, _IDEMPOTENCY_KEY] if endpoint.method == "POST" else parameters


def _successes(endpoint: Endpoint, components: Components) -> Json:
    content: Json = {media_type.partition(";")[0]: {} for media_type in endpoint.media_types}
    if endpoint.reply:
        content[JSON] = {"schema": components.schema(endpoint.reply)}
    if not content:
        return {"204": {"description": "Done."}}
    if endpoint.created:
        return {"201": {"description": "Created.", "content": content}}
    if endpoint.method == "PUT" and endpoint.path.endswith("}"):
        return {
            "200": {"description": "Replaced.", "content": content},
            "201": {"description": "Created.", "content": content},
        }
    return {"200": {"description": "The answer.", "content": content}}


def _refusals(endpoint: Endpoint) -> list[int]:
    has_id = "{" in endpoint.path
    creates = endpoint.method == "PUT" and endpoint.path.endswith("}")
    applies = {
        400: not endpoint.public,
        404: has_id and not creates,
        409: endpoint.method == "POST",
        413: endpoint.body,
        **dict.fromkeys((401, 403, 429, 503), not endpoint.public),
    }
    return sorted({*endpoint.errors, *(status for status, possible in applies.items() if possible)})


def _problem(status: int, components: Components) -> Json:
    return {
        "description": _CAUSES.get(status) or HTTPStatus(status).phrase,
        **({"headers": _RETRY_AFTER} if status in (429, 503) else {}),
        "content": {PROBLEM: {"schema": components.schema(Problem)}},
    }
