"""Keeps the other peers' caches of this peer's planner: deltas, heartbeats and snapshots."""

from collections import deque
from collections.abc import Iterator
from random import Random

from msgspec import Struct, structs

from scheduler_svc.federation.link import PREFIX, Link
from scheduler_svc.federation.partners import Partners
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.model import limits
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import NotFound
from scheduler_svc.model.feed import (
    FIRST_INSTANCES,
    Delta,
    FeedInstance,
    FeedResource,
    PlannerUpdate,
    Position,
    write_booking,
    write_resource,
    write_update,
)
from scheduler_svc.model.protocol import SnapshotPage, SnapshotRequest
from scheduler_svc.model.resource import Offer

PAGE_ITEMS = 2_500
RECENT_ENTRIES = 1_000  # kept, so that a cache that missed a few need not fetch everything
DOWNLOAD_S = 60  # how long a snapshot is kept after a page of it was asked for
DOWNLOADS = 8
MISSED_ITEMS = 2 * limits.BOOKINGS  # sent as changes, so that a large hold costs no whole snapshot

Item = tuple[str, FeedResource | list[FeedInstance] | Booking]  # a list continues the resource before it


class _Download(Struct):
    """A planner as it was at one `seq`, kept while its pages are fetched."""

    position: Position
    items: list[Item]
    used_at: int


class _Recent(Struct, frozen=True):
    seq: int
    previous: str | None  # the entry before it
    delta: Delta


class Publisher:
    def __init__(
        self, ledger: Ledger, link: Link, partners: Partners, random: Random, bandwidth: int | None
    ) -> None:
        self._bandwidth = bandwidth
        self._ledger = ledger
        self._link = link
        self._partners = partners
        self._replica = f"{random.getrandbits(48):012x}"
        self._recent: deque[_Recent] = deque(maxlen=RECENT_ENTRIES)
        self._entry: str | None = None  # of the last commit
        self._downloads: dict[str, _Download] = {}

    async def start(self) -> None:
        self._entry = self._ledger.entry
        self._ledger.listen(self._on_commit)
        await self._link.serve("snapshot", SnapshotRequest, self._first_page)
        await self._link.serve(f"snapshot.{self._replica}", SnapshotRequest, self._next_page)

    async def heartbeat(self) -> None:
        """Says that this is the latest `seq`, so it is sent only after reading the tail of the log."""
        stale = self._ledger.now() - DOWNLOAD_S
        self._downloads = {name: each for name, each in self._downloads.items() if each.used_at > stale}
        await self._ledger.refresh()
        self._publish(encode(self._header()))

    def _on_commit(self, commit: Commit) -> None:
        previous, self._entry = self._entry, self._ledger.entry
        if commit.full:
            self._recent.clear()
            return
        self._recent.append(_Recent(commit.seq, previous, commit.delta))
        if commit.own:
            header = self._header(None if commit.delta else commit.seq - 1)
            data = encode(write_update(structs.replace(header, previous=previous), commit.delta))
            # In place of a delta that is too large, a heartbeat shows caches the gap.
            self._publish(data if len(data) <= self._link.bus.max_payload else encode(self._header()))

    def _header(self, since: int | None = None) -> PlannerUpdate:
        ledger = self._ledger
        position, version = structs.asdict(ledger.position()), ledger.state.quota_version()
        return PlannerUpdate(
            peer_id=ledger.peer_id, **position, since=since, quota_version=version, bandwidth=self._bandwidth
        )

    def _publish(self, data: bytes) -> None:
        self._link.bus.publish(f"{PREFIX}.planner.{self._ledger.peer_id}", data)

    async def _first_page(self, sender: str, request: SnapshotRequest) -> SnapshotPage:
        ledger = self._ledger
        await ledger.refresh()
        if request.epoch == ledger.epoch and request.seq:
            await self._partners.compare(
                sender, Position(epoch=ledger.epoch, seq=request.seq, entry=request.entry)
            )
        if request.epoch == ledger.epoch and request.seq is not None:
            recent = [each for each in self._recent if each.seq > request.seq]
            missed = [each.delta for each in recent]
            in_this_log = request.entry in (None, recent[0].previous if recent else ledger.entry)
            size = sum(len(delta.bookings) + len(delta.offers) for delta in missed)
            if in_this_log and len(missed) == ledger.seq - request.seq and size <= MISSED_ITEMS:
                changes = Delta()
                for delta in missed:
                    changes.absorb(delta)
                header = SnapshotPage(**structs.asdict(self._header(request.seq)))
                if self._link.fits(page := write_update(header, changes)):
                    return page

        name = str(ledger.seq)
        if name not in self._downloads:
            if len(self._downloads) >= DOWNLOADS:
                del self._downloads[min(self._downloads, key=lambda name: self._downloads[name].used_at)]
            whole = ledger.planner()
            items = [item for key, offer in whole.offers.items() if offer for item in self._split(key, offer)]
            items += [(key, booking) for key, booking in whole.bookings.items() if booking]
            self._downloads[name] = _Download(ledger.position(), items, 0)
        return self._page(self._downloads[name], 0)

    def _split(self, name: str, offer: Offer) -> Iterator[Item]:
        """A resource as one item, or as several if it is too large for a message even when compressed."""
        resource, header = write_resource(offer), self._header()
        if self._link.fits([header, header, resource]):  # the second header is room for the cursor
            yield name, resource
            return
        rest, count = resource.instances + resource.more_instances, FIRST_INSTANCES
        first: FeedResource | None = structs.replace(resource, more_instances=[])
        while rest:
            while count > 1 and not self._link.fits([header, header, resource.default_per_gpu, rest[:count]]):
                count //= 2
            yield name, structs.replace(first, instances=rest[:count]) if first else rest[:count]
            first, rest = None, rest[count:]

    async def _next_page(self, _sender: str, request: SnapshotRequest) -> SnapshotPage:
        name, _, offset = (request.cursor or "").partition(":")
        if name not in self._downloads or not offset.isdecimal():
            raise NotFound("`cursor` is not that of a snapshot in progress")
        return self._page(self._downloads[name], int(offset))

    def _page(self, download: _Download, offset: int) -> SnapshotPage:
        ledger, count = self._ledger, PAGE_ITEMS
        download.used_at = ledger.now()
        # A page names a resource once, so each part that continues one begins a page.
        later = enumerate(download.items[offset + 1 : offset + count], 1)
        count = next((place for place, (_, item) in later if isinstance(item, list)), count)
        while True:
            items = download.items[offset : offset + count]
            more = offset + count < len(download.items)
            page = SnapshotPage(
                peer_id=ledger.peer_id,
                **structs.asdict(download.position),
                full=True,
                quota_version=ledger.state.quota_version(),
                bandwidth=self._bandwidth,
                replica=self._replica if more else None,
                next=f"{download.position.seq}:{offset + count}" if more else None,
                resources={name: item for name, item in items if isinstance(item, FeedResource)},
                continued={name: item for name, item in items if isinstance(item, list)},
                bookings=[write_booking(item) for _, item in items if isinstance(item, Booking)],
            )
            if count == 1 or len(encode(page)) <= self._link.bus.max_payload:
                return page
            count = max(1, len(items) // 2)
