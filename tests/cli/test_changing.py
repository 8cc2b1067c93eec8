from datetime import UTC, datetime, timedelta

import pytest

from tests.client.served import GPU

TEN = "--at '2100-01-04 10:00'"
NIGHTLY = "--on local/gpu --gpu 4 --at 2100-01-04 --cron '0 22 * * *' --for 2h"


@pytest.fixture
def book(run):
    return lambda flags: run(f"book --on local/gpu {flags} --json").json["scheduling_id"]


def test_a_booking_is_extended_shortened_and_moved(run, book):
    mine = book(f"{TEN} --for 1h")

    assert "10:00 to 11:30" in run(f"extend {mine} --by 30m").lines[0]
    assert "10:00 to 17:00" in run(f"extend {mine} --until 17:00").lines[0]
    assert "10:00 to 16:00" in run(f"shorten {mine} --by 1h").lines[0]
    assert "10:00 to 12:00" in run(f"shorten {mine} --until 12:00").lines[0]
    assert run(f"move {mine} --to '2100-01-05 09:00' --json").json["end"] == "2100-01-05T10:00:00Z"


def test_a_refused_change_states_the_limit_and_changes_nothing(run, book):
    mine = book(f"--gpu 4 {TEN} --for 1h")
    book("--gpu 6 --at '2100-01-04 12:00' --for 1h")

    refused = run(f"extend {mine} --by 3h")

    assert refused.code == 3
    assert refused.lines == [
        "Busy: 2100-01-04 10:00 to 14:00 Europe/Paris (4 h). Nothing has changed.",
        "local/gpu is short of 2 gpu from 12:00 to 13:00. "
        "It can last until 12:00 (2 h); the whole length fits from 13:00.",
    ]
    moved = run(f"move {mine} --to '2100-01-04 11:30' --json")
    assert (moved.code, moved.json["code"], moved.json["longest_fit_s"]) == (3, "busy", 1800)
    assert "10:00 to 11:00" in run(f"show {mine}").lines[0]


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("extend {}", 2, "either --by or --until"),
        ("shorten {} --by 1h --until 11:00", 2, "either --by or --until"),
        ("extend {} --by 30", 2, "not a length"),
        ("extend {} --until '2100-01-04 10:30'", 1, "already lasts until 2100-01-04 11:00"),
        ("shorten {} --until 12:00", 1, "use `extend`"),
        ("shorten {} --by 1h", 1, "use `cancel`"),
        ("move {} --to yesterday", 1, "in the past"),
        ("release {}", 1, "is not running"),
        ("cancel {} --occurrence 3", 1, "no occurrence 3"),
    ],
)
def test_a_change_that_makes_no_sense_is_explained(run, book, line, code, cause):
    mine = book(f"{TEN} --for 1h")

    refused = run(line.format(mine))

    assert refused.code == code
    assert cause in refused.err
    assert run(f"show {mine} --json").json["end"] == "2100-01-04T10:00:00Z"


def test_what_is_released_frees_its_capacity_and_goes_into_the_history(run, book, client):
    client.put_resource("unused", GPU)  # What other tests ran still fills the past of `gpu`.
    running = run("book --on local/unused --at '30s ago' --for 1d --json").json["scheduling_id"]
    coming = book(f"{TEN} --for 1h")

    assert run(f"release {running} --dry-run").lines[0].startswith(f"{running} would be cancelled")
    assert run(f"release {running}").lines[0].startswith(f"Released {running}. It ran ")

    assert run("check --on local/unused --for 1h").code == 0
    for what in ("schedulings", "bookings"):
        history, live = run(f"list {what} --history").out, run(f"list {what} --live").out
        assert (running in history, coming in history) == (True, False)
        assert (running in live, coming in live) == (False, True)


def test_a_rule_is_read_in_the_users_zone_unless_it_has_its_own(run):
    def starts(flags):
        return [each["start"] for each in run(f"check {NIGHTLY} {flags} --json").json["occurrences"]]

    assert starts("--until '2100-01-05 22:00'") == ["2100-01-04T21:00:00Z", "2100-01-05T21:00:00Z"]
    assert starts("--count 1 --timezone Asia/Tokyo") == ["2100-01-04T13:00:00Z"]


def test_a_series_skips_a_conflict_and_loses_one_occurrence(run, book):
    book("--at '2100-01-05 23:00' --for 30m")

    refused = run(f"book {NIGHTLY} --count 4")
    series = run(f"book {NIGHTLY} --count 4 --skip-conflicts --json").json["scheduling_id"]

    assert refused.code == 3
    assert "--skip-conflicts would book the others" in refused.out
    assert refused.lines[-1] == "1 2100-01-05 22:00 2100-01-06 00:00 23:30"
    assert run(f"cancel {series} --occurrence 2").lines[0].endswith("is cancelled.")
    shown = run(f"show {series}").lines
    assert [line.split()[0] for line in shown if "local/gpu a100" in line] == ["0", "3"]
    assert "Cancelled occurrences: 2." in shown


def test_releasing_a_series_ends_only_the_occurrence_that_runs(run, client):
    client.put_resource("hourly", GPU)
    minute = (datetime.now(UTC) + timedelta(seconds=5)).replace(second=0, microsecond=0)
    rule = f"--cron '{minute.minute} * * * *' --timezone UTC --count 2 --for 30m"
    series = run(f"book --on local/hourly --at {minute.isoformat()} {rule} --json").json["scheduling_id"]

    assert run(f"wait {series} --timeout 20").lines[0].startswith(f"Started occurrence 0 of {series}")
    assert run(f"release {series}").lines == [f"Released occurrence 0 of {series}."]
    assert run(f"wait {series} --timeout 0").code == 1
    assert run(f"show {series} --json").json["occurrences"][1]["state"] == "confirmed"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--for 1h --count 2", "go with --cron"),
        ("--cron @daily --for 1h", "needs --count or --until"),
        ("--cron @daily --count 2 --end 17:00", "with --for"),
        ("--cron @daily --count 2 --for 1h --soonest", "not both"),
        ("--cron '0 25 * * *' --count 2 --for 1h", "bad hour '25'"),
        ("--cron @daily --count 2 --for 1h --timezone Paris", "timezone"),
    ],
)
def test_a_bad_rule_is_explained(run, flags, cause):
    refused = run(f"book --on local/gpu {flags}")

    assert refused.code in (1, 2)
    assert cause in refused.err


def test_a_booking_is_resized(run, book):
    mine = book(f"--gpu 2 {TEN} --for 1h")
    book(f"--gpu 3 {TEN} --for 1h")

    assert run(f"resize {mine} --gpu 5 --json").json["bookings"][0]["demand"] == {"gpu": 5}
    refused = run(f"resize {mine} --gpu 6")
    assert refused.code == 3
    assert refused.lines[1].startswith("local/gpu is short of 1 gpu from 10:00 to 11:00.")
    assert run(f"resize {mine} --nodes 50").code == 4
    assert run(f"resize {mine}").code == run(f"resize {mine} --nodes 2 --copies 2").code == 2


def test_one_occurrence_is_changed_alone(run):
    series = run(f"book {NIGHTLY} --count 3 --json").json["scheduling_id"]

    assert "2100-01-05 20:00 to 22:00" in run(f"move {series} --occurrence 1 --to 20:00").lines[0]
    assert "2100-01-05 20:00 to 23:00" in run(f"extend {series} --occurrence 1 --by 1h").lines[0]
    assert "2100-01-05 20:00 to 21:00" in run(f"shorten {series} --occurrence 1 --until 21:00").lines[0]
    resized = run(f"resize {series} --occurrence 2 --gpu 1 --json").json
    assert [each["demand"]["gpu"] for each in resized["bookings"]] == [4, 4, 1]


def test_a_dry_run_says_what_would_happen_and_a_stale_change_is_refused(run):
    series = run(f"book {NIGHTLY} --count 3 --json").json["scheduling_id"]

    said = run(f"extend {series} --by 1h --occurrence 1 --onwards --dry-run").lines
    assert [line.partition(":")[0] for line in said] == [
        "Occurrence 1 would be confirmed",
        "Occurrence 2 would be confirmed",
        "Nothing has changed.",
    ]
    assert "01:00" in said[1]
    assert run(f"cancel {series} --dry-run --json").json["occurrences"] == [0, 1, 2]

    changed = run(f"extend {series} --by 1h --occurrence 1 --onwards --keep-instances --revision 1 --json")
    assert [each["end"][11:16] for each in changed.json["occurrences"]] == ["23:00", "00:00", "00:00"]
    assert run(f"cancel {series} --revision 1 --json").json["code"] == "hold_changed"
    assert [each["state"] for each in run("list --order soonest --json").json["items"]] == ["confirmed"]
