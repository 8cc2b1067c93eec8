import random
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_svc.model.limits import AMOUNT
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.profile import negated
from scheduler_svc.planning.skyline import Skyline
from tests.planning import brute
from tests.planning.builders import SETTLED, pieces

pytestmark = pytest.mark.usefixtures("block_sizes")

batches = st.lists(pieces(st.integers(-3, 3), max_size=11), max_size=5)


def changes(skyline):
    times = [-FOREVER]
    while times[-1] < FOREVER:
        times.append(brute.next_change(skyline, times[-1]))
    return times[1:-1]


def assert_same(skyline, levels, before):
    assert brute.levels_of(skyline).tolist() == levels.tolist()
    earlier = [before, *levels]
    assert changes(skyline) == [time for time, level in enumerate(levels) if level != earlier[time]]


@settings(max_examples=50)
@given(batches)
def test_every_version_keeps_its_own_levels_with_equal_neighbours_merged(drawn):
    versions = [(Skyline.flat(5), brute.seconds([]) + 5)]
    for batch in drawn:
        skyline, levels = versions[-1]
        versions.append((skyline.plus(batch), levels + brute.seconds(batch)))
    for skyline, levels in versions:
        assert_same(skyline, levels, before=5)


@pytest.mark.parametrize("seed", range(12))
def test_queries_agree_with_the_model_while_pieces_come_and_go(seed):
    rng = random.Random(seed)
    skyline, present = Skyline.flat(6), []
    for turn in range(90):
        if present and rng.random() < (0.15 if turn < 60 else 0.9):
            skyline = skyline.plus(negated([present.pop(rng.randrange(len(present)))]))
        else:
            start = rng.randrange(SETTLED - 10)
            end = FOREVER if rng.random() < 0.03 else start + rng.randint(1, 9)
            present.append((start, end, -rng.randint(1, 2)))
            skyline = skyline.plus(present[-1:])
        levels = brute.seconds(present) + 6
        assert_same(skyline, levels, before=6)
        for _ in range(8):
            assert_query(skyline, levels.tolist(), rng)


def assert_query(skyline, levels, rng):
    amount, start = rng.randint(1, 7), rng.randrange(SETTLED)
    length = rng.choice([1, 2, 3, 5, 8, 13, 40, FOREVER])
    latest = rng.choice([start, rng.randrange(SETTLED), FOREVER - 1, FOREVER - 1])
    starts = range(start, min(latest, SETTLED) + 1)
    assert skyline.earliest(amount, start, length, latest) == brute.first(
        starts, lambda time: min(levels[time : time + length]) >= amount
    )
    end = min(start + length, FOREVER)
    assert skyline.least(start, end) == min(levels[start:end])
    below = brute.first(range(start, min(end, brute.SPAN)), lambda time: levels[time] < amount)
    assert skyline.first_below(amount, start, end) == min(below, end)
    end = min(end, len(levels))
    runs = [
        list(run) for short, run in groupby(range(start, end), lambda time: levels[time] < amount) if short
    ]
    dips = [(since, min(until, end), lowest) for since, until, lowest in skyline.dips(amount, start, end)]
    assert dips == [(run[0], run[-1] + 1, min(levels[time] for time in run)) for run in runs]


@pytest.mark.parametrize("count", [1, 20])
def test_the_largest_amount_is_exact(count):
    skyline = Skyline.flat(AMOUNT).plus([(time, time + 1, 1 - AMOUNT) for time in range(count)])
    assert skyline.least(0, FOREVER) == 1
    assert skyline.earliest(1, 0, FOREVER) == 0
    assert skyline.earliest(AMOUNT, 0, FOREVER) == count


@pytest.mark.parametrize("beside", [0, 20])
def test_a_sum_beyond_64_bits_is_refused_and_never_wraps_round_to_free(beside):
    overbooked = Skyline.flat(8).plus([(0, 9, -AMOUNT), (2, 4, -1)])
    with pytest.raises(OverflowError):
        overbooked.plus([(1, 8, -AMOUNT), *[(20, 30, -1)] * beside])
