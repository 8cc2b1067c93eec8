"""Which store each other peer runs on, and whether they accept this one.

A peer remembers, with each dealing, how far its partner's log had come. A replica greets a partner before it
first deals with it, and is told what that one remembers. So it learns that its store is a stranger under the
peer's name, or an old copy, before it can end or sell anything of theirs.

A peer that names no store, such as one in memory or of the first release, is believed whenever it begins an
epoch. One of the first release cannot be greeted. It shows that this store is an old copy only when it next
asks for the planner, from a `seq` that this log has not reached.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from random import Random
from typing import TypeVar

import structlog
from msgspec import structs

from scheduler_svc.background import Background, wait_briefly
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.federation.link import Link
from scheduler_svc.ledger.lineage import Relation, begin_epoch, has_entry, relation
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.site import KnownEpoch
from scheduler_svc.ledger.state import OWN, Transaction
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.model.feed import Position
from scheduler_svc.model.protocol import Greeting, Hello, Signed

S = TypeVar("S", bound=Signed)

STRANGER_HEARD_S = 30  # for which calls that name no store may be a stranger's, and are refused
REMEDY = (
    "Start the peer on its own store. If that is lost for good, run `scheduler-svc replace-store` on this one"
)

log = structlog.get_logger()


class Partners:
    def __init__(self, ledger: Ledger, link: Link, background: Background, random: Random) -> None:
        self.heard: dict[str, Position] = {}  # by peer: the furthest position that was accepted
        self.disputing: set[str] = set()  # those that know this peer by another store
        self._ledger = ledger
        self._link = link
        self._background = background
        self._random = random
        self._started = False
        self._greeted: set[str] = set()
        self._restored_for: set[str] = set()  # partners on whose word this log has counted as restored
        self._strangers: dict[str, float] = {}  # when one was last heard, by the name that it took
        self._unlogged: dict[str, Position] = {}

    async def start(self) -> None:
        """Known partners get a moment to answer, so that an old copy of the store does not begin to sell."""
        self._started = True
        await self._link.serve("hello", Hello, self._answer_hello)
        greeting = [self._greet_soon(peer) for peer in self.able_to_greet()]
        await wait_briefly(greeting, self._link.timeout_s)

    def known(self, peer: str) -> Position | None:
        return self.heard.get(peer) or self._logged(peer)

    def able_to_greet(self) -> list[str]:
        """The known peers that serve `hello`. They are those whose positions have an `entry`."""
        peers = sorted({*self._ledger.state.epochs, *self.heard} - {self._ledger.peer_id})
        return [
            peer for peer in peers if (known := self.known(peer)) and known.entry and self._link.admits(peer)
        ]

    def has_stranger(self, peer: str) -> bool:
        return self._ledger.clock.monotonic() < self._strangers.get(peer, 0) + STRANGER_HEARD_S

    def warning(self, peer: str) -> str | None:
        if peer in self.disputing:
            return f"It knows {self._ledger.peer_id} by another store. {REMEDY}"
        return (
            "A stranger runs under its name, on another store, and is ignored"
            if self.has_stranger(peer)
            else None
        )

    def accepts(self, peer: str, position: Position) -> bool:
        """Whether a message from this position comes from the peer's own store, in its latest epoch."""
        known = self.known(peer)
        found = relation(position, known) if known else Relation.NEWER
        if found is Relation.STRANGER and known and not known.store and peer not in self._ledger.state.epochs:
            found = Relation.NEWER  # the name was only borrowed by a feed, with which nothing was booked
        if found is Relation.STRANGER:
            if not self.has_stranger(peer):
                log.warning("a stranger is ignored: it runs on another store than this peer's", peer=peer)
            self._strangers[peer] = self._ledger.clock.monotonic()
        if found in (Relation.STRANGER, Relation.OLDER):
            return False
        self.heard[peer] = (
            known if known and found is Relation.SAME and known.seq > position.seq else position
        )
        if position.entry and self._started and peer not in self._greeted and peer not in self.disputing:
            self._greet_soon(peer)
        return True

    def forget(self, peer: str) -> None:
        """What the ledger has logged of it stays."""
        self.heard.pop(peer, None)
        self._strangers.pop(peer, None)
        self._greeted.discard(peer)

    async def call(self, peer: str, verb: str, message: Signed, reply: type[S], extra_s: float = 0) -> S:
        """As `Link.call`, between stores that accept each other."""
        try:
            known = self.known(peer)
            await self._require_greeted(peer, known)
            answer = await self._link.call(peer, verb, self._signed(message), reply, extra_s)
            await self._admit(peer, answer.sender)
        except Unavailable as problem:
            raise Unreachable(problem.detail) from None
        return answer

    async def serve(
        self, verb: str, request: type[S], handler: Callable[[str, S], Awaitable[Signed]]
    ) -> None:
        async def answer(peer: str, message: S) -> Signed:
            await self._admit(peer, message.sender)
            return self._signed(await handler(peer, message))

        await self._link.serve(verb, request, answer)

    async def greet(self, peer: str) -> Greeting:
        """Ask what it remembers of this peer, and act on that. Raises `Unreachable`."""
        greeting = await self._link.call(peer, "hello", self._signed(Hello()), Greeting)
        if not greeting.sender or not self.accepts(peer, greeting.sender):
            raise Unreachable(f"a stranger has answered for {peer}")
        self.disputing.discard(peer)
        for position in greeting.known:
            await self.compare(peer, position)
        if peer not in self.disputing:
            self._greeted.add(peer)
        return greeting

    async def compare(self, peer: str, seen: Position) -> None:
        """Compare this store with what a partner has seen of this peer, and act on a mismatch."""
        ledger = self._ledger
        await ledger.refresh()
        own = ledger.position()
        found = relation(own, seen)
        if found is Relation.STRANGER:
            self.disowned_by(peer, replaced=relation(seen, own) is Relation.NEWER and seen.store is not None)
        elif found is Relation.OLDER or (found is Relation.SAME and not await has_entry(ledger, seen)):
            await self._treat_as_restored(peer, own, seen)

    def disowned_by(self, peer: str, *, replaced: bool = False) -> None:
        """A partner knows this peer by another store, so this replica stops.

        If the store has other partners and was not `replaced`, that one may be wrong. It goes on without it.
        """
        detail = f"{peer} knows {self._ledger.peer_id} by another store than this. {REMEDY}"
        others = [each for name, each in self._ledger.state.epochs.items() if name != peer and each.dealt]
        if replaced or not others:
            self._ledger.stop(detail)
        elif peer not in self.disputing:
            log.warning("nothing can be booked with a partner", peer=peer, cause=detail)
        self.disputing.add(peer)

    async def _treat_as_restored(self, peer: str, own: Position, seen: Position) -> None:
        """Each partner is believed once, or one in error could keep this peer from selling."""
        ledger, epoch = self._ledger, f"{self._random.getrandbits(48):012x}"

        def command(tx: Transaction) -> None:
            if tx.lineage[OWN].epoch == own.epoch:
                begin_epoch(tx, epoch, after=seen.store.since if seen.store else 0)

        if peer not in self._restored_for:
            log.warning("a partner has seen further than this log, so it counts as restored", peer=peer)
            await ledger.execute(command)
            self._restored_for.add(peer)

    async def _answer_hello(self, peer: str, hello: Hello) -> Greeting:
        state = await self._ledger.latest()
        known = [each for each in (self._logged(peer), self.heard.get(peer)) if each]
        if hello.sender:
            self.accepts(peer, hello.sender)
        logged = state.epochs.get(peer)
        compared = bool(logged and hello.sender and logged.epoch == hello.sender.epoch)
        caught_up = compared and not state.owes(peer)
        return self._signed(Greeting(known=known, caught_up=caught_up))

    async def _admit(self, peer: str, sender: Position | None) -> None:
        """The position is logged with the next entry, which is that of the dealing itself."""
        if not (self.accepts(peer, sender) if sender else not self.has_stranger(peer)):
            raise Unavailable(f"{self._ledger.peer_id} knows {peer} by another store, or by a later epoch")
        await self._require_greeted(peer, sender)
        if position := sender or self.heard.get(peer):
            self._unlogged[peer] = position
            self._ledger.riders[self._log_positions] = None

    async def _require_greeted(self, peer: str, position: Position | None) -> None:
        if position and position.entry and peer not in self._greeted:
            await wait_briefly([self._greet_soon(peer)], self._link.timeout_s)
            if peer not in self._greeted:
                raise Unavailable(f"{peer} has not accepted the store of {self._ledger.peer_id}")

    def _greet_soon(self, peer: str) -> asyncio.Task[None]:
        return self._background.start(("hello", peer), partial(self._try_to_greet, peer))

    async def _try_to_greet(self, peer: str) -> None:
        with contextlib.suppress(Unreachable):
            await self.greet(peer)

    def _log_positions(self, tx: Transaction) -> None:
        for peer, position in list(self._unlogged.items()):
            if not _is_further(position, self._logged(peer)):
                del self._unlogged[peer]
            else:
                logged = tx.epochs.get(peer) or KnownEpoch(epoch=position.epoch)
                tx.epochs.put(peer, structs.replace(logged, position=position, dealt=True))

    def _logged(self, peer: str) -> Position | None:
        logged = self._ledger.state.epochs.get(peer)
        return (logged.position or Position(epoch=logged.epoch)) if logged else None

    def _signed(self, message: S) -> S:
        return structs.replace(message, sender=self._ledger.position())


def _is_further(position: Position, than: Position | None) -> bool:
    found = relation(position, than) if than else Relation.NEWER
    return found is Relation.NEWER or bool(than and found is Relation.SAME and position.seq > than.seq)
