"""Setting and reading quotas. `admission` enforces them."""

from fractions import Fraction

from msgspec import structs

from scheduler_svc.ledger.accounts import Holder
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.site import StoredQuota
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import Invalid, NotFound
from scheduler_svc.model.names import ANY, own_resource
from scheduler_svc.model.page import Page
from scheduler_svc.model.price import read_sums, to_text
from scheduler_svc.model.quantities import doubts, to_amounts, to_numbers
from scheduler_svc.model.quota import OTHER_PEERS, Quota, QuotaQuery, QuotaView, read_hours, require_limit
from scheduler_svc.model.time import to_end, to_seconds
from scheduler_svc.model.versions import UNCONDITIONAL, Precondition, etag_of
from scheduler_svc.planning.explain import some_of
from scheduler_svc.planning.pricing import HOUR, MONEY, Use, period_at


class Quotas:
    """This peer's quotas. A user sees only those that apply to them, each with their own use."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def put(
        self, quota_id: str, quota: Quota, precondition: Precondition = UNCONDITIONAL
    ) -> tuple[QuotaView, bool]:
        def command(tx: Transaction) -> tuple[QuotaView, bool]:
            with precondition.guarding(f"The quota {quota_id}", lambda: _etag(tx, quota_id)):
                created = _put(tx, quota_id, quota)
            view = self._view(tx, quota_id)
            warnings = view.warnings + doubts(
                [("max_concurrent", quota.max_concurrent), ("max_hours", quota.max_hours)]
            )
            return structs.replace(view, warnings=warnings), created

        return await self._ledger.execute(command)

    async def get(self, caller: Caller, quota_id: str) -> QuotaView:
        async with self._ledger.searching() as state:
            if not _is_visible(state, caller, quota_id):
                raise NotFound(f"There is no quota {quota_id} on {state.peer_id}")
        return self._view(state, quota_id, caller)

    async def list(self, caller: Caller, query: QuotaQuery) -> Page[QuotaView]:
        at = to_seconds(query.at, "at")
        state = await self._ledger.latest()
        keys = _applicable(state, caller) if query.own else state.quotas
        shown = ((key, key) for key in keys if _is_visible(state, caller, key))
        return query.page(shown, lambda key: self._view(state, key, caller, at))

    async def delete(self, quota_id: str, precondition: Precondition = UNCONDITIONAL) -> None:
        def command(tx: Transaction) -> None:
            if quota_id not in tx.quotas:
                raise NotFound(f"There is no quota {quota_id} on {tx.peer_id}")
            with precondition.guarding(f"The quota {quota_id}", lambda: _etag(tx, quota_id)):
                tx.quotas.delete(quota_id)

        await self._ledger.execute(command)

    def _view(
        self, state: LedgerState, quota_id: str, caller: Caller | None = None, at: int | None = None
    ) -> QuotaView:
        quota, now = state.quotas[quota_id], self._ledger.now()
        own = _applicable(state, caller).get(quota_id, quota) if caller else quota
        begins, ends = period_at(now if at is None else at, quota.period)
        budgets, used = quota.max_use, state.accounts.used.get((quota_id, own.subject), {}).get(begins, {})
        free = state.accounts.allowance(quota_id, own).free.skylines if quota.max_concurrent else {}
        in_use = {
            name: limit - free[name].least(now, now + 1) for name, limit in quota.max_concurrent.items()
        }
        max_hours, max_spend = _hours_and_money(budgets)
        used_hours, spent = _hours_and_money({name: used.get(name, 0) for name in budgets})
        hours_left, left_to_spend = _hours_and_money(
            {name: max(0, n - used.get(name, 0)) for name, n in budgets.items()}
        )
        return QuotaView(
            id=quota_id,
            subject=quota.subject,
            resource=quota.resource_id and quota.resource_as(state.peer_id, elsewhere=True),
            max_concurrent=to_numbers(quota.max_concurrent),
            max_duration_s=quota.max_duration_s,
            max_priority=quota.max_priority,
            max_advance_s=quota.max_advance_s,
            max_hours=max_hours,
            max_spend=max_spend,
            period=quota.period,
            in_use=to_numbers(in_use),
            used_hours=used_hours,
            spent=spent,
            hours_left=hours_left,
            left_to_spend=left_to_spend,
            period_ends=to_end(ends),
            etag=_etag(state, quota_id),
            warnings=idle_limits(state, quota_id),
        )


def _hours_and_money(use: Use) -> tuple[dict[str, int | float], dict[str, str]]:
    """A use as the API shows it: hours by dimension, and money by currency."""
    hours = {
        name: round(Fraction(n, HOUR * (1000 if name == "cpu" else 1)), 6)
        for name, n in use.items()
        if not name.startswith(MONEY)
    }
    money = {name.removeprefix(MONEY): n for name, n in use.items() if name.startswith(MONEY)}
    return {name: int(n) if n == int(n) else float(n) for name, n in hours.items()}, to_text(money)


def idle_limits(state: LedgerState, quota_id: str) -> list[str]:
    """A warning for each part of a quota that limits nothing on the present resources."""
    quota = state.quotas[quota_id]
    if quota.is_elsewhere:
        return []
    if quota.resource_id and quota.resource_id not in state.resources:
        return [f"The quota {quota_id} limits nothing: there is no resource {quota.resource_id}"]
    limited = dict.fromkeys([*quota.max_concurrent, *quota.max_use])
    offered = _dimensions(state, quota.resource_id) if limited else []
    place = f"{state.peer_id}/{quota.resource_id}" if quota.resource_id else state.peer_id
    charged = {
        MONEY + rate.currency
        for key, each in state.resources.items()
        if quota.covers(key)
        for rate in each.rates
    }
    return [
        f"The quota {quota_id} limits no {name.removeprefix(MONEY)}: no tariff of {place} is in that currency"
        if name.startswith(MONEY)
        else f"The quota {quota_id} limits no `{name}`: the dimensions of {place} are {some_of(offered)}"
        for name in limited
        if name not in offered and name not in charged
    ]


def _dimensions(state: LedgerState, resource_id: str | None) -> list[str]:
    offers = [each.offer for key, each in state.resources.items() if resource_id in (None, key)]
    return sorted(set().union(*(capacity for offer in offers for capacity in offer.capacities.values())))


def _etag(state: LedgerState, quota_id: str) -> str | None:
    return etag_of(state.quotas[quota_id]) if quota_id in state.quotas else None


def _applicable(state: LedgerState, caller: Caller) -> dict[str, StoredQuota]:
    """The quotas of the caller's project and of its user, here and elsewhere."""
    holders = (Holder(state.peer_id, caller.project, caller.user, elsewhere) for elsewhere in (False, True))
    found = {name: quota for holder in holders for name, quota in state.accounts.quotas(holder).items()}
    return {name: quota for name, quota in found.items() if not quota.subject.startswith("peer:")}


def _is_visible(state: LedgerState, caller: Caller, quota_id: str) -> bool:
    return quota_id in (state.quotas if caller.role is Role.ADMIN else _applicable(state, caller))


def _resource_id(tx: Transaction, quota: Quota) -> str | None:
    """The quota's resource as it is stored.

    That is a bare id for this peer's resource, None for all of them, or a full name for another peer's.
    """
    peer, _, resource_id = (quota.resource or ANY).rpartition("/")
    if peer not in ("", tx.peer_id):
        if quota.subject == OTHER_PEERS or (
            quota.subject.startswith("peer:") and quota.subject != f"peer:{tx.peer_id}"
        ):
            own_resource(quota.resource or "", tx.peer_id)  # raises: other peers are limited only here
        if quota.max_priority is not None:
            raise Invalid(
                f"`max_priority` on {quota.resource} is for its owner to grant, and this peer is {tx.peer_id}"
            )
        return quota.resource
    if resource_id != ANY and resource_id not in tx.resources:
        has = some_of(tx.resources)
        raise Invalid(f"`resource`: there is no resource {resource_id} on {tx.peer_id}: it has {has}")
    return None if resource_id == ANY else resource_id


def _put(tx: Transaction, quota_id: str, quota: Quota) -> bool:
    """Store a quota, and return whether it is new. Existing bookings stay, even if they exceed it."""
    resource_id = _resource_id(tx, quota)
    budgets = read_hours(quota.max_hours)
    budgets |= {MONEY + name: amount for name, amount in read_sums(quota.max_spend, "max_spend").items()}
    require_limit(quota, "A quota")
    if resource_id and (offered := _dimensions(tx, resource_id)):
        for field, names in (("max_concurrent", quota.max_concurrent), ("max_hours", quota.max_hours)):
            for name in (name for name in names if name not in offered):
                raise Invalid(
                    f"`{field}.{name}` would limit nothing: "
                    f"the dimensions of {tx.peer_id}/{resource_id} are {some_of(offered)}"
                )
    created = quota_id not in tx.quotas
    record = StoredQuota(
        subject=quota.subject,
        resource_id=resource_id,
        max_concurrent=to_amounts(quota.max_concurrent, "max_concurrent"),
        max_duration_s=quota.max_duration_s,
        max_priority=quota.max_priority,
        max_advance_s=quota.max_advance_s,
        max_use=budgets,
        period=quota.period,
    )
    try:
        tx.quotas.put(quota_id, record)
    except OverflowError:
        raise Invalid("`max_concurrent`: what is booked adds up to more than 64 bits") from None
    return created
