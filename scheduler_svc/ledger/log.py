"""The ledger: a peer's state, kept as an append-only log that any number of replicas may write.

Locking the state in the database would be the plain way to keep replicas from overbooking, but it needs
transactions, and they crawl on a busy resource. Here the log's unique sequence number is the lock. A
replica runs commands against its state at entry n, and inserts their changes as entry n + 1. If another
replica got there first, it undoes the changes, reads the tail, and runs the commands again.

Commands that wait at the same time share one entry. None is answered before that entry is durable.
"""

import asyncio
import contextlib
import zlib
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from random import Random
from typing import Any, TypeVar

import msgspec
import structlog
from msgspec import Raw, Struct

from scheduler_svc.ledger.records import Record
from scheduler_svc.ledger.records.site import Counter
from scheduler_svc.ledger.state import (
    LOGGED_TIME,
    OWN,
    PLANNED,
    Change,
    Committed,
    LedgerState,
    Transaction,
    net,
    planner_delta,
)
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Misconfigured, NotFound, Refused, Unauthorized, Unavailable
from scheduler_svc.model.feed import Delta, Position, StoreId
from scheduler_svc.model.time import SteadyClock
from scheduler_svc.store.interface import FENCE, Damaged, Entry, Identity, Snapshot, Store

T = TypeVar("T")

BATCH_COMMANDS = 256
BATCH_BYTES = 4 * 1024 * 1024
COMPRESS_FROM = 16 * 1024
SEAL = b"#"  # begins data that has a checksum. Format 1 has none, and begins as JSON or zlib does
RESTORED_ENTRY = "restore-"  # begins the id of a restored log's first entry
READ_AHEAD = 500
NOTE_TIME_EVERY_S = 30
RACES = 40  # lost to other replicas before a batch gives up
PATIENCE_S = 3  # for learning whether a write that failed took effect

log = structlog.get_logger()
_rows = msgspec.json.Decoder(list[tuple[str, str, Raw]])


class Commit(Struct, frozen=True, kw_only=True):
    """An entry that became durable, or with `full`, the whole state after loading it."""

    seq: int
    changes: list[Change]
    delta: Delta
    own: bool = False
    full: bool = False


Listener = Callable[[Commit], None]
Rider = Callable[[Transaction], None]  # a command that joins every entry, and causes none


class _Queued(Struct):
    command: Callable[[Transaction], Any]
    done: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class Ledger:
    def __init__(self, store: Store, identity: Identity, clock: SteadyClock, random: Random) -> None:
        self.store = store
        self.peer_id = identity.peer_id
        self.home = identity.epoch  # the epoch with which this database was created
        self.epoch = identity.epoch  # the present one
        self.store_id: StoreId | None = None
        self.clock = clock
        self.opened_at = clock.monotonic()
        self.time_when_opened = 0  # of the log's last entry
        self.state = Committed(self.peer_id)
        self.seq = 0
        self.healthy = True  # whether the last command got through
        self.writable = True  # false from a write that failed until one succeeds
        self.damage: Damaged | None = None  # what keeps this replica from reading the log
        self.entry = ""  # the id of the entry at `seq`
        self.stopped: asyncio.Future[str] = asyncio.get_running_loop().create_future()  # with the cause
        self.unsaved_changes = 0  # since the last snapshot that this replica has loaded or saved
        self.behind: set[Listener] = set()  # listeners that raised, until they have taken the whole state
        self.riders: dict[Rider, None] = {_note_time: None}
        self._listeners: dict[Listener, tuple[str, ...]] = {}
        self._random = random
        self._working = Transaction(self.peer_id)
        self._queue: deque[_Queued] = deque()
        self._writer: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()

    @classmethod
    async def open(cls, store: Store, peer_id: str, clock: SteadyClock, random: Random) -> "Ledger":
        identity = await store.adopt(Identity(peer_id=peer_id, epoch=f"{random.getrandbits(48):012x}"))
        if identity.peer_id != peer_id:
            raise Misconfigured(f"The store belongs to the peer {identity.peer_id}, not to {peer_id}")
        ledger = cls(store, identity, clock, random)
        await ledger._load_snapshot()
        await ledger._catch_up()
        ledger.time_when_opened = ledger.state.count(LOGGED_TIME)
        return ledger

    async def close(self) -> None:
        if self._writer:
            await asyncio.wait([self._writer])

    def now(self) -> int:
        return int(self.clock())

    def position(self) -> Position:
        return Position(store=self.store_id, epoch=self.epoch, seq=self.seq, entry=self.entry or None)

    def stop(self, cause: str) -> None:
        """This store must not be used under this peer's name. No command runs from now on."""
        if not self.stopped.done():
            log.warning("this replica stops", cause=cause)
            self.stopped.set_result(cause)
            self.healthy = False

    def planner(self) -> Delta:
        """The whole of the durable planner."""
        return planner_delta(self._records(PLANNED))

    async def execute(self, command: Callable[[Transaction], T]) -> T:
        """Run a command on the latest state, and return its result once its changes are durable.

        The command may run more than once, so it must touch nothing but its transaction. If it raises,
        its changes are undone.
        """
        queued = _Queued(command, asyncio.get_running_loop().create_future())
        self._queue.append(queued)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        result: T = await queued.done
        return result

    async def execute_each(self, command: Callable[[Transaction, str], object], keys: Iterable[str]) -> None:
        """One command for each key, so that they spread over as many entries as their size needs."""

        async def run(key: str) -> None:
            await self.execute(lambda tx: command(tx, key))

        await asyncio.gather(*map(run, keys))

    async def refresh(self) -> None:
        """Read what other replicas have written."""
        await self.execute(lambda _: None)

    async def latest(self) -> Committed:
        """The state for a reader: up to date, or as last known while the store is down."""
        if self.healthy:
            with contextlib.suppress(Unavailable):
                await self.refresh()
        return self.state

    @contextlib.asynccontextmanager
    async def searching(self) -> AsyncIterator[Committed]:
        """`latest`, for a lookup. While the store is down, "not found" becomes 503: it may be out of date."""
        state = await self.latest()
        up_to_date = self.healthy
        try:
            yield state
        except (NotFound, Refused, Unauthorized):
            if up_to_date:
                raise
            detail = "The store is down, and another replica may know what this one does not"
            raise Unavailable(detail) from None

    def listen(self, listener: Listener, *tables: str) -> None:
        """Tell it of every commit that changes one of these tables, or without any, of every commit.

        A listener keeps state of its own, and depends on no other. If it raises, it gets the whole state.
        """
        self._listeners[listener] = tables

    def revive_listeners(self) -> None:
        for listener in [each for each in self._listeners if each in self.behind]:
            self._tell(listener, self._everything())

    async def changed(self, within_s: float) -> None:
        """Wait for the next entry, but no longer than this."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(within_s):
                await self._changed.wait()

    async def _write(self) -> None:
        while self._queue:
            batch = [self._queue.popleft() for _ in range(min(len(self._queue), BATCH_COMMANDS))]
            try:
                await self._commit(batch)
            except Exception as error:
                failure = self._note_failure(error)
                self._working.roll_back()
                batch += self._queue  # they would only wait for the same failure
                self._queue.clear()
                for queued in batch:
                    queued.error = failure
            else:
                self.healthy, self.damage = not self.stopped.done(), None
            for queued in batch:
                if queued.done.cancelled():
                    continue
                if queued.error:
                    queued.done.set_exception(queued.error)
                else:
                    queued.done.set_result(queued.result)

    def _note_failure(self, error: Exception) -> Exception:
        """Returns what the waiting commands raise."""
        self.healthy = False
        if isinstance(error, Damaged):
            if not self.damage:
                log.error("the store is damaged", cause=error.detail)
            self.damage = error
        elif self._working.journal and isinstance(error, Unavailable):
            self.writable = False
            return Unavailable(f"The store cannot be written: {error.detail}", unwritable=True)
        return error

    async def _commit(self, batch: list[_Queued]) -> None:
        for race in range(RACES):
            if self.stopped.done():
                raise Unavailable(self.stopped.result())
            rows = self._run(batch)
            if not rows:
                # Without a write, nothing shows that the state was the latest, so read the log's tail.
                if await self._catch_up():
                    self._requeue_writers(batch)
                return
            data = seal(pack(rows), f"entry {self.seq + 1}")
            if await self._append(entry := Entry(self.seq + 1, f"{self._random.getrandbits(64):x}", data)):
                self.writable = True
                changes, self._working.journal = net(self._working.journal), []
                self._announce(entry, changes, own=True)
                return
            self._working.roll_back()
            await asyncio.sleep(self._random.uniform(0, 0.002 * race))
            await self._catch_up()
        raise Unavailable("Other replicas kept writing first")

    def _requeue_writers(self, batch: list[_Queued]) -> None:
        """Run a batch again after catching up. If it now has something to write, it is queued again."""
        if self._run(batch):
            self._working.roll_back()
            self._queue.extendleft(reversed(batch))
            batch.clear()

    def _run(self, batch: list[_Queued]) -> list[bytes]:
        tx, rows, size = self._working, [], 0
        tx.now = self.now()
        for index, queued in enumerate(batch):
            if size > BATCH_BYTES:
                self._queue.extendleft(reversed(batch[index:]))
                del batch[index:]
                break
            mark = len(tx.journal)
            try:
                queued.result, queued.error = queued.command(tx), None
                tx.update_planner()  # here, so that an overflow fails this command and not the next
                written = [row(each.table, each.key, each.new) for each in net(tx.journal[mark:])]
            except Exception as error:
                tx.roll_back(mark)
                queued.error = error
            else:
                rows += written
                size += sum(map(len, written))
        if rows:
            mark = len(tx.journal)
            for rider in self.riders:
                rider(tx)
            rows += [row(each.table, each.key, each.new) for each in tx.journal[mark:]]
        return rows

    async def _append(self, entry: Entry) -> bool:
        """Whether this entry is the one at its number. A write that failed may still have got there."""
        loop = asyncio.get_running_loop()
        give_up_at, in_doubt = loop.time() + PATIENCE_S, False
        while True:
            try:
                if await self.store.append(entry):
                    return True
                # A driver may have sent it twice, so even a first refusal can be our own entry.
                if found := await self.store.read(entry.seq - 1, 1):
                    if not found[0].id:
                        raise Unavailable("This replica is too far behind to tell whether its write counted")
                    return found[0].id == entry.id
            except Unavailable:
                if in_doubt or loop.time() > give_up_at:
                    raise
                in_doubt = True
            if loop.time() > give_up_at:
                raise Unavailable("The store has not confirmed the last write")
            await asyncio.sleep(self._random.uniform(0, 0.01))

    async def _catch_up(self) -> bool:
        """Apply the entries of others. False if there were none."""
        began = self.seq
        while True:
            found = await self.store.read(self.seq, READ_AHEAD)
            for entry in found:
                if entry.data is None:
                    if not await self._load_snapshot():
                        raise missing(entry)
                    break
                changes = net(read_entry(entry, self.state))
                self._working.apply(changes)
                self._announce(entry, changes)
            else:
                if len(found) < READ_AHEAD:
                    return self.seq > began

    async def _load_snapshot(self) -> bool:
        snapshot = await self.store.load_snapshot()
        if snapshot is None or snapshot.seq <= self.seq:
            return False
        (last,) = await self.store.read(snapshot.seq - 1, 1) or [Entry(snapshot.seq, "", None)]
        state, working = Committed(self.peer_id), Transaction(self.peer_id)
        changes = read_snapshot(snapshot, state)
        working.apply(changes)
        self.state, self._working = state, working
        self._announce(last, changes, full=True)
        return True

    def _announce(
        self, entry: Entry, changes: list[Change], *, own: bool = False, full: bool = False
    ) -> None:
        self.state.apply(changes)
        self.seq, self.entry = entry.seq, entry.id
        if (lineage := self.state.lineage.get(OWN)) and lineage.home == self.home:
            self.epoch, self.store_id = lineage.epoch, lineage.store
        self.unsaved_changes = 0 if full else self.unsaved_changes + len(changes)
        self._changed.set()
        self._changed = asyncio.Event()
        commit = Commit(seq=entry.seq, changes=changes, delta=planner_delta(changes), own=own, full=full)
        changed = {change.table for change in changes}
        for listener, tables in list(self._listeners.items()):
            concerned = full or not tables or not changed.isdisjoint(tables)
            if concerned and listener not in self.behind and not self._tell(listener, commit):
                self._tell(listener, self._everything())

    def _tell(self, listener: Listener, commit: Commit) -> bool:
        try:
            listener(commit)
        except Exception:
            if listener not in self.behind:
                log.exception("a listener failed, and will be given the whole state", seq=commit.seq)
            self.behind.add(listener)
            return False
        self.behind.discard(listener)
        return True

    def _everything(self) -> Commit:
        return Commit(seq=self.seq, changes=self._records(self.state.tables), delta=self.planner(), full=True)

    def _records(self, tables: Iterable[str]) -> list[Change]:
        """The changes that would fill these tables from nothing."""
        return [
            Change(name, key, None, each) for name in tables for key, each in self.state.tables[name].items()
        ]


def _note_time(tx: Transaction) -> None:
    if tx.now >= tx.count(LOGGED_TIME) + NOTE_TIME_EVERY_S:
        tx.counters.put(LOGGED_TIME, Counter(value=tx.now))


def row(table: str, key: str, record: Record | None) -> bytes:
    """Rows say what became of records, not what was asked, so replaying them needs no rules and no clock."""
    return encode((table, key, record))


def pack(rows: Iterable[bytes]) -> bytes:
    return compress(b"[" + b",".join(rows) + b"]")


def compress(data: bytes) -> bytes:
    return zlib.compress(data, 1) if len(data) >= COMPRESS_FROM else data


def seal(data: bytes, place: str) -> bytes:
    """The checksum covers the place too, so that sound data in the wrong place is noticed."""
    return b"%b%08x%b" % (SEAL, zlib.crc32(data, zlib.crc32(place.encode())), data)


def unseal(data: bytes, place: str) -> bytes:
    """The JSON in stored data, or `Damaged`. Without a checksum, only its form can be checked."""
    sealed = data.startswith(SEAL)
    if sealed and seal(content := data[len(SEAL) + 8 :], place) != data:
        raise Damaged(place, "does not match its checksum")
    try:
        content = content if sealed else data
        content = content if content.startswith((b"[", b"{")) else zlib.decompress(content)
        if not sealed:
            msgspec.json.decode(content, type=Raw)
    except (zlib.error, ValueError):
        raise Damaged(place, "cannot be read") from None
    return content


def missing(entry: Entry) -> Unavailable:
    """The error for an entry that has no data, where no snapshot takes its place."""
    if entry.id.startswith(RESTORED_ENTRY):
        return Unavailable("Entry 1 began a restore, and no snapshot covers it. Run the restore again")
    return Damaged(f"entry {entry.seq}", "is gone, and no snapshot covers it")


def read_entry(entry: Entry, state: LedgerState) -> list[Change]:
    return [] if entry.data == FENCE else _unpack(entry.data or b"", f"entry {entry.seq}", state)


def read_snapshot(snapshot: Snapshot, state: LedgerState) -> list[Change]:
    parts = named_parts(Snapshot(snapshot.seq, snapshot.parts or [b""]))
    return [change for place, part in parts for change in _unpack(part, place, state)]


def named_parts(snapshot: Snapshot) -> Iterator[tuple[str, bytes]]:
    """Each part, after the place that its checksum covers."""
    for number, part in enumerate(snapshot.parts, 1):
        yield f"part {number} of {len(snapshot.parts)} of snapshot {snapshot.seq}", part


def _unpack(data: bytes, place: str, state: LedgerState) -> list[Change]:
    """The changes that `data` makes to `state`."""
    changes = []
    try:
        for name, key, raw in _rows.decode(unseal(data, place)):
            table = state.tables[name]
            record = None if raw == Raw(b"null") else msgspec.json.decode(raw, type=table.kind)
            changes.append(Change(name, key, table.records.get(key), record))
    except (KeyError, ValueError) as error:
        if data.startswith(SEAL):
            raise Misconfigured(
                f"The store's {place} has what only a newer release can read: {error}"
            ) from None
        raise Damaged(place, "cannot be read") from None
    return changes
