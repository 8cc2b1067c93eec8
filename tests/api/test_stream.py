"""The stream on a real socket, in front of peers whose clock the test moves."""

import asyncio
import contextlib
import json
import socket

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from scheduler_svc import app
from scheduler_svc.access import callers, tokens
from scheduler_svc.model.caller import Role
from scheduler_svc.model.check import StreamRequest
from scheduler_svc.model.codec import decode
from tests.sites import iso, step, window
from tests.waiting import eventually

WISH = {"on": "paris/pool", "gpu": 1, "during": "10:00-11:00"}


class Stream:
    def __init__(self, site, connection):
        self.site = site
        self.connection = connection

    async def next(self):
        return json.loads(await asyncio.wait_for(self.connection.recv(), 10))

    async def send(self, body):
        await self.connection.send(json.dumps(body))
        return await self.next()

    async def ask(self, **fields):
        return await self.send(self.site.request(**fields))

    async def is_quiet(self):
        """Whether the next message is the reply to one sent after all that was stirring has come to rest."""
        await self.site.federation.work()
        await eventually(
            lambda: not any(wake.__self__.is_set() for wake in self.site.peer.streams.watches._topics)
        )
        return (await self.send({"request_id": "probe", "nonsense": 1})).get("request_id") == "probe"


@pytest.fixture
async def open_stream(lyon, paris):
    await paris.offer(gpu=1)
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        port = listener.getsockname()[1]
        await stack.enter_async_context(app.http_server(lyon.peer, listener))

        async def open_one(path="/v1/check/stream", **options):
            connection = connect(f"ws://127.0.0.1:{port}{path}", proxy=None, **options)
            return Stream(lyon, await stack.enter_async_context(connection))

        yield open_one


async def test_a_small_message_does_not_overtake_a_large_one(lyon, open_stream):
    stream = await open_stream()
    steps = [step("paris/pool", {"gpu": 1}, id=str(number), duration_s=60) for number in range(500)]
    await stream.connection.send(json.dumps(lyon.request(steps=steps, request_id="large", nonsense=1)))
    refusal = await stream.ask(**WISH, request_id="small")
    assert (refusal["request_id"], refusal["status"]) == ("large", 400)
    assert (await stream.next())["request_id"] == "small"


async def test_it_pushes_when_the_answer_changes_and_only_then(federation, lyon, paris, open_stream):
    stream = await open_stream()
    first = await stream.ask(**WISH, request_id=7)
    assert (first["available"], first["request_id"], "scheduling_id" in first) == (True, 7, False)

    await paris.book(gpu=1, during="14:00-15:00")
    assert await stream.is_quiet()
    await paris.hold(gpu=1, during="10:30-11:00")
    pushed = await stream.next()
    assert (pushed["status"], pushed["request_id"]) == ("busy", 7)

    await federation.at("08:05")
    while (await stream.next())["status"] != "available":
        pass  # the clock's leap may have made paris stale for a moment
    await paris.stop()
    await federation.at("08:06")
    assert (await stream.next())["status"] == "unknown"


async def test_a_start_that_the_service_chose_does_not_make_every_update_news(federation, paris, open_stream):
    await paris.offer("other", gpu=1)
    stream = await open_stream()
    await stream.ask(on="paris/pool", gpu=1, duration_s=60)
    await federation.at("08:00:20")
    await paris.book(on="paris/other", gpu=1, during="10:00-11:00")
    assert await stream.is_quiet()


async def test_it_watches_only_the_peers_that_it_needs(lyon, nice, open_stream, monkeypatch):
    await nice.offer(gpu=1)
    stream = await open_stream()
    await stream.ask(**WISH)
    looks = []
    monkeypatch.setattr(type(lyon.peer.checks), "look", lambda *arguments: looks.append(arguments))
    await nice.book(gpu=1, during="10:00-11:00")
    assert await stream.is_quiet()
    assert looks == []


async def test_holds_share_one_id_and_closing_drops_the_hold(federation, paris, open_stream):
    stream = await open_stream()
    first = await stream.ask(**WISH, hold=True)
    assert await stream.is_quiet()
    second = await stream.ask(**WISH | {"during": "10:30-11:30"}, hold=True)
    assert (second["scheduling_id"], second["revision"]) == (first["scheduling_id"], 2)
    assert (await stream.ask(**WISH))["held"] == window("10:30-11:30")

    await federation.at("08:05")
    while "held" in await stream.next():
        pass
    await stream.connection.send(json.dumps(stream.site.request(**WISH, hold=True, request_id="again")))
    while (again := await stream.next()).get("request_id") != "again":
        pass
    assert again["scheduling_id"] == first["scheduling_id"]
    assert len(await paris.bookings()) == 1

    await stream.connection.close()

    async def dropped():
        return not await paris.bookings()

    await eventually(dropped)


async def test_closing_leaves_what_was_confirmed(lyon, paris, open_stream):
    stream = await open_stream()
    held = await stream.ask(**WISH, hold=True)
    await lyon.call("POST", f"/v1/schedulings/{held['scheduling_id']}/confirm")
    await stream.connection.close()
    await eventually(lambda: not lyon.peer.throttle.streams)
    assert [each["state"] for each in await paris.bookings()] == ["confirmed"]


async def test_an_invalid_message_gets_a_problem_and_the_last_valid_one_stays_watched(paris, open_stream):
    stream = await open_stream()
    await stream.ask(**WISH, request_id="good")
    await stream.connection.send("{")
    assert (await stream.next())["code"] == "malformed"
    past = await stream.ask(**WISH | {"during": "07:00-11:00"}, request_id="bad")
    assert (past["code"], past["request_id"]) == ("start_in_past", "bad")
    await paris.book(gpu=1, during="10:00-11:00")
    assert (await stream.next())["request_id"] == "good"


async def test_a_stored_workflow_is_followed_as_it_changes(lyon, open_stream):
    await lyon.put("/v1/workflows/w", steps=[step("paris/pool", {"gpu": 1}, duration_s=60)])
    stream = await open_stream("/v1/workflows/w/check/stream")
    assert (await stream.send({"start": iso("10:00")}))["available"]
    await lyon.put("/v1/workflows/w", steps=[step("paris/pool", {"gpu": 2}, duration_s=60)])
    assert (await stream.next())["status"] == "never_fits"


async def test_a_client_that_does_not_read_gets_the_last_answer_and_not_all(lyon, paris, open_stream):
    stream = lyon.peer.streams.open(await lyon.peer.authenticator.identify(""), None)
    request = decode(json.dumps(lyon.request(**WISH)).encode(), StreamRequest)
    async with contextlib.aclosing(stream.replies()) as replies:
        stream.ask(request)
        await anext(replies)
        for hour in (10, 11, 12):
            await paris.book(gpu=1, during=f"{hour}:00-{hour + 1}:00")
        await lyon.federation.work()
        _, result = await anext(replies)
    assert result.earliest_start.hour == 13


async def test_a_stream_needs_a_token_and_ends_with_it(lyon, open_stream):
    with pytest.raises(InvalidStatus, match="403"):
        await open_stream(origin="https://other.example.org")
    secret = await tokens.create(lyon.peer.ledger, "ml", Role.USER)
    anonymous, by_message = await open_stream(), await open_stream()
    by_header = await open_stream(additional_headers={"Authorization": f"Bearer {secret}"})

    assert (await anonymous.ask(**WISH))["status"] == 401
    with pytest.raises(ConnectionClosed):
        await anonymous.next()
    assert (await by_message.ask(**WISH, token=secret))["available"]
    assert (await by_header.ask(**WISH))["available"]
    await tokens.revoke(lyon.peer.ledger, secret)
    assert (await by_header.ask(**WISH, hold=True))["status"] == 401


async def test_its_own_hold_counts_once_it_is_confirmed(lyon, open_stream):
    stream = await open_stream()
    held = await stream.ask(**WISH, hold=True)
    await lyon.call("POST", f"/v1/schedulings/{held['scheduling_id']}/confirm")
    assert (await stream.next())["status"] == "busy"


async def test_sockets_without_a_token_are_limited_apart_from_other_callers(lyon, open_stream, monkeypatch):
    monkeypatch.setattr(callers, "ANONYMOUS_SOCKETS", 1)
    token = await tokens.create(lyon.peer.ledger, "studio", Role.USER)
    await open_stream()
    assert (await (await open_stream()).next())["code"] == "overloaded"
    assert lyon.peer.throttle.requests == 0
    known = await open_stream(additional_headers={"Authorization": f"Bearer {token}"})
    assert (await known.ask(**WISH))["available"]


@pytest.mark.parametrize("owner", ["lyon", "paris"])
async def test_the_price_follows_tariffs_and_partnerships(lyon, paris, open_stream, owner):
    shop = {"lyon": lyon, "paris": paris}[owner]
    await shop.offer(gpu=1, tariffs=[{"rates": {"gpu": 3}}])
    stream = await open_stream()
    wish = WISH | {"on": f"{owner}/pool"}
    assert (await stream.ask(**wish, hold=False))["price"] == {"credits": "3.00"}
    await shop.offer(gpu=1, tariffs=[{"rates": {"gpu": 2}}, {"rates": {"gpu": 1}, "partnership": "alps"}])
    assert (await stream.next())["price"] == {"credits": "2.00"}
    await shop.put("/v1/partnerships/alps", members=["peer:lyon"])
    assert (await stream.next())["price"] == {"credits": "1.00"}
    assert (await stream.ask(**wish, hold=True))["price"] == {"credits": "1.00"}
