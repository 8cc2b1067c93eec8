"""`serve --slurm` as a process of its own, which can be killed."""

import time
from datetime import datetime

import pytest

from tests.backends.slurm.scenes import HOUR, after
from tests.processes import Processes
from tests.servers.slurm import OTHER_USER, USER
from tests.sites import step
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("slurm")

MAIN = {
    "backend": {"kind": "slurm", "grants": {"peer:lyon": {"users": [USER]}}},
    "instances": [{"id": name, "capacity": {"cpu": 8}} for name in ("n1", "n2")],
}


@pytest.fixture
def lyon(slurm, tmp_path):
    with Processes(tmp_path) as processes:
        lyon = processes.serve("lyon", "--slurm", env={"TZ": "America/New_York", "SQUEUE_USERS": "games"})
        lyon.call("PUT", "/v1/resources/main", MAIN, expect=201)
        yield lyon


def check(site, start, nodes=1, hold=False):
    workflow = {"steps": [step("lyon/main", {"cpu": 8}, nodes=nodes)]}
    body = {"workflow": workflow, "start": after(start), "end": after(start + HOUR), "hold": hold}
    return site.call("POST", "/v1/check", body)


def book(site, start, nodes=1):
    path = f"/v1/schedulings/{check(site, start, nodes, hold=True)['scheduling_id']}"
    return path, site.call("POST", f"{path}/confirm")


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


def agree(slurm, site):
    """How many reservations there are, if they equal the ledger and the ledger knows it."""
    bookings = site.items("/v1/bookings")
    if any(each["enforcement"] != "enforced" for each in bookings):
        return None
    booked = {
        each["access"]["slurm_reservation"]: (each["instance"], seconds(each["start"]), seconds(each["end"]))
        for each in bookings
    }
    listed = slurm.reservations().items()
    held = {name: (each["Nodes"], int(each["StartTime"]), int(each["EndTime"])) for name, each in listed}
    return len(held) if held == booked else None


def test_two_booked_nodes_are_for_the_granted_user_from_the_first_seconds_until_the_cancellation(slurm, lyon):
    path, booked = book(lyon, start=4, nodes=2)
    assert [each["enforcement"] for each in booked["bookings"]] == ["enforced"] * 2
    inside = f"--reservation={booked['bookings'][0]['access']['slurm_reservation']}"

    outsider = slurm.submit("--time=5", user=OTHER_USER)
    own = slurm.submit(inside, "--nodes=2", "--ntasks=4", "--time=5", user=USER)
    intruder = slurm.run("sbatch", inside, "--wrap", "true", user=OTHER_USER, check=False)
    assert "Access denied to requested reservation" in intruder.stderr

    until(lambda: slurm.job(own) == "RUNNING")
    assert 0 <= int(slurm.job(own, "StartTime")) - seconds(booked["start"]) <= 5
    assert slurm.job(outsider) == "PENDING"

    lyon.call("DELETE", path, expect=204)
    until(lambda: (slurm.job(own), slurm.job(outsider)) == ("CANCELLED", "RUNNING"))
    until(lambda: check(lyon, start=60, nodes=2)["status"] == "busy")


def test_after_a_silent_slurm_a_move_a_cancellation_and_a_kill_the_reservations_equal_the_ledger(slurm, lyon):
    (moved, _), (cancelled, _), (_, kept) = (book(lyon, start=hours * HOUR) for hours in (1, 3, 5))
    assert agree(slurm, lyon) == 3

    with slurm.stopped():
        lyon.call("DELETE", cancelled, expect=204)
        began = time.monotonic()
        assert check(lyon, start=3 * HOUR, nodes=2)["available"]
        assert time.monotonic() - began < 2
        changed = lyon.call("PATCH", moved, {"start": after(7 * HOUR)})
        assert changed["bookings"][0]["enforcement"] == "pending"
        lyon.kill()
    name = kept["bookings"][0]["access"]["slurm_reservation"]
    slurm.run("scontrol", "delete", f"ReservationName={name}")

    lyon.start()
    until(lambda: agree(slurm, lyon) == 2, 30)
    assert lyon.call("GET", moved)["start"] == changed["start"]
