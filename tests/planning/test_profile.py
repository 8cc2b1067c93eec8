import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scheduler_svc.planning.profile import envelope, excess, footprint, peak, total, widest
from tests.planning import brute
from tests.planning.builders import buffers, pieces, wishes

positive = pieces(st.integers(1, 4), max_size=8)


@given(pieces(st.integers(-3, 3).filter(bool), max_size=8))
def test_total_is_the_sum_at_each_second(drawn):
    assert total(drawn) == brute.profile_of(brute.seconds(drawn))


@given(positive)
def test_envelope_is_the_maximum_at_each_second(drawn):
    highest = np.max([brute.seconds([]), *(brute.seconds([piece]) for piece in drawn)], axis=0)
    assert envelope(drawn) == brute.profile_of(highest)


@given(positive, positive)
def test_excess_is_the_difference_where_it_is_positive(load, over):
    above = (brute.seconds(load) - brute.seconds(over)).clip(0)
    assert excess({"cpu": total(load)}, {"cpu": total(over)}) == {"cpu": brute.profile_of(above)}


@given(wishes, buffers)
def test_a_footprint_holds_each_level_on_for_the_buffer(uses, buffer_s):
    rows = zip(brute.DIMENSIONS, brute.used(uses, buffer_s), strict=True)
    expected = {name: row for name, row in rows if row.any()}
    load = footprint(uses, buffer_s)
    assert load == {name: brute.profile_of(row) for name, row in expected.items()}
    assert peak(load) == {name: row.max() for name, row in expected.items()}


@given(positive)
def test_the_widest_boxes_make_up_the_profile_and_cannot_be_widened(drawn):
    levels, boxes = brute.seconds(drawn), widest(total(drawn))
    assert envelope(boxes) == total(drawn)
    assert len(set(boxes)) == len(boxes)
    for start, end, amount in boxes:
        assert start == 0 or levels[start - 1] < amount
        assert end > brute.SPAN or levels[end] < amount


def test_consecutive_steps_do_not_add_up_over_the_buffer():
    steps = [(0, 10, {"cpu": 4}), (10, 20, {"cpu": 3})]
    assert footprint(steps, buffer_s=5) == {"cpu": [(0, 15, 4), (15, 25, 3)]}
