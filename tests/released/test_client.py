"""The released client and commands work against today's server."""

import json

from tests.processes import Processes

NEED_NO_PEER = [
    *("backup", "demo", "import wfformat", "nats-config", "replay", "restore", "serve"),
    *("token create", "token list", "token revoke"),
]


def test_every_released_method_and_command_works(released, tmp_path):
    with Processes(tmp_path) as processes:
        env = {"SCHEDULER_URL": processes.serve("local").url, "TZ": "UTC"}
        assert json.loads(released.run("tests.released.user", tmp_path, env=env)) == NEED_NO_PEER
