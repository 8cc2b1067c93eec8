"""The commands of docs/book/ and of docs/build/README.md, as they are printed."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from scheduler_svc.cli import main
from scheduler_svc.client import Client
from tests.client.served import PROGRAM, clean_environment, serving, started
from tests.guides.pages import DOCS, EXAMPLES, first_example
from tests.servers import three_free_ports
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("book")

COMMAND = re.compile(r"^\$ scheduler-svc (.*)\n((?:[^$`].*\n)*)", re.M)
ID = r"[0-9a-f]{24}"
VARYING = rf"{ID}|\d{{4}}-\d\d-\d\d|Europe/Paris"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The URLs of Lyon and Geneva."""
    port = three_free_ports()
    with started([*PROGRAM, "demo", "--port", str(port)], tmp_path_factory.mktemp("demo")) as (_, so_far):
        until(lambda: "Ctrl-C" in so_far(), 90)
        yield f"http://127.0.0.1:{port}", f"http://127.0.0.1:{port + 2}"


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Runs each command of a text, and compares what it prints. Returns how many there were."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    (tmp_path / "examples").symlink_to(EXAMPLES)

    def follow(text, url, **variables):
        monkeypatch.setenv("SCHEDULER_URL", url)
        commands = COMMAND.findall(text)
        for line, shown in commands:
            command, _, file = re.sub(r"\$(\w+)", lambda name: variables[name[1]], line).partition(" > ")
            with pytest.raises(SystemExit) as ended:
                main(shlex.split(command))
            printed = capsys.readouterr().out
            assert ended.value.code == (3 if shown.startswith("Busy") else 0), printed
            if file:
                Path(file).write_text(printed)
            else:
                assert re.fullmatch(pattern_of(shown), printed.strip(), re.S), printed
            if made := re.search(rf"(?:^Confirmed|confirm) ({ID})", printed):
                variables["ID"] = made[1]
        return len(commands)

    return follow


def pattern_of(shown):
    """`...` stands for any text, and an id, a date or the time zone for any other."""
    parts = re.split(r"\s*(?<!\.)\.\.\.(?!\.)\s*", shown.strip())
    return ".*".join(r"\S+".join(map(re.escape, re.split(VARYING, part))) for part in parts)


def page(name):
    return (DOCS / "book" / name).read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "commands"), [("README.md", 5), ("checks.md", 5), ("changes.md", 12), ("prices.md", 4)]
)
def test_each_command_prints_what_the_page_shows(demo, follow, name, commands):
    lyon, geneva = demo
    assert follow(page(name), lyon, GENEVA=geneva) == commands


def test_a_workflow_is_booked_in_the_demo_and_flexible_plans_on_a_new_peer(demo, follow, tmp_path):
    in_the_demo, on_a_new_peer = page("pipelines.md").split("Stop the demo")
    Path("film.yaml").write_text(first_example("book/pipelines.md", "yaml film.yaml"))
    assert follow(in_the_demo, demo[0]) == 2
    with serving(tmp_path) as client:
        assert follow(on_a_new_peer, client.url) == 6
    assert "train-large" in Path("plan.svg").read_text()


def test_the_calls_over_http_book_and_cancel(demo):
    script = ["bash", "-eo", "pipefail", "-c", first_example("build/README.md", "sh") + "echo $ID"]
    done = subprocess.run(
        script, env=clean_environment(SCHEDULER_URL=demo[0]), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    state, scheduling_id = done.stdout.split()
    with Client(demo[0], "") as lyon:
        assert (state, lyon.scheduling(scheduling_id).state) == ("confirmed", "cancelled")
