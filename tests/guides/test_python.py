import pytest

from tests.guides.pages import GPU, run_python
from tests.processes import Processes
from tests.servers import nats_cluster


@pytest.fixture
def nats_url():
    """A server of its own, as the examples name their peer."""
    with nats_cluster() as servers:
        yield servers.url


def test_the_service_books_and_cancels_and_the_client_books_until_it_is_full(tmp_path, nats_url):
    with Processes(tmp_path) as processes:
        lyon = processes.serve("lyon", nats=nats_url)
        lyon.call("PUT", "/v1/resources/gpu", GPU, expect=201)

        booked, *events = run_python("guide-service.md", NATS_URL=nats_url)
        [scheduling] = lyon.items("/v1/schedulings")
        assert (scheduling["project"], scheduling["state"]) == ("engine", "cancelled")
        assert booked == f"booked: {scheduling['start']} {{'ssh': 'a100.example'}}"
        assert events == ["event: confirmed", "event: cancelled"]

        [line] = run_python("client.md", SCHEDULER_URL=lyon.url)
        [booking] = lyon.items("/v1/bookings")
        assert (booking["state"], booking["demand"]) == ("confirmed", {"gpu": 2})
        assert line == f"{as_printed(booking['start'])} {{'ssh': 'a100.example'}}"

        assert run_python("client.md", SCHEDULER_URL=lyon.url)[-1].endswith(as_printed(booking["end"]))
        assert run_python("guide-service.md", NATS_URL=nats_url) == [f"not free: busy {booking['end']}"]


def as_printed(time):
    return time.replace("T", " ").replace("Z", "+00:00")
