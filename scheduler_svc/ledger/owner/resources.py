"""Changing what a peer offers, but never to below what is booked."""

from scheduler_svc.ledger.owner.shares import expire_drafts
from scheduler_svc.ledger.records.share import share_key
from scheduler_svc.ledger.records.site import StoredResource
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.errors import NotFound, Refused
from scheduler_svc.model.resource import Resource, to_offer
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.fit import lacking


def put_resource(tx: Transaction, resource_id: str, resource: Resource) -> bool:
    """Returns whether it is new."""
    expire_drafts(tx)
    created = resource_id not in tx.resources
    access = {instance.id: instance.access for instance in resource.instances if instance.access}
    tx.resources.put(resource_id, StoredResource(offer=to_offer(resource), access=access))
    _require_room(tx, resource_id)
    return created


def delete_resource(tx: Transaction, resource_id: str) -> None:
    expire_drafts(tx)
    if resource_id not in tx.resources:
        raise NotFound(f"There is no resource {resource_id} on {tx.peer_id}")
    tx.resources.delete(resource_id)
    _require_room(tx, resource_id)


def in_the_way(tx: Transaction, detail: str, bookings: list[Booking]) -> Refused:
    shown = sorted(bookings, key=lambda booking: (booking.start, booking.id))[: limits.PAGE]
    views = [tx.shares[share_key(booking)].view(tx.peer_id, booking) for booking in shown]
    return Refused(f"{detail}: {len(bookings)} in the way, listed in `bookings`", bookings=views)


def _require_room(tx: Transaction, resource_id: str) -> None:
    stranded = [
        booking
        for booking in tx.planner.bookings.values()
        if booking.resource_id == resource_id and not booking.maintenance and _stranded(tx, booking)
    ]
    if stranded:
        raise in_the_way(tx, f"{tx.peer_id}/{resource_id} would be below what is booked", stranded)


def _stranded(tx: Transaction, booking: Booking) -> bool:
    instance = tx.planner.instance(booking.resource_id, booking.instance)
    start, end = max(booking.start, tx.now), min(booking.end + instance.buffer_s, FOREVER)
    if booking.end > tx.now and (not instance.capacity or lacking(instance.capacity, booking.demand)):
        return True
    return start < end and any(
        free.first_below(0, start, end) < end
        for name, free in instance.room.free.items()
        if name in booking.demand
    )
