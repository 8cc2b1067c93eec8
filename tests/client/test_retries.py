import json
import pickle
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from scheduler_svc.client import (
    Client,
    DoesNotFit,
    Forbidden,
    Invalid,
    NotFound,
    Problem,
    Unavailable,
    Unreachable,
    watching,
)

HANG_UP = None
FITS = 200, {}, {"available": True, "status": "available", "start": "2100-01-04T09:00:00Z"}


def problem(status, code="some_code", **headers):
    return status, headers, {"status": status, "code": code, "detail": "Not now", "peer": "paris"}


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.headers)
        if reply := self.server.script.pop(0):
            status, headers, body = reply
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    do_GET = do_DELETE = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.seen, server.pauses = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(server):
    with Client(f"http://127.0.0.1:{server.server_port}", "secret", sleep=server.pauses.append) as client:
        yield client


def test_one_key_goes_through_all_attempts_and_the_next_call_has_another(server, client):
    server.script = [HANG_UP, problem(503), problem(429, Retry_After="7"), FITS, FITS]

    assert client.hold(on="lyon/gpu").available
    assert client.hold(on="lyon/gpu").available

    *attempts, other = (headers["Idempotency-Key"] for headers in server.seen)
    assert attempts == [attempts[0]] * 4
    assert other != attempts[0]
    assert server.pauses[-1] == 7
    assert {headers["Authorization"] for headers in server.seen} == {"Bearer secret"}


def test_retries_end_with_the_last_problem(server, client):
    server.script = [problem(503)] * 5

    with pytest.raises(Unavailable) as failure:
        client.check(on="lyon/gpu")

    assert (failure.value.code, failure.value.detail) == ("some_code", "Not now")
    assert failure.value.facts == {"peer": "paris"}
    assert len(server.pauses) == 4


def test_a_confirmation_without_an_answer_names_its_scheduling(server, client):
    server.script = [HANG_UP] * 5

    with pytest.raises(Unreachable, match="may or may not have taken effect") as failure:
        client.confirm("abc")

    assert failure.value.facts == {"scheduling_id": "abc"}


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (problem(429, Retry_After="3600"), Unavailable),
        (problem(503, Retry_After="Mon, 04 Jan 2100 09:00:00 GMT"), Unavailable),
        (problem(400), Invalid),
        (problem(401), Forbidden),
        (problem(500), Problem),
    ],
)
def test_a_refusal_or_a_long_wait_is_not_retried(server, client, reply, error):
    server.script = [reply]

    with pytest.raises(error) as failure:
        client.check(on="lyon/gpu")

    assert (failure.value.status, server.pauses) == (reply[0], [])


@pytest.mark.parametrize("status", [200, 404])
def test_another_program_on_the_port_is_recognised(server, client, status):
    server.script = [(status, {}, "Hello")]

    with pytest.raises(Problem, match="did not answer as scheduler-svc does"):
        client.check(on="lyon/gpu")


def test_a_server_that_is_not_there_fails_at_once():
    pauses = []
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{deaf.getsockname()[1]}", sleep=pauses.append)
        with client, pytest.raises(Unreachable, match="scheduler-svc serve"):
            client.check(on="lyon/gpu")

    assert pauses == []


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://", "http://127.0.0.1:port", "127.0.0.1:99999"])
def test_a_bad_url_is_named(url):
    with pytest.raises(Invalid, match="URL must look like"):
        Client(url)


@pytest.mark.parametrize("first", [HANG_UP, problem(503)])
def test_a_repeated_delete_that_finds_nothing_has_succeeded(server, client, first):
    server.script = [first, problem(404, "not_found")]

    client.delete_workflow("train")

    assert len(server.seen) == 2


@pytest.mark.parametrize(
    "script",
    [
        [problem(404, "not_found")],
        [problem(429), problem(404, "not_found")],
        [HANG_UP, problem(404, "no_occurrence")],
    ],
)
def test_a_delete_of_what_was_never_there_fails(server, client, script):
    server.script = script

    with pytest.raises(NotFound):
        client.cancel("abc", occurrence=9)


@pytest.mark.parametrize(
    ("reply", "error"),
    [((200, {}, FITS[2] | {"available": False, "status": "busy"}), DoesNotFit), (problem(401), Forbidden)],
)
def test_an_error_can_be_sent_to_another_process(server, client, reply, error):
    server.script = [reply]
    with pytest.raises(error) as failure:
        client.hold(on="lyon/gpu")

    copy = pickle.loads(pickle.dumps(failure.value))

    assert (type(copy), str(copy), vars(copy)) == (error, str(failure.value), vars(failure.value))


def position(cursor):
    return 200, {}, {"items": [], "next": cursor}


def scheduling(*bookings, phase="active"):
    start = {"start": "2100-01-04T09:00:00Z"}
    fields = {"scheduling_id": "abc", "project": "p", "state": "confirmed", "phase": phase, "revision": 1}
    listed = [{"resource": "lyon/cpu", "demand": {}, **start, **each} for each in bookings]
    return 200, {}, {**fields, **start, "bookings": listed}


def test_wait_takes_a_new_position_after_a_restore(server, client):
    ahead = problem(409, "cursor_ahead")
    server.script = [position("9"), scheduling(phase="upcoming"), ahead, position("2"), scheduling()]

    assert client.wait("abc").phase == "active"


def test_wait_goes_on_until_the_started_steps_have_their_runners(server, client):
    one, two = {"environments": ["r"]}, {"environments": ["r", "python"]}
    later = one | {"start": "2100-01-04T10:00:00Z"}
    half, both = {"r.runner": "b"}, {"r.runner": "b", "python.runner": "c"}
    server.script = [
        position("1"),
        scheduling(one, two | {"access": both}, later),
        problem(503),
        scheduling(one | {"access": {"runner": "a"}}, two | {"access": half}, later),
        scheduling(one | {"access": {"runner": "a"}}, two | {"access": both}, later),
    ]

    assert [each.access for each in client.wait("abc").bookings] == [{"runner": "a"}, both, {}]


@pytest.mark.parametrize(("timeout", "bound_s"), [(0, 300), (None, 0)])
def test_wait_returns_without_a_runner_that_does_not_come(server, client, monkeypatch, timeout, bound_s):
    monkeypatch.setattr(watching, "_RUNNER_S", bound_s)
    server.script = [position("1"), scheduling({"environments": ["r"]})]

    assert client.wait("abc", timeout=timeout).bookings[0].access == {}
