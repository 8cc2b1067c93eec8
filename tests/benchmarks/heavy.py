"""A workflow of many steps against a full calendar: what it costs, and what it does to small checks.

Each heavy check has a workflow that the service has not seen, and must fit at its answer and not a second
before. For the p99, two clients keep sending them. A small check must win the interpreter lock back after
each system call, and cannot while a worker collects garbage (about 1.5 ms) or frees a request (0.4 ms).
"""

import asyncio
import json
import random
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import datetime
from itertools import pairwise
from statistics import median
from time import perf_counter

import msgspec

from scheduler_svc.importers.wfformat import to_workflow
from scheduler_svc.model.codec import convert
from scheduler_svc.model.time import spell_time
from scheduler_svc.model.workflow import Workflow
from scheduler_svc.planning.assignment import earliest_start
from scheduler_svc.planning.graph import read_workflow
from scheduler_svc.planning.plan import Layouts
from scheduler_svc.planning.planner import Planner
from scheduler_svc.planning.query import Query, ResourceSnapshot, Snapshot
from scheduler_svc.planning.search import Search
from tests.benchmarks import backlog, checks, traffic
from tests.benchmarks.calendar import BEGINS, SPARE, Calendar
from tests.benchmarks.figure import Figure
from tests.benchmarks.rig import rig

GENOME = "data/wfformat/1000genome-chameleon-22ch-250k-001.json"
SMALL_CLIENTS = 16


def run(size=100_000, seconds=3, rounds=3):
    calendar, (name, steps) = Calendar(size), _steps()
    rng = random.Random(0)
    starts = [rng.randrange(BEGINS, (BEGINS + calendar.ends) // 2) for _ in range(2_000)]
    small = [traffic.request("/v1/check", checks.body("full", SPARE, start, 3600)) for start in starts]
    with rig() as servers:
        served = servers.serve("bench")
        servers.feed(served, "full", calendar.delta())
        _require_room(calendar, served, steps, starts[0])

        def cost(steps, *, new):
            """A new name makes it a workflow that has never been laid out."""
            bodies = [_body(steps, start, f"{rng.random()}" if new else "") for start in starts[:7]]
            return median(
                traffic.run(_one_by_one(served.port, [traffic.request("/v1/check", b) for b in bodies]))
            )

        unit = median(traffic.run(_one_by_one(served.port, small)))
        work = f"{name}, {len(steps)} steps"
        yield Figure("Small check, one at a time", unit * 1e6, "µs")
        for new, label in ((True, "first check"), (False, "next start")):
            pairs = [(cost(steps, new=new), cost(_copies(steps, 10), new=new)) for _ in range(rounds)]
            once, growth = median(one for one, _ in pairs), median(ten / one for one, ten in pairs)
            yield Figure(f"{work}, {label}", once * 1e3, "ms")
            yield Figure(f"{work}, {label}: in small checks", once / unit, "x", at_most=200)
            yield Figure(f"{work}, {label}: ten times the steps", growth, "x", at_most=15)

        heavy = [traffic.request("/v1/check", _body(steps, start, str(start))) for start in starts[:200]]
        for clients in (1, SMALL_CLIENTS):
            pairs = [traffic.run(_beside(served.port, small, clients, heavy, seconds)) for _ in range(rounds)]
            work = f"p99 of small checks, {clients} at a time"
            yield Figure(work, median(alone for alone, _, _ in pairs) * 1e3, "ms")
            slowed = median(beside / alone for alone, beside, _ in pairs)
            yield Figure(f"{work}: beside heavy ones / alone", slowed, "x", at_most=5)
            yield Figure(
                f"{work}: heavy ones done meanwhile", median(done for _, _, done in pairs) / seconds, "/s"
            )
    yield from _threads_or_processes(calendar, steps, starts[:7])


def _steps():
    if path := backlog.data_file(GENOME):
        workflow = to_workflow(json.loads(path.read_text()), "full/cpu", None, memory=True)
        return "1000genome", json.loads(msgspec.json.encode(workflow.steps))
    rng = random.Random(0)
    return "generated", [
        {
            "id": str(number),
            "resource": "full/cpu",
            "demand": {"cpu": 1},
            "duration_s": rng.randint(10, 120),
            "after": [str(rng.randrange(number // 2))] if number > 500 else [],
        }
        for number in range(902)
    ]


def _copies(steps, count):
    return [
        step | {"id": f"{copy}{step['id']}", "after": [f"{copy}{name}" for name in step.get("after", [])]}
        for copy in range(count)
        for step in steps
    ]


def _body(steps, start, name=""):
    return {"workflow": {"name": name, "steps": steps}, "start": spell_time(start), "hold": False}


def _require_room(calendar, served, steps, start):
    """It is busy, and fits at its earliest start and not a second before."""
    busy = served.call("POST", "/v1/check", _body(steps, start))
    found = served.call("POST", "/v1/check", _body(steps, start) | {"when_possible": True})
    assert (busy["status"], busy["earliest_start"]) == ("busy", found["start"])
    booked = [
        (
            *(int(datetime.fromisoformat(each[edge]).timestamp()) for edge in ("start", "end")),
            each["demand"]["cpu"],
        )
        for each in found["bookings"]
    ]
    edges = sorted({edge for each in booked for edge in each[:2]})
    levels = [
        (a, b, sum(cores for begins, ends, cores in booked if begins <= a < ends)) for a, b in pairwise(edges)
    ]

    def fits(shift):
        return all(
            calendar.earliest({"cpu": 1000 * n}, a + shift, b - a) == a + shift for a, b, n in levels if n
        )

    assert fits(0)
    assert not fits(-1)


async def _one_by_one(port, requests):
    connection, times = await traffic.Connection.open(port), []
    for each in requests:
        began = perf_counter()
        status, body = await connection.send(each)
        times.append(perf_counter() - began)
        assert status == 200, json.loads(body)
    connection.transport.close()
    return times


async def _beside(port, small, clients, heavy, seconds):
    """The p99 alone, the p99 while two clients keep sending heavy checks, and how many of those were done."""
    alone = await traffic.latencies(port, small, clients, seconds)
    beside, done = await asyncio.gather(
        traffic.latencies(port, small, clients, seconds), traffic.latencies(port, heavy, 2, seconds)
    )
    return traffic.p99(alone), traffic.p99(beside), len(done)


def _threads_or_processes(calendar, steps, starts):
    """The same search by either kind of worker. A process must be sent the instances."""
    planner = Planner()
    planner.apply(calendar.delta())
    resource = ResourceSnapshot(planner.fleets["cpu"], planner.instances("cpu"))
    layouts = Layouts(read_workflow(convert({"steps": steps}, Workflow)))
    query = Query(plans=layouts, now=starts[0], project="", start=starts[0])
    plans = Search(Snapshot(peer_id="", resources={"full/cpu": resource}), query, bool).plans
    for kind, pool in (("thread", ThreadPoolExecutor), ("process", ProcessPoolExecutor)):
        with pool(1) as workers:
            times = []
            for start in starts:
                began = perf_counter()
                found = workers.submit(earliest_start, plans, start).result()
                times.append(perf_counter() - began)
                assert found == earliest_start(plans, start)
        yield Figure(f"That workflow's search on a {kind}", median(times) * 1e3, "ms")
