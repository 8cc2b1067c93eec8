"""Every start at which a query fits, as the longest stretches of them.

A plan's starts are those that all its targets have in common, less those that a rule refuses. They are exact,
with two exceptions in which a slot may be short, but never wrong: targets that share a resource, and a quota
on whole instances of different sizes.
"""

from collections.abc import Iterable
from dataclasses import fields

import numpy as np
from msgspec import structs

from scheduler_svc.model.check import Slot, Slots, Status
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.page import Paging
from scheduler_svc.model.resource import Placement
from scheduler_svc.model.time import FOREVER, LATEST, to_end, to_time
from scheduler_svc.planning import explain, quotes
from scheduler_svc.planning.assignment import PlanCandidates, best_at
from scheduler_svc.planning.candidates import Candidates, Many
from scheduler_svc.planning.find import find, searches
from scheduler_svc.planning.plan import Places
from scheduler_svc.planning.pricing import price_of
from scheduler_svc.planning.query import Abandoned, Query, Snapshot, checkpoint_for
from scheduler_svc.planning.quotes import unknown_prices
from scheduler_svc.planning.search import Search
from scheduler_svc.planning.timetable import HORIZON, WHOLE, Intervals, Ints, covered

DEFAULT_PERIOD_S = 14 * 86_400
MOST_STRETCHES = 10_000_000  # the pieces of one target's demand, times the bookings of its resource
MOST_TRIED_STEPS = 4_000  # for one page: the starts that are tried one by one, times the plan's steps

EVICTS_NOBODY = "These slots evict nobody. A check with `preemption` may fit at other starts too"
NOT_ALL_TRIED = "Some starts that fit may be missing, as several groups of steps compete for one resource"


def find_slots(
    snapshot: Snapshot, query: Query, paging: Paging, abandoned: Abandoned = lambda: False
) -> Slots:
    """A cursor is the start of the next slot."""
    if paging.cursor and not (paging.cursor.isdecimal() and int(paging.cursor) < LATEST):
        raise Invalid(f"`cursor` must be the `next` of a page of slots: got {paging.cursor[:100]!r}")
    warnings = [EVICTS_NOBODY] * query.preemption
    query = _bounded(query)
    query = structs.replace(query, start=max(query.start, int(paging.cursor or 0)), preemption=False)
    listing = _Listing(snapshot, query, abandoned)
    starts, ends = (each[: paging.limit + 1].tolist() for each in listing.starts())
    if not starts:
        return _without_slots(snapshot, query, abandoned)
    items = [_slot(*each) for each in zip(starts[: paging.limit], ends, strict=False)]
    if any(rules.tariffs for rules in snapshot.rules.values()):
        at = (structs.replace(query, start=start, when_possible=False) for start in starts)
        quoted = zip(items, (find(snapshot, each, abandoned).reply for each in at), strict=False)
        items = [structs.replace(slot, price=reply.price) for slot, reply in quoted]
    warnings += unknown_prices(snapshot)
    return Slots(
        items=items,
        next=str(starts[-1]) if len(starts) > paging.limit else None,
        status=Status.AVAILABLE,
        warnings=list(dict.fromkeys(warnings + listing.warnings + query.plans.warnings)),
    )


def _bounded(query: Query) -> Query:
    """Without `finish_by`, work must end within the default period or, if it is longer, start within it."""
    if query.finish_by < FOREVER:
        return query
    until = min(query.start + DEFAULT_PERIOD_S, LATEST)
    if (query.length or query.plans.shortest.length) < DEFAULT_PERIOD_S:
        return structs.replace(query, finish_by=until)
    return structs.replace(query, latest=until)


def _without_slots(snapshot: Snapshot, query: Query, abandoned: Abandoned) -> Slots:
    """A check for the earliest start says why and when. It may also find a start that was left out."""
    found = find(snapshot, structs.replace(query, when_possible=True, latest=LATEST), abandoned)
    fit, warnings = found.fit, found.reply.warnings
    if fit.status is not Status.AVAILABLE:
        return Slots(
            items=[], status=fit.status, earliest_start=to_end(fit.earliest_start), warnings=warnings
        )
    if fit.start > query.latest:
        return Slots(items=[], status=Status.BUSY, earliest_start=to_time(fit.start), warnings=warnings)
    slot = structs.replace(_slot(fit.start, fit.start + 1), price=found.reply.price)
    return Slots(items=[slot], status=fit.status, warnings=warnings)


def _slot(start: int, end: int) -> Slot:
    return Slot(start=to_time(start), latest_start=to_time(end - 1))


class _Listing:
    def __init__(self, snapshot: Snapshot, query: Query, abandoned: Abandoned) -> None:
        self.warnings: list[str] = []
        self._snapshot = snapshot
        self._query = query
        self._checkpoint = checkpoint_for(abandoned)
        self._tries_left = MOST_TRIED_STEPS // query.plans.steps

    def starts(self) -> Intervals:
        """The starts that fit on any of the resources that `*` may stand for. Unknown ones are left out."""
        choices = searches(self._snapshot, self._query, self._checkpoint)
        return _union([self._of_search(each) for each in choices if not (each.never or each.unknown)])

    def _of_search(self, search: Search) -> Intervals:
        """A check takes the first plan that fits, and does not try the next if a rule refuses that one."""
        query, found, refused = self._query, list[Intervals](), list[Intervals]()
        for plan in search.plans:
            last = min(query.latest, plan.finishing_by(query.finish_by).latest)
            if last < query.start:
                break
            targets = [_in_timetable(each) for each in plan.targets]
            each_fits = _common([_intervals([(query.start, last + 1)]), *(each.starts for each in targets)])
            refused.append(_common([each_fits, self._refused(plan, last)]))
            admitted = _without(each_fits, _union(refused))
            found.append(self._together(plan, targets, admitted) if plan.shared else admitted)
            if len(found[-1].starts):
                self.warnings += search.failed + explain.remarks(plan.plan)
        return _union(found)

    def _refused(self, plan: PlanCandidates, last: int) -> Intervals:
        """The starts up to `last` that an owner's rules refuse."""
        start, spans = self._query.start, list[tuple[int, int]]()
        snapshot, query = self._snapshot, self._query
        if not (snapshot.rules or snapshot.own_rules):
            return _intervals([])
        places = {each.target: _largest_places(each) for each in plan.targets}
        bookings = quotes.quoted(snapshot, query, plan.plan.bookings(places, start))
        if query.max_price is not None and quotes.above(price_of(bookings), query.max_price):
            return _intervals([(start, HORIZON)])
        for _, rules, lines in quotes.judges(snapshot, bookings):
            if (refusal := rules.refusal(lines, ())) and not refusal.delay_s:
                return _intervals([(start, HORIZON)])
            spans += [
                (start + a, min(start + b, HORIZON)) for a, b in rules.refused_delays(lines, last - start)
            ]
        return _union([_intervals(spans)])

    def _together(self, plan: PlanCandidates, targets: list[Many], each_fits: Intervals) -> Intervals:
        """Of the starts at which each target fits alone, those at which a check would place them all.

        That is certain where each has room to spare for whatever those before it take. Elsewhere one start is
        tried, and stands for those after it, until an edge of the plan meets the edge of a booking.
        """
        roomy, taken = [each_fits], dict[str, int]()
        for each in targets:
            target, before = each.target, taken.get(each.target.resource, 0)
            roomy.append(each.starts_for(target.count + before * target.most_on_one))
            taken[target.resource] = before + target.count
        certain, tried = _common(roomy), list[tuple[int, int]]()
        offsets, edges = _edges(targets)
        # Scored placement may choose other instances between two edges, so there a try proves only one start.
        offers = [each.resource.fleet.offer for each in targets]
        steady = all(offer.pack or offer.placement is Placement.BASIC for offer in offers)
        doubtful = _without(each_fits, certain)
        for start, end in zip(doubtful.starts.tolist(), doubtful.ends.tolist(), strict=True):
            while start < end and self._tries_left:
                self._tries_left -= 1
                next_edge = int((edges[edges.searchsorted(start + offsets)] - offsets).min())
                until = min(end, max(start + 1, next_edge))
                if not best_at(plan, start, []).short:
                    tried.append((start, until if steady else start + 1))
                start = until
            if start < end or not steady:
                self.warnings.append(NOT_ALL_TRIED)
        return _union([certain, _intervals(tried)])


def _in_timetable(candidates: Candidates) -> Many:
    pieces = len(candidates.demand({WHOLE: 1}).boxes)
    booked = sum(len(instance.bookings) for instance in candidates.resource.instances)
    if pieces * booked > MOST_STRETCHES:
        raise Invalid(
            f"The workflow has too many steps on {candidates.target.resource} to list its slots among "
            f"{booked} bookings. Give `duration_s`, to ask for one window at its peak"
        )
    if isinstance(candidates, Many):
        return candidates
    return Many(*(getattr(candidates, field.name) for field in fields(candidates)))


def _largest_places(candidates: Candidates) -> Places:
    """No choice of instances takes more of a quota than these."""
    sizes = candidates.usable.sizes
    largest = {name: max(each.get(name, 0) for each in sizes) for size in sizes for name in size}
    return [(instance, largest, copies) for instance, _, copies in candidates.any_places()]


def _edges(targets: list[Many]) -> tuple[Ints, Ints]:
    """Where anything starts or ends, with and without its buffer: in the plan, and on its resources."""
    offsets, edges = [0], [2 * HORIZON]
    for each in targets:
        shifts = {0, each.resource.fleet.offer.buffer_s}
        booked = [booking for instance in each.resource.instances for booking in instance.bookings.values()]
        offsets += [
            t + by for part in each.plan.parts[each.target] for t in (part.start, part.end) for by in shifts
        ]
        edges += [t + by for booking in booked for t in (booking.start, booking.end) for by in shifts]
    return np.unique([offset for offset in offsets if offset < FOREVER]), np.unique(edges)


def _intervals(spans: Iterable[tuple[int, int]]) -> Intervals:
    return Intervals(*np.array(list(spans), np.int64).reshape(-1, 2).T)


def _union(parts: list[Intervals]) -> Intervals:
    return covered(parts or [_intervals([])], 1)


def _common(parts: list[Intervals]) -> Intervals:
    """The intervals of one part must not overlap."""
    return covered(parts, len(parts))


def _without(whole: Intervals, gaps: Intervals) -> Intervals:
    return _common([whole, Intervals(np.append(0, gaps.ends), np.append(gaps.starts, HORIZON))])
