"""An HTTP client that costs a small part of what the server does: ready-made requests on raw sockets."""

import asyncio
from itertools import cycle
from time import perf_counter

import uvloop

from scheduler_svc.model.codec import encode


def request(path, body=None, method="POST", key=None):
    data = b"" if body is None else encode(body)
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Idempotency-Key: {key}\r\n" if key else ""
    return f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data


class Connection(asyncio.Protocol):
    @classmethod
    async def open(cls, port):
        return (await asyncio.get_running_loop().create_connection(cls, "127.0.0.1", port))[1]

    def connection_made(self, transport):
        self.transport, self._received, self._reply = transport, bytearray(), None

    def connection_lost(self, error):
        if self._reply and not self._reply.done():
            self._reply.set_exception(error or ConnectionError("closed"))

    def send(self, data):
        """A future of the status and the body."""
        self._reply = asyncio.get_running_loop().create_future()
        self.transport.write(data)
        return self._reply

    def data_received(self, data):
        self._received += data
        if (head := self._received.find(b"\r\n\r\n")) < 0:
            return
        at = self._received.find(b"content-length:", 0, head)
        length = int(self._received[at + 15 : self._received.find(b"\r", at)]) if at >= 0 else 0
        if len(self._received) >= head + 4 + length:
            received, self._received = self._received, bytearray()
            if not self._reply.done():
                self._reply.set_result((int(received[9:12]), bytes(received[head + 4 :])))


async def latencies(port, requests, clients, seconds):
    """Of all requests that `clients`, each waiting for its last, get answered with 200 in this time."""
    found, requests = [], cycle(requests)
    connections = [await Connection.open(port) for _ in range(clients)]
    until = perf_counter() + seconds

    async def client(connection):
        while (began := perf_counter()) < until:
            status, body = await connection.send(next(requests))
            assert status == 200, body
            found.append(perf_counter() - began)
        connection.transport.close()

    await asyncio.gather(*map(client, connections))
    return found


async def rate(port, requests, clients, seconds):
    began = perf_counter()
    return len(await latencies(port, requests, clients, seconds)) / (perf_counter() - began)


def p99(values):
    return sorted(values)[int(len(values) * 0.99)]


run = uvloop.run
