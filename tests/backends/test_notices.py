"""Notices tell of risks, and reach only those who ask."""

import json

import pytest

from tests.backends import test_enforcement
from tests.backends.test_enforcement import MORNING, NODES, job
from tests.sites import step

cluster = test_enforcement.cluster

EVERY_NODE = [step("lyon/pool", {"cpu": 8}, nodes=3)]


async def news(site, **query):
    return [(each["type"], each.get("reason")) for each in await site.items("/v1/events", **query)]


@pytest.mark.parametrize("asker", ["lyon", "paris"])
async def test_a_risk_and_its_end_are_told_once_and_only_on_request(federation, cluster, lyon, paris, asker):
    site = {"lyon": lyon, "paris": paris}[asker]
    await site.book(steps=EVERY_NODE, during=MORNING)
    for down in ({"n2": "down"}, {"n2": "down", "n3": "drained"}, {}):
        cluster.down = down
        await federation.run_for(2)
        await lyon.restart()
        cluster.connect(lyon)

    confirmed, enforced = ("confirmed", None), ("enforced", None)
    assert await news(site, notices=True) == [confirmed, ("at_risk", "On lyon, n2 is down"), enforced]
    assert await news(site) == await news(lyon) == [confirmed]
    if site is paris:
        assert await news(lyon, notices=True) == [confirmed, ("at_risk", "n2 is down"), enforced]


async def test_a_move_off_a_failed_node_says_why_and_is_no_risk(federation, cluster, lyon, paris):
    await paris.book(on="lyon/pool", cpu=8, during=MORNING)
    cluster.down = {"n1": "down"}
    await federation.run_for(2)
    for site in (paris, lyon):
        assert (await news(site, notices=True))[1:] == [("moved", "On lyon, n1 is down")]


async def test_a_risk_ends_when_the_booking_finds_another_node(federation, cluster, lyon, paris):
    await paris.book(on="lyon/pool", cpu=8, during=MORNING)
    for down in (NODES, ["n1"]):
        cluster.down = dict.fromkeys(down, "down")
        await federation.run_for(2)
    for site in (lyon, paris):
        assert [kind for kind, _ in await news(site, notices=True)][1:] == ["at_risk", "moved", "enforced"]


async def test_a_risk_ends_when_its_user_moves_the_booking(federation, cluster, lyon, paris):
    booked = await paris.book(on="lyon/pool", cpu=8, during=MORNING)
    cluster.busy = [job(node, "10:30") for node in NODES]
    await federation.run_for(2)
    await paris.change(booked, start="12:00")
    await federation.work()
    for site in (lyon, paris):
        assert [kind for kind, _ in await news(site, notices=True)][1:] == ["at_risk", "moved", "enforced"]


async def test_notices_have_their_own_subject_and_leave_no_gap_in_pages(federation, cluster, lyon):
    heard = []

    def hear(subject, data):
        heard.append((subject, json.loads(data)["data"]["type"]))

    await federation.network.connect().listen("scheduler.v1.*.lyon.*", hear)
    booked = await lyon.book(steps=EVERY_NODE, during=MORNING)
    for down in ({"n1": "down"}, {}):
        cluster.down = down
        await federation.run_for(2)
    await lyon.cancel(booked)
    await federation.run_for(2)

    subjects = "events.lyon.confirmed notices.lyon.at_risk notices.lyon.enforced events.lyon.cancelled"
    assert heard == [(f"scheduler.v1.{each}", each.split(".")[2]) for each in subjects.split()]
    assert not len(lyon.peer.ledger.state.events), "all are read from the history"
    assert await news(lyon, cursor="1", limit=1) == [("cancelled", None)]
