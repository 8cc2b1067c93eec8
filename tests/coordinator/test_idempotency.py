"""A call that is repeated with its `Idempotency-Key` gets the first answer, and never books twice."""

import asyncio

import pytest

from scheduler_svc.coordinator import idempotency
from tests.sites import iso, path_of, step

WANTED = {"on": ["lyon/pool", "paris/pool"], "gpu": 1, "during": "10:00-11:00"}


@pytest.fixture(autouse=True)
async def offers(lyon, paris):
    await lyon.offer(gpu=8)
    await paris.offer(gpu=8)


async def post(site, body, *, key="k", path="/v1/check", expect=200):
    return await site.call("POST", path, body, headers={"Idempotency-Key": key}, expect=expect)


async def test_a_repeat_gets_the_first_answer_and_another_key_a_new_hold(federation, lyon, paris):
    body = lyon.request(on="paris/pool", gpu=1, duration_s=600)
    first = await post(lyon, body)
    federation.clock.set("08:01")
    assert await post(lyon, body) == first
    assert len(await paris.bookings()) == 1
    assert (await post(lyon, body, key="other"))["start"] == iso("08:03")
    assert len(await paris.bookings()) == 2


async def test_the_order_of_fields_does_not_make_another_body(lyon):
    await lyon.offer(gpu=8, cpu=8)
    demands = {"gpu": 1, "cpu": 2}, {"cpu": 2, "gpu": 1}
    first, second = [await post(lyon, lyon.request(steps=[step("lyon/pool", each)])) for each in demands]
    assert (first["available"], second) == (True, first)


async def test_simultaneous_repeats_on_two_replicas_hold_once(federation, lyon, paris):
    replica = await federation.site("lyon")
    first, *others = await asyncio.gather(
        *(post(site, lyon.request(**WANTED)) for site in [lyon, replica] * 3)
    )
    assert (first["revision"], others) == (1, [first] * 5)
    assert len(await lyon.bookings()) == len(await paris.bookings()) == 1


async def test_a_key_outlives_a_restart(lyon, paris):
    first = await post(lyon, lyon.request(**WANTED))
    await lyon.restart()
    assert await post(lyon, lyon.request(**WANTED)) == first
    assert len(await paris.bookings()) == 1


async def test_a_key_with_another_body_is_refused(lyon):
    first = await post(lyon, lyon.request(**WANTED))
    other_body = await post(lyon, lyon.request(**WANTED | {"gpu": 2}), expect=409)
    other_route = await post(lyon, None, path=f"/v1/schedulings/{first['scheduling_id']}/confirm", expect=409)
    assert other_body["code"] == other_route["code"] == "idempotency_key_reused"
    assert [(each["demand"], each["state"]) for each in await lyon.bookings()] == [({"gpu": 1}, "draft")]


async def test_a_key_is_kept_for_a_day(federation, lyon):
    body = lyon.request(gpu=1, duration_s=600)
    first = await post(lyon, body)
    await federation.at("2027-01-05 07:59:59")
    assert await post(lyon, body) == first
    assert await lyon.bookings() == []
    await federation.at("2027-01-05 08:00:00")
    assert (await post(lyon, body))["start"] == iso("2027-01-05 08:02")


async def test_a_repeat_is_answered_though_its_start_has_passed(federation, lyon):
    first = await post(lyon, lyon.request(**WANTED))
    await federation.at("10:30")
    assert await post(lyon, lyon.request(**WANTED)) == first


async def test_a_refusal_is_repeated_though_there_is_room_by_now(lyon):
    blocker = await lyon.book(gpu=8, during="10:00-11:00")
    first = await post(lyon, lyon.request(**WANTED))
    await lyon.cancel(blocker)
    assert (first["status"], await post(lyon, lyon.request(**WANTED))) == ("busy", first)


async def test_bad_input_does_not_use_up_a_key(lyon):
    await post(lyon, lyon.request(**WANTED | {"gpu": -1}), expect=400)
    assert (await post(lyon, lyon.request(**WANTED)))["available"]


async def test_a_repeated_second_hold_raises_the_revision_once(lyon):
    held = await lyon.hold(**WANTED)
    again = lyon.request(**WANTED | {"gpu": 2}, scheduling_id=held.scheduling_id)
    replies = await asyncio.gather(post(lyon, again), post(lyon, again))
    assert [reply["revision"] for reply in replies] == [2, 2]
    assert (await lyon.get(held)).revision == 2


async def test_a_confirmation_that_failed_may_be_repeated_with_its_key(lyon, paris):
    path = f"{path_of(await lyon.hold(**WANTED))}/confirm"
    await paris.stop()
    await post(lyon, None, path=path, expect=503)
    await paris.start()
    confirmed = await post(lyon, None, path=path)
    assert (confirmed["state"], await post(lyon, None, path=path)) == ("confirmed", confirmed)


async def test_a_project_has_a_limited_number_of_keys_in_a_day(federation, lyon, monkeypatch):
    async def check(key, expect):
        body = lyon.request(gpu=1, start=iso("2027-01-06 10:00"))
        await lyon.call("POST", "/v1/check", body, headers={"Idempotency-Key": key}, expect=expect)

    monkeypatch.setattr(idempotency, "MOST", 2)
    await lyon.offer(gpu=1)
    for key, status in (("a", 200), ("b", 200), ("c", 429), ("a", 200)):
        await check(key, status)
    await federation.at("2027-01-05 08:01")
    await check("c", 200)
