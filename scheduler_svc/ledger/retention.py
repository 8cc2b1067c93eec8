"""Deletes from the history what the settings no longer keep. By default, they keep everything.

Only the leader deletes, and never what is live. Events of format 1 go only with the history.
With either setting, each snapshot also deletes the rows of the entries that it replaces, but for the last
`snapshot_after`. Deleting follows a jump of the clock only slowly.
"""

from collections.abc import AsyncIterator
from functools import partial

from scheduler_svc.background import run_all
from scheduler_svc.ledger import history
from scheduler_svc.ledger.events import UNCONFIRMED
from scheduler_svc.ledger.log import NOTE_TIME_EVERY_S, Ledger
from scheduler_svc.model.scheduling import State
from scheduler_svc.settings import Settings

EVERY_S = 300
DISTRUST_S = 86_400  # after a start, the time that the peer was down does not count for this long
ENDS_OF_A_HOLD = (State.EXPIRED, State.CANCELLED, State.PREEMPTED)


async def discard_old(ledger: Ledger, settings: Settings) -> None:
    state, now = ledger.state, _trusted_now(ledger)
    old: list[tuple[str, AsyncIterator[str]]] = []
    if settings.keep_history_s is not None:
        before = now - settings.keep_history_s
        old.append((state.schedulings.name, _schedulings(ledger, before)))
        for table in (state.owned, state.maintenance, state.events):
            old.append((table.name, _ended(ledger, table.name, before)))
    if settings.keep_unconfirmed_s is not None:
        before = now - settings.keep_unconfirmed_s
        old += [(state.schedulings.name, _schedulings(ledger, before, end)) for end in ENDS_OF_A_HOLD]
        old.append((state.events.name, _ended(ledger, state.events.name, before, UNCONFIRMED)))
    await run_all(*(partial(_discard, ledger, kind, keys) for kind, keys in old))


def _trusted_now(ledger: Ledger) -> int:
    """Nothing brings back what is deleted here, so time that may be a clock's error does not count.

    That is any jump since the start and, for the first day, the time that the peer was down.
    """
    monotonic = ledger.clock.monotonic()
    uptime_s = monotonic - ledger.opened_at
    if ledger.time_when_opened and uptime_s < DISTRUST_S:
        monotonic = min(monotonic, ledger.time_when_opened + uptime_s + NOTE_TIME_EVERY_S)
    return min(ledger.now(), int(monotonic))


async def _ended(ledger: Ledger, kind: str, before: int, state: str | None = None) -> AsyncIterator[str]:
    async for record in history.stored(ledger.store, kind, state, until=before):
        if record.end <= before:
            yield record.key


async def _schedulings(ledger: Ledger, before: int, unconfirmed: State | None = None) -> AsyncIterator[str]:
    """Those that finished before then: all, or the holds that ended in this state."""
    table = ledger.state.schedulings
    async for record in history.stored(ledger.store, table.name, unconfirmed):
        if record.key > f"{before * 1000:011x}":  # an id begins with its time, so the rest are newer
            return
        scheduling = history.decoded(record, table)
        charged_until = max((each.end for _, each in scheduling.charges()), default=0)
        if max(scheduling.updated_at, charged_until) <= before and not (
            unconfirmed and scheduling.confirmed_at is not None
        ):
            yield record.key


async def _discard(ledger: Ledger, kind: str, keys: AsyncIterator[str]) -> None:
    batch = []
    async for key in keys:
        batch.append(key)
        if len(batch) >= history.PAGE:
            await ledger.store.discard(kind, batch)
            batch = []
    if batch:
        await ledger.store.discard(kind, batch)
