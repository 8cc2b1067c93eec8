"""Confirming: on all peers or on none, however often it is asked."""

import asyncio

import pytest

from tests.sites import at, path_of

BOTH = ["lyon/pool", "paris/pool"]
ACCESS = {"ssh": "gpu-1"}


@pytest.fixture
async def held(lyon, paris, nice):
    """A hold of nice that fills lyon and paris."""
    await lyon.offer(gpu=1)
    await paris.offer(gpu=1, access=ACCESS)
    return await nice.hold(on=BOTH, gpu=1, during="10:00-11:00")


async def states(*sites):
    return [each["state"] for site in sites for each in await site.bookings()]


async def refusal(site, scheduling, body=None, expect=409):
    return (await site.call("POST", f"{path_of(scheduling)}/confirm", body, expect=expect))["code"]


async def test_a_confirmed_scheduling_no_longer_expires(federation, lyon, paris, nice, held):
    federation.clock.set("08:04:59")
    confirmed = await nice.confirm(held)
    assert (confirmed.state, confirmed.start, confirmed.end) == ("confirmed", at("10:00"), at("11:00"))
    assert confirmed.hold_expires_at is None
    await federation.at("09:00")
    assert await states(lyon, paris) == ["confirmed"] * 2
    assert await nice.get(held) == confirmed


async def test_repeated_and_simultaneous_confirmations_give_one_answer(federation, lyon, paris, nice, held):
    replica = await federation.site("nice")
    first, *others = await asyncio.gather(*(site.confirm(held) for site in [nice, replica] * 2))
    assert [*others, await nice.confirm(held)] == [first] * 4
    assert await states(lyon, paris) == ["confirmed"] * 2


async def test_a_confirmation_outlives_a_restart_of_every_peer(lyon, paris, nice, held):
    confirmed = await nice.confirm(held)
    for site in (lyon, paris, nice):
        await site.restart()
    assert await nice.get(held) == await nice.confirm(held) == confirmed
    assert len((await nice.check(on=BOTH, gpu=1, during="10:00-11:00")).conflicts) == 2


async def test_with_an_owner_down_nothing_is_confirmed_and_the_hold_stands(lyon, paris, nice, held):
    await paris.stop()
    response = await nice.http.post(f"{path_of(held)}/confirm")
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert "paris" in response.json()["detail"]
    assert ((await nice.get(held)).state, await states(lyon)) == ("held", ["draft"])

    await paris.start()
    assert (await nice.confirm(held)).state == "confirmed"
    assert await states(lyon, paris) == ["confirmed"] * 2


async def test_while_an_owner_hesitates_the_others_are_prepared(federation, lyon, paris, nice, held):
    asked, given_up = asyncio.Event(), asyncio.Event()

    async def hesitate(subject, data):
        asked.set()
        await given_up.wait()
        return b"not an answer"

    await paris.stop()
    stand_in = federation.network.connect()
    await stand_in.serve("scheduler.v1.peer.paris.nice.prepare", hesitate)
    confirming = asyncio.create_task(refusal(nice, held, expect=503))
    await asked.wait()
    assert ((await nice.get(held)).state, await states(lyon)) == ("confirming", ["prepared"])
    given_up.set()
    await confirming
    assert ((await nice.get(held)).state, await states(lyon)) == ("held", ["draft"])
    await stand_in.close()


async def test_a_hold_whose_confirmation_failed_still_expires(federation, lyon, paris, nice, held):
    await paris.stop()
    await refusal(nice, held, expect=503)
    await nice.stop()
    await federation.at("08:05")
    assert await states(lyon) == []


async def test_an_expired_hold_is_refused_also_from_the_history(federation, lyon, paris, nice, held):
    for now in ("08:05", "09:00", "09:10"):
        await federation.at(now)
        assert await refusal(nice, held) == "hold_expired"
    assert await states(lyon, paris) == []


async def test_only_the_revision_that_was_seen_is_confirmed(lyon, paris, nice, held):
    await nice.hold(on=BOTH, gpu=1, during="12:00-13:00", scheduling_id=held.scheduling_id)
    assert await refusal(nice, held, {"revision": 1}) == "hold_changed"
    assert await states(lyon, paris) == ["draft"] * 2
    for _ in range(2):
        assert (await nice.call("POST", f"{path_of(held)}/confirm", {"revision": 2}))["state"] == "confirmed"


async def test_a_dropped_hold_cannot_be_confirmed(lyon, paris, nice, held):
    await nice.cancel(held)
    assert await refusal(nice, held) == "not_held"
    assert await states(lyon, paris) == []


async def test_an_owner_cannot_confirm_another_peers_scheduling(lyon, held):
    assert await refusal(lyon, held, expect=404) == "not_found"


async def test_access_appears_only_on_confirmed_bookings(lyon, paris, nice, held):
    async def shown():
        return [(await nice.get(held)).bookings[1].access, (await paris.bookings())[0].get("access", {})]

    assert [held.bookings[1].access, *await shown()] == [{}] * 3
    assert [(await nice.confirm(held)).bookings[1].access, *await shown()] == [ACCESS] * 3
    for site in (lyon, paris):
        for path in ("/v1/resources", "/v1/resources/pool", "/v1/planners/paris"):
            assert ACCESS["ssh"] not in str(await site.call("GET", path))


async def test_the_phase_follows_the_clock(federation, nice, held):
    await nice.confirm(held)
    for now, state, phase in (
        ("09:59:59", "confirmed", "upcoming"),
        ("10:00:00", "confirmed", "active"),
        ("10:59:59", "confirmed", "active"),
        ("11:00:00", "completed", "ended"),
    ):
        federation.clock.set(now)
        scheduling = await nice.get(held)
        assert (scheduling.state, scheduling.phase) == (state, phase)


async def test_a_stale_revision_is_refused_also_after_another_was_confirmed(lyon):
    await lyon.offer(gpu=1)
    seen = await lyon.hold(gpu=1, during="10:00-11:00")
    await lyon.confirm(await lyon.hold(gpu=1, during="15:00-16:00", scheduling_id=seen.scheduling_id))
    problem = await lyon.call("POST", f"{path_of(seen)}/confirm", {"revision": 1}, expect=409)
    assert problem["code"] == "hold_changed"
