import asyncio
import gzip
import stat
from functools import partial
from hashlib import sha256

import pytest

from scheduler_svc.ledger import backup
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.store.sqlite import SqliteStore
from tests.operating import commands
from tests.sites import path_of

BOTH = ["lyon/pool", "paris/pool"]
EVER = {"from": "2020-01-01T00:00:00Z"}

run = partial(asyncio.to_thread, commands.run)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "lyon.backup"


@pytest.fixture
async def lyon(federation, file):
    """A peer with one booking in its history and one to come, of which `file` is a backup."""
    lyon = await federation.site("lyon")
    await fill(lyon)
    await run("backup", file, "--store", lyon.settings.store)
    return lyon


async def fill(site):
    await site.offer(gpu=4)
    await site.book(gpu=1, during="09:00-10:00")
    await site.book(gpu=3, during="14:00-15:00")
    for time in ("11:00", "11:10"):
        await site.federation.at(time)


async def seen(site):
    lists = [await site.items(f"/v1/{name}") for name in ("resources", "schedulings", "events")]
    return [*lists, await site.bookings(**EVER)]


async def restored(site, file, store):
    await site.stop()
    await run("restore", file, "--store", store)
    return await site.federation.site(site.id, store=store)


def rewritten(data, old, new):
    """An edited backup whose checksum is right."""
    *lines, _ = gzip.decompress(data).replace(old, new).splitlines()
    end = b'{"type":"end","sha256":"%s"}' % sha256(b"".join(lines)).hexdigest().encode()
    return b"\n".join([*lines, end])


async def test_a_running_site_moves_to_mongodb_and_back(lyon, file, new_store, monkeypatch):
    monkeypatch.setattr(backup, "AT_ONCE", 2)
    before, epochs = await seen(lyon), {lyon.peer.ledger.epoch}
    assert (len(lyon.peer.ledger.state.schedulings), len(before[1])) == (1, 2)
    for kind in ("mongo", "sqlite"):
        lyon = await restored(lyon, file, new_store(kind))
        assert await seen(lyon) == before
        epochs.add(lyon.peer.ledger.epoch)
        await run("backup", file, "--store", lyon.settings.store)
    assert len(epochs) == 3
    assert not (await lyon.hold(gpu=2, during="14:00-15:00")).available
    await lyon.book(gpu=1, during="14:00-15:00")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


async def test_what_retires_during_a_backup_is_kept_and_later_events_are_not(
    lyon, file, new_store, monkeypatch
):
    before, ledger, search = await seen(lyon), lyon.peer.ledger, lyon.store.search

    async def search_after_the_day_is_over(wanted):
        monkeypatch.undo()
        for time in ("16:00", "16:10"):
            await lyon.federation.at(time)
        assert not ledger.state.schedulings
        return await search(wanted)

    monkeypatch.setattr(lyon.store, "search", search_after_the_day_is_over)
    await backup.back_up(ledger, file)
    lyon.federation.clock.set("11:10")
    lyon = await restored(lyon, file, new_store())

    assert await seen(lyon) == before
    await lyon.book(gpu=1, during="12:00-13:00")
    assert (await lyon.items("/v1/events"))[-1]["type"] == "confirmed"


async def test_a_bad_file_is_refused_and_the_store_takes_a_good_one(lyon, file, new_store, tmp_path):
    good, store, bad = file.read_bytes(), new_store(), tmp_path / "bad"
    plain = gzip.decompress(good)
    for data, cause in [
        (b"", "not a scheduler-svc backup"),
        (b"\xff\xfe[" * 5000, "not a scheduler-svc backup"),
        (good[: len(good) // 2], "cut short"),
        (good[:-1], "cut short"),
        (good[:-8] + bytes(8), "damaged"),
        (good + good, "damaged"),
        (plain[: plain.rindex(b"{")], "last line is missing"),
        (plain[:-9], "cut short at line"),
        (plain.replace(b'"gpu":3', b'"gpu":2'), "checksum"),
        (rewritten(good, b'backup":2', b'backup":3'), "format 3, newer"),
        (rewritten(good, b'"table":"counters"', b'"table":"novelties"'), "novelties that only a newer"),
    ]:
        bad.write_bytes(data)
        assert cause in await run("restore", bad, "--store", store, expect=1)
    bad.write_bytes(b"\xef\xbb\xbf" + plain.replace(b"\n", b"\r\n\r\n"))
    assert await seen(lyon) == await seen(await restored(lyon, bad, store))


async def test_a_restore_goes_only_into_an_empty_store_of_that_peer(lyon, paris, file, new_store):
    await run("restore", file, "--store", once := new_store())
    for store in (lyon.settings.store, paris.settings.store, once):
        assert "not empty" in await run("restore", file, "--store", store, expect=1)
    assert "lyon, not of nice" in await run(
        "restore", file, "--store", new_store(), "--peer-id", "nice", expect=1
    )
    await paris.restart()
    await paris.offer(gpu=1)


async def test_half_a_restore_starts_no_peer_and_can_be_finished(lyon, file, new_store, monkeypatch):
    async def fail(*_):
        raise Unavailable("the disk is full")

    store = new_store()
    with monkeypatch.context() as patch:
        patch.setattr(SqliteStore, "save_snapshot", fail)
        assert "same command again" in await run("restore", file, "--store", store, expect=1)
    assert "no snapshot covers it" in await run("token", "list", "--store", store, expect=1)
    assert await seen(lyon) == await seen(await restored(lyon, file, store))


async def test_a_backup_that_fails_leaves_the_last_one(lyon, file, monkeypatch):
    async def fail(*_):
        raise Unavailable("the disk is gone")

    last = file.read_bytes()
    monkeypatch.setattr(SqliteStore, "search", fail)
    assert "disk is gone" in await run("backup", file, "--store", lyon.settings.store, expect=1)
    assert file.read_bytes() == last
    assert list(file.parent.glob("*backup*")) == [file]


async def test_a_backup_replaces_nothing_but_a_backup(lyon, file, new_store):
    store = lyon.settings.store
    assert "not replaced" in await run("backup", store.removeprefix("sqlite:"), "--store", store, expect=1)
    assert "Cannot write" in await run("backup", file.parent / "no/folder", "--store", store, expect=1)
    assert "store is empty" in await run("backup", file, "--store", new_store(), expect=1)


async def test_a_hold_that_a_restored_owner_has_lost_is_not_confirmed(
    federation, lyon, paris, file, new_store
):
    await paris.offer(gpu=4)
    held = await paris.hold(on=BOTH, gpu=4, during="16:00-17:00")
    lyon = await restored(lyon, file, new_store())
    await federation.run_for(3)
    await lyon.book(gpu=4, during="16:00-17:00")

    await paris.call("POST", f"{path_of(held)}/confirm", expect=409)
    assert "confirmed" not in [each["state"] for each in await paris.bookings()]


@pytest.mark.parametrize("coordinator", ["lyon", "paris"])
async def test_a_scheduling_that_changed_after_the_backup_can_be_cancelled_everywhere(
    federation, lyon, paris, file, new_store, coordinator
):
    await paris.offer(gpu=4)
    sites = {"lyon": lyon, "paris": paris}
    booked = await sites[coordinator].book(on=BOTH, gpu=4, during="16:00-17:00")
    await run("backup", file, "--store", lyon.settings.store)
    await sites[coordinator].change(booked, end="18:00")
    sites["lyon"] = await restored(lyon, file, new_store())
    await federation.at("11:20")

    await sites[coordinator].cancel(booked)
    await federation.work()
    assert (await paris.check(on=BOTH, gpu=4, during="16:00-18:00")).available
