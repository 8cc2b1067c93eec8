import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.limits import DURATION_S
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.graph import Target
from scheduler_svc.planning.plan import Layouts, Part
from tests.planning import brute
from tests.planning.builders import graph, step, stored

POOL = Target("site/pool")


def plans(items, **sizes):
    return Layouts(graph(*items)).suiting({Target(f"site/{name}"): each for name, each in sizes.items()})


def times(plan):
    return {part.step: (part.start, part.end) for parts in plan.parts.values() for part in parts}


@st.composite
def workflows(draw):
    steps = []
    for number in range(draw(st.integers(1, 9))):
        after = draw(st.lists(st.sampled_from([each.id for each in steps]), max_size=2)) if steps else []
        demand = draw(
            st.sampled_from([{"gpu": 1}, {"gpu": 2}, {"gpu": 3}, {"gpu": 4}, {"gpu": 0, "cpu": 1}, {}])
        )
        on = draw(st.sampled_from(["site/a", "site/a", "site/b"]))
        steps.append(step(str(number), draw(st.integers(1, 9)), after, on, **demand))
    users = draw(st.lists(st.sampled_from([each.id for each in steps]), max_size=3))
    return draw(st.permutations(steps)), stored("data", users, storage=1)


@given(workflows(), st.integers(4, 7))
def test_steps_keep_their_order_fit_their_instance_and_never_wait_for_nothing(workflow, size):
    steps, data = workflow
    capacity = {"gpu": size, "cpu": 9000}
    [plan] = plans([*steps, data], **{each.resource[-1]: [capacity] for each in steps})
    at, waited = times(plan), set()
    for each in steps:
        start, end = at[each.id]
        ready = max((at[name][1] for name in each.after), default=0)
        assert ready <= start
        assert end - start == each.duration_s
        neighbours = [other for other in steps if other.resource == each.resource]
        load = brute.seconds([(*at[other.id], (other.demand or capacity)["gpu"]) for other in neighbours])
        assert load.max() <= size
        for time in range(ready, start):
            waited.add(each.resource)
            running = [other for other in neighbours if time in range(*at[other.id])]
            exclusive = running and not all(other.demand for other in [each, *running])
            assert exclusive or load[time] + (each.demand or capacity)["gpu"] > size
    assert {target.resource for target in plan.serialised} == waited
    users = [at[name] for name in data.used_by or [each.id for each in steps]]
    assert at["data"] == (min(start for start, _ in users), max(end for _, end in users))
    assert plan.length == max(end for _, end in at.values())


def test_the_critical_path_goes_first():
    [plan] = plans(
        [step("side", 5, gpu=1), step("head", 1, gpu=1), step("tail", 9, ["head"], "x/y")], pool=[{"gpu": 1}]
    )
    assert times(plan) == {"head": (0, 1), "side": (1, 6), "tail": (1, 10)}


def test_each_size_of_instance_gets_its_own_plan_shortest_first():
    sizes = [{"gpu": 1}, {"gpu": 2}, {"gpu": 8}, {"gpu": 5}, {"gpu": 4}]
    found = plans([step(name, 10, gpu=2) for name in "abcd"], pool=sizes)
    assert [(plan.length, plan.serialised) for plan in found] == [
        (10, []),
        (20, [POOL]),
        (40, [POOL]),
    ]
    assert [sum(plan.suits(POOL, size) for size in sizes) for plan in found] == [1, 3, 4]


def test_a_step_above_every_instance_suits_none():
    [plan] = plans([step("a", 10, gpu=9)], pool=[{"gpu": 8}])
    assert not plan.suits(POOL, {"gpu": 8})


def test_steps_queue_for_what_storage_leaves_of_their_instance():
    items = [step("a", 10, storage=30), step("b", 10, storage=30), stored("data", on="site/pool", storage=50)]
    [plan] = plans(items, pool=[{"storage": 100}])
    assert times(plan) == {"a": (0, 10), "b": (10, 20), "data": (0, 20)}
    assert plan.suits(POOL, {"storage": 100})


def test_a_whole_instance_step_needs_whichever_instance_it_gets():
    [plan] = plans([step("a", 10), step("b", 5, "a", gpu=1)])
    assert plan.demand(POOL, {"gpu": 4}).load == {"gpu": [(0, 10, 4), (10, 15, 1)]}
    assert plan.demand(POOL, {"gpu": 2}, buffer_s=1).load == {"gpu": [(0, 11, 2), (11, 16, 1)]}
    assert plan.at_peak(60).parts == {POOL: [Part(POOL, 0, 60, {})]}


def test_a_window_is_booked_at_the_peak_of_each_dimension():
    [plan] = plans([step("a", 5, gpu=1), step("b", 9, gpu=2), step("c", 5, "b", memory=7)])
    assert plan.at_peak(60).parts == {POOL: [Part(POOL, 0, 60, {"gpu": 3, "memory": 7})]}


def test_an_untimed_step_and_its_storage_are_open_ended():
    [plan] = plans([step("a", 10, gpu=1), step("b", None, "a", gpu=2), stored("in", "a"), stored("out", "b")])
    assert times(plan) == {"a": (0, 10), "b": (10, FOREVER), "in": (0, 10), "out": (10, FOREVER)}
    assert plan.length == FOREVER


def test_a_step_after_an_untimed_one_books_the_peak_from_the_start():
    [plan] = plans([step("a", gpu=1), step("b", 10, "a", gpu=2)])
    assert plan.parts == {POOL: [Part(POOL, 0, FOREVER, {"gpu": 2})]}


def test_storage_alone_is_open_ended():
    [plan] = plans([stored("data", storage=5)])
    assert times(plan) == {"data": (0, FOREVER)}


@pytest.mark.parametrize(("count", "beside"), [(2, []), (4000, []), (2, [step("open", gpu=1)])])
def test_steps_that_add_up_past_the_limit_are_refused(count, beside):
    chain = [step(str(n), DURATION_S, [str(n - 1)] if n else [], gpu=1) for n in range(count)]
    with pytest.raises(Invalid, match="`duration_s` add up to more than"):
        plans(chain + beside)
