import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.quantities import spell_amount, to_amounts, to_quantities


@pytest.mark.parametrize(
    ("dimension", "quantities", "amount"),
    [
        ("cpu", [0.25, "0.25", ".25", "250m", " 250 m ", "25e-2"], 250),
        ("cpu", [1.1, "1100m"], 1100),
        ("cpu", [0.0001, 1e-300, "0.5m"], 1),
        ("memory", ["32Gi", "32GiB", "32 gib", "32768Mi", 2**35, float(2**35)], 2**35),
        ("storage", ["500GB", "500G", "500 gb", "0.5TB", "5e11", 5e11], 500 * 10**9),
        ("storage", ["1E", "1EB", "1E18"], 10**18),
        ("memory", ["0.1Ki"], 103),
        ("cpu", ["123456789n", "123457u"], 124),
        ("cpu", ["100u"], 1),
        ("memory", ["1288490188800m", "1.2Gi"], 1_288_490_189),
        ("gpu", [0, "0", -0.0], 0),
        ("gpu", [2**63 - 1, str(2**63 - 1)], 2**63 - 1),
    ],
)
def test_every_spelling_reads_the_same(dimension, quantities, amount):
    for quantity in quantities:
        assert to_amounts({dimension: quantity}, "demand") == {dimension: amount}, quantity


@pytest.mark.parametrize(
    ("dimension", "quantities", "cause"),
    [
        ("cpu", [-1, -0.5, "-1m"], "must not be negative"),
        ("gpu", [0.5, "1.5", "500m"], "must be a whole number"),
        ("memory", [2**63, "8Ei", "1e999", 1e300], "is too large"),
        ("storage", ["4000m", "512m", "100u"], "has `.`, a fraction of a byte"),
        ("cpu", [2**62], "is too large"),
        ("cpu", ["", "many", "4 cores", "1,5", "1_0", "٣", "1e9999", "nan"], "must be a number"),
        ("cpu", [float("nan"), float("inf")], "must be a number"),
    ],
)
def test_a_bad_amount_is_refused_with_its_field_and_cause(dimension, quantities, cause):
    for quantity in quantities:
        with pytest.raises(Invalid, match=f"^`demand.{dimension}` {cause}") as refusal:
            to_amounts({"fine": 1, dimension: quantity}, "demand")
        assert refusal.value.detail.endswith(f"got {quantity!r}")


@given(st.integers(0, 2**63 - 1), st.integers(0, 2**63 - 1))
def test_amounts_survive_being_written_as_quantities(cpu, memory):
    amounts = {"cpu": cpu, "memory": memory}
    assert to_amounts(to_quantities(amounts), "demand") == amounts


@pytest.mark.parametrize(
    ("dimension", "amount", "text"),
    [
        ("cpu", 500, "0.5 cpu"),
        ("cpu", 48_000, "48 cpu"),
        ("gpu", 2, "2 gpu"),
        ("memory", 0, "0 B memory"),
        ("memory", 2**35, "32 GiB memory"),
        ("memory", 3 * 2**29, "1.5 GiB memory"),
        ("storage", 50 * 10**9, "50 GB storage"),
        ("storage", 2048 * 10**9, "2.048 TB storage"),
    ],
)
def test_amounts_are_spelt_in_the_units_that_people_gave(dimension, amount, text):
    assert spell_amount(dimension, amount) == text
