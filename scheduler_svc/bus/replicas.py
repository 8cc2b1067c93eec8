"""The queue group that a peer's replicas share, and how they leave a dead connection behind in it.

A connection that died without closing keeps its share of the requests until the server's pings fail, which
takes minutes, and NATS 2.9 sends no pings while it has messages to deliver. Nobody else can remove it, so the
living move to a new group. Groups are numbered, each replica announces its number, and all take the highest
that they hear.
"""

import asyncio
from collections.abc import Callable
from secrets import token_hex
from time import monotonic, time_ns

from scheduler_svc.model.codec import Message, decode, encode

ANNOUNCE_EVERY_S = 2.0
SILENT_AFTER_S = 10.0


class Announcement(Message, frozen=True):
    replica: str
    group: int
    leaving: bool = False


class Replicas:
    def __init__(self, publish: Callable[[bytes], None], regroup: Callable[[], None]) -> None:
        self.group = 0
        self._publish = publish
        self._regroup = regroup
        self._id = token_hex(8)
        self._others: dict[str, float] = {}  # when each was last heard
        self._audible = False  # it has heard itself. If permissions deny that, nobody could follow a move
        self._awake_at = monotonic()

    @property
    def left_behind(self) -> bool:
        """Whether this process has stalled so long that the others have moved on without it.

        The requests that it now reads are stale, and must not be answered.
        """
        return bool(self._others) and monotonic() - self._awake_at > SILENT_AFTER_S

    def announce(self, *, leaving: bool = False) -> None:
        self._publish(encode(Announcement(self._id, self.group, leaving)))

    def hear(self, _subject: str, data: bytes) -> None:
        heard = decode(data, Announcement)
        if heard.replica == self._id:
            self._audible = True
        elif heard.leaving:
            self._others.pop(heard.replica, None)
        else:
            is_new = heard.replica not in self._others
            self._others[heard.replica] = monotonic()
            if heard.group > self.group:
                self._move(heard.group)
            elif is_new or heard.group < self.group:
                self.announce()

    def begin(self) -> None:
        """With nobody to join, take a new number: an earlier process may have left a dead connection."""
        if self._audible and not self._others:
            self._move(time_ns() // 1_000_000)

    def move_on(self) -> None:
        if self._audible:
            self._move(self.group + 1)

    async def watch(self) -> None:
        while True:
            self.announce()
            slept_at = monotonic()
            await asyncio.sleep(ANNOUNCE_EVERY_S)
            if (now := monotonic()) - slept_at > SILENT_AFTER_S:
                continue  # the silence was this process's own
            self._awake_at = now
            if any(now - heard_at > SILENT_AFTER_S for heard_at in self._others.values()):
                self.move_on()

    def _move(self, group: int) -> None:
        # Whoever has fallen silent stays behind in the old group, and is no reason to move again.
        self._others = {each: at for each, at in self._others.items() if monotonic() - at <= SILENT_AFTER_S}
        self.group = group
        self.announce()
        self._regroup()
