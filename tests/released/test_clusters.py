"""Clusters beside a released peer: what it could do goes on, and what is new works or is refused."""

from uuid import uuid4

import pytest

from scheduler_svc.client import Client, Invalid
from tests.limits.test_clusters import fleet
from tests.released.test_federation import confirm, hour, path
from tests.sites import step
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("released federation")

NODE = {"gpu": 8, "cpu": 64}
HOUR = {"start": hour(0), "end": hour(1)}


def check(coordinator, resource, demand=None, more=None, **selector):
    steps = [step(resource, demand or {"gpu": 8}, **selector)]
    return coordinator.call("POST", "/v1/check", {"workflow": {"steps": steps}, **HOUR, **(more or {})})


def offer(owner, viewer, instances, **fields):
    """The name of a new resource, once the viewer knows of it."""
    name = uuid4().hex
    owner.call("PUT", f"/v1/resources/{name}", {"instances": instances, **fields}, expect=201)
    resource = f"{owner.peer_id}/{name}"
    until(lambda: check(viewer, resource, more={"hold": False})["available"])
    return resource


def labelled(count):
    return [{"id": f"g{n}", "capacity": NODE, "labels": {"rack": f"r{n // 2}"}} for n in range(count)]


def instances(coordinator, scheduling):
    return [each["instance"] for each in coordinator.call("GET", path(scheduling))["bookings"]]


@pytest.fixture
def old(peers):
    return peers["released"]


@pytest.fixture
def today(peers):
    return peers["today"]


def test_it_books_a_labelled_resource_and_sees_steps_on_several_nodes(old, today):
    pool = offer(today, old, labelled(3), pack=True)
    assert instances(today, confirm(today, check(today, pool, nodes=2, same="rack"))) == ["g0", "g1"]
    assert instances(old, confirm(old, check(old, pool))) == ["g2"]
    assert check(old, pool)["status"] == "busy"


def test_it_books_among_the_first_instances_of_a_resource_above_its_own_limit(old, today):
    pool = offer(today, old, labelled(10_000))
    assert instances(old, confirm(old, check(old, pool))) == ["g0"]
    last = confirm(today, check(today, pool, nodes=2, where={"rack": "r4999"}))
    assert instances(today, last) == ["g9998", "g9999"]

    window = {"resource": pool, "instances": [f"g{n}" for n in range(2_000)], **HOUR, "force": True}
    booked = confirm(old, check(old, pool))
    today.call("PUT", f"/v1/maintenance/{uuid4().hex}", window, expect=201)
    until(lambda: instances(old, booked) in (["g2000"], ["g2001"]))
    until(lambda: check(old, pool, more={"hold": False})["status"] == "busy")
    old.call("DELETE", path(booked), expect=204)
    until(lambda: booked["scheduling_id"] not in str(today.items("/v1/bookings")))


def test_it_is_sold_no_gpu_without_cores(old, today):
    pool = offer(today, old, labelled(1), default_per_gpu={"cpu": 8})
    refused = check(old, pool, {"gpu": 1})
    assert (refused["status"], "each GPU with 8 cpu" in str(refused["warnings"])) == ("never_fits", True)
    assert check(old, pool, {"gpu": 1, "cpu": 4})["available"]


def test_it_follows_a_move_and_plans_around_rolling_maintenance(old, today):
    pool = offer(today, old, labelled(3))
    booked = confirm(old, check(old, pool))
    window = {"resource": pool, "where": {"rack": "r0"}, "rolling": 1, **HOUR, "force": True}
    today.call("PUT", f"/v1/maintenance/{uuid4().hex}", window, expect=201)
    until(lambda: instances(old, booked) == ["g1"])

    second = {"hold": False, "start": hour(1), "end": hour(2), "selected_instances": {pool: "g1"}}
    until(lambda: check(old, pool, more=second).get("earliest_start") == hour(2))


@pytest.mark.parametrize(
    ("selector", "cause"),
    [
        ({"nodes": 2}, "runs a release that gives a scheduling one instance"),
        ({"copies": 2}, "runs a release that gives a scheduling one instance"),
        ({"where": {"rack": "r1"}}, "rack"),
        ({"same": "rack"}, "rack"),
    ],
)
def test_what_it_cannot_give_is_refused_with_the_cause(old, today, selector, cause):
    pool = offer(old, today, [{"id": name, "capacity": NODE} for name in "ab"])
    refused = check(today, pool, {"gpu": 1}, **selector)
    assert (refused["status"], cause in str(refused["warnings"])) == ("never_fits", True), refused
    assert [each for each in old.items("/v1/bookings") if each["resource"] == pool] == []


def test_its_series_moves_whole_or_loses_an_occurrence(old, today):
    """It reads one instance for each resource, so an occurrence cannot move alone."""
    pool = offer(today, old, labelled(2))
    series = confirm(old, check(old, pool, more={"cron": "0 * * * *", "count": 2}))
    confirm(today, check(today, pool))
    window = {"resource": pool, "instance": "g0", "start": hour(1), "end": hour(2), "force": True}
    closed = today.call("PUT", f"/v1/maintenance/{uuid4().hex}", window, expect=201)
    assert ("moved" in closed, [each["start"] for each in closed["preempted"]]) == (False, [hour(1)])

    def states():
        return [each["state"] for each in old.call("GET", path(series))["occurrences"]]

    until(lambda: states() == ["confirmed", "preempted"])


@pytest.mark.parametrize(
    ("fields", "dry_run"),
    [({}, True), ({"instances": "a"}, False), ({"rolling": 1}, False), ({"soonest": True}, False)],
)
def test_new_kinds_of_maintenance_close_nothing_on_it(old, today, fields, dry_run):
    pool, name = offer(old, today, [{"id": "a", "capacity": NODE}]), uuid4().hex
    with Client(old.url) as client:
        with pytest.raises(Invalid, match=next(iter(fields), "dry_run")):
            client.put_maintenance(name, {"resource": pool, **HOUR, **fields}, dry_run=dry_run)
        assert name not in [each.id for each in client.maintenance_windows()]
        assert client.put_maintenance(name, {"resource": pool, **HOUR}).id == name


def test_it_reads_a_resource_that_takes_several_messages(old, today):
    pool = offer(today, old, fleet())
    assert instances(old, confirm(old, check(old, pool))) == ["g00000"]
