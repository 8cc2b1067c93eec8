"""The notices `starting` and `budget_low`. They are given only where a notification asks for them."""

from collections.abc import Iterator
from functools import partial

from msgspec import structs

from scheduler_svc.coordinator.news import announce
from scheduler_svc.ledger.accounts import AccountId, count, holder_of, usage_of
from scheduler_svc.ledger.events import record_news, subjects_of
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.milestones import spans
from scheduler_svc.ledger.records.notifications import BudgetWarning
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.events import News, NoticeType
from scheduler_svc.model.notification import EVERY_PROJECT
from scheduler_svc.model.scheduling import State
from scheduler_svc.model.time import to_end, to_time
from scheduler_svc.owner.budgets import spell_use
from scheduler_svc.planning.pricing import Use, period_at

STARTING_NOTICE_S = 900
NEARLY_SPENT_PERCENT = 80


async def give_due(ledger: Ledger, lease: Lease) -> None:
    """Record the notices that are due. Nothing is written to the log while there are none."""
    state, now = ledger.state, ledger.now()
    if not lease.held or not state.notifications:
        return
    if subscribers := _subscribers(state, NoticeType.STARTING):
        soon = state.due(state.schedulings, now + STARTING_NOTICE_S).values()
        wanted = (each for each in soon if subscribers.intersection(subjects_of(each.project, each.user)))
        await ledger.execute_each(_announce_starts, [each.id for each in wanted if _starting(each, now)])
    for account, period in list(_nearly_spent(ledger.state, now)):
        await ledger.execute(partial(_warn, account=account, period=period))
    warned = ledger.state.budget_warnings.items()
    over = [key for key, each in warned if each.until <= now or each.quota not in ledger.state.quotas]
    await ledger.execute_each(lambda tx, key: tx.budget_warnings.delete(key), over)


def _subscribers(state: LedgerState, kind: NoticeType) -> set[str]:
    return {each.subject for each in state.notifications.values() if kind in each.events}


def _starting(record: Scheduling, now: int) -> dict[int, int]:
    """The starts that are near and have had no notice, by occurrence."""
    starts = spans(record.standing()).items() if record.state is State.CONFIRMED else ()
    return {
        occurrence: start
        for occurrence, (start, _) in starts
        if now < start <= now + STARTING_NOTICE_S and start not in record.foretold
    }


def _announce_starts(tx: Transaction, scheduling_id: str) -> None:
    if (record := tx.schedulings.get(scheduling_id)) and (starts := _starting(record, tx.now)):
        foretold = tuple(start for start in (*record.foretold, *starts.values()) if start > tx.now)
        record = tx.schedulings.put(record.id, structs.replace(record, foretold=foretold))
        for occurrence in starts:
            announce(tx, record, NoticeType.STARTING, occurrence)


def _nearly_spent(state: LedgerState, now: int) -> Iterator[tuple[AccountId, int]]:
    """The accounts to warn of, each with the start of the period, which may lie in the future."""
    subscribers = _subscribers(state, NoticeType.BUDGET_LOW) if state.quotas else set()
    for account, periods in state.accounts.used.items() if subscribers else ():
        name, subject = account
        if subject in subscribers or (subject.startswith("project:") and EVERY_PROJECT in subscribers):
            for period, use in periods.items():
                if (
                    now < period_at(period, state.quotas[name].period)[1]
                    and _unwarned(state, account, period, use)
                    and _unwarned(state, account, period, _confirmed_use(state, account, period))
                ):
                    yield account, period


def _unwarned(state: LedgerState, account: AccountId, period: int, use: Use) -> list[str]:
    """The limits that are nearly reached. A budget is warned of once, and again only after it is raised."""
    limits, warned = state.quotas[account[0]].max_use, state.budget_warnings.get(_key(account, period))
    if warned and all(limit <= warned.max_use.get(name, limit) for name, limit in limits.items()):
        return []
    return [
        name for name, limit in limits.items() if use.get(name, 0) * 100 >= limit * NEARLY_SPENT_PERCENT > 0
    ]


def _confirmed_use(state: LedgerState, account: AccountId, period: int) -> Use:
    """The use without open holds. If they counted, trying out a large booking would spend the one warning."""
    name, subject = account
    used = {period: dict(state.accounts.used.get(account, {}).get(period, {}))}
    for hold in (each for each in state.schedulings.values() if each.is_hold):
        for record in filter(None, (hold, state.owned.get(group_of(state.peer_id, hold.id)))):
            holder = holder_of(state.peer_id, record)
            if holder and (quota := state.accounts.quotas(holder).get(name)) and quota.subject == subject:
                count(used, quota, usage_of(record), -1)
    return used[period]


def _warn(tx: Transaction, account: AccountId, period: int) -> None:
    name, subject = account
    if not (quota := tx.quotas.get(name)):
        return
    use, until = _confirmed_use(tx, account, period), period_at(period, quota.period)[1]
    if not (low := _unwarned(tx, account, period, use)):
        return
    tx.budget_warnings.put(
        _key(account, period), BudgetWarning(quota=name, max_use=quota.max_use, until=until)
    )
    kind, _, who = subject.partition(":")
    figures = (f"{spell_use(each, use[each])} of {spell_use(each, quota.max_use[each])}" for each in low)
    news = News(
        id="",
        type=NoticeType.BUDGET_LOW,
        time=to_time(tx.now),
        scheduling_id="",
        coordinator=tx.peer_id,
        project=who if kind == "project" else None,
        user=who if kind == "user" else None,
        quota=name,
        subject=subject,
        start=to_time(period),
        end=to_end(until),
        reason=f"{' and '.join(figures)} are used",
    )
    record_news(tx, news)


def _key(account: AccountId, period: int) -> str:
    return f"{account[0]}/{period}/{account[1]}"
