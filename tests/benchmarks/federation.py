"""The LCG trace as one federation in one cache: its memory, and the time to fill it from cold."""

import asyncio
import gzip
import json
import random
from time import perf_counter

import nats

from scheduler_svc.model.booking import Booking, booking_id, group_of
from scheduler_svc.model.codec import encode
from scheduler_svc.model.feed import Delta, PlannerUpdate, write_update
from scheduler_svc.model.protocol import SnapshotPage
from scheduler_svc.model.resource import Offer
from tests.benchmarks import backlog, traffic
from tests.benchmarks.calendar import BEGINS
from tests.benchmarks.figure import Figure
from tests.benchmarks.rig import PAGE, metric, rig
from tests.waiting import eventually

TRACE = "data/swf/LCG-2005.swf.gz"
RESIDENT = "process_resident_memory_bytes"


def run(most=None):
    load, jobs = _jobs()
    sites = {}
    for number, (site, start, length) in enumerate(jobs[:most]):
        sites.setdefault(f"site{site}", []).append(_booking(number, start, length))
    pages = {peer: _pages(peer, bookings) for peer, bookings in sites.items()}
    total = sum(map(len, sites.values()))
    with rig() as servers:
        served = servers.serve("bench")
        empty = metric(served, RESIDENT)
        took = traffic.run(_fill(servers.nats_url, served, pages))
        grown = metric(served, RESIDENT) - empty
        assert sum(len(served.call("GET", f"/v1/planners/{peer}")["bookings"]) for peer in sites) == total
    work = f"{load}, {len(sites)} peers, {total:,} bookings"
    yield Figure(f"{work}: resident memory for each", grown / total, "B", at_most=1000)
    yield Figure(f"{work}: from cold to a full cache", took, "s")


def _jobs():
    """Each job's site, its time from the start of the trace, and its length."""
    if not (path := backlog.data_file(TRACE)):
        rng = random.Random(0)
        return "generated", [(rng.randrange(170), 5 * n, rng.randint(60, 30_000)) for n in range(188_041)]
    with gzip.open(path, "rt") as lines:
        rows = [line.split() for line in lines if line.strip() and not line.startswith(";")]
    return "LCG", [(int(row[15]), int(row[1]), max(int(row[3]), 1)) for row in rows]


def _booking(number, start, length):
    """With ids as long as those that the service makes."""
    group = group_of("lcg", str(number))
    return Booking(
        id=booking_id(group, BEGINS, 0),
        group=group,
        generation=BEGINS,
        resource_id="cpu",
        instance="farm",
        start=BEGINS + start,
        end=BEGINS + start + length,
        demand={"cpu": 1000},
    )


def _pages(peer, bookings):
    offers, pages = {"cpu": Offer(capacities={"farm": {"cpu": 1000 * len(bookings)}})}, []
    for at in range(0, len(bookings), PAGE):
        following = str(len(pages) + 1) if at + PAGE < len(bookings) else None
        header = SnapshotPage(peer_id=peer, epoch="e", seq=1, full=True, next=following)
        delta = Delta(
            offers={} if at else offers, bookings={each.id: each for each in bookings[at : at + PAGE]}
        )
        pages.append(encode(write_update(header, delta)))
    return pages


async def _fill(nats_url, served, pages):
    """All peers send heartbeats as the service does, and answer snapshot requests with ready-made pages."""
    client = await nats.connect(nats_url)

    async def answer(message):
        if (peer := message.subject.split(".")[3]) in pages:
            await message.respond(pages[peer][int(json.loads(message.data).get("cursor", 0))])

    async def beat():
        while True:
            for peer in pages:
                await client.publish(
                    f"scheduler.v1.planner.{peer}", encode(PlannerUpdate(peer_id=peer, epoch="e", seq=1))
                )
            await asyncio.sleep(5)

    async def full():
        await asyncio.sleep(0.1)  # so that asking does not slow what is timed
        peers = await asyncio.to_thread(served.items, "/v1/peers")
        return sum(peer["fresh"] for peer in peers) == len(pages) + 1

    await client.subscribe("scheduler.v1.peer.*.bench.snapshot", cb=answer)
    began, beating = perf_counter(), asyncio.create_task(beat())
    await eventually(full, 120)
    took = perf_counter() - began
    beating.cancel()
    await client.close()
    return took
