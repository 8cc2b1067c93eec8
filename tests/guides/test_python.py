"""The programs of docs/build/nats.md and docs/build/python.md."""

import pytest

from tests.guides.pages import EXAMPLES, GPU, first_example, run_python
from tests.operating.commands import run
from tests.processes import Processes
from tests.servers import nats_cluster

ENGINE = (EXAMPLES / "engine.py").read_text("utf-8")
CLIENT = first_example("build/python.md", "python")


@pytest.fixture
def nats_url(tmp_path):
    """A server with the permissions that the guide asks for."""
    _, *command = first_example("build/nats.md", "sh").partition(">")[0].split()
    with nats_cluster(config=run(*command, "--keys", tmp_path)) as servers:
        yield servers.url


def test_the_service_books_and_cancels_and_the_client_books_until_it_is_full(tmp_path, nats_url):
    engine = {"NATS_URL": nats_url, "NATS_SEED": str(tmp_path / "engine.nk")}
    with Processes(tmp_path) as processes:
        lyon = processes.serve("lyon", "--nats-creds", tmp_path / "lyon.nk", nats=nats_url)
        lyon.call("PUT", "/v1/resources/gpu", GPU, expect=201)

        booked, *events = run_python(ENGINE, **engine)
        [scheduling] = lyon.items("/v1/schedulings")
        assert (scheduling["project"], scheduling["state"]) == ("engine", "cancelled")
        assert booked == f"booked: {scheduling['start']} {{'ssh': 'a100.example'}}"
        assert events == ["event: confirmed", "event: cancelled"]

        [line] = run_python(CLIENT, SCHEDULER_URL=lyon.url)
        [booking] = lyon.items("/v1/bookings")
        assert (booking["state"], booking["demand"]) == ("confirmed", {"gpu": 2})
        assert line == f"{as_printed(booking['start'])} {{'ssh': 'a100.example'}}"

        assert run_python(CLIENT, SCHEDULER_URL=lyon.url)[-1].endswith(as_printed(booking["end"]))
        assert run_python(ENGINE, **engine) == [f"not free: busy {booking['end']}"]


def as_printed(time):
    return time.replace("T", " ").replace("Z", "+00:00")
