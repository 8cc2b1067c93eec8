"""The OpenAPI document: Litestar's paths and operations, with the codec's schemas and our problems."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from http import HTTPStatus
from inspect import getdoc
from typing import Annotated, Any, get_args, get_origin

from litestar import Litestar, Response, get
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components as SpecComponents
from litestar.openapi.spec import Schema, SecurityScheme
from litestar.plugins import OpenAPISchemaPlugin
from litestar.typing import FieldDefinition

from scheduler_svc.api import routes
from scheduler_svc.api.hooks import DEPENDENCIES, admin_only, declared_types
from scheduler_svc.api.json_schema import Components, Json, Problem, without_null
from scheduler_svc.api.requests import JSON, PROBLEM
from scheduler_svc.coordinator import idempotency
from scheduler_svc.model.codec import encode
from scheduler_svc.model.names import Id

# Python's own phrases differ between its versions, and the document must not.
_DESCRIPTIONS = {
    200: "The answer.",
    201: "Created.",
    204: "Done.",
    400: "The request is malformed or invalid.",
    401: "There is no valid token.",
    403: "This role, host or origin may not do that.",
    404: "The id is unknown.",
    409: "The present state forbids it.",
    412: "It is not the version that `If-Match` or `If-None-Match` asks for.",
    413: "The body is too large.",
    429: "The caller is past a limit.",
    503: "Try again. A write may have taken effect.",
}
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Makes a repeat of a check, a confirmation or a claim harmless for a day, on any replica. "
    "It may be in double quotes. With another request, the key gets 409. Each user has keys of their own, "
    "and a check that only looks does not use one up.",
    "schema": {"type": "string", "maxLength": idempotency.LONGEST},
}
_PROJECT = {
    "name": "X-Project",
    "in": "header",
    "description": "Which of the caller's projects to act for. Any other gets 403.",
    "schema": {"type": "string"},
}
_PRECONDITIONS = [
    {"name": name, "in": "header", "description": description, "schema": {"type": "string"}}
    for name, description in (
        ("If-Match", "The `ETag` that was read. If it has changed since, the answer is 412."),
        ("If-None-Match", "With `*`, the answer is 412 if it exists."),
    )
]
_IF_NONE_MATCH = _PRECONDITIONS[1] | {"description": "The last `ETag`. If it is current, the answer is 304."}
_TOKEN_IN_URL = {
    "name": "token",
    "in": "query",
    "description": "A calendar link's token, in place of the Authorization header.",
    "schema": {"type": "string"},
}
_BEARER = "Not needed by a peer without authentication, which listens on loopback."


@get("/openapi.json", media_type=JSON, tags=["health"], opt={"public": True})
async def get_openapi() -> Response[bytes]:
    """This API, as OpenAPI 3.1.

    A field's default is given as `x-default`, because generators of clients take a field with a `default` as
    always present.
    """
    return Response(_encoded())


HANDLERS = [*routes.HANDLERS, get_openapi]


@cache
def _encoded() -> bytes:
    return encode(openapi())


def openapi(handlers: Sequence[HTTPRouteHandler] = HANDLERS) -> Json:
    declared = [declared_types(handler.fn) for handler in handlers]
    read = [Id, *(types[name] for types in declared for name in ("data", "params") if name in types)]
    written = [Problem, *(_reply_type(types["return"]) for types in declared)]
    written += [reply for handler in handlers for reply in handler.opt.get("with", {}).values()]
    components = Components("#/components/schemas/", read=read, written=written)
    config = OpenAPIConfig(
        title="scheduler-svc",
        version="1",
        description="Check, hold and confirm compute and storage across peers.",
        security=[{"bearer": []}],
        components=SpecComponents(
            security_schemes={"bearer": SecurityScheme("http", scheme="bearer", description=_BEARER)}
        ),
        operation_id_creator=lambda handler, *_: handler.handler_name,
    )
    plugins = [_CodecSchemas(components, read)]
    app = Litestar(
        handlers, dependencies=DEPENDENCIES, plugins=plugins, openapi_config=config, logging_config=None
    )
    document: Json = app.openapi_schema.to_schema()
    del document["servers"]

    by_name = {handler.handler_name: handler for handler in handlers}
    statuses: set[int] = set()
    for operations in document["paths"].values():
        for operation in operations.values():
            handler = by_name[operation["operationId"]]
            _describe(operation, handler)
            _describe_input(operation, handler, components)
            statuses.update(_describe_responses(operation, handler))
            _describe_wider_replies(operation, handler, components)
    problems = {f"Problem{status}": _problem(status, components) for status in sorted(statuses)}
    schemas = components.used_by(document["paths"] | problems)
    for schema in schemas.values():
        _describe_defaults(schema)
    document["components"] |= {"responses": problems, "schemas": schemas}
    return document


@dataclass
class _FinishedSchema(Schema):
    json: Json = field(default_factory=dict)

    def to_schema(self) -> Json:
        return self.json


class _CodecSchemas(OpenAPISchemaPlugin):
    """Litestar's own schemas of structs differ from the codec in their constraints and nulls."""

    def __init__(self, components: Components, read: list[Any]) -> None:
        self._components = components
        # Litestar passes a type without its outer constraints, so that an `Id` arrives as `str`.
        self._constrained = {get_args(each)[0]: each for each in read if get_origin(each) is Annotated}

    def is_plugin_supported_field(self, field_definition: FieldDefinition) -> bool:
        return True

    def to_openapi_schema(self, field_definition: FieldDefinition, schema_creator: Any) -> Schema:
        if (declared := field_definition.annotation) is bytes:
            return _FinishedSchema()
        return _FinishedSchema(json=self._components.schema(self._constrained.get(declared, declared)))


def _describe_defaults(schema: Json) -> None:
    """Rename `default` to `x-default`, since client generators take such a property as always present."""
    for each in schema.get("properties", {}).values():
        if "default" in each:
            each["x-default"] = each.pop("default")


def _reply_type(returned: Any) -> Any:
    return get_args(returned)[0] if get_origin(returned) is Response else returned


def _describe(operation: Json, handler: HTTPRouteHandler) -> None:
    """The summary is the docstring's first paragraph, and the tag is by default the module's name."""
    summary, _, more = (getdoc(handler.fn) or "").partition("\n\n")
    operation["summary"] = " ".join(summary.split())
    operation.setdefault("tags", [handler.fn.__module__.rpartition(".")[2]])
    del operation["deprecated"]
    role = "Needs the admin role." if admin_only in (handler.guards or ()) else ""
    if description := f"{more} {role}".strip():
        operation["description"] = description
    if handler.opt.get("public"):
        operation["security"] = []


def _describe_input(operation: Json, handler: HTTPRouteHandler, components: Components) -> None:
    """Add the parameters that the hooks read, which Litestar does not see."""
    declared, is_post = declared_types(handler.fn), "POST" in handler.http_methods
    parameters = [
        {key: parameter[key] for key in ("name", "in", "required", "schema")}
        for parameter in operation.get("parameters", ())
    ]
    if handler.opt.get("token_in_url"):
        parameters.append(_TOKEN_IN_URL)
    if "params" in declared:
        query = components.definition(declared["params"])
        required = query.get("required", ())
        if meaning := query.get("description"):
            operation["description"] = f"{operation.get('description', '')}\n\n{meaning}".strip()
        parameters += [
            {"name": name, "in": "query", "required": name in required, "schema": without_null(schema)}
            for name, schema in query["properties"].items()
        ]
    if is_post:
        parameters.append(_IDEMPOTENCY_KEY)
    if "precondition" in declared:
        parameters += [_IF_NONE_MATCH] if "GET" in handler.http_methods else _PRECONDITIONS
    if not handler.opt.get("public"):
        parameters.append(_PROJECT)
    if parameters:
        operation["parameters"] = parameters
    if is_post and "data" in declared:  # no body reads as an empty object
        operation["requestBody"]["required"] = "required" in components.definition(declared["data"])


def _describe_responses(operation: Json, handler: HTTPRouteHandler) -> list[int]:
    """Put our problems in the place of Litestar's validation error, and return their statuses."""
    declared, status = declared_types(handler.fn), handler.status_code
    success = {"description": _DESCRIPTIONS[status]}
    content = operation["responses"][str(status)].get("content", {})
    if other := handler.opt.get("other_media_type"):
        content[other] = {"schema": {"type": "string"}}
    if content:
        success["content"] = content
    responses: Json = {str(status): success}
    creates = "PUT" in handler.http_methods and get_origin(declared["return"]) is Response
    if creates:
        responses = {
            "200": success | {"description": "Replaced."},
            "201": success | {"description": "Created."},
        }
    if "precondition" in declared and "GET" in handler.http_methods:
        responses["304"] = {"description": "It has not changed."}
    possible = {
        404: any("{" in path for path in handler.paths) and not creates,
        409: "POST" in handler.http_methods,
        412: "precondition" in declared and "GET" not in handler.http_methods,
        413: "data" in declared,
        **dict.fromkeys((400, 401, 403, 429, 503), not handler.opt.get("public")),
    }
    errors = sorted({*handler.opt.get("errors", ()), *filter(possible.get, possible)})
    problems = {str(error): {"$ref": f"#/components/responses/Problem{error}"} for error in errors}
    operation["responses"] = responses | problems
    return errors


def _describe_wider_replies(operation: Json, handler: HTTPRouteHandler, components: Components) -> None:
    """Describe separately a reply that a parameter widens, so that the usual one keeps its narrow enums."""
    for parameter, reply in handler.opt.get("with", {}).items():
        operation["responses"]["200"][f"x-with-{parameter}"] = {"schema": components.schema(reply)}


def _problem(status: int, components: Components) -> Json:
    return {
        "description": _DESCRIPTIONS.get(status) or HTTPStatus(status).phrase,
        **({"headers": _RETRY_AFTER} if status in (429, 503) else {}),
        "content": {PROBLEM: {"schema": components.schema(Problem)}},
    }
