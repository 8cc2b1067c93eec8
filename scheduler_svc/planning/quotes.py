"""The tariffs of planned bookings, and what the admission rules of their owners and of this peer say."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.names import ANY, peer_of, with_peer
from scheduler_svc.model.price import Choice, Price, Rate, spell_money
from scheduler_svc.model.protocol import Line
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.plan import PlannedBooking, lines_for
from scheduler_svc.planning.pricing import NO_CHOICE, cheapest, price_of
from scheduler_svc.planning.query import Query, Refusal, Rules, Snapshot


def quoted(snapshot: Snapshot, query: Query, bookings: list[PlannedBooking]) -> list[PlannedBooking]:
    """Each with its tariff. Those of a change keep the tariffs that the scheduling has."""
    if not (snapshot.rules or any(query.rates.values())) or all(each.rate for each in bookings):
        return bookings
    rates: dict[str, Rate | None] = dict(query.rates)
    unpriced = (each for each in bookings if not each.rate and each.resource not in rates)
    for resource, own in grouped(unpriced, lambda each: each.resource).items():
        owner, _, resource_id = resource.partition("/")
        if (rules := snapshot.rules.get(owner)) and (offered := rules.tariffs.get(resource_id)):
            rates[resource] = cheapest(offered, choice_for(query, resource), own, query.max_price or ())
    if not rates:
        return bookings
    return [each if each.rate else structs.replace(each, rate=rates.get(each.resource)) for each in bookings]


def unknown_prices(snapshot: Snapshot, bookings: Sequence[PlannedBooking] = ()) -> list[str]:
    """A warning for each owner whose tariffs are not known. With `bookings`, only for the owners of those."""
    owners = {peer_of(each.resource) for each in bookings} if snapshot.unpriced else ()
    return [
        f"The price on {owner} is unknown, as it has not told its tariffs. A hold shows the price"
        for owner in dict.fromkeys(snapshot.unpriced)
        if owner in owners or not bookings
    ]


def choice_for(query: Query, resource: str) -> Choice:
    """What was selected for it, under its own name or one with a `*`."""
    if not (choices := query.choices):
        return NO_CHOICE
    peer, _, resource_id = resource.partition("/")
    names = resource, f"{ANY}/{resource_id}", with_peer(f"{ANY}/{ANY}", peer), f"{ANY}/{ANY}"
    return next((choices[name] for name in names if name in choices), NO_CHOICE)


def judges(snapshot: Snapshot, bookings: list[PlannedBooking]) -> Iterator[tuple[str, Rules, list[Line]]]:
    """Each owner's rules with its part of the bookings, and then the caller's own peer's with all of them."""
    for owner, rules in snapshot.rules.items():
        if lines := lines_for(owner, bookings):
            yield owner, rules, lines
    if snapshot.own_rules and bookings:
        yield ANY, snapshot.own_rules, lines_for(ANY, bookings)


def refusal(
    snapshot: Snapshot, query: Query, bookings: list[PlannedBooking], victims: dict[str, list[Booking]]
) -> Refusal | None:
    """Of all the rules, the refusal that lasts longest."""
    bookings = quoted(snapshot, query, bookings)
    everything = bookings + query.siblings if bookings else []
    if query.max_price is not None and (too_dear := above(price_of(everything), query.max_price)):
        return too_dear
    found = []
    for owner, rules, lines in judges(snapshot, everything):
        evicted = [victim.id for name, each in victims.items() if peer_of(name) == owner for victim in each]
        if refused := rules.refusal(lines, evicted):
            found.append(refused)
    return max(found, key=lambda each: each.delay_s or FOREVER) if found else None


def above(price: Price, most: Price) -> Refusal | None:
    """The refusal of a price above `most`. A currency that `most` does not name may not be spent at all."""
    for currency, amount in price.items():
        if amount > most.get(currency, 0):
            limit = f"is {spell_money(most[currency])}" if currency in most else "names no"
            return Refusal(
                f"The price is {spell_money(amount)} {currency}, and `max_price` {limit} {currency}"
            )
    return None
