"""The planners of all peers, this one included. Caches advise; owners decide."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import structlog
from msgspec import structs

from scheduler_svc.background import Background, wait_briefly
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.federation.inbox import Inbox
from scheduler_svc.federation.link import PREFIX, Link
from scheduler_svc.federation.partners import Partners
from scheduler_svc.federation.twins import Twins
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.codec import decode
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.feed import Delta, FeedResource, PeerView, PlannerUpdate, Position, read_update
from scheduler_svc.model.limits import PAST_S
from scheduler_svc.model.protocol import SnapshotPage, SnapshotRequest
from scheduler_svc.model.resource import Offer
from scheduler_svc.planning.planner import Planner
from scheduler_svc.settings import Settings

EARLY_DELTAS = 10_000  # kept while a snapshot is on its way
LEFT_EPOCHS = 100
PAGES = 10_000
ROUNDS = 3  # of asking a peer whose planner moves on faster than it arrives
STALE_ASKED = 8  #: Stale peers that a check with `*` asks, those heard last
FORGET_AFTER_S = 3600
TOO_LARGE_FOR_S = 60  # before a planner that was over the limit is asked for again
FEW_BOOKINGS = 100  # an update with more is rid of its finished bookings at once, and not by `prune`

log = structlog.get_logger()


class _Early(NamedTuple):
    """A delta that has overtaken a snapshot."""

    delta: Delta
    entry: str | None
    previous: str | None


class CachedPlanner:
    """One peer's planner, and the rules for keeping it in step."""

    def __init__(self, peer_id: str) -> None:
        self.peer_id = peer_id
        self.planner = Planner()
        self.epoch = ""
        self.seq = 0
        self.entry: str | None = None
        self.quota_version: int | None = None
        self.bandwidth: int | None = None
        self.heard_at = 0.0
        self.in_step = False  # false from a gap until the next snapshot
        self.doubted = False  # from a call that it did not answer until it is heard again
        self.rewound = False  # its log went back within one epoch. Recovery clears this
        self.too_large_at: float | None = None
        self.pruned_until = 0  # bookings that ended before this have been dropped
        self._left: list[str] = []  # its earlier epochs
        self._early: dict[tuple[str, int], _Early | None] = {}  # None for a heartbeat

    def has_left(self, epoch: str) -> bool:
        return epoch in self._left

    def receive(self, update: PlannerUpdate, delta: Delta, now: float) -> None:
        same_epoch = update.epoch == self.epoch
        if self.has_left(update.epoch) or (same_epoch and update.seq < self.seq):
            return
        self.quota_version, self.bandwidth = update.quota_version, update.bandwidth
        heartbeat = not delta and update.since != update.seq - 1
        if update.full:
            planner = Planner()
            planner.apply(delta)
            self._early.clear()
            self.replace(update, planner, now)
        elif same_epoch and update.seq == self.seq + 1 and not heartbeat and self._is_at(update.previous):
            self.apply(delta, update.seq, update.entry)
        elif not same_epoch or update.seq > self.seq or not self._is_at(update.entry):
            self.in_step = False
            if len(self._early) < EARLY_DELTAS and self._early.get((update.epoch, update.seq)) is None:
                self._early[update.epoch, update.seq] = (
                    None if heartbeat else _Early(delta, update.entry, update.previous)
                )
        self.heard_at, self.doubted = now, False

    def _is_at(self, entry: str | None) -> bool:
        """Two copies of a store write different entries under the same `seq`, so those are compared too."""
        return not (entry and self.entry) or entry == self.entry

    def apply(self, delta: Delta, seq: int, entry: str | None = None) -> None:
        try:
            self.planner.apply(delta)
        except OverflowError:
            self.empty()
            raise
        self.seq, self.entry = seq, entry

    def empty(self) -> None:
        self.planner, self.epoch, self.seq, self.in_step, self.pruned_until = Planner(), "", 0, False, 0

    def replace(self, snapshot: PlannerUpdate, planner: Planner, now: float) -> None:
        if snapshot.epoch != self.epoch:
            self._left = [epoch for epoch in [*self._left, self.epoch] if epoch != snapshot.epoch]
            del self._left[:-LEFT_EPOCHS]
        self.planner, self.epoch, self.seq, self.entry = planner, snapshot.epoch, snapshot.seq, snapshot.entry
        self.too_large_at = None
        self.resume(now)

    def resume(self, now: float) -> None:
        """Go on from a snapshot with the deltas that overtook it. A gap may remain."""
        early, self._early = self._early, {}
        while (update := early.get((self.epoch, self.seq + 1))) and self._is_at(update.previous):
            self.apply(update.delta, self.seq + 1, update.entry)
        self.in_step = not any(epoch == self.epoch and seq > self.seq for epoch, seq in early)
        self.heard_at, self.doubted = now, False


class PlannerCache:
    def __init__(
        self,
        ledger: Ledger,
        link: Link,
        partners: Partners,
        twins: Twins,
        background: Background,
        settings: Settings,
    ) -> None:
        self.peers: dict[str, CachedPlanner] = {}
        self.on_newcomer: Callable[[], object] = lambda: None  # on hearing a new peer, epoch or stranger
        self.resyncs = 0
        self._ledger = ledger
        self._link = link
        self._partners = partners
        self._twins = twins
        self._background = background
        self._settings = settings
        self._inbox = Inbox(self._take, background)
        self._silent_until: dict[str, float] = {}
        self._logged_at = self._answered_at = 0.0
        self._watchers: dict[Callable[[str], None], None] = {}

    async def start(self) -> None:
        ledger = self._ledger
        self._keep(CachedPlanner(ledger.peer_id))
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
        warning = self._partners.warning(peer)
        if cached.too_large_at is not None:
            warning = f"Its planner has more than {self._settings.max_peer_bookings} bookings"
        return PeerView(
            peer_id=peer, epoch=cached.epoch, seq=cached.seq, age_s=age_s, fresh=fresh, warning=warning
        )

    def bandwidths(self) -> dict[str, int]:
        """Of the peers that publish one."""
        known = {peer: cached.bandwidth for peer, cached in self.peers.items()}
        known[self._ledger.peer_id] = self._settings.bytes_per_s
        return {peer: bandwidth for peer, bandwidth in known.items() if bandwidth}

    def offering(self, resource_ids: Collection[str]) -> list[str]:
        """The peers that offer all of these. Of those that are silent, only the few that were heard last."""
        found = [
            each for each in self.peers.values() if all(name in each.planner.offers for name in resource_ids)
        ]
        stale = [each for each in found if self._age(each) >= self._settings.stale_after_s]
        left_out = {each.peer_id for each in sorted(stale, key=self._age)[STALE_ASKED:]}
        return [each.peer_id for each in found if each.peer_id not in left_out]

    async def prune(self) -> None:
        """Drop peers that have long been silent, and bookings that have long been over."""
        for peer, cached in list(self.peers.items()):
            if peer == self._ledger.peer_id:
                continue
            if self._age(cached) > max(FORGET_AFTER_S, self._settings.stale_after_s):
                self._forget(peer)
            elif self._ledger.now() < cached.pruned_until:
                cached.empty()  # this clock was ahead
            else:
                over = self._over(cached, cached.planner.bookings.values(), cached.planner.offers)
                cached.planner.apply(Delta(bookings=over))
            await asyncio.sleep(0)

    async def fetch(self, peers: Collection[str]) -> None:
        """Ask those that are not fresh for their planner. Wait briefly, unless they have just timed out.

        One that falls out of step during the wait is then asked too.
        """
        while asked := {peer: self._ask(peer) for peer in peers if self.fresh(peer) is None}:
            now = self._ledger.clock.monotonic()
            promising = [task for peer, task in asked.items() if self._silent_until.get(peer, 0) <= now]
            await wait_briefly(promising, self._link.timeout_s / 2)
            peers = [peer for peer in peers if peer not in asked]

    async def reach(self, peer: str, seq: int) -> None:
        """Catch up with the `seq` in an owner's answer. Its delta has usually come already."""
        await self._inbox.emptied(peer, self._link.timeout_s)
        for _ in range(2):
            if (cached := self.peers.get(peer)) and cached.seq >= seq:
                return
            await asyncio.sleep(0)
        resync = self._background.wake(("resync", peer), lambda: self._resync(peer))
        await wait_briefly([resync], self._link.timeout_s)

    def doubt(self, peer: str) -> None:
        """Count a peer that did not answer as stale until it is heard, so that checks do not wait for it."""
        if cached := self.peers.get(peer):
            cached.doubted = True
            self._changed(peer)
            self._ask(peer)

    def _age(self, cached: CachedPlanner) -> float:
        own = cached.peer_id == self._ledger.peer_id
        return 0 if own else max(0, self._ledger.clock.monotonic() - cached.heard_at)

    def _keep(self, cached: CachedPlanner) -> CachedPlanner:
        """Returns the one that is in the cache, which may have come in meanwhile."""
        if cached.peer_id not in self.peers and len(self.peers) >= self._settings.max_peers:
            self._make_room(cached.peer_id)
        return self.peers.setdefault(cached.peer_id, cached)

    def _make_room(self, newcomer: str) -> None:
        """The peer that has been silent for longest gives way, unless it is fresh or has been dealt with."""
        dealt = self._ledger.state.epochs
        unneeded = (each for peer, each in self.peers.items() if not (peer in dealt and dealt[peer].dealt))
        oldest = max(unneeded, key=self._age)
        if self._age(oldest) < self._settings.stale_after_s:
            self._partners.forget(newcomer)
            raise Invalid(f"The cache has its limit of {self._settings.max_peers} peers")
        self._forget(oldest.peer_id)

    def _forget(self, peer: str) -> None:
        if self.peers.pop(peer, None):
            self._partners.forget(peer)
            self._changed(peer)

    def _over(
        self, cached: CachedPlanner, bookings: Iterable[Booking | None], offers: Mapping[str, Offer | None]
    ) -> dict[str, Booking | None]:
        """The removal of those bookings that can no longer be in anybody's way."""
        buffer_s = max([offer.buffer_s for offer in offers.values() if offer], default=0)
        before = self._ledger.now() - FORGET_AFTER_S - buffer_s
        over: dict[str, Booking | None] = {each.id: None for each in bookings if each and each.end < before}
        if over:
            cached.pruned_until = before + buffer_s + PAST_S
        return over

    def _read(self, cached: CachedPlanner, update: PlannerUpdate) -> Delta:
        delta = read_update(update)
        if len(delta.bookings) > FEW_BOOKINGS:
            offers = {**cached.planner.offers, **delta.offers}
            delta.bookings.update(self._over(cached, delta.bookings.values(), offers))
        return delta

    def _require_within_limit(self, cached: CachedPlanner, planner: Planner) -> None:
        if len(planner.bookings) > self._settings.max_peer_bookings:
            cached.empty()
            cached.too_large_at = self._ledger.clock.monotonic()
            self._changed(cached.peer_id)
            raise Invalid(f"A planner may have {self._settings.max_peer_bookings} bookings")

    def _changed(self, peer: str) -> None:
        for watcher in self._watchers:
            watcher(peer)

    def _on_commit(self, commit: Commit) -> None:
        own = self.peers[self._ledger.peer_id]
        if commit.full:
            own.planner, own.in_step = Planner(), True
        own.epoch = self._ledger.epoch
        own.apply(commit.delta, commit.seq)
        if commit.delta or commit.full:
            self._changed(own.peer_id)

    def _on_update(self, subject: str, data: bytes) -> None:
        peer = subject.rpartition(".")[2]
        if peer == self._ledger.peer_id:
            with contextlib.suppress(Invalid):
                self._twins.hear(decode(data, Position))
        elif self._link.admits(peer):
            self._inbox.put(peer, data)

    def _take(self, peer: str, data: bytes) -> None:
        try:
            update = decode(data, PlannerUpdate)
            if self._is_from(peer, update):
                self._receive(self.peers.get(peer) or CachedPlanner(peer), update)
            elif not (update.bookings or update.since):
                self._answer_outsider()
        except (Invalid, OverflowError) as error:
            log.warning("message dropped", subject=f"{PREFIX}.planner.{peer}", cause=str(error))

    def _answer_outsider(self) -> None:
        """A stranger or an old copy hears this peer's heartbeat, greets it, and learns what it is."""
        if (now := self._ledger.clock.monotonic()) >= self._answered_at + 1:
            self._answered_at = now
            self.on_newcomer()

    def _is_from(self, peer: str, update: PlannerUpdate) -> bool:
        if update.peer_id != peer:
            raise Invalid(f"`peer_id` is {update.peer_id}, but the sender is {peer}")
        return self._partners.accepts(peer, update.position())

    def _receive(self, cached: CachedPlanner, update: PlannerUpdate) -> None:
        peer = cached.peer_id
        delta, was_fresh = self._read(cached, update), self.fresh(peer) is not None
        self._keep(cached)
        if update.epoch != cached.epoch and not cached.has_left(update.epoch):
            self.on_newcomer()
        # An old heartbeat is late, or the peer's log has gone back. A snapshot settles that for both sides.
        behind = (
            update.epoch == cached.epoch and update.seq < cached.seq and not delta and update.since is None
        )
        quota_version = cached.quota_version
        cached.receive(update, delta, self._ledger.clock.monotonic())
        self._require_within_limit(cached, cached.planner)
        if behind or not cached.in_step:
            self._ask(peer)
        if delta or update.full or was_fresh != cached.in_step or quota_version != cached.quota_version:
            self._changed(peer)

    def _ask(self, peer: str) -> asyncio.Task[None]:
        return self._background.start(("resync", peer), lambda: self._resync(peer))

    async def _resync(self, peer: str) -> None:
        began, cached = self._ledger.clock.monotonic(), self.peers.get(peer)
        if cached and cached.too_large_at is not None and began < cached.too_large_at + TOO_LARGE_FOR_S:
            return
        try:
            for _ in range(ROUNDS):
                cached = await self._download(peer)
                self.resyncs += 1
                self._silent_until.pop(peer, None)
                self._changed(peer)
                if cached.in_step:
                    return
        except (Unreachable, Invalid, OverflowError) as error:
            now = self._ledger.clock.monotonic()
            if now >= self._logged_at + 1:
                self._logged_at = now
                log.info("no snapshot", peer=peer, cause=str(error))
            self._silent_until = {name: until for name, until in self._silent_until.items() if until > now}
            if now - began >= self._link.timeout_s / 2:
                self._silent_until[peer] = now + 2 * self._link.timeout_s

    async def _download(self, peer: str) -> CachedPlanner:
        known = self.peers.get(peer) or CachedPlanner(peer)
        asked = (
            SnapshotRequest(epoch=known.epoch, seq=known.seq, entry=known.entry)
            if known.epoch
            else SnapshotRequest()
        )
        first = page = await self._link.call(peer, "snapshot", asked, SnapshotPage)
        planner, cursors, resources = Planner(), set[str](), dict[str, FeedResource]()
        while self._require_from(peer, page).full:
            planner.apply(self._read(known, _joined(page, resources)))
            self._require_within_limit(known, planner)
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

        cached, now = self._keep(known), self._ledger.clock.monotonic()
        if cached.epoch not in (asked.epoch, first.epoch, ""):
            return cached  # another epoch has begun meanwhile, and this answer may be from before it
        rewound = first.epoch == asked.epoch and first.full and first.seq < (asked.seq or 0)
        overtaken = first.epoch == cached.epoch and first.seq < cached.seq and not rewound
        if not overtaken:
            cached.quota_version, cached.bandwidth = first.quota_version, first.bandwidth
        if overtaken:
            cached.resume(now)  # deltas have brought it further meanwhile
        elif first.full:
            cached.replace(first, planner, now)
            cached.rewound |= rewound
        elif first.epoch == cached.epoch and first.since is not None and first.since <= cached.seq:
            cached.apply(self._read(cached, first), first.seq, first.entry)
            cached.resume(now)
        else:
            raise Invalid("The snapshot is neither `full` nor the changes that were asked for")
        return cached

    def _require_from(self, peer: str, page: SnapshotPage) -> SnapshotPage:
        if not self._is_from(peer, page):
            raise Invalid("The snapshot is from another store than the peer's, or from an earlier epoch")
        return page


def _joined(page: SnapshotPage, resources: dict[str, FeedResource]) -> SnapshotPage:
    """The page, with each `continued` resource joined to its earlier instances.

    `resources` has those of the page before, and is updated for the next.
    """
    whole = dict(page.resources)
    for name, more in page.continued.items():
        if not (begun := resources.get(name)):
            raise Invalid(f"`continued` names {name}, which the page before does not have")
        whole[name] = structs.replace(begun, more_instances=begun.more_instances + more)
    resources.clear()
    resources.update(whole)
    return structs.replace(page, resources=whole)
