"""Snapshots, which keep start-up proportional to what is live and not to all that has happened.

The entries before a snapshot are emptied, but their numbers stay taken, or a slow replica would insert them
again.
"""

import asyncio
from collections.abc import Iterable

from scheduler_svc.ledger.log import Ledger, named_parts, pack, row, seal
from scheduler_svc.store.interface import Snapshot

PART_BYTES = 1024 * 1024


async def save_when_due(ledger: Ledger, after_changes: int, *, forget: bool = False) -> None:
    """Save a snapshot and empty the entries before it, once enough has changed to slow a start.

    The last few stay, so that a replica that is just behind need not load the snapshot. With `forget`, older
    empty entries are deleted. Recent ones keep their ids, by which a writer that timed out knows its own.
    """
    live = sum(map(len, ledger.state.tables.values()))
    if (covered := ledger.unsaved_changes) < max(after_changes, live // 2):
        return
    saved = await snapshot(ledger)
    await ledger.store.save_snapshot(saved)
    ledger.unsaved_changes = max(0, ledger.unsaved_changes - covered)
    await ledger.store.compact(max(0, saved.seq - after_changes // 10))
    if forget and saved.seq > after_changes:
        await ledger.store.forget(saved.seq - after_changes)


async def snapshot(ledger: Ledger) -> Snapshot:
    """Records never change, so copies of the tables stay as they are while the ledger goes on."""
    seq, tables = ledger.seq, {name: table.records.copy() for name, table in ledger.state.tables.items()}
    rows = (row(name, key, each) for name, records in tables.items() for key, each in records.items())
    return await snapshot_of(seq, rows)


async def snapshot_of(seq: int, rows: Iterable[bytes]) -> Snapshot:
    parts: list[bytes] = []
    part, size = [], 0
    for each in rows:
        part.append(each)
        size += len(each)
        if size >= PART_BYTES:
            parts.append(pack(part))
            part, size = [], 0
            await asyncio.sleep(0)
    named = named_parts(Snapshot(seq, [*parts, pack(part)]))
    return Snapshot(seq, [seal(data, place) for place, data in named])
