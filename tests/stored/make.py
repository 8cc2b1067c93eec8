"""Write the stores of this release: `python -m tests.stored.make NAME`. Those of earlier ones never change.

Each has every kind of record, some in a snapshot, some in the log after it and some in the history.
"""

import asyncio
import base64
import gzip
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from bson import json_util
from msgspec import convert, to_builtins
from pymongo import MongoClient

from scheduler_svc.access import tokens
from scheduler_svc.ledger.records import nomad as runtime
from scheduler_svc.ledger.records import notifications as told
from scheduler_svc.ledger.records.site import OutsideUse
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.caller import Role
from scheduler_svc.model.events import News
from scheduler_svc.model.time import LATEST
from tests.servers import mongo_standalone
from tests.sites import Federation, iso, path_of, step, window

FOLDER = Path(__file__).parent
WRITTEN_AT = "10:30"
EVER = f"from={iso('00:00')}&to={iso('23:00')}"
LISTS = [
    "schedulings",
    "workflows",
    "quotas",
    "maintenance",
    "events",
    f"bookings?{EVER}",
    f"reports/usage?{EVER}",
    f"reports/charges?{EVER}",
    f"reports/charges?{EVER}&side=spent",
    "partnerships",
    "notifications",
]


def table_sizes(site):
    """Without the note of the time, which merely opening a store may add."""
    state = site.peer.ledger.state
    sizes = {name: len(table) for name, table in state.tables.items()}
    return sizes | {"counters": sizes["counters"] - ("logged-time" in state.counters)}


async def replies(site):
    found = {path: await site.call("GET", f"/v1/{path}") for path in [*LISTS, "resources/pool?access=true"]}
    return found | {
        "check": await site.call("POST", "/v1/check", site.request(gpu=8, during="12:00-13:00", hold=False))
    }


async def live(folder, store):
    federation = Federation(folder)
    lyon, paris = (
        await federation.site("lyon", store=store, snapshot_after=20),
        await federation.site("paris"),
    )
    await lyon.offer("old", storage="1TB")
    await lyon.offer(gpu=4)
    await paris.offer(gpu=4)
    await lyon.book(gpu=1, during="08:30-09:00")
    await _sell_nodes(lyon, paris)
    await lyon.put("/v1/maintenance/over", resource="pool", **window("08:10-08:20"))
    await federation.at("09:30")
    await lyon.call("DELETE", "/v1/resources/old", expect=204)
    await lyon.offer(gpu=8, buffer_s=60, placement="static", access={"ssh": "node"})
    await lyon.put("/v1/workflows/train", name="Train", steps=[step("lyon/pool", {"gpu": 1}, duration_s=60)])
    await lyon.put("/v1/quotas/guests", subject="peers", max_concurrent={"gpu": 4}, max_priority=10)
    await lyon.put("/v1/maintenance/firmware", resource="pool", reason="Firmware", **window("20:00-21:00"))
    await lyon.book(on=["lyon/pool", "paris/pool"], gpu=2, during="10:00-12:30")
    await paris.book(on="lyon/pool", gpu=1, start=iso("21:30"))
    series = await lyon.book(gpu=1, cron="0 * * * *", count=3, during="14:00-14:30")
    await lyon.call("DELETE", f"{path_of(series)}?occurrence=1", expect=204)
    await federation.at(WRITTEN_AT)

    await lyon.book(gpu=8, during="12:00-13:00", when_possible=True)
    await lyon.call(
        "POST", "/v1/check", lyon.request(gpu=1, during="16:00-17:00"), headers={"Idempotency-Key": "k"}
    )
    await lyon.cancel(await lyon.book(gpu=1, during="17:00-18:00"))
    await lyon.peer.ledger.execute(_runtime_records)
    await lyon.peer.ledger.execute(_outward_records)
    seen = await replies(lyon)
    secret = await tokens.create(lyon.peer.ledger, "default", Role.ADMIN)
    sizes = table_sizes(lyon)
    assert all(sizes.values()), sizes
    await federation.close()
    return {"token": secret, "tables": sizes, "replies": seen}


async def _sell_nodes(lyon, paris):
    nodes = [{"id": f"n{n}", "capacity": {"gpu": 8}, "labels": {"rack": "r1"}} for n in range(3)]
    tariffs = [
        {"rates": {"gpu": "2.50"}},
        {"rates": {"gpu": "1"}, "partnership": "alps", "buying": "committed"},
    ]
    await lyon.put("/v1/partnerships/alps", members=["peer:paris"])
    await lyon.put("/v1/resources/hpc", instances=nodes, pack=True, tariffs=tariffs)
    await lyon.put(
        "/v1/quotas/budget", subject="project:*", resource="*/*", max_spend={"credits": 900}, period="year"
    )
    await lyon.book(on="lyon/hpc", gpu=1, during="08:30-09:00", name="Over", metadata={"ticket": "7"})
    rack = [step("lyon/hpc", nodes=2, same="rack")]
    await paris.cancel(
        await paris.book(steps=rack, during="12:00-13:00", selected_buyings={"lyon/hpc": "committed"})
    )
    pipeline = [
        step("lyon/hpc", id="a", duration_s=600),
        step("lyon/hpc", id="b", duration_s=60, after=["a"]),
    ]
    await lyon.book(steps=pipeline, layout="flexible", start=iso("15:00"))


def _outward_records(tx):
    """Of a cluster's own job, and of an address that is never due, so that nothing is sent."""
    job = Booking(
        id="outside-1",
        group="outside-1",
        resource_id="hpc",
        instance="n2",
        start=tx.now,
        end=tx.now + 60,
        demand={"gpu": 1},
    )
    tx.outside.put("hpc/n2", OutsideUse(bookings=(job,)))
    hook = told.StoredNotification(
        subject="project:other", url="json://localhost", events=("moved",), retry_at=LATEST
    )
    tx.notifications.put("hook", hook)
    key, stored = next(iter(tx.events.items()))
    tx.outbox.put(
        f"{key}/hook", told.Outgoing(notification="hook", news=convert(to_builtins(stored.event), News))
    )
    tx.budget_warnings.put(
        "budget/0/project:other", told.BudgetWarning(quota="budget", max_use={"gpu": 1}, until=LATEST)
    )


def _runtime_records(tx):
    task = runtime.JobDefinition(driver="raw_exec", config={"command": "true"}, cpu=1000, memory=2**28)
    tx.provisioners.put(
        "workers", runtime.StoredProvisioner(task=task, resource_id="pool", max_cpu=4000, max_jobs=4)
    )
    tx.environments.put("python", runtime.StoredEnvironment(task=task, pool_size=1))
    tx.runners.put("r1", runtime.StoredRunner(environment="python", created_at=tx.now))


def main(name):
    with (
        tempfile.TemporaryDirectory() as one,
        tempfile.TemporaryDirectory() as two,
        mongo_standalone() as mongo,
    ):
        sqlite = asyncio.run(live(Path(one), f"sqlite:{one}/lyon.db"))
        with closing(sqlite3.connect(f"{one}/lyon.db")) as database:
            database.execute("VACUUM INTO ?", [f"{one}/copy.db"])
        sqlite["file"] = base64.b64encode(Path(f"{one}/copy.db").read_bytes()).decode()
        mongodb = asyncio.run(live(Path(two), url := mongo.fresh_url()))
        with MongoClient(url) as client:
            database = client.get_default_database()
            collections = {each: list(database[each].find()) for each in database.list_collection_names()}
        mongodb["collections"] = json_util.dumps(collections, json_options=json_util.CANONICAL_JSON_OPTIONS)
    for kind, content in (("sqlite", sqlite), ("mongodb", mongodb)):
        with (FOLDER / f"{name}-{kind}.json.gz").open("xb") as file:
            file.write(gzip.compress(json.dumps(content).encode()))


if __name__ == "__main__":
    main(sys.argv[1])
