"""Today's requests get the released program's answers."""

import pytest

from tests.released.compare import PLANTED, first_difference, outcomes, transcripts
from tests.released.containment import losses
from tests.released.program import TODAY

pytestmark = pytest.mark.xdist_group("released answers")

SEEDS = 3


@pytest.fixture(scope="module")
def then(released):
    return transcripts(released, 0, SEEDS)


def test_generated_requests_get_the_released_answers(then):
    for released_calls, todays_calls in zip(then, transcripts(TODAY, 0, SEEDS), strict=True):
        difference = first_difference(released_calls, todays_calls)
        assert not difference, difference


def test_the_requests_reach_the_outcomes_that_matter(then):
    seen = outcomes(call for calls in then for call in calls)
    assert {"available", "busy", "never_fits", "with victims", "with occurrences"} <= set(seen["hold"])
    assert all(seen[kind]["200"] for kind in ("confirm", "change", "change running"))


def test_a_planted_difference_is_found(then):
    [planted] = transcripts(TODAY, 0, 1, settings=PLANTED)
    assert ".next_slot was" in first_difference(then[0], planted)


@pytest.mark.parametrize("today", [{}, {"a": []}, {"a": [{"b": 2}]}, {"a": [{"b": 1.0}]}, {"a": None}])
def test_only_added_fields_are_no_loss(today):
    assert list(losses({"a": [{"b": 1}]}, today))
    assert not list(losses({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": 2}], "d": 3}))
