"""Doing what the clock has made due, for this peer's schedulings and for other peers' bookings on it.

Both kinds are handled in one order, because site scripts open and close accounts on these events. The order
is by time, and at the same instant ends come before starts.
"""

import asyncio
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter

from scheduler_svc.coordinator import steps
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.milestones import Timed, milestones
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import BookingState
from scheduler_svc.model.events import EventType
from scheduler_svc.model.scheduling import State
from scheduler_svc.owner import bookings

Item = tuple[int, bool, str]  # when, whether something starts then, and the record's key


async def advance_due(ledger: Ledger) -> None:
    state, now = ledger.state, ledger.now()
    owned = {key: each for key, each in state.due(state.owned, now).items() if each.next_step() <= now}
    items: list[Item] = []
    for key, each in owned.items():
        items += _items(key, each.having(BookingState.CONFIRMED), each.announced, now)
    for key, record in state.due(state.schedulings, now).items():
        if record.next_step() <= now:
            items += _items(
                key, record.standing() if record.state is State.CONFIRMED else [], record.announced, now
            )
    # Consecutive items of the same record are handled by one command.
    commands = [(key, max(run)[0]) for key, run in groupby(sorted(items), itemgetter(2))]

    def advance(tx: Transaction, key: str, until: int) -> None:
        (bookings.advance if key in owned else steps.advance)(tx, key, until)

    await asyncio.gather(*(ledger.execute(partial(advance, key=key, until=until)) for key, until in commands))


def _items(key: str, booked: Iterable[Timed], announced: int, now: int) -> Iterator[Item]:
    """An item for each instant with a due milestone. If none is due, one item for now, as for an expiry."""
    due = [milestone for milestone in milestones(booked, announced) if milestone[0] <= now]
    for time, together in groupby(due, itemgetter(0)):
        yield time, any(kind is EventType.STARTED for _, kind, _ in together), key
    if not due:
        yield now, False, key
