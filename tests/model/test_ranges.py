import random

import pytest

from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.ranges import compress, expand


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("g1", "g1"),
        ("g[08-11]", "g08 g09 g10 g11"),
        ("g[9-10]", "g9 g10"),
        ("g[1-3,7],h1", "g1 g2 g3 g7 h1"),
        ("b, a[1, 2]", "b a1 a2"),
        ("r[1-2]n[01-02]-ib", "r1n01-ib r1n02-ib r2n01-ib r2n02-ib"),
    ],
)
def test_a_range_stands_for_its_ids(text, ids):
    assert expand(text, "id") == ids.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g[5-1]", "reversed range 5-1"),
        ("g[1-5", "not closed"),
        ("g[[1-5]]", "not closed"),
        ("g1-5]", "without a"),
        ("g[a-f]", "must have numbers"),
        ("g[]", "must have numbers"),
        ("g[1-]", "must have numbers"),
        ("g[1-010]", "pads 1 and 010 differently"),
        ("g1,,g2", "empty id"),
        ("", "empty id"),
        ("g[1-10001]", "more than 10,000"),
        ("g[1-999999999999999999]", "more than 10,000"),
        ("g[1-9999]n[1-9999]", "more than 10,000"),
        ("g[1-6000],h[1-6000]", "more than 10,000"),
        ("g" * 2000 + "[1-9999]", "too long"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_range_names_its_field_and_its_cause(text, cause):
    with pytest.raises(Invalid, match=f"`--instances`.*{cause}"):
        expand(text, "--instances")


def test_ids_fold_into_ranges():
    assert compress(["g3", "g1", "g2", "g7", "h1", "login", "g2"]) == "g[1-3,7],h1,login"
    assert compress(expand("g[0001-2000]", "id")) == "g[0001-2000]"
    assert compress(expand("g[8-120]", "id")) == "g[8-120]"
    assert compress([]) == ""


def test_folded_ids_expand_to_the_same_ids():
    rng = random.Random(12)
    for _ in range(500):
        ids = {"".join(rng.choices("g-00199", k=rng.randint(1, 4))) for _ in range(rng.randint(1, 60))}
        assert sorted(expand(compress(ids), "id")) == sorted(ids)
