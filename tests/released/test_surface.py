"""Today's commands, settings, metrics and importable names contain the released ones."""

import json
import shutil

import pytest

from tests.released.containment import losses
from tests.released.program import TODAY, Program

pytestmark = pytest.mark.xdist_group("released surface")

# Whatever was within the lower limit is within the higher one.
RAISED_LIMITS = [".names.scheduler_svc.model.limits.INSTANCES.value was 2000, and is 10000"]

# A file of the released package, a text in it, its replacement, and what the comparison must say.
PLANTED = [
    ("cli/__init__.py", 'command("list")', 'command("ls")', "commands.commands.list is gone"),
    ("cli/serve.py", "    nats_ca:", "    nats_authority:", "serve.options.--nats-ca is gone"),
    ("cli/demo.py", "= _DEFAULT_PORT", "= 8800", "demo.options.--port.default was"),
    ("settings.py", "= 900", "= 600", "defaults.slot_step_s was 900"),
    ("cli/configuration.py", "name.upper()", "name.upper()[:14]", "from_environment.nomad_namespace was"),
    ("api/readings.py", '"leader"', '"primary"', "scheduler_leader is gone"),
    ("api/readings.py", "yield CounterMetric", "yield GaugeMetric", "scheduler_cache_resyncs.type was"),
    ("api/readings.py", 'used.", labels=["peer"]', 'used.", labels=["site"]', "scheduler_cache_fresh.labels"),
    ("api/nats.py", 'f"NATS {', 'f"nats {', "routes.NATS check is gone"),
    ("client/client.py", "def planner(", "def plan(", "Client.members.planner is gone"),
    ("client/client.py", "def peers(self", "def peers(self, fresh", "Client.members.peers.required was"),
    ("model/check.py", "    longest_fit_s: int | None = None\n", "", "wire_names.longest_fit_s is gone"),
]


@pytest.fixture(scope="module")
def surface_of(released, tmp_path_factory):
    openapi = released.tree / "schemas" / "openapi.json"
    saved = tmp_path_factory.mktemp("surface") / "released.json"
    saved.write_text(released.run("tests.released.surface", openapi))

    def describe(program):
        if program is released:
            return json.loads(saved.read_text())
        return json.loads(program.run("tests.released.surface", openapi, saved))

    return describe


def test_today_has_all_that_was_released(released, surface_of):
    lost = [loss for loss in losses(surface_of(released), surface_of(TODAY)) if loss not in RAISED_LIMITS]
    assert not lost, "\n".join(loss[:300] for loss in lost)


def test_the_description_reaches_every_setting_and_route(released, surface_of):
    surface = surface_of(released)
    defaults, given = surface["settings"]["defaults"], surface["settings"]["from_environment"]
    assert [name for name in defaults if given[name] == defaults[name]] == []
    paths = json.loads((released.tree / "schemas" / "openapi.json").read_text())["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert routes <= set(surface["metrics"]["routes"])
    assert "bookings" in surface["commands"]["commands"]["list"]["arguments"]["0"]["choices"]
    assert "scheduler_nomad_up" in surface["metrics"]["families"]


def test_planted_breaks_are_caught(released, surface_of, tmp_path):
    broken = Program("broken", shutil.copytree(released.tree, tmp_path / "broken"))
    for name, text, replacement, _ in PLANTED:
        file = broken.tree / "scheduler_svc" / name
        assert text in file.read_text(), (name, text)
        file.write_text(file.read_text().replace(text, replacement))

    lost = "\n".join(losses(surface_of(released), surface_of(broken)))
    assert [complaint for *_, complaint in PLANTED if complaint not in lost] == []
