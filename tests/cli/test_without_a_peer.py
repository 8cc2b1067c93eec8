import json
from datetime import UTC, datetime

import pytest

from scheduler_svc.cli import main, views
from scheduler_svc.cli.apply import read_site
from scheduler_svc.model.codec import convert
from scheduler_svc.model.scheduling import SchedulingView


def test_each_step_on_an_instance_has_its_runner_shown(capsys):
    start = {"start": "2100-01-04T09:00:00Z"}
    ways = {"a": {"runner": "1"}, "b": {"runner": "2"}, "c": {"ssh": "login"}, "d": {"ssh": "login"}}
    place = {"resource": "lyon/cpu", "instance": "n1", "demand": {}, **start}
    bookings = [{"step": step, "access": access, **place} for step, access in ways.items()]
    fields = {"scheduling_id": "abc", "project": "p", "state": "confirmed", "phase": "active", "revision": 1}

    views.show_started(convert({**fields, **start, "bookings": bookings}, SchedulingView))

    assert [line for line in capsys.readouterr().out.splitlines() if line.startswith("Access")] == [
        "Access to lyon/cpu (n1) for a: runner 1",
        "Access to lyon/cpu (n1) for b: runner 2",
        "Access to lyon/cpu (n1): ssh login",
    ]


def test_tokens_are_listed_as_other_things_are(tmp_path, capsys):
    def token(*words):
        with pytest.raises(SystemExit):
            main(["token", *words, "--store", f"sqlite:{tmp_path}/peer.db"])
        return capsys.readouterr().out

    token("create", "--project", "climate")

    assert [each["project"] for each in json.loads(token("list", "--json"))["items"]] == ["climate"]
    assert token("list").splitlines()[-1].startswith("Times are in")


@pytest.mark.parametrize(("word", "truth"), [("Yes", True), ("on", True), ("off", False), ("true", True)])
def test_a_site_file_has_the_same_words_for_yes_and_no_as_the_settings(tmp_path, word, truth):
    file = tmp_path / "site.yaml"
    file.write_text(f"maintenance:\n  repair: {{resource: gpu, force: {word}}}")

    assert read_site(file, datetime.now(UTC)).maintenance["repair"].force is truth
