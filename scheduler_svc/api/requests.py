"""A request's way through the service: admit it, decode it, reply, and record it.

`RequestContext` holds these steps. Litestar's hooks (`hooks.py`) and the raw path (`http.py`) both call them.
"""

import re
from contextlib import ExitStack
from functools import cache, lru_cache
from itertools import count
from secrets import token_hex
from time import perf_counter
from typing import Any, TypeVar
from urllib.parse import urlsplit

import structlog
from litestar import Response

from scheduler_svc.model import limits
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.codec import decode
from scheduler_svc.model.errors import Forbidden, Invalid, Problem, TooLarge
from scheduler_svc.model.names import is_loopback
from scheduler_svc.model.quantities import spell_bytes
from scheduler_svc.peer import Peer

T = TypeVar("T")
Headers = dict[bytes, bytes]

JSON = "application/json"
PROBLEM = "application/problem+json"
FORWARDING = frozenset(b"forwarded via x-forwarded-for x-forwarded-host x-forwarded-proto x-real-ip".split())

new_request_id = map(f"{token_hex(4)}-{{}}".format, count(1)).__next__
_is_request_id = re.compile(rb"[\w.:-]{1,128}").fullmatch
_is_quoted = re.compile(r'"((?:[^"\\]|\\["\\])+)"').fullmatch


class Recorder:
    """Records every request's latency, and logs those that failed or changed something."""

    def __init__(self, peer: Peer) -> None:
        self._latencies = cache(peer.latencies.labels)
        self._logs_reads = peer.settings.log_level == "debug"
        self.log = structlog.get_logger().bind()  # an unbound logger is rebuilt for every line

    def record(
        self,
        route: str,
        status: int,
        began: float,
        request_id: str,
        caller: Caller | None,
        target_id: str,
        outcome: object,
    ) -> None:
        """`target_id` is the id that the request named, and `outcome` is its reply or its problem."""
        seconds = perf_counter() - began
        self._latencies(route, status).observe(seconds)
        scheduling_id = getattr(outcome, "scheduling_id", None)
        only_read = route.startswith("GET") or (route.endswith("check") and not scheduling_id)
        if only_read and status < 400 and not self._logs_reads:
            return
        line = {"request_id": request_id, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        if target_id:
            names_scheduling = "schedulings" in route or route.startswith("NATS")
            line["scheduling_id" if names_scheduling else "id"] = target_id[:128]
        if caller:
            line["project"] = caller.project
        if scheduling_id:
            line["scheduling_id"] = scheduling_id
        if isinstance(outcome, Problem):
            line["code"] = outcome.code
        self.log.info("request", **line)

    def problem(self, error: Exception, route: str, request_id: str) -> Problem:
        """The problem to send. An unexpected error is logged, and its text is kept from the caller."""
        if isinstance(error, Problem):
            return error
        self.log.error("request failed", request_id=request_id, route=route, exc_info=error)
        return Problem(f"The service failed. Its log has the cause, under {request_id}")


class RequestContext:
    """What is known of one HTTP request so far. `route` is its label, such as "GET /v1/quotas/{id}"."""

    def __init__(
        self, peer: Peer, recorder: Recorder, route: str, path_id: str, headers: Headers, receive: Any
    ) -> None:
        self.peer = peer
        self.route = route
        self.path_id = path_id
        self.headers = headers
        self.caller: Caller | None = None
        self.outcome: object = None  # the reply or the problem
        given_id = headers.get(b"x-request-id")
        self.request_id = given_id.decode() if given_id and _is_request_id(given_id) else new_request_id()
        self.idempotency_key = _unquoted(key) if (key := headers.get(b"idempotency-key")) else ""
        self._recorder = recorder
        self._receive = receive
        self._began = perf_counter()
        self._admitted = False
        self._large_bytes = 0  # how much of a large body has been counted by the throttle
        self._long_poll: ExitStack | None = None

    async def identify(self, token_in_url: str = "") -> Caller:
        """Check the origin and the token, and count the request against its project's rate."""
        require_origin(self.peer, self.headers)
        token = token_in_url or bearer(self.headers)
        caller = await self.peer.authenticator.identify(token, in_url=bool(token_in_url))
        project = chosen_project(self.headers)
        self.caller = caller.acting_for(project) if project else caller
        self.peer.throttle.count(self.caller.project)
        return self.caller

    @property
    def project(self) -> str:
        return self.caller.project if self.caller else ""

    def admit(self) -> None:
        """Take a place among the requests under way, until `release`."""
        self.peer.throttle.enter()
        self._admitted = True

    def admit_long_poll(self, caller: Caller) -> None:
        """Take one of the project's streams, until `release`."""
        self._long_poll = ExitStack()
        self._long_poll.enter_context(self.peer.throttle.stream(caller.project))

    def release(self) -> None:
        """Give the place back. A second call does nothing."""
        if self._admitted:
            self.peer.throttle.leave()
            self._admitted = False
        if self._large_bytes:
            self.peer.throttle.shrink(self.project, self._large_bytes)
            self._large_bytes = 0
        if self._long_poll:
            self._long_poll.close()

    async def read_body(self) -> bytes:
        """Read the body. An empty one reads as `{}`. `connections.Deadlines` limits how long it may take."""
        if (length := self.headers.get(b"content-length", b"")).isdigit():
            _require_size(int(length[:20]))
        body, more = bytearray(), True
        while more:
            message = await self._receive()
            if message["type"] != "http.request":
                raise Invalid("The connection ended before the body was complete")
            body += message.get("body", b"")
            if len(body) >= limits.LARGE_BODY_BYTES:
                self.peer.throttle.grow(self.project, _require_size(len(body)) - self._large_bytes)
                self._large_bytes = len(body)
            more = message.get("more_body", False)
        return bytes(body).strip() or b"{}"

    async def gone(self) -> None:
        """Return when the caller has disconnected."""
        while (await self._receive())["type"] != "http.disconnect":
            pass

    def fail(self, error: Exception) -> Problem:
        self.outcome = problem = self._recorder.problem(error, self.route, self.request_id)
        return problem

    def reply_headers(self, status: int) -> list[tuple[bytes, bytes]]:
        """The headers that go with a status, apart from the content's type and length."""
        headers = [(b"x-request-id", self.request_id.encode())]
        if status != 204:
            headers.append((b"x-content-type-options", b"nosniff"))
        if status in (429, 503):
            headers.append((b"retry-after", b"1"))
        if status == 401:
            headers.append((b"www-authenticate", b"Bearer"))
        return headers

    def record(self, status: int) -> None:
        self._recorder.record(
            self.route, status, self._began, self.request_id, self.caller, self.path_id, self.outcome
        )


async def decode_body(peer: Peer, project: str, body: bytes, into: type[T]) -> T:
    """Decode strictly. A large body is decoded on a thread, so that it does not delay small requests."""
    if len(body) < limits.LARGE_BODY_BYTES:
        return decode(body, into)
    return await peer.decoding_pool.run(len(body), decode, body, into, project=project)


def put_response(view: Any, created: bool) -> Response[Any]:
    return Response(view, status_code=201 if created else 200, headers=etag_header(view))


def etag_header(view: object) -> dict[str, str]:
    return {"etag": etag} if (etag := getattr(view, "etag", None)) else {}


def require_origin(peer: Peer, headers: Headers) -> None:
    """Refuse pages of other origins. Without authentication, also refuse requests from other machines."""
    host = headers.get(b"host", b"localhost")
    is_local = _names_loopback(host) and FORWARDING.isdisjoint(headers)
    if not is_local and not peer.authenticator.required:
        _require_trusted_proxy(peer, host)
    if (origin := headers.get(b"origin")) and origin.partition(b"://")[2] != host:
        name = origin[:300].decode("latin-1")
        if name not in peer.settings.origins:
            raise Forbidden(f"The `Origin` {name!r} is not among those of `--cors-origin`")


def _require_trusted_proxy(peer: Peer, host: bytes) -> None:
    """Refuse a host that is not in `proxy_host`.

    A proxy's headers alone prove nothing, since any page can send them after DNS rebinding.
    """
    if _host_name(host) in {_host_name(each.encode()) for each in peer.settings.proxy_host} - {""}:
        return
    name = host[:100].decode("latin-1")
    cause = (
        "The request came through a proxy"
        if _names_loopback(host)
        else f"The `Host` {name!r} is not this machine"
    )
    advice = f"Create a token, or if a proxy lets only admins through, add {name!r} to `proxy_host`"
    raise Forbidden(f"{cause}, and no authentication is set up. {advice}")


def chosen_project(headers: Headers) -> str:
    return headers.get(b"x-project", b"").decode("latin-1").strip()


def bearer(headers: Headers) -> str:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return token.strip().decode("latin-1") if scheme.lower() == b"bearer" else ""


@lru_cache(maxsize=64)
def _names_loopback(authority: bytes) -> bool:
    return is_loopback(_host_name(authority))


def _host_name(authority: bytes) -> str:
    try:
        return urlsplit(f"//{authority.decode()}").hostname or ""
    except ValueError:
        return ""


def _unquoted(header: bytes) -> str:
    """An `Idempotency-Key`, unquoted. Its specification asks for quotes, but most clients omit them."""
    text = header.decode("latin-1")
    return re.sub(r"\\(.)", r"\1", quoted[1]) if (quoted := _is_quoted(text)) else text


def _require_size(size: int) -> int:
    if size > limits.BODY_BYTES:
        raise TooLarge(f"The body is larger than {spell_bytes(limits.BODY_BYTES)}")
    return size
