"""The commands, at a site whose cluster is in memory. `test_running.py` has the real ones."""

import json
import os
import subprocess
from datetime import UTC, datetime

import pytest
from msgspec import structs
from structlog.testing import capture_logs

from scheduler_svc.client import Client
from tests.backends.served import GRANTS, served_cluster
from tests.client.served import PROGRAM, started
from tests.sites import step
from tests.waiting import until

TEN = "--at '2100-01-04 10:00' --for 1h"
SITE = """
resources:
  hpc:
    backend:
      kind: Slurm
      grants: {"project:climate": {users: [%s]}}
    instances: [{id: "n[1-2]", capacity: {cpu: 8}}]
"""


@pytest.fixture
def lyon(tmp_path):
    with capture_logs(), served_cluster(tmp_path) as lyon:  # its log would be among what commands print
        yield lyon


@pytest.fixture
def client(lyon):
    with Client(lyon.url, "") as client:
        yield client


@pytest.fixture
def srun(tmp_path, monkeypatch):
    """One that prints its arguments."""
    (tmp_path / "srun").write_text('#!/bin/sh\necho srun "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


def book(run, flags=TEN):
    return run(f"book --on lyon/hpc {flags} --json").json["scheduling_id"]


def book_steps(run, tmp_path, steps, flags="--at '2100-01-04 10:00'"):
    (tmp_path / "steps.json").write_text(json.dumps({"steps": steps}))
    return run(f"book {flags} --json", tmp_path / "steps.json").json["scheduling_id"]


def two_steps(first_s):
    return [
        step("lyon/hpc", {"cpu": 1}, id="a", duration_s=first_s),
        step("lyon/hpc", {"cpu": 2}, id="b", after=["a"], duration_s=600),
    ]


def test_show_and_wait_say_how_it_is_enforced_and_lists_mark_a_risk(run, lyon):
    name = book(run, f"--nodes 2 --cpu 1.5 --memory 2Gi --gpu 1 {TEN}")
    (reservation,) = lyon.cluster.held
    assert run(f"show {name}").lines[-2:] == [
        "lyon/hpc (n[1-2]) is enforced.",
        f"sbatch --reservation={reservation} --nodes=2 --ntasks-per-node=1 --cpus-per-task=2 --mem=2048M "
        "--gres=gpu:1 --time=59 --time-min=1 job.sh",
    ]
    assert "at risk" not in run("list").out

    lyon.cluster.down = {"n2": "drained"}
    lyon.reconcile()
    risk = "lyon/hpc (n[1-2]) is at risk: n2 is drained."
    until(lambda: risk in run(f"show {name}").lines)
    assert risk in run(f"wait {name} --timeout 0").err
    assert "confirmed, at risk" in run("list").out
    assert "confirmed, at risk" in run("list bookings").out
    assert "On lyon, n2 is drained" in run("events --notices").out
    assert "at_risk" not in run("events").out


def test_backends_says_whether_each_answers(run, lyon):
    book(run)
    assert run("backends").lines[0] == "Slurm answers."
    lyon.cluster.reachable = False
    lyon.reconcile()
    until(lambda: run("backends").lines[0] == "Slurm cannot be used: Slurm does not answer")
    assert run("backends --json").json["items"][0]["reachable"] is False


def test_a_back_end_outlasts_a_round_trip_and_comes_from_a_file(run, client, tmp_path):
    def stored():
        return client.resource("hpc").backend

    before = stored()
    for view in (lambda: client.resource("hpc"), lambda: next(client.resources())):
        client.put_resource("hpc", view())
        assert stored() == before
        assert stored().grants.keys() == GRANTS.keys()

    (site := tmp_path / "site.yaml").write_text(SITE % "'ada,root'")
    assert "resources.hpc: `backend.grants` of project:climate" in run("apply", site).err
    site.write_text(SITE % "ada, 1001")
    assert run("apply", site).code == 0
    assert stored().grants["project:climate"].users == ["ada", "1001"]


def test_run_refuses_at_once_what_cannot_work(run, client, srun, tmp_path, monkeypatch):
    def refusal(line):
        ran = run(f"run {line}")
        assert ran.code == 1
        return ran.err

    client.put_resource("plain", {"instances": [{"id": "a", "capacity": {"cpu": 1}}]})
    plain = run(f"book --on lyon/plain {TEN} --json").json["scheduling_id"]
    assert "lyon/plain has no back end" in refusal(f"{plain} -- true")

    name = book_steps(run, tmp_path, two_steps(600))
    assert "has 2 reservations. Choose one with --step: a, b" in refusal(f"{name} -- true")
    assert "has no booking of its own for 'c': it has a, b" in refusal(f"{name} --step c -- true")
    assert "--image is for Kubernetes" in refusal(f"{name} --step a --image x -- true")
    assert "the word `:`" in refusal(f"{name} --step a -- echo a : b")
    shared = book_steps(run, tmp_path, two_steps(600), TEN)
    assert "for 'a': it has lyon/hpc" in refusal(f"{shared} --step a -- true")
    assert "has not started" in refusal(f"{shared} --step lyon/hpc --timeout 0 -- true")
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    assert "There is no `srun` here" in refusal(f"{name} --step a -- true")
    run(f"cancel {name}")
    assert "is cancelled" in refusal(f"{name} -- true")


@pytest.mark.parametrize(
    "access",
    [
        {"slurm_reservation": "a b"},
        {"namespace": "--help", "priority_class": "p", "node_selector": "a=b"},
        {"namespace": "n", "priority_class": "p", "node_selector": "a='b"},
    ],
)
def test_access_of_another_form_never_becomes_an_argument(run, lyon, access):
    lyon.cluster.access = lambda _: access
    name = book(run)
    assert "that is not valid" in run(f"show {name}").lines[-1]
    assert "that is not valid" in run(f"run {name} {'--image x' * ('namespace' in access)} -- true").err


def test_run_follows_a_move_and_waits_until_the_cluster_holds_it(run, client, lyon, srun, tmp_path):
    lyon.cluster.reachable = False
    name = book(run)
    with started([*PROGRAM, "run", name, "--url", lyon.url, "--", "work"], tmp_path) as (process, output):
        until(lambda: "is pending: Slurm does not answer" in output(), 60)
        assert run(f"move {name} --to now").code == 0
        until(lambda: "waits for its back end" in output())
        assert "srun" not in output()
        lyon.cluster.reachable = True
        lyon.reconcile()
        assert process.wait(30) == 0
        assert f"--reservation={next(iter(lyon.cluster.held))} " in output()


def test_run_waits_for_the_step_that_it_is_given(run, client, lyon, srun, tmp_path):
    name = book_steps(run, tmp_path, two_steps(3), "--at now")
    second = max(each.start for each in client.scheduling(name).bookings)
    ran = subprocess.run([*PROGRAM, "run", name, "--step", "b", "--", "work"], capture_output=True, text=True)
    assert "--cpus-per-task=2 " in ran.stdout, ran.stderr
    assert datetime.now(UTC) >= second


def test_run_takes_the_next_occurrence_of_a_series(run, srun):
    name = book(run, f"{TEN} --cron '0 10 * * *' --count 3")
    run(f"cancel {name} --occurrence 0")
    assert "waits until 2100-01-05 10:00" in run(f"run {name} --timeout 0 -- true").err


def test_checkin_and_run_keep_a_booking_from_being_released(run, client, srun):
    assert "needs no check-in" in run(f"checkin {book(run)}").out
    client.put_resource("hpc", structs.replace(client.resource("hpc"), checkin_within_s=600))
    later = run("book --on lyon/hpc --cpu 1 --at '2100-02-01 10:00' --for 1h")
    assert "Check in by 2100-02-01 10:10" in later.out
    assert "Check-in opens at" in run(f"checkin {later.out.split()[1].rstrip(':')}").err

    by_hand, by_run = (book(run, f"--cpu 1 --at {datetime.now(UTC):%FT%TZ} --for 1h") for _ in range(2))
    assert run(f"checkin {by_hand}").out == f"Checked in to {by_hand}.\n"
    assert client.scheduling(by_run).checkin_by
    subprocess.run([*PROGRAM, "run", by_run, "--", "true"], check=True, capture_output=True)
    assert client.scheduling(by_run).checked_in_at
