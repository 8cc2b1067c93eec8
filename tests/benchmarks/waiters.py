"""A long queue on a busy cluster after one release, and the `near` rule on the KTH trace.

The unit is the server's CPU time for a look-only check on one instance.

Nine waiters in ten want 1 to 8 GPUs, and the tenth 2 to 16 whole nodes, for 1 to 24 hours. The release is all
that one node had booked. The cost is the CPU time from then until a second after the last log entry, with a
check every 50 ms. Afterwards, a full search must find no earlier start for any waiter, and none may start
later than before.

Other rules were tried on KTH, by changing `moves` in `planning/moveup.py`. Their mean response and mean
bounded slowdown were:

- In order of arrival: 16,176 s and 88.97.
- Those that can start at once, then the rest, each smallest first: 15,193 s and 69.87.
- Only those that can start at once, smallest first: 14,666 s and 61.40. But a waiter starts without notice.
- `near` with one turn for each early end: 14,726 s and 62.31. But a gap that opens more than an hour ahead
  stays empty unless another release follows.
"""

import asyncio
import random
import tempfile
import time
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from statistics import median

from scheduler_svc.access.callers import LOCAL_ADMIN
from scheduler_svc.bus.local import LocalNetwork
from scheduler_svc.coordinator import steps
from scheduler_svc.coordinator.agreement import open_step
from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.codec import convert
from scheduler_svc.model.quantities import to_numbers
from scheduler_svc.model.resource import Instance, Resource
from scheduler_svc.model.scheduling import ConfirmRequest, MoveUpRule
from scheduler_svc.peer import Peer
from scheduler_svc.planning.plan import PlannedBooking
from scheduler_svc.replay.machine import runs, summarise
from scheduler_svc.replay.workload import read_trace, workload
from scheduler_svc.settings import Settings
from scheduler_svc.store import open_store
from tests.benchmarks import backlog, traffic
from tests.benchmarks.calendar import BEGINS
from tests.benchmarks.cluster import CPU, HOUR, Cluster, body, cpu_cost, gpus
from tests.benchmarks.figure import Figure
from tests.benchmarks.rig import metric
from tests.processes import Processes

QUIET_S = 3  # without a log entry, after which the queue counts as settled. That is then verified
CHECK_EVERY_S = 0.05


def run(nodes=1_000, waiters=3_000, requests=1_000):
    yield from after_a_release(nodes, waiters, requests)
    if path := backlog.data_file(backlog.TRACE):
        trace = read_trace(path)
        load = workload(trace.rows, trace.cores)
        summary = summarise(load, list(runs(load.jobs, load.cores, rule=MoveUpRule.NEAR)))
        yield Figure("KTH with near: mean response", summary.mean_response_s, "s", at_most=14_764)
        yield Figure("The same: mean bounded slowdown", summary.mean_bounded_slowdown, "x", at_most=69.41)
        yield Figure("The same: late starts", summary.late_starts, "", at_most=0)


def after_a_release(nodes, waiters, requests):
    """The release is all that one node had booked, about eight days."""
    cluster = Cluster(nodes)
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        store = f"sqlite:{folder}/bench.db"
        promised = asyncio.run(_fill(store, cluster, waiters))
        served = processes.serve("bench", store=store)
        small = body("bench", 1, BEGINS, HOUR)
        small["workflow"]["steps"][0]["resource"] = "bench/one"
        _until_quiet(served, small)
        units = [cpu_cost(served, [traffic.request("/v1/check", small)] * requests) for _ in range(5)]

        before = metric(served, CPU)
        assert served.http.delete("/v1/schedulings/node0").is_success
        spent, latencies = _until_quiet(served, small)
        served.kill()
        starts, moves = asyncio.run(_settled_starts(store))

    assert starts.keys() == promised.keys()
    assert all(starts[key] <= promised[key] for key in promised)
    work = f"{waiters:,} waiters, {nodes:,} nodes, {len(cluster.jobs):,} bookings"
    yield Figure("A unit: the CPU time of a check on one instance", median(units) * 1e6, "µs")
    yield Figure(
        f"{work}: settled after a release",
        (spent - before) / max(median(units), 1e-9),
        "units",
        at_most=20_000,
    )
    yield Figure("The same: waiters that moved", sum(starts[key] < promised[key] for key in promised), "")
    yield Figure("The same: moves", moves, "", at_least=1)
    yield Figure("The same: the slowest check meanwhile", max(latencies) * 1000, "ms")


def _until_quiet(served, check):
    """The server's CPU time soon after its last log entry, and how long each check took meanwhile."""
    seq, changed_at, spent, latencies = None, time.monotonic(), 0, []
    while (began := time.monotonic()) < changed_at + QUIET_S:
        assert served.call("POST", "/v1/check", check)["status"] == "available"
        latencies.append(time.monotonic() - began)
        if seq != (seq := served.items("/v1/peers")[0]["seq"]):
            changed_at, spent = time.monotonic(), 0
        elif not spent and began > changed_at + QUIET_S / 3:
            spent = metric(served, CPU)
        time.sleep(CHECK_EVERY_S)
    return spent or metric(served, CPU), latencies


@asynccontextmanager
async def _peer(url):
    store, bus = await open_store(url), LocalNetwork().connect()
    peer = await Peer.start(Settings(peer_id="bench"), store, bus)
    yield peer
    await bus.close()
    await peer.close()
    await store.close()


async def _fill(url, cluster, waiters):
    """Waiters want 1 to 8 GPUs for 1 to 24 hours, and one in ten wants 2 to 16 whole nodes."""
    rng, capacity = random.Random(0), to_numbers(gpus(8))
    async with _peer(url) as peer:
        for name, ids in (("gpu", cluster.names), ("one", ["a"])):
            instances = [Instance(id=each, capacity=capacity) for each in ids]
            await peer.site.put_resource(name, Resource(instances=instances))
        await peer.ledger.execute_each(partial(_book_node, cluster), map(str, range(len(cluster.names))))

        async def wait(size, nodes, length):
            request = body("bench", size, BEGINS, length, nodes=nodes) | {"hold": True, "when_possible": True}
            held = await peer.checks.check(LOCAL_ADMIN, convert(request, CheckRequest))
            await peer.schedulings.confirm(LOCAL_ADMIN, held.scheduling_id, ConfirmRequest())

        for number in range(waiters):
            wide = (8, rng.choice([2, 4, 8, 16])) if number % 10 == 9 else None
            await wait(*wide or (rng.choice([1, 2, 4, 8]), 1), rng.randrange(HOUR, 24 * HOUR))
        return {key: record.generation.start for key, record in peer.ledger.state.waiters.items()}


def _book_node(cluster, tx, node):
    """All its jobs as one confirmed scheduling, which is quicker than a check for each."""
    place = {"resource": "bench/gpu", "instance": cluster.names[int(node)]}
    bookings = [
        PlannedBooking(number=number, **place, start=start, end=end, demand=gpus(size))
        for number, (_, start, end, size) in enumerate(cluster.jobs[cluster.jobs[:, 0] == int(node)].tolist())
    ]
    generation = Generation(
        name="", start=bookings[0].start, end=bookings[-1].end, expires_at=tx.now + 60, bookings=bookings
    )
    held = open_step(tx, steps.begin_hold(tx, Scheduling(id=f"node{node}", project="bench"), generation))
    assert open_step(tx, steps.begin_confirming(tx, held.record)).agreed


async def _settled_starts(url):
    """And the number of moves. A full search must find no earlier start for any waiter."""
    async with _peer(url) as peer:
        waiters = peer.ledger.state.waiters
        for record in waiters.values():
            query = peer.changes.move_up_query(record, BEGINS, record.generation.start - 1)
            assert not (await peer.checks.look(query, None)).available, f"{record.id} could still move"
        moves = sum(record.revision - record.confirmed_revision for record in waiters.values())
        return {key: record.generation.start for key, record in waiters.items()}, moves
