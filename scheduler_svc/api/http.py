"""The HTTP application: Litestar, and in front of it a raw path for checks and confirmations."""

import re
from collections import defaultdict
from copy import copy
from functools import cache
from typing import Any

from litestar import Litestar, Response
from litestar._asgi.asgi_router import is_valid_host  # type: ignore[attr-defined]
from litestar.config.cors import CORSConfig
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp, Scope

from scheduler_svc.api import hooks
from scheduler_svc.api.openapi import HANDLERS
from scheduler_svc.api.requests import JSON, PROBLEM, Recorder, RequestContext, decode_body
from scheduler_svc.api.stream import check_stream
from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.codec import encode
from scheduler_svc.model.scheduling import ConfirmRequest
from scheduler_svc.peer import Peer
from scheduler_svc.web.pages import page

CHECK = "POST /v1/check"
CHECK_STORED = "POST /v1/workflows/{id}/check"
CONFIRM = "POST /v1/schedulings/{id}/confirm"

_STORED_PATH = re.compile(r"/v1/workflows/([\w-]{1,128})/check", re.ASCII)
_CONFIRM_PATH = re.compile(r"/v1/schedulings/([\w-]{1,128})/confirm", re.ASCII)


def create_app(peer: Peer) -> ASGIApp:
    litestar, recorder = _litestar(tuple(peer.settings.origins)), Recorder(peer)

    async def app(scope: Any, receive: Any, send: Any) -> None:
        if scope.get("method") == "POST" and not scope["query_string"]:
            route, path_id = _raw_route(scope["path"])
            headers = dict(scope["headers"])
            # A request with an `Origin` or a bad `Host` goes to Litestar, which handles CORS and hosts.
            if route and b"origin" not in headers and is_valid_host(headers.get(b"host", b"localhost")):
                context = RequestContext(peer, recorder, route, path_id, headers, receive)
                await _answer_raw(context, send)
                return
        scope["state"] = {"peer": peer, "recorder": recorder, "login": peer.authenticator.login}
        await litestar(scope, receive, send)

    return app


@cache
def _litestar(origins: tuple[str, ...]) -> Litestar:
    """Litestar is slow to build, so the peers of a process share one, and each request names its peer."""
    handlers = [_with_head(handler) for handler in HANDLERS]
    cors = CORSConfig(allow_origins=list(origins), expose_headers=["ETag", "Retry-After", "X-Request-Id"])
    return Litestar(
        [_options(handlers), *handlers, check_stream, page],
        cors_config=cors if origins else None,
        middleware=[hooks.with_context],
        guards=[hooks.authenticate],
        before_request=hooks.validate_and_admit,
        dependencies=hooks.DEPENDENCIES,
        request_class=hooks.StrictRequest,
        response_class=hooks.RecordedResponse,
        exception_handlers={Exception: hooks.problem_response},
        openapi_config=None,
        logging_config=None,
    )


def _with_head(handler: HTTPRouteHandler) -> HTTPRouteHandler:
    if "GET" in handler.http_methods:
        handler = copy(handler)
        handler.http_methods = {"GET", "HEAD"}
    return handler


def _options(handlers: list[HTTPRouteHandler]) -> HTTPRouteHandler:
    """Litestar's own answer to OPTIONS lists only the methods of a path's first handler."""
    methods: dict[str, set[str]] = defaultdict(lambda: {"OPTIONS"})
    for handler in handlers:
        for path in handler.paths:
            methods[path] |= handler.http_methods
    allowed = {path.replace(":str", ""): ", ".join(sorted(names)) for path, names in methods.items()}

    @HTTPRouteHandler(list(methods), http_method="OPTIONS", include_in_schema=False)
    async def options(scope: Scope) -> Response[None]:
        return Response(None, status_code=204, headers={"Allow": allowed[scope["path_template"]]})

    return options


def _raw_route(path: str) -> tuple[str, str]:
    """The route and the id in its path. Both are empty for a path that is left to Litestar."""
    if path == "/v1/check":
        return CHECK, ""
    if match := _CONFIRM_PATH.fullmatch(path):
        return CONFIRM, match[1]
    if match := _STORED_PATH.fullmatch(path):
        return CHECK_STORED, match[1]
    return "", ""


async def _answer_raw(context: RequestContext, send: Any) -> None:
    """Do what the handlers `check`, `check_stored` and `confirm` do, without Litestar.

    Litestar's layers are too slow for these routes. A check that holds nothing runs at about 0.7 of a bare
    handler's rate this way, and at 0.3 through Litestar. Confirming through Litestar cuts the rate of
    bookings by about a third.
    """
    try:
        context.outcome = await _call_peer(context)
        status, media_type, body = 200, JSON, encode(context.outcome)
    except Exception as error:
        problem = context.fail(error)
        status, media_type, body = problem.status, PROBLEM, encode(problem.document())
    finally:
        context.release()
    headers = context.reply_headers(status)
    headers += (b"content-type", media_type.encode()), (b"content-length", b"%d" % len(body))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
    context.record(status)


async def _call_peer(context: RequestContext) -> object:
    peer, key = context.peer, context.idempotency_key
    caller = await context.identify()
    body = await context.read_body()
    context.admit()
    if context.route == CONFIRM:
        confirmation = await decode_body(peer, caller.project, body, ConfirmRequest)
        return await peer.schedulings.confirm(caller, context.path_id, confirmation, key)
    request = await decode_body(peer, caller.project, body, CheckRequest)
    return await peer.checks.check(caller, request, context.path_id or None, key, context.gone)
