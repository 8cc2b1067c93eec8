"""What a user types is read as it was meant, or else refused with the cause."""

import json
from datetime import UTC, datetime

import pytest
import typer
from msgspec.structs import replace

from scheduler_svc.cli import program
from scheduler_svc.client import Changed


def single_valued_flags(command, words=()):
    for name, each in getattr(command, "commands", {}).items():
        yield from single_valued_flags(each, (*words, name))
    for flag in command.params:
        if flag.param_type_name == "option" and not (flag.multiple or flag.is_flag):
            yield " ".join(words), flag.opts


def test_no_flag_of_any_command_takes_the_last_of_two_values(capsys):
    root = typer.main.get_command(program)
    flags = list(single_valued_flags(root))
    assert ("maintenance add", ["--instance"]) in flags
    for command, names in flags:
        with pytest.raises(SystemExit, match="2"):
            root.main([*command.split(), names[0], "1", names[-1], "2"])
        assert "It is given twice" in capsys.readouterr().err, (command, names)


def test_a_switch_may_be_repeated_but_not_contradicted(run):
    assert run("check --on local/gpu --json --json").code == 0
    assert "given twice" in run("import wfformat x --compute a/b --memory --no-memory").err


def test_amounts_in_flags_and_files(run, tmp_path):
    refused = run("book --on local/gpu --memory 4000m")
    assert (refused.code, '"4000M" or "4000Mi"' in refused.err) == (2, True)
    assert "limits no `gpus`" in run("quota set q --subject peers --max gpus=1").err
    (file := tmp_path / "site.yaml").write_text(
        "resources: {r: {instances: [{id: a, capacity: {memory: 64}}]}}"
    )
    assert "Warning: resources.r: `instances[0].capacity.memory` is only 64 bytes" in run("apply", file).err
    assert "is only 32 bytes" in run("book --on local/r --memory 32 --for 1h").out


def test_a_file_as_people_paste_and_type_it(run, tmp_path):
    text = "maintenance: {fans: {resource: gpu, start: 2040/01/07 08:00}}"
    (file := tmp_path / "site.yaml").write_text(f"```yaml\n{text}\n```\n")
    assert "It begins with a Markdown fence" in run("apply", file).err
    file.write_text(text)
    assert run("apply --json", file).json["maintenance"][0]["start"] == "2040-01-07T07:00:00Z"


def test_a_plan_that_is_longer_than_its_window_is_refused(run, client, tmp_path):
    steps = [{"id": n, "resource": "local/gpu", "demand": {"gpu": 8}, "duration_s": 259_200} for n in "abcd"]
    (file := tmp_path / "four.json").write_text(json.dumps({"steps": steps}))
    held = client.hold(on="local/gpu", duration="1h", start="2040-01-01 09:00")
    for command in ("book", "check", "check --hold", f"check --hold --scheduling-id {held.scheduling_id}"):
        ran = run(f"{command} --for 3d", file)
        assert ran.code == 4
        assert "The plan takes 12 d, which is longer than the window of 3 d" in ran.err
        assert [each.start for each in client.bookings()] == [held.start]
    assert run("book --for 12d", file).code == 0


def test_a_time_alone_keeps_the_day_of_a_booking(run, client):
    booked = client.book(on="local/gpu", start="2040-01-10T09:00:00Z", duration="1h").scheduling_id
    assert run(f"move {booked} --to 15:00 --json").json["start"] == "2040-01-10T14:00:00Z"
    assert client.change(booked, start="08:00Z").start == datetime(2040, 1, 10, 8, tzinfo=UTC)


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Chicago"])
def test_the_last_day_of_a_series_counts(run, client, zone):
    series = f"--cron '0 22 * * *' --for 1h --at '2040-02-01 12:00' --until 2040-02-03 --timezone {zone}"
    assert len(run(f"check --on local/gpu {series} --json").json["occurrences"]) == 3
    rule = {"cron": "0 22 * * *", "timezone": zone, "start": "2040-02-01T12:00:00Z", "until": "2040-02-03"}
    assert len(client.check(on="local/gpu", duration="1h", **rule).occurrences) == 3


def test_the_client_puts_a_view_back_only_while_it_is_current(client):
    reads = {
        client.put_resource: (client.resource("gpu"), "buffer_s", 1, 2),
        client.put_quota: (
            client.put_quota("q", {"subject": "peers", "max_priority": 0}),
            "max_priority",
            1,
            2,
        ),
        client.put_maintenance: (client.put_maintenance("m", {"resource": "gpu"}), "reason", "a", "b"),
        client.put_workflow: (
            client.put_workflow("w", {"steps": [{"id": "a", "resource": "a/b"}]}),
            "name",
            "a",
            "b",
        ),
    }
    for put, (read, field, mine, yours) in reads.items():
        assert getattr(put(read.id, replace(read, **{field: mine})), field) == mine
        with pytest.raises(Changed):
            put(read.id, replace(read, **{field: yours}))
    with pytest.raises(Changed):
        client.delete_quota("q", if_match='"other"')
    assert client.resource("gpu", access=True).instances[0].access == {"ssh": "a100.example"}


def test_occurrences_that_overlap_each_other_are_not_blamed_on_a_hold(run):
    ran = run("book --on local/gpu --gpu 8 --cron '0 * * * *' --for 90m --count 2")
    assert (ran.code, "overlap each other" in ran.out, "hold" in ran.out) == (3, True, False)
