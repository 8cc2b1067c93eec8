"""Bad input gets a 400 that names the field, and changes nothing."""

import json

import pytest

from scheduler_svc.model import limits
from tests.sites import iso, step, window

GOOD = step("lyon/pool", {"gpu": 1}, id="a", duration_s=60)
CHECK = {"workflow": {"steps": [GOOD]}}
INSTANCE = {"id": "a", "capacity": {"gpu": 1}}

BAD_CHECKS = [
    ({"strat": iso("10:00")}, "`strat`"),
    ({"start": "2027-01-04T10:00:00"}, "`start`: A time needs an offset"),
    ({"start": "tomorrow"}, "`start`"),
    ({"start": 1799056800}, "`start`"),
    ({"start": "9999-12-31T23:59:59-23:00"}, "`start`"),
    (window("11:00-10:00"), "`end`"),
    (window("10:00-10:00"), "`end`"),
    ({"end": iso("08:01")}, "`end`"),
    ({"end": iso("2100-01-01 00:00")}, "`end`"),
    ({"duration_s": -1}, "`duration_s`"),
    ({"duration_s": limits.DURATION_S + 1}, "`duration_s`"),
    ({"duration_s": "1h"}, "`duration_s`"),
    ({"hold": "false"}, "`hold`"),
    ({"priority": 101}, "`priority`"),
    ({"priority": -1}, "`priority`"),
    ({"scheduling_id": "a.b"}, "`scheduling_id`"),
    ({"selected_instances": {"lyon/other": "a"}}, "`selected_instances`"),
    ({"selected_instances": {"lyon/pool": -1}}, "`selected_instances"),
    ({"workflow": None}, "`workflow`"),
]
BAD_STEPS = [
    ({"demand": {"gpu": -1}}, "steps[0].demand.gpu"),
    ({"demand": {"gpu": 0.5}}, "steps[0].demand.gpu"),
    ({"demand": {"gpu": 2**63}}, "steps[0].demand.gpu"),
    ({"demand": {"cpu": 1e308}}, "steps[0].demand.cpu"),
    ({"demand": {"memory": "lots"}}, "steps[0].demand.memory"),
    ({"demand": {"gpu": True}}, "steps[0].demand"),
    ({"demand": {"gpu": None}}, "steps[0].demand"),
    ({"demand": {"": 1}}, "steps[0].demand"),
    ({"duration_s": -1}, "steps[0].duration_s"),
    ({"duration": 60}, "`duration`"),
    ({"resource": "pool"}, "steps[0].resource"),
    ({"resource": "lyon.>/pool"}, "steps[0].resource"),
    ({"resource": "lyon/pool\n"}, "steps[0].resource"),
    ({"resource": None}, "`resource`"),
    ({"id": ""}, "steps[0].id"),
    ({"after": ["ghost"]}, "ghost"),
    ({"after": ["a"]}, "cycle"),
]
BAD_WORKFLOWS = [
    *(({"steps": [GOOD | change]}, named) for change, named in BAD_STEPS),
    ({}, "`steps`"),
    ({"steps": [GOOD, GOOD]}, "steps[1].id"),
    ({"steps": [GOOD | {"after": ["b"]}, GOOD | {"id": "b", "after": ["a"]}]}, "cycle"),
    ({"steps": [GOOD], "storage": [step("lyon/disk", used_by=["ghost"])]}, "storage[0].used_by"),
    ({"steps": [GOOD, GOOD | {"id": "b", "after": ["a"], "duration_s": limits.DURATION_S}]}, "`duration_s`"),
    ({"steps": [step(f"lyon/r{number}") for number in range(limits.RESOURCES + 1)]}, "resources"),
    ({"steps": [GOOD], "name": "n" * (limits.TEXT + 1)}, "name`"),
]
BAD_RESOURCES = [
    ({"instances": None}, "`instances`"),
    ({"kind": "quantum"}, "`kind`"),
    ({"placement": "best"}, "`placement`"),
    ({"buffer_s": -1}, "`buffer_s`"),
    ({"capacity": {"gpu": 1}}, "`capacity`"),
    ({"instances": [INSTANCE, INSTANCE]}, "`instances[1].id`"),
    ({"instances": [INSTANCE | {"id": "a b"}]}, "`instances[0].id`"),
    ({"instances": [INSTANCE | {"capacity": {}}]}, "`instances[0].capacity`"),
    ({"instances": [INSTANCE | {"capacity": {"gpu": -1}}]}, "`instances[0].capacity.gpu`"),
    ({"instances": [INSTANCE | {"capacity": {"memory": "8Ei"}}]}, "`instances[0].capacity.memory`"),
    ({"instances": [INSTANCE | {"access": {"port": 22}}]}, "`instances[0].access"),
]


@pytest.fixture
async def refused(lyon):
    """Sends what must be refused, and gives the problem."""
    await lyon.offer(gpu=1)

    async def send(method, path, body=None, *, named, expect=400, **options):
        seq = lyon.peer.ledger.seq
        problem = await lyon.call(method, path, body, expect=expect, **options)
        assert named in problem["detail"], body
        assert lyon.peer.ledger.seq == seq
        return problem

    return send


async def test_a_bad_check(refused):
    for change, named in BAD_CHECKS:
        await refused("POST", "/v1/check", CHECK | change, named=named)


async def test_a_start_more_than_a_minute_ago(refused):
    problem = await refused("POST", "/v1/check", CHECK | {"start": iso("07:58:59")}, named="`start`")
    assert problem["code"] == "start_in_past"


async def test_a_bad_workflow_stored_or_inline(refused):
    for workflow, named in BAD_WORKFLOWS:
        await refused("PUT", "/v1/workflows/w", workflow, named=named)
        await refused("POST", "/v1/check", {"workflow": workflow}, named=named)


async def test_a_workflow_both_stored_and_inline(lyon, refused):
    await lyon.call("PUT", "/v1/workflows/w", CHECK["workflow"], expect=201)
    await refused("POST", "/v1/workflows/w/check", CHECK, named="`workflow`")


async def test_a_bad_resource(refused):
    for change, named in BAD_RESOURCES:
        await refused("PUT", "/v1/resources/pool", {"instances": [INSTANCE]} | change, named=named)


async def test_a_bad_confirmation(lyon, refused):
    path = f"/v1/schedulings/{(await lyon.hold()).scheduling_id}/confirm"
    await refused("POST", path, {"revision": "1"}, named="`revision`")
    await refused("POST", path, {"revison": 1}, named="`revison`")


async def test_a_bad_id_or_key(refused):
    for bad in ("a.b", "a%20b", "a%0A", "%C3%A9", "*", "x" * 129):
        await refused("PUT", f"/v1/resources/{bad}", {"instances": [INSTANCE]}, named="`id`")
    await refused("POST", "/v1/check", CHECK, headers={"Idempotency-Key": "k" * 256}, named="idempotency key")


async def test_a_bad_query(refused):
    for query, named in (
        ("limit=0", "`limit`"),
        ("limit=1001", "`limit`"),
        ("limit=many", "`limit`"),
        ("state=done", "`state`"),
        ("status=held", "`status`"),
        ("from=2027-01-04T10:00:00", "`from`: A time needs an offset"),
        (f"from={iso('11:00')}&to={iso('10:00')}", "`to`"),
    ):
        await refused("GET", f"/v1/schedulings?{query}", named=named)


async def test_a_body_that_is_not_json(refused):
    for content in (b'{"start": ', b"start=now", b"{} {}", b'{"cron": "\xff"}', b'{"duration_s": NaN}'):
        problem = await refused("POST", "/v1/check", content=content, named="not valid JSON")
        assert problem["code"] == "malformed"
    for content in (b"[]", b"null", b"7"):
        await refused("POST", "/v1/check", content=content, named="Expected `object`")


async def test_a_number_beyond_any_float(refused):
    content = json.dumps(CHECK).replace('"gpu": 1', '"gpu": 1e999')
    await refused("POST", "/v1/check", content=content, named="demand.gpu")


async def test_endless_nesting(refused):
    for opening, closing in ((b"[", b"]"), (b'{"workflow":', b"}")):
        content = opening * 100_000 + b"1" + closing * 100_000
        await refused("POST", "/v1/check", content=content, named="nested too deeply")


async def test_a_body_past_the_limit_with_or_without_a_length(refused):
    content = json.dumps(CHECK).encode().ljust(limits.BODY_BYTES + 1)

    async def chunked():
        yield content

    for body in (content, chunked()):
        problem = await refused("POST", "/v1/check", content=body, expect=413, named="8 MiB")
        assert problem["code"] == "too_large"


async def test_a_body_as_editors_save_it_reads_the_same(lyon):
    await lyon.offer(gpu=1)
    look = CHECK | {"hold": False}
    clean, text = await lyon.call("POST", "/v1/check", look), json.dumps(look, indent=2).replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        assert await lyon.call("POST", "/v1/check", content=text.encode(encoding)) == clean


async def test_the_plus_of_an_offset_need_not_be_escaped_in_a_query(lyon):
    await lyon.offer(gpu=1)
    await lyon.book(gpu=1, during="10:00-11:00")
    assert len((await lyon.call("GET", "/v1/bookings?from=2027-01-04T11:30:00+01:00"))["items"]) == 1


@pytest.mark.parametrize("hold", [False, True])
@pytest.mark.parametrize("on", ["lyon/pool", "paris/pool"])
async def test_a_window_that_ends_past_the_last_year_is_refused(lyon, paris, on, hold):
    await lyon.offer(gpu=1)
    await paris.offer(gpu=1)
    body = lyon.request(on=on, gpu=1, start=iso("2999-12-31 00:00"), duration_s=864_000, hold=hold)
    problem = await lyon.call("POST", "/v1/check", body, expect=400)
    assert "`start`" in problem["detail"] or "`duration_s`" in problem["detail"]


async def test_a_query_on_a_route_that_takes_none_is_refused(lyon):
    await lyon.offer(gpu=1)
    problem = await lyon.call("POST", "/v1/check?hold=false", lyon.request(gpu=1), expect=400)
    assert "`hold`" in problem["detail"]
    assert await lyon.bookings() == []


async def test_an_amount_of_the_wrong_type_names_its_dimension(lyon):
    problem = await lyon.call("POST", "/v1/check", lyon.request(cpu=1, gpu=True), expect=400)
    assert "demand.gpu" in problem["detail"]


@pytest.mark.parametrize("load", [{"a b": {"gpu": 1}}, {"a": {"g pu": 1}}, {"a": {"gpu": "0" * 65}}])
async def test_a_body_that_is_a_plain_mapping_keeps_its_constraints(paris, load):
    await paris.offer(gpu=1)
    refused = await paris.call("PUT", "/v1/resources/pool/usage", load, expect=400)
    assert any(cause in refused["detail"] for cause in ("An id is", "A dimension is", "length <= 64"))
