"""Look-only checks over HTTP, against cached calendars of several sizes and beside a bare handler.

The calendar is ragged, has four dimensions, and is fed over NATS to a `serve` process. 32 clients send
ready-made requests, each with another start. Each of five rounds times every case for 1.5 s, and the median
of the rounds' ratios counts. 50 answers of each kind must equal those of a plain scan.
"""

import random
from datetime import datetime
from statistics import median

from scheduler_svc.model.quantities import to_numbers
from scheduler_svc.model.time import spell_time
from tests.benchmarks import backlog, bare, traffic
from tests.benchmarks.calendar import BEGINS, GIB, SPARE, Calendar
from tests.benchmarks.figure import Figure
from tests.benchmarks.rig import rig

CLIENTS = 32
TARGETS = {"free": 0.55, "busy": 0.35}


def run(sizes=(1_000, 10_000, 100_000), seconds=1.5, rounds=5, requests=20_000):
    load, asked = backlog.jobs()
    with rig() as servers, bare.serving() as bare_port:
        served, cases = servers.serve("bench"), {}
        for size in sizes:
            calendar = Calendar(size, max(sizes))
            servers.feed(served, f"p{size}", calendar.delta())
            for kind in TARGETS:
                wishes = _wishes(calendar, asked, kind, requests)
                for wish in wishes[:50]:
                    _require_exact(
                        calendar, wish, kind, served.call("POST", "/v1/check", body(f"p{size}", *wish))
                    )
                cases[kind, size] = (
                    served.port,
                    [traffic.request("/v1/check", body(f"p{size}", *w)) for w in wishes],
                )
        cases["bare", 0] = bare_port, cases["free", sizes[-1]][1]
        # Each round times every case, so that a slow moment of the machine spoils one round and no ratio.
        rates = [
            {case: traffic.run(traffic.rate(*target, CLIENTS, seconds)) for case, target in cases.items()}
            for _ in range(rounds)
        ]

    def ratio(above, below):
        return median(each[above] / each[below] for each in rates)

    yield Figure("Bare handler", median(each["bare", 0] for each in rates), "/s", curve=("bare", 0))
    for kind, target in TARGETS.items():
        for size in sizes:
            work = f"Check, {kind}, {size:,} {load} bookings"
            yield Figure(work, median(each[kind, size] for each in rates), "/s", curve=(kind, size))
        yield Figure(f"{work}: rate / bare handler's", ratio((kind, sizes[-1]), ("bare", 0)), "x", target)
        growth = ratio((kind, sizes[-2]), (kind, sizes[-1]))
        yield Figure(f"{work}: cost / cost at {sizes[-2]:,}", growth, "x", at_most=2)


def body(peer, demand, start, length):
    step = {"id": "main", "resource": f"{peer}/cpu", "demand": to_numbers(demand), "duration_s": length}
    return {"workflow": {"steps": [step]}, "start": spell_time(start), "duration_s": length, "hold": False}


def _wishes(calendar, asked, kind, count):
    """Each has its own start within the calendar. The busy ones have the sizes of the trace's larger jobs."""
    rng, large = random.Random(0), [job for job in asked if job[0] >= 16]
    starts = rng.sample(range(BEGINS, BEGINS + (calendar.ends - BEGINS) * 3 // 4), count)
    if kind == "free":
        return [(SPARE, start, 3600) for start in starts]
    wishes, shortages = [], {}
    for start in starts:
        cores, length = rng.choice(large)
        demand = {
            "cpu": cores * 1000,
            "memory": cores * 2 * GIB,
            "gpu": cores // 8,
            "storage": cores * 5 * GIB,
        }
        begins, ends = shortages[cores] = shortages.get(cores) or calendar.shortages(demand)
        first = ends.searchsorted(start, "right")
        if first < len(begins) and begins[first] < start + length:
            wishes.append((demand, start, length))
    return wishes


def _require_exact(calendar, wish, kind, result):
    demand, start, length = wish
    found = {
        name: int(datetime.fromisoformat(result[name]).timestamp())
        for name in ("earliest_start", "next_slot")
        if name in result
    }
    first = calendar.earliest(*wish)
    assert (result["available"], found.get("earliest_start", start)) == (kind == "free", first), (
        wish,
        result,
    )
    slots = [at for at in range(start + 900, start + 18_000, 900) if at >= first > start]
    assert found.get("next_slot") == next(
        (at for at in slots if calendar.earliest(demand, at, length) == at), None
    )
