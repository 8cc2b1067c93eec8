"""Memory and the stores under a steady load, after one length of time and after ten, on a virtual clock.

Two peers on SQLite run for 36 and 360 hours. Every hour, each asks for four holds on both: one runs, one is
cancelled, one lapses, and one is refused. Memory is what `tracemalloc` sees, so SQLite's cache is left out.
It still rises after 36 hours, as each peer keeps its last 1,000 planner updates. A store's size counts its
free pages, but not its write-ahead log.
"""

import asyncio
import gc
import sqlite3
import tempfile
import tracemalloc
from contextlib import closing
from pathlib import Path

from scheduler_svc import app
from scheduler_svc.access.callers import LOCAL_ADMIN
from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.scheduling import ConfirmRequest
from scheduler_svc.model.time import to_time
from scheduler_svc.model.workflow import Step, Workflow
from tests.benchmarks.figure import Figure
from tests.sites import Federation

HOUR_S = 3600
RETENTION = {"keep_unconfirmed_s": HOUR_S, "keep_history_s": 24 * HOUR_S}
PEERS = ("lyon", "paris")
GPUS = 8
HOLDS_AN_HOUR = 4 * len(PEERS)


def run(hours=36, retention=RETENTION):
    """The shorter length must pass the retention, and the day for which idempotency keys are kept."""
    sizes = []
    with tempfile.TemporaryDirectory() as folder:
        app.run(_measure(Path(folder), hours, retention, sizes), "warning")
    for what, (short, long) in zip(("Memory", "Stores"), zip(*sizes, strict=True), strict=True):
        for length, size in ((hours, short), (10 * hours, long)):
            yield Figure(f"{what} after {length} h and {length * HOLDS_AN_HOUR:,} holds", size / 1e3, "kB")
        yield Figure(f"{what} after {10 * hours} h / after {hours} h", long / short, "x", at_most=1.5)


async def _measure(folder, hours, retention, sizes):
    """Memory is what Python has allocated since the peers started, and still holds."""
    federation = Federation(folder)
    try:
        sites = [await federation.site(name, snapshot_after=200, **retention) for name in PEERS]
        for site in sites:
            await site.offer(gpu=GPUS)
        await federation.work()
        tracemalloc.start()
        for hour in range(1, 10 * hours + 1):
            await asyncio.gather(*(_use(site.peer, key=str(hour)) for site in sites))
            federation.clock.now += HOUR_S
            await federation.work()
            if hour in (hours, 10 * hours):
                gc.collect()
                stores = sum(_store_bytes(folder / f"{name}.db") for name in PEERS)
                sizes.append((tracemalloc.get_traced_memory()[0], stores))
    finally:
        tracemalloc.stop()
        await federation.close()


async def _use(peer, key):
    """On both peers: a booking, a hold that is dropped, one that lapses, and a refused one with a key."""
    start = to_time(peer.ledger.now() + HOUR_S)

    def asking(gpu):
        steps = [Step(id=name, resource=f"{name}/pool", demand={"gpu": gpu}) for name in PEERS]
        return CheckRequest(workflow=Workflow(steps=steps), start=start, duration_s=HOUR_S // 2)

    booked, dropped, lapsing = [await peer.checks.check(LOCAL_ADMIN, asking(1)) for _ in range(3)]
    assert lapsing.available, lapsing
    await peer.schedulings.confirm(LOCAL_ADMIN, booked.scheduling_id, ConfirmRequest())
    await peer.schedulings.cancel(LOCAL_ADMIN, dropped.scheduling_id)
    assert not (await peer.checks.check(LOCAL_ADMIN, asking(GPUS), idempotency_key=key)).available


def _store_bytes(file):
    """The size of the file, free pages included, once its write-ahead log is folded in."""
    with closing(sqlite3.connect(file)) as db:
        return db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()[0]
