"""The server's CPU time for a look-only check with a price and under a budget, beside a plain one.

It is taken over 4,000 checks, with one tariff and a default budget in hours and money. The past bookings are
held, confirmed and retired by the service itself.
"""

import tempfile
import time
from pathlib import Path
from statistics import median

from scheduler_svc import app
from scheduler_svc.model.price import Tariff
from scheduler_svc.model.time import spell_time
from tests.benchmarks import restart, traffic
from tests.benchmarks.cluster import cpu_cost
from tests.benchmarks.figure import Figure
from tests.processes import Processes

TARIFFS = [Tariff(rates={"cpu": "0.06"}, currency="EUR")]
BUDGET = {"subject": "project:*", "max_hours": {"cpu": 10**7}, "max_spend": {"EUR": 10**6}}
LIVE = 20  # schedulings
CORE_MINUTES = sum(step.demand["cpu"] for step in restart.WORKFLOW.steps)  # of one


def run(past=1_000_000, requests=4_000, rounds=9):
    finished, now = past // restart.STEPS, int(time.time())
    workflow = {"steps": [{"id": "main", "resource": "bench/cpu", "demand": {"cpu": 2}}]}
    bodies = [
        {"workflow": workflow, "start": spell_time(now + 86_400 + 97 * n), "duration_s": 3600, "hold": False}
        for n in range(requests)
    ]
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:

        def serve(name, history, tariffs):
            app.run(restart.fill(store := f"sqlite:{folder}/{name}.db", history, LIVE, tariffs), "warning")
            served = processes.serve("bench", store=store)
            if tariffs:
                served.call("PUT", "/v1/quotas/all", BUDGET, expect=201)
                budget = served.call("GET", "/v1/quotas/all")
                assert float(budget["spent"]["EUR"]) == (history + LIVE) * CORE_MINUTES / 1000, budget
                assert served.call("POST", "/v1/check", bodies[0])["price"] == {"EUR": "0.12"}
            return served

        servers = [serve("plain", 0, []), serve("priced", 0, TARIFFS), serve("old", finished, TARIFFS)]
        ready = [traffic.request("/v1/check", body) for body in bodies]
        costs = [[max(cpu_cost(each, ready), 1e-9) for each in servers] for _ in range(rounds)]
    work = "A priced check under a budget"
    yield Figure(f"{work} / a plain one", median(b / a for a, b, _ in costs), "x", at_most=1.3)
    # Two servers that do the same work differ by up to a tenth.
    yield Figure(
        f"{work}: {past:,} past bookings / none", median(c / b for _, b, c in costs), "x", at_most=1.1
    )
