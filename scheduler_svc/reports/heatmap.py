"""The timeline of a fleet. Instances fold by resource, then by a label, then by runs of their ids.

A *lane* is the row of one instance, and a *fold* is a row that sums several. A request first lays out the
visible rows, and then measures those of its page.

Folds are summed from NumPy tables with a column for each stretch of time: its start, end and amount, and the
index of its instance. The columns are sorted by that index.
"""

import asyncio
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from math import log
from typing import NamedTuple
from urllib.parse import quote
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.booking import OUTSIDE
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.page import Page
from scheduler_svc.model.quantities import to_number, to_numbers
from scheduler_svc.model.selector import Condition, parse_where, read_where
from scheduler_svc.model.time import to_time
from scheduler_svc.model.timeline import HeatmapFilters, HeatmapQuery, HeatmapRow, ViewQuery
from scheduler_svc.planning.fleet import Fleet
from scheduler_svc.planning.timetable import HORIZON, STRIDE, Intervals, Ints, covered
from scheduler_svc.reports.booked import Whose
from scheduler_svc.reports.timeline import (
    Offered,
    Timeline,
    named_instances,
    overlapping,
    peaks,
    shown_dimension,
)

FEW = 8  # a resource with up to this many instances is not folded
MANY = 64  # the most lanes that a fold opens to, and the most folds with which a resource starts open
MOST_CONDITIONS = 64
MOST_CHOICES = 200  # offered for each filter
PAGE_BUCKETS = 250_000  # in all the rows of one page
AT_A_TIME = 100  # instances whose bookings are read before the loop gets a turn


class _Row(NamedTuple):
    """A row before it is measured. For a lane, `open` is None."""

    key: str
    depth: int
    members: list[int]
    open: bool | None = None
    label: str | None = None
    name: str = ""


class _Tables:
    """The tables of one resource. They are valid until a booking or a maintenance on it changes."""

    def __init__(self, resource: Offered) -> None:
        self.frees = resource.frees
        self.closed = _merged((i, *span) for i, free in enumerate(self.frees) for span in free.maintenance)
        self.outside = _merged(
            (index, booking.start, booking.end)
            for index, instance in enumerate(resource.instances)
            for key, booking in instance.bookings.items()
            if key.startswith(OUTSIDE) and not booking.maintenance
        )
        self._taken: dict[str, Ints] = {}

    def taken(self, dimension: str) -> Ints:
        if dimension not in self._taken:
            starts, ends, values, facts = array("q"), array("q"), array("q"), list[int]()
            for index, free in enumerate(self.frees):
                if dimension in free.capacity:
                    times, amounts = free.skylines[dimension].steps()
                    starts += times[:-1]
                    ends += times[1:]
                    values += amounts
                    facts += index, free.capacity[dimension], len(amounts)
            indexes, capacities, counts = np.array(facts, np.int64).reshape(-1, 3).T
            used = capacities.repeat(counts) - np.asarray(values).clip(0)
            self._taken[dimension] = np.array([starts, ends, used, indexes.repeat(counts)]).compress(
                used > 0, axis=1
            )
        return self._taken[dimension]


class Heatmap:
    def __init__(self, ledger: Ledger, timeline: Timeline) -> None:
        self._timeline = timeline
        self._booked = timeline.booked
        self._ledger = ledger
        self._cached_tables: WeakKeyDictionary[Fleet, _Tables] = WeakKeyDictionary()

    async def rows(self, caller: Caller, query: HeatmapQuery) -> Page[HeatmapRow]:
        edges, conditions, named = self._timeline.edges(query), _conditions(query), named_instances(query)
        await self._booked.catch_up()
        chosen, now = Whose(caller, query.project, query.user), self._ledger.now()
        is_filtered = bool(query.project or query.user)
        own = self._booked.numbers(chosen if is_filtered else Whose(caller, caller.project))
        risks = grouped(self._booked.risks(chosen), lambda risk: risk.resource)

        laid_out: list[tuple[_Measure, _Row]] = []
        for resource in sorted(self._timeline.resources(query), key=self._home_first):
            indexes = resource.fleet.indexes
            spans = (
                (indexes.get(each.instance, -1), each.start, each.end)
                for each in risks.get(resource.name, ())
            )
            at_risk = _merged(span for span in spans if span[0] >= 0)
            measure = _Measure(self._timeline, resource, self._tables(resource), at_risk, query, edges, own)
            members = await _matching(resource.fleet, named, conditions)
            if is_filtered and members:
                members = await measure.with_own_bookings(members, now)
            laid_out += [(measure, row) for row in _unfolded(resource, members, query)]
            await asyncio.sleep(0)

        paging = structs.replace(query, limit=min(query.limit, PAGE_BUCKETS // query.buckets))
        page = paging.page(
            ((f"{number:09}", each) for number, each in enumerate(laid_out)), lambda each: each
        )
        return Page([await measure.of(row, now) for measure, row in page.items], page.next)

    async def filters(self, caller: Caller) -> HeatmapFilters:
        await self._booked.catch_up()
        holders = [each for each in self._booked.holders if caller.sees(each[0])]
        peers, dimensions, labels = set[str](), set[str](), dict[str, dict[str, object]]()
        for resource in list(self._timeline.resources(ViewQuery())):
            peers.add(peer_of(resource.name))
            dimensions.update(*resource.fleet.everything.sizes)
            for label, values in resource.fleet.by_label.items():
                labels.setdefault(label, {}).update(values)
            await asyncio.sleep(0)
        return HeatmapFilters(
            peers=sorted(peers),
            dimensions=sorted(dimensions)[:MOST_CHOICES],
            labels={label: list(labels[label])[:MANY] for label in sorted(labels)[:MOST_CHOICES]},
            projects=sorted({caller.project, *(project for project, _ in holders)})[:MOST_CHOICES],
            users=sorted({user for _, user in holders if user})[:MOST_CHOICES],
        )

    def _home_first(self, resource: Offered) -> tuple[bool, list[str]]:
        return peer_of(resource.name) != self._ledger.peer_id, resource.name.split("/")

    def _tables(self, resource: Offered) -> _Tables:
        known = self._cached_tables.get(resource.fleet)
        if not known or known.frees is not resource.frees:
            known = self._cached_tables[resource.fleet] = _Tables(resource)
        return known


class _Measure:
    """Measures the rows of one resource for one request."""

    def __init__(
        self,
        timeline: Timeline,
        resource: Offered,
        tables: _Tables,
        at_risk: Ints,
        query: HeatmapQuery,
        edges: Ints,
        own: list[int],
    ) -> None:
        self._timeline = timeline
        self._resource = resource
        self._tables = tables
        self._marks = tables.closed, tables.outside, at_risk
        self._dimension = query.dimension
        self._edges = edges
        self._cells = np.append(edges[: -1 : query.cell], edges[-1])
        self._own = own
        self._in_view: dict[str, list[Ints]] = {}  # by dimension: all use, and the caller's own

    async def with_own_bookings(self, members: list[int], now: int) -> list[int]:
        table = await self._own_use(shown_dimension(self._dimension, self._resource.frees[0].capacity))
        return sorted(set(members).intersection(table[3, table[1] > now].tolist()))

    async def of(self, row: _Row, now: int) -> HeatmapRow:
        await asyncio.sleep(0)
        resource, is_lane = self._resource, row.open is None
        edges, capacity = self._edges if is_lane else self._cells, Counter[str]()
        for index in row.members:
            capacity.update(resource.frees[index].capacity)
        dimension = shown_dimension(self._dimension, capacity)
        members = np.array(row.members)

        def series(table: Ints) -> list[int]:
            found = peaks(table, edges)
            return list(found.tolist()) if found.any() else []

        def at_present(table: Ints) -> int | float:
            return to_number(dimension, int(peaks(table, np.array([now, now + 1]))[0]))

        closed, outside, at_risk = (series(_on(table, members)) for table in self._marks)
        use = [] if is_lane else [_on(table, members) for table in await self._use(dimension)]
        taken, own = map(series, use) if use else ([], [])
        taken_now, own_now = map(at_present, use) if use and edges[0] <= now < edges[-1] else (None, None)
        return HeatmapRow(
            key=row.key,
            resource=resource.name,
            depth=row.depth,
            label=row.label,
            name=row.name,
            open=row.open,
            instances=len(row.members),
            fresh=resource.fresh,
            capacity=to_numbers(dict(capacity)),
            dimension=dimension,
            start=to_time(int(edges[0])),
            bucket_s=int(edges[1] - edges[0]),
            taken=[to_number(dimension, amount) for amount in taken],
            own=[to_number(dimension, amount) for amount in own],
            taken_now=taken_now,
            own_now=own_now,
            closed=closed,
            outside=outside,
            at_risk=at_risk,
            lane=self._timeline.lane(resource, row.members[0], dimension, edges, self._own)
            if is_lane
            else None,
        )

    async def _use(self, dimension: str) -> list[Ints]:
        if dimension not in self._in_view:
            tables = self._tables.taken(dimension), await self._own_use(dimension)
            self._in_view[dimension] = [overlapping(table, self._edges) for table in tables]
        return self._in_view[dimension]

    async def _own_use(self, dimension: str) -> Ints:
        tables = []
        for index, name in enumerate(self._resource.fleet.names):
            tables.append(self._timeline.booked.on(self._resource.name, name).table(dimension))
            if not index % AT_A_TIME:
                await asyncio.sleep(0)
        table = np.concatenate(tables, axis=1)
        indexes = np.arange(len(tables)).repeat([each.shape[1] for each in tables])
        return np.vstack([table[:3], indexes]).compress(np.isin(table[3], self._own), axis=1)


def _conditions(query: HeatmapQuery) -> tuple[Condition, ...]:
    conditions = read_where(parse_where(filter(str.strip, query.where.split(";"))), "where")
    if len(conditions) > MOST_CONDITIONS:
        raise Invalid(f"`where` has more than {MOST_CONDITIONS} conditions")
    return conditions


async def _matching(fleet: Fleet, named: set[str], conditions: Iterable[Condition]) -> list[int]:
    members = {index for index, name in enumerate(fleet.names) if not named or name in named}
    for condition in conditions:
        values = fleet.by_label.get(condition.label, {})
        members &= {index for value, having in values.items() if condition.accepts(value) for index in having}
        await asyncio.sleep(0)
    return sorted(members)


def _unfolded(resource: Offered, members: list[int], query: HeatmapQuery) -> Iterator[_Row]:
    """The rows of one resource, from top to bottom."""
    fleet, opened, closed = resource.fleet, set(query.open.split(",")), set(query.closed.split(","))

    def lanes(members: list[int], depth: int) -> list[_Row]:
        return [_Row(f"{resource.name}/{fleet.names[i]}", depth, [i], name=fleet.names[i]) for i in members]

    def fold(parent: _Row, part: str, members: list[int], name: str, label: str | None = None) -> _Row:
        key = f"{parent.key}:{part}"
        return _Row(key, parent.depth + 1, members, key in opened, label, name)

    def inside(parent: _Row) -> list[_Row]:
        if not parent.depth and (label := _folding_label(fleet, query.group_by)):
            values = grouped(parent.members, lambda index: fleet.labels(index).get(label, ""))
            return [
                fold(parent, f"{label}={quote(value, safe='')}", having, value, label)
                for value, having in values.items()
            ]
        if len(parent.members) <= MANY:
            return lanes(parent.members, parent.depth + 1)
        runs = (parent.members[at : at + MANY] for at in range(0, len(parent.members), MANY))
        ids = ((fleet.names[run[0]], fleet.names[run[-1]], run) for run in runs)
        return [fold(parent, first, run, f"{first} to {last}") for first, last, run in ids]

    def walk(rows: Iterable[_Row]) -> Iterator[_Row]:
        for row in rows:
            yield row
            if row.open:
                yield from walk(inside(row))

    if len(members) <= FEW:
        return walk(lanes(members, 0))
    whole = _Row(resource.name, 0, members, name=resource.name.partition("/")[2])
    first, *others = inside(whole)
    starts_open = first.open is not None and len(others) < MANY
    return walk([whole._replace(open=whole.key in opened or (starts_open and whole.key not in closed))])


def _folding_label(fleet: Fleet, wanted: str | None) -> str | None:
    """The label to fold by. The default gives about as many folds as there are instances in each."""
    if wanted in fleet.by_label:
        return wanted
    size = len(fleet.names)
    counts = {label: len(values) for label, values in fleet.by_label.items() if 1 < len(values) <= size / 2}
    return min(counts, key=lambda label: (abs(log(counts[label] ** 2 / size)), label), default=None)


def _on(table: Ints, members: Ints) -> Ints:
    """The columns of some instances, found without reading those of the others."""
    firsts, ends = table[3].searchsorted(members), table[3].searchsorted(members, "right")
    counts = ends - firsts
    columns: Ints = (ends - counts.cumsum()).repeat(counts) + np.arange(counts.sum())
    return table.take(columns, axis=1)


def _merged(spans: Iterable[tuple[int, int, int]]) -> Ints:
    """A table from spans (index, start, end). Overlapping spans of one instance count once."""
    indexes, *times = np.array(list(spans), np.int64).reshape(-1, 3).T
    keys = covered([Intervals(*(indexes * STRIDE + each.clip(0, HORIZON) for each in times))], 1)
    return np.array([*keys.as_times(), np.ones_like(keys.starts), keys.starts // STRIDE])
