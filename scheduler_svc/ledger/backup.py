"""Copying a peer's ledger and history to a file, and from there into a new store of any kind."""

from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path
from secrets import token_hex

import msgspec
from msgspec import Raw, Struct, structs

from scheduler_svc.ledger.backup_file import End, Header, Live, Past, read_body, read_header, writing
from scheduler_svc.ledger.checkpoint import in_parts
from scheduler_svc.ledger.events import event_id, last_event
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.state import LedgerState
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.model.time import to_time
from scheduler_svc.store.interface import Archived, Entry, Identity, Search, Snapshot, Store

AT_ONCE = 500  # records of the history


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
            async for each in _history(ledger.store, name):
                # The restored peer will give the numbers of later events to others.
                if name == state.events.name and each.key > newest_event:
                    break
                write(Past(name, each.key, each.project, each.state, each.start, each.end, Raw(each.data)))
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
    """The log begins with an empty entry that names the backup, and the snapshot for it is written last.

    So no peer can start on half a restore, and the same restore can be run again to finish it.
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
                batch.append(Archived(kind=fields.pop("table"), data=bytes(fields.pop("record")), **fields))
            case End(checksum) if checksum != backup.checksum:
                raise Misconfigured(f"{backup.path} changed while it was read")
        if len(batch) >= AT_ONCE:
            await store.archive(batch)
            batch = []
    await store.archive(batch)
    await store.save_snapshot(Snapshot(1, await in_parts(rows)))


async def _claim(store: Store, backup: Verified) -> None:
    first, peer_id = Entry(1, f"restore-{backup.checksum}", None), backup.header.peer_id
    if found := await store.read(0, 1):
        ours = found == [first] and not await store.load_snapshot()
    else:
        ours = not await store.identity() and await store.append(first)
    if not ours or (await store.adopt(Identity(peer_id=peer_id, epoch=token_hex(6)))).peer_id != peer_id:
        raise Misconfigured("The store is not empty. Restore into a new file or database")


async def _history(store: Store, kind: str) -> AsyncIterator[Archived]:
    search = Search(kind=kind, since=-(2**63), until=2**63 - 1, limit=AT_ONCE)
    while found := await store.search(search):
        for record in found:
            yield record
        search = structs.replace(search, after=found[-1].key)
