"""Where replies arrive. Every peer may publish to this inbox, so each reply's subject is a secret.

The client's own requests would not do: their subjects count up, and one that was seen gives away the next.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from secrets import token_hex

from nats.aio.msg import Msg

PREFIX = "_INBOX"


class Inbox:
    def __init__(self, name: str) -> None:
        self._prefix = f"{PREFIX}.{name}.{token_hex(8)}"
        self._waiting: dict[str, asyncio.Future[Msg]] = {}
        self.subjects = f"{self._prefix}.*"

    @contextmanager
    def expecting(self) -> Iterator[tuple[str, asyncio.Future[Msg]]]:
        """A subject for one reply, and the reply to come."""
        subject = f"{self._prefix}.{token_hex(16)}"
        self._waiting[subject] = asyncio.get_running_loop().create_future()
        try:
            yield subject, self._waiting[subject]
        finally:
            del self._waiting[subject]

    async def receive(self, message: Msg) -> None:
        if (reply := self._waiting.get(message.subject)) and not reply.done():
            reply.set_result(message)
