"""A store in one SQLite file, which several processes may share."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from msgspec.structs import asdict, astuple

from scheduler_svc.model.errors import Misconfigured, Unavailable
from scheduler_svc.store.interface import (
    EMPTY,
    FENCE,
    FENCE_ID,
    FORMAT,
    LONGEST_LEASE_S,
    Archived,
    Entry,
    Identity,
    Search,
    Snapshot,
    refuse_newer,
    until_gap,
)

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"SCHD")
BUSY_TIMEOUT_S = 5.0
IDENTITY = "SELECT peer_id, epoch, user_version FROM identity, pragma_user_version"
DATA = "CAST(data AS BLOB)"  # damage, or an edit by hand, can turn it into text
ARCHIVED = f"SELECT kind, key, project, state, start, end, {DATA} FROM archive"
SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
    "CREATE TABLE identity (one INTEGER PRIMARY KEY, peer_id TEXT NOT NULL, epoch TEXT NOT NULL)",
    "CREATE TABLE lease (one INTEGER PRIMARY KEY, holder TEXT NOT NULL, until REAL NOT NULL)",
    "CREATE TABLE log (seq INTEGER PRIMARY KEY, id TEXT NOT NULL, data BLOB)",
    "CREATE TABLE snapshot (one INTEGER PRIMARY KEY, seq INTEGER NOT NULL)",
    "CREATE TABLE snapshot_parts (number INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    """CREATE TABLE archive (
        kind TEXT NOT NULL, key TEXT NOT NULL, project TEXT NOT NULL, state TEXT NOT NULL,
        start INTEGER NOT NULL, end INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (kind, key))""",
    "CREATE INDEX archive_by_key ON archive (kind, key, start, end)",
    "CREATE INDEX archive_by_project ON archive (kind, project, key, state, start, end)",
    "CREATE INDEX archive_by_state ON archive (kind, state, key, start, end)",
)


class SqliteStore:
    """The connection is used on one thread only, so calls run one at a time and in order."""

    _db: sqlite3.Connection

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="sqlite")
        self._closed = False

    @classmethod
    async def open(cls, path: str, *, read_only: bool = False) -> Self:
        store = cls()
        try:
            store._db = await store._run(lambda: _connect(path, read_only))
        except BaseException:
            store._thread.shutdown(wait=False)
            raise
        return store

    async def identity(self) -> Identity | None:
        rows = await self._query(IDENTITY)
        return _identity(rows[0]) if rows else None

    async def adopt(self, identity: Identity) -> Identity:
        def work() -> Identity:
            with _transaction(self._db) as db:
                row = (identity.peer_id, identity.epoch)
                if db.execute("INSERT OR IGNORE INTO identity VALUES (1, ?, ?)", row).rowcount:
                    db.execute(f"PRAGMA user_version = {identity.format:d}")
                return _identity(db.execute(IDENTITY).fetchone())

        return await self.identity() or await self._run(work)

    async def append(self, entry: Entry) -> bool:
        sql = "INSERT INTO log SELECT ?1, ?2, ?3 WHERE NOT EXISTS (SELECT 1 FROM log WHERE seq >= ?1)"
        return await self._change(sql, *astuple(entry))

    async def read(self, after: int, limit: int) -> list[Entry]:
        sql = f"SELECT seq, id, {DATA} FROM log WHERE seq > ? ORDER BY seq LIMIT ?"
        rows = await self._query(sql, after, limit)
        return until_gap((Entry(*row) for row in rows), after)

    async def save_snapshot(self, snapshot: Snapshot) -> None:
        def work() -> None:
            with _transaction(self._db) as db:
                if db.execute("SELECT 1 FROM snapshot WHERE seq >= ?", (snapshot.seq,)).fetchone():
                    return
                db.execute("REPLACE INTO snapshot VALUES (1, ?)", (snapshot.seq,))
                db.execute("DELETE FROM snapshot_parts")
                db.executemany("INSERT INTO snapshot_parts VALUES (?, ?)", enumerate(snapshot.parts))

        await self._run(work)

    async def load_snapshot(self) -> Snapshot | None:
        rows = await self._query(f"SELECT seq, {DATA} FROM snapshot LEFT JOIN snapshot_parts ORDER BY number")
        return Snapshot(rows[0][0], [part for _, part in rows if part is not None]) if rows else None

    async def compact(self, upto: int) -> None:
        # Empty entries are a prefix of the log, so the work starts at the last of them.
        await self._change(
            """UPDATE log SET data = NULL WHERE seq <= ?1 AND seq > coalesce(
                (SELECT seq FROM log WHERE seq <= ?1 AND data IS NULL ORDER BY seq DESC LIMIT 1), -1)""",
            upto,
        )

    async def forget(self, upto: int) -> None:
        await self._change("DELETE FROM log WHERE seq <= ? AND id != ?", upto, FENCE_ID)

    async def archive(self, records: Sequence[Archived]) -> None:
        def work() -> None:
            with _transaction(self._db) as db:
                db.executemany("REPLACE INTO archive VALUES (?, ?, ?, ?, ?, ?, ?)", map(astuple, records))

        await self._run(work)

    async def discard(self, kind: str, keys: Sequence[str]) -> None:
        def work() -> None:
            with _transaction(self._db) as db:
                db.executemany(
                    "DELETE FROM archive WHERE kind = ? AND key = ?", ((kind, key) for key in keys)
                )

        await self._run(work)

    async def lookup(self, kind: str, key: str) -> Archived | None:
        rows = await self._query(f"{ARCHIVED} WHERE kind = ? AND key = ?", kind, key)
        return _archived(rows[0]) if rows else None

    async def search(self, search: Search) -> list[Archived]:
        beyond = "<" if search.descending and search.after else ">"
        sql = f"""{ARCHIVED}
            WHERE kind = :kind AND key {beyond} :after AND start < :until AND end > :since
            {"" if search.project is None else "AND project = :project"}
            {"" if search.state is None else "AND state = :state"}
            ORDER BY key {"DESC" if search.descending else ""} LIMIT :limit"""
        return await self._run(lambda: [_archived(row) for row in self._db.execute(sql, asdict(search))])

    async def lease(self, holder: str, now: float, ttl_s: float) -> bool:
        return await self._change(
            """INSERT INTO lease VALUES (1, ?1, ?2)
               ON CONFLICT (one) DO UPDATE SET holder = ?1, until = ?2
               WHERE holder = ?1 OR until <= ?3 OR until > ?4""",
            holder,
            now + ttl_s,
            now,
            now + LONGEST_LEASE_S,
        )

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            closing = self._thread.submit(self._db.close)
            self._thread.shutdown(wait=False)
            await asyncio.wrap_future(closing)

    async def _query(self, sql: str, *values: object) -> list[Any]:
        return await self._run(lambda: self._db.execute(sql, values).fetchall())

    async def _change(self, sql: str, *values: object) -> bool:
        return await self._run(lambda: self._db.execute(sql, values).rowcount > 0)

    async def _run(self, work: Callable[[], T]) -> T:
        if self._closed:
            raise Unavailable("the store is closed")
        try:
            # The timeout includes time spent queued behind calls that wait for a lock.
            async with asyncio.timeout(BUSY_TIMEOUT_S + 1):
                return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except sqlite3.Error as error:
            raise Unavailable(f"the SQLite store failed: {error}") from error
        except TimeoutError:
            raise Unavailable("the SQLite store did not answer in time") from None


def _connect(path: str, read_only: bool) -> sqlite3.Connection:
    try:
        file = Path(path).expanduser()
        existed = file.exists()
        if not read_only:
            file.parent.mkdir(parents=True, exist_ok=True)
        elif not existed:
            raise Misconfigured(EMPTY)
        name = f"{file.absolute().as_uri()}?mode=ro" if read_only else file
        db = sqlite3.connect(name, timeout=BUSY_TIMEOUT_S, isolation_level=None, uri=read_only)
        try:
            if not existed and file.exists():
                file.chmod(0o600)  # it will hold the `access` of instances
            if not read_only:
                _prepare(db, path)
            elif not _format(db, path):
                raise Misconfigured(EMPTY)
        except BaseException:
            db.close()
            raise
    except (OSError, RuntimeError, ValueError, sqlite3.Error) as error:
        raise Misconfigured(f"cannot open the store {path}: {error}") from error
    return db


def _prepare(db: sqlite3.Connection, path: str) -> None:
    """Nothing is written until the file is known to be new, or ours and of a known format."""
    db.execute("PRAGMA synchronous = FULL")
    with _transaction(db):
        if not (found := _format(db, path)):
            for statement in SCHEMA:
                db.execute(statement)
        elif found < FORMAT:
            fence = "INSERT INTO log SELECT (SELECT coalesce(max(seq), 0) + 1 FROM log), ?, ? FROM identity"
            db.execute(fence, (FENCE_ID, FENCE))
            db.execute(f"PRAGMA user_version = {FORMAT}")
    _switch_to_wal(db)


def _format(db: sqlite3.Connection, path: str) -> int | None:
    """None for a new file."""
    owner, version, tables = db.execute(
        """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
           FROM pragma_application_id, pragma_user_version"""
    ).fetchone()
    if owner == APPLICATION_ID:
        refuse_newer(version, f"the store {path}")
        return int(version)
    if owner or version or tables:
        raise Misconfigured(f"{path} is another program's database, not a scheduler-svc store")
    return None


def _switch_to_wal(db: sqlite3.Connection) -> None:
    """SQLite skips the busy timeout for this switch, which matters when processes start together."""
    deadline = time.monotonic() + BUSY_TIMEOUT_S
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


@contextmanager
def _transaction(db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield db


def _identity(row: Sequence[Any]) -> Identity:
    return Identity(peer_id=row[0], epoch=row[1], format=row[2])


def _archived(row: Sequence[Any]) -> Archived:
    return Archived(**dict(zip(Archived.__struct_fields__, row, strict=True)))
