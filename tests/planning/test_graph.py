import pytest

from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid
from tests.planning.builders import graph, step, stored


@pytest.mark.parametrize(
    ("items", "detail"),
    [
        ([], "A workflow needs `steps` or `storage`"),
        ([step("a"), step("a")], "`steps[1].id` repeats 'a'"),
        ([stored("s"), stored("s")], "`storage[1].id` repeats 's'"),
        ([step("a", after=["b"])], "`steps[0].after` names the unknown step 'b'"),
        ([step("a"), stored("s", ["b"])], "`storage[0].used_by` names the unknown step 'b'"),
        ([step("a", after="a")], "`steps[0].after` closes a cycle: 'a' -> 'a'"),
        (
            [step("a"), step("b", after="ac"), step("c", after="b"), step("d", after="c")],
            "`steps[1].after` closes a cycle: 'b' -> 'c' -> 'b'",
        ),
        ([step("a", gpu=-1)], "`steps[0].demand.gpu` must not be negative: got -1"),
        (
            [step(str(n), on=f"site/r{n}") for n in range(limits.RESOURCES + 1)],
            "`steps` and `storage` name more than 100 resources",
        ),
    ],
)
def test_a_bad_workflow_is_refused_with_the_field_and_the_cause(items, detail):
    with pytest.raises(Invalid) as refusal:
        graph(*items)
    assert refusal.value.detail == detail


def test_a_long_cycle_is_named_briefly():
    with pytest.raises(Invalid, match=r"cycle: '0' -> '1' -> .* -> '8' -> \.\.\.$"):
        graph(*(step(str(n), after=[str((n - 1) % 5000)]) for n in range(5000)))


def test_tails_are_the_longest_paths_ahead_with_durations_rounded_up():
    diamond = graph(step("a", 0.2), step("b", 5, "aa"), step("c", 9, "a"), step("d", 2.5, "bc"))
    assert diamond.tails == [13, 8, 12, 3]
