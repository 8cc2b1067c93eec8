"""The Litestar app. Bodies are decoded here, by the codec, since Litestar's own decoding is lax."""

import re
from typing import Any
from urllib.parse import parse_qsl

import structlog
from litestar import Litestar, Request, Response
from litestar.exceptions import HTTPException
from litestar.handlers import HTTPRouteHandler

from scheduler_svc.api import gate
from scheduler_svc.api.endpoint import Call, Document, Endpoint, Put
from scheduler_svc.api.routes import ENDPOINTS
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Role
from scheduler_svc.model.codec import convert, decode, encode
from scheduler_svc.model.errors import Forbidden, Invalid, Problem, TooLarge
from scheduler_svc.model.names import require_id
from scheduler_svc.peer import Peer

JSON = "application/json"
PROBLEM = "application/problem+json"

AnyRequest = Request[Any, Any, Any]

# In a query string, the + of an offset that was not escaped arrives as a space.
_UNESCAPED_OFFSET = re.compile(r"(?<=\d) (?=\d\d:\d\d$)")

log = structlog.get_logger()


def create_app(peer: Peer) -> Litestar:
    return Litestar(
        [_route(peer, endpoint) for endpoint in ENDPOINTS],
        exception_handlers={Exception: _failure},
        request_max_body_size=limits.BODY_BYTES,
        openapi_config=None,
        logging_config=None,
    )


def _route(peer: Peer, endpoint: Endpoint) -> HTTPRouteHandler:
    async def handle(request: AnyRequest) -> Response[bytes]:
        try:
            return _respond(await endpoint.handler(await _call(peer, endpoint, request)))
        except Problem as problem:
            return _refuse(problem)

    path = re.sub(r"\{\w+\}", "{id:str}", endpoint.path, count=1)
    return HTTPRouteHandler(path, http_method=endpoint.method, status_code=200)(handle)  # type: ignore[arg-type]


async def _call(peer: Peer, endpoint: Endpoint, request: AnyRequest) -> Call[Any]:
    headers = dict(request.scope["headers"])
    caller = gate.LOCAL_ADMIN if endpoint.public else gate.admit(headers)
    if endpoint.admin and caller.role is not Role.ADMIN:
        raise Forbidden("This needs the admin role")
    path_id = request.scope["path_params"].get("id", "")
    if endpoint.body:
        given = decode((await request.body()).strip() or b"{}", endpoint.body)
    else:
        given = _query(request.scope["query_string"], endpoint.query) if endpoint.query else None
    key = headers.get(b"idempotency-key", b"").decode("latin-1")
    accept = headers.get(b"accept", b"").decode("latin-1")
    return Call(peer, caller, path_id and require_id(path_id, "id"), given, key, accept)


def _query(query: bytes, into: Any) -> Any:
    try:
        pairs = parse_qsl(query.decode("latin-1"), max_num_fields=32)
    except ValueError:
        raise Invalid("The query has too many parameters") from None
    return convert({name: _UNESCAPED_OFFSET.sub("+", value) for name, value in pairs}, into, from_text=True)


def _respond(reply: object) -> Response[bytes]:
    if reply is None:
        return Response(b"", status_code=204)
    if isinstance(reply, Put):
        return Response(encode(reply.value), status_code=201 if reply.created else 200, media_type=JSON)
    if isinstance(reply, Document):
        headers = {"Content-Disposition": f'inline; filename="{reply.filename}"'} if reply.filename else None
        return Response(reply.content, media_type=reply.media_type, headers=headers)
    return Response(encode(reply), media_type=JSON)


def _refuse(problem: Problem, headers: dict[str, str] | None = None) -> Response[bytes]:
    if problem.status in (429, 503):
        headers = {"Retry-After": "1"}
    return Response(
        encode(problem.document()), status_code=problem.status, media_type=PROBLEM, headers=headers
    )


def _failure(request: AnyRequest, error: Exception) -> Response[bytes]:
    """What Litestar refuses by itself, and faults of ours."""
    if not isinstance(error, HTTPException):
        log.error("request failed", path=request.scope["path"], exc_info=error)
        return _refuse(Problem("The service failed. Its log has the cause"))
    if error.status_code == TooLarge.status:
        return _refuse(TooLarge(f"The body is larger than {limits.BODY_BYTES} bytes"))
    code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "invalid")
    problem = Problem(
        f"{request.scope.get('method')} {request.scope['path'][:200]}: {error.detail}", code=code
    )
    problem.status = error.status_code
    return _refuse(problem, error.headers)
