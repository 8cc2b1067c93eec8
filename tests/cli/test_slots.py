import pytest

from scheduler_svc.model import limits

ASKED = "--on local/gpu --gpu 4 --at '2100-01-04 08:00' --for 1h"


@pytest.fixture(autouse=True)
def _crowded(run):
    for hour in (10, 14):
        run(f"book --on local/gpu --gpu 6 --at '2100-01-04 {hour}:00' --for 2h")


def test_slots_are_listed_in_the_users_zone(run):
    listed = run(f"slots {ASKED} --finish-by 20:00")
    assert listed.code == 0
    assert listed.lines == [
        "First start Latest start",
        "2100-01-04 08:00 09:00",
        "2100-01-04 12:00 13:00",
        "2100-01-04 16:00 19:00",
        "Times are in Europe/Paris.",
    ]
    assert run(f"slots {ASKED} --limit 1").lines[2] == "There are more: give a higher --limit."


def test_the_client_follows_the_pages(run, monkeypatch):
    monkeypatch.setattr(limits, "PAGE", 1)
    assert [len(run(f"slots {ASKED} --json --limit {n}").json["items"]) for n in (2, 5)] == [2, 3]


def test_without_slots_the_exit_code_says_why(run):
    busy = run("slots --on local/gpu --gpu 4 --at '2100-01-04 08:00' --for 3h --finish-by 18:00")
    assert (busy.code, busy.lines[0]) == (
        3,
        "Busy: there is no slot. The earliest start is 2100-01-04 16:00.",
    )
    assert run("slots --on local/gpu --gpu 9 --for 1h").code == 4


def test_nothing_is_booked_that_would_miss_its_deadline(run):
    asked = "book --on local/gpu --gpu 4 --at '2100-01-04 08:00' --for 3h --soonest"
    late = run(f"{asked} --finish-by 18:00")
    assert late.code == 3
    assert "It cannot finish by 2100-01-04 18:00, even from 2100-01-04 16:00" in late.lines
    assert run(f"{asked} --finish-by 19:00 --json").json["start"] == "2100-01-04T15:00:00Z"
