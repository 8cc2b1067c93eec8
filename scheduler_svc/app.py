"""A peer as a process: its store and bus, its HTTP server and its periodic work."""

import asyncio
import contextlib
import gc
import resource
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any, TypeVar

import structlog
import uvicorn
from litestar.types import ASGIApp
from uvicorn.loops.auto import auto_loop_factory

from scheduler_svc import logs
from scheduler_svc.api.connections import Connection, Deadlines
from scheduler_svc.api.http import create_app
from scheduler_svc.api.nats import serve_calls
from scheduler_svc.background import Chore
from scheduler_svc.bus.interface import Bus, Unreachable
from scheduler_svc.bus.local import LocalNetwork
from scheduler_svc.federation.link import PREFIX
from scheduler_svc.model import limits
from scheduler_svc.model.errors import Misconfigured, Unavailable
from scheduler_svc.model.names import is_loopback
from scheduler_svc.model.time import Clock
from scheduler_svc.peer import Peer
from scheduler_svc.settings import Settings
from scheduler_svc.store import open_store

T = TypeVar("T")

DRAIN_S = 20
BACKLOG = 2048
TICKS_PER_LOOK = 10  # uvicorn ticks ten times a second, so slow connections are looked for once a second

log = structlog.get_logger()


def serve(settings: Settings) -> None:
    """Run one peer until SIGINT or SIGTERM, or until it learns that its store is not the peer's."""

    async def main() -> None:
        async with running(settings) as peer:
            ends: list[asyncio.Future[Any]] = [asyncio.ensure_future(stopped()), peer.ledger.stopped]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        if peer.ledger.stopped.done():
            raise Misconfigured(peer.ledger.stopped.result())

    # The usual soft limit is 1,024 files, which as many silent connections would use up.
    with contextlib.suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    run(main(), settings.log_level, settings.log_format)


def run(main: Coroutine[Any, Any, T], log_level: str = "info", log_format: str = "text") -> T:
    logs.configure(log_level, log_format)
    # Collect rarely: records form no cycles, and a full collection pauses the peer to walk them all.
    gc.set_threshold(20_000, 10, 200)
    # A short switch interval lets the event loop take the GIL back from a heavy check's thread.
    sys.setswitchinterval(0.0001)
    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        return runner.run(main)


async def stopped() -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await stop.wait()


@contextlib.asynccontextmanager
async def running(
    settings: Settings,
    *,
    network: LocalNetwork | None = None,
    clock: Clock = time.time,
    filling: bool = False,
) -> AsyncIterator[Peer]:
    """A peer that serves until the block ends. Without NATS, peers on one `network` form a federation."""
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(_bind(settings.host, settings.port))
        store = await open_store(settings.store_url)
        stack.push_async_callback(store.close)
        with _starting():
            bus = await _connect(settings, network or LocalNetwork())
        connection = await stack.enter_async_context(contextlib.AsyncExitStack())
        connection.push_async_callback(bus.close)
        with _starting():
            replica = f"{socket.gethostname()}:{listener.getsockname()[1]}"
            monotonic = _uptime if clock is time.time else None
            peer = await Peer.start(settings, store, bus, clock, replica=replica, monotonic=monotonic)
        peer.filling = filling
        stack.push_async_callback(peer.close)
        stack.push_async_callback(connection.aclose)  # first, so that nothing arrives for a closed peer
        if not is_loopback(settings.host) and not peer.authenticator.required:
            raise Misconfigured(
                f"Listening on {settings.host} needs authentication. "
                "Run `scheduler-svc token create` on this store first, or set up OIDC"
            )
        with _starting():
            await serve_calls(peer)
        stack.enter_context(_chores(peer))
        await stack.enter_async_context(http_server(peer, listener))
        log.info("serving", peer=settings.peer_id, url="http://{}:{}".format(*listener.getsockname()))
        yield peer


@contextlib.contextmanager
def _starting() -> Iterator[None]:
    """Fail the start with a plain message on an outage, even one that a running peer would ride out."""
    try:
        yield
    except Unavailable as error:
        raise Misconfigured(error.detail) from None
    except Unreachable as error:
        raise Misconfigured(f"NATS was lost during the start: {error}") from None


def _bind(host: str, port: int) -> socket.socket:
    """The port is taken first, to fail early, but nothing is accepted until the peer may serve."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
        return listener
    except OSError as error:
        listener.close()
        raise Misconfigured(f"Cannot listen on {host}:{port}: {error.strerror}") from None


async def _connect(settings: Settings, network: LocalNetwork) -> Bus:
    if settings.nats:
        from scheduler_svc.bus.nats import NatsBus  # the client is slow to import

        return await NatsBus.connect(
            settings.nats.split(","),
            name=settings.peer_id,
            creds=settings.nats_creds,
            ca=settings.nats_ca,
            cert=settings.nats_cert,
            key=settings.nats_key,
            tls_first=settings.nats_tls_first,
            replicas=f"{PREFIX}.peer.{settings.peer_id}.{settings.peer_id}.replicas",
        )
    if settings.nats_creds or settings.nats_ca:
        raise Misconfigured("--nats-creds and --nats-ca need --nats")
    if settings.nats_cert or settings.nats_key or settings.nats_tls_first:
        raise Misconfigured("nats_cert, nats_key and nats_tls_first need --nats")
    return network.connect()


@contextlib.contextmanager
def _chores(peer: Peer) -> Iterator[None]:
    """Run the peer's chores until the block ends. They follow the event loop's clock, which is monotonic."""

    async def repeat(chore: Chore) -> None:
        while True:
            await asyncio.sleep(chore.every_s)
            await peer.do(chore)

    tasks = [asyncio.create_task(repeat(chore)) for chore in peer.chores]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()


def _uptime() -> float:
    """Monotonic, and on Linux it counts the time that the machine was suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def server_config(application: ASGIApp, settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        application,
        http=Connection,
        timeout_keep_alive=settings.keep_alive_s,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        backlog=BACKLOG,
        ws="websockets-sansio",
        ws_max_size=limits.BODY_BYTES,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=DRAIN_S,
    )


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._deadlines = Deadlines()

    async def on_tick(self, counter: int) -> bool:
        if counter % TICKS_PER_LOOK == 0:
            self._deadlines.enforce(self.server_state.connections, time.monotonic())
        return await super().on_tick(counter)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to `stopped`, because one process may run several servers."""
        yield


@contextlib.asynccontextmanager
async def http_server(peer: Peer, listener: socket.socket) -> AsyncIterator[None]:
    # Accepted sockets inherit this. Without it, a reply's body waits for the header's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.listen(BACKLOG)
    server = _Server(server_config(create_app(peer), peer.settings))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        peer.events.stop_waiting()
        server.should_exit = True
        await serving
