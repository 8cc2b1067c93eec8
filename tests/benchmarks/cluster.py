"""Look-only checks on a busy cluster. The unit is the server's CPU time for a check on one instance.

Each request has its own start and length, and all of one figure ask for the same amounts. A timetable
remembers the last four amounts until a booking lands, so a booking before each check takes that help away.
Memory is the growth of the resident set as a cache takes in each cluster. Every node and booking has a fixed
cost, so ten times the nodes cannot take less than ten times the memory.
"""

import asyncio
import json
import random
from collections import Counter
from datetime import datetime
from itertools import count
from statistics import median

import nats
import numpy as np

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.feed import Delta
from scheduler_svc.model.quantities import to_numbers
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.time import spell_time
from tests.benchmarks import traffic
from tests.benchmarks.calendar import BEGINS, GIB
from tests.benchmarks.figure import Figure
from tests.benchmarks.rig import metric, rig, update

HOUR, DAY = 3600, 86_400
BOOKINGS_ON_A_NODE = 29
NODES_IN_A_ROW = 128
CPU, RESIDENT = "process_cpu_seconds_total", "process_resident_memory_bytes"
IN_ONE_ROW = {"nodes": 64, "where": {"gpu_model": "h100"}, "same": "row"}


def gpus(number):
    return {"gpu": number, "cpu": 8000 * number, "memory": 64 * GIB * number}


class Cluster:
    """Each node runs job after job, of 1 to 12 hours and mostly of all its 8 GPUs, with short gaps."""

    def __init__(self, nodes, seed=0, labelled=True):
        rng, self.names = random.Random(seed), [f"g{number:05}" for number in range(nodes)]
        self.rows = np.arange(nodes) // NODES_IN_A_ROW
        self.labels = {
            name: {"gpu_model": "a100" if row % 4 == 3 else "h100", "row": f"r{row}"}
            for name, row in zip(self.names, self.rows.tolist(), strict=True)
            if labelled
        }
        jobs = []
        for node in range(nodes):
            end = BEGINS
            for _ in range(BOOKINGS_ON_A_NODE):
                start = end + rng.choice([0, rng.randrange(2 * HOUR)])
                end = start + rng.randrange(HOUR, 12 * HOUR)
                jobs.append((node, start, end, rng.choice([8, 8, 8, 4, 2])))
        self.jobs = np.array(jobs)

    def delta(self):
        offer = Offer(capacities=dict.fromkeys(self.names, gpus(8)), labels=self.labels)
        bookings = (self.booking(f"b{number}", *job) for number, job in enumerate(self.jobs.tolist()))
        return Delta(offers={"gpu": offer}, bookings={each.id: each for each in bookings})

    def booking(self, name, node, start, end, size):
        place = {"resource_id": "gpu", "instance": self.names[node]}
        return Booking(id=name, group=name, **place, start=start, end=end, demand=gpus(size))

    def earliest(self, size, start, length, nodes=1, same=None, **_):
        """By trying the start, and then each job's end."""
        node, starts, ends, _ = self.jobs[self.jobs[:, 3] + size > 8].T
        for time in [start, *np.unique(ends[ends > start]).tolist()]:
            free = np.ones(len(self.names), bool)
            free[node[(starts < time + length) & (ends > time)]] = False
            if (np.bincount(self.rows, free & (self.rows % 4 != 3)).max() if same else free.sum()) >= nodes:
                return time
        raise AssertionError("it fits after the last job")


def body(peer, size, start, length, **selector):
    step = {"id": "main", "resource": f"{peer}/gpu", "demand": to_numbers(gpus(size)), **selector}
    return {"workflow": {"steps": [step]}, "start": spell_time(start), "duration_s": length, "hold": False}


def wishes(size, number, hours):
    """Each has its own start and length."""
    rng = random.Random(size)
    return [
        (size, BEGINS + rng.randrange(3 * DAY), rng.randrange(hours[0] * HOUR, hours[1] * HOUR))
        for _ in range(number)
    ]


def run(nodes=1_000, peers=50, requests=400, rounds=5):
    free, busy = wishes(2, requests, (1, 3)), wishes(8, requests, (24, 72))
    cluster, grown = Cluster(nodes), []
    together = {"nodes": min(64, nodes // 2)}
    with rig() as servers:
        served = servers.serve("bench")
        servers.feed(served, "one", Cluster(1).delta())
        landing = _Landing(servers, cluster, servers.feed(served, "big", cluster.delta()))
        for name, size in (("small", nodes), ("large", 10 * nodes)):
            before = metric(served, RESIDENT)
            servers.feed(served, name, Cluster(size, labelled=False).delta())
            served.call("POST", "/v1/check", body(name, *busy[0], **together))
            grown.append(metric(served, RESIDENT) - before)
        several = servers.serve(
            "several", env={"SCHEDULER_ALLOW_PEER": ",".join(f"p{n}" for n in range(peers))}
        )
        for number in range(peers):
            servers.feed(several, f"p{number}", Cluster(nodes // 10, seed=number).delta())
        servers.feed(served, "medium", Cluster(nodes // 5).delta())

        def on(peer, wishes, server=served, **selector):
            return server, [traffic.request("/v1/check", body(peer, *each, **selector)) for each in wishes]

        for selector in ({}, together, IN_ONE_ROW | together):
            for wish in [*free[:3], *busy[:3]]:
                reply = served.call("POST", "/v1/check", body("big", *wish, **selector))
                found = datetime.fromisoformat(reply.get("earliest_start", reply["start"])).timestamp()
                assert found == cluster.earliest(*wish, **selector), (wish, reply)
        few = max(1, requests // 8)
        cases = {
            "unit": on("one", [(2, start + 30 * DAY, length) for _, start, length in free] * 4),
            "free": on("big", free),
            "busy": on("big", busy),
            "together": on("big", busy, **together),
            "labels": on("big", busy, **IN_ONE_ROW | together),
            "small": on("small", busy, **together),
            "large": on("large", busy[:few], **together),
            "anywhere, free": on("*", free, several),
            "anywhere, busy": on("*", busy[:few], several),
        }
        costs = [
            {name: cpu_cost(*case) for name, case in cases.items()}
            | {f"{name}, landed": cpu_cost(*cases[name], landing) for name in ("together", "labels")}
            for _ in range(rounds)
        ]
        replies = {name: traffic.run(_replies(served.port, cases[name][1], 1)) for name in ("free", "busy")}
        for name, expected in (("free", "available"), ("busy", "busy")):
            assert {json.loads(data)["status"] for _, data in replies[name]} == {expected}
        crowd = Counter(
            status for status, _ in traffic.run(_replies(served.port, on("medium", busy)[1] * 4, 64))
        )

    def ratio(above, below="unit"):
        return median(each[above] / max(each[below], 1e-9) for each in costs)

    yield Figure(
        "A unit: the CPU time of a check on one instance", median(c["unit"] for c in costs) * 1e6, "µs"
    )
    work = f"{nodes:,} nodes, {len(cluster.jobs):,} bookings"
    yield Figure(f"{work}: one node, free", ratio("free"), "units", at_most=4)
    yield Figure(f"{work}: one node, busy", ratio("busy"), "units", at_most=8)
    yield Figure(
        "The largest such reply", max(len(data) for _, data in replies["busy"]) / 1000, "kB", at_most=16
    )
    for name, what, target in (("together", "", 8), ("labels", " with where and same", 12)):
        yield Figure(f"{work}: {together['nodes']} nodes{what}, busy", ratio(name), "units", at_most=target)
        yield Figure(
            "The same, with a booking before each", ratio(f"{name}, landed"), "units", at_most=2 * target
        )
    yield Figure(f"From {nodes:,} to {10 * nodes:,} nodes: time", ratio("large", "small"), "x", at_most=10)
    yield Figure("The same: memory", grown[1] / max(grown[0], 1), "x", at_most=10)
    for kind in ("free", "busy"):
        work = f"*/gpu over {peers} peers of {nodes // 10} nodes, {kind}"
        yield Figure(work, ratio(f"anywhere, {kind}"), "units", at_most=50)
    yield Figure(f"64 clients on {nodes // 5} nodes: refused", crowd.total() - crowd[200], "", at_most=0)


class _Landing:
    """Publishes one more booking after the end of the calendar, each on another node."""

    def __init__(self, servers, cluster, seq):
        self.url, self.cluster, self.seqs = servers.nats_url, cluster, count(seq + 1)

    async def land(self, client):
        seq = next(self.seqs)
        start = BEGINS + 60 * DAY + seq * HOUR
        booking = self.cluster.booking(f"new{seq}", seq % len(self.cluster.names), start, start + HOUR, 8)
        await client.publish(
            "scheduler.v1.planner.big", update("big", seq, Delta(bookings={booking.id: booking}))
        )
        await client.flush()


def cpu_cost(served, requests, landing=None):
    """CPU seconds for each request. With a `landing`, they include taking in its update."""

    async def each_after_a_booking():
        client, connection = await nats.connect(landing.url), await traffic.Connection.open(served.port)
        for request in requests:
            await landing.land(client)
            assert (await connection.send(request))[0] == 200
        connection.transport.close()
        await client.close()

    before = metric(served, CPU)
    if landing:
        traffic.run(each_after_a_booking())
    else:
        assert {status for status, _ in traffic.run(_replies(served.port, requests, 8))} == {200}
    return (metric(served, CPU) - before) / len(requests)


async def _replies(port, requests, clients):
    async def client(own):
        connection = await traffic.Connection.open(port)
        replies = [await connection.send(request) for request in own]
        connection.transport.close()
        return replies

    found = await asyncio.gather(*(client(requests[number::clients]) for number in range(clients)))
    return [reply for each in found for reply in each]
