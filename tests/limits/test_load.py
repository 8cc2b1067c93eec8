"""The limits on how much may go on at once: holds, streams, the request rate, and requests under way."""

import asyncio
import contextlib
import json
import socket

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from scheduler_svc import app
from scheduler_svc.access import tokens
from scheduler_svc.access.callers import BURST_S, DEFAULT_RATE
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Role
from scheduler_svc.model.errors import TooMany
from tests.waiting import eventually

WISH = {"gpu": 1, "during": "10:00-11:00"}


def refusal(response):
    assert response.headers["Retry-After"] == "1"
    return response.status_code, response.json()["code"]


async def bearer(site, project):
    return {"Authorization": f"Bearer {await tokens.create(site.peer.ledger, project, Role.USER)}"}


async def over_nats(site, project):
    body = json.dumps(site.request(hold=False, **WISH)).encode()
    return json.loads(await site.bus.request(f"scheduler.v1.api.{site.id}.{project}.check", body, 10))


@contextlib.asynccontextmanager
async def stream_opener(site):
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        await stack.enter_async_context(app.http_server(site.peer, listener))
        url = f"ws://127.0.0.1:{listener.getsockname()[1]}/v1/check/stream"
        yield lambda **options: stack.enter_async_context(connect(url, proxy=None, **options))


@contextlib.asynccontextmanager
async def under_way(site, count, size):
    """Checks that are answered only when the block ends. All of them must then succeed."""
    go, check = asyncio.Event(), site.peer.checks.check

    async def held_back(*arguments):
        await go.wait()
        return await check(*arguments)

    body = json.dumps(site.request(hold=False, **WISH)).encode().ljust(size)
    site.peer.checks.check = held_back
    posts = asyncio.gather(*(site.http.post("/v1/check", content=body) for _ in range(count)))
    await eventually(lambda: site.peer.throttle.requests == count)
    del site.peer.checks.check
    try:
        yield
    finally:
        go.set()
    assert [response.status_code for response in await posts] == [200] * count


async def test_open_holds_are_counted_for_each_project_until_they_end(federation):
    lyon = await federation.site("lyon", max_holds=2)
    await lyon.offer(gpu=100)
    other = await bearer(lyon, "other")
    lyon.http.headers.update(await bearer(lyon, "own"))
    first, second = await lyon.hold(**WISH), await lyon.hold(**WISH)

    async def is_refused():
        response = await lyon.http.post("/v1/check", json=lyon.request(**WISH))
        return not response.is_success and refusal(response) == (429, "too_many_holds")

    assert await is_refused()
    assert (await lyon.check(**WISH)).available
    assert (await lyon.hold(**WISH, scheduling_id=first.scheduling_id)).revision == 2
    assert "scheduling_id" in await lyon.call("POST", "/v1/check", lyon.request(**WISH), headers=other)
    await lyon.confirm(first)
    await lyon.cancel(second)
    assert [await is_refused() for _ in range(3)] == [False, False, True]
    await federation.at("08:06")
    assert [await is_refused() for _ in range(3)] == [False, False, True]


async def test_holds_that_come_at_once_do_not_pass_the_limit(federation, paris):
    lyon = await federation.site("lyon", max_holds=5)
    await paris.offer(gpu=100)
    wish = lyon.request(on="paris/pool", **WISH)
    responses = await asyncio.gather(*(lyon.http.post("/v1/check", json=wish) for _ in range(20)))
    assert sorted(response.status_code for response in responses) == [200] * 5 + [429] * 15
    assert len(await paris.bookings()) == 5


async def test_streams_and_long_polls_share_a_limit(federation):
    lyon = await federation.site("lyon", max_streams=2)
    await lyon.offer(gpu=1)
    async with stream_opener(lyon) as open_stream:
        streams = [await open_stream(), await open_stream()]
        for stream in streams:
            await stream.send(json.dumps(lyon.request(**WISH)))
            assert json.loads(await stream.recv())["available"]

        extra = await open_stream()
        assert json.loads(await extra.recv())["code"] == "too_many_streams"
        await extra.wait_closed()
        assert extra.close_code == 1013
        assert refusal(await lyon.http.get("/v1/events?wait_s=1")) == (429, "too_many_streams")

        await streams[0].close()
        await eventually(lambda: lyon.peer.throttle.streams.total() == 1)
        await lyon.call("GET", "/v1/events?wait_s=0.01")


async def test_a_message_larger_than_a_body_closes_its_stream(lyon):
    await lyon.offer(gpu=1)
    message = json.dumps(lyon.request(**WISH))
    async with stream_opener(lyon) as open_stream:
        stream = await open_stream()
        await stream.send(message.ljust(limits.BODY_BYTES))
        assert json.loads(await stream.recv())["available"]
        with contextlib.suppress(ConnectionClosed):
            await stream.send(message.ljust(limits.BODY_BYTES + 1))
        await stream.wait_closed()
        assert stream.close_code in (1009, 1006)  # the reset of the unread rest may overtake the reason


async def test_streams_together_keep_only_so_many_bytes(lyon):
    message = json.dumps(lyon.request(request_id=7, **WISH)).ljust(limits.BODY_BYTES)
    fitting = limits.STREAMS_BYTES // limits.BODY_BYTES

    async def reply_on(stream):
        await stream.send(message)
        return json.loads(await stream.recv())

    async with stream_opener(lyon) as open_stream:
        first, *others, extra = [await open_stream() for _ in range(fitting + 1)]
        for stream in (first, *others, first):
            assert "available" in await reply_on(stream)

        problem = await reply_on(extra)
        await extra.wait_closed()
        assert (problem["code"], problem["request_id"], extra.close_code) == ("overloaded", 7, 1013)

        await first.close()
        await eventually(lambda: lyon.peer.throttle.streams.total() == len(others))
        assert "available" in await reply_on(await open_stream())


async def test_a_project_has_one_rate_over_http_streams_and_nats(federation):
    lyon = await federation.site("lyon", max_rate=2)
    own, other = await bearer(lyon, "own"), await bearer(lyon, "other")
    for _ in range(2 * BURST_S):
        await lyon.call("GET", "/v1/me", headers=own)

    assert refusal(await lyon.http.get("/v1/me", headers=own)) == (429, "rate_limited")
    assert (await over_nats(lyon, "own"))["code"] == "rate_limited"
    async with stream_opener(lyon) as open_stream:
        stream = await open_stream(additional_headers=own)
        await stream.send("{}")
        assert json.loads(await stream.recv())["code"] == "rate_limited"
    await lyon.call("GET", "/v1/me", headers=other)
    await lyon.call("GET", "/readyz")

    federation.clock.set("08:00:01")
    assert [(await lyon.http.get("/v1/me", headers=own)).status_code for _ in range(3)] == [200, 200, 429]


async def test_a_clock_that_is_set_back_locks_nobody_out(federation):
    lyon = await federation.site("lyon", max_rate=2)
    await lyon.call("GET", "/v1/me")
    federation.clock.set("07:00")
    await lyon.call("GET", "/v1/me")


async def test_the_default_rate_applies_only_with_authentication(lyon):
    def send(requests):
        for _ in range(requests):
            lyon.peer.throttle.count("own")

    send(2 * DEFAULT_RATE * BURST_S)
    await bearer(lyon, "own")
    send(DEFAULT_RATE * BURST_S - 10)
    with pytest.raises(TooMany, match="2000 requests a second"):
        send(20)


async def test_past_the_requests_under_way_the_next_is_told_to_come_back(federation):
    lyon = await federation.site("lyon", max_requests=3)
    async with under_way(lyon, 3, 1000):
        assert refusal(await lyon.http.get("/v1/peers")) == (503, "overloaded")
        assert (await over_nats(lyon, "portal"))["code"] == "overloaded"
        await lyon.call("GET", "/healthz")
    await lyon.call("GET", "/v1/peers")


async def test_past_the_bytes_under_way_only_large_requests_are_refused(lyon):
    async with under_way(lyon, limits.BODIES_BYTES // limits.BODY_BYTES, limits.BODY_BYTES):
        large = b"{}".ljust(limits.LARGE_BODY_BYTES)
        assert refusal(await lyon.http.post("/v1/check", content=large)) == (503, "overloaded")
        await lyon.call("POST", "/v1/check", lyon.request(**WISH))
        await lyon.call("GET", "/v1/peers")
    await lyon.call("POST", "/v1/check", lyon.request(**WISH))
    assert not lyon.peer.throttle.bodies
