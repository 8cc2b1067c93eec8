"""A connection that dies without closing, on a server that takes minutes to notice."""

from contextlib import AsyncExitStack, suppress

import pytest

from scheduler_svc.bus import nats as nats_bus
from scheduler_svc.bus import replicas
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.bus.nats import NatsBus
from tests.servers import nats_cluster
from tests.servers.proxy import Proxy
from tests.waiting import eventually


class Replicas(AsyncExitStack):
    def __init__(self, node):
        super().__init__()
        self.node, self.answered, self.now = node, [], 0

    async def start(self, name, port=None):
        async def answer(_subject, _data):
            self.answered.append(name)
            return b"yes"

        bus = await NatsBus.connect([f"127.0.0.1:{port or self.node.port}"], name="a", replicas="replicas")
        self.push_async_callback(bus.close)
        await bus.serve("ask", answer)
        return bus

    async def who_answers(self, caller):
        """Those who answer 30 requests in a row, each exactly once."""

        async def all_answered():
            self.answered.clear()
            with suppress(Unreachable):
                for _ in range(30):
                    await caller.request("ask", b"", 0.3)
                await caller.flush()
            return len(self.answered) == 30

        await eventually(all_answered)
        return set(self.answered)


@pytest.fixture
async def peer(monkeypatch):
    monkeypatch.setattr(replicas, "ANNOUNCE_EVERY_S", 0.02)
    monkeypatch.setattr(nats_bus, "FLUSH_TIMEOUT_S", 1)
    with nats_cluster() as servers:
        async with Replicas(servers.nodes[0]) as peer:
            monkeypatch.setattr(replicas, "monotonic", lambda: peer.now)
            yield peer


async def test_replicas_leave_a_silent_one_behind_and_a_new_one_joins_them(peer):
    with Proxy(peer.node.port) as proxy:
        first, _ = await peer.start("first"), await peer.start("cut", proxy.port)
        assert await peer.who_answers(first) == {"first", "cut"}
        proxy.swallow()
        shared = first._replicas.group

        def time_passes():
            peer.now += 0.5
            return first._replicas.group > shared

        await eventually(time_passes)
        assert await peer.who_answers(first) == {"first"}
        await peer.start("new")
        assert await peer.who_answers(first) == {"first", "new"}


async def test_a_process_does_not_share_requests_with_its_dead_predecessor(peer):
    with Proxy(peer.node.port) as proxy:
        await peer.start("dead", proxy.port)
        proxy.swallow()
        assert await peer.who_answers(await peer.start("restarted")) == {"restarted"}


async def test_one_that_leaves_in_order_moves_nobody(peer):
    first, second = await peer.start("first"), await peer.start("second")
    await eventually(lambda: first._replicas._others)
    shared = first._replicas.group
    await second.close()
    await eventually(lambda: not first._replicas._others)
    assert (first._replicas.group, await peer.who_answers(first)) == (shared, {"first"})


async def test_a_replica_that_stalled_does_not_answer_what_the_others_have(peer):
    first, _ = await peer.start("first"), await peer.start("second")
    await eventually(lambda: first._replicas._others)
    peer.now += replicas.SILENT_AFTER_S + 1
    assert first._replicas.left_behind
    await eventually(lambda: not first._replicas.left_behind)
    assert await peer.who_answers(first) == {"first", "second"}


def test_replicas_that_may_not_announce_stay_in_one_group():
    moves = []
    unheard = replicas.Replicas(publish=lambda _: None, regroup=lambda: moves.append(1))
    unheard.announce()
    unheard.begin()
    unheard.move_on()
    assert (unheard.group, moves) == (0, [])
