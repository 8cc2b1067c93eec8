"""Use every method of the client and every command that calls a peer, on the peer `local` at SCHEDULER_URL.

This runs under the released program. It prints the names of the methods and commands that it did not use.
"""

import json
import shlex
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import typer

from scheduler_svc import cli
from scheduler_svc.client import Client, DoesNotFit
from scheduler_svc.model.errors import NotFound
from tests.operating import commands

GPUS = {"instances": [{"id": "a", "capacity": {"gpu": 4}, "access": {"ssh": "node"}}]}
TRAIN = {"steps": [{"id": "train", "resource": "local/gpu", "demand": {"gpu": 1}, "duration_s": 600}]}
ALL_OF_IT = {"on": "local/gpu", "demand": {"gpu": 4}, "start": "tomorrow 9:00", "duration": "1h"}
WEEK = {"since": "now", "until": "+7d"}

used = set()


class NotingClient(Client):
    def __getattribute__(self, name):
        used.add(f"Client.{name}")
        return super().__getattribute__(name)


def set_up_a_site(client):
    assert client.url.startswith("http://127.0.0.1:")
    assert client.put_resource("gpu", GPUS) == client.resource("gpu")
    assert [each.peer_id for each in client.peers()] == ["local"]
    assert list(client.resources()) == [client.resource("gpu")]
    assert [client.put_workflow("train", TRAIN)] == [client.workflow("train")] == list(client.workflows())
    assert client.workflow_peers("train") == ["local"]
    quota = client.put_quota("guests", {"subject": "peers", "max_concurrent": {"gpu": 2}})
    assert [quota] == [client.quota("guests")] == list(client.quotas())
    closed = client.put_maintenance("firmware", {"resource": "gpu", "start": "+9d", "end": "+1h"})
    assert [closed] == [client.maintenance("firmware")] == list(client.maintenance_windows())
    client.delete_maintenance("firmware")
    client.delete_quota("guests")
    assert [*client.quotas(), *client.maintenance_windows()] == []


def book_with_the_client(client):
    assert client.check("train").available
    booked = client.confirm(client.hold(**ALL_OF_IT))
    assert [booked] == [client.scheduling(booked.scheduling_id)] == list(client.schedulings())
    assert [each.id for each in client.bookings()] == [each.id for each in client.planner("local").bookings]
    with pytest.raises(DoesNotFit) as refusal:
        client.book(**ALL_OF_IT)
    assert refusal.value.result.earliest_start == booked.end
    later = booked.end + timedelta(hours=1)
    assert client.change(booked.scheduling_id, end=later).end == later
    assert booked.scheduling_id in client.calendar()
    assert client.usage(**WEEK)
    assert "gpu" in client.usage_csv(**WEEK)
    client.cancel(booked.scheduling_id)
    assert client.scheduling(booked.scheduling_id).state == "cancelled"
    assert booked.scheduling_id in repr(next(client.events(follow=True)))

    running = client.book("train", start="now")
    assert client.wait(running.scheduling_id, timeout=30).bookings[0].access == {"ssh": "node"}
    client.cancel(running.scheduling_id)
    client.delete_workflow("train")
    client.put_resource("spare", GPUS)
    client.delete_resource("spare")
    with pytest.raises(NotFound):
        client.resource("spare")


def run(line, expect=0):
    words = shlex.split(line)
    used.update([words[0], " ".join(words[:2])])
    return commands.run(*words, expect=expect)


def answer(line):
    return json.loads(run(f"{line} --json"))


def book_with_the_commands(folder):
    (folder / "site.json").write_text(json.dumps({"resources": {"big": GPUS}}))
    run(f"apply {shlex.quote(str(folder / 'site.json'))}")
    assert "local/big" in run("list resources")
    assert "local" in run("list peers")
    wish = "--on local/big --gpu 4 --at 'tomorrow 9:00' --for 1h"
    held = answer(f"check {wish} --hold")["scheduling_id"]
    assert answer(f"confirm {held}")["state"] == "confirmed"
    run(f"book {wish}", expect=3)
    run("check --on local/big --gpu 5 --for 1h", expect=4)
    run("show local/nothing", expect=1)
    assert "T12:00" in answer(f"extend {held} --by 2h")["end"]
    assert "T11:00" in answer(f"shorten {held} --by 1h")["end"]
    assert "T16:00" in answer(f"move {held} --to 'tomorrow 14:00'")["end"]
    for line in (f"show {held}", "list", "list bookings", "calendar", "events"):
        assert held in run(line), line
    assert "gpu" in run("report --from now --to +7d")
    run(f"cancel {held}")
    assert answer(f"show {held}")["state"] == "cancelled"

    running = answer("book --on local/big --gpu 1 --at now --for 1h")["scheduling_id"]
    assert "node" in run(f"wait {running} --timeout 30s")
    run(f"release {running}")
    assert answer(f"show {running}")["state"] != "confirmed"

    run("quota set guests --subject peers --max-priority 10")
    run("maintenance add firmware --on big --start +9d --for 1h")
    for kind, name in (("quota", "guests"), ("maintenance", "firmware")):
        assert name in run(f"{kind} list")
        run(f"{kind} remove {name}")
        assert name not in run(f"{kind} list")


def command_names():
    for name, command in typer.main.get_command(cli.program).commands.items():
        yield from [f"{name} {each}" for each in getattr(command, "commands", [])] or [name]


def main(folder):
    with NotingClient() as client:
        set_up_a_site(client)
        book_with_the_client(client)
    book_with_the_commands(Path(folder))
    methods = [f"Client.{name}" for name in vars(Client) if not name.startswith("_")]
    print(json.dumps(sorted({*methods, *command_names()} - used)))


if __name__ == "__main__":
    main(*sys.argv[1:])
