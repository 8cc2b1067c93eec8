"""Released programs beside a peer that has a back end."""

import json
from datetime import UTC, datetime

import pytest

from tests.backends.served import NODES, served_cluster
from tests.processes import Processes
from tests.released.conftest import PATIENT
from tests.released.test_federation import confirm, hour, path
from tests.servers import nats_cluster
from tests.sites import step
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("released back ends")


@pytest.fixture(scope="module")
def pair(released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    with nats_cluster() as bus, Processes(folder) as processes, served_cluster(folder, nats=bus.url) as lyon:
        old = processes.serve("released", nats=bus.url, env=PATIENT | {"PYTHONPATH": released.tree})
        until(lambda: check(old, 0, hold=False)["available"])
        yield old, lyon
        assert "Traceback" not in old.log


def check(coordinator, first_hour, **more):
    window = {"start": hour(first_hour), "end": hour(first_hour + 1)}
    return coordinator.call(
        "POST", "/v1/check", {"workflow": {"steps": [step("lyon/hpc")]}, **window, **more}
    )


def test_a_released_coordinator_gets_the_reservation_and_follows_a_move(pair):
    old, lyon = pair
    booked = confirm(old, check(old, 0))
    (name,) = lyon.cluster.held
    assert [(b["instance"], b["access"]) for b in booked["bookings"]] == [("n1", {"slurm_reservation": name})]

    lyon.cluster.down = {"n1": "down"}
    lyon.reconcile()
    until(lambda: old.call("GET", path(booked))["bookings"][0]["instance"] == "n2")
    assert old.call("GET", path(booked))["bookings"][0]["access"] == {"slurm_reservation": name}
    lyon.cluster.down = {}
    old.call("DELETE", path(booked), expect=204)
    until(lambda: not lyon.cluster.held)


def test_a_released_coordinator_learns_of_a_refusal_with_its_reason(pair, monkeypatch):
    old, lyon = pair
    held = check(old, 2)
    monkeypatch.setattr(lyon.cluster, "refusing", set(NODES))
    problem = old.call("POST", f"{path(held)}/confirm", expect=409)
    assert "Slurm refuses it: Requested nodes are busy" in problem["detail"]
    old.call("DELETE", path(held), expect=204)
    until(lambda: held["scheduling_id"] not in str(lyon.items("/v1/bookings")))
    assert not lyon.cluster.held


def test_the_released_commands_get_the_reservation_and_never_meet_a_notice(pair, released):
    _, lyon = pair

    def run(line, expect=0):
        env = {"SCHEDULER_URL": lyon.url}
        return json.loads(released.run("scheduler_svc", *line.split(), "--json", env=env, expect=expect))

    lyon.reconcile()
    booked = run("book --on lyon/hpc --at now --for 1h")
    assert booked["bookings"][0]["access"] == {"slurm_reservation": next(iter(lyon.cluster.held))}
    lyon.cluster.refusing = set(NODES)
    assert "Requested nodes are busy" in run(f"book --on lyon/hpc --at {hour(4)} --for 1h", 1)["detail"]

    lyon.cluster.refusing, lyon.cluster.down = set(), dict.fromkeys(NODES, "down")
    lyon.reconcile()
    until(lambda: "at_risk" in [each["type"] for each in lyon.items("/v1/events", notices=True)])
    assert run(f"wait {booked['scheduling_id']}")["state"] == "confirmed"
    lyon.call("DELETE", path(booked), expect=204)
    own = [
        each["type"] for each in run("events")["items"] if each["scheduling_id"] == booked["scheduling_id"]
    ]
    assert [kind for kind in own if kind != "started"] == ["confirmed", "cancelled"]
    lyon.cluster.down = {}


def test_a_released_coordinator_cannot_check_in_and_keeps_its_booking(pair):
    old, lyon = pair
    desk = {"checkin_within_s": 1, "instances": [{"id": "a", "capacity": {"cpu": 2}}]}
    lyon.call("PUT", "/v1/resources/desk", desk, expect=201)
    wish = {"workflow": {"steps": [step("lyon/desk", {"cpu": 1})]}, "duration_s": 600}
    until(lambda: old.call("POST", "/v1/check", wish | {"hold": False})["available"])
    wish["start"] = datetime.now(UTC).isoformat()
    theirs, ours = (confirm(each, each.call("POST", "/v1/check", wish)) for each in (old, lyon))
    until(lambda: lyon.call("GET", path(ours))["state"] == "cancelled")
    assert [each.call("GET", path(theirs))["state"] for each in (old, lyon)] == ["confirmed"] * 2
