"""HTTP connections: how long a slow client is waited for, and how much memory it may take.

Deadlines are checked by looking at every connection once a second, so a request pays for no timer.
"""

import asyncio
from collections.abc import Iterable
from typing import Any, cast

import structlog
from msgspec import Struct
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from scheduler_svc.api.requests import PROBLEM
from scheduler_svc.model import limits
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Invalid, Problem, TooLarge

log = structlog.get_logger()


class Connection(HttpToolsProtocol):
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._writer = _Writer(transport)

    def data_received(self, data: bytes) -> None:
        # The parser buffers the URL and headers until they end, so their size is limited here.
        if self.scope is not None and (self.cycle is None or self.cycle.scope is not self.scope):
            if self._head_bytes > limits.HEAD_BYTES:
                return self.refuse(TooLarge(f"The URL and headers are larger than {limits.HEAD_BYTES} bytes"))
            self._head_bytes += len(data)
        return super().data_received(data)

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()
        if self.cycle is not None:
            self.cycle.transport = cast(asyncio.Transport, self._writer)

    def on_response_complete(self) -> None:
        self._writer.flush()  # the reply to HEAD has no body
        super().on_response_complete()

    def awaited_part(self) -> str | None:
        """The part of a request that the client has yet to send. uvicorn times idle connections itself."""
        if self.cycle is None or self.cycle.response_complete:
            return None if self.timeout_keep_alive_task else "head"
        return "body" if self.cycle.more_body and not self.pipeline else None

    def refuse(self, problem: Problem) -> None:
        body = encode(problem.document())
        headers = f"content-type: {PROBLEM}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        self.transport.write(STATUS_LINE[problem.status] + headers.encode() + body)
        if self.cycle is not None:
            self.cycle.disconnected = True
        self.transport.close()


class _Writer:
    """Sends a reply's head together with its body, as a system call costs more than a light check."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            data, self._head = self._head + data, b""
        elif data.startswith(b"HTTP/1.1 200 "):
            self._head = data
            return
        self._transport.write(data)

    def flush(self) -> None:
        if self._head:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()


class _Wait(Struct, frozen=True):
    """What the server is waiting for from a client. Its deadline runs for as long as this stays equal."""

    part: str | None  # "head" or "body" while the client is sending, None while it is reading
    request: object
    unsent: int  # bytes of the reply


class Deadlines:
    """Closes the connections, WebSockets too, of clients that are too slow to send or to read."""

    def __init__(self) -> None:
        self._waits: dict[Any, tuple[_Wait, float]] = {}

    def enforce(self, connections: Iterable[Any], now: float) -> None:
        before, self._waits = self._waits, {}
        for connection in connections:
            if wait := _wait_of(connection):
                last, since = before.get(connection, (None, now))
                self._waits[connection] = wait, since if wait == last else now

        unsent, closed = sum(wait.unsent for wait, _ in self._waits.values()), 0
        for connection, (wait, since) in sorted(self._waits.items(), key=lambda item: item[1][1]):
            crowded = unsent > limits.UNSENT_BYTES and since < now
            if wait.unsent and (crowded or now - since >= limits.READ_WITHIN_S):
                connection.transport.abort()
                unsent -= wait.unsent
            elif wait.part == "head" and now - since >= limits.HEAD_WITHIN_S:
                connection.transport.close()
            elif wait.part == "body" and now - since >= limits.BODY_WITHIN_S:
                connection.refuse(Invalid(f"The body did not arrive within {limits.BODY_WITHIN_S} s"))
            else:
                continue
            closed += 1
        if closed:
            log.info("slow connections closed", count=closed)


def _wait_of(connection: Any) -> _Wait | None:
    request = getattr(connection, "cycle", None)
    if unsent := connection.transport.get_write_buffer_size():
        return _Wait(None, request, unsent)
    if isinstance(connection, Connection) and not connection.transport.is_closing():
        return _Wait(part, request, 0) if (part := connection.awaited_part()) else None
    return None
