"""A TCP proxy that fails as a network does: it swallows traffic, and closes nothing."""

import socket
import threading
from contextlib import suppress
from typing import Self


class Proxy:
    """Passes connections from a port of its own to another port on loopback.

    It runs in threads, so it serves clients that block as well as those of any event loop.
    """

    def __init__(self, target_port: int) -> None:
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._sockets = [self._listener]
        self._swallowing = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def swallow(self) -> None:
        """Drops all that is sent from now on. Neither end hears that the other has closed."""
        self._swallowing.set()

    def mend(self) -> None:
        """Passes new connections again. Those that were swallowed stay open and dead."""
        self._swallowing = threading.Event()

    def close(self) -> None:
        for each in self._sockets:
            # Closing alone does not wake a thread that waits on the socket.
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _accept(self) -> None:
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            try:
                server = socket.create_connection(self._target)
            except OSError:
                client.close()
                continue
            self._sockets += [client, server]
            for source, sink in ((client, server), (server, client)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=_pass, args=(source, sink, self._swallowing), daemon=True).start()


def _pass(source: socket.socket, sink: socket.socket, swallowing: threading.Event) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            if not swallowing.is_set():
                sink.sendall(data)
    if not swallowing.is_set():
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
