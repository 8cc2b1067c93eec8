import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_svc.model.scheduling import MoveUpRule
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning import moveup
from scheduler_svc.planning.moveup import Move, Need, Openings, Waiter, moves
from scheduler_svc.planning.plan import Plan, Plans
from scheduler_svc.planning.query import Query
from scheduler_svc.planning.search import Search
from tests.planning.builders import (
    booking,
    buffers,
    clusters,
    demands_or_whole,
    on_pool,
    planner_of,
    selectors,
    snapshot_of,
)


def waiter(key, amount=1, length=60, not_before=0):
    return Waiter(key, amount * length, length, not_before)


def order(*waiters):
    return [turn.key for turn in moves(waiters, soonest=0)]


def test_the_smallest_by_amount_times_time_goes_first():
    narrow, short, small = waiter("narrow", 1, 900), waiter("short", 50, 10), waiter("small", 4, 60)
    assert order(narrow, short, small) == ["small", "short", "narrow"]


def test_equals_go_by_key_however_they_are_listed():
    assert order(waiter("b"), waiter("a")) == order(waiter("a"), waiter("b")) == ["a", "b"]


def test_a_waiter_may_move_to_any_start_from_the_soonest_and_its_own_bound():
    waiters = [waiter("a", not_before=40), waiter("b", not_before=500)]
    assert list(moves(waiters, soonest=100)) == [Move("a", 100), Move("b", 500)]


def test_near_takes_the_longest_wait_for_its_length_first_and_looks_an_hour_ahead():
    waiters = [waiter("new", length=10, not_before=995), waiter("long", length=900), waiter("short", 50, 100)]
    assert list(moves(waiters, 1000, MoveUpRule.NEAR)) == [
        Move(key, since=1000, until=4600) for key in ("short", "long", "new")
    ]


def first_fit(planner, plan, since):
    query = Query(plans=Plans(plan), now=0, project="", start=since, group="waiter", when_possible=True)
    return Search(snapshot_of(pool=planner), query, lambda: None).run()


@pytest.mark.parametrize("few", [0, 100], ids=["gaps", "loops"])
@given(
    clusters, buffers, selectors, demands_or_whole, st.integers(1, 15), st.integers(0, 20), st.integers(0, 60)
)
def test_the_opening_is_the_start_that_a_full_search_finds_or_for_copies_no_later(
    few, nodes, buffer_s, selector, demand, length, since, booked_from
):
    planner, plan = planner_of(nodes, buffer_s), Plan(on_pool(selector, [(0, length, demand)]))
    own = first_fit(planner, plan, booked_from).bookings
    for each in own:
        stored = booking(f"w{each.number}", each.start, each.end, each.demand, group="waiter")
        planner.offered["pool"][each.instance].update([], [stored])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(moveup, "FEW", few)
        for need in Need.of("waiter", own) if own else ():
            need.resource_id, best = "pool", first_fit(planner, plan, since).start
            opening = Openings(planner, 0).earliest(need, since, own[0].start)
            expected = best if best < own[0].start else FOREVER
            assert opening <= expected if selector.copies > 1 else opening == expected
