import asyncio
import contextlib
import signal
from contextlib import suppress

import nats
import pytest
from structlog.testing import capture_logs

from scheduler_svc.bus import nats as nats_bus
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.bus.nats import NatsBus
from scheduler_svc.model.errors import Misconfigured
from tests.servers import free_port, nats_cluster
from tests.waiting import eventually

LOGIN = 'authorization { user: "me", password: "right-secret" }'


@pytest.fixture
async def serving():
    """Connects buses that echo on `ask`, and closes them after the test."""
    buses = []

    async def serving(*urls):
        buses.append(bus := await NatsBus.connect(list(urls), name="a"))
        await bus.serve("ask", lambda _, data: asyncio.sleep(0, data))
        return bus

    yield serving
    for bus in buses:
        await bus.close()


async def answers(bus):
    with suppress(Unreachable):
        return await bus.request("ask", b"yes", 1)


@pytest.mark.parametrize("urls", [[], [""], ["http://127.0.0.1"], ["nats://me:se/cret@127.0.0.1"]])
async def test_a_bad_url_is_told_the_form_that_works(urls):
    with pytest.raises(Misconfigured, match="must be nats://"):
        await NatsBus.connect(urls, name="a")


async def test_a_socket_that_closed_unnoticed_makes_the_server_unreachable(nats_url, monkeypatch):
    def as_uvloop_does(_data):
        raise RuntimeError("unable to perform operation: the handler is closed")

    bus = await NatsBus.connect([nats_url], name="a")
    await bus.listen("news", lambda *_: None)
    for method in ("write", "writelines"):
        monkeypatch.setattr(bus._client._transport, method, as_uvloop_does)
    bus.publish("news", b"lost")
    with pytest.raises(Unreachable, match="handler is closed"):
        await bus.flush()
    await eventually(bus._client._flusher_task.done)  # from now on, each call writes by itself
    with pytest.raises(Unreachable, match="handler is closed"):
        await bus.request("ask", b"", 10)
    await bus.close()
    bus._client._transport.close()  # the real socket, which only seemed closed
    await bus._client._transport.wait_closed()


async def test_a_server_that_is_down_at_start_is_named(monkeypatch):
    monkeypatch.setattr(nats_bus, "CONNECT_TIMEOUT_S", 0.5)
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(Misconfigured, match=f"cannot connect to NATS at {address}"):
        await NatsBus.connect([f"nats://{address}"], name="a")


async def test_a_wrong_password_is_reported_and_never_shown(monkeypatch):
    monkeypatch.setattr(nats_bus, "CONNECT_TIMEOUT_S", 1.5)
    with nats_cluster(config=LOGIN) as servers, capture_logs() as logs:
        with pytest.raises(Misconfigured, match=r"(?i)authorization") as refusal:
            await NatsBus.connect([servers.url.replace("//", "//me:wrong-secret@")], name="a")
        assert "secret" not in f"{refusal.value} {logs}"


async def test_replies_go_only_to_inboxes_and_ours_carries_our_name(serving, nats_url):
    bus = await serving(nats_url)
    async with await nats.connect(nats_url) as client:
        replies = await client.subscribe("*.reply")
        await client.publish("ask", b"1", reply="planner.reply")
        await client.publish("ask", b"2", reply="_INBOX.reply")
        assert (await replies.next_msg(10)).subject == "_INBOX.reply"
        await client.subscribe("where", cb=_tell_inbox)
        await client.flush()
        await client.flush()
        assert (await bus.request("where", b"", 10)).startswith(b"_INBOX.a.")


async def _tell_inbox(message):
    await message.respond(message.reply.encode())


async def test_an_outage_fails_calls_at_once_drops_publications_and_ends_by_itself(serving):
    with nats_cluster() as servers:
        bus = await serving(servers.url)
        heard = []
        await bus.listen("news", lambda _, data: heard.append(data))
        servers.nodes[0].kill()
        await eventually(lambda: not bus.connected)
        bus.publish("news", b"lost")
        for call in (bus.request("ask", b"", 3600), bus.flush()):
            with pytest.raises(Unreachable, match="not connected"):
                await call
        servers.nodes[0].restart()
        await eventually(lambda: answers(bus))
        bus.publish("news", b"back")
        assert await eventually(lambda: heard) == [b"back"]


async def test_a_server_that_stalls_fails_a_flush_and_is_used_again_after(serving, monkeypatch):
    with nats_cluster() as servers:
        bus = await serving(servers.url)
        monkeypatch.setattr(nats_bus, "FLUSH_TIMEOUT_S", 0.2)
        servers.nodes[0].process.send_signal(signal.SIGSTOP)
        with pytest.raises(Unreachable):
            await eventually(bus.flush)
        servers.nodes[0].process.send_signal(signal.SIGCONT)
        monkeypatch.undo()
        assert await bus.request("ask", b"yes", 5) == b"yes"


async def test_a_bus_that_the_server_throws_out_returns_when_it_may(serving):
    with nats_cluster(config=LOGIN) as servers:
        bus = await serving(servers.url.replace("//", "//me:right-secret@"))
        node = servers.nodes[0]
        config = node.folder / "nats.conf"
        config.write_text(config.read_text().replace("right", "other"))
        node.process.send_signal(signal.SIGHUP)
        await eventually(lambda: not bus.connected)
        config.write_text(config.read_text().replace("other", "right"))
        node.restart()
        await eventually(lambda: answers(bus))


async def test_a_bus_moves_to_another_node_of_its_cluster(serving):
    with nats_cluster(3) as servers:
        bus = await serving(servers.urls[0])
        servers.nodes[0].kill()
        assert await eventually(lambda: answers(bus)) == b"yes"


async def test_connecting_ends_though_the_client_misses_a_cancellation(monkeypatch):
    async def deaf_once(*_, **__):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    monkeypatch.setattr("nats.aio.client.Client.connect", deaf_once)
    monkeypatch.setattr("scheduler_svc.bus.nats.CONNECT_TIMEOUT_S", 0.01)
    with pytest.raises(Misconfigured, match="no answer"):
        await NatsBus.connect(["nats://127.0.0.1:1"], name="lyon")
