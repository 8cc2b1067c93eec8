"""Strategies that damage a valid document, mostly in ways that get past the first line of validation."""

import copy
import json
import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from scheduler_svc.model.time import FOREVER, LATEST
from tests.sites import at

NOW = int(at("08:00").timestamp())
NUMBERS = [0, 1, 2, 3, 100, NOW - 1, NOW, NOW + 60, LATEST - 1, LATEST, FOREVER, 2**62, 2**63 - 1]
ODD_NUMBERS = [-1, LATEST + 1, 2**63, 2**64, 10**400, 0.5, 1e-320, 1e308, 3660 * 86_400]
TIMES = [
    "0001-01-01T00:00:00Z",
    "0001-01-01T00:00:00+23:59",
    "0002-01-01T00:00:00Z",
    "1970-01-01T00:00:00Z",
    "2027-01-04T08:00:00Z",
    "2999-12-31T23:59:59Z",
    "3000-01-01T00:00:00Z",
    "9999-12-31T23:59:59.9999999-23:59",
]
TEXTS = [
    "",
    " ",
    "*",
    "a.b",
    "a b\r\n",
    "\0",
    "\ud800",
    "x\udfff",
    "\N{SUPERSCRIPT TWO}",
    "a" * 128,
    "é" * 1024,
]
TEXTS += [
    "a",
    "pool",
    "lyon",
    "*/pool",
    "7Ei",
    "1e999",
    "nan",
    "inf",
    "9" * 5000,
    "draft",
    "held",
    "preempted",
]
ANYTHING = [None, True, False, [], {}, [None], [[]], {"": {}}, *NUMBERS, *ODD_NUMBERS, *TIMES, *TEXTS]

junk = st.binary(max_size=40) | st.sampled_from(
    [
        b"",
        b"null",
        b"[" * 5000,
        b'{"a":' * 5000,
        b"\x1f\x8b\x08junk",
        b"\xff\xfe{",
        b"\xef\xbb\xbf",
        b'{"\xff":1}',
    ]
)


def examples(count):
    """Examples share one peer, so damage adds up, and shrinking could not repeat it."""
    return settings(
        max_examples=count * int(os.environ.get("SCHEDULER_TEST_EFFORT", "1")),
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def mutated(draw, valid):
    random = draw(st.randoms(use_true_random=True))
    root = [copy.deepcopy(valid)]
    for _ in range(random.choice([1, 1, 2, 3])):
        if places := list(_places(root[0])):
            _damage(random, *random.choice(places))
    return root[0]


def messages(*valid):
    """One in eight is junk."""
    damaged = st.sampled_from(valid).flatmap(mutated).map(lambda document: json.dumps(document).encode())
    return st.sampled_from([damaged] * 7 + [junk]).flatmap(lambda strategy: strategy)


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def _damage(random, parent, key):
    match random.choice(["alike"] * 5 + ["anything", "drop", "repeat"]):
        case "alike":
            parent[key] = _alike(random, parent[key])
        case "anything":
            parent[key] = copy.deepcopy(random.choice(ANYTHING))
        case "drop":
            del parent[key]
        case "repeat" if isinstance(parent, list):
            parent.append(copy.deepcopy(parent[key]))
        case "repeat":
            parent[random.choice(TEXTS)] = copy.deepcopy(parent[key])


def _alike(random, value):
    match value:
        case bool():
            return not value
        case int() | float():
            return random.choice(NUMBERS * 2 + ODD_NUMBERS)
        case str():
            return random.choice(TIMES if value.startswith("20") else TEXTS)
    return value
