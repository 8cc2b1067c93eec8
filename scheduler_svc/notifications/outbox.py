"""Sending the messages in the outbox. Only the replica that holds the lease sends.

A message leaves the ledger once its receiver has taken it, so a crash may repeat one, and loses none. Each
address has a task of its own, which sends in the order of the events.
"""

import asyncio
from concurrent.futures import Future
from functools import partial

import structlog
from msgspec import structs

from scheduler_svc.background import Background
from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.notifications import Outgoing
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.notifications import transport
from scheduler_svc.notifications.wording import body_of, title_of

ANSWER_WITHIN_S = 60.0
LONGEST_PAUSE_S = 300
GIVE_UP_AFTER_S = 3 * 86_400
MOST_WAITING = 1000  # for an address that fails

log = structlog.get_logger()


class Outbox:
    def __init__(self, ledger: Ledger, lease: Lease, background: Background) -> None:
        self._ledger = ledger
        self._lease = lease
        self._background = background
        self._overdue: dict[str, Future[str | None]] = {}  # by address: the attempt that still hangs

    async def deliver(self) -> None:
        state, now = self._ledger.state, self._ledger.now()
        if not self._lease.held:
            return
        for name, keys in grouped(state.outbox, lambda key: state.outbox[key].notification).items():
            stored = state.notifications[name]
            # A retry that is further off than the longest pause means that the clock was set back.
            if not now < stored.retry_at <= now + LONGEST_PAUSE_S:
                task = ("notify", name, stored.url_version)
                self._background.start(task, partial(self._send_all, name, stored.url, sorted(keys)))

    async def _send_all(self, name: str, url: str, keys: list[str]) -> None:
        for key in keys:
            state = self._ledger.state
            if not (self._lease.held and key in state.outbox and state.notifications[name].url == url):
                return
            error = await self._send(url, state.outbox[key])
            dropped = await self._ledger.execute(
                partial(_record_attempt, name=name, url=url, key=key, error=error)
            )
            if error:
                log.warning(
                    "a notification was not delivered", notification=name, cause=error, dropped=dropped
                )
                return

    async def _send(self, url: str, outgoing: Outgoing) -> str | None:
        """Returns why it failed. Threads cannot be killed, so while one hangs, its address gets no other."""
        self._overdue = {each: attempt for each, attempt in self._overdue.items() if not attempt.done()}
        if url not in self._overdue:
            attempt = transport.send(url, title_of(outgoing.news), body_of(outgoing))
            try:
                return await asyncio.wait_for(asyncio.wrap_future(attempt), ANSWER_WITHIN_S)
            except TimeoutError:
                self._overdue[url] = attempt
        return f"The receiver has not answered within {ANSWER_WITHIN_S:g} seconds"


def _record_attempt(tx: Transaction, name: str, url: str, key: str, error: str | None) -> int:
    """Log how an attempt has ended. Returns how many messages are given up."""
    if not error:
        tx.outbox.delete(key)
    if not (stored := tx.notifications.get(name)) or stored.url != url:
        return 0
    failures = stored.failures + 1 if error else 0
    retry_at = tx.now + min(2**failures, LONGEST_PAUSE_S) if error else 0
    tx.notifications.put(
        name, structs.replace(stored, failures=failures, last_error=error, retry_at=retry_at)
    )
    if not error:
        return 0
    waiting = sorted(key for key, each in tx.outbox.items() if each.notification == name)
    stale = (key for key in waiting if tx.outbox[key].news.time.timestamp() < tx.now - GIVE_UP_AFTER_S)
    dropped = sorted({*waiting[:-MOST_WAITING], *stale})
    for each in dropped:
        tx.outbox.delete(each)
    return len(dropped)
