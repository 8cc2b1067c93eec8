"""Planner updates on their way into the cache. One peer's flood waits in a queue of its own."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from functools import partial

from msgspec import Struct

from scheduler_svc.background import Background, wait_briefly
from scheduler_svc.model.codec import decode
from scheduler_svc.model.errors import Invalid

INLINE_BYTES = 32 * 1024  # a smaller update is taken at once, unless others of that peer wait
QUEUED_BYTES = 64 * 1024 * 1024  # of all peers
PAUSE_S = 0.002  # between two large ones, in which waiting requests can run to their end


class _Header(Struct):
    full: bool = False


class Inbox:
    def __init__(self, take: Callable[[str, bytes], None], background: Background) -> None:
        self._take = take
        self._background = background
        self._queues: dict[str, deque[bytes]] = {}
        self._bytes: Counter[str] = Counter()

    def put(self, peer: str, data: bytes) -> None:
        """A full update replaces those that wait. Past the limit, the longest queue is dropped.

        The cache then sees a gap in that peer's updates, and fetches a snapshot.
        """
        if len(data) < INLINE_BYTES and peer not in self._queues:
            self._take(peer, data)
            return
        if self._queues.get(peer) and _is_full(data):
            self._drop(peer)
        self._queues.setdefault(peer, deque()).append(data)
        self._bytes[peer] += len(data)
        if self._bytes.total() > QUEUED_BYTES:
            self._drop(self._bytes.most_common(1)[0][0])
        self._drain_soon(peer)

    async def emptied(self, peer: str, within_s: float) -> None:
        if peer in self._queues:
            await wait_briefly([self._drain_soon(peer)], within_s)

    def _drain_soon(self, peer: str) -> asyncio.Task[None]:
        return self._background.start(("updates", peer), partial(self._drain, peer))

    async def _drain(self, peer: str) -> None:
        queue = self._queues[peer]
        try:
            while queue:
                self._bytes[peer] -= len(data := queue.popleft())
                self._take(peer, data)
                if len(data) >= INLINE_BYTES:
                    await asyncio.sleep(PAUSE_S)
        finally:
            del self._queues[peer], self._bytes[peer]

    def _drop(self, peer: str) -> None:
        self._queues[peer].clear()
        self._bytes[peer] = 0


def _is_full(data: bytes) -> bool:
    try:
        return decode(data, _Header).full
    except Invalid:
        return False
