"""The released client and commands work against today's server."""

import json

import pytest

from scheduler_svc.client import Client, Forbidden, Invalid
from tests.processes import Processes

NEED_NO_PEER = [
    *("backup", "demo", "import wfformat", "nats-config", "replay", "restore", "serve"),
    *("token create", "token list", "token revoke"),
]


def test_every_released_method_and_command_works(released, tmp_path):
    with Processes(tmp_path) as processes:
        env = {"SCHEDULER_URL": processes.serve("local").url, "TZ": "UTC"}
        assert json.loads(released.run("tests.released.user", tmp_path, env=env)) == NEED_NO_PEER


def test_a_released_peer_is_not_asked_to_act_for_a_project_that_it_would_ignore(released, tmp_path):
    with Processes(tmp_path) as processes:
        url = processes.serve("old", env={"PYTHONPATH": released.tree}).url
        with Client(url, project="default") as client:
            assert client.me().project == "default"
            assert list(client.resources()) == []
        with Client(url, project="ml") as client:
            with pytest.raises(Forbidden, match="too old to choose among projects"):
                list(client.resources())
            with pytest.raises(Invalid, match="too old to offer sign-in"):
                client.login(print)
