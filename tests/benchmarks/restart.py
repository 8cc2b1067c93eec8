"""A restart with many live bookings, with and without ten times as many in the history.

It is timed from the start of the process until it is ready, on SQLite, after a SIGKILL.
"""

import asyncio
import tempfile
import time
from pathlib import Path
from statistics import median

from scheduler_svc import app
from scheduler_svc.access.callers import LOCAL_ADMIN
from scheduler_svc.bus.local import LocalNetwork
from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.resource import Instance, Resource
from scheduler_svc.model.scheduling import ConfirmRequest
from scheduler_svc.model.time import to_time
from scheduler_svc.model.workflow import Step, Workflow
from scheduler_svc.peer import Peer
from scheduler_svc.settings import Settings
from scheduler_svc.store import open_store
from tests.benchmarks.figure import Figure
from tests.benchmarks.rig import metric
from tests.processes import Processes

STEPS = 50  # bookings in a scheduling
AT_ONCE = 250
DAY_S = 86_400
WORKFLOW = Workflow(
    steps=[
        Step(
            id=str(n),
            resource="bench/cpu",
            demand={"cpu": 1 + n % 3},
            duration_s=60,
            after=[str(n - 1)] if n else [],
        )
        for n in range(STEPS)
    ]
)


def run(live=100_000, rounds=3):
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        peers = {}
        for history in (0, 10 * live):
            store = f"sqlite:{folder}/{history}.db"
            app.run(fill(store, history // STEPS, live // STEPS), "warning")
            peers[history] = processes.serve("bench", store=store)
            assert metric(peers[history], "scheduler_bookings") == live
            peers[history].kill()
        times = [[_restart(each) for each in peers.values()] for _ in range(rounds)]
    work = f"Restart with {live:,} live bookings"
    yield Figure(work, median(plain for plain, _ in times), "s")
    yield Figure(
        f"{work}: with {10 * live:,} in history / without", median(b / a for a, b in times), "x", at_most=1.5
    )


def _restart(process):
    began = time.perf_counter()
    process.start()
    took = time.perf_counter() - began
    process.kill()
    return took


async def fill(url, finished, live, tariffs=()):
    """Through the service's own commands and chores, on a clock that runs from the past up to now."""
    now = int(time.time()) - (finished // AT_ONCE + 2) * DAY_S
    store, bus = await open_store(url), LocalNetwork().connect()
    peer = await Peer.start(Settings(peer_id="bench"), store, bus, lambda: now)
    instances = [Instance(id="a", capacity={"cpu": 1000})]
    await peer.site.put_resource("cpu", Resource(instances=instances, tariffs=list(tariffs)))

    async def book(start):
        held = await peer.checks.check(LOCAL_ADMIN, CheckRequest(workflow=WORKFLOW, start=to_time(start)))
        await peer.schedulings.confirm(LOCAL_ADMIN, held.scheduling_id, ConfirmRequest())

    async def chores():
        for chore in peer.chores:
            await chore.work()

    for done in range(0, finished, AT_ONCE):
        await asyncio.gather(*(book(now + 100 * number) for number in range(min(AT_ONCE, finished - done))))
        for _ in range(2):
            now += DAY_S // 2
            await chores()
    for done in range(0, live, AT_ONCE):
        numbers = range(done, min(done + AT_ONCE, live))
        await asyncio.gather(*(book(now + 10 * DAY_S + 1700 * number) for number in numbers))
        await chores()
    await bus.close()
    await peer.close()
    await store.close()
