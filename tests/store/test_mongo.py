import traceback

import pytest
from pymongo import MongoClient

from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.store import open_store
from scheduler_svc.store.interface import FORMAT, Snapshot
from tests.servers import free_port

PASSWORD = "hunter2"


@pytest.fixture
def database(mongo_url):
    with MongoClient(mongo_url, w="majority", journal=True) as client:
        yield client.get_default_database()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mongodb://me:{password}@127.0.0.1:{port}", "names no database"),
        ("mongodb://me:{password}@127.0.0.1:{port}/?w=1", "names no database"),
        ("mongodb://me:{password}/x@127.0.0.1:{port}/db", "percent-encode"),
        ("mongodb://me:{password}@127.0.0.1:port/db", "unusable"),
        ("mongodb://me:{password}@127.0.0.1:{port}/db", r"cannot open the store mongodb://127.*refused"),
    ],
)
async def test_a_url_that_fails_gets_its_cause_and_keeps_its_password(url, cause):
    with pytest.raises(Misconfigured, match=cause) as refusal:
        await open_store(url.format(password=PASSWORD, port=free_port()))
    assert PASSWORD not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(("collection", "cause"), [("scheduler", "newer"), ("orders", "another program's")])
async def test_a_newer_or_foreign_database_is_refused_untouched(mongo_url, database, collection, cause):
    database[collection].insert_one(document := {"_id": "identity", "format": FORMAT + 1})
    with pytest.raises(Misconfigured, match=cause):
        await open_store(mongo_url)
    assert database.list_collection_names() == [collection]
    assert list(database[collection].find()) == [document]


async def test_chunks_of_old_and_abandoned_snapshots_are_dropped(connect, mongo_url, database):
    store = await connect(mongo_url)
    await store.save_snapshot(Snapshot(1, [b"old"]))
    database.snapshot_chunks.insert_one({"seq": 2, "token": "abandoned", "data": b"half"})
    assert await store.load_snapshot() == Snapshot(1, [b"old"])
    await store.save_snapshot(Snapshot(3, [b"new"]))
    await store.save_snapshot(Snapshot(2, [b"late"]))
    assert [chunk["data"] for chunk in database.snapshot_chunks.find()] == [b"new"]


async def test_compaction_does_not_revisit_history(connect, mongo_url, database):
    store = await connect(mongo_url)
    database.log.insert_many({"_id": seq, "id": "x", "data": b"x"} for seq in range(1, 1001))
    await store.compact(990)
    database.command("profile", 2)
    await store.compact(1000)
    assert 10 <= sum(step.get("docsExamined", 0) for step in database.system.profile.find()) < 30
