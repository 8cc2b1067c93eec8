"""Stores that releases have written must open whole in every later one."""

import asyncio
import base64
import gzip
import json

import pytest
from bson import json_util
from pymongo import MongoClient

from scheduler_svc.store import open_store
from scheduler_svc.store.interface import FENCE, FENCE_ID, FORMAT, Entry
from tests.operating import commands
from tests.stored.make import FOLDER, WRITTEN_AT, replies, table_sizes

STORES = sorted(FOLDER.glob("*.json.gz"))


def read(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def lay_out(stored, folder, mongo_url):
    if "file" in stored:
        (folder / "stored.db").write_bytes(base64.b64decode(stored["file"]))
        return f"sqlite:{folder / 'stored.db'}"
    with MongoClient(mongo_url) as client:
        for name, documents in json_util.loads(stored["collections"]).items():
            if documents:
                client.get_default_database()[name].insert_many(documents)
    return mongo_url


def has_all_of(now, then):
    """Replies may have gained fields."""
    if isinstance(then, dict):
        return all(key in now and has_all_of(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(has_all_of, now, then))
    return now == then


def test_the_present_format_has_its_stores():
    assert {f"format-{FORMAT}-{kind}.json.gz" for kind in ("sqlite", "mongodb")} <= {
        each.name for each in STORES
    }


@pytest.mark.parametrize("path", STORES, ids=lambda path: path.name)
async def test_a_released_store_opens_whole_and_goes_on(federation, tmp_path, mongo_url, path):
    stored = read(path)
    await opens_whole_and_goes_on(federation, lay_out(stored, tmp_path, mongo_url), stored)


async def opens_whole_and_goes_on(federation, store, stored):
    federation.clock.set(WRITTEN_AT)
    lyon = await federation.site("lyon", store=store)
    lyon.http.headers["Authorization"] = f"Bearer {stored['token']}"

    assert has_all_of(table_sizes(lyon), stored["tables"])
    now = await replies(lyon)
    for name, then in stored["replies"].items():
        reply = now[name]
        if name.startswith("reports/usage"):  # which has gained rows for what nobody booked
            had = {(row["group"], row["dimension"]) for row in then["items"]}
            reply["items"] = [
                r for r in reply["items"] if r["booked_hours"] or (r["group"], r["dimension"]) in had
            ]
        assert has_all_of(reply, then), name

    repeat = lyon.request(gpu=1, during="16:00-17:00")
    held = await lyon.call("POST", "/v1/check", repeat, headers={"Idempotency-Key": "k"})
    assert held["scheduling_id"] in str(stored["replies"]["schedulings"])
    assert (await lyon.call("POST", f"/v1/schedulings/{held['scheduling_id']}/confirm"))[
        "state"
    ] == "confirmed"


@pytest.mark.parametrize("kind", ["sqlite", "mongodb"])
async def test_only_opening_for_writing_upgrades_a_store(tmp_path, mongo_url, kind):
    url = lay_out(read(FOLDER / f"format-1-{kind}.json.gz"), tmp_path, mongo_url)

    async def opened(**how):
        store = await open_store(url, **how)
        found = (await store.identity()).format, await store.read(0, 1000)
        await store.close()
        return found

    await asyncio.to_thread(commands.run, "backup", tmp_path / "backup", "--store", url)
    await asyncio.to_thread(commands.run, "token", "list", "--store", url)
    found, log = await opened(read_only=True)
    assert found == 1
    assert await opened() == await opened() == (FORMAT, [*log, Entry(len(log) + 1, FENCE_ID, FENCE)])
