"""One peer's instances and bookings."""

from collections import defaultdict

from sortedcontainers import SortedList

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.feed import Delta
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.fleet import Fleet
from scheduler_svc.planning.instance import InstancePlanner, Instances

Place = tuple[str, str]  # resource id and instance id

_WITHDRAWN = Offer(capacities={})


class Planner:
    def __init__(self) -> None:
        self.offers: dict[str, Offer] = {}
        self.bookings: dict[str, Booking] = {}
        self.offered: dict[str, dict[str, InstancePlanner]] = {}  # by resource id, in the order of its offer
        self.fleets: dict[str, Fleet] = {}
        self.version = 0  # rises with every change
        self.freed = 0  # rises whenever capacity may have come free
        self._instances: dict[Place, InstancePlanner] = {}
        self._listed: dict[str, Instances] = {}  # what `instances` gave, until that resource changes
        self._deadlines: SortedList[tuple[int, str]] = SortedList()
        self._next_deadline = FOREVER  # no draft lapses before this

    def instance(self, resource_id: str, instance: str) -> InstancePlanner:
        """An instance that is offered, or that still has bookings."""
        return self._instances[resource_id, instance]

    def instances(self, resource_id: str) -> Instances:
        if (found := self._listed.get(resource_id)) is None:
            found = self._listed[resource_id] = Instances(self.offered[resource_id].values())
        return found

    def lapsed(self, now: float) -> list[Booking]:
        """The drafts whose deadline has come."""
        if now < self._next_deadline:
            return []
        self._next_deadline = self._deadlines[0][0] if self._deadlines else FOREVER
        return [self.bookings[draft] for _, draft in self._deadlines.irange(maximum=(int(now) + 1, ""))]

    def apply(self, delta: Delta) -> None:
        changes: dict[Place, tuple[list[Booking], list[Booking]]] = defaultdict(lambda: ([], []))
        self.version += bool(delta.offers or delta.bookings)
        self.freed += bool(delta.offers)
        for resource_id, offer in delta.offers.items():
            changes.update({(resource_id, name): ([], []) for name in self.offered.pop(resource_id, ())})
            self.offers.pop(resource_id, None)
            self.fleets.pop(resource_id, None)
            self._listed.pop(resource_id, None)
            if offer:
                self.offers[resource_id], self.fleets[resource_id] = offer, Fleet(offer)
                self.offered[resource_id] = {name: self._at((resource_id, name)) for name in offer.capacities}
                changes.update({(resource_id, name): ([], []) for name in offer.capacities})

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
                    self._next_deadline = min(self._next_deadline, new.expires_at)

        for place, (removed, added) in changes.items():
            self._listed.pop(place[0], None)
            instance, offer = self._at(place), self.offers.get(place[0], _WITHDRAWN)
            instance.reshape(offer.capacities.get(place[1], {}), offer.buffer_s)
            instance.update(removed, added)
            if place[1] not in offer.capacities and not instance.bookings:
                del self._instances[place]

    def _at(self, place: Place) -> InstancePlanner:
        return self._instances.get(place) or self._instances.setdefault(place, InstancePlanner(place[1]))


def _extent(booking: Booking) -> tuple[object, ...]:
    return booking.resource_id, booking.instance, booking.start, booking.end, booking.demand
