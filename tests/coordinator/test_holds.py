"""Drafts: making them, checking again within them, and how they expire."""

import asyncio

import pytest

from scheduler_svc.model.protocol import Hold, Line
from scheduler_svc.owner import holds
from tests.sites import at, iso, path_of

BOTH = ["lyon/pool", "paris/pool"]


@pytest.fixture
async def held(lyon, paris):
    """A hold of lyon that fills both peers from 10:00 to 11:00."""
    await lyon.offer(gpu=1)
    await paris.offer(gpu=1)
    return await lyon.hold(on=BOTH, gpu=1, during="10:00-11:00")


def within(held, during, on=BOTH):
    return {"on": on, "gpu": 1, "during": during, "scheduling_id": held.scheduling_id}


async def starts(*sites):
    return [each["start"] for site in sites for each in await site.bookings()]


async def test_a_check_holds_unless_told_only_to_look(lyon):
    await lyon.offer(gpu=1)
    looked = await lyon.call("POST", "/v1/check", lyon.request(gpu=1, during="10:00-11:00", hold=False))
    assert set(looked) == {"available", "status", "start", "end", "bookings"}
    assert await lyon.bookings() == await lyon.items("/v1/schedulings") == []

    reply = await lyon.call("POST", "/v1/check", lyon.request(gpu=1, during="10:00-11:00"))
    (draft,) = await lyon.bookings()
    hold = {"scheduling_id": draft["scheduling_id"], "revision": 1, "hold_expires_at": iso("08:05")}
    assert (reply, draft["state"]) == (looked | hold, "draft")


async def test_a_hold_makes_a_draft_on_every_owner(lyon, paris, held):
    scheduling = await lyon.get(held)
    assert (scheduling.state, scheduling.phase, scheduling.revision) == ("held", "upcoming", 1)
    drafts = await lyon.bookings() + await paris.bookings()
    assert [(each["id"], each["state"]) for each in drafts] == [(b.id, "draft") for b in scheduling.bookings]


async def test_a_refused_hold_leaves_nothing(lyon, paris, held):
    await lyon.offer("spare", gpu=1)
    refused = await lyon.hold(on=["lyon/spare", "paris/pool"], gpu=1, during="10:00-11:00")
    assert (refused.scheduling_id, refused.bookings) == (None, [])
    assert len(await lyon.bookings()) == len(await lyon.items("/v1/schedulings")) == 1


@pytest.mark.parametrize(
    ("asked", "until"),
    [({}, "08:02"), ({"asap": True}, "08:02"), ({"start": iso("08:01")}, "08:10")],
)
async def test_a_hold_lasts_as_set_but_not_past_a_start_that_the_service_chose(federation, asked, until):
    lyon = await federation.site("lyon", hold_ttl=600)
    await lyon.offer(gpu=1)
    assert (await lyon.hold(gpu=1, duration_s=3600, **asked)).hold_expires_at == at(until)


async def test_a_hold_expires_on_every_peer(federation, lyon, paris, held):
    await federation.at("08:04:59")
    assert (await lyon.get(held)).state == "held"
    federation.clock.set("08:05:00")
    expired = await lyon.get(held)
    assert (expired.state, expired.phase, expired.bookings) == ("expired", "ended", [])
    assert await starts(lyon, paris) == []


async def test_drafts_come_back_while_their_coordinator_is_down(federation, lyon, paris, held):
    await lyon.stop()
    await federation.at("08:05")
    assert (await paris.hold(gpu=1, during="10:00-11:00")).available


async def test_a_hold_outlives_a_restart_and_keeps_its_deadline(federation, lyon, paris, held):
    federation.clock.set("08:04")
    await lyon.restart()
    await paris.restart()
    assert (await lyon.get(held)).hold_expires_at == at("08:05")
    assert (await paris.check(gpu=1, during="10:00-11:00")).conflicts[0].cause == "hold"
    assert (await lyon.confirm(held)).state == "confirmed"


async def test_a_new_hold_replaces_the_drafts_and_starts_a_new_deadline(federation, lyon, paris, held):
    await federation.at("08:04")
    again = await lyon.hold(**within(held, "10:30-11:30"))
    assert (again.scheduling_id, again.revision, again.held) == (held.scheduling_id, 2, None)
    assert again.hold_expires_at == at("08:09")
    await federation.at("08:08")
    assert await starts(lyon, paris) == [iso("10:30")] * 2
    assert (await lyon.confirm(held)).start == at("10:30")


async def test_a_new_hold_frees_a_peer_that_it_no_longer_needs(lyon, paris, held):
    await lyon.hold(**within(held, "10:00-11:00", on="lyon/pool"))
    assert (await starts(lyon), await starts(paris)) == ([iso("10:00")], [])


async def test_looking_again_ignores_the_own_drafts_and_leaves_them(lyon, paris, held):
    result = await lyon.check(**within(held, "10:30-11:30"))
    assert (result.available, result.held.start, result.held.end) == (True, at("10:00"), at("11:00"))
    assert ((await lyon.get(held)).revision, await starts(lyon, paris)) == (1, [iso("10:00")] * 2)


async def test_a_refused_second_hold_leaves_the_first(lyon, paris, held):
    await paris.book(gpu=1, during="11:00-12:00")
    result = await lyon.hold(**within(held, "10:30-11:30"))
    assert (result.status, result.held.start, result.held.end) == ("busy", at("10:00"), at("11:00"))
    confirmed = await lyon.confirm(held)
    assert (confirmed.start, confirmed.revision) == (at("10:00"), 1)


async def test_a_second_hold_with_an_owner_down_leaves_the_first(federation, lyon, paris, held):
    await paris.stop()
    result = await lyon.hold(**within(held, "12:00-13:00"))
    assert (result.available, result.status, result.held.start) == (False, "unknown", at("10:00"))
    await paris.start()
    await federation.at("08:01")
    assert (await lyon.confirm(held)).start == at("10:00")
    assert await starts(lyon, paris) == [iso("10:00")] * 2


async def test_of_simultaneous_second_holds_the_last_revision_stands(lyon, paris, held):
    windows = ("12:00-13:00", "13:00-14:00", "14:00-15:00")
    results = await asyncio.gather(*(lyon.hold(**within(held, during)) for during in windows))
    by_revision = {result.revision: iso(f"{result.start:%H:%M}") for result in results}
    assert sorted(by_revision) == [2, 3, 4]
    assert await starts(lyon, paris) == [by_revision[4]] * 2


async def test_only_a_held_scheduling_can_be_held_again(federation, lyon, held):
    async def refusal(site, scheduling, status):
        body = site.request(**within(scheduling, "15:00-16:00"))
        return (await site.call("POST", "/v1/check", body, expect=status))["code"]

    booked = await lyon.book(gpu=1, during="12:00-13:00")
    assert await refusal(lyon, booked, 409) == "not_held"
    assert await refusal(await federation.site("nice"), held, 404) == "not_found"
    federation.clock.set("08:05")
    assert await refusal(lyon, held, 409) == "hold_expired"
    assert (await lyon.call("GET", path_of(booked)))["start"] == iso("12:00")


async def test_simultaneous_holds_spread_over_the_instances(lyon, paris, nice):
    await lyon.offer(gpu=1, instances="abcde")
    asked = (site.hold(on="lyon/pool", gpu=1, during="10:00-11:00") for site in [lyon, paris, nice] * 3)
    results = await asyncio.gather(*asked)
    assert sorted(each.instance for result in results for each in result.bookings) == list("abcde")
    assert len(await lyon.bookings()) == 5


async def test_an_owner_refuses_a_demand_of_zeros_from_a_coordinator_that_lets_it_through(lyon):
    await lyon.offer(gpu=1, access={"ssh": "node"})
    now = lyon.peer.ledger.now()
    line = Line(number=0, resource_id="pool", instance="a", start=now, end=now + 60, demand={"gpu": 0})
    request = Hold(scheduling_id="zeros", generation=1, expires_at=now + 60, lines=[line])
    answer = await lyon.peer.ledger.execute(lambda tx: holds.answer(tx, "paris", request))
    assert (answer.outcome, answer.detail) == ("never_fits", "lyon books no demand that is all zeros")
    assert await lyon.bookings() == []
