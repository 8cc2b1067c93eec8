"""The Litestar app. Bodies are decoded here, by the codec, since Litestar's own decoding is lax."""

import asyncio
import re
from collections.abc import Iterable
from time import perf_counter
from typing import Any
from urllib.parse import parse_qsl

import structlog
from litestar import Litestar, Request, Response
from litestar.config.cors import CORSConfig
from litestar.exceptions import HTTPException
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp

from scheduler_svc.access.authenticator import LOCAL_ADMIN
from scheduler_svc.api import gate
from scheduler_svc.api.bodies import read_body
from scheduler_svc.api.endpoint import Call, Endpoint
from scheduler_svc.api.record import new_request_id, record
from scheduler_svc.api.replies import PROBLEM, refusal, reply_to
from scheduler_svc.api.routes import ENDPOINTS
from scheduler_svc.api.stream import stream_routes
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.codec import Input, convert, encode
from scheduler_svc.model.errors import Forbidden, Invalid, Problem, TooLarge
from scheduler_svc.model.names import require_id
from scheduler_svc.peer import Peer
from scheduler_svc.web.pages import page_routes

BODY_WITHIN_S = 30

# In a query string, the + of an offset that was not escaped arrives as a space.
_UNESCAPED_OFFSET = re.compile(r"(?<=\d) (?=\d\d:\d\d$)")
_is_request_id = re.compile(rb"[\w.:-]{1,128}").fullmatch

log = structlog.get_logger()


def create_app(peer: Peer) -> Litestar:
    paths: dict[str, list[Endpoint]] = {}
    for endpoint in ENDPOINTS:
        paths.setdefault(re.sub(r"\{\w+\}", "{id:str}", endpoint.path), []).append(endpoint)
    cors = CORSConfig(allow_origins=peer.settings.origins, expose_headers=["Retry-After", "X-Request-Id"])
    return Litestar(
        [*(_route(peer, *each) for each in paths.items()), *stream_routes(peer), *page_routes()],
        cors_config=cors if peer.settings.origins else None,
        exception_handlers={Exception: _failure},
        openapi_config=None,
        logging_config=None,
    )


def _route(peer: Peer, path: str, endpoints: Iterable[Endpoint]) -> HTTPRouteHandler:
    methods = {endpoint.method: endpoint for endpoint in endpoints}
    if "GET" in methods:
        methods["HEAD"] = methods["GET"]

    async def exchange(scope: Any, receive: Any, send: Any) -> None:
        await _Exchange(peer, methods[scope["method"]], scope, receive).run(send)

    async def handle() -> ASGIApp:
        return exchange

    return HTTPRouteHandler(path, http_method=list(methods), status_code=200)(handle)  # type: ignore[arg-type]


class _Exchange:
    """One request: admit it, decode it, answer it, and leave a trace."""

    __slots__ = ("caller", "endpoint", "headers", "id", "peer", "receive", "scope", "size")

    def __init__(self, peer: Peer, endpoint: Endpoint, scope: Any, receive: Any) -> None:
        self.peer = peer
        self.endpoint = endpoint
        self.scope = scope
        self.receive = receive
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.id: str = scope["path_params"].get("id", "")
        self.caller: Caller | None = None
        self.size = 0  # of the body, as far as the throttle has admitted it

    async def run(self, send: Any) -> None:
        began, given_id = perf_counter(), self.headers.get(b"x-request-id")
        request_id = given_id.decode() if given_id and _is_request_id(given_id) else new_request_id()
        try:
            outcome = await self._answer()
        except Problem as problem:
            outcome = problem
        except Exception:
            log.exception("request failed", request_id=request_id, route=self.endpoint.route)
            outcome = Problem(f"The service failed. Its log has the cause, under {request_id}")
        status, headers, body = refusal(outcome) if isinstance(outcome, Problem) else reply_to(outcome)
        headers.append((b"x-request-id", request_id.encode()))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        record(
            self.peer,
            self.endpoint.route,
            status,
            perf_counter() - began,
            request_id=request_id,
            caller=self.caller,
            subject=self.id[:128],
            outcome=outcome,
        )

    async def _answer(self) -> object:
        peer, endpoint, headers = self.peer, self.endpoint, self.headers
        if endpoint.public:
            return await endpoint.handler(Call(peer, LOCAL_ADMIN, "", None, None))
        query = _query(self.scope["query_string"]) if self.scope["query_string"] else {}
        caller = await self._admit(query.pop("token", "") if endpoint.token_in_url else "")
        given = convert(query, endpoint.query or Input, from_text=True) if query or endpoint.query else None
        path_id = self.id and require_id(self.id, "id")
        key, accept = headers.get(b"idempotency-key", b"").decode("latin-1"), headers.get(b"accept", b"")
        if getattr(given, "wait_s", 0):
            with peer.throttle.stream(caller.project):
                return await endpoint.handler(Call(peer, caller, path_id, given, key))

        length = headers.get(b"content-length", b"") if endpoint.body else b""
        self.size = _require_size(int(length[:20])) if length.isdigit() else 0
        peer.throttle.enter(self.size)
        try:
            if endpoint.body:
                given = await read_body((await self._body()).strip() or b"{}", endpoint.body)
            call = Call(peer, caller, path_id, given, key, accept.decode("latin-1"), self._gone)
            return await endpoint.handler(call)
        finally:
            peer.throttle.leave(self.size)

    async def _admit(self, token_in_url: str) -> Caller:
        gate.require_origin(self.peer, self.headers)
        token = token_in_url or gate.bearer(self.headers)
        self.caller = caller = await self.peer.authenticator.identify(token, in_url=bool(token_in_url))
        self.peer.throttle.count(caller.project)
        if self.endpoint.admin and caller.role is not Role.ADMIN:
            raise Forbidden("This needs the admin role")
        return caller

    async def _body(self) -> bytes:
        body, more = bytearray(), True
        try:
            async with asyncio.timeout(BODY_WITHIN_S):
                while more:
                    message = await self.receive()
                    if message["type"] != "http.request":
                        raise Invalid("The caller left before the body was complete")
                    body += message.get("body", b"")
                    if len(body) > self.size:
                        self.peer.throttle.grow(_require_size(len(body)) - self.size)
                        self.size = len(body)
                    more = message.get("more_body", False)
        except TimeoutError:
            raise Invalid(f"The body did not arrive within {BODY_WITHIN_S} s") from None
        return bytes(body)

    async def _gone(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass


def _require_size(size: int) -> int:
    if size > limits.BODY_BYTES:
        raise TooLarge(f"The body is larger than {limits.BODY_BYTES} bytes")
    return size


def _query(query: bytes) -> dict[str, str]:
    try:
        pairs = parse_qsl(query.decode("latin-1"), max_num_fields=32)
    except ValueError:
        raise Invalid("The query has too many parameters") from None
    return {name: _UNESCAPED_OFFSET.sub("+", value) for name, value in pairs}


def _failure(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
    """What Litestar refuses by itself."""
    if not isinstance(error, HTTPException):
        log.error("request failed", path=request.scope["path"][:200], exc_info=error)
        error = HTTPException("The service failed. Its log has the cause")
    code = {404: "not_found", 405: "method_not_allowed", 500: "internal"}.get(error.status_code, "invalid")
    problem = Problem(
        f"{request.scope.get('method')} {request.scope['path'][:200]}: {error.detail}", code=code
    )
    problem.status = error.status_code
    return Response(
        encode(problem.document()), status_code=problem.status, media_type=PROBLEM, headers=error.headers
    )
