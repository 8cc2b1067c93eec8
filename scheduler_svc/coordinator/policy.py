"""What an operator lays down: quotas and maintenance."""

from scheduler_svc.coordinator.delivery import Messenger
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import NotFound
from scheduler_svc.model.maintenance import Maintenance, MaintenanceView
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.quantities import to_numbers
from scheduler_svc.model.quota import Quota, QuotaView
from scheduler_svc.owner import admission as quotas
from scheduler_svc.owner import maintenance


class Quotas:
    """A user sees those of their own project."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def put(self, quota_id: str, quota: Quota) -> tuple[QuotaView, bool]:
        def command(tx: Transaction) -> tuple[QuotaView, bool]:
            created = quotas.put_quota(tx, quota_id, quota)
            return self._view(tx, quota_id), created

        return await self._ledger.execute(command)

    async def get(self, caller: Caller, quota_id: str) -> QuotaView:
        async with self._ledger.searching() as state:
            if not _shown(state, caller, quota_id):
                raise NotFound(f"There is no quota {quota_id} on {state.peer_id}")
        return self._view(state, quota_id)

    async def list(self, caller: Caller, paging: Paging) -> Page[QuotaView]:
        state = await self._ledger.latest()
        shown = ((key, key) for key in state.quotas if _shown(state, caller, key))
        return paging.page(shown, lambda key: self._view(state, key))

    async def delete(self, quota_id: str) -> None:
        def command(tx: Transaction) -> None:
            if quota_id not in tx.quotas:
                raise NotFound(f"There is no quota {quota_id} on {tx.peer_id}")
            tx.quotas.delete(quota_id)

        await self._ledger.execute(command)

    def _view(self, state: LedgerState, quota_id: str) -> QuotaView:
        quota, now = state.quotas[quota_id], self._ledger.now()
        in_use = {
            name: limit - state.allowances[quota_id].room.free[name].least(now, now + 1)
            for name, limit in quota.max_concurrent.items()
        }
        return QuotaView(
            id=quota_id,
            subject=quota.subject,
            resource=quota.resource_id and f"{state.peer_id}/{quota.resource_id}",
            max_concurrent=to_numbers(quota.max_concurrent),
            max_duration_s=quota.max_duration_s,
            max_priority=quota.max_priority,
            in_use=to_numbers(in_use),
        )


def _shown(state: LedgerState, caller: Caller, quota_id: str) -> bool:
    quota = state.quotas.get(quota_id)
    return bool(quota and (caller.role is Role.ADMIN or quota.subject == f"project:{caller.project}"))


class Windows:
    """Maintenance that is under way or coming."""

    def __init__(self, ledger: Ledger, messenger: Messenger) -> None:
        self._ledger = ledger
        self._messenger = messenger

    async def put(self, window_id: str, request: Maintenance) -> tuple[MaintenanceView, bool]:
        put = await self._ledger.execute(lambda tx: maintenance.put_maintenance(tx, window_id, request))
        await self._messenger.report_news()
        return put

    async def get(self, window_id: str) -> MaintenanceView:
        async with self._ledger.searching() as state:
            maintenance.require_open(state, window_id, self._ledger.now())
        return maintenance.view_maintenance(state, window_id)

    async def list(self, paging: Paging) -> Page[MaintenanceView]:
        state, now = await self._ledger.latest(), self._ledger.now()
        shown = ((key, key) for key in state.maintenance if maintenance.is_open(state, key, now))
        return paging.page(shown, lambda key: maintenance.view_maintenance(state, key))

    async def delete(self, window_id: str) -> None:
        await self._ledger.execute(lambda tx: maintenance.delete_maintenance(tx, window_id))
