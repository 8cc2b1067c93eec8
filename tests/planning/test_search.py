from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.fit import assign, earliest_start, fits, next_slot
from scheduler_svc.planning.graph import Target
from scheduler_svc.planning.plan import Part, Plan
from tests.planning import brute
from tests.planning.builders import (
    SETTLED,
    backlogs,
    booking,
    buffers,
    capacities,
    demands_or_whole,
    instance,
    spans,
    uses,
)

nodes = st.lists(st.tuples(capacities, backlogs, buffers), min_size=1, max_size=3)
wishes = uses(demands_or_whole, spans(10, 12), min_size=1, max_size=2)


@st.composite
def situations(draw):
    """Some plans, and for each the model's (instance, free, wanted) on each resource."""
    site = {name: draw(nodes) for name in "abc"[: draw(st.integers(1, 3))]}
    instances = {
        name: [instance(*n, name=str(i)).free for i, n in enumerate(each)] for name, each in site.items()
    }
    plans, models = [], []
    for _ in range(draw(st.integers(1, 2))):
        wish = {name: draw(wishes) for name in site}
        plans.append(
            Plan(Part(Target(name), *use) for name in site for use in wish[name]).candidates(instances)
        )
        models.append({name: [modelled(*node, wish[name]) for node in site[name]] for name in site})
    return plans, models


def modelled(capacity, backlog, buffer_s, wish):
    wanted = brute.used([(start, end, demand or capacity) for start, end, demand in wish], buffer_s)
    return brute.column(capacity) - brute.taken(backlog, capacity, buffer_s), wanted


@given(situations(), st.integers(0, 30), st.integers(1, 7), st.integers(1, 50))
def test_the_search_agrees_with_trying_every_second(situation, start, step_s, horizon_s):
    plans, models = situation

    def works(time):
        return any(
            all(any(brute.fits(*node, time) for node in each) for each in model.values()) for model in models
        )

    found = earliest_start(plans, start)
    assert found == brute.first(range(start, SETTLED + 1), works)
    assert earliest_start(plans, start, start + step_s) == (found if found <= start + step_s else FOREVER)
    if found != start:
        grid = range(start + step_s, start + horizon_s, step_s)
        assert next_slot(plans, start, found, step_s, horizon_s) == brute.first(grid, works)
    for target, options in plans[0].items():
        expected = [
            str(index) for index, node in enumerate(models[0][target.resource]) if brute.fits(*node, start)
        ]
        assert [
            option.free.instance for option in options if fits(option.free, option.demand, start)
        ] == expected


def busy(*windows):
    return instance({"gpu": 1}, [booking(str(start), start, end, {"gpu": 1}) for start, end in windows]).free


def for_30(**instances):
    return [Plan(Part(Target(name), 0, 30, {"gpu": 1}) for name in instances).candidates(instances)]


def test_resources_must_be_free_together():
    assert earliest_start(for_30(a=[busy((0, 10), (45, 60))], b=[busy((0, 20), (85, 100))]), 0) == 100


def test_a_scheduling_does_not_hop_between_instances():
    assert earliest_start(for_30(a=[busy((15, 50)), busy((0, 15), (40, 70))]), 0) == 50


def test_the_next_slot_skips_a_gap_that_is_off_the_grid_and_stops_before_the_horizon():
    plans = for_30(a=[busy((0, 7), (40, 67))])
    assert earliest_start(plans, 0) == 7
    assert next_slot(plans, 0, 7, step_s=15, horizon_s=76) == 75
    assert next_slot(plans, 0, 7, step_s=15, horizon_s=75) == FOREVER


@st.composite
def crowds(draw):
    """Up to three targets of up to three nodes each, all on one resource, and the model of each pair."""
    site = draw(st.lists(st.tuples(capacities, backlogs, buffers), min_size=2, max_size=5))
    targets = {Target("pool", count): draw(wishes) for count in draw(st.sets(st.integers(1, 3), min_size=1))}
    instances = {"pool": [instance(*node, name=str(index)).free for index, node in enumerate(site)]}
    plan = Plan(Part(target, *use) for target, wish in targets.items() for use in wish)
    model = {target: [modelled(*node, wish) for node in site] for target, wish in targets.items()}
    return plan.candidates(instances), model


@given(crowds(), st.integers(0, 30))
def test_several_nodes_get_the_first_start_at_which_each_has_an_instance_of_its_own(crowd, start):
    candidates, model = crowd
    seats = [target for target in model for _ in range(target.nodes)]

    def works(time):
        fitting = {target: [brute.fits(*node, time) for node in each] for target, each in model.items()}
        return any(
            all(fitting[target][index] for target, index in zip(seats, chosen, strict=True))
            for chosen in permutations(range(len(fitting[seats[0]])), len(seats))
        )

    found = earliest_start([candidates], start)
    assert found == brute.first(range(start, SETTLED + 1), works)
    if found < FOREVER:
        fitting = {t: [c for c in each if fits(c.free, c.demand, found)] for t, each in candidates.items()}
        chosen = assign(fitting)
        assert {target: len(each) for target, each in chosen.items()} == {t: t.nodes for t in model}
        assert len({each.free.instance for target in chosen for each in chosen[target]}) == len(seats)
