"""Flexible plans of recorded pipelines on a busy cluster, beside HEFT's, and what planning them costs.

Each is planned from five starts, on 16 nodes of 48 cores that generated jobs fill to 85% for three days. The
lower bound is the later of the longest path through the gaps, and the time at which the free cores add up to
the work.
"""

import json
import random
from datetime import datetime
from statistics import geometric_mean, median

from scheduler_svc.importers.wfformat import to_workflow
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.feed import Delta
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.time import spell_time
from tests.benchmarks import backlog, heft, traffic
from tests.benchmarks.calendar import BEGINS
from tests.benchmarks.cluster import DAY, HOUR, cpu_cost
from tests.benchmarks.figure import Figure
from tests.benchmarks.rig import rig

NODES, CORES, BOOKED = 16, 48, 0.85


def run(starts=5, steps=902, rounds=3):
    pipelines, rng = _pipelines(steps), random.Random(0)
    times = [BEGINS + rng.randrange(2 * DAY) for _ in range(starts)]
    calendars = {"busy": _calendar(NODES), "wide": _calendar(10 * NODES), "one": _calendar(1)}
    with rig() as servers:
        served = servers.serve("bench")
        for peer, calendar in calendars.items():
            servers.feed(served, peer, _delta(calendar))

        ratios = []
        for name, tasks in pipelines.items():
            ours, baseline, bound = zip(
                *(_times(served, tasks, calendars["busy"], t) for t in times), strict=True
            )
            ratios.append([a / b for a, b in zip(ours, baseline, strict=True)])
            yield Figure(
                f"{name}, {len(tasks)} steps: time to finish / HEFT's", 100 * geometric_mean(ratios[-1]), "%"
            )
            yield Figure("The same / a lower bound", 100 * geometric_mean(ours) / geometric_mean(bound), "%")
        every = [ratio for each in ratios for ratio in each]
        yield Figure(
            "Time to finish / HEFT's, geometric mean", 100 * geometric_mean(every), "%", at_most=99.99
        )
        yield Figure("The same, the worst plan", 100 * max(every), "%", at_most=105)

        largest = max(pipelines.values(), key=len)
        small = [
            {
                "workflow": {"steps": [{"id": "a", "resource": "one/cpu", "demand": {"cpu": 1}}]},
                "start": spell_time(BEGINS + 9 * DAY + n),
                "duration_s": HOUR,
                "hold": False,
            }
            for n in range(2 * steps)
        ]
        cases = [
            small,
            *(
                [_body(tasks, peer, t) for t in times[:n]]
                for tasks, peer, n in (
                    (largest, "busy", 5),
                    (_tenfold(largest), "busy", 2),
                    (largest, "wide", 5),
                )
            ),
        ]
        requests = [[traffic.request("/v1/check", body) for body in bodies] for bodies in cases]
        costs = [[max(cpu_cost(served, each), 1e-9) for each in requests] for _ in range(rounds)]
    work = f"Planning {len(largest)} steps"
    yield Figure(f"{work}: in small checks", median(b / a for a, b, _, _ in costs), "x", at_most=1000)
    yield Figure(f"{work}: ten times the steps", median(c / b for _, b, c, _ in costs), "x", at_most=15)
    yield Figure(f"{work}: ten times the nodes", median(d / b for _, b, _, d in costs), "x", at_most=15)


def _times(served, tasks, calendar, start):
    """From the start to the end: of the service's plan, which must be sound, of HEFT's, and at the least."""
    reply = served.call("POST", "/v1/check", _body(tasks, "busy", start))
    nodes, planned = _nodes(calendar), {}
    for each in reply["bookings"]:
        begins, ends = planned[each["step"]] = [
            int(datetime.fromisoformat(each[e]).timestamp()) for e in ("start", "end")
        ]
        nodes[int(each["instance"][1:])].book(begins, ends, each["demand"]["cpu"])
    assert min(min(node.free) for node in nodes) >= 0
    for task in tasks:
        begins, ends = planned[task["id"]]
        assert ends - begins == task["duration_s"]
        assert begins >= max([start, *(planned[parent][1] for parent in task["after"])])
    ours = max(ends for _, ends in planned.values())
    found = (
        ours,
        heft.finish(tasks, _nodes(calendar), start),
        heft.lower_bound(tasks, _nodes(calendar), start),
    )
    return [end - start for end in found]


def _nodes(calendar):
    return [heft.Node(CORES, bookings) for bookings in calendar]


def _calendar(nodes):
    """Jobs of 10 minutes to 6 hours take their first gap after a random time, until a node is full enough."""
    rng, calendar = random.Random(nodes), []
    for _ in range(nodes):
        node, bookings, booked = heft.Node(CORES, []), [], 0
        while booked < BOOKED * CORES * 3 * DAY:
            cores, length = rng.choice([1, 2, 4, 8, 12, 16, 24, 48]), rng.randrange(600, 6 * HOUR)
            start = node.first_gap(BEGINS + max(0, rng.randrange(-3 * HOUR, 3 * DAY)), length, cores)
            if (end := min(start + length, BEGINS + 3 * DAY)) > start:
                node.book(start, end, cores)
                bookings.append((start, end, cores))
                booked += (end - start) * cores
        calendar.append(bookings)
    return calendar


def _delta(calendar):
    bookings = [
        Booking(
            id=name,
            group=name,
            resource_id="cpu",
            instance=f"n{node}",
            start=start,
            end=end,
            demand={"cpu": 1000 * cores},
        )
        for node, listed in enumerate(calendar)
        for number, (start, end, cores) in enumerate(listed)
        for name in [f"b{node}-{number}"]
    ]
    offer = Offer(capacities={f"n{node}": {"cpu": 1000 * CORES} for node in range(len(calendar))})
    return Delta(offers={"cpu": offer}, bookings={each.id: each for each in bookings})


def _pipelines(steps):
    if folder := backlog.data_file("data/wfformat"):
        runs = {
            path.name.split("-")[0]: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))
        }
        return {
            name: [
                {"id": s.id, "cores": s.demand["cpu"], "duration_s": int(s.duration_s), "after": s.after}
                for s in to_workflow(run, "busy/cpu", None, memory=False).steps
            ]
            for name, run in runs.items()
        }
    rng = random.Random(0)
    return {
        "generated": [
            {
                "id": str(n),
                "cores": 1,
                "duration_s": rng.randint(10, 900),
                "after": [str(rng.randrange(n // 2))] if n > steps // 2 else [],
            }
            for n in range(steps)
        ]
    }


def _tenfold(tasks):
    return [
        task | {"id": f"{n}{task['id']}", "after": [f"{n}{name}" for name in task["after"]]}
        for n in range(10)
        for task in tasks
    ]


def _body(tasks, peer, start):
    steps = [
        {
            "id": t["id"],
            "resource": f"{peer}/cpu",
            "demand": {"cpu": t["cores"]},
            "duration_s": t["duration_s"],
            "after": t["after"],
        }
        for t in tasks
    ]
    return {"workflow": {"steps": steps}, "layout": "flexible", "start": spell_time(start), "hold": False}
