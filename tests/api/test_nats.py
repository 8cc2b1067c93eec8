"""Check, confirm and cancel for other services, over the bus."""

import json

import pytest

from scheduler_svc.federation.link import Link
from tests.sites import iso, step, window

WANTED = {"on": ["lyon/pool", "paris/pool"], "gpu": 1, "during": "10:00-11:00"}


@pytest.fixture
async def ask(federation, lyon, paris):
    """Calls lyon as another service does."""
    await lyon.offer(gpu=2)
    await paris.offer(gpu=2)
    bus = federation.network.connect()

    async def request(verb, body, caller="billing"):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return json.loads(await bus.request(f"scheduler.v1.api.lyon.{caller}.{verb}", data, 10))

    yield request
    await bus.close()


async def test_a_service_holds_confirms_and_cancels(ask, lyon, paris):
    named = {"scheduling_id": (await ask("check", lyon.request(**WANTED)))["scheduling_id"]}
    confirmed = await ask("confirm", named)
    assert (confirmed["state"], confirmed["project"]) == ("confirmed", "billing")
    assert await lyon.call("GET", f"/v1/schedulings/{named['scheduling_id']}") == confirmed
    assert [await ask("cancel", named), await ask("cancel", named)] == [{}, {}]
    assert await lyon.bookings() == await paris.bookings() == []


async def test_answers_and_problems_are_those_of_http(ask, lyon):
    await lyon.book(gpu=2, during="10:30-11:30")
    for during, status in (("09:00-10:00", 200), ("10:00-11:00", 200), ("07:00-08:00", 400)):
        body = lyon.request(gpu=1, during=during, hold=False)
        assert await ask("check", body) == await lyon.call("POST", "/v1/check", body, expect=status)


async def test_a_large_body_may_have_nulls_and_unknown_fields_too(ask, lyon):
    steps = [step("lyon/pool", {"gpu": 1}, id=str(number), duration_s=60) for number in range(500)]
    body = lyon.request(steps=steps, hold=False, end=None, newer_field=1)
    assert len((await ask("check", body))["bookings"]) == len(steps)


async def test_a_stored_workflow_is_named_in_the_body(ask, lyon):
    await lyon.call("PUT", "/v1/workflows/train", {"steps": [step("paris/pool", duration_s=600)]}, expect=201)
    held = await ask("check", {"workflow_id": "train", "start": iso("10:00")})
    assert (held["available"], held["end"]) == (True, iso("10:10"))
    assert (await ask("check", {"workflow_id": "other"}))["code"] == "not_found"


async def test_unknown_fields_are_ignored_and_a_null_list_is_empty(ask):
    steps = [step("lyon/pool", after=None, colour="red")]
    body = {"workflow": {"steps": steps, "storage": None}, "trace": {"id": 7}, **window("10:00-11:00")}
    assert (await ask("check", body))["available"]


async def test_a_stale_revision_is_refused(ask, lyon):
    named = {"scheduling_id": (await ask("check", lyon.request(**WANTED)))["scheduling_id"]}
    assert (await ask("check", lyon.request(**WANTED, **named)))["revision"] == 2
    problem = await ask("confirm", named | {"revision": 1})
    assert (problem["status"], problem["code"]) == (409, "hold_changed")


async def test_idempotency_keys_are_kept_per_caller(ask, lyon, paris):
    body = lyon.request(**WANTED, idempotency_key="k")
    first = await ask("check", body)
    assert await ask("check", body) == first
    assert (await ask("check", body | {"priority": 0}))["code"] == "idempotency_key_reused"
    assert (await ask("check", body, caller="portal"))["scheduling_id"] != first["scheduling_id"]
    assert len(await paris.bookings()) == 2


async def test_a_bad_message_gets_a_problem_and_the_subscription_lives_on(ask, lyon):
    for verb, body, status, named in (
        ("check", b"\xff\x00", 400, "JSON"),
        ("check", b"", 400, "JSON"),
        ("check", b"[" * 100_000, 400, "nested"),
        ("check", [], 400, "object"),
        ("check", {}, 400, "`workflow`"),
        ("check", lyon.request(start="2027-01-04T10:00:00"), 400, "`start`"),
        ("confirm", {}, 400, "`scheduling_id`"),
        ("cancel", {"scheduling_id": 7}, 400, "`scheduling_id`"),
        ("cancel", {"scheduling_id": "nothing"}, 404, "nothing"),
        ("book", {}, 404, "book"),
    ):
        problem = await ask(verb, body)
        assert (problem["status"], named in problem["detail"]) == (status, True), problem
    assert await lyon.bookings() == []
    assert (await ask("check", lyon.request(**WANTED)))["available"]


async def test_a_hold_too_large_for_one_message_is_answered_without_its_bookings(ask, lyon):
    steps = [step("lyon/pool", {"gpu": 1}, id=f"{number:0900}", duration_s=1) for number in range(1050)]
    held = await ask("check", lyon.request(steps=steps))
    assert (held["available"], "bookings" in held) == (True, False)
    assert len((await lyon.call("GET", f"/v1/schedulings/{held['scheduling_id']}"))["bookings"]) == 1050


async def test_an_unexpected_error_is_a_problem_that_names_its_log_line(ask, lyon, monkeypatch):
    monkeypatch.setattr(lyon.peer.checks, "check", lambda *_: 1 / 0)
    problem = await ask("check", lyon.request(**WANTED))
    assert (problem["status"], problem["code"]) == (500, "internal")
    assert problem["detail"].startswith("The service failed. Its log has the cause, under ")
    assert lyon.peer.throttle.requests == 0


async def test_an_unexpected_error_in_a_peers_call_is_a_problem_too(lyon):
    await Link(lyon.bus, lyon.settings).serve("fail", dict, lambda *_: 1 / 0)
    reply = await lyon.bus.request("scheduler.v1.peer.lyon.paris.fail", b"{}", 10)
    assert json.loads(reply)["code"] == "internal"


async def test_a_quoted_key_over_http_is_the_same_key(ask, lyon):
    body = lyon.request(**WANTED)
    first = await ask("check", body | {"idempotency_key": 'run "7"'}, caller="default")
    for key in ('run "7"', r'"run \"7\""'):
        assert await lyon.call("POST", "/v1/check", body, headers={"Idempotency-Key": key}) == first


async def test_slots_are_paged_as_over_http(ask, lyon):
    await lyon.book(gpu=2, during="11:00-12:00")
    body = lyon.request(**WANTED, finish_by=iso("18:00"))
    first = await ask("slots", {**body, "limit": 1})
    assert first == await lyon.call("POST", "/v1/slots?limit=1", body)
    rest = await ask("slots", {**body, "cursor": first["next"]})
    assert rest["items"] == [{"start": iso("12:00"), "latest_start": iso("17:00")}]


async def test_a_service_gets_lists_and_changes(ask, lyon):
    request = lyon.request(gpu=1, during="10:00-10:30", cron="0 * * * *", count=2)
    named = {"scheduling_id": (await ask("check", request))["scheduling_id"]}
    await ask("confirm", named)

    change = named | {"occurrence": 1, "onwards": True, "demand": {"gpu": 2}, "revision": 1}
    assert (await ask("preview", change))["occurrences"] == [1]
    changed = await ask("change", change)
    assert (await ask("cancel", named | {"revision": 1}))["code"] == "hold_changed"
    assert [each["demand"] for each in changed["bookings"]] == [{"gpu": 1}, {"gpu": 2}]
    assert await ask("get", named) == changed
    assert await ask("list", {"state": "confirmed"}) == await lyon.call("GET", "/v1/schedulings")
    assert await ask("list", {"from": iso("12:00"), "colour": 1}) == {
        "items": [],
        "next": None,
        "warnings": ["`colour` is not a field, and was ignored"],
    }
