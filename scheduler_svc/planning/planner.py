"""One peer's instances, capacities and bookings, indexed by time."""

from collections import defaultdict

from sortedcontainers import SortedList

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.feed import Delta
from scheduler_svc.model.resource import Offer
from scheduler_svc.planning.instance import InstancePlanner

Place = tuple[str, str]  # resource id and instance id


class Planner:
    def __init__(self) -> None:
        self.offers: dict[str, Offer] = {}
        self.bookings: dict[str, Booking] = {}
        self.freed = 0  # rises whenever capacity may have come free
        self._instances: dict[Place, InstancePlanner] = {}
        self._deadlines: SortedList[tuple[int, str]] = SortedList()

    def instance(self, resource_id: str, instance: str) -> InstancePlanner:
        """An instance that is offered, or that still has bookings."""
        return self._instances[resource_id, instance]

    def instances(self, resource_id: str) -> list[InstancePlanner]:
        return [self._instances[resource_id, instance] for instance in self.offers[resource_id].capacities]

    def lapsed(self, now: float) -> list[Booking]:
        """The drafts whose deadline has come."""
        if not self._deadlines or self._deadlines[0][0] > now:
            return []
        return [self.bookings[draft] for _, draft in self._deadlines.irange(maximum=(int(now) + 1, ""))]

    def apply(self, delta: Delta) -> None:
        changes: dict[Place, tuple[list[Booking], list[Booking]]] = defaultdict(lambda: ([], []))
        self.freed += bool(delta.offers)
        for resource_id, offer in delta.offers.items():
            if former := self.offers.pop(resource_id, None):
                changes.update({(resource_id, instance): ([], []) for instance in former.capacities})
            if offer:
                self.offers[resource_id] = offer
                changes.update({(resource_id, instance): ([], []) for instance in offer.capacities})

        for booking_id, new in delta.bookings.items():
            if old := self.bookings.pop(booking_id, None):
                changes[old.resource_id, old.instance][0].append(old)
                self.freed += not new or _extent(old) != _extent(new)
                if old.expires_at is not None:
                    self._deadlines.remove((old.expires_at, booking_id))
            if new:
                self.bookings[booking_id] = new
                changes[new.resource_id, new.instance][1].append(new)
                if new.expires_at is not None:
                    self._deadlines.add((new.expires_at, booking_id))

        for place, (removed, added) in changes.items():
            self._update(place, removed, added)

    def _update(self, place: Place, removed: list[Booking], added: list[Booking]) -> None:
        resource_id, instance_id = place
        instance = self._instances.get(place) or self._instances.setdefault(
            place, InstancePlanner(instance_id)
        )
        offer = self.offers.get(resource_id) or Offer(capacities={})
        instance.reshape(offer.capacities.get(instance_id, {}), offer.buffer_s)
        instance.update(removed, added)
        if instance_id not in offer.capacities and not instance.bookings:
            del self._instances[place]


def _extent(booking: Booking) -> tuple[object, ...]:
    return booking.resource_id, booking.instance, booking.start, booking.end, booking.demand
