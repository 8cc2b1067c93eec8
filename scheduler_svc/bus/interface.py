"""What peers need of a message bus. Subjects and wildcards are those of NATS.

Delivery is at most once. A callback or handler that raises is logged, and its subscription lives on.
"""

from collections.abc import Awaitable, Callable
from typing import Protocol

HEADER_BYTES = 128

Listener = Callable[[str, bytes], None]
Handler = Callable[[str, bytes], Awaitable[bytes | None]]


class Unreachable(Exception):
    """A request got no reply. It may have been delivered, or may still be."""


class Bus(Protocol):
    @property
    def max_payload(self) -> int:
        """The size of the largest message. Sending a larger one raises `TooLarge`."""

    @property
    def connected(self) -> bool: ...

    def publish(self, subject: str, data: bytes, content_type: str = "") -> None:
        """Send without waiting, ahead of any later message or reply. Dropped while disconnected.

        A `content_type` travels as a header, and takes `HEADER_BYTES` of `max_payload`.
        """

    async def flush(self) -> set[str]:
        """Wait until the bus has taken or denied all that was published, or raise `Unreachable`.

        Returns the subjects, in lower case, that permissions denied meanwhile. That covers all that was
        published with no `await` before this call.
        """

    async def request(self, subject: str, data: bytes, timeout_s: float) -> bytes:
        """The reply of one handler. Raises `Unreachable`: at once if nobody serves the subject."""

    async def listen(self, subject: str, listener: Listener) -> None:
        """Call `listener` with the subject and data of every message, in order."""

    async def serve(self, subject: str, handler: Handler) -> None:
        """Answer requests concurrently. Each goes to one of those who serve this same subject.

        A handler that returns None sends no reply.
        """

    async def close(self) -> None:
        """End this connection's subscriptions, after a short wait for the handlers that are running."""
