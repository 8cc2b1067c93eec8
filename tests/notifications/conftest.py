"""A mail server and webhook receivers on loopback."""

import asyncio
import email
import email.policy
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.smtp import SMTP


class Webhook(ThreadingHTTPServer):
    """It answers with `status`, once `answering` is set."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"json://bot:hunter2pass@127.0.0.1:{self.server_port}/hooks/t0psecret?rto=100"
        self.status, self.calls, self.taken = 200, [], []
        self.answering = threading.Event()
        self.answering.set()

    def types(self):
        return [each["message"].rpartition("Event: ")[2].split()[0] for each in self.taken]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(self.path)
        self.server.answering.wait()
        if self.server.status == 200:
            self.server.taken.append(message)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhooks(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    started = []

    def start():
        started.append(hook := Webhook())
        threading.Thread(target=hook.serve_forever, args=[0.01]).start()
        return hook

    yield start
    for hook in started:
        hook.answering.set()
        hook.shutdown()
        hook.server_close()


@pytest.fixture
def hook(webhooks):
    return webhooks()


@pytest.fixture
def closed_port():
    """Bound, so that nobody else has it, and not listening."""
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        yield taken.getsockname()[1]


class Mailbox(list):
    url = ""

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.append(
            (envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default))
        )
        return "250 OK"


@pytest.fixture
async def mailbox():
    box, loop = Mailbox(), asyncio.get_running_loop()
    async with await loop.create_server(lambda: SMTP(box, hostname="localhost"), "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        box.url = f"mailto://127.0.0.1:{port}?from=scheduler@example.org&to=climate@example.org"
        yield box
