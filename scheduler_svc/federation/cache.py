"""The planners of all peers, this one included. Caches advise; owners decide."""

import asyncio
from collections.abc import Callable, Iterable

import structlog

from scheduler_svc.background import Background, wait_briefly
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.federation.link import PREFIX, Link
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.model.codec import Message, decode
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.feed import Delta, PeerView, PlannerUpdate, read_update
from scheduler_svc.model.protocol import SnapshotPage, SnapshotRequest
from scheduler_svc.planning.planner import Planner
from scheduler_svc.settings import Settings

EARLY_DELTAS = 10_000  # kept while a snapshot is on its way
LEFT_EPOCHS = 100
PAGES = 10_000
ROUNDS = 3  # of asking a peer whose planner moves on faster than it arrives

log = structlog.get_logger()


class CachedPlanner:
    """One peer's planner, and the rules for keeping it in step."""

    def __init__(self, peer_id: str) -> None:
        self.peer_id = peer_id
        self.planner = Planner()
        self.epoch = ""
        self.seq = 0
        self.heard_at = 0.0
        self.in_step = False  # false from a gap until the next snapshot
        self.doubted = False  # from a call that it did not answer until it is heard again
        self._left: list[str] = []
        self._early: dict[tuple[str, int], Delta | None] = {}  # None for a heartbeat

    def has_left(self, epoch: str) -> bool:
        return epoch in self._left

    def receive(self, update: PlannerUpdate, delta: Delta, now: float) -> None:
        same_epoch = update.epoch == self.epoch
        if self.has_left(update.epoch) or (same_epoch and update.seq < self.seq):
            return
        heartbeat = not delta and update.since != update.seq - 1
        if update.full:
            planner = Planner()
            planner.apply(delta)
            self._early.clear()
            self.replace(update, planner, now)
        elif same_epoch and update.seq == self.seq + 1 and not heartbeat:
            self.apply(delta, update.seq)
        elif not same_epoch or update.seq > self.seq:
            self.in_step = False
            if len(self._early) < EARLY_DELTAS and self._early.get((update.epoch, update.seq)) is None:
                self._early[update.epoch, update.seq] = None if heartbeat else delta
        self.heard_at, self.doubted = now, False

    def apply(self, delta: Delta, seq: int) -> None:
        try:
            self.planner.apply(delta)
        except OverflowError:
            self.planner, self.epoch, self.seq, self.in_step = Planner(), "", 0, False
            raise
        self.seq = seq

    def replace(self, snapshot: PlannerUpdate, planner: Planner, now: float) -> None:
        if snapshot.epoch != self.epoch:
            self._left = [epoch for epoch in [*self._left, self.epoch] if epoch != snapshot.epoch]
            del self._left[:-LEFT_EPOCHS]
        self.planner, self.epoch, self.seq = planner, snapshot.epoch, snapshot.seq
        self.resume(now)

    def resume(self, now: float) -> None:
        """Go on from a snapshot with the deltas that overtook it. A gap may remain."""
        early, self._early = self._early, {}
        while (delta := early.get((self.epoch, self.seq + 1))) is not None:
            self.apply(delta, self.seq + 1)
        self.in_step = not any(epoch == self.epoch and seq > self.seq for epoch, seq in early)
        self.heard_at, self.doubted = now, False


class PlannerCache:
    def __init__(self, ledger: Ledger, link: Link, background: Background, settings: Settings) -> None:
        self.peers: dict[str, CachedPlanner] = {}
        self.on_newcomer: Callable[[], object] = lambda: None
        self.resyncs = 0
        self._ledger = ledger
        self._link = link
        self._background = background
        self._settings = settings
        self._silent_until: dict[str, float] = {}
        self._watchers: dict[Callable[[str], None], None] = {}

    async def start(self) -> None:
        ledger = self._ledger
        self._on_commit(Commit(seq=ledger.seq, changes=[], delta=ledger.planner(), full=True))
        ledger.listen(self._on_commit)
        await self._link.bus.listen(f"{PREFIX}.planner.*", self._on_update)

    def watch(self, watcher: Callable[[str], None]) -> None:
        """Tell it whose planner has changed."""
        self._watchers[watcher] = None

    def fresh(self, peer: str) -> Planner | None:
        """The peer's planner as of now, if it can be relied on."""
        cached = self.peers.get(peer)
        if not cached or not cached.in_step or cached.doubted:
            return None
        return self.planner(peer) if self._age(cached) < self._settings.stale_after_s else None

    def planner(self, peer: str) -> Planner:
        """The peer's planner as last heard, less the drafts that have lapsed since."""
        planner = self.peers[peer].planner
        if lapsed := planner.lapsed(self._ledger.clock()):
            planner.apply(Delta(bookings={draft.id: None for draft in lapsed}))
            self._changed(peer)
        return planner

    def view(self, peer: str) -> PeerView:
        cached = self.peers[peer]
        age_s, fresh = round(self._age(cached), 3), self.fresh(peer) is not None
        return PeerView(peer_id=peer, epoch=cached.epoch, seq=cached.seq, age_s=age_s, fresh=fresh)

    async def fetch(self, peers: Iterable[str]) -> None:
        """Ask those that are not fresh for their planner, and wait briefly unless they just kept silent."""
        asked = {peer: self._ask(peer) for peer in peers if self.fresh(peer) is None}
        if not asked:
            return
        now = self._ledger.clock()
        promising = [task for peer, task in asked.items() if self._silent_until.get(peer, 0) <= now]
        await wait_briefly(promising, self._link.timeout_s / 2)

    async def reach(self, peer: str, seq: int) -> None:
        """Catch up with an entry that an owner has spoken of. Its delta has usually come already."""
        for _ in range(2):
            if (cached := self.peers.get(peer)) and cached.seq >= seq:
                return
            await asyncio.sleep(0)
        resync = self._background.wake(("resync", peer), lambda: self._resync(peer))
        await wait_briefly([resync], self._link.timeout_s)

    def doubt(self, peer: str) -> None:
        """It has not answered a call. Until it is heard, checks need not each wait to find that out."""
        if cached := self.peers.get(peer):
            cached.doubted = True
            self._changed(peer)
            self._ask(peer)

    def _age(self, cached: CachedPlanner) -> float:
        own = cached.peer_id == self._ledger.peer_id
        return 0 if own else max(0, self._ledger.clock() - cached.heard_at)

    def _cached(self, peer: str) -> CachedPlanner:
        if peer not in self.peers:
            self.peers[peer] = CachedPlanner(peer)
        return self.peers[peer]

    def _changed(self, peer: str) -> None:
        for watcher in self._watchers:
            watcher(peer)

    def _on_commit(self, commit: Commit) -> None:
        own = self._cached(self._ledger.peer_id)
        if commit.full:
            own.planner, own.epoch, own.in_step = Planner(), self._ledger.epoch, True
        own.apply(commit.delta, commit.seq)
        if commit.delta or commit.full:
            self._changed(own.peer_id)

    def _on_update(self, subject: str, data: bytes) -> None:
        peer = subject.rpartition(".")[2]
        try:
            if peer == self._ledger.peer_id:
                self._on_own_update(decode(data, _Position))
            elif self._link.admits(peer):
                self._receive(peer, decode(data, PlannerUpdate))
        except (Invalid, OverflowError) as error:
            log.warning("message dropped", subject=subject, cause=str(error))

    def _on_own_update(self, position: "_Position") -> None:
        if position.epoch == self._ledger.epoch and position.seq > self._ledger.seq:
            self._background.wake("follow", self._ledger.refresh)

    def _receive(self, peer: str, update: PlannerUpdate) -> None:
        delta, was_fresh = _read(peer, update), self.fresh(peer) is not None
        cached = self._cached(peer)
        if update.epoch != cached.epoch and not cached.has_left(update.epoch):
            self.on_newcomer()
        cached.receive(update, delta, self._ledger.clock())
        if not cached.in_step:
            self._ask(peer)
        if delta or update.full or was_fresh != cached.in_step:
            self._changed(peer)

    def _ask(self, peer: str) -> asyncio.Task[None]:
        return self._background.start(("resync", peer), lambda: self._resync(peer))

    async def _resync(self, peer: str) -> None:
        began = self._ledger.clock()
        try:
            for _ in range(ROUNDS):
                await self._download(peer)
                self.resyncs += 1
                self._silent_until.pop(peer, None)
                self._changed(peer)
                if self.peers[peer].in_step:
                    return
        except (Unreachable, Invalid, OverflowError) as error:
            log.info("no snapshot", peer=peer, cause=str(error))
            now = self._ledger.clock()
            self._silent_until = {name: until for name, until in self._silent_until.items() if until > now}
            if now - began >= self._link.timeout_s / 2:
                self._silent_until[peer] = now + 2 * self._link.timeout_s

    async def _download(self, peer: str) -> None:
        known = self.peers.get(peer)
        request = SnapshotRequest(epoch=known.epoch, seq=known.seq) if known and known.epoch else None
        asked_in = request.epoch if request else ""
        first = page = await self._link.call(peer, "snapshot", request or SnapshotRequest(), SnapshotPage)
        planner, cursors = Planner(), set[str]()
        while page.full:
            planner.apply(_read(peer, page))
            if not page.next:
                break
            if page.next in cursors or len(cursors) >= PAGES:
                raise Invalid(f"A snapshot must end within {PAGES} pages, and repeat no cursor")
            cursors.add(page.next)
            more = SnapshotRequest(cursor=page.next)
            verb = f"snapshot.{page.replica}" if page.replica else "snapshot"
            page = await self._link.call(peer, verb, more, SnapshotPage)
            if (page.epoch, page.seq, page.full) != (first.epoch, first.seq, True):
                raise Invalid("The pages of a snapshot must share one `epoch` and `seq`")

        cached, now = self._cached(peer), self._ledger.clock()
        if cached.epoch not in (asked_in, first.epoch, ""):
            return  # another epoch has begun meanwhile, and this answer may be from before it
        if first.epoch == cached.epoch and first.seq < cached.seq:
            cached.resume(now)  # deltas have brought it further meanwhile
        elif first.full:
            cached.replace(first, planner, now)
        elif first.epoch == cached.epoch and first.since is not None and first.since <= cached.seq:
            cached.apply(_read(peer, first), first.seq)
            cached.resume(now)
        else:
            raise Invalid("The snapshot is neither `full` nor the changes that were asked for")


class _Position(Message, frozen=True):
    epoch: str
    seq: int


def _read(peer: str, update: PlannerUpdate) -> Delta:
    if update.peer_id != peer:
        raise Invalid(f"`peer_id` is {update.peer_id}, but the sender is {peer}")
    return read_update(update)
