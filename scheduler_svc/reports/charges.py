"""What this peer has earned, and what its projects have spent. Both come from the owners' statements."""

from collections import Counter
from collections.abc import AsyncIterator
from typing import NamedTuple

from scheduler_svc.ledger import history
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.price import Charge, spell_money
from scheduler_svc.model.usage import ChargeRow, ChargesQuery, Side
from scheduler_svc.planning.pricing import charged_until
from scheduler_svc.store.interface import Search


class _Keys(NamedTuple):
    project: str
    user: str
    peer: str  # the other side
    resource: str


async def charges(ledger: Ledger, caller: Caller, query: ChargesQuery) -> list[ChargeRow]:
    (since, until), names = query.span(ledger.now()), query.keys()
    await ledger.latest()
    sums: Counter[tuple[str, ...]] = Counter()
    side = _earned if query.side is Side.EARNED else _spent
    async for keys, charge in side(ledger, caller, since, until):
        if charge.start < until and since < charge.end:
            share = charged_until(charge, until) - charged_until(charge, since)
            sums[*(getattr(keys, name) for name in names), charge.rate.currency] += share * charge.count
    return [
        ChargeRow(**dict(zip(names, key, strict=False)), currency=key[-1], amount=spell_money(amount))
        for key, amount in sorted(sums.items())
    ]


async def _earned(
    ledger: Ledger, caller: Caller, since: int, until: int
) -> AsyncIterator[tuple[_Keys, Charge]]:
    """This peer's charges as an owner. A retiring record is both live and archived, and counts once."""
    table = ledger.state.owned
    records = {(each.group, each.opened): each for each in table.values() if each.opened}
    search = Search(kind=table.name, project=caller.confined_to, since=since, until=until)
    async for _, each in history.browse(ledger, table, search):
        if each.opened:
            records.setdefault((each.group, each.opened), each)
    for owned in records.values():
        if caller.sees(owned.project) and (statement := owned.statement()):
            who = owned.project or f"peer:{owned.coordinator}", owned.user or "", owned.coordinator
            for charge in statement.charges:
                yield _Keys(*who, f"{ledger.peer_id}/{charge.resource_id}"), charge


async def _spent(
    ledger: Ledger, caller: Caller, since: int, until: int
) -> AsyncIterator[tuple[_Keys, Charge]]:
    table = ledger.state.schedulings
    records = {key: each for key, each in table.items() if each.statements}
    search = Search(kind=table.name, project=caller.confined_to, since=since, until=until)
    async for key, each in history.browse(ledger, table, search):
        if each.statements:
            records.setdefault(key, each)
    for record in records.values():
        for resource, charge in record.charges() if caller.sees(record.project) else ():
            yield _Keys(record.project, record.user or "", resource.partition("/")[0], resource), charge
