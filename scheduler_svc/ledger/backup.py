"""Backs up a peer's ledger and history to a file, and restores it into a new store of any kind.

The file is gzipped JSON lines: a header, the live records, the history, and a checksum of them all.
"""

import codecs
import gzip
import os
import tempfile
import zlib
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from secrets import token_hex

import msgspec
from msgspec import Raw, Struct, structs

from scheduler_svc.ledger import history
from scheduler_svc.ledger.events import event_id, last_event
from scheduler_svc.ledger.log import RESTORED_ENTRY, Ledger
from scheduler_svc.ledger.snapshots import snapshot_of
from scheduler_svc.ledger.state import LedgerState
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.model.names import Id
from scheduler_svc.model.time import to_time
from scheduler_svc.store.interface import FORMAT, Archived, Entry, Identity, Store

LINE_BYTES = 256 * 1024 * 1024

AT_ONCE = 500  # history records written in one call


class _Version(Struct, frozen=True, kw_only=True):
    """The part of the header that every version of the format has."""

    scheduler_svc_backup: int


class Header(_Version, frozen=True, kw_only=True):
    scheduler_svc_backup: int = FORMAT
    peer_id: Id
    taken_at: datetime


class Live(Struct, frozen=True, tag="live"):
    table: str
    key: str
    record: Raw


class Past(Struct, frozen=True, tag="past"):
    table: str
    key: str
    project: str
    state: str
    start: int
    end: int
    record: Raw


class End(Struct, frozen=True, tag="end"):
    sha256: str


_line: msgspec.json.Decoder[Live | Past | End] = msgspec.json.Decoder(Live | Past | End)


@contextmanager
def writing(path: Path, header: Header) -> Iterator[Callable[[Live | Past], None]]:
    """The file appears whole when the block ends, or not at all. Only its owner can read it."""
    checksum = sha256()
    try:
        _require_replaceable(path)
        with _replacing(path) as descriptor, open(descriptor, "wb", closefd=False) as plain:  # noqa: SIM117
            with gzip.GzipFile("", "wb", 6, plain) as file:

                def write(item: Header | Live | Past | End) -> None:
                    line = msgspec.json.encode(item)
                    checksum.update(line)
                    file.write(line + b"\n")

                write(header)
                yield write
                write(End(checksum.hexdigest()))
    except OSError as error:
        raise Misconfigured(f"Cannot write {path}: {error.strerror}") from None


def read_header(path: Path) -> Header:
    with closing(_lines(path)) as lines:
        _, first = next(lines, (0, b""))
    try:
        if (found := msgspec.json.decode(first, type=_Version).scheduler_svc_backup) > FORMAT:
            raise Misconfigured(
                f"{path} has format {found}, newer than this version's format {FORMAT}: upgrade scheduler-svc"
            )
        return msgspec.json.decode(first, type=Header)
    except (ValueError, RecursionError):
        raise Misconfigured(f"{path} is not a scheduler-svc backup") from None


def read_body(path: Path) -> Iterator[Live | Past | End]:
    """Yield the items. The checksum is verified last, so trust none of them until the iteration ends."""
    checksum, ended = sha256(), False
    for index, (number, line) in enumerate(_lines(path)):
        if index:
            try:
                item = _line.decode(line)
            except (ValueError, RecursionError):
                raise Misconfigured(f"{path} is damaged or cut short at line {number}") from None
            if ended or (isinstance(item, End) and item.sha256 != checksum.hexdigest()):
                raise Misconfigured(f"{path} is damaged: it does not match its checksum")
            ended = isinstance(item, End)
            yield item
        checksum.update(line)
    if not ended:
        raise Misconfigured(f"{path} is cut short: its last line is missing")


def _lines(path: Path) -> Generator[tuple[int, bytes], None, None]:
    """The numbered lines, also of a backup that was unpacked or saved again by an editor."""
    try:
        if path.exists() and not path.is_file():
            raise Misconfigured(f"{path} is not a regular file")
        with path.open("rb") as plain:
            file = gzip.GzipFile(fileobj=plain) if plain.peek(2).startswith(b"\x1f\x8b") else plain
            for number, line in enumerate(iter(lambda: file.readline(LINE_BYTES), b""), 1):
                if content := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, content
    except EOFError:
        raise Misconfigured(f"{path} is cut short") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise Misconfigured(f"{path} is damaged: {error}") from None
    except OSError as error:
        raise Misconfigured(f"Cannot read {path}: {error.strerror}") from None


def _require_replaceable(path: Path) -> None:
    """Refuse to overwrite anything but a backup, so that a typing mistake cannot destroy the store."""
    if path.exists() and (not path.is_file() or path.stat().st_size):
        try:
            read_header(path)
        except Misconfigured as error:
            raise Misconfigured(f"{error}, so it is not replaced") from None


@contextmanager
def _replacing(path: Path) -> Iterator[int]:
    path = path.resolve()
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        yield descriptor
        os.fsync(descriptor)
        os.replace(partial, path)
    finally:
        os.close(descriptor)
        Path(partial).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class Contents(Struct, frozen=True):
    header: Header
    live: int
    past: int


class Verified(Contents, frozen=True):
    path: Path
    checksum: str


async def back_up(ledger: Ledger, path: Path) -> Contents:
    """The ledger is read before the history, so a record that retires meanwhile is in one or both."""
    header, state = Header(peer_id=ledger.peer_id, taken_at=to_time(ledger.now())), ledger.state
    live, past, newest_event = sum(map(len, state.tables.values())), 0, event_id(last_event(state))
    with writing(path, header) as write:
        for name, table in state.tables.items():
            for key, record in table.items():
                write(Live(name, key, Raw(encode(record))))
        for name in state.tables:
            async for each in history.stored(ledger.store, name):
                # Leave out events newer than the state: the restored peer will reuse their numbers.
                if name == state.events.name and each.key > newest_event:
                    break
                record = Raw(history.content(each))
                write(Past(name, each.key, each.project, each.state, each.start, each.end, record))
                past += 1
    return Contents(header, live, past)


def verify(path: Path) -> Verified:
    """Read all of a backup, so that a bad one is refused before any store is touched."""
    header, checksum, unknown = read_header(path), "", ""
    tables, counts = LedgerState(header.peer_id).tables, Counter[type]()
    for item in read_body(path):
        counts[type(item)] += 1
        if isinstance(item, End):
            checksum = item.sha256
            continue
        try:
            msgspec.json.decode(item.record, type=tables[item.table].kind)
        except (KeyError, ValueError):
            unknown = item.table  # or it is damaged, which the checksum will tell
    if unknown:
        raise Misconfigured(f"{path} has {unknown} that only a newer release can read: upgrade scheduler-svc")
    return Verified(header, counts[Live], counts[Past], path, checksum)


async def restore(backup: Verified, store: Store) -> None:
    """Write an empty log entry that names the backup, then the history, and last the snapshot.

    So no peer can start on a partial restore, and running the same restore again finishes it.
    """
    await _claim(store, backup)
    rows: list[bytes] = []
    batch: list[Archived] = []
    for item in read_body(backup.path):
        match item:
            case Live(table, key, record):
                rows.append(encode((table, key, record)))
            case Past():
                fields = structs.asdict(item)
                plain = Archived(kind=fields.pop("table"), data=bytes(fields.pop("record")), **fields)
                batch.append(history.sealed(plain))
            case End(checksum) if checksum != backup.checksum:
                raise Misconfigured(f"{backup.path} changed while it was read")
        if len(batch) >= AT_ONCE:
            await store.archive(batch)
            batch = []
    await store.archive(batch)
    await store.save_snapshot(await snapshot_of(1, rows))


async def _claim(store: Store, backup: Verified) -> None:
    first, peer_id = Entry(1, f"{RESTORED_ENTRY}{backup.checksum}", None), backup.header.peer_id
    if found := await store.read(0, 1):
        ours = found == [first] and not await store.load_snapshot()
    else:
        ours = not await store.identity() and await store.append(first)
    if not ours or (await store.adopt(Identity(peer_id=peer_id, epoch=token_hex(6)))).peer_id != peer_id:
        raise Misconfigured("The store is not empty. Restore into a new file or database")
