"""Booked and available amount-hours of this peer's capacity. Sums are exact until a row is written."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator

from scheduler_svc.ledger import history
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.site import StoredResource
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.quantities import Amounts, to_number
from scheduler_svc.model.time import FOREVER
from scheduler_svc.model.usage import GroupBy, UsageQuery, UsageRow
from scheduler_svc.store.interface import Search

Interval = tuple[int, int]
Totals = Counter[tuple[str, str]]  # amount-seconds, by group and dimension

DECIMALS = 6


async def usage(ledger: Ledger, caller: Caller, query: UsageQuery) -> list[UsageRow]:
    period, by_resource = query.span(ledger.now()), query.group_by is GroupBy.RESOURCE
    await ledger.latest()
    booked: Totals = Counter()
    async for owned, booking in _bookings(ledger, caller, period):
        group = _group(query.group_by, ledger.peer_id, owned, booking)
        _add(booked, group, booking.demand, _length(_common((booking.start, booking.end), period)))

    available: Totals = Counter()
    closed = await _maintenance(ledger, period)
    for resource_id, resource in [*ledger.state.resources.items(), *ledger.state.withdrawn.items()]:
        group = f"{ledger.peer_id}/{resource_id}" if by_resource else ""
        for span, capacities in _capacities(resource):
            for instance, capacity in capacities.items():
                seconds = _open_seconds(_common(span, period), closed.get((resource_id, instance), []))
                _add(available, group, capacity, seconds)

    if by_resource:
        keys = set(booked | available)
    else:
        # If nobody booked, the available hours are listed under the caller's own project or peer.
        own = caller.project if query.group_by is GroupBy.PROJECT else ledger.peer_id
        groups = {group for group, _ in booked} or {own}
        keys = {*booked, *((group, dimension) for group in groups for _, dimension in available)}
    return [
        _row(group, dimension, booked[group, dimension], available[group if by_resource else "", dimension])
        for group, dimension in sorted(keys)
    ]


async def _bookings(
    ledger: Ledger, caller: Caller, period: Interval
) -> AsyncIterator[tuple[OwnedBookings, Booking]]:
    """Each confirmed booking once, even if its record is both live and archived while it is retired."""
    seen: set[str] = set()
    async for owned in _owned(ledger, caller, period):
        for booking in owned.as_it_ran():
            if booking.state is BookingState.CONFIRMED and booking.id not in seen:
                seen.add(booking.id)
                yield owned, booking


async def _owned(ledger: Ledger, caller: Caller, period: Interval) -> AsyncIterator[OwnedBookings]:
    for owned in [owned for owned in ledger.state.owned.values() if caller.sees(owned.project)]:
        yield owned
    search = Search(
        kind=ledger.state.owned.name, project=caller.confined_to, since=period[0], until=period[1]
    )
    async for _, owned in history.browse(ledger, ledger.state.owned, search):
        yield owned


async def _maintenance(ledger: Ledger, period: Interval) -> dict[tuple[str, str], list[Interval]]:
    """When each instance of each resource was closed. The spans may overlap or repeat."""
    table = ledger.state.maintenance
    records = list(table.values())
    search = Search(kind=table.name, since=period[0], until=period[1])
    records += [record async for _, record in history.browse(ledger, table, search)]
    closed = defaultdict(list)
    for record in records:
        for booking in record.bookings:
            closed[booking.resource_id, booking.instance].append((booking.start, booking.end))
    return closed


def _capacities(resource: StoredResource) -> Iterator[tuple[Interval, dict[str, Amounts]]]:
    yield (resource.since, FOREVER), resource.offer.capacities
    for former in resource.former:
        yield (former.start, former.end), former.capacities


def _open_seconds(span: Interval, closed: list[Interval]) -> int:
    (since, until), seconds = span, 0
    for closes, opens in sorted(closed):
        seconds += _length((since, min(closes, until)))
        since = max(since, opens)
    return seconds + _length((since, until))


def _group(by: GroupBy, peer_id: str, owned: OwnedBookings, booking: Booking) -> str:
    match by:
        case GroupBy.RESOURCE:
            return f"{peer_id}/{booking.resource_id}"
        case GroupBy.PEER:
            return owned.coordinator
        case GroupBy.PROJECT:
            return owned.project or f"peer:{owned.coordinator}"


def _common(one: Interval, other: Interval) -> Interval:
    return max(one[0], other[0]), min(one[1], other[1])


def _length(span: Interval) -> int:
    return max(0, span[1] - span[0])


def _add(totals: Totals, group: str, amounts: Amounts, seconds: int) -> None:
    for dimension, amount in amounts.items():
        if amount and seconds:
            totals[group, dimension] += amount * seconds


def _row(group: str, dimension: str, booked: int, available: int) -> UsageRow:
    return UsageRow(
        group=group,
        dimension=dimension,
        booked_hours=round(to_number(dimension, booked) / 3600, DECIMALS),
        available_hours=round(to_number(dimension, available) / 3600, DECIMALS),
        utilisation=round(booked / available, DECIMALS) if available else None,
    )
