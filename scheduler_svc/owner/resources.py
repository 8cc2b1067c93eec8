"""Changing what a peer offers, but never to below what is booked."""

from msgspec import structs

from scheduler_svc.ledger.records.site import FormerCapacity, StoredResource
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.resource import Offer, Resource, to_offer
from scheduler_svc.model.time import FOREVER
from scheduler_svc.owner.bookings import expire_drafts, in_the_way, to_be_reported
from scheduler_svc.owner.maintenance import follow_resource
from scheduler_svc.planning.fit import lacking

FORMER_CAPACITIES = 100  # kept of a resource, for the accounts


def put_resource(tx: Transaction, resource_id: str, resource: Resource) -> bool:
    """Returns whether it is new."""
    expire_drafts(tx)
    created = resource_id not in tx.resources
    access = {instance.id: instance.access for instance in resource.instances if instance.access}
    nodes = {instance.id: instance.node for instance in resource.instances if instance.node}
    if not created and access != tx.resources[resource_id].access:
        _report_access(tx, resource_id)
    stored = _successor(tx, resource_id, to_offer(resource))
    tx.resources.put(resource_id, structs.replace(stored, access=access, nodes=nodes))
    tx.withdrawn.delete(resource_id)
    follow_resource(tx, resource_id)
    _require_room(tx, resource_id)
    return created


def delete_resource(tx: Transaction, resource_id: str) -> None:
    expire_drafts(tx)
    tx.resource(resource_id)
    tx.withdrawn.put(resource_id, _successor(tx, resource_id, Offer(capacities={})))
    tx.resources.delete(resource_id)
    follow_resource(tx, resource_id)
    _require_room(tx, resource_id)


def _report_access(tx: Transaction, resource_id: str) -> None:
    for key, owned in list(tx.owned.items()):
        if any(b.resource_id == resource_id and b.end > tx.now for b in owned.having(BookingState.CONFIRMED)):
            tx.owned.put(key, to_be_reported(tx, owned))


def _successor(tx: Transaction, resource_id: str, offer: Offer) -> StoredResource:
    old = tx.resources.get(resource_id) or tx.withdrawn.get(resource_id)
    since, former = (old.since, old.former) if old else (tx.now, ())
    if old and old.offer.capacities != offer.capacities and since < tx.now:
        if old.offer.capacities:
            former += (FormerCapacity(start=since, end=tx.now, capacities=old.offer.capacities),)
        since = tx.now
    return StoredResource(offer=offer, since=since, former=former[-FORMER_CAPACITIES:])


def _require_room(tx: Transaction, resource_id: str) -> None:
    stranded = [
        booking
        for booking in tx.planner.bookings.values()
        if booking.resource_id == resource_id and not booking.maintenance and _stranded(tx, booking)
    ]
    if stranded:
        raise in_the_way(tx, f"{tx.peer_id}/{resource_id} would be below what is booked", stranded)


def _stranded(tx: Transaction, booking: Booking) -> bool:
    if booking.end <= tx.now:
        return False
    instance = tx.planner.instance(booking.resource_id, booking.instance)
    if not instance.capacity or lacking(instance.capacity, booking.demand):
        return True
    start, end = max(booking.start, tx.now), min(booking.end + instance.buffer_s, FOREVER)
    return any(
        instance.free.skylines[name].first_below(0, start, end) < end
        for name in booking.demand
        if name in instance.capacity
    )
