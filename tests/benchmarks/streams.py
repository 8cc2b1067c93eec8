"""Many open streams: what an update costs those that do not watch its peer, and how soon others hear.

The time starts when the request is sent, before its commit, so it is an upper bound.
"""

import asyncio
import json
from contextlib import AsyncExitStack
from statistics import median
from time import perf_counter

from msgspec import structs
from websockets.asyncio.client import connect

from scheduler_svc.model.feed import Delta
from tests.benchmarks import checks, traffic
from tests.benchmarks.calendar import BEGINS, Calendar
from tests.benchmarks.figure import Figure
from tests.benchmarks.rig import metric, rig

POOL = {"instances": [{"id": "a", "capacity": {"cpu": 1}}]}


def run(streams=1_000, updates=5_000, rounds=3):
    with rig() as servers:
        served = servers.serve("bench")
        served.call("PUT", "/v1/resources/cpu", POOL, expect=201)
        yield from traffic.run(_measure(servers, served, streams, updates, rounds))


async def _measure(servers, served, streams, updates, rounds):
    calendar = Calendar(100)
    seq = await asyncio.to_thread(servers.feed, served, "other", calendar.delta())
    await asyncio.to_thread(servers.feed, served, "quiet", calendar.delta())
    booking = structs.replace(calendar.bookings[0], id="new", group="new")
    deltas = [Delta(bookings={"new": booking if number % 2 else None}) for number in range(updates)]

    def cpu_for_updates():
        nonlocal seq
        before = metric(served, "process_cpu_seconds_total")
        servers.publish(served, "other", seq + 1, deltas)
        seq += updates
        return metric(served, "process_cpu_seconds_total") - before or 0.01

    ratios = []
    for _ in range(rounds):
        without = await asyncio.to_thread(cpu_for_updates)
        async with AsyncExitStack() as stack:
            await _open(stack, served, ["bench"] * streams)
            ratios.append(await asyncio.to_thread(cpu_for_updates) / without)
    figures = [
        Figure(
            f"Update of an unwatched peer: CPU with {streams:,} streams / none",
            median(ratios),
            "x",
            at_most=1.2,
        )
    ]

    for watching in (streams // 100 or 1, streams):
        async with AsyncExitStack() as stack:
            sockets = await _open(stack, served, ["bench"] * watching + ["quiet"] * (streams - watching))
            delays = [delay for _ in range(rounds * 3) for delay in await _flip(served, sockets[:watching])]
        work = f"{streams:,} streams, {watching:,} affected: p99 from request to push"
        figures.append(Figure(work, traffic.p99(delays) * 1e3, "ms"))
    return figures


async def _open(stack, served, peers):
    sockets = []
    for peer in peers:
        url = f"ws://127.0.0.1:{served.port}/v1/check/stream"
        sockets.append(socket := await stack.enter_async_context(connect(url, proxy=None)))
        await socket.send(json.dumps(checks.body(peer, {"cpu": 1000}, BEGINS, 60)))
        assert json.loads(await socket.recv())["available"]
    return sockets


async def _flip(served, sockets):
    """Hold the capacity and drop it. The request is sent before its commit, so these are upper bounds."""
    connection, delays = await traffic.Connection.open(served.port), []

    async def change(request, available):
        async def hear(socket):
            assert json.loads(await socket.recv())["available"] is available
            delays.append(perf_counter() - began)

        await asyncio.sleep(0.2)  # past the gap that a stream keeps between pushes
        began = perf_counter()
        return (await asyncio.gather(connection.send(request), *map(hear, sockets)))[0][1]

    hold = checks.body("bench", {"cpu": 1000}, BEGINS, 60) | {"hold": True}
    held = json.loads(await change(traffic.request("/v1/check", hold), False))
    await change(traffic.request(f"/v1/schedulings/{held['scheduling_id']}", method="DELETE"), True)
    connection.transport.close()
    return delays
