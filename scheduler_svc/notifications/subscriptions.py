"""Setting and reading notifications."""

from collections import Counter
from dataclasses import dataclass

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.notifications import StoredNotification
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.errors import Invalid, NotFound
from scheduler_svc.model.notification import Notification, NotificationView, read_subject, read_types
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.time import to_time
from scheduler_svc.model.versions import UNCONDITIONAL, Precondition, etag_of
from scheduler_svc.notifications.transport import read_address, scheme_of


@dataclass
class Notifications:
    _ledger: Ledger

    async def put(
        self, name: str, notification: Notification, precondition: Precondition = UNCONDITIONAL
    ) -> tuple[NotificationView, bool]:
        """Waiting messages are retried at once, at the new address. Those no longer asked for are dropped."""
        subject, events = read_subject(notification), read_types(notification)
        given = None if notification.url is None else await read_address(notification.url)

        def command(tx: Transaction) -> tuple[NotificationView, bool]:
            old = tx.notifications.get(name)
            if not (url := given or (old and old.url)):
                raise Invalid(f"`url` is missing: the notification {name} is new, and has no address to keep")
            version = old.url_version + (url != old.url) if old else tx.now
            with precondition.guarding(f"The notification {name}", lambda: _etag(tx, name)):
                stored = StoredNotification(subject=subject, url=url, url_version=version, events=events)
                tx.notifications.put(name, stored)
            _drop_waiting(tx, name, but=events if old and old.subject == subject else ())
            return _view(tx, name, _waiting(tx)), not old

        return await self._ledger.execute(command)

    async def get(self, name: str) -> NotificationView:
        async with self._ledger.searching() as state:
            _require(state, name)
        return _view(state, name, _waiting(state))

    async def list(self, paging: Paging) -> Page[NotificationView]:
        state = await self._ledger.latest()
        waiting = _waiting(state)
        return paging.page(((name, name) for name in state.notifications), lambda n: _view(state, n, waiting))

    async def delete(self, name: str, precondition: Precondition = UNCONDITIONAL) -> None:
        def command(tx: Transaction) -> None:
            _require(tx, name)
            with precondition.guarding(f"The notification {name}", lambda: _etag(tx, name)):
                tx.notifications.delete(name)
            _drop_waiting(tx, name)

        await self._ledger.execute(command)


def _require(state: LedgerState, name: str) -> None:
    if name not in state.notifications:
        raise NotFound(f"There is no notification {name} on {state.peer_id}")


def _drop_waiting(tx: Transaction, name: str, but: tuple[str, ...] = ()) -> None:
    for key, each in list(tx.outbox.items()):
        if each.notification == name and each.news.type not in but:
            tx.outbox.delete(key)


def _waiting(state: LedgerState) -> Counter[str]:
    return Counter(each.notification for each in state.outbox.values())


def _etag(state: LedgerState, name: str) -> str | None:
    stored = state.notifications.get(name)
    return etag_of(stored.subject, stored.url_version, stored.events) if stored else None


def _view(state: LedgerState, name: str, waiting: Counter[str]) -> NotificationView:
    stored = state.notifications[name]
    return NotificationView(
        id=name,
        subject=stored.subject,
        scheme=scheme_of(stored.url),
        events=list(stored.events),
        waiting=waiting[name],
        last_error=stored.last_error,
        retry_at=to_time(stored.retry_at) if stored.retry_at and waiting[name] else None,
        etag=_etag(state, name),
    )
