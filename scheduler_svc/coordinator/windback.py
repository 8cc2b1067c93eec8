"""Undoing what a peer did while its clock was ahead.

`SteadyClock` rides out a short jump. One that lasts, or that is there at the start, looks just like time
that has passed: bookings complete, and move to the history. When the clock comes back, they are put back.
Until then, `owner/holds.py` sells nothing of the time that the ledger has forgotten.
"""

from functools import partial

import structlog
from msgspec import structs

from scheduler_svc.ledger import history
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.site import Counter, StoredMaintenance
from scheduler_svc.ledger.state import FORGOTTEN_UNTIL, LOGGED_TIME, Transaction
from scheduler_svc.model.limits import PAST_S
from scheduler_svc.model.scheduling import State
from scheduler_svc.model.time import SteadyClock, spell_time
from scheduler_svc.owner.bookings import has_room, report_lost, to_be_reported
from scheduler_svc.store.interface import Search

NO_ROOM = "Its capacity was withdrawn while the owner's clock was ahead"

log = structlog.get_logger()


class WindBack:
    def __init__(self, ledger: Ledger, hold_ttl: int) -> None:
        self.count = 0  # how many times the log was found to be ahead of the clock
        self._ledger = ledger
        self._hold_ttl = hold_ttl
        self._jumps = 0
        self._ignoring = False

    def log_jumps(self, clock: SteadyClock) -> None:
        now = spell_time(int(clock()))
        if clock.jumps > self._jumps:
            log.warning("the system clock has jumped", by_s=round(clock.offset_s), own_time=now)
        elif self._ignoring and not clock.offset_s:
            log.warning("the system clock is followed again", own_time=now)
        self._jumps, self._ignoring = clock.jumps, bool(clock.offset_s)

    async def run_if_behind(self) -> None:
        """Wind back if the clock is behind the log. The log's time is lowered last, for crash safety."""
        ledger, now = self._ledger, self._ledger.now()
        if (logged := ledger.state.count(LOGGED_TIME)) <= now + PAST_S:
            return
        self.count += 1
        log.warning("the clock is behind the log, so what it ended is put back", by_s=logged - now)
        state = ledger.state
        since = now - 2 * PAST_S - max((each.offer.buffer_s for each in state.resources.values()), default=0)

        completed = Search(kind=state.schedulings.name, state=State.COMPLETED, since=now)
        async for _, record in history.browse(ledger, state.schedulings, completed):
            await ledger.execute(partial(history.bring_back, record=record))
        await ledger.execute_each(self._wind_back_scheduling, list(state.schedulings))
        await ledger.execute_each(self._wind_back_owned, list(state.owned))

        async for key, owned in history.browse(
            ledger, state.owned, Search(kind=state.owned.name, since=since)
        ):
            await ledger.execute(partial(_recall_owned, owned))
            gone = OwnedBookings(coordinator=owned.coordinator, scheduling_id=owned.scheduling_id)
            await ledger.store.archive([history.archived(state.owned, key, gone, (0, 0), owned.project)])
        closed = Search(kind=state.maintenance.name, since=now)
        async for key, window in history.browse(ledger, state.maintenance, closed):
            await ledger.execute(partial(_recall_maintenance, key.rpartition("-")[0], window))
            gone_too = structs.replace(window, bookings=())
            await ledger.store.archive([history.archived(state.maintenance, key, gone_too, (0, 0), "")])

        def lower(tx: Transaction) -> None:
            tx.counters.put(LOGGED_TIME, Counter(value=tx.now))
            tx.counters.put(FORGOTTEN_UNTIL, Counter(value=min(tx.count(FORGOTTEN_UNTIL), now - 2 * PAST_S)))

        await ledger.execute(lower)

    def _wind_back_scheduling(self, tx: Transaction, key: str) -> None:
        """Bring a scheduling's deadlines back to the present, and let its events be announced again."""
        if not (record := tx.schedulings.get(key)) or record.updated_at <= tx.now:
            return
        current, latest = record.current, tx.now + self._hold_ttl
        if current and record.confirmed_at is None:
            current = structs.replace(current, expires_at=min(current.expires_at, latest))
        unfinished = record.state is State.COMPLETED and record.generation.end > tx.now
        wound_back = structs.replace(
            record,
            state=State.CONFIRMED if unfinished else record.state,
            current=current,
            deadline=record.deadline and min(record.deadline, tx.now),
            announced=min(record.announced, tx.now),
            updated_at=tx.now,
        )
        tx.schedulings.put(key, wound_back)

    def _wind_back_owned(self, tx: Transaction, key: str) -> None:
        """Another coordinator's drafts keep the deadline that it gave them."""
        if not (owned := tx.owned.get(key)):
            return
        if owned.coordinator == tx.peer_id:
            latest = tx.now + self._hold_ttl
            bookings = (
                structs.replace(b, expires_at=b.expires_at and min(b.expires_at, latest))
                for b in owned.bookings
            )
            owned = structs.replace(owned, bookings=tuple(bookings), keep_until=min(owned.keep_until, latest))
        announced, prepared_at = min(owned.announced, tx.now), min(owned.prepared_at, tx.now)
        tx.owned.put(key, structs.replace(owned, announced=announced, prepared_at=prepared_at))


def _recall_owned(past: OwnedBookings, tx: Transaction) -> None:
    """Bring a record back from the history. It is reported, since it may have changed in the meantime."""
    live = tx.owned.get(past.group)
    owned = live or structs.replace(past, bookings=(), ran=(), keep_until=0)
    known = {booking.id for booking in owned.booked()}
    recalled = () if owned.bookings else past.bookings
    owned = structs.replace(
        owned,
        bookings=owned.bookings or recalled,
        ran=(*owned.ran, *(booking for booking in past.ran if booking.id not in known)),
        announced=min(past.announced, tx.now),
        pledged=owned.pledged or past.pledged,
        rates=past.rates | owned.rates,
        opened=past.opened or owned.opened,
    )
    if live:
        history.note_spending(tx, live)
    history.note_spending(tx, owned, -1)
    if recalled and not has_room(tx, recalled):
        owned = report_lost(tx, structs.replace(owned, bookings=()), recalled[0].generation, NO_ROOM)
    tx.owned.put(owned.group, to_be_reported(tx, owned))


def _recall_maintenance(key: str, window: StoredMaintenance, tx: Transaction) -> None:
    if key not in tx.maintenance and window.resource_id in tx.resources:
        tx.maintenance.put(key, window)
