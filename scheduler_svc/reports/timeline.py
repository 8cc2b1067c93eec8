"""The timeline: peak use of each instance in buckets of time.

It is computed from skylines, so its cost depends on the steps in view and not on the number of bookings.
"""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.ledger.records import Record
from scheduler_svc.ledger.records.scheduling import Scheduling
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
from scheduler_svc.model.timeline import Lane, Level, NamedBooking, TimelineQuery
from scheduler_svc.planning.fit import FreeCapacity
from scheduler_svc.planning.plan import PlannedBooking
from scheduler_svc.planning.profile import Piece
from scheduler_svc.planning.skyline import Skyline

DAY_S = 86_400
MAIN_DIMENSIONS = ("gpu", "cpu", "storage", "memory")
PROJECTS = 32  # how many projects' own use is cached
MOST_NAMED = 100  # a lane with more bookings in view names none
MOST_SEARCHED = 2_000  # nor does one where the project has more bookings than this in all
COARSE_BITS = 24  # that are dropped from a project's amounts where their sum would not fit in 64

Edges = NDArray[np.int64]

_NOTHING = Skyline.flat(0)


class _OwnUse:
    """One project's use, as negative skylines by resource, instance, dimension and confirmed-only."""

    def __init__(self, project: str, records: Mapping[str, Scheduling]) -> None:
        self.project = project
        self.shifts: dict[tuple[str, str, str, bool], int] = {}  # of the lines that count coarsely
        self._records = records
        self._count_afresh()

    def _count_afresh(self) -> None:
        self.lines: dict[tuple[str, str, str, bool], Skyline] = {}
        self.confirmed: dict[tuple[str, str], dict[str, tuple[Scheduling, list[PlannedBooking]]]] = {}
        self.counts: Counter[tuple[str, str]] = Counter()
        self.follow((record, -1) for record in self._records.values())

    def follow(self, records: Iterable[tuple[Record | None, int]]) -> None:
        pieces: dict[tuple[str, str, str, bool], list[Piece]] = {}
        for record, sign in records:
            if isinstance(record, Scheduling) and record.project == self.project:
                bookings = record.bookings()
                if record.confirmed_at is not None:
                    self._index(record, bookings, sign)
                for each in bookings:
                    for dimension, amount in each.demand.items():
                        for firm in {False, record.confirmed_at is not None}:
                            key = each.resource, each.instance, dimension, firm
                            counted = amount >> self.shifts.get(key, 0)
                            pieces.setdefault(key, []).append((each.start, each.end, sign * counted))
        coarse = len(self.shifts)
        for key, changes in pieces.items():
            try:
                self.lines[key] = self.lines.get(key, _NOTHING).plus(changes)
            except OverflowError:  # a hold beside its victims may add up to more than the instance has
                self.shifts[key] = COARSE_BITS
        if len(self.shifts) > coarse:
            self._count_afresh()

    def peaks(self, key: tuple[str, str, str, bool], edges: Edges) -> NDArray[np.int64]:
        """The most in each bucket, up to the largest amount that there is."""
        shift, lows = self.shifts.get(key, 0), self.lines.get(key, _NOTHING).lows(edges)
        return np.asarray(-lows.clip(-(AMOUNT >> shift)) << shift, np.int64)

    def _index(self, record: Scheduling, bookings: list[PlannedBooking], sign: int) -> None:
        for each in bookings:
            place = each.resource, each.instance
            records = self.confirmed.setdefault(place, {})
            self.counts[place] -= sign
            if sign < 0:
                records.setdefault(record.id, (record, []))[1].append(each)
            else:
                records.pop(record.id, None)

    def named(self, peer_id: str, place: tuple[str, str], edges: Edges) -> list[NamedBooking]:
        if self.counts[place] > MOST_SEARCHED:
            return []
        since, until = int(edges[0]), int(edges[-1])
        found = [
            (record, each)
            for record, bookings in self.confirmed.get(place, {}).values()
            for each in bookings
            if each.start < until and since < each.end
        ]
        if len(found) > MOST_NAMED:
            return []
        return [
            NamedBooking(
                id=booking_id(group_of(peer_id, record.id), record.generation.number, each.number),
                name=record.name,
                start=to_time(each.start),
                end=to_end(each.end),
                demand=to_numbers(each.demand),
            )
            for record, each in sorted(found, key=lambda pair: (pair[1].start, pair[0].id))
        ]


class Timeline:
    def __init__(self, ledger: Ledger, cache: PlannerCache) -> None:
        self._ledger = ledger
        self._cache = cache
        self._own: OrderedDict[str, _OwnUse] = OrderedDict()

    def lanes(self, caller: Caller, query: TimelineQuery) -> Page[Lane]:
        edges, own = self._edges(query), self._own_use(caller.project)
        named = {convert(name.strip(), ResourceName) for name in query.resources.split(",") if name}
        wanted = set(expand(query.instances, "instances") if query.instances else ())
        places = (
            (f"{peer}/{resource_id}/{index:04}", (peer, resource_id, instance))
            for peer, cached in self._cache.peers.items()
            if query.peer in (None, peer)
            for resource_id, offer in cached.planner.offers.items()
            if not named or named & {f"{site}/{key}" for site in (peer, ANY) for key in (resource_id, ANY)}
            for index, instance in _listed(offer.capacities, wanted, query.per_resource)
        )
        return query.page(places, lambda place: self._lane(*place, query, edges, own))

    def _edges(self, query: TimelineQuery) -> Edges:
        since, until = query.span()
        since = since if query.since else self._ledger.now()
        until = since + DAY_S if until == FOREVER else until
        if until <= since:
            raise Invalid("`to` is not after `from`")
        bucket_s = -(-(until - since) // query.buckets)
        return np.arange(since, until + bucket_s, bucket_s, dtype=np.int64)

    def _lane(
        self, peer: str, resource_id: str, instance: str, query: TimelineQuery, edges: Edges, own: _OwnUse
    ) -> Lane:
        planner, resource = self._cache.planner(peer), f"{peer}/{resource_id}"
        free = planner.instance(resource_id, instance).free
        choices = query.dimension, *MAIN_DIMENSIONS, *free.capacity
        dimension = next(name for name in choices if name in free.capacity)
        offer = planner.offers[resource_id]
        own_peaks = [own.peaks((resource, instance, dimension, firm), edges) for firm in (False, True)]
        return Lane(
            resource=resource,
            instance=instance,
            kind=offer.kind,
            fresh=self._cache.fresh(peer) is not None,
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
            named=own.named(self._ledger.peer_id, (resource, instance), edges),
            unlisted=max(0, len(offer.capacities) - query.per_resource) if query.per_resource else 0,
        )

    def _own_use(self, project: str) -> _OwnUse:
        if not (own := self._own.pop(project, None)):
            self._ledger.listen(self._on_commit, "schedulings")
            own = _OwnUse(project, self._ledger.state.schedulings.records)
        self._own[project] = own
        if len(self._own) > PROJECTS:
            self._own.popitem(last=False)
        return own

    def _on_commit(self, commit: Commit) -> None:
        if commit.full:
            self._own.clear()
        for own in self._own.values():
            own.follow(pair for change in commit.changes for pair in ((change.old, 1), (change.new, -1)))


def _listed(instances: Iterable[str], wanted: set[str], most: int | None) -> list[tuple[int, str]]:
    """Those that get a lane, with their indexes."""
    if most:
        return sorted(enumerate(instances), key=lambda pair: pair[1] not in wanted)[:most]
    return [pair for pair in enumerate(instances) if not wanted or pair[1] in wanted]


def _levels(free: FreeCapacity, dimension: str, own: list[NDArray[np.int64]], edges: Edges) -> list[Level]:
    capacity = free.capacity[dimension]
    lows = [line[dimension].lows(edges).clip(0) for line in (free.skylines, free.without_holds)]
    peaks = np.stack([capacity - each for each in lows] + own, axis=1)
    changed = np.append(True, (peaks[1:] != peaks[:-1]).any(axis=1)).nonzero()[0]
    return [
        Level(bucket, *(to_number(dimension, amount) for amount in amounts))
        for bucket, amounts in zip(changed.tolist(), peaks[changed].tolist(), strict=True)
    ]
