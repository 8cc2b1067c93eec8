"""Finished records leave memory for the store's archive, so that memory follows live bookings only.

A record is archived first and deleted from the ledger second. So a reader who looks in the ledger first and
in the archive second cannot miss it.
"""

from collections.abc import AsyncIterator, Mapping
from typing import TypeVar

import msgspec
from msgspec import structs

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.record import Record
from scheduler_svc.ledger.state import Table, Transaction
from scheduler_svc.model.codec import encode
from scheduler_svc.store.interface import Archived, Search

R = TypeVar("R", bound=Record)


def archived(
    table: Table[R], key: str, record: R, span: tuple[int, int], project: str, state: str = ""
) -> Archived:
    return Archived(
        kind=table.name,
        key=key,
        project=project,
        state=state,
        start=span[0],
        end=span[1],
        data=encode(record),
    )


async def retire(ledger: Ledger, table: Table[R], records: Mapping[str, R], kept: list[Archived]) -> None:
    """Archive `kept`, then delete those of the records that have not changed meanwhile."""

    def delete(tx: Transaction) -> None:
        working = tx.tables[table.name]
        for key, record in records.items():
            if working.get(key) == record:
                working.delete(key)

    if kept:
        await ledger.store.archive(kept)
    if records:
        await ledger.execute(delete)


async def recall(ledger: Ledger, table: Table[R], key: str) -> R | None:
    found = await ledger.store.lookup(table.name, key)
    return msgspec.json.decode(found.data, type=table.kind) if found else None


async def search(ledger: Ledger, table: Table[R], wanted: Search) -> list[tuple[str, R]]:
    found = await ledger.store.search(wanted)
    return [(each.key, msgspec.json.decode(each.data, type=table.kind)) for each in found]


async def browse(ledger: Ledger, table: Table[R], wanted: Search) -> AsyncIterator[tuple[str, R]]:
    """All archived records that match, fetched `wanted.limit` at a time."""
    while True:
        found = await search(ledger, table, wanted)
        for pair in found:
            yield pair
        if len(found) < wanted.limit:
            return
        wanted = structs.replace(wanted, after=found[-1][0])
