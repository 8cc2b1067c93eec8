"""The store answers only with what a crash of MongoDB cannot take back."""

import asyncio
from contextlib import suppress

import pytest
from motor.motor_asyncio import AsyncIOMotorCursor
from pymongo import MongoClient

from scheduler_svc.model.errors import Unavailable
from scheduler_svc.store.interface import Archived, Entry, Identity, Snapshot
from tests.servers import mongo_replica_set, mongo_standalone
from tests.servers.mongo import FAIL_POINTS
from tests.waiting import eventually

ENTRY = Entry(1, "a", b"x")


async def read_when_back(store):
    async def attempt():
        with suppress(Unavailable):
            return {"entries": await store.read(0, 10)}

    return (await eventually(attempt, 60))["entries"]


async def answers(**calls):
    """The result of each call that did not end in `Unavailable`."""
    results = await asyncio.gather(*calls.values(), return_exceptions=True)
    return {
        name: each for name, each in zip(calls, results, strict=True) if not isinstance(each, Unavailable)
    }


@pytest.mark.parametrize("start", [mongo_standalone, mongo_replica_set])
async def test_nothing_is_acknowledged_or_shown_before_it_is_journalled(connect, start):
    with start(options=FAIL_POINTS) as servers, MongoClient(url := servers.fresh_url(), w=1) as other_writer:
        store = await connect(f"{url}?w=1&journal=false&readConcernLevel=local")
        assert await store.append(ENTRY)
        with servers.journal_paused():
            other_writer.get_default_database().log.insert_one({"_id": 2, "id": "b", "data": b"y"})
            answered = await answers(
                read=store.read(1, 1),
                append=store.append(Entry(3, "c", b"z")),
                adopt=store.adopt(Identity(peer_id="lyon", epoch="e")),
                save_snapshot=store.save_snapshot(Snapshot(1, [b"state"])),
                compact=store.compact(1),
                archive=store.archive([Archived(kind="k", key="a", project="p", start=0, end=1, data=b"")]),
                lease=store.lease("me", 0, 10),
            )
        assert answered in ({}, {"read": []})
        assert await eventually(lambda: store.read(1, 1)) == [Entry(2, "b", b"y")]
        await store.close()


async def test_an_entry_that_a_crash_takes_back_in_the_middle_of_a_read_is_not_shown(connect, monkeypatch):
    with mongo_standalone() as servers, MongoClient(url := servers.fresh_url()) as other_writer:
        store = await connect(url)
        assert await store.append(ENTRY)
        to_list = AsyncIOMotorCursor.to_list

        async def then_lost_and_replaced(cursor, length):
            found = await to_list(cursor, length)
            other_writer.get_default_database().log.replace_one({"_id": 1}, {"id": "b", "data": b"y"})
            return found

        with monkeypatch.context() as patch:
            patch.setattr(AsyncIOMotorCursor, "to_list", then_lost_and_replaced)
            with pytest.raises(Unavailable, match="lost an entry"):
                await store.read(0, 10)
        assert await store.read(0, 10) == [Entry(1, "b", b"y")]
        await store.close()


async def test_a_head_that_a_crash_takes_back_does_not_cost_the_snapshot_before_it(connect, monkeypatch):
    with mongo_standalone() as servers, MongoClient(url := servers.fresh_url()) as other_writer:
        store, meta = await connect(url), other_writer.get_default_database().scheduler
        read_head = store._head

        async def a_newer_one_that_is_then_lost():
            ours = meta.find_one_and_update({"_id": "snapshot"}, {"$set": {"seq": 2, "token": "other"}})
            newer = await read_head()
            meta.replace_one({"_id": "snapshot"}, ours)
            return newer

        with monkeypatch.context() as patch:
            patch.setattr(store, "_head", a_newer_one_that_is_then_lost)
            await store.save_snapshot(Snapshot(1, [b"state"]))
        assert await store.load_snapshot() == Snapshot(1, [b"state"])
        await store.close()


async def test_a_primary_without_its_majority_acknowledges_nothing(connect):
    with mongo_replica_set(2) as servers:
        store, primary = await connect(servers.fresh_url()), servers.primary()
        assert await store.append(ENTRY)
        next(node for node in servers.nodes if node is not primary).kill()
        with pytest.raises(Unavailable):
            await store.append(Entry(2, "b", b"y"))
        await store.close()


async def test_a_killed_server_is_unavailable_and_comes_back_with_its_entries(connect):
    with mongo_standalone() as servers:
        store = await connect(servers.fresh_url())
        assert await store.append(ENTRY)
        servers.nodes[0].kill()
        with pytest.raises(Unavailable):
            await store.read(0, 10)
        await asyncio.to_thread(servers.nodes[0].restart)
        assert await read_when_back(store) == [ENTRY]
        assert await store.append(Entry(2, "b", b"y"))
        await store.close()


async def test_entries_outlive_the_primary(connect):
    with mongo_replica_set(3) as servers:
        store = await connect(servers.fresh_url())
        assert await store.append(ENTRY)
        servers.primary().kill()
        assert await eventually(lambda: read_when_back(store), 60) == [ENTRY]
        assert not await store.append(Entry(1, "b", b"y"))
        await store.close()
