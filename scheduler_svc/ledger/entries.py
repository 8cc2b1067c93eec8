"""The stored form of changes: JSON rows of `[table, key, record or null]`, compressed when large.

Rows say what became of records, not what was asked, so replaying them needs no rules and no clock.
"""

import zlib
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Raw

from scheduler_svc.ledger.records.record import Record
from scheduler_svc.ledger.state import Change, LedgerState
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Misconfigured

COMPRESS_FROM = 16 * 1024

_rows = msgspec.json.Decoder(list[tuple[str, str, Raw]])


def row(table: str, key: str, record: Record | None) -> bytes:
    return encode((table, key, record))


def pack(rows: Iterable[bytes]) -> bytes:
    data = b"[" + b",".join(rows) + b"]"
    return zlib.compress(data, 1) if len(data) >= COMPRESS_FROM else data


def unpack(data: bytes, state: LedgerState) -> Iterator[Change]:
    """The changes that `data` makes to `state`."""
    for name, key, raw in _rows.decode(data if data.startswith(b"[") else zlib.decompress(data)):
        if name not in state.tables:
            raise Misconfigured(f"The store has {name}, which only a newer release can read")
        table = state.tables[name]
        record = None if raw == Raw(b"null") else msgspec.json.decode(raw, type=table.kind)
        yield Change(name, key, table.records.get(key), record)
