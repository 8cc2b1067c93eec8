"""What every bus promises."""

import asyncio

import pytest
from structlog.testing import capture_logs

from scheduler_svc.bus import delivery
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.bus.local import LocalNetwork
from scheduler_svc.bus.nats import NatsBus
from scheduler_svc.model.errors import Invalid, TooLarge
from tests.waiting import eventually


@pytest.fixture(params=["local", "nats"])
def server(request):
    return LocalNetwork() if request.param == "local" else request.getfixturevalue("nats_url")


@pytest.fixture
async def buses(server):
    local = isinstance(server, LocalNetwork)
    buses = [server.connect() if local else await NatsBus.connect([server], name=name) for name in "abc"]
    yield buses
    for bus in buses:
        await bus.close()


async def echo(subject, data):
    return data


async def hear(bus, subject):
    heard = []
    await bus.listen(subject, lambda _, data: heard.append(data))
    return heard


async def test_every_listener_hears_later_and_in_order_even_the_sender(buses):
    heard = [await hear(bus, "news") for bus in buses]
    sent = [b"%d" % number for number in range(500)]
    for data in sent:
        buses[0].publish("news", data)
    assert heard == [[], [], []]
    await eventually(lambda: heard == [sent] * 3)


async def test_wildcards_match_one_word_or_the_rest(buses):
    a, b, _ = buses
    one, rest = await hear(b, "x.*"), await hear(b, "x.>")
    for subject in ("x", "xy.z", "x.y.z", "x.y"):
        a.publish(subject, subject.encode())
    await eventually(lambda: (one, rest) == ([b"x.y"], [b"x.y.z", b"x.y"]))


async def test_each_request_goes_to_one_of_the_servers(buses):
    a, b, c = buses
    handled = []

    async def handler(subject, data):
        handled.append(data)
        return subject.encode()

    await b.serve("ask.*", handler)
    await c.serve("ask.*", handler)
    for number in range(20):
        assert await a.request(f"ask.{number}", b"%d" % number, 10) == b"ask.%d" % number
    assert handled == [b"%d" % number for number in range(20)]


async def test_a_request_that_nobody_serves_fails_without_waiting(buses):
    with pytest.raises(Unreachable, match="nobody serves ask"):
        await buses[0].request("ask", b"", 3600)


async def test_a_handler_that_returns_none_sends_no_reply(buses):
    await buses[1].serve("ask", lambda *_: asyncio.sleep(0))
    with pytest.raises(Unreachable, match="no reply"):
        await buses[0].request("ask", b"", 0.05)


async def test_a_publication_arrives_before_a_later_request_or_reply(buses):
    a, b, _ = buses
    at_a, at_b = await hear(a, "after"), await hear(b, "before")

    async def handler(subject, data):
        b.publish("after", data)
        return at_b[-1]

    await b.serve("ask", handler)
    for data in (b"%d" % number for number in range(50)):
        a.publish("before", data)
        assert await a.request("ask", data, 10) == data
        assert at_a[-1] == data


async def test_handlers_run_together_up_to_a_bound_even_with_nobody_to_reply_to(buses, monkeypatch):
    monkeypatch.setattr(delivery, "MAX_RUNNING", 3)
    a, b, _ = buses
    started, tasks, release = [], [], asyncio.Event()

    async def handler(subject, data):
        started.append(data)
        tasks.append(asyncio.current_task())
        await release.wait()
        return data

    await b.serve("ask", handler)
    with capture_logs() as logs:
        for data in (b"1", b"2", b"3", b"4"):
            a.publish("ask", data)
        await eventually(lambda: logs and len(started) == 3)
    assert [line["event"] for line in logs] == ["request dropped: too many are running"]
    release.set()
    await asyncio.wait(tasks)
    assert await a.request("ask", b"5", 10) == b"5"
    assert started == [b"1", b"2", b"3", b"5"]


async def test_a_callback_that_raises_is_logged_and_lives_on(buses):
    a, b, _ = buses
    heard = []

    async def handler(subject, data):
        return b"%d" % int(data)

    await b.listen("ask", lambda _, data: heard.append(int(data)))
    await b.serve("ask", handler)
    with capture_logs() as logs:
        a.publish("ask", b"x")
        assert await a.request("ask", b"7", 10) == b"7"
    assert heard == [7]
    assert sorted(line["event"] for line in logs) == ["handler failed", "listener failed"]


async def test_the_largest_message_passes_and_a_larger_one_is_refused(buses):
    a, b, _ = buses
    await b.serve("ask", echo)
    assert a.max_payload == 2**20
    assert await a.request("ask", bytes(2**20), 10) == bytes(2**20)
    with pytest.raises(TooLarge):
        a.publish("ask", bytes(2**20 + 1))
    with pytest.raises(TooLarge):
        await a.request("ask", bytes(2**20 + 1), 10)


async def test_a_malformed_subject_is_refused(buses):
    for subject in ("", "a b", "a..b", "a.*", "a.>", "a\r\n", "a" * 5000):
        with pytest.raises(Invalid, match="subject"):
            buses[0].publish(subject, b"")


async def test_closing_lets_a_running_handler_reply_and_then_ends_all(buses):
    a, b, _ = buses
    started, release = asyncio.Event(), asyncio.Event()

    async def handler(subject, data):
        started.set()
        await release.wait()
        return b"done"

    await b.serve("ask", handler)
    asking = asyncio.create_task(a.request("ask", b"", 10))
    await started.wait()
    asyncio.get_running_loop().call_soon(release.set)
    await b.close()
    assert await asking == b"done"
    assert not b.connected
    b.publish("ask", b"dropped")
    for call in (a.request("ask", b"", 3600), b.request("ask", b"", 3600), b.flush()):
        with pytest.raises(Unreachable):
            await call


async def test_closing_cancels_a_handler_that_never_ends(buses, monkeypatch):
    monkeypatch.setattr(delivery, "CLOSE_WAIT_S", 0.01)
    tasks = []

    async def handler(subject, data):
        tasks.append(asyncio.current_task())
        await asyncio.Event().wait()

    await buses[0].serve("ask", handler)
    buses[0].publish("ask", b"")
    await eventually(lambda: tasks)
    await buses[0].close()
    assert tasks[0].cancelled()
