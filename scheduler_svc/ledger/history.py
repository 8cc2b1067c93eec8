"""Finished records leave memory for the store's archive, so that memory follows live bookings only.

A record is archived first and deleted from the ledger second. So a reader who looks in the ledger first and
in the archive second cannot miss it.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial
from typing import TypeVar

import msgspec
from msgspec import structs

from scheduler_svc.background import run_all
from scheduler_svc.ledger.accounts import holder_of, usage_of
from scheduler_svc.ledger.log import Ledger, compress, seal, unseal
from scheduler_svc.ledger.records import Record
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.records.site import Counter, Spending, StoredMaintenance, UsedKey
from scheduler_svc.ledger.state import FORGOTTEN_UNTIL, Table, Transaction
from scheduler_svc.model.codec import encode
from scheduler_svc.model.limits import PAST_S
from scheduler_svc.planning.pricing import add
from scheduler_svc.store.interface import Archived, Damaged, Search, Store

R = TypeVar("R", bound=Record)

AT_ONCE = 2_000  # records retired in one entry
PAGE = 500


def archived(
    table: Table[R], key: str, record: R, span: tuple[int, int], project: str, state: str = ""
) -> Archived:
    plain = Archived(
        kind=table.name,
        key=key,
        project=project,
        state=state,
        start=span[0],
        end=span[1],
        data=encode(record),
    )
    return sealed(plain)


def sealed(record: Archived) -> Archived:
    return structs.replace(record, data=seal(compress(record.data), _place(record)))


def content(record: Archived) -> bytes:
    """Its JSON, or `Damaged`."""
    return unseal(record.data, _place(record))


def decoded(record: Archived, table: Table[R]) -> R:
    try:
        return msgspec.json.decode(content(record), type=table.kind)
    except ValueError:
        raise Damaged(_place(record), "cannot be read") from None


def _place(record: Archived) -> str:
    """It has the fields by which the record is found, so that the checksum covers them."""
    found_by = f"{record.project},{record.state},{record.start},{record.end}"
    return f"the history's record {record.kind}/{record.key} ({found_by})"


async def retire(ledger: Ledger, table: Table[R], records: Mapping[str, R], kept: list[Archived]) -> None:
    """Archive `kept`, then delete those of the records that have not changed meanwhile."""

    def delete(tx: Transaction) -> None:
        working = tx.tables[table.name]
        for key, record in records.items():
            if working.get(key) == record:
                working.delete(key)
                _note_forgotten(tx, record)
                note_spending(tx, record)

    if kept:
        await ledger.store.archive(kept)
    if records:
        await ledger.execute(delete)


def _note_forgotten(tx: Transaction, record: Record) -> None:
    for booking in record.booked():
        resource = tx.resources.get(booking.resource_id)
        until = booking.end + (resource.offer.buffer_s if resource and not booking.maintenance else 0)
        tx.counters.put(FORGOTTEN_UNTIL, Counter(value=max(until, tx.count(FORGOTTEN_UNTIL))))


def note_spending(tx: Transaction, record: Record, sign: int = 1) -> None:
    """Budgets go on counting a record that retires. With a `sign` of -1, it has come back."""
    if not (holder := holder_of(tx.peer_id, record)):
        return
    for (resource, month), use in usage_of(record).items():
        key = encode([*holder, resource, month]).decode()
        total = dict(tx.spending[key].use) if key in tx.spending else {}
        add(total, use, sign)
        if total:
            tx.spending.put(key, Spending(**holder._asdict(), resource=resource, month=month, use=total))
        else:
            tx.spending.delete(key)


def bring_back(tx: Transaction, record: Scheduling) -> None:
    if record.id not in tx.schedulings:
        note_spending(tx, tx.schedulings.put(record.id, record), -1)


async def recall(ledger: Ledger, table: Table[R], key: str) -> R | None:
    found = await ledger.store.lookup(table.name, key)
    return decoded(found, table) if found else None


async def search(ledger: Ledger, table: Table[R], wanted: Search) -> list[tuple[str, R]]:
    found = await ledger.store.search(wanted)
    return [(each.key, decoded(each, table)) for each in found]


async def browse(ledger: Ledger, table: Table[R], wanted: Search) -> AsyncIterator[tuple[str, R]]:
    """All archived records that match, fetched `wanted.limit` at a time."""
    while True:
        found = await search(ledger, table, wanted)
        for pair in found:
            yield pair
        if len(found) < wanted.limit:
            return
        wanted = structs.replace(wanted, after=found[-1][0])


async def stored(
    store: Store, kind: str, state: str | None = None, until: int = 2**63 - 1
) -> AsyncIterator[Archived]:
    """All records that start before `until`, as they are stored."""
    wanted = Search(kind=kind, state=state, since=-(2**63), until=until, limit=PAGE)
    while found := await store.search(wanted):
        for record in found:
            yield record
        wanted = structs.replace(wanted, after=found[-1].key)


async def retire_finished(ledger: Ledger) -> None:
    state = ledger.state
    await run_all(
        partial(_retire_due, ledger, state.schedulings, _retire_schedulings),
        partial(_retire_due, ledger, state.owned, _retire_owned),
        partial(_retire_due, ledger, state.maintenance, _retire_maintenance),
        partial(_retire_due, ledger, state.keys, _retire_keys),
    )


async def _retire_due(
    ledger: Ledger, table: Table[R], retire_some: Callable[[Ledger, dict[str, R]], Awaitable[None]]
) -> None:
    """The due records are listed once. Each batch is read afresh, as the ledger goes on meanwhile."""
    keys = list(ledger.state.due(ledger.state.tables[table.name], ledger.now()))
    for first in range(0, len(keys), AT_ONCE):
        records, now = ledger.state.tables[table.name], ledger.now()
        batch = {key: records[key] for key in keys[first : first + AT_ONCE] if key in records}
        await retire_some(ledger, {key: each for key, each in batch.items() if each.due() <= now})


async def _retire_keys(ledger: Ledger, due: dict[str, UsedKey]) -> None:
    await retire(ledger, ledger.state.keys, due, [])


async def _retire_schedulings(ledger: Ledger, due: dict[str, Scheduling]) -> None:
    table, now = ledger.state.schedulings, ledger.now()
    finished = {key: record for key, record in due.items() if record.retires_at() <= now}
    kept = [
        archived(table, key, record, _with_charges(record), record.project, record.state)
        for key, record in finished.items()
        if record.current
    ]
    await retire(ledger, table, finished, kept)


def _with_charges(record: Scheduling) -> tuple[int, int]:
    """Its span, widened to all that it is charged for."""
    starts, ends = zip(record.span(), *((each.start, each.end) for _, each in record.charges()), strict=True)
    return min(starts), max(ends)


async def _retire_owned(ledger: Ledger, due: dict[str, OwnedBookings]) -> None:
    table, now = ledger.state.owned, ledger.now()
    over = {key: owned for key, owned in due.items() if owned.retires_at() <= now}
    needed_until = {key: _needed_until(ledger, owned) for key, owned in over.items()}

    def postpone(tx: Transaction, key: str) -> None:
        if owned := tx.owned.get(key):
            tx.owned.put(key, structs.replace(owned, keep_until=max(owned.keep_until, needed_until[key])))

    await ledger.execute_each(postpone, [key for key in over if needed_until[key] > now + 2 * PAST_S])
    finished = {key: each for key, each in over.items() if needed_until[key] <= now}
    kept = [_archived_owned(table, owned) for owned in finished.values() if owned.opened or owned.as_it_ran()]
    await retire(ledger, table, finished, kept)


def _archived_owned(table: Table[OwnedBookings], owned: OwnedBookings) -> Archived:
    """A scheduling that is booked again makes a new record, so the group alone is no key.

    A record that changes while it retires is archived again later. If it has a statement, that must replace
    the first copy, even when nothing is left to bill.
    """
    spans = [(each.start, each.end) for each in (*owned.as_it_ran(), *owned.pledged)]
    starts, ends = zip(*spans or [(0, 0)], strict=True)
    key = f"{owned.group}-{owned.opened or owned.turn}"
    return archived(table, key, owned, (min(starts), max(ends)), owned.project)


async def _retire_maintenance(ledger: Ledger, over: dict[str, StoredMaintenance]) -> None:
    table = ledger.state.maintenance
    kept = [
        archived(table, f"{key}-{window.end}", window, (window.start, window.end), "")
        for key, window in over.items()
    ]
    await retire(ledger, table, over, kept)


def _needed_until(ledger: Ledger, owned: OwnedBookings) -> int:
    """Bookings count through their buffer, and for as long as a new one may still start before their end."""
    resources = ledger.state.resources
    return max(
        (
            booking.end + resource.offer.buffer_s + 2 * PAST_S
            for booking in owned.booked()
            if (resource := resources.get(booking.resource_id))
        ),
        default=0,
    )
