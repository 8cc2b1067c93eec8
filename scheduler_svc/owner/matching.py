"""What an owner checks again besides room: that bookings match their labels, and GPUs have their cores."""

from collections.abc import Iterable, Iterator

from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.protocol import Line
from scheduler_svc.model.quantities import spell_amount
from scheduler_svc.model.resource import Offer


def mismatches(offer: Offer, bookings: Iterable[Booking]) -> Iterator[tuple[str, list[Booking]]]:
    """Each `where` or `same` that these labels break, with the bookings that it concerns."""
    chosen = (booking for booking in bookings if booking.selector)
    for together in grouped(chosen, lambda b: (b.group, b.generation, b.occurrence, b.selector)).values():
        selector = together[0].selector
        assert selector is not None
        labelled = [(booking, offer.labels.get(booking.instance, {})) for booking in together]
        for condition in selector.where:
            if failing := [b for b, labels in labelled if not condition.accepts(labels.get(condition.label))]:
                yield f"{condition!s:.200}", failing
        if selector.same:
            zones = {labels.get(selector.same) for _, labels in labelled}
            if len(zones) > 1 or None in zones:
                yield f"the same {selector.same}", together


def label_fault(tx: Transaction, owned: OwnedBookings, drafts: list[Booking], since: int) -> str | None:
    """Why the present labels rule out these drafts. A confirmed booking may stay where it is."""
    chosen = [draft for draft in drafts if draft.selector and draft.end > since]
    if not chosen:
        return None
    standing = {(b.resource_id, b.instance, b.occurrence) for b in owned.having(BookingState.CONFIRMED)}
    for resource_id, wanted in grouped(chosen, lambda draft: draft.resource_id).items():
        for broken, bookings in mismatches(tx.resources[resource_id].offer, wanted):
            for booking in bookings:
                if (resource_id, booking.instance, booking.occurrence) not in standing:
                    return f"{booking.instance} of {tx.peer_id}/{resource_id} does not have {broken}"
    return None


def per_gpu_fault(tx: Transaction, lines: list[Line]) -> str | None:
    """Why these lines cannot be sold, if one asks for GPUs and omits a dimension of `default_per_gpu`."""
    for line in lines:
        if not line.demand.get("gpu") or not (resource := tx.resources.get(line.resource_id)):
            continue
        defaults = resource.offer.default_per_gpu
        missing = [name for name, amount in defaults.items() if amount and name not in line.demand]
        if missing and line.demand != resource.offer.capacities.get(line.instance):
            amounts = " and ".join(spell_amount(name, defaults[name]) for name in missing[:4])
            return f"{tx.peer_id}/{line.resource_id} sells each GPU with {amounts} (`default_per_gpu`)"
    return None
