"""Flexible plans beside a released peer."""

import pytest

from scheduler_svc.client import Client, Invalid
from tests.flexible.test_flexible import chain
from tests.released.test_clusters import offer
from tests.released.test_federation import confirm, hour, path
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("released federation")

NODES = [{"id": name, "capacity": {"gpu": 8}} for name in "xy"]


def test_a_released_owner_gives_one_instance_and_preempts_the_whole(peers):
    old, today = peers["released"], peers["today"]
    pool = offer(old, today, NODES)
    steps = [each | {"after": []} for each in chain(pool, pool)]
    body = {"workflow": {"steps": steps}, "layout": "flexible", "start": hour(0)}
    booked = confirm(today, today.call("POST", "/v1/check", body))
    assert (booked["end"], len({each["instance"] for each in booked["bookings"]})) == (hour(2), 1)

    moved = today.call("PATCH", path(booked), {"start": hour(3)})
    assert moved["end"] == hour(5)

    closed = {"resource": pool.partition("/")[2], "start": hour(4), "end": hour(5), "force": True}
    old.call("PUT", f"/v1/maintenance/{closed['resource']}", closed, expect=201)
    until(lambda: today.call("GET", path(booked))["state"] == "preempted")


def test_a_released_coordinator_refuses_the_layout(peers):
    pool = offer(peers["released"], peers["today"], NODES)
    with Client(peers["released"].url, "") as client, pytest.raises(Invalid, match="layout"):
        client.check({"steps": chain(pool, pool)}, layout="flexible")
