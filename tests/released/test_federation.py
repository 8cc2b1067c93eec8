"""A released `serve` and today's on one real NATS. They are shared, so each test has its own resources."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from tests.sites import step
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("released federation")

BEGINS = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) + timedelta(days=7)
ACCESS = {"ssh": "node"}


def hour(number):
    return (BEGINS + timedelta(hours=number)).isoformat().replace("+00:00", "Z")


def path(scheduling):
    return f"/v1/schedulings/{scheduling['scheduling_id']}"


def confirm(coordinator, held):
    return coordinator.call("POST", f"{path(held)}/confirm")


class Pool:
    """A resource on both peers, with two instances of one GPU."""

    def __init__(self, here, there):
        self.id = uuid4().hex
        self.owners = [here, there]
        instances = [{"id": name, "capacity": {"gpu": 1}, "access": ACCESS} for name in "ab"]
        for owner in self.owners:
            owner.call("PUT", f"/v1/resources/{self.id}", {"instances": instances}, expect=201)
        for peer in self.owners:
            until(lambda peer=peer: self.check(peer, hold=False)["available"])

    def check(self, coordinator, on=None, during=(0, 1), **more):
        steps = [step(f"{owner.peer_id}/{self.id}", {"gpu": 1}) for owner in on or self.owners]
        request = {"workflow": {"steps": steps}, "start": hour(during[0]), "end": hour(during[1]), **more}
        return coordinator.call("POST", "/v1/check", request)

    def book(self, coordinator, **request):
        held = self.check(coordinator, **request)
        assert held["available"], held
        return confirm(coordinator, held)

    def bookings(self, owner):
        ours = [each for each in owner.items("/v1/bookings") if each["resource"].endswith(self.id)]
        return {(each["scheduling_id"], each["state"], each["start"], each["end"]) for each in ours}

    def everywhere(self, *expected):
        return all(self.bookings(owner) == set(expected) for owner in self.owners)


def booking(scheduling, state="confirmed", during=(0, 1)):
    return scheduling["scheduling_id"], state, *map(hour, during)


@pytest.fixture(params=["released", "today"])
def here(request, peers):
    return peers[request.param]


@pytest.fixture
def there(here, peers):
    return next(peer for peer in peers.values() if peer is not here)


@pytest.fixture
def pool(here, there):
    return Pool(here, there)


def test_the_released_peer_runs_the_released_code(released, peers, tmp_path):
    command = [sys.executable, "-c", "import scheduler_svc; print(scheduler_svc.__file__)"]
    env = {name: str(value) for name, value in peers["released"].env.items()}
    assert subprocess.check_output(command, env=env, cwd=tmp_path, text=True).startswith(str(released.tree))


def test_a_hold_is_confirmed_changed_and_cancelled_on_both(here, pool):
    held = pool.check(here)
    assert pool.everywhere(booking(held, "draft"))

    booked = confirm(here, held)
    assert [each["access"] for each in booked["bookings"]] == [ACCESS] * 2
    until(lambda: pool.everywhere(booking(held)))

    for change, during in (
        ({"end": hour(3)}, (0, 3)),
        ({"end": hour(2)}, (0, 2)),
        ({"start": hour(5)}, (5, 7)),
    ):
        changed = here.call("PATCH", path(held), change)
        assert (changed["start"], changed["end"]) == tuple(map(hour, during))
        until(lambda during=during: pool.everywhere(booking(held, during=during)))

    here.call("DELETE", path(held), expect=204)
    until(pool.everywhere)


def test_a_hold_is_checked_again_and_dropped(here, pool):
    held = pool.check(here)
    assert pool.check(here, during=(2, 3), scheduling_id=held["scheduling_id"])["revision"] == 2
    until(lambda: pool.everywhere(booking(held, "draft", (2, 3))))
    here.call("DELETE", path(held), expect=204)
    until(pool.everywhere)


def test_each_sees_what_the_other_has_booked(here, there, pool):
    first, second = pool.book(here), pool.book(there)
    assert len({(each["resource"], each["instance"]) for each in first["bookings"] + second["bookings"]}) == 4
    for peer, other in ((here, there), (there, here)):
        until(lambda peer=peer, other=other: not pool.check(peer, on=[other], hold=False)["available"])
        refused = pool.check(peer, on=[other])
        assert (refused["status"], refused["earliest_start"]) == ("busy", hour(1))


def test_a_victim_of_the_other_program_goes_on_both_peers(here, there, pool):
    kept, victim = pool.book(there, priority=90), pool.book(there)
    urgent = {"on": [there], "preemption": True}
    until(lambda: pool.check(here, hold=False, **urgent).get("victims"))
    held = pool.check(here, **urgent)
    assert [each["id"] for each in held["victims"]] == [victim["bookings"][1]["id"]]
    assert there.call("GET", path(victim))["state"] == "confirmed"

    confirm(here, held)

    until(lambda: there.call("GET", path(victim))["state"] == "preempted")
    until(lambda: pool.bookings(there) == {booking(kept), booking(held)})
    until(lambda: pool.bookings(here) == {booking(kept)})


def test_an_owner_reports_a_preemption_to_the_other_program(here, there, pool):
    kept, victim = pool.book(here, priority=90), pool.book(here)
    urgent = pool.book(there, on=[there], preemption=True)
    until(lambda: here.call("GET", path(victim))["state"] == "preempted")
    until(lambda: pool.bookings(there) == {booking(kept), booking(urgent)})
    until(lambda: pool.bookings(here) == {booking(kept)})


def test_one_occurrence_of_a_series_is_cancelled_on_both(here, pool):
    series = pool.book(here, cron="0 * * * *", count=3)
    here.call("DELETE", f"{path(series)}?occurrence=1", expect=204)
    until(lambda: pool.everywhere(booking(series), booking(series, during=(2, 3))))


@pytest.fixture
def on_released(peers):
    """Books a GPU of the released peer through today's, and gives the booking and its pool."""
    today, released = peers["today"], peers["released"]
    pool = Pool(today, released)
    instances = [{"id": name, "capacity": {"gpu": 4}} for name in "ab"]
    released.call("PUT", f"/v1/resources/{pool.id}", {"instances": instances})
    large = {"workflow": {"steps": [step(f"released/{pool.id}", {"gpu": 4})]}, "hold": False}
    until(lambda: today.call("POST", "/v1/check", large)["available"])
    return pool, lambda **request: pool.book(today, on=[released], **request)


def gpus_at(owner, scheduling):
    listed = owner.call("GET", f"/v1/bookings?limit=1000&from={hour(-24 * 8)}")["items"]
    ours = [each for each in listed if each["scheduling_id"] == scheduling["scheduling_id"]]
    return [
        (each["instance"], each["demand"]["gpu"]) for each in sorted(ours, key=lambda each: each["start"])
    ]


@pytest.mark.parametrize("running", [False, True])
def test_a_released_owner_gives_another_demand_but_no_second_node(peers, on_released, running):
    today, (_, book) = peers["today"], on_released
    booked = book(start=(datetime.now(UTC) - timedelta(seconds=10)).isoformat()) if running else book()

    today.call("PATCH", path(booked), {"demand": {"gpu": 3}})
    today.call("PATCH", path(booked), {"end": hour(2)})
    for size in ({"nodes": 2}, {"copies": 2, "demand": {"gpu": 1}}):
        refused = today.call("PATCH", path(booked), size, expect=409)
        assert "runs a release that gives a scheduling one instance" in refused["detail"]
    until(lambda: gpus_at(peers["released"], booked) == [("a", 1)] * running + [("a", 3)])


def test_an_occurrence_on_a_released_owner_keeps_the_instance_of_its_series(peers, on_released):
    today, released, (pool, book) = peers["today"], peers["released"], on_released
    series, on_a = book(cron="0 * * * *", count=3), {f"released/{pool.id}": "a"}
    today.call("PATCH", f"{path(series)}?occurrence=0", {"start": hour(4), "demand": {"gpu": 4}})
    until(lambda: gpus_at(released, series) == [("a", 1), ("a", 1), ("a", 4)])

    book(during=(6, 7), selected_instances=on_a)
    assert (
        today.call("PATCH", f"{path(series)}?occurrence=0", {"start": hour(6)}, expect=409)["code"] == "busy"
    )

    book(during=(4, 5), selected_instances=on_a, preemption=True)
    until(lambda: today.call("GET", path(series))["occurrences"][0]["state"] == "preempted")
    refused = today.call("PATCH", f"{path(series)}?occurrence=1", {"start": hour(9)}, expect=409)
    assert "runs a release that cannot change a series once an occurrence has been" in refused["detail"]


def test_a_series_that_has_begun_keeps_its_times_on_a_released_owner(peers, on_released):
    today, (_, book) = peers["today"], on_released
    until(lambda: datetime.now(UTC).second < 55)  # a start may lie only a minute back
    just_now = datetime.now(UTC).replace(second=0, microsecond=0)
    series = book(start=just_now.isoformat(), end=None, duration_s=60, cron="* * * * *", count=5)
    refused = today.call("PATCH", f"{path(series)}?occurrence=4", {"start": hour(0)}, expect=409)
    assert "cannot give an occurrence other times once its series has begun" in refused["detail"]
    resized = today.call("PATCH", f"{path(series)}?occurrence=4", {"demand": {"gpu": 2}})
    assert [each["demand"]["gpu"] for each in resized["bookings"]] == [1, 1, 1, 1, 2]


def test_a_released_coordinator_names_the_size_that_it_does_not_know(peers):
    released = peers["released"]
    booked = Pool(released, peers["today"]).book(released)
    assert "nodes" in released.call("PATCH", path(booked), {"nodes": 2}, expect=400)["detail"]
