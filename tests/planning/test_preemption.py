import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_svc.model.booking import BookingState
from scheduler_svc.planning.candidates import Candidate
from scheduler_svc.planning.fit import DemandProfile
from scheduler_svc.planning.preemption import choose_victims, harm
from scheduler_svc.planning.profile import footprint
from tests.planning import brute
from tests.planning.builders import booking, buffers, demands, instance, need, spans, uses, wishes

CAPACITY = {"cpu": 8, "gpu": 4}
schedulings = st.tuples(
    st.integers(0, 3), uses(demands, spans(15), min_size=1, max_size=2), st.integers(0, 1)
)


def victims_for(planner, wanted, start=0, priority=9, now=0, **more):
    option = Candidate(0, planner.free, wanted)
    return choose_victims(planner, option, start, group=None, priority=priority, now=now, **more)


def ids(victims):
    return None if victims is None else sorted(victim.id for victim in victims)


def lot(each):
    return each.group, each.occurrence


@settings(max_examples=200)
@given(st.lists(schedulings, min_size=3, max_size=8), buffers, wishes, st.integers(0, 15), st.integers(1, 4))
def test_victims_make_room_and_are_the_lowest_with_none_to_spare(drawn, buffer_s, wish, start, priority):
    backlog = [
        booking(f"{group}-{n}", *use, group=str(group), priority=rank, occurrence=n * recurring)
        for group, (rank, each, recurring) in enumerate(drawn)
        for n, use in enumerate(each)
    ]

    def room_after(evicted):
        left = brute.taken([each for each in backlog if each not in evicted], CAPACITY, buffer_s)
        return brute.fits(brute.column(CAPACITY) - left, brute.used(wish, buffer_s), start)

    def below(rank):
        return [each for each in backlog if each.priority < rank]

    planner = instance(CAPACITY, backlog, buffer_s)
    victims = victims_for(planner, DemandProfile(footprint(wish, buffer_s)), start, priority)
    assert (victims is not None) == room_after(below(priority))
    if victims is not None:
        assert room_after(victims)
        assert ids(victims) == ids(each for each in below(priority) if lot(each) in map(lot, victims))
        for victim in victims:
            assert not room_after([each for each in victims if lot(each) != lot(victim)])
            higher = [each for each in victims if each.priority > victim.priority]
            assert not room_after(higher + below(victim.priority))


def gpus(name, count, start=0, **fields):
    return booking(name, start, 60, {"gpu": count}, **fields)


def test_only_as_many_are_evicted_as_must_be():
    full = instance(
        {"gpu": 8}, [gpus("a", 2, priority=1), gpus("b", 4, priority=2), gpus("c", 2, priority=3)]
    )
    victims = victims_for(full, need(60, gpu=4))
    assert (ids(victims), harm(victims)) == (["b"], (2, 1))
    assert victims_for(full, need(60, gpu=9)) is None


def test_the_latest_to_start_goes_first_unless_another_is_doomed_anyway():
    full = instance({"gpu": 2}, [gpus("early", 1), gpus("late", 1, start=10)])
    assert ids(victims_for(full, need(60, gpu=1))) == ["late"]
    assert ids(victims_for(full, need(60, gpu=1), doomed={("early", 0)})) == ["early"]


@pytest.mark.parametrize(
    "bookings",
    [
        pytest.param([gpus("a", 1, priority=9)], id="equal priority"),
        pytest.param([gpus("a", 1, maintenance=True)], id="maintenance"),
        pytest.param([gpus("a", 1, state=BookingState.PREPARED)], id="prepared"),
        pytest.param([gpus("a", 1), gpus("b", 1, group="a", generation=1)], id="changing"),
        pytest.param([gpus("a", 1), gpus("b", 1, state=BookingState.DRAFT, replaces=("a",))], id="claimed"),
    ],
)
def test_some_bookings_are_never_victims(bookings):
    assert victims_for(instance({"gpu": 1}, bookings), need(60, gpu=1)) is None


def test_the_buffer_of_a_booking_that_has_ended_is_not_evicted():
    planner = instance({"gpu": 1}, [gpus("a", 1)], buffer_s=30)
    assert ids(victims_for(planner, need(10, gpu=1), start=70, now=59)) == ["a"]
    assert victims_for(planner, need(10, gpu=1), start=70, now=60) is None
