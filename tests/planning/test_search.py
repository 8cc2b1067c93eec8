"""The search for a start, held against trying every second."""

from hypothesis import given
from hypothesis import strategies as st

from scheduler_svc.model.selector import Selector, read_where
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.assignment import best_at, earliest_start, next_slot
from scheduler_svc.planning.candidates import Few, Many
from scheduler_svc.planning.graph import Target
from scheduler_svc.planning.plan import Part, Plan
from tests.planning import brute
from tests.planning.builders import (
    SETTLED,
    backlogs,
    booking,
    buffers,
    capacities,
    clusters,
    demands_or_whole,
    labelled_nodes,
    on_pool,
    planner_of,
    search,
    selectors,
    spans,
    uses,
)

wishes = uses(
    demands_or_whole.filter(lambda d: not d or any(d.values())), spans(10, 12), min_size=1, max_size=2
)
nodes = st.lists(st.tuples(capacities, backlogs), min_size=1, max_size=3)


@st.composite
def situations(draw):
    """Some plans, and for each the model's (free, wanted) of each instance of each resource."""
    site = {name: (draw(nodes), draw(buffers)) for name in "abc"[: draw(st.integers(1, 3))]}
    planners = {name: planner_of(each, buffer_s) for name, (each, buffer_s) in site.items()}
    plans, models = [], []
    for _ in range(draw(st.integers(1, 2))):
        wish = {name: draw(wishes) for name in site}
        plan = Plan(Part(Target(name), *use) for name in site for use in wish[name])
        plans += search(plan, **planners).plans
        models.append(
            {name: [modelled(*node, gap, wish[name]) for node in each] for name, (each, gap) in site.items()}
        )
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
    for candidates in plans[0].targets if len(plans) == len(models) else ():
        model = models[0][candidates.target.resource]
        fitting = candidates.usable.array[candidates.room(start) > 0].tolist()
        assert fitting == [index for index, node in enumerate(model) if brute.fits(*node, start)]


def busy(*windows):
    return {"gpu": 1}, [booking(str(start), start, end, {"gpu": 1}) for start, end in windows]


def for_30(**instances):
    plan = Plan(Part(Target(name), 0, 30, {"gpu": 1}) for name in instances)
    return search(plan, **{name: planner_of(each) for name, each in instances.items()}).plans


def test_resources_must_be_free_together():
    assert earliest_start(for_30(a=[busy((0, 10), (45, 60))], b=[busy((0, 20), (85, 100))]), 0) == 100


def test_a_scheduling_does_not_hop_between_instances():
    assert earliest_start(for_30(a=[busy((15, 50)), busy((0, 15), (40, 70))]), 0) == 50


def test_the_next_slot_skips_a_gap_that_is_off_the_grid_and_stops_before_the_horizon():
    plans = for_30(a=[busy((0, 7), (40, 67))])
    assert earliest_start(plans, 0) == 7
    assert next_slot(plans, 0, 7, step_s=15, horizon_s=76) == 75
    assert next_slot(plans, 0, 7, step_s=15, horizon_s=75) == FOREVER


@given(clusters, buffers, st.booleans(), selectors, wishes, st.integers(0, 30))
def test_nodes_copies_where_and_same_are_exact(cluster, buffer_s, pack, selector, wish, start):
    model = brute.Cluster(cluster, buffer_s)
    found = search(Plan(on_pool(selector, wish)), pool=planner_of(cluster, buffer_s, pack=pack))
    assert bool(found.never) == (model.emptied().most(selector, wish, 0) < selector.count)

    first = earliest_start(found.plans, start)
    assert first == brute.first(range(start, SETTLED + 1), lambda t: model.fits(selector, wish, t))
    if found.plans and first > start:
        (candidates,) = found.plans[0].targets
        assert candidates.lack(start).free == model.most(selector, wish, start)
    if first < FOREVER:
        (chosen,) = best_at(found.plans[0], first, []).chosen.values()
        model.require_room({selector: (wish, {each.index: each.copies for each in chosen})}, first)
        assert len(chosen) == model.fewest_instances(selector, wish, first)


@given(
    clusters,
    buffers,
    selectors,
    demands_or_whole.filter(lambda d: not d or any(d.values())),
    st.integers(0, 30),
)
def test_the_longest_fit_is_exact(cluster, buffer_s, selector, demand, start):
    model = brute.Cluster(cluster, buffer_s)
    plans = search(Plan(on_pool(selector, [(0, 40, demand)])), pool=planner_of(cluster, buffer_s)).plans
    if plans and not model.fits(selector, [(0, 40, demand)], start):
        longest = max((n for n in range(1, 40) if model.fits(selector, [(0, n, demand)], start)), default=0)
        assert max(0, plans[0].targets[0].lack(start).until - start) == longest


@given(clusters, buffers, wishes, st.integers(0, 30))
def test_the_timetable_gives_what_asking_each_instance_gives(cluster, buffer_s, wish, start):
    for plan in search(Plan(on_pool(Selector(), wish)), pool=planner_of(cluster, buffer_s)).plans:
        fields = [getattr(plan.targets[0], name) for name in Few.__dataclass_fields__]
        few, many = Few(*fields), Many(*fields)
        assert many.earliest(start, SETTLED) == few.earliest(start, SETTLED)
        if chosen := few.choose(start, []):
            assert [each.index for each in many.choose(start, [])] == [chosen[0].index]
        else:
            assert many.lack(start).until == few.lack(start).until


@given(st.lists(labelled_nodes, min_size=2, max_size=5), st.lists(labelled_nodes, max_size=3), wishes)
def test_a_timetable_that_was_updated_equals_a_new_one(cluster, later, wish):
    plan = Plan(on_pool(Selector(nodes=2), wish))
    kept = planner_of(cluster)
    earliest_start(search(plan, pool=kept).plans, 0)
    merged = [list(node) for node in cluster]
    for number, (_, backlog, _) in enumerate(later):
        index = number * 2 % len(cluster)
        added = [booking(f"{number}{b.id}", b.start, b.end, b.demand) for b in backlog]
        merged[index][1] = [*merged[index][1], *added]
        kept.offered["pool"][str(index)].update([], added)
        for start in (0, 20):
            ours, new = (search(plan, pool=each).plans for each in (kept, planner_of(merged)))
            assert earliest_start(ours, start) == earliest_start(new, start)
            chosen = [[best_at(each, start, []).places() for each in plans] for plans in (ours, new)]
            assert chosen[0] == chosen[1]


@given(clusters, buffers, st.dictionaries(selectors, wishes, min_size=2, max_size=3), st.integers(0, 30))
def test_several_groups_on_one_resource_are_never_early(cluster, buffer_s, groups, start):
    plan = Plan(part for selector, wish in groups.items() for part in on_pool(selector, wish))
    plans = search(plan, pool=planner_of(cluster, buffer_s)).plans
    if (first := earliest_start(plans, start)) < FOREVER:
        chosen = {
            t.selector: {c.index: c.copies for c in each}
            for t, each in best_at(plans[0], first, []).chosen.items()
        }
        brute.Cluster(cluster, buffer_s).require_room({s: (groups[s], chosen[s]) for s in groups}, first)


def test_steps_of_different_sizes_hand_a_node_over_without_a_buffer():
    plan = Plan(on_pool(Selector(), [(0, 10, {})]) + on_pool(Selector(nodes=2), [(10, 30, {})]))
    assert earliest_start(search(plan, pool=planner_of([busy(), busy((0, 20))], buffer_s=4)).plans, 0) == 14


def test_the_group_with_the_least_choice_chooses_first():
    h100 = Selector(where=read_where({"model": "h100"}, "where"))
    plan = Plan(on_pool(Selector(), [(0, 10, {})]) + on_pool(h100, [(0, 10, {})]))
    assert earliest_start(search(plan, pool=planner_of([(*busy(), {"model": "h100"}), busy()])).plans, 0) == 0
