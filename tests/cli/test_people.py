"""Users, names, reasons and search on the command line."""

import pytest

from scheduler_svc.client import Client
from tests.client.served import serving

BOOK = "book --on local/gpu --gpu 1 --at +1d --for 1h --json"
NASTY = "[red]x\x1b[2J\nline"


def test_a_name_metadata_and_reasons_come_back_as_text(run, client):
    booked = run(f"{BOOK} --meta 'url= a=b' --meta 'note={NASTY}' --name", NASTY).json
    assert (booked["name"], booked["metadata"]) == (NASTY, {"url": " a=b", "note": NASTY})
    name = booked["scheduling_id"]
    for command in ("extend --by 1h", "shorten --by 5m", "move --to +2d", "resize --gpu 2"):
        assert run(f"{command} {name} --json --reason", f"To {command}").json["reason"] == f"To {command}"
    assert run(f"cancel {name} --json --reason", NASTY + "&a=#").json["reason"] == NASTY + "&a=#"

    for command, times in {
        f"show {name}": 3,
        f"list -q {name}": 1,
        f"events --scheduling-id {name}": 1,
    }.items():
        shown = run(command).out
        assert ("\x1b" in shown, shown.count("[red]x\\x1b[2J\\nline")) == (False, times), shown
    run(BOOK)
    assert {each.scheduling_id for each in client.events(scheduling_id=name)} == {name}


def test_lists_are_filtered_and_ordered(run):
    for name in ("walrus one", "walrus two", "seal"):
        run(f"{BOOK} --name '{name}'")

    def names(flags):
        return [each["name"] for each in run(f"list --json {flags}").json["items"]]

    assert names("--search WALRUS --resource local/gpu --project default") == ["walrus one", "walrus two"]
    assert names("-q walrus --user ada") == names("-q walrus --resource cpu") == names("--project bio") == []
    assert ["two" in line for line in run("list -q walrus --order newest").lines[1:3]] == [True, False]
    assert [each["bookings"] for each in run("list -q seal --summary --json").json["items"]] == [[]]


def test_show_says_who_did_what(run, tmp_path, monkeypatch):
    store = f"sqlite:{tmp_path / 'local.db'}"
    with serving(tmp_path, store=store) as own:
        own.put_resource("gpu", {"instances": [{"id": "a", "capacity": {"gpu": 8}}]})
        create = f"token create --store {store} --project climate"
        ada, bob = (run(f"{create} --user {name} --email {name}@example.org").out for name in ("ada", "bob"))
        assert "ada ada@example.org user valid" in " ".join(run(f"token list --store {store}").lines)
        with Client(own.url, ada) as hers, Client(own.url, bob) as his:
            name = hers.book(on="local/gpu", demand={"gpu": 1}, start="+1d", duration="1h").scheduling_id
            his.cancel(name, reason="Wrong data")
        monkeypatch.setenv("SCHEDULER_TOKEN", ada)
        monkeypatch.setenv("SCHEDULER_URL", own.url)
        shown = run(f"show {name}").lines
        assert "not in the project 'bio'" in run("list --project bio").err
    assert "Booked by ada." in shown
    assert [line.split(maxsplit=2)[2] for line in shown[-2:]] == ["confirmed ada", "cancelled bob Wrong data"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{BOOK} --meta ticket", "KEY=VALUE"),
        (f"{BOOK} --meta a=1 --meta a=2", "twice"),
        pytest.param(f"{BOOK} --meta a={'x' * 513}", "512", id="a long value"),
        ("list resources --user ada", "schedulings only"),
        ("token create --project p --user '*'", "not `*`"),
        ("token create --project p --user peer:paris", "no person"),
        ("token create --project p --user ada --email ada", "one address"),
        ("token create --project p --email ada@example.org", "goes with --user"),
    ],
)
def test_a_bad_flag_is_a_usage_error_with_its_cause(run, line, cause):
    ran = run(line)
    assert (ran.code, cause in " ".join(ran.err.split())) == (2, True), ran.err
