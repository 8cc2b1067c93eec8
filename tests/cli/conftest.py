import json
import shlex
from dataclasses import dataclass

import pendulum
import pytest

from scheduler_svc.cli import main
from tests.client.served import reset, serving


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [" ".join(line.split()) for line in self.out.splitlines()]


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("local")) as client:
        yield client


@pytest.fixture
def client(served):
    return reset(served)


@pytest.fixture
def run(client, capsys, monkeypatch):
    """Run a command line, as a user in Paris whose peer `local` has 8 GPUs."""
    monkeypatch.setenv("SCHEDULER_URL", client.url)
    monkeypatch.delenv("SCHEDULER_TOKEN", raising=False)

    def run(line, *paths):
        with pytest.raises(SystemExit) as ended:
            main([*shlex.split(line), *map(str, paths)])
        return Ran(ended.value.code, *capsys.readouterr())

    with pendulum.test_local_timezone(pendulum.timezone("Europe/Paris")):
        yield run
