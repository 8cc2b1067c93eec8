"""Setting and reading quotas. `admission` enforces them."""

from msgspec import structs

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.site import StoredQuota
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import Invalid, NotFound
from scheduler_svc.model.names import own_resource
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.quantities import doubts, to_amounts, to_numbers
from scheduler_svc.model.quota import Quota, QuotaView
from scheduler_svc.model.versions import UNCONDITIONAL, Precondition, etag_of
from scheduler_svc.planning.explain import some_of


class Quotas:
    """A user sees those of their own project."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def put(
        self, quota_id: str, quota: Quota, precondition: Precondition = UNCONDITIONAL
    ) -> tuple[QuotaView, bool]:
        def command(tx: Transaction) -> tuple[QuotaView, bool]:
            with precondition.guarding(f"The quota {quota_id}", lambda: _etag(tx, quota_id)):
                created = _put(tx, quota_id, quota)
            view = self._view(tx, quota_id)
            warnings = view.warnings + doubts([("max_concurrent", quota.max_concurrent)])
            return structs.replace(view, warnings=warnings), created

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

    async def delete(self, quota_id: str, precondition: Precondition = UNCONDITIONAL) -> None:
        def command(tx: Transaction) -> None:
            if quota_id not in tx.quotas:
                raise NotFound(f"There is no quota {quota_id} on {tx.peer_id}")
            with precondition.guarding(f"The quota {quota_id}", lambda: _etag(tx, quota_id)):
                tx.quotas.delete(quota_id)

        await self._ledger.execute(command)

    def _view(self, state: LedgerState, quota_id: str) -> QuotaView:
        quota, now = state.quotas[quota_id], self._ledger.now()
        in_use = {
            name: limit - state.allowances[quota_id].free.skylines[name].least(now, now + 1)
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
            etag=_etag(state, quota_id),
            warnings=idle_limits(state, quota_id),
        )


def idle_limits(state: LedgerState, quota_id: str) -> list[str]:
    """A warning for each part of a quota that limits nothing, as the resources stand."""
    quota = state.quotas[quota_id]
    if quota.resource_id and quota.resource_id not in state.resources:
        return [f"The quota {quota_id} limits nothing: there is no resource {quota.resource_id}"]
    offered = _dimensions(state, quota.resource_id) if quota.max_concurrent else []
    place = f"{state.peer_id}/{quota.resource_id}" if quota.resource_id else state.peer_id
    return [
        f"The quota {quota_id} limits no `{name}`: the dimensions of {place} are {some_of(offered)}"
        for name in quota.max_concurrent
        if name not in offered
    ]


def _dimensions(state: LedgerState, resource_id: str | None) -> list[str]:
    offers = [each.offer for key, each in state.resources.items() if resource_id in (None, key)]
    return sorted(set().union(*(capacity for offer in offers for capacity in offer.capacities.values())))


def _etag(state: LedgerState, quota_id: str) -> str | None:
    return etag_of(state.quotas[quota_id]) if quota_id in state.quotas else None


def _shown(state: LedgerState, caller: Caller, quota_id: str) -> bool:
    quota = state.quotas.get(quota_id)
    return bool(quota and (caller.role is Role.ADMIN or quota.subject == f"project:{caller.project}"))


def _put(tx: Transaction, quota_id: str, quota: Quota) -> bool:
    """Returns whether it is new. What is booked already stays, even above it."""
    resource_id = quota.resource and own_resource(quota.resource, tx.peer_id)
    if resource_id and resource_id not in tx.resources:
        has = some_of(tx.resources)
        raise Invalid(f"`resource`: there is no resource {resource_id} on {tx.peer_id}: it has {has}")
    if not quota.max_concurrent and quota.max_duration_s is None and quota.max_priority is None:
        raise Invalid("A quota needs `max_concurrent`, `max_duration_s` or `max_priority`")
    if resource_id and (offered := _dimensions(tx, resource_id)):
        for name in quota.max_concurrent:
            if name not in offered:
                raise Invalid(
                    f"`max_concurrent.{name}` would limit nothing: "
                    f"the dimensions of {tx.peer_id}/{resource_id} are {some_of(offered)}"
                )
    created = quota_id not in tx.quotas
    record = StoredQuota(
        subject=quota.subject,
        resource_id=resource_id,
        max_concurrent=to_amounts(quota.max_concurrent, "max_concurrent"),
        max_duration_s=quota.max_duration_s,
        max_priority=quota.max_priority,
    )
    try:
        tx.quotas.put(quota_id, record)
    except OverflowError:
        raise Invalid("`max_concurrent`: what is booked adds up to more than 64 bits") from None
    return created
