"""Whether new bookings would fit, by trying each instance and each start on the auditor's books."""

from msgspec import Struct, structs

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.time import FOREVER
from tests.simulation.arithmetic import above, by

GRID_S = 10  # of which every time and length is a multiple


class Use(Struct, frozen=True):
    resource: str
    start: int
    end: int
    gpu: int  # on each node
    nodes: int = 1

    def later(self, by_s):
        return structs.replace(self, start=self.start + by_s, end=self.end + by_s)


class BruteForce(Struct, frozen=True, kw_only=True):
    """For one asker. The bookings of its own `group` do not count against it."""

    books: dict
    now: int
    coordinator: str
    project: str
    group: str | None = None
    where: dict = {}
    same: str | None = None

    def fits(self, uses, *, on=None, priority=0, without=()):
        """`on` limits the instances. What is below `priority`, or listed in `without`, makes way."""
        for resource, own in by(lambda use: use.resource, uses).items():
            owner, resource_id = resource.split("/")
            books = self.books[owner]
            offered = books.resources[resource_id].offer.capacities if resource_id in books.resources else {}
            instances = [name for name in offered if not on or name in on[resource]]
            free = [
                name for name in instances if self._fits_on(books, resource_id, name, own, priority, without)
            ]
            if not free or self._most_together(books.resources[resource_id].offer, free) < own[0].nodes:
                return False
        return True

    def within_quotas(self, uses, owners):
        for owner in owners:
            books = self.books[owner]
            for quota in books.quotas.values():
                if quota.subject not in books.subjects(self.coordinator, self.project):
                    continue
                names = [quota.resource_id] if quota.resource_id else books.resources
                bound = [use for use in uses if use.resource in [f"{owner}/{name}" for name in names]]
                others = [booking for booking in books.under(quota) if booking.group != self.group]
                each_node = [use for use in bound for _ in range(use.nodes)]
                if self._exceeds(quota.max_concurrent, others, each_node, 0):
                    return False
        return True

    def first_start(self, works, since):
        """The first start from `since` on that works, or None. Past all that ends, nothing changes."""
        ends = [
            booking.end
            for books in self.books.values()
            for record in (*books.owned.values(), *books.maintenance.values())
            for booking in record.booked()
            if booking.end < FOREVER
        ]
        return next(filter(works, range(since, max([since, *ends]) + 6 * GRID_S, GRID_S)), None)

    def _most_together(self, offer, instances):
        labels = [offer.labels[name] for name in instances]
        matching = [each for each in labels if self.where.items() <= each.items()]
        return max(map(len, by(lambda each: each.get(self.same), matching).values()), default=0)

    def _fits_on(self, books, resource_id, instance, uses, priority, without):
        offer = books.resources[resource_id].offer
        for start, end in books.closed(resource_id, instance):
            if any(max(start, use.start, self.now) < min(end, use.end + offer.buffer_s) for use in uses):
                return False
        others = [
            booking
            for booking in books.booked()
            if (booking.resource_id, booking.instance) == (resource_id, instance)
            and booking.group != self.group
        ]
        gone = {*without, *self._evictable(others, priority)}
        staying = [booking for booking in others if booking.id not in gone]
        return not self._exceeds(offer.capacities[instance], staying, uses, offer.buffer_s)

    def _evictable(self, bookings, priority):
        """Neither a claimant nor its victim can be claimed, and nor can what is over."""
        claimed = {victim for booking in bookings for victim in booking.replaces}
        claimants = {booking.group for booking in bookings if booking.replaces}
        for lot in by(lambda booking: (booking.group, booking.occurrence), bookings).values():
            ids, free = [booking.id for booking in lot], lot[0].group not in claimants
            if free and lot[0].priority < priority and claimed.isdisjoint(ids):
                yield from ids if any(booking.end > self.now for booking in lot) else ()

    def _exceeds(self, limit, others, uses, buffer_s):
        new = [
            Booking(
                id="", resource_id="", instance="", start=u.start, end=u.end, demand={"gpu": u.gpu}, group=""
            )
            for u in uses
        ]
        return any(
            above(limit, others + new, max(use.start, self.now), buffer_s, use.end + buffer_s)
            for use in uses
            if use.end + buffer_s > self.now
        )
