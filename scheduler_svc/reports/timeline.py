"""The timeline: peak use of each instance in buckets of time.

All use comes from skylines, so its cost depends on the steps in view and not on the number of bookings.
"""

import asyncio
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.booking import booking_id, group_of
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.check import Span
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.limits import AMOUNT
from scheduler_svc.model.names import ANY, ResourceName
from scheduler_svc.model.page import Page
from scheduler_svc.model.quantities import to_number, to_numbers
from scheduler_svc.model.ranges import expand
from scheduler_svc.model.time import FOREVER, to_end, to_time
from scheduler_svc.model.timeline import Lane, Level, NamedBooking, TimelineQuery, ViewQuery
from scheduler_svc.planning.fit import FreeCapacity
from scheduler_svc.planning.fleet import Fleet
from scheduler_svc.planning.instance import Instances
from scheduler_svc.planning.timetable import Ints
from scheduler_svc.reports.booked import Booked, InstanceBookings, Whose

DAY_S = 86_400
MAIN_DIMENSIONS = ("gpu", "cpu", "storage", "memory")
MOST_NAMED = 100  # a lane with more of the caller's bookings in view does not list them
MOST_SEARCHED = 2_000  # nor does a lane with more of them than this in all


class Offered(NamedTuple):
    """A resource as it was when a request began. `frees` never change, whereas `instances` are live."""

    name: str
    fresh: bool
    fleet: Fleet
    instances: Instances
    frees: list[FreeCapacity]


class Timeline:
    def __init__(self, ledger: Ledger, cache: PlannerCache) -> None:
        self.booked = Booked(ledger)
        self._ledger = ledger
        self._cache = cache

    async def lanes(self, caller: Caller, query: TimelineQuery) -> Page[Lane]:
        edges, wanted, most = self.edges(query), named_instances(query), query.per_resource
        await self.booked.catch_up()
        own = self.booked.numbers(Whose(caller, caller.project))
        places = (
            (f"{resource.name}/{index:04}", (resource, index))
            for resource in self.resources(query)
            for index in _listed(resource.fleet.names, wanted, most)
        )
        page, lanes = query.page(places, lambda place: place), []
        for resource, index in page.items:
            unlisted = max(0, len(resource.frees) - most) if most else 0
            lanes.append(self.lane(resource, index, query.dimension, edges, own, unlisted))
            await asyncio.sleep(0)
        return Page(lanes, page.next)

    def edges(self, query: ViewQuery) -> Ints:
        since, until = query.span()
        since = since if query.since else self._ledger.now()
        until = since + DAY_S if until == FOREVER else until
        if until <= since:
            raise Invalid("`to` is not after `from`")
        bucket_s = -(-(until - since) // query.buckets)
        return np.arange(since, until + bucket_s, bucket_s, dtype=np.int64)

    def resources(self, query: ViewQuery) -> Iterator[Offered]:
        named = {convert(name.strip(), ResourceName) for name in query.resources.split(",") if name}
        for peer in [each for each in self._cache.peers if query.peer in (None, each)]:
            planner, fresh = self._cache.planner(peer), self._cache.fresh(peer) is not None
            for key, fleet in planner.fleets.items():
                if not named or named & {f"{site}/{each}" for site in (peer, ANY) for each in (key, ANY)}:
                    instances = planner.instances(key)
                    yield Offered(f"{peer}/{key}", fresh, fleet, instances, instances.frees)

    def lane(
        self,
        resource: Offered,
        index: int,
        wanted: str | None,
        edges: Ints,
        own: list[int],
        unlisted: int = 0,
    ) -> Lane:
        """`own` has the numbers of the holders whose bookings count as the caller's."""
        free = resource.frees[index]
        dimension = shown_dimension(wanted, free.capacity)
        bookings = self.booked.on(resource.name, free.instance)
        table = bookings.table(dimension)
        table = table[:, np.isin(table[3], own)]
        confirmed = table[:, table[4] == 1]
        own_peaks = [peaks(each, edges).clip(max=AMOUNT).astype(np.int64) for each in (table, confirmed)]
        is_named = (
            confirmed.shape[1] <= MOST_SEARCHED and overlapping(confirmed, edges).shape[1] <= MOST_NAMED
        )
        return Lane(
            resource=resource.name,
            instance=free.instance,
            kind=resource.fleet.offer.kind,
            fresh=resource.fresh,
            capacity=to_numbers(free.capacity),
            dimension=dimension,
            start=to_time(int(edges[0])),
            bucket_s=int(edges[1] - edges[0]),
            levels=_levels(free, dimension, own_peaks, edges),
            maintenance=[
                Span(start=to_time(start), end=to_end(end))
                for start, end in sorted(free.maintenance)
                if start < edges[-1] and edges[0] < end
            ],
            named=self._named(bookings, set(own), int(edges[0]), int(edges[-1])) if is_named else [],
            unlisted=unlisted,
        )

    def _named(self, booked: InstanceBookings, own: set[int], since: int, until: int) -> list[NamedBooking]:
        found = [
            (record, each)
            for record, holder, bookings in booked.by_scheduling.values()
            if holder in own and record.confirmed_at is not None
            for each in bookings
            if each.start < until and since < each.end
        ]
        return [
            NamedBooking(
                id=booking_id(
                    group_of(self._ledger.peer_id, record.id), record.generation.number, each.number
                ),
                name=record.name,
                start=to_time(each.start),
                end=to_end(each.end),
                demand=to_numbers(each.demand),
            )
            for record, each in sorted(found, key=lambda pair: (pair[1].start, pair[0].id))
        ]


def named_instances(query: ViewQuery) -> set[str]:
    return set(expand(query.instances, "instances") if query.instances else ())


def shown_dimension(wanted: str | None, offered: Iterable[str]) -> str:
    names = list(offered)
    return next(name for name in (wanted, *MAIN_DIMENSIONS, *names) if name and name in names)


def overlapping(table: Ints, edges: Ints) -> Ints:
    """The columns in view, of a table whose first two rows are starts and ends."""
    return table.compress((table[0] < edges[-1]) & (table[1] > edges[0]), axis=1)


def peaks(table: Ints, edges: Ints) -> Ints:
    """The highest sum in each bucket, of a table whose first rows are starts, ends and amounts."""
    starts, ends, amounts = overlapping(table, edges)[:3]
    if not len(starts):
        return np.zeros(len(edges) - 1, np.int64)
    if amounts.sum(dtype=np.float64) > AMOUNT / 2:
        amounts = amounts.astype(object)  # Python's integers do not wrap round
    times = np.concatenate([edges[:1], starts, ends]).clip(edges[0], edges[-1])
    order = times.argsort()
    times, sums = times[order], np.concatenate([[0], amounts, -amounts])[order].cumsum()
    settled = np.append(times[1:] != times[:-1], True)
    times, sums = times[settled], sums[settled]
    firsts, lasts = times.searchsorted(edges[:-1], "right") - 1, times.searchsorted(edges[1:]) - 1
    highest: Ints = np.maximum(np.maximum.reduceat(sums, firsts), sums[lasts])
    return highest


def _listed(instances: list[str], wanted: set[str], most: int | None) -> list[int]:
    """The indexes of the instances that get a lane."""
    if most:
        return sorted(range(len(instances)), key=lambda index: instances[index] not in wanted)[:most]
    return [index for index, name in enumerate(instances) if not wanted or name in wanted]


def _levels(free: FreeCapacity, dimension: str, own: list[Ints], edges: Ints) -> list[Level]:
    capacity = free.capacity[dimension]
    lows = [line[dimension].lows(edges).clip(0) for line in (free.skylines, free.without_holds)]
    levels = np.stack([capacity - each for each in lows] + own, axis=1)
    changed = np.append(True, (levels[1:] != levels[:-1]).any(axis=1)).nonzero()[0]
    return [
        Level(bucket, *(to_number(dimension, amount) for amount in amounts))
        for bucket, amounts in zip(changed.tolist(), levels[changed].tolist(), strict=True)
    ]
