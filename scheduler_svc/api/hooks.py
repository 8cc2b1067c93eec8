"""What Litestar runs around a handler, in order: middleware, guards, validation, dependencies, errors.

A handler names its body `data` and its query `params`, and the codec decodes both, because Litestar's own
decoding is lax. Its `opt` may set `public`, `token_in_url`, and for OpenAPI `errors`, `other_media_type` and
`with`.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints
from urllib.parse import parse_qsl

import structlog
from litestar import Request, Response
from litestar.connection import ASGIConnection
from litestar.di import NamedDependency, Provide
from litestar.exceptions import HTTPException
from litestar.handlers import BaseRouteHandler
from litestar.params import FromPath, JSONBody, SkipValidation
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Scope
from msgspec import Meta

from scheduler_svc.api.requests import PROBLEM, RequestContext, decode_body, etag_header
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.codec import Input, convert, encode
from scheduler_svc.model.errors import Forbidden, Invalid, Problem
from scheduler_svc.model.names import require_id
from scheduler_svc.model.page import Paging
from scheduler_svc.model.versions import Precondition
from scheduler_svc.peer import Peer

T = TypeVar("T")
Params = NamedDependency[T]  # the query string, decoded
Paged = Params[Paging]
Body = JSONBody[T]
PathId = FromPath[str]
Connection = ASGIConnection[Any, Any, Any, Any]
CurrentPeer = NamedDependency[SkipValidation[Peer]]
CurrentCaller = NamedDependency[SkipValidation[Caller]]
CurrentContext = NamedDependency[SkipValidation[RequestContext]]
IfMatch = NamedDependency[SkipValidation[Precondition]]

# In a query string, the + of an offset that was not escaped arrives as a space.
_UNESCAPED_OFFSET = re.compile(r"(?<=\d) (?=\d\d:\d\d$)")

log = structlog.get_logger()


@cache
def declared_types(function: Callable[..., Any]) -> dict[str, Any]:
    """The types of a handler's parameters and reply, with msgspec's constraints, not Litestar's markers."""
    types = get_type_hints(function, include_extras=True)
    for name, declared in types.items():
        if get_origin(declared) is Annotated:
            bare, *notes = get_args(declared)
            constraints = [note for note in notes if isinstance(note, Meta)]
            types[name] = Annotated[bare, *constraints] if constraints else bare
    return types


def with_context(app: ASGIApp) -> ASGIApp:
    """Middleware that gives a request its context, and records it. Pages, sockets and OPTIONS get none."""

    async def middleware(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http" or not scope["route_handler"].resolve_include_in_schema():
            await app(scope, receive, send)
            return
        state, status = scope["state"], 500
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        route, path_id = f"{method} {scope['path_template']}", next(iter(scope["path_params"].values()), "")
        context = state["context"] = RequestContext(
            state["peer"], state["recorder"], route, path_id, dict(scope["headers"]), receive
        )

        async def send_reply(message: Any) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                context.release()  # a slow reader must not keep its place
                status = message["status"]
                message["headers"] = [*message["headers"], *context.reply_headers(status)]
            await send(message)

        try:
            await app(scope, receive, send_reply)
        finally:
            context.release()
        context.record(status)

    return middleware


async def authenticate(connection: Connection, handler: BaseRouteHandler) -> None:
    state = connection.scope["state"]
    if "context" in state and not handler.opt.get("public"):
        query = state["query"] = _parse_query(connection.scope["query_string"])
        await state["context"].identify(query.pop("token", "") if handler.opt.get("token_in_url") else "")


async def admin_only(connection: Connection, _: BaseRouteHandler) -> None:
    if connection.state.context.caller.role is not Role.ADMIN:
        raise Forbidden("This needs the admin role")


async def validate_and_admit(request: Request[Any, Any, Any]) -> None:
    """Runs after the guards, so that a caller who may not use a route learns nothing of its input."""
    state = request.scope["state"]
    if not (context := state.get("context")) or not context.caller:
        return
    declared = declared_types(request.route_handler.fn)
    state["params"] = convert(state["query"], declared.get("params", Input), from_text=True)
    if context.path_id:
        require_id(context.path_id, "id")
    if "data" in declared:
        state["body"] = await context.read_body()
    if getattr(state["params"], "wait_s", 0):
        context.admit_long_poll(context.caller)
    else:
        context.admit()


def _parse_query(query: bytes) -> dict[str, str]:
    try:
        pairs = parse_qsl(query.decode("latin-1"), max_num_fields=32)
    except ValueError:
        raise Invalid("The query has too many parameters") from None
    given = dict(pairs)
    if repeated := [name for name, value in pairs if given[name] != value]:
        raise Invalid(f"The query gives `{repeated[0][:100]}` twice, and it takes one value")
    return {name: _UNESCAPED_OFFSET.sub("+", value) for name, value in pairs}


class StrictRequest(Request[Any, Any, Any]):
    """Litestar fills a handler's `data` from these two methods."""

    async def body(self) -> bytes:
        return bytes(self.state.body)

    async def json(self) -> Any:
        declared = declared_types(self.route_handler.fn)["data"]
        return await decode_body(self.state.peer, self.state.context.project, self.state.body, declared)


class RecordedResponse(Response[Any]):
    """Tells the context what the handler returned, since the log line names the reply's scheduling."""

    def to_asgi_response(self, app: Any, request: Request[Any, Any, Any], **options: Any) -> ASGIResponse:
        request.state.context.outcome = self.content
        self.headers.update(etag_header(self.content))
        return super().to_asgi_response(app, request, **options)


# Each dependency names the one before it. Litestar would start a task for each of several independent ones,
# which costs more than most handlers do.
async def _peer(scope: Scope) -> Any:
    return scope["state"]["peer"]


async def _context(scope: Scope, peer: CurrentPeer) -> Any:
    return scope["state"]["context"]


async def _caller(context: CurrentContext) -> Any:
    return context.caller


async def _params(scope: Scope, caller: CurrentCaller) -> Any:
    return scope["state"]["params"]


async def _precondition(context: CurrentContext) -> Any:
    given = (context.headers.get(name) for name in (b"if-match", b"if-none-match"))
    return Precondition(*(None if value is None else value.decode("latin-1") for value in given))


DEPENDENCIES = {
    "peer": Provide(_peer),
    "context": Provide(_context),
    "caller": Provide(_caller),
    "params": Provide(_params),
    "precondition": Provide(_precondition),
}


def problem_response(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
    """The exception handler. Without a context, the error is Litestar's own, such as an unknown path."""
    headers, path = None, request.scope["path"][:200]
    if context := request.scope["state"].get("context"):
        problem = context.fail(error)
    else:
        if not isinstance(error, HTTPException):
            log.error("request failed", path=path, exc_info=error)
            error = HTTPException("The service failed. Its log has the cause")
        codes = {404: "not_found", 405: "method_not_allowed", 500: "internal"}
        detail = f"{request.scope.get('method')} {path}: {error.detail}"
        problem = Problem(detail, code=codes.get(error.status_code, "invalid"))
        problem.status, headers = error.status_code, error.headers
    body = encode(problem.document())
    return Response(body, status_code=problem.status, media_type=PROBLEM, headers=headers)
