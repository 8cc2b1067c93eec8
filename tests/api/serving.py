import socket
from contextlib import asynccontextmanager

from scheduler_svc import app


@asynccontextmanager
async def served(site):
    """The loopback port on which the site's real HTTP server listens."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with app.http_server(site.peer, listener):
            yield listener.getsockname()[1]
