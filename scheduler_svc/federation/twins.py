"""Other processes under this peer's name. Replicas share its log. A twin has another, and one must stop.

A replica that starts calls the roll before it says anything else, and gives way to any twin. Twins that meet
later, after a cut network, agree that the older epoch or the shorter log stops.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import structlog

from scheduler_svc.background import Background
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.federation.link import PREFIX, Link
from scheduler_svc.ledger.lineage import Relation, has_entry, relation
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.model.feed import Position

READ_AGAIN_AFTER_S = 1  # just after an election, a read of MongoDB may lack the last entry

log = structlog.get_logger()


class Twins:
    def __init__(self, ledger: Ledger, link: Link, background: Background) -> None:
        self._ledger = ledger
        self._link = link
        self._background = background
        self._last: Position | None = None
        self._first_heard: asyncio.Future[Position] | None = None
        self._warned_of = ""

    async def call_the_roll(self, heartbeat: Callable[[], Awaitable[None]]) -> None:
        """Any process under this name answers with a heartbeat, as NATS lets no peer reply to itself."""
        ledger, bus = self._ledger, self._link.bus
        subject = f"{PREFIX}.peer.{ledger.peer_id}.{ledger.peer_id}.rollcall"

        async def call() -> None:
            with contextlib.suppress(Unreachable):
                await bus.request(subject, b"{}", self._link.timeout_s)

        async def answer(_subject: str, _data: bytes) -> None:
            self._background.wake("heartbeat", heartbeat)

        heard = self._first_heard = asyncio.get_running_loop().create_future()
        calling = asyncio.create_task(call())
        await asyncio.wait([calling, heard], return_when=asyncio.FIRST_COMPLETED)
        calling.cancel()
        self._first_heard = None
        if heard.done() and not await self._is_replica(heard.result()):
            raise Misconfigured(self._why())
        await bus.serve(subject, answer)

    def hear(self, position: Position) -> None:
        """An update under this peer's name, which may be this replica's own."""
        ledger = self._ledger
        if self._first_heard and not self._first_heard.done():
            self._first_heard.set_result(position)
        elif position.epoch != ledger.epoch or (position.seq, position.entry or "") > (
            ledger.seq,
            ledger.entry,
        ):
            self._last = position
            self._background.wake("follow", self._follow)

    async def _is_replica(self, position: Position) -> bool:
        """A replica may have begun a new epoch since it spoke. Then its entry is still in this log."""
        ledger = self._ledger
        await ledger.refresh()
        if position.epoch == ledger.epoch:
            return await has_entry(ledger, position)
        found = await ledger.store.read(position.seq - 1, 1) if position.entry and position.seq else []
        return any(entry.id == position.entry for entry in found)

    async def _follow(self) -> None:
        """Read what another replica has written. If the log still lacks it, the writer is a twin."""
        ledger, heard = self._ledger, self._last
        await ledger.refresh()
        if not heard or not heard.entry:
            return
        if self._is_ahead(heard):
            await asyncio.sleep(READ_AGAIN_AFTER_S)
            await ledger.refresh()
            if self._is_ahead(heard):
                ledger.stop(self._why())
        elif relation(heard, ledger.position()) is Relation.STRANGER and heard.epoch != self._warned_of:
            self._warned_of = heard.epoch
            log.warning("a stranger runs under this peer's name, on another store")

    def _is_ahead(self, heard: Position) -> bool:
        own = self._ledger.position()
        if heard.epoch == own.epoch:
            return (heard.seq, heard.entry or "") > (own.seq, own.entry or "")
        return bool(heard.store and own.store) and relation(heard, own) is Relation.NEWER

    def _why(self) -> str:
        return (
            f"Another {self._ledger.peer_id} is running on another store, or on another copy of this one. "
            "Replicas must share one store: check `store`, and stop the one that is wrong"
        )
