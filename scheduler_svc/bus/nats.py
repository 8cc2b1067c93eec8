"""A bus over core NATS."""

import asyncio
import re
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from secrets import token_hex
from typing import Any, Self

import structlog
from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from scheduler_svc.background import Background
from scheduler_svc.bus import credentials
from scheduler_svc.bus.delivery import SUBJECT, Service, check_message, finish, notify
from scheduler_svc.bus.interface import HEADER_BYTES, Handler, Listener, Unreachable
from scheduler_svc.bus.replicas import Replicas
from scheduler_svc.model.errors import Misconfigured

BROKEN = (errors.Error, OSError, RuntimeError)  # the last is uvloop's, for a write to a closed socket
CONNECT_TIMEOUT_S = 5.0
DENIED = re.compile(r'permissions violation for publish to "(.+)"', re.IGNORECASE)
FLUSH_TIMEOUT_S = 3
GREETING_S = 0.1  # in which the other replicas tell a new one their queue group
INBOX_PREFIX = "_INBOX"
NO_RESPONDERS = "503"
PING_INTERVAL_S = 5
RECONNECT_WAIT_S = 0.25
SERVER_URL = re.compile(
    r"((nats|tls|(?P<websocket>wss?))://)?([^/?#\s]*@)?(?P<address>([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?)"
    r"(?(websocket)(/[\w./-]*)?|/?)"
)

Callback = Callable[[Msg], Awaitable[None]]

log = structlog.get_logger()


@dataclass
class _Wanted:
    """A subscription that is made again on each new client."""

    subject: str
    callback: Callback
    shared: bool  # whether each message goes to only one replica
    queue: str = ""
    active: Subscription | None = None


class NatsBus:
    _client: Client

    def __init__(self, servers: list[str], name: str, security: dict[str, Any], replicas: str) -> None:
        self._servers = servers
        self._name = name
        self._security = security
        self._inbox = Inbox(name)
        self._subscriptions: list[_Wanted] = []
        self._subscribing = asyncio.Lock()
        self._replicas = Replicas(partial(self.publish, replicas), self._regroup_soon)
        self._replicas_subject = replicas
        self._background = Background()
        self._denials: dict[object, set[str]] = {}  # for each flush that is under way
        self._services: list[Service] = []
        self._outbox: deque[tuple[str, bytes, str]] = deque()
        self._sending: asyncio.Task[None] | None = None
        self._redialling: asyncio.Task[None] | None = None
        self._receiving = False
        self._outage: list[str] = []  # each distinct error since the connection last worked

    @classmethod
    async def connect(
        cls,
        servers: list[str],
        *,
        name: str,
        creds: str | None = None,
        ca: str | None = None,
        cert: str | None = None,
        key: str | None = None,
        tls_first: bool = False,
        replicas: str = "",
    ) -> Self:
        """Raises `Misconfigured` unless a server admits us soon. From then on it reconnects for ever.

        On the subject `replicas`, those who serve the same subjects agree on their queue group.
        """
        servers = [server.strip() for server in servers]
        addresses = [match["address"] for server in servers if (match := SERVER_URL.fullmatch(server))]
        if not servers or len(addresses) < len(servers):
            raise Misconfigured(
                "a NATS URL must be nats://[USER:PASSWORD@]HOST[:PORT], or tls://, ws:// or wss://..."
            )
        if not SUBJECT.fullmatch(name):
            raise Misconfigured(f"{name!r} cannot be part of a NATS subject")
        if creds and any("@" in server for server in servers):
            raise Misconfigured("give the NATS credentials in the URL or in a file, not in both")
        security = credentials.login(creds) if creds else {}
        if ca or cert or key or tls_first:
            security |= {"tls": credentials.tls(ca, cert, key), "tls_handshake_first": tls_first}
        bus = cls(servers, name, security, replicas)
        if not await bus._dial():
            cause = "; ".join(bus._outage) or "no answer"
            raise Misconfigured(f"cannot connect to NATS at {', '.join(addresses)}: {cause}")
        bus._outage.clear()
        bus._receiving = True
        if replicas:
            await bus._meet_replicas()
        return bus

    @property
    def max_payload(self) -> int:
        return self._client.max_payload

    @property
    def connected(self) -> bool:
        return self._client.is_connected

    def publish(self, subject: str, data: bytes, content_type: str = "") -> None:
        check_message(subject, data, self.max_payload - (HEADER_BYTES if content_type else 0))
        if self.connected:
            self._outbox.append((subject, data, content_type))
            if self._sending is None or self._sending.done():
                self._sending = asyncio.create_task(self._send_outbox())

    async def flush(self) -> set[str]:
        denied = self._denials[token := object()] = set()
        try:
            await self._send_outbox()
            # The client's ping can overtake buffered messages, so only a second pong shows they arrived.
            for _ in range(2):
                self._require_connection()
                await self._client.flush(FLUSH_TIMEOUT_S)
        except BROKEN as error:
            raise Unreachable(f"NATS did not confirm what was sent: {error}") from error
        finally:
            del self._denials[token]
        return denied

    async def request(self, subject: str, data: bytes, timeout_s: float) -> bytes:
        check_message(subject, data, self.max_payload)
        await self._send_outbox()
        self._require_connection()
        try:
            with self._inbox.expecting() as (reply_to, coming):
                async with asyncio.timeout(timeout_s):
                    await self._client.publish(subject, data, reply_to)
                    reply = await coming
        except TimeoutError:
            raise Unreachable(f"no reply from {subject} within {timeout_s:g} s") from None
        except BROKEN as error:
            raise Unreachable(f"no reply from {subject}: {error}") from error
        if reply.headers and reply.headers.get("Status") == NO_RESPONDERS:
            raise Unreachable(f"nobody serves {subject}")
        return reply.data

    async def listen(self, subject: str, listener: Listener) -> None:
        async def receive(message: Msg) -> None:
            if self._receiving:
                notify(listener, message.subject, message.data)

        await self._subscribe(_Wanted(subject, receive, shared=False))

    async def serve(self, subject: str, handler: Handler) -> None:
        service = Service(handler)

        async def receive(message: Msg) -> None:
            if self._receiving and not self._replicas.left_behind:
                reply = partial(self._reply, message.reply) if message.reply else None
                service.start(message.subject, message.data, reply)

        self._services.append(service)
        await self._subscribe(_Wanted(subject, receive, shared=True))

    async def close(self) -> None:
        self._receiving = False
        if self._redialling is not None:
            self._redialling.cancel()
            await asyncio.wait([self._redialling])
        # Leave the queue groups first, so that new requests go to the replicas that stay.
        await self._background.close()
        for wanted in self._subscriptions:
            await _unsubscribe(wanted)
        if self._replicas_subject:
            self._replicas.announce(leaving=True)
        await finish(self._services)
        with suppress(Unreachable):
            await self.flush()
        await _hang_up(self._client)

    async def _dial(self) -> bool:
        client = Client()
        try:
            connecting = client.connect(
                self._servers,
                name=self._name,
                max_reconnect_attempts=-1,
                reconnect_time_wait=RECONNECT_WAIT_S,  # type: ignore[arg-type]
                ping_interval=PING_INTERVAL_S,
                pending_size=0,  # nothing is kept for after a reconnect
                error_cb=self._on_error,
                reconnected_cb=self._on_reconnected,
                closed_cb=self._on_closed,
                **self._security,
            )
            await _within(CONNECT_TIMEOUT_S, connecting)
            await client.subscribe(self._inbox.subjects, cb=self._inbox.receive)
            for wanted in self._subscriptions:
                await self._activate(wanted, client)
            self._client = client
        except (*BROKEN, ValueError) as error:
            if not isinstance(error, TimeoutError):
                await self._on_error(error)
            await _hang_up(client)
            return False
        except asyncio.CancelledError:
            await _hang_up(client)
            raise
        return True

    async def _redial(self) -> None:
        while True:
            await asyncio.sleep(RECONNECT_WAIT_S)
            if await self._dial():
                await self._on_reconnected()
                if not self._client.is_closed:
                    return

    async def _subscribe(self, wanted: _Wanted) -> None:
        async with self._subscribing:
            self._require_connection()
            await self._activate(wanted, self._client)
            try:
                await self.flush()
            except Unreachable:
                await _unsubscribe(wanted)
                raise
            self._subscriptions.append(wanted)

    async def _activate(self, wanted: _Wanted, client: Client) -> None:
        wanted.queue = self._queue(wanted)
        wanted.active = await client.subscribe(wanted.subject, wanted.queue, wanted.callback)

    def _queue(self, wanted: _Wanted) -> str:
        if not wanted.shared:
            return ""
        return f"{wanted.subject}.{group}" if (group := self._replicas.group) else wanted.subject

    async def _meet_replicas(self) -> None:
        await self.listen(self._replicas_subject, self._replicas.hear)
        self._replicas.announce()
        await self.flush()
        await asyncio.sleep(GREETING_S)
        self._replicas.begin()
        self._background.start("watch replicas", self._replicas.watch)

    def _regroup_soon(self) -> None:
        self._background.wake("regroup", self._regroup)

    async def _regroup(self) -> None:
        """Leaves the old group first, or this replica would get some requests twice."""
        async with self._subscribing:
            for wanted in self._subscriptions:
                if self.connected and wanted.queue != self._queue(wanted):
                    await _unsubscribe(wanted)
                    with suppress(*BROKEN):  # the next connection regroups again
                        await self._activate(wanted, self._client)

    async def _reply(self, inbox: str, data: bytes) -> None:
        # The requester chooses the reply subject. Reply only to inboxes, or it could publish as us.
        if not inbox.startswith(f"{INBOX_PREFIX}."):
            log.warning("reply dropped: its subject is outside _INBOX", subject=inbox)
            return
        self.publish(inbox, data)

    async def _send_outbox(self) -> None:
        while self._outbox:
            subject, data, content_type = self._outbox.popleft()
            headers = {"Content-Type": content_type} if content_type else None
            try:
                await self._client.publish(subject, data, headers=headers)
            except BROKEN as error:
                await self._on_error(error)

    def _require_connection(self) -> None:
        if not self.connected:
            raise Unreachable("not connected to NATS")

    async def _on_error(self, error: Exception) -> None:
        cause = re.sub(r"://\S*@", "://", str(error)) or type(error).__name__
        if denied := DENIED.search(cause):
            for subjects in self._denials.values():
                subjects.add(denied[1].lower())
        if not (self._receiving and self.connected):
            if cause in self._outage:
                return
            self._outage.append(cause)
        log.warning("NATS error", error=cause, name=self._name)

    async def _on_reconnected(self) -> None:
        self._outage.clear()
        log.info("NATS reconnected", name=self._name)
        self._replicas.move_on()  # the server may still count on the former connection

    async def _on_closed(self) -> None:
        """Replace the client when it closes, which it does for good on most errors from the server."""
        if self._receiving and (self._redialling is None or self._redialling.done()):
            log.warning("NATS closed the connection", error=str(self._client.last_error), name=self._name)
            self._redialling = asyncio.create_task(self._redial())


async def _within(seconds: float, work: Coroutine[Any, Any, None]) -> None:
    """Like `asyncio.timeout`, but cancels repeatedly: the NATS client can swallow a cancellation."""
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        while task.cancel():
            await asyncio.wait([task], timeout=0.05)
    if task.cancelled():
        raise TimeoutError
    task.result()


async def _unsubscribe(wanted: _Wanted) -> None:
    active, wanted.active = wanted.active, None
    if active:
        with suppress(*BROKEN):
            await active.unsubscribe()


async def _hang_up(client: Client) -> None:
    with suppress(*BROKEN):
        async with asyncio.timeout(FLUSH_TIMEOUT_S):
            await client.close()


class Inbox:
    """Where replies arrive. Every peer may publish to this inbox, so each reply's subject is a secret.

    The NATS client's own requests number their subjects, so one that was seen would give away the next.
    """

    def __init__(self, name: str) -> None:
        self._prefix = f"{INBOX_PREFIX}.{name}.{token_hex(8)}"
        self._waiting: dict[str, asyncio.Future[Msg]] = {}
        self.subjects = f"{self._prefix}.*"

    @contextmanager
    def expecting(self) -> Iterator[tuple[str, asyncio.Future[Msg]]]:
        """A subject for one reply, and the reply to come."""
        subject = f"{self._prefix}.{token_hex(16)}"
        self._waiting[subject] = asyncio.get_running_loop().create_future()
        try:
            yield subject, self._waiting[subject]
        finally:
            del self._waiting[subject]

    async def receive(self, message: Msg) -> None:
        if (reply := self._waiting.get(message.subject)) and not reply.done():
            reply.set_result(message)
