"""The baseline: a Litestar handler that only decodes a check, on the service's own server settings."""

import socket
import subprocess
import sys
from contextlib import contextmanager

import uvicorn
from litestar import Litestar, post
from litestar.params import JSONBody

from scheduler_svc import app
from scheduler_svc.model.check import CheckRequest
from scheduler_svc.settings import Settings


@post("/v1/check", status_code=200)
async def check(data: JSONBody[CheckRequest]) -> dict[str, bool]:
    return {"available": data.hold}


@contextmanager
def serving():
    """Its port."""
    with socket.create_server(("127.0.0.1", 0), backlog=app.BACKLOG) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-m", __name__, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield listener.getsockname()[1]
            finally:
                process.kill()


if __name__ == "__main__":
    bare = Litestar([check], openapi_config=None, logging_config=None)
    server = uvicorn.Server(app.server_config(bare, Settings()))
    app.run(server.serve([socket.socket(fileno=int(sys.argv[1]))]))
