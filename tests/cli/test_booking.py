import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.client.served import clean_environment

EXAMPLES = Path(__file__).parents[2] / "examples"
TEN = "--at '2100-01-04 10:00'"


def test_book_prints_the_window_in_the_users_zone_and_the_access(run):
    booked = run(f"book --on local/gpu --gpu 2 --cpu 0.5 {TEN} --for 1h30m")

    assert booked.code == 0
    assert booked.lines[0].endswith("(local/gpu): 2100-01-04 10:00 to 11:30 Europe/Paris (1 h 30 min).")
    assert booked.lines[2:] == [
        "local/gpu a100 2100-01-04 10:00 11:30 0.5 cpu, 2 gpu",
        "Access to local/gpu (a100): ssh a100.example",
    ]
    assert [each["start"] for each in run("list --state confirmed --json").json["items"]] == [
        "2100-01-04T09:00:00Z"
    ]


@pytest.mark.parametrize("command", ["check", "book"])
def test_a_refusal_says_why_and_when(run, command):
    run(f"book --on local/gpu --gpu 6 {TEN} --until 13:37")
    crowded = f"{command} --on local/gpu --gpu 4 --at '2100-01-04 09:40' --for 2h"

    refused = run(crowded)

    assert refused.code == 3
    assert refused.lines == [
        "Busy: 2100-01-04 09:40 to 11:40 Europe/Paris (2 h).",
        "local/gpu is short of 2 gpu from 10:00 to 13:37. "
        "Next slot 13:40; earliest 13:37; 20 min fits at 09:40.",
    ]
    assert run(f"{crowded} --json").json["next_slot"] == "2100-01-04T12:40:00Z"
    assert run(f"{crowded} --soonest --json").json["start"] == "2100-01-04T12:37:00Z"


@pytest.mark.parametrize("what", ["local/gpu --gpu 9", "local/tpu", "local/gpu --instance h100"])
def test_what_never_fits_exits_with_4(run, what):
    refused = run(f"book --for 1h --on {what}")

    assert refused.code == 4
    assert refused.lines[0].startswith("Never fits")
    assert what.split()[0] in refused.lines[1]


def test_check_holds_only_when_told_and_a_hold_is_moved_confirmed_and_cancelled(run):
    assert run(f"check --on local/gpu {TEN} --for 1h").code == 0
    assert run("list bookings").lines == ["No bookings."]

    held = run(f"check --on local/gpu {TEN} --for 1h --hold").lines[-1].split()[-1]
    moved = run(f"check --on local/gpu {TEN} --for 2h --hold --scheduling-id {held} --json")

    assert moved.json["scheduling_id"] == held
    assert run(f"confirm {held}").lines[0].startswith(f"Confirmed {held}")
    assert "10:00 to 12:00" in run(f"show {held}").lines[0]
    assert f"{held} local/gpu confirmed 2100-01-04 10:00 12:00 local" in run("list").lines
    assert run("list bookings").lines[-1] == "Times are in Europe/Paris."
    assert run(f"cancel {held}").lines == [f"{held} is cancelled."]


def test_preemption_names_its_victims(run):
    victim = run(f"book --on local/gpu --gpu 8 {TEN} --for 1h --json").json["scheduling_id"]
    urgent = f"--on local/gpu --gpu 1 {TEN} --for 1h --preempt --priority 70"

    assert "Confirming evicts:" in run(f"check {urgent}").lines
    assert run(f"book {urgent}").lines[-2:] == [
        "local/gpu a100 2100-01-04 10:00 11:00 8 gpu 2100-01-04 10:00",
        "What has started runs until it is needed. The rest ends at once.",
    ]
    assert run(f"show {victim} --json").json["state"] == "preempted"


def test_the_examples_apply_and_book(run):
    assert run("apply", EXAMPLES / "site.yaml").code == 0

    assert run(f"book {TEN} --json", EXAMPLES / "workflow.yaml").json["end"] == "2100-01-04T11:30:00Z"
    assert run(f"book notebook {TEN} --instance local/gpu=a100 --json").json["end"] == "2100-01-04T13:00:00Z"
    assert run(f"book --on local/scratch --storage 2TB {TEN} --for 3d").code == 0
    assert run("show notebook").lines[-1] == "session local/gpu 4 cpu, 32 GiB memory, 1 gpu 4 h"
    assert run("show local/scratch").lines[-1] == "local/scratch storage nvme 10 TB storage"
    assert '"storage": 10000000000000\n' in run("show local/scratch --json").out
    assert run("list peers").lines[1].startswith("local fresh")


def test_a_name_is_text_and_never_markup(run, client):
    name = "[bold]x[/oops] :smile: \x1b[2J"
    client.put_workflow("odd", {"name": name, "steps": [{"id": "a", "resource": "local/gpu"}]})

    assert run("list workflows").lines[1] == r"odd [bold]x[/oops] :smile: \x1b[2J 1 local/gpu"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("book", "either a workflow"),
        ("book train --on local/gpu", "either a workflow"),
        ("book train --gpu 1", "go with --on"),
        ("book train --instance a100", "PEER/RES=ID"),
        ("book --on gpu", "PEER/RESOURCE"),
        ("book --on local/gpu --gpu two", "`demand.gpu` must be a number"),
        ("book --on local/gpu --gpu 1 --demand gpu=2", "given twice"),
        ("book --on local/gpu --demand fpga", "NAME=AMOUNT"),
        ("book --on local/gpu --for 90", "not a length"),
        ("book --on local/gpu --for 1h --until 17:00", "not both"),
        ("book --on local/gpu --at 9:00 --asap", "not both"),
        ("book --on local/gpu --at '2030-10-27 02:30'", "comes twice"),
        ("list peers --state held", "schedulings only"),
    ],
)
def test_a_mistake_in_the_flags_exits_with_2(run, line, cause):
    refused = run(line)

    assert (refused.code, refused.out) == (2, "")
    assert cause in refused.err


def test_an_error_exits_with_1_and_is_json_on_request(run):
    missing = run("confirm nothing --json")

    assert (missing.code, missing.json["status"]) == (1, 404)
    assert missing.err == f"Error: {missing.json['detail']}\n"
    assert run("book nowhere.yaml").err == "Error: nowhere.yaml: Cannot read it: No such file or directory\n"


def test_a_peer_that_is_not_there_gets_advice(run):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        failed = run(f"list --url http://127.0.0.1:{deaf.getsockname()[1]}")

    assert failed.code == 1
    assert "scheduler-svc serve" in failed.err


def test_client_commands_do_not_import_the_server(client):
    command = [sys.executable, "-X", "importtime", "-m", "scheduler_svc", "list", "--url", client.url]
    ran = subprocess.run(command, capture_output=True, text=True, check=True, env=clean_environment())

    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "httpx" in imported
    assert not imported & {"scheduler_svc.app", "litestar", "numpy", "motor", "nats", "uvicorn"}


@pytest.mark.parametrize("command", ["check", "check --hold", "book"])
def test_a_misspelt_peer_comes_first_in_the_answer(run, command):
    first = run(f"{command} --on nrth/gpu --gpu 1 {TEN} --for 1h").lines[0]
    assert first == "nrth/gpu is unknown: no such peer is known. The peers are local."
