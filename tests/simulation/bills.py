"""What peers say of money once they are at rest. Each function gives (promise, detail) for what is wrong."""

from collections import Counter

from scheduler_svc.model.time import to_time
from scheduler_svc.model.usage import ChargesQuery, Side
from scheduler_svc.reports.charges import charges
from tests.simulation.at_rest import ADMIN
from tests.simulation.money import PRICE_STANDS, SAME_BILL, cost, millionths, owed
from tests.simulation.world import ORIGIN, PEERS

DAY = 86_400


def undelivered(world):
    for peer, books in world.auditor.books.items():
        if any(each.unreported for each in books.owned.values()) or any(
            each.untold and each.confirmed_at for each in books.schedulings.values()
        ):
            yield SAME_BILL, f"{peer} has yet to be heard by its partners"


async def unequal_bills(world, around, excused=()):
    """For all of the time, and for a stretch that begins within two minutes of `around`.

    For the (buyer, resource) that are `excused`, the buyer's report may differ.
    """
    found, begins = [], around + world.random.randrange(120)
    for since, until in (ORIGIN - DAY, ORIGIN + 1000 * DAY), (begins, begins + world.random.randint(1, 100)):
        earned, spent = [await _report(world, side, since, until) for side in (Side.EARNED, Side.SPENT)]
        due = _due(world, since, until)
        for key in sorted({*earned, *spent, *due}):
            if earned[key] != due[key] or (spent[key] != due[key] and key[:2] not in excused):
                sums = f"{earned[key]} earned, {spent[key]} spent and {due[key]} due"
                found.append((SAME_BILL, f"{key} has {sums} from {since} to {until}"))
    return found


async def wrong_prices(world):
    found = []
    for peer_id, books in world.auditor.books.items():
        for key, record in list(books.all_schedulings.items()):
            if record.confirmed_at is not None:
                view = await world.call(peer_id, lambda peer, key=key: peer.schedulings.get(ADMIN, key))
                found += [
                    (PRICE_STANDS, each) for each in world.auditor.prices.check_bill(record, view.price)
                ]
    return found


async def _report(world, side, since, until):
    """By (buyer, resource, currency), from the reports of all peers."""
    query = ChargesQuery(since=to_time(since), until=to_time(until), side=side, group_by="peer,resource")
    sums = Counter()
    for peer_id in PEERS:
        for row in await world.call(peer_id, lambda peer: charges(peer.ledger, ADMIN, query)):
            buyer = row.peer if side is Side.EARNED else peer_id
            sums[buyer, row.resource, row.currency] += millionths({row.currency: row.amount})[row.currency]
    return sums


def _due(world, since, until):
    sums = Counter()
    for owner, books in world.auditor.books.items():
        for share in books.all_shares():
            for each in (booking for booking in owed(share) if booking.rate):
                key = share.coordinator, f"{owner}/{each.resource_id}", each.rate.currency
                sums[key] += cost(each, since, until)
    return sums
