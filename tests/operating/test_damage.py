"""Damage to a store is noticed, by a peer and by `verify`."""

import asyncio
import sqlite3
from contextlib import closing
from functools import partial

import pytest
from pymongo import MongoClient

from scheduler_svc.ledger.log import seal, unseal
from scheduler_svc.store.interface import Damaged
from tests.operating import commands
from tests.sites import path_of
from tests.stored.test_stored import FOLDER, lay_out, read

run = partial(asyncio.to_thread, commands.run)


def edit(site, sql, *values):
    with closing(sqlite3.connect(site.settings.store.removeprefix("sqlite:"))) as db, db:
        assert db.execute(sql, values).rowcount


def four_become_none(site, table):
    """One bit."""
    edit(site, f"""UPDATE {table} SET data = replace(data, '"gpu":4', '"gpu":0')""")


async def refusal(site):
    await site.stop()
    with pytest.raises(Damaged) as raised:
        await site.start()
    await site.store.close()
    return raised.value.detail


@pytest.fixture
async def lyon(federation):
    lyon = await federation.site("lyon", snapshot_after=1)
    await lyon.offer(gpu=8)
    return lyon


def test_every_changed_bit_and_every_other_place_is_noticed():
    data = seal(b'[["counters","a",{"value":4}]]', "entry 7")
    for bit in range(8 * len(data)):
        with pytest.raises(Damaged, match="entry 7"):
            unseal((int.from_bytes(data) ^ 1 << bit).to_bytes(len(data)), "entry 7")
    with pytest.raises(Damaged):
        unseal(data, "entry 8")


async def test_a_damaged_entry_stops_the_start_and_verify_names_each(lyon):
    hold = lyon.peer.ledger.seq + 1
    await lyon.book(gpu=4, during="10:00-11:00")
    assert "No damage" in await run("verify", "--store", lyon.settings.store)
    four_become_none(lyon, "log")

    said = await refusal(lyon)
    assert f"entry {hold} does not match its checksum" in said
    assert "restore the last backup" in said
    found = await run("verify", "--store", lyon.settings.store, expect=1)
    assert [f"entry {seq} " in found for seq in (hold - 1, hold, hold + 1)] == [False, True, True]


async def test_a_lost_entry_stops_the_start(lyon):
    await lyon.book(gpu=4, during="10:00-11:00")
    edit(lyon, "DELETE FROM log WHERE seq = 2")
    assert "entry 2 is gone" in await refusal(lyon)
    assert "entry 2 is gone" in await run("verify", "--store", lyon.settings.store, expect=1)


@pytest.mark.parametrize(
    "harm",
    [
        partial(four_become_none, table="snapshot_parts"),
        partial(edit, sql="DELETE FROM snapshot_parts"),
        partial(edit, sql="UPDATE snapshot SET seq = seq + 1"),
    ],
)
async def test_a_damaged_snapshot_stops_the_start(federation, lyon, harm):
    await lyon.book(gpu=4, during="10:00-11:00")
    await federation.work()
    harm(lyon)
    assert "of snapshot" in await refusal(lyon)
    assert "of snapshot" in await run("verify", "--store", lyon.settings.store, expect=1)


async def test_a_running_replica_says_so_and_sells_nothing(federation, mongo_url):
    lyon = await federation.site("lyon", store=mongo_url)
    await lyon.offer(gpu=4)
    replica = await federation.site("lyon", store=mongo_url)
    await replica.bus.close()
    await lyon.hold(gpu=4, during="10:00-11:00")
    hold = lyon.peer.ledger.seq
    with MongoClient(mongo_url) as client:
        log = client.get_default_database().log
        data = log.find_one({"_id": hold})["data"].replace(b'"gpu":4', b'"gpu":0')
        log.update_one({"_id": hold}, {"$set": {"data": data}})

    refused = await replica.call("POST", "/v1/check", lyon.request(gpu=4, during="10:00-11:00"), expect=503)

    assert f"entry {hold} does not match" in refused["detail"]
    assert f"entry {hold} does not match" in (await replica.call("GET", "/readyz", expect=503))["detail"]


async def test_a_damaged_history_record_is_neither_shown_nor_backed_up(federation, lyon, tmp_path):
    booked = await lyon.book(gpu=4, during="09:00-10:00")
    for time in ("11:00", "11:10"):
        await federation.at(time)
    four_become_none(lyon, "archive")

    name, store = f"schedulings/{booked.scheduling_id}", lyon.settings.store
    assert name in (await lyon.call("GET", path_of(booked), expect=503))["detail"]
    assert name in await run("verify", "--store", store, expect=1)
    assert "damaged" in await run("backup", tmp_path / "backup", "--store", store, expect=1)
    await lyon.book(gpu=4, during="12:00-13:00")


@pytest.mark.parametrize("kind", ["sqlite", "mongodb"])
async def test_verify_leaves_format_1_as_it_is_and_says_what_has_no_checksum(tmp_path, mongo_url, kind):
    url = lay_out(read(FOLDER / f"format-1-{kind}.json.gz"), tmp_path, mongo_url)

    def contents():
        if kind == "sqlite":
            return (tmp_path / "stored.db").read_bytes()
        with MongoClient(url) as client:
            database = client.get_default_database()
            return {name: list(database[name].find()) for name in database.list_collection_names()}

    before = contents()
    read_in_all, unchecked = (await run("verify", "--store", url)).splitlines()
    assert "(format 1)" in read_in_all
    assert read_in_all.partition("Read: ")[2] == unchecked.partition("form: ")[2] != ""
    assert contents() == before


async def test_verify_reads_a_backup_and_creates_no_store(lyon, tmp_path):
    await run("backup", file := tmp_path / "backup", "--store", lyon.settings.store)
    assert "No damage in the backup of lyon" in await run("verify", file)
    file.write_bytes(file.read_bytes()[:-8] + bytes(8))
    assert "damaged" in await run("verify", file, expect=1)
    assert "empty" in await run("verify", "--store", f"sqlite:{tmp_path}/none.db", expect=1)
    assert not (tmp_path / "none.db").exists()
