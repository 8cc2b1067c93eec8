"""What a cluster runs by itself, and its nodes that are down: busy time, and a risk to bookings."""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b

from scheduler_svc.backends.enforcement.cluster import Busy, Survey
from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.records.site import OutsideUse, StoredResource
from scheduler_svc.ledger.state import LedgerState
from scheduler_svc.model.booking import NEVER_EVICTED, OUTSIDE, Booking
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.time import FOREVER, LATEST
from scheduler_svc.planning.profile import excess, footprint


class Outside:
    """One survey, as it bears on the resources of its cluster."""

    def __init__(self, survey: Survey, resources: Mapping[str, StoredResource], now: int) -> None:
        self._survey = survey
        self._resources = resources
        self._now = now
        not_over = (each for each in survey.busy if each.end > max(now, each.start))
        self._busy = grouped(not_over, lambda each: each.node)

    def changes(self, state: LedgerState) -> dict[str, OutsideUse | None]:
        """The records of `state.outside` that are no longer true."""
        found: dict[str, OutsideUse | None] = {}
        for resource_id, resource in self._resources.items():
            for instance in resource.offer.capacities:
                old = state.outside.get(key := f"{resource_id}/{instance}")
                starts = {each.id: each.start for each in old.bookings} if old else {}
                bookings = tuple(self._bookings(resource_id, instance, starts))
                if bookings != (old.bookings if old else ()):
                    found[key] = OutsideUse(bookings=bookings) if bookings else None
        return found

    def risks(
        self, resource_id: str, instance: str, bookings: list[Booking]
    ) -> Iterator[tuple[Booking, str]]:
        """Of all the bookings on one instance, those that it cannot hold, and why."""
        resource = self._resources[resource_id]
        node, capacity = resource.node_of(instance), resource.offer.capacities.get(instance, {})
        if state := self._why_down(node):
            yield from ((booking, f"{instance} is {state}") for booking in bookings)
            return
        # What a node has beyond its offer leaves room for other work.
        capacity = {name: max(n, self._survey.nodes[node].get(name, n)) for name, n in capacity.items()}
        uses = list(self._uses(node, capacity))
        near = [b for b in bookings if any(_overlaps(b, each.start, each.end) for each, _ in uses)]
        if not near:
            return
        load = footprint(
            [*((b.start, b.end, b.demand) for b in near), *((e.start, e.end, taken) for e, taken in uses)]
        )
        over = excess(load, footprint([(0, FOREVER, capacity)]))
        for booking in near:
            pieces = (
                piece for name, amount in booking.demand.items() if amount for piece in over.get(name, ())
            )
            for start, end, _ in pieces:
                causes = (each.what for each, _ in uses if each.start < end and start < each.end)
                if end > self._now and _overlaps(booking, start, end) and (what := next(causes, None)):
                    yield booking, f"{instance} is also taken by {what}"
                    break

    def _why_down(self, node: str) -> str | None:
        return self._survey.down.get(node) or (None if node in self._survey.nodes else "not in the cluster")

    def _uses(self, node: str, capacity: Amounts) -> Iterable[tuple[Busy, Amounts]]:
        """Each with what it takes of the dimensions that are offered."""
        has = self._survey.nodes[node]
        missing = {name: n - has[name] for name, n in capacity.items() if has.get(name, n) < n}
        shrunk = [Busy(what="a loss of capacity", node=node, amounts=missing)] if missing else []
        for each in sorted([*self._busy.get(node, ()), *shrunk], key=lambda each: each.what):
            amounts = capacity if each.amounts is None else each.amounts
            if taken := {
                name: min(n, amounts[name]) for name, n in capacity.items() if n and amounts.get(name)
            }:
                yield each, taken

    def _bookings(self, resource_id: str, instance: str, starts: Mapping[str, int]) -> Iterator[Booking]:
        """What has begun keeps the start with which it was first seen, so that it is written only once."""
        resource = self._resources[resource_id]
        node, capacity = resource.node_of(instance), resource.offer.capacities[instance]
        is_down = bool(self._why_down(node))
        for each, taken in [(Busy(what="down", node=node), {})] if is_down else self._uses(node, capacity):
            digest = blake2b(f"{resource_id}/{instance}/{each.what}".encode(), digest_size=10).hexdigest()
            name = f"{OUTSIDE}{digest}"
            yield Booking(
                id=name,
                group=name,
                resource_id=resource_id,
                instance=instance,
                start=each.start if each.start > self._now else min(starts.get(name, FOREVER), self._now),
                end=each.end if each.end <= LATEST else FOREVER,
                demand=taken,
                priority=NEVER_EVICTED,
                maintenance=is_down,
            )


def _overlaps(booking: Booking, start: int, end: int) -> bool:
    return booking.start < end and start < booking.end
