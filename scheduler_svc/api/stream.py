"""The check stream over a WebSocket."""

import asyncio
import contextlib
from typing import Any

from litestar import WebSocket, websocket
from litestar.exceptions import WebSocketDisconnect
from msgspec import structs

from scheduler_svc.api.requests import bearer, chosen_project, decode_body, require_origin
from scheduler_svc.coordinator.stream import Stream
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.check import CheckResult, RequestId, StreamRequest, StreamResult
from scheduler_svc.model.codec import Message, decode, encode
from scheduler_svc.model.errors import Invalid, Problem, Unauthorized
from scheduler_svc.model.names import require_id
from scheduler_svc.peer import Peer

TOKEN_WITHIN_S = 10  #: The time for a stream to show its token
POLICY_VIOLATION, TRY_AGAIN_LATER = 1008, 1013

Socket = WebSocket[Any, Any, Any]


class _Envelope(Message, frozen=True):
    """The fields that are read from a message even if the rest of it is invalid."""

    request_id: RequestId | None = None
    token: str | None = None
    project: str | None = None
    renew: str | None = None


@websocket(["/v1/check/stream", "/v1/workflows/{id:str}/check/stream"])
async def check_stream(socket: Socket) -> None:
    with contextlib.suppress(WebSocketDisconnect):
        await _Connection(socket.state.peer, socket).serve()


class _Connection:
    def __init__(self, peer: Peer, socket: Socket) -> None:
        self._peer = peer
        self._socket = socket
        self._headers = dict(socket.scope["headers"])
        self._token = bearer(self._headers)
        self._project = chosen_project(self._headers)
        self._caller: Caller | None = None

    async def serve(self) -> None:
        peer, socket, first = self._peer, self._socket, None
        try:
            require_origin(peer, self._headers)
        except Problem:
            return await socket.close(POLICY_VIOLATION)  # before the handshake, which makes it a 403
        await socket.accept()
        try:
            if not self._token and peer.authenticator.required:
                first = await self._first_message()
            caller = self._caller = await self._identify(self._token)
            workflow_id = socket.scope["path_params"].get("id")
            with peer.throttle.stream(caller.project):
                stream = peer.streams.open(caller, workflow_id and require_id(workflow_id, "id"))
                listening = asyncio.create_task(self._listen(stream, caller.project, first))
                try:
                    await self._send_replies(stream)
                finally:
                    listening.cancel()
        except Problem as problem:
            await self._refuse(first, problem)

    async def _refuse(self, message: bytes | None, problem: Problem) -> None:
        await self._send(_envelope(message or b"{}").request_id, problem)
        await self._socket.close(TRY_AGAIN_LATER if problem.status in (429, 503) else POLICY_VIOLATION)

    async def _first_message(self) -> bytes:
        try:
            with self._peer.throttle.anonymous_socket():
                async with asyncio.timeout(TOKEN_WITHIN_S):
                    first = await self._receive()
        except TimeoutError:
            raise Unauthorized(f"A stream needs a `token` within {TOKEN_WITHIN_S} s") from None
        envelope = _envelope(first)
        self._token = envelope.token or ""
        self._project = self._project or envelope.project or ""
        return first

    async def _identify(self, token: str) -> Caller:
        caller = await self._peer.authenticator.identify(token)
        return caller.acting_for(self._project) if self._project else caller

    async def _renew(self, token: str) -> None:
        """Go on with a fresh token, so that the stream and its hold outlast the first one."""
        old, new = self._caller, await self._peer.authenticator.identify(token)
        if not old or new.user != old.user or new.roles.get(old.project) is not old.role:
            raise Unauthorized("`renew` takes a token of the same user, project and role")
        self._token = token

    async def _send_replies(self, stream: Stream) -> None:
        async with contextlib.aclosing(stream.replies()) as replies:
            async for request_id, reply in replies:
                await self._peer.authenticator.identify(self._token)  # it may have expired or been revoked
                await self._send(request_id, reply)

    async def _listen(self, stream: Stream, project: str, message: bytes | None) -> None:
        # The socket's parser keeps the last message in memory, and the stream the last valid one. So the
        # largest message so far counts against the throttle until the stream ends.
        kept = 0
        try:
            while True:
                message = await self._receive() if message is None else message
                if len(message) > kept:
                    self._peer.throttle.keep(len(message) - kept)
                    kept = len(message)
                try:
                    self._peer.throttle.count(project)
                    await self._take(stream, project, message)
                except Problem as problem:
                    await self._send(_envelope(message).request_id, problem)
                message = None
        except WebSocketDisconnect:
            pass
        except Problem as problem:
            with contextlib.suppress(WebSocketDisconnect):
                await self._refuse(message, problem)
        finally:
            self._peer.throttle.release(kept)
            stream.close()

    async def _take(self, stream: Stream, project: str, message: bytes) -> None:
        if b'"renew"' in message and (token := _envelope(message).renew):
            await self._renew(token)
            return
        request = await decode_body(self._peer, project, message, StreamRequest)
        await self._peer.authenticator.identify(self._token)
        if request.project not in (None, project):
            raise Invalid(f"This stream is for the project {project}: open another for {request.project}")
        stream.ask(request)

    async def _receive(self) -> bytes:
        event = await self._socket.receive()
        if event["type"] != "websocket.receive":
            raise WebSocketDisconnect(detail="closed")
        return event.get("bytes") or (event.get("text") or "").encode()

    async def _send(self, request_id: RequestId | None, reply: CheckResult | Problem) -> None:
        body: object
        if isinstance(reply, Problem):
            body = reply.document() | ({} if request_id is None else {"request_id": request_id})
        else:
            body = StreamResult(**structs.asdict(reply), request_id=request_id)
        try:
            await self._socket.send_text(encode(body).decode())
        except (OSError, RuntimeError):
            raise WebSocketDisconnect(detail="closed") from None


def _envelope(message: bytes) -> _Envelope:
    try:
        return decode(message, _Envelope)
    except Problem:
        return _Envelope()
