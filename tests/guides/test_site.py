"""docs/site, docs/federation and docs/develop: the guides, and the examples that go on from them."""

import json
import os
import re
from pathlib import Path

import pytest

from scheduler_svc.cli.serve import read_settings
from scheduler_svc.client import Client
from tests.guides.pages import DOCS, first_example
from tests.guides.terminal import Terminal, blocks
from tests.servers.nomad import POLICY
from tests.servers.programs import nats_server, required


def test_a_site_is_set_up_booked_limited_and_restored(tmp_path):
    with Terminal(tmp_path) as terminal:
        for page in ("README", "resources", "policy", "people", "operating"):
            terminal.follow(f"site/{page}.md")

        with Client(terminal.url, terminal.variables["SCHEDULER_TOKEN"]) as admin:
            assert [(each.project, each.user) for each in admin.schedulings()] == [("climate", "ada")]
            assert {each.id for each in admin.maintenance_windows()} == {"kernel", "patches"}
            assert {each.id for each in admin.quotas()} == {"guests", "students", "monthly"}
        terminal.expect("scheduler-svc token list --store sqlite:new.db", "...ada...")


def test_two_sites_join_over_nats_and_one_books_the_other_within_its_quota(tmp_path):
    path = f"{Path(required(nats_server)).parent}:{os.environ['PATH']}"
    with Terminal(tmp_path, PATH=path) as terminal:
        terminal.follow("federation/README.md")
        terminal.expect("scheduler-svc book --on paris/gpu --gpu 1 --for 1h", "Over quota...", code=3)


@pytest.mark.xdist_group("nomad")
def test_nomad_takes_the_provisioner_and_hands_out_a_runner_of_the_environment(nomad_servers, tmp_path):
    assert first_example("site/nomad.md", "hcl").strip() == (POLICY % "default").strip()
    with nomad_servers.namespace() as space:
        settings = {f"SCHEDULER_{name.upper()}": value for name, value in space.settings.items()}
        with Terminal(tmp_path, **settings) as terminal:
            (tmp_path / "hpc.yaml").write_text(first_example("site/resources.md", "yaml hpc.yaml"))
            terminal.type("scheduler-svc serve &\nscheduler-svc apply hpc.yaml")
            terminal.follow("site/nomad.md")
            (runner,) = json.loads(terminal.run("curl http://127.0.0.1:8700/v1/runners").stdout)["items"]
            assert list(runner["ports"]) == ["8888"]


def test_the_quick_commands_for_developers_pass(tmp_path):
    with Terminal(tmp_path) as terminal:
        commands = first_example("develop/README.md", "sh").replace(".venv/bin/", "")
        terminal.type(re.sub(r"^(?=.)", f"cd {DOCS.parent} && ", commands, flags=re.M))


@pytest.mark.parametrize("page", ["site/people.md", "site/operating.md", "federation/README.md"])
def test_the_settings_in_the_examples_are_accepted(page, tmp_path):
    (text,) = (text for language, _, text in blocks(page) if language == "toml")
    (tmp_path / "peer.toml").write_text(text)
    assert read_settings(tmp_path / "peer.toml", {}, {}) != read_settings(None, {}, {})
