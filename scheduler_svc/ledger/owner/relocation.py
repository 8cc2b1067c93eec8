"""Moving confirmed bookings to another instance of their resource, at the same times."""

from msgspec import structs

from scheduler_svc.ledger.owner.shares import announce, to_be_reported
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.events import EventType
from scheduler_svc.planning.fit import Need, fits


def relocate(tx: Transaction, key: str, resource_id: str) -> list[Booking]:
    """Move what a share has yet to use of a resource, and return it as it now is. Nothing, if it cannot.

    It cannot once it has started, while it is undecided or claimed, or if its user chose the instance.
    """
    share = tx.shares[key]
    coming = [each for each in share.bookings if each.resource_id == resource_id and each.end > tx.now]
    started = {booking.occurrence for booking in share.bookings if booking.start <= tx.now}
    source = tx.planner.instance(resource_id, coming[0].instance)
    if (
        resource_id in share.pinned
        or any(booking.state is not BookingState.CONFIRMED for booking in share.bookings)
        or any(booking.occurrence in started for booking in coming)
        or source.claimants(coming)
    ):
        return []

    whole = any(booking.demand == source.capacity for booking in coming)
    for target in tx.planner.instances(resource_id):
        alike = target.capacity == source.capacity or not whole
        if target is not source and alike and fits(target.room, Need(target.footprint(coming)), 0):
            moved = {booking.id: structs.replace(booking, instance=target.instance) for booking in coming}
            share = structs.replace(share, bookings=tuple(moved.get(b.id, b) for b in share.bookings))
            tx.shares.put(key, to_be_reported(tx, share))
            announce(tx, share, EventType.MOVED, list(moved.values()))
            return list(moved.values())
    return []
