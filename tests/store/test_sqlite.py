import sqlite3
from contextlib import closing

import pytest

from scheduler_svc.model.errors import Misconfigured, Unavailable
from scheduler_svc.store import open_store, sqlite
from scheduler_svc.store.interface import FORMAT, Entry


@pytest.mark.parametrize("url", ["", "store.db", "sqlite:", "postgres://me:secret@127.0.0.1/db"])
async def test_a_bad_url_is_told_the_forms_that_work(url):
    with pytest.raises(Misconfigured, match="sqlite:PATH") as refusal:
        await open_store(url)
    assert "secret" not in str(refusal.value)


async def test_a_store_in_memory_leaves_no_file(connect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert await (await connect("sqlite::memory:")).append(Entry(1, "a", b""))
    assert list(tmp_path.iterdir()) == []


async def test_a_new_file_gets_its_folders_and_a_write_ahead_log(connect, tmp_path):
    await connect(f" SQLite:{tmp_path}/a/b/store.db\n")
    with closing(sqlite3.connect(tmp_path / "a/b/store.db")) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


async def test_a_file_that_is_no_database_is_refused_untouched(tmp_path):
    (file := tmp_path / "notes").write_text("some notes\n" * 100)
    with pytest.raises(Misconfigured, match="not a database"):
        await open_store(f"sqlite:{file}")
    assert file.read_text() == "some notes\n" * 100


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE log (line)", "another program's"),
        (f"PRAGMA application_id = {sqlite.APPLICATION_ID}; PRAGMA user_version = {FORMAT + 1}", "newer"),
    ],
)
async def test_a_foreign_or_newer_database_is_refused_untouched(tmp_path, script, cause):
    with closing(sqlite3.connect(file := tmp_path / "store.db")) as db:
        db.executescript(script)
    before = file.read_bytes()
    with pytest.raises(Misconfigured, match=cause):
        await open_store(f"sqlite:{file}")
    assert file.read_bytes() == before
    assert list(tmp_path.iterdir()) == [file]


async def test_a_locked_file_is_unavailable_until_it_is_released(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_TIMEOUT_S", 0.5)
    store = await connect(f"sqlite:{tmp_path}/store.db")
    with closing(sqlite3.connect(tmp_path / "store.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(Unavailable):
            await store.append(Entry(1, "a", b"x"))
    assert await store.append(Entry(1, "a", b"x"))


async def test_only_its_owner_can_read_a_new_store(connect, tmp_path):
    await (await connect(f"sqlite:{tmp_path}/new.db")).lease("a", 0, 1)
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}
