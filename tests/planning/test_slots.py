"""Slots and deadlines, held against trying every second."""

from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from scheduler_svc.model.page import Paging
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.find import find
from scheduler_svc.planning.plan import Plan, Plans
from scheduler_svc.planning.query import Query
from scheduler_svc.planning.slots import find_slots
from tests.planning import brute
from tests.planning.builders import (
    SETTLED,
    buffers,
    clusters,
    demands_or_whole,
    on_pool,
    planner_of,
    selectors,
    snapshot_of,
    spans,
    uses,
)

wishes = uses(
    demands_or_whole.filter(lambda demand: not demand or any(demand.values())),
    spans(10, 12).filter(lambda span: span[1] < FOREVER),
    min_size=1,
    max_size=2,
)
starts = st.integers(0, 30)
periods = st.sampled_from([70, 50, 35, 20, 8])


def query_for(groups, start, period, **terms):
    plan = Plan(part for selector, wish in groups.items() for part in on_pool(selector, wish))
    return Query(plans=Plans(plan), now=0, project="", start=start, finish_by=start + period, **terms)


def in_time(query):
    return range(query.start, query.finish_by - query.plans.shortest.length + 1)


def stretches(times, works):
    runs = (list(run) for fits, run in groupby(times, works) if fits)
    return [(run[0], run[-1]) for run in runs]


def listed(snapshot, query, limit=100):
    found, cursor = [], ""
    while cursor is not None:
        page = find_slots(snapshot, query, Paging(limit=limit, cursor=cursor))
        assert len(page.items) == limit if page.next else len(page.items) <= limit
        found += [(each.start.timestamp(), each.latest_start.timestamp()) for each in page.items]
        cursor = page.next
    return found


@given(clusters, buffers, st.booleans(), selectors, wishes, starts, periods, st.sampled_from([1, 2, 100]))
def test_slots_are_exact_however_they_are_paged(
    cluster, buffer_s, pack, selector, wish, start, period, limit
):
    model, query = brute.Cluster(cluster, buffer_s), query_for({selector: wish}, start, period)
    snapshot = snapshot_of(pool=planner_of(cluster, buffer_s, pack=pack))
    expected = stretches(in_time(query), lambda time: model.fits(selector, wish, time))
    assert listed(snapshot, query, limit) == expected


@given(clusters, buffers, selectors, wishes, starts, periods, st.booleans())
def test_the_earliest_start_under_a_deadline_is_exact(
    cluster, buffer_s, selector, wish, start, period, waits
):
    model = brute.Cluster(cluster, buffer_s)
    query = query_for({selector: wish}, start, period, when_possible=waits)
    fit = find(snapshot_of(pool=planner_of(cluster, buffer_s)), query).fit

    first = brute.first(range(start, SETTLED + 1), lambda time: model.fits(selector, wish, time))
    if not model.emptied().fits(selector, wish, 0):
        assert fit.status == "never_fits"
    elif first in in_time(query) and (waits or first == start):
        assert (fit.status, fit.start) == ("available", first)
    else:
        assert (fit.status, fit.earliest_start, fit.bookings) == ("busy", first, [])
        says_late = any("cannot finish by" in warning for warning in fit.warnings)
        assert says_late == (first < FOREVER and first not in in_time(query))


@given(clusters, buffers, st.dictionaries(selectors, wishes, min_size=2, max_size=2), starts, st.booleans())
def test_with_several_groups_on_a_resource_slots_are_where_a_check_fits(
    cluster, buffer_s, groups, start, pack
):
    snapshot, query = snapshot_of(pool=planner_of(cluster, buffer_s, pack=pack)), query_for(groups, start, 40)

    def is_available(time):
        return find(snapshot, structs.replace(query, start=time)).reply.available

    assert listed(snapshot, query) == stretches(in_time(query), is_available)
