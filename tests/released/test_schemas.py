"""Today's schemas contain the released ones. tests/api/ shows that the files describe today's program."""

import json
from functools import partial

import pytest

from tests.released.program import TODAY
from tests.released.schemas import Use, asyncapi_breaks, openapi_breaks, schema_breaks

pytestmark = pytest.mark.xdist_group("released schemas")  # they share the slow comparisons of patterns

SENT = ["resource", "workflow", "check-request"]
READ = ["check-result", "scheduling", "problem"]
BETWEEN_PEERS = [
    *("planner-update", "snapshot-request", "snapshot-page"),
    *("hold", "prepare", "verdict", "report", "answer"),
]
CHECKERS = {"openapi.json": openapi_breaks, "asyncapi.json": asyncapi_breaks} | {
    f"{name}.schema.json": partial(schema_breaks, use=use)
    for use, names in ((Use.SENDS, SENT), (Use.READS, READ), (Use.BOTH, BETWEEN_PEERS))
    for name in names
}

GONE = object()
SCHEMAS = "components schemas"
CHECK = "paths /v1/check post"
CANCEL = "paths /v1/schedulings/{id} delete"


def read(program, name):
    return json.loads((program.tree / "schemas" / name).read_text())


def breaks_after(released, name, place, value):
    """What the checker says of the released document with one value replaced, added or removed."""
    changed = node = read(released, name)
    *steps, last = [int(step) if step.isdigit() and len(step) == 1 else step for step in place.split()]
    for step in steps:
        node = node[step]
    if value is GONE:
        del node[last]
    else:
        node[last] = value(node[last]) if callable(value) else value
    return list(CHECKERS[name](read(released, name), changed))


def plus(item):
    return lambda items: [*items, item]


def test_every_released_schema_is_checked(released):
    assert {path.name for path in (released.tree / "schemas").iterdir()} == set(CHECKERS)


@pytest.mark.parametrize("name", CHECKERS)
def test_todays_schema_contains_the_released_one(released, name):
    breaks = list(CHECKERS[name](read(released, name), read(TODAY, name)))
    assert not breaks, "\n".join(breaks)


@pytest.mark.parametrize(
    ("place", "value", "complaint"),
    [
        ("paths /v1/check", GONE, "POST /v1/check is gone"),
        (f"{CHECK} operationId", "V1Check", "operationId was check"),
        (f"{CHECK} security", [], "need for a token"),
        (f"{CHECK} parameters", [], "header:Idempotency-Key is gone"),
        (f"{CHECK} parameters 0 required", True, "header:Idempotency-Key is newly required"),
        (f"{CHECK} requestBody required", True, "the body is newly required"),
        (f"{CHECK} responses 409", GONE, "status 409 is gone"),
        (f"{CANCEL} parameters 1 schema minimum", 1, "query:occurrence has a narrower minimum"),
        ("components responses Problem429 headers", GONE, "header Retry-After is gone"),
        ("components responses Problem400 content", {}, "application/problem+json is gone"),
        (f"{SCHEMAS} Step properties after", GONE, "Step.after is gone"),
        (f"{SCHEMAS} Step required", plus("demand"), "Step.demand is newly required"),
        (f"{SCHEMAS} Step properties id maxLength", 5, "Step.id has a narrower maxLength"),
        (f"{SCHEMAS} Step properties resource pattern", lambda p: p.replace(r"|\*", ""), "narrower pattern"),
        (f"{SCHEMAS} CheckRequest properties hold default", False, "hold has another default"),
        (f"{SCHEMAS} CheckRequest properties hold anyOf 1", GONE, "hold may no longer be null"),
        (f"{SCHEMAS} Conflict required 0", GONE, "Conflict.resource is no longer always there"),
        (f"{SCHEMAS} Conflict properties instance type", ["string", "null"], "instance may newly be null"),
        (f"{SCHEMAS} Conflict properties cause", {"enum": ["booking"]}, "Cause has lost the value"),
        (f"{SCHEMAS} Status enum", plus("over_budget"), "Status has the new value over_budget"),
        (f"{SCHEMAS} Placement enum 0", GONE, "Placement has lost the value"),
    ],
)
def test_a_break_of_the_http_api_is_caught(released, place, value, complaint):
    assert complaint in "\n".join(breaks_after(released, "openapi.json", place, value))


@pytest.mark.parametrize(
    ("name", "place", "value", "complaint"),
    [
        ("asyncapi.json", "channels hold address", "scheduler.v2.hold", "{from}.hold is gone"),
        ("asyncapi.json", "operations receive_api_check", GONE, "receive_api_check is gone"),
        ("asyncapi.json", f"{SCHEMAS} Outcome enum", plus("later"), "Outcome has the new value later"),
        ("asyncapi.json", f"{SCHEMAS} Report properties seats", GONE, "Report.seats is gone"),
        ("hold.schema.json", "$defs Line required", plus("price"), "Line.price is newly required"),
        ("hold.schema.json", "$defs Line required 0", GONE, "Line.number is no longer always there"),
    ],
)
def test_a_break_of_a_message_is_caught(released, name, place, value, complaint):
    assert complaint in "\n".join(breaks_after(released, name, place, value))


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (f"{SCHEMAS} Step properties count", {"type": "integer"}),
        (f"{SCHEMAS} Step properties id maxLength", 10_000),
        (f"{SCHEMAS} Conflict required", plus("end")),
        (f"{SCHEMAS} Conflict properties end", {"type": ["null", "string"], "format": "date-time"}),
        (f"{SCHEMAS} Conflict properties cause", lambda reference: {"allOf": [reference]}),
        (f"{SCHEMAS} CheckRequest properties asap", lambda union: {"oneOf": union["anyOf"]}),
    ],
)
def test_an_addition_or_another_spelling_is_no_break(released, place, value):
    assert breaks_after(released, "openapi.json", place, value) == []


def test_a_renamed_component_is_compared_by_what_it_allows(released):
    then = read(released, "openapi.json")
    renamed = json.loads(json.dumps(then).replace('/schemas/Step"', '/schemas/WorkflowStep"'))
    components = renamed["components"]["schemas"]
    components["WorkflowStep"] = components.pop("Step")
    assert list(openapi_breaks(then, renamed)) == []
    del components["WorkflowStep"]["properties"]["after"]
    assert "Step.after is gone" in openapi_breaks(then, renamed)
