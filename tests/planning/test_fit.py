import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_svc.model.booking import BookingState
from scheduler_svc.model.check import Cause
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.fit import MOST_SHORTAGES, DemandProfile, Shortage, earliest, fits, shortages
from scheduler_svc.planning.profile import footprint
from tests.planning import brute
from tests.planning.builders import (
    SETTLED,
    backlogs,
    booking,
    buffers,
    capacities,
    demands,
    instance,
    need,
    spans,
    uses,
    wishes,
)

starts = st.integers(0, 50)


@pytest.mark.usefixtures("block_sizes")
@settings(max_examples=70)
@given(capacities, backlogs, buffers, wishes, starts, st.just(FOREVER - 1) | starts)
def test_earliest_is_the_first_second_that_fits(capacity, backlog, buffer_s, wish, start, latest):
    room = instance(capacity, backlog, buffer_s).free
    free, wanted = (
        brute.column(capacity) - brute.taken(backlog, capacity, buffer_s),
        brute.used(wish, buffer_s),
    )
    expected = brute.first(range(start, min(latest, SETTLED) + 1), lambda t: brute.fits(free, wanted, t))
    assert earliest(room, DemandProfile(footprint(wish, buffer_s)), start, latest) == expected


@settings(max_examples=200)
@given(backlogs, uses(demands, spans(12, 20), min_size=1, max_size=2), starts)
def test_shortages_are_the_seconds_that_are_short_with_their_numbers(backlog, wish, start):
    capacity = {"cpu": 8, "gpu": 4}
    free = brute.column(capacity) - brute.taken(backlog, capacity)
    wanted = brute.shifted(brute.used(wish), start)
    found = shortages(instance(capacity, backlog).free, DemandProfile(footprint(wish)), start)
    for name, has, wants in zip(brute.DIMENSIONS, free, wanted, strict=True):
        own = [each for each in found if each.dimension == name]
        reported = brute.seconds([(each.start, each.end, each.needed) for each in own])
        assert (reported * (wants > 0)).tolist() == (wants * (wants > has)).tolist()
        for each in own:
            assert each.free == max(has[each.start : each.end].min(), 0)
            assert has[each.start : each.end].max() < each.needed


@given(wishes, st.integers(-2, 25))
def test_since_leaves_out_what_has_run(wish, offset):
    expected = brute.used(wish)
    expected[:, : max(offset, 0)] = 0
    rest = DemandProfile(footprint(wish)).since(offset).load
    assert [brute.seconds(rest.get(name, [])).tolist() for name in brute.DIMENSIONS] == expected.tolist()


def test_the_earliest_fits_of_other_planners(shared_data):
    cases = json.loads((shared_data / "cases/earliest-fit.json").read_text())["cases"]
    assert cases
    for case in cases:
        backlog = [booking(f"b{number}", **each) for number, each in enumerate(case["bookings"])]
        query = case["query"]
        room = instance(case["capacity"], backlog).free
        found = earliest(room, need(query["duration"], **query["demand"]), query["from"])
        assert (None if found == FOREVER else found) == case["earliest"], case


def test_a_booking_may_start_when_another_ends():
    room = instance({"gpu": 1}, [booking("a", 100, 110, {"gpu": 1})]).free
    assert [fits(room, need(10, gpu=1), start) for start in (90, 91, 109, 110)] == [True, False, False, True]


def test_a_buffer_counts_after_the_booking_and_after_the_need():
    room = instance({"gpu": 1}, [booking("a", 100, 160, {"gpu": 1})], buffer_s=15).free
    wanted = need(50, buffer_s=15, gpu=1)
    assert [earliest(room, wanted, start) for start in (35, 36, 170)] == [35, 175, 175]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, Cause.BOOKING),
        ({"state": BookingState.DRAFT}, Cause.HOLD),
        ({"maintenance": True}, Cause.MAINTENANCE),
    ],
)
def test_a_shortage_names_its_cause_and_lasts_as_long_as_it(fields, cause):
    room = instance({"gpu": 4}, [booking("a", 20, 97, {"gpu": 4}, **fields)]).free
    assert shortages(room, need(30, gpu=2), 0) == [Shortage("gpu", 2, 0, 20, 97, cause)]


def test_a_shortage_gives_the_least_that_is_free():
    room = instance({"gpu": 4}, [booking("a", 0, 30, {"gpu": 1}), booking("b", 10, 20, {"gpu": 2})]).free
    assert shortages(room, need(30, gpu=4), 0) == [Shortage("gpu", 4, 1, 0, 30, Cause.BOOKING)]


def test_a_crowded_window_reports_only_its_first_shortages():
    room = instance({"gpu": 1}, [booking(f"b{n}", 2 * n, 2 * n + 1, {"gpu": 1}) for n in range(200)]).free
    found = shortages(room, need(FOREVER, gpu=1), 0)
    assert [each.start for each in found] == list(range(0, 2 * MOST_SHORTAGES, 2))
