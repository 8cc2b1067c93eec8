"""Today's program goes on from the released one's stores and backups as the released one would."""

import asyncio
import json

import httpx
import pytest

from tests.operating import commands
from tests.released.containment import losses
from tests.released.crashes import HALF_DONE, PEERS, go_on
from tests.servers.process import free_port
from tests.sites import iso
from tests.stored.test_stored import FOLDER, lay_out, opens_whole_and_goes_on, read

pytestmark = pytest.mark.xdist_group("released stores")


@pytest.fixture(scope="module")
def crashes(released, mongo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crashes")
    released.run("tests.released.crashes", folder, *(mongo.fresh_url() for _ in HALF_DONE for _ in PEERS))
    return json.loads((folder / "crashes.json").read_text())


async def differences(crash, stores):
    seen = await go_on(stores)
    # Whatever the released program did, both owners must end with what the coordinator says.
    confirmed = [each for each in seen["tried again"]["schedulings"] if each[0] == "confirmed"]
    assert seen["tried again"]["bookings"] == confirmed * 2
    assert seen["booked anew"] == [["confirmed", iso("09:00"), iso("13:00")]] * 2
    return list(losses(crash["seen"], seen))


async def restore(file, store):
    await asyncio.to_thread(commands.run, "restore", file, "--store", store)
    return store


async def test_sqlite_stores_go_on_from_a_crash_after_any_entry(crashes):
    found = {number: await differences(each, each["stores"]) for number, each in enumerate(crashes["all"])}
    assert len(found) > 20
    assert {number: lost for number, lost in found.items() if lost} == {}


@pytest.mark.parametrize("step", HALF_DONE)
async def test_mongodb_stores_go_on_from_a_half_done_step(crashes, step):
    crash = crashes["half done"][step]
    assert await differences(crash, crash["stores"]) == []


@pytest.mark.parametrize("step", HALF_DONE)
async def test_backups_go_on_from_a_half_done_step(crashes, step, tmp_path):
    crash = crashes["half done"][step]
    stores = {peer: await restore(crash["backups"][peer], f"sqlite:{tmp_path / peer}.db") for peer in PEERS}
    assert await differences(crash, stores) == []


async def test_a_store_that_lacks_the_decision_is_told_apart(crashes, tmp_path):
    backups = crashes["half done"]["a prepared booking"]["backups"]
    stores = {peer: await restore(backups[peer], f"sqlite:{tmp_path / peer}.db") for peer in PEERS}
    found = await differences(crashes["half done"]["an undelivered decision"], stores)
    assert ".opened.schedulings[0].state was 'confirmed', and is 'confirming'" in found


@pytest.mark.parametrize("kind", ["sqlite", "mongodb"])
async def test_a_backup_with_every_kind_of_record_is_restored_whole(
    released, federation, tmp_path, mongo, kind
):
    stored = read(FOLDER / f"format-1-{kind}.json.gz")
    source = lay_out(stored, tmp_path, mongo.fresh_url())
    await asyncio.to_thread(released.run, "scheduler_svc", "backup", tmp_path / "backup", "--store", source)
    other_kind = mongo.fresh_url() if kind == "sqlite" else f"sqlite:{tmp_path / 'restored.db'}"
    await opens_whole_and_goes_on(federation, await restore(tmp_path / "backup", other_kind), stored)


async def test_the_released_program_refuses_what_today_has_written(released, lyon, tmp_path):
    await asyncio.to_thread(commands.run, "backup", tmp_path / "backup", "--store", lyon.settings.store)
    for command in (
        ["token", "list", "--store", lyon.settings.store],
        ["restore", tmp_path / "backup", "--store", f"sqlite:{tmp_path}/new.db"],
    ):
        with released.start("scheduler_svc", *command) as process:
            assert "has format 2, newer" in process.communicate()[1]


@pytest.mark.parametrize("kind", ["sqlite", "mongodb"])
async def test_a_released_replica_that_runs_through_an_upgrade_writes_no_more(
    released, federation, tmp_path, mongo_url, kind
):
    store, port = mongo_url if kind == "mongodb" else f"sqlite:{tmp_path}/lyon.db", free_port()
    pool = {"instances": [{"id": "a", "capacity": {"gpu": 1}}]}
    flags = ["--peer-id", "lyon", "--store", store, "--port", port]
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        with released.start("scheduler_svc", "serve", *flags) as old:
            try:
                assert any("127.0.0.1" in line for line in old.stderr)
                assert (await http.put("/v1/resources/before", json=pool)).is_success
                lyon = await federation.site("lyon", store=store)

                assert (await http.put("/v1/resources/after", json=pool)).is_server_error
                assert (await http.get("/readyz")).status_code == 503
            finally:
                old.kill()
    await lyon.peer.ledger.refresh()
    assert list(lyon.peer.ledger.state.resources) == ["before"]
