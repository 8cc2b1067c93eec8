"""Clients that send or read slowly, on real sockets. The test says what time it is."""

import asyncio
import json
import socket
from contextlib import AsyncExitStack, suppress

import pytest

from scheduler_svc import app
from scheduler_svc.access import tokens
from scheduler_svc.api.connections import Deadlines
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Role
from tests.api.serving import served
from tests.waiting import eventually

WISH = {"gpu": 1, "during": "10:00-11:00"}
GET = b"GET /v1/me HTTP/1.1\r\nHost: localhost\r\n\r\n"
REPLY_BYTES = 16 * 1024 * 1024  # more than the kernel takes


def post(length, headers=""):
    return f"POST /v1/check HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {length}\r\n\r\n".encode()


class Server(AsyncExitStack):
    now = 0
    looks = 0
    connections = ()

    async def start(self, site):
        self.port = await self.enter_async_context(served(site))

    async def client(self, sent=b""):
        link = socket.create_connection(("127.0.0.1", self.port))
        reader, writer = await asyncio.open_connection(sock=link)
        self.callback(lambda: writer.transport.abort())  # a writer that nobody keeps closes itself
        writer.write(sent)
        return reader, writer

    async def open_at(self, now):
        """How many connections are open once the server has looked at them at that time."""
        self.now, looks = now, self.looks
        await eventually(lambda: self.looks >= looks + 2)
        return len(self.connections)

    def unsent(self):
        return [size for each in self.connections if (size := each.transport.get_write_buffer_size())]


@pytest.fixture
async def server(monkeypatch, federation):
    server, enforce = Server(), Deadlines.enforce

    def at_the_tests_time(deadlines, connections, _now):
        enforce(deadlines, connections, server.now)
        server.connections, server.looks = connections, server.looks + 1

    monkeypatch.setattr(Deadlines, "enforce", at_the_tests_time)
    monkeypatch.setattr(app, "TICKS_PER_LOOK", 1)
    async with server:
        yield server


@pytest.fixture
def large_replies(monkeypatch):
    body = bytes(REPLY_BYTES)

    async def application(_scope, _receive, send):
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    monkeypatch.setattr(app, "create_app", lambda _: application)


async def test_bodies_that_are_only_announced_take_nothing_and_end_in_time(federation, server):
    lyon = await federation.site("lyon", max_requests=4)
    await lyon.offer(gpu=1)
    await server.start(lyon)
    slow = [await server.client(post(limits.BODY_BYTES) + b"{") for _ in range(9)]
    assert await server.open_at(0) == 9

    assert (await lyon.check(**WISH)).available
    large = await lyon.http.post("/v1/check", content=json.dumps(lyon.request(**WISH)).ljust(100_000))
    assert large.status_code == 200
    slow[0][1].write(b" ")
    assert await server.open_at(limits.BODY_WITHIN_S - 1) == 9
    assert await server.open_at(limits.BODY_WITHIN_S) == 0
    head, _, body = (await slow[0][0].read()).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400 ")
    assert json.loads(body)["detail"] == "The body did not arrive within 30 s"


async def test_one_projects_large_bodies_leave_room_for_anothers(lyon, server, monkeypatch):
    monkeypatch.setattr(limits, "BODIES_BYTES", 200_000)
    own, other = [await tokens.create(lyon.peer.ledger, name, Role.USER) for name in ("own", "other")]
    await server.start(lyon)
    await server.client(post(100_001, f"Authorization: Bearer {own}\r\n") + b" " * 100_000)
    await eventually(lambda: lyon.peer.throttle.bodies["own"] == 100_000)

    body = json.dumps(lyon.request(hold=False, **WISH)).ljust(100_000)
    for token, status in ((own, 503), (other, 200)):
        response = await lyon.http.post(
            "/v1/check", content=body, headers={"Authorization": f"Bearer {token}"}
        )
        assert response.status_code == status


async def test_a_head_must_come_in_time_but_idle_and_waiting_clients_stay(lyon, server):
    await server.start(lyon)
    await server.client()
    _, dripping = await server.client(GET[:10])
    (idle, again), (reused, stalling) = await server.client(GET), await server.client(GET)
    await server.client(GET.replace(b"/v1/me", b"/v1/events?wait_s=30"))
    for reader in (idle, reused):
        await reader.readuntil(b"false}")
    stalling.write(GET[:10])
    assert await server.open_at(0) == 5

    dripping.write(GET[10:20])
    assert await server.open_at(limits.HEAD_WITHIN_S - 1) == 5
    assert await server.open_at(limits.HEAD_WITHIN_S) == 2
    assert await server.open_at(60) == 2
    again.write(GET.replace(b"GET", b"HEAD"))
    assert (await idle.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200 ")


async def test_a_head_without_end_is_cut_off(lyon, server):
    await server.start(lyon)
    reader, writer = await server.client(GET[:-2] + b"Long: ")
    with suppress(ConnectionError):
        for _ in range(100):
            writer.write(b"x" * limits.HEAD_BYTES)
            await writer.drain()
        await asyncio.wait_for(reader.read(), 15)
    assert await server.open_at(0) == 0


async def test_a_client_that_reads_nothing_is_dropped_and_a_slow_one_is_not(lyon, server, large_replies):
    await server.start(lyon)
    await server.client(GET)
    slow, _ = await server.client(GET)
    await eventually(lambda: len(server.unsent()) == 2)
    await server.open_at(0)
    assert await server.open_at(limits.READ_WITHIN_S - 1) == 2
    await slow.readexactly(REPLY_BYTES // 4)
    await server.open_at(limits.READ_WITHIN_S - 1)
    assert await server.open_at(limits.READ_WITHIN_S) == 1
    await slow.readexactly(REPLY_BYTES // 4 * 3)


async def test_unread_replies_together_take_only_so_much_memory(lyon, server, large_replies):
    await server.start(lyon)
    for _ in range(8):
        await server.client(GET)
    await eventually(lambda: len(server.unsent()) == 8)
    await server.open_at(0)
    assert await server.open_at(1) < 8
    assert limits.UNSENT_BYTES - REPLY_BYTES < sum(server.unsent()) <= limits.UNSENT_BYTES


@pytest.mark.parametrize(("settings", "seconds"), [({}, 75), ({"keep_alive_s": 620}, 620)])
async def test_an_idle_connection_outlasts_a_load_balancers(federation, server, settings, seconds):
    await server.start(await federation.site("lyon", **settings))
    reader, _ = await server.client(GET)
    await reader.readuntil(b"false}")
    await server.open_at(0)
    [connection] = server.connections
    assert seconds - 15 < connection.timeout_keep_alive_task.when() - connection.loop.time() <= seconds


async def test_a_reply_is_one_write(lyon, server, monkeypatch):
    await server.start(lyon)
    reader, writer = await server.client()
    await server.open_at(0)
    [connection], writes = server.connections, []
    write = connection.transport.write
    monkeypatch.setattr(connection.transport, "write", lambda data: (writes.append(data), write(data)))
    writer.write(GET)
    assert [await reader.readuntil(b"false}")] == writes
