import json
import signal

import pytest
from icalendar import Calendar

from tests.client.served import PROGRAM, started
from tests.waiting import until

TEN = "--at '2100-01-04 10:00'"
TWO_NODES = {"instances": [{"id": name, "capacity": {"cpu": 8}} for name in ("n1", "n2")]}


def test_a_quota_refuses_with_its_limit_and_use_until_it_is_removed(run):
    assert run("quota set small --subject project:default --on gpu --gpu 4 --max-duration 2h").code == 0
    first = run(f"book --on local/gpu --gpu 3 {TEN} --for 1h --json").json["scheduling_id"]
    second = f"book --on local/gpu --gpu 2 {TEN} --for 1h"

    refused, too_long = run(second), run(f"extend {first} --by 2h")

    assert (refused.code, too_long.code) == (3, 3)
    assert refused.lines[1].endswith(
        "the limit is 4 gpu at once, 3 gpu is in use from 2100-01-04 10:00 to 2100-01-04 11:00, "
        "and this asks for 2 gpu. Earliest 11:00."
    )
    assert "the limit is 2 h, and this asks for 3 h" in too_long.out
    assert run("quota list").lines[1] == "small project:default local/gpu 4 gpu 0 gpu 2 h"
    assert run("quota remove small").lines == ["Removed quota small."]
    assert run(second).code == 0


def test_maintenance_lists_what_is_in_the_way_and_force_clears_it(run, client):
    client.put_resource("cpu", TWO_NODES)
    movable, pinned = (
        run(f"book --on local/cpu --cpu 2 {flags} --for 1h --json").json["scheduling_id"]
        for flags in (TEN, "--instance n1 --at '2100-01-04 11:00'")
    )
    add = f"maintenance add fan --on cpu --instance n1 {TEN} --for 4h --reason 'New fan'"

    refused = run(add)
    as_json = run(f"{add} --json")
    forced = run(f"{add} --force")

    assert (refused.code, as_json.code, len(as_json.json["bookings"])) == (3, 3, 2)
    assert f"{pinned} default confirmed local/cpu n1 2100-01-04 11:00 12:00 2 cpu" in refused.lines
    assert forced.lines[3] == f"{movable} default confirmed local/cpu n2 2100-01-04 10:00 11:00 2 cpu"
    assert (forced.lines[4], forced.lines[6].split()[0]) == ("It preempted:", pinned)
    assert run("maintenance list").lines[1] == "fan local/cpu n1 2100-01-04 10:00 14:00 New fan"
    assert run("maintenance remove fan").code == 0
    assert run("maintenance list").lines == ["No maintenance."]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("quota set q --subject lyon --gpu 1", "A subject is"),
        ("quota set q --subject peers", "Give a limit"),
        ("quota set q --subject peers --gpu some", "`max_concurrent.gpu` must be a number"),
        ("maintenance add m --on gpu --for 1h --until 17:00", "not both"),
        ("report --csv --json", "not both"),
        ("list peers --history", "schedulings and bookings only"),
        ("wait x --timeout soon", "not a length"),
    ],
)
def test_a_mistake_in_the_flags_exits_with_2(run, line, cause):
    refused = run(line)

    assert refused.code == 2
    assert cause in refused.err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "site.yaml",
            "quotas: {guests: {subject: peers, max_priority: 50}}\nmaintenance:\n"
            "  old: {resource: gpu, start: 2020-01-01, end: +1d}\n"
            "  fan: {resource: gpu, start: 2100-01-04 10:00, end: 12:00, force: no}\n",
        ),
        (
            "site.toml",
            'quotas.guests = {subject = "peers", max_priority = 50}\n'
            'maintenance.old = {resource = "gpu", start = 2020-01-01, end = 2020-01-02}\n'
            'maintenance.fan = {resource = "gpu", start = 2100-01-04T10:00:00, end = 2100-01-04T11:00:00Z}\n',
        ),
    ],
    ids=["yaml", "toml"],
)
def test_apply_takes_quotas_and_maintenance(run, client, tmp_path, name, text):
    (tmp_path / name).write_text(text)

    assert run("apply", tmp_path / name).lines == [
        "Applied quota guests",
        "Skipped maintenance old, which is over",
        "Applied maintenance fan",
    ]
    assert client.quota("guests").max_priority == 50
    assert run("maintenance list").lines[1] == "fan local/gpu all 2100-01-04 10:00 12:00"


def test_the_report_is_a_table_json_or_csv(run):
    run(f"book --on local/gpu --gpu 2 {TEN} --for 12h")
    day = "report --from 2100-01-04 --to +1d --by resource"

    assert "local/gpu gpu 24.0 h 192.0 h 12.5%" in run(day).lines
    assert [
        row["booked_hours"] for row in run(f"{day} --json").json["items"] if row["dimension"] == "gpu"
    ] == [24]
    assert run(f"{day} --csv").out.startswith("group,dimension,booked_hours,available_hours,utilisation\r\n")


def test_the_calendar_is_a_file_that_follows_a_move(run):
    mine = run(f"book --on local/gpu {TEN} --for 1h --json").json["scheduling_id"]
    run(f"move {mine} --to '2100-01-05 10:00'")

    (event,) = Calendar.from_ical(run(f"calendar {mine}").out).walk("VEVENT")

    assert event["DTSTART"].to_ical() == b"21000105T090000Z"
    assert f"UID:{event['UID']}\r\n" in run("calendar").out


def test_events_are_listed_from_a_cursor_and_followed(run, client, tmp_path):
    mine = run(f"book --on local/gpu {TEN} --for 1h --json").json["scheduling_id"]
    cursor = run("events --json").json["next"]

    with started([*PROGRAM, "events", "--follow", "--json", "--url", client.url], tmp_path) as (
        process,
        so_far,
    ):
        until(lambda: "Ctrl-C" in so_far(), 60)
        run(f"cancel {mine}")
        until(lambda: so_far().endswith("}\n"))
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        assert [json.loads(line)["type"] for line in so_far().splitlines()[1:]] == ["cancelled"]

    _, row, _ = run(f"events --cursor {cursor}").lines
    assert row.endswith(f"cancelled {mine} default 2100-01-04 10:00 11:00")


def test_wait_prints_how_to_get_in_or_why_not(run):
    running = run("book --on local/gpu --at now --for 1h --json").json["scheduling_id"]
    coming = run(f"book --on local/gpu {TEN} --for 1h --json").json["scheduling_id"]

    assert run(f"wait {running}").lines[-1] == "Access to local/gpu (a100): ssh a100.example"
    late = run(f"wait {coming} --timeout 0.1 --json")
    assert (late.code, late.json["code"]) == (1, "timed_out")
    assert late.err.startswith(f"{coming} waits until 2100-01-04 10:00 Europe/Paris.")
