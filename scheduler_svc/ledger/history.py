"""Finished records leave memory for the store's archive, so that memory follows live bookings only.

A record is archived first and deleted from the ledger second. So a reader who looks in the ledger first and
in the archive second cannot miss it.
"""

from collections.abc import AsyncIterator, Mapping
from itertools import islice
from typing import TypeVar

import msgspec
from msgspec import structs

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records import Record
from scheduler_svc.ledger.records.scheduling import OwnedBookings
from scheduler_svc.ledger.state import Table, Transaction
from scheduler_svc.model.codec import encode
from scheduler_svc.model.limits import PAST_S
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


AT_ONCE = 2_000


async def retire_finished(ledger: Ledger) -> None:
    for retire_some in (_retire_schedulings, _retire_owned, _retire_maintenance, _retire_keys):
        while await retire_some(ledger) >= AT_ONCE:
            pass


async def _retire_keys(ledger: Ledger) -> int:
    table = ledger.state.keys
    over = dict(islice(ledger.state.due(table, ledger.now()).items(), AT_ONCE))
    await retire(ledger, table, over, [])
    return len(over)


async def _retire_schedulings(ledger: Ledger) -> int:
    table, now = ledger.state.schedulings, ledger.now()
    due = ledger.state.due(table, now).items()
    finished = dict(islice(((key, record) for key, record in due if record.retires_at() <= now), AT_ONCE))
    kept = [
        archived(table, key, record, record.span(), record.project, record.state)
        for key, record in finished.items()
        if record.current
    ]
    await retire(ledger, table, finished, kept)
    return len(finished)


async def _retire_owned(ledger: Ledger) -> int:
    table, now = ledger.state.owned, ledger.now()
    due = ledger.state.due(table, now).items()
    over = {key: owned for key, owned in due if owned.retires_at() <= now}
    needed_until = {key: _needed_until(ledger, owned) for key, owned in over.items()}

    def postpone(tx: Transaction, key: str) -> None:
        if owned := tx.owned.get(key):
            tx.owned.put(key, structs.replace(owned, keep_until=max(owned.keep_until, needed_until[key])))

    await ledger.execute_each(postpone, [key for key in over if needed_until[key] > now + 2 * PAST_S])
    finished = dict(islice(((key, each) for key, each in over.items() if needed_until[key] <= now), AT_ONCE))
    kept = [
        # A scheduling that is booked again makes a new record, so the group alone is no key.
        archived(table, f"{key}-{owned.turn}", owned, span, owned.project)
        for key, owned in finished.items()
        if (booked := owned.as_it_ran())
        for span in [(min(each.start for each in booked), max(each.end for each in booked))]
    ]
    await retire(ledger, table, finished, kept)
    return len(finished)


async def _retire_maintenance(ledger: Ledger) -> int:
    table = ledger.state.maintenance
    over = ledger.state.due(table, ledger.now())
    kept = [
        archived(table, f"{key}-{window.end}", window, (window.start, window.end), "")
        for key, window in over.items()
    ]
    await retire(ledger, table, over, kept)
    return len(over)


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
