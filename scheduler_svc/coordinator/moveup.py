"""`when_possible` schedulings move earlier as capacity comes free, and are booked again if preempted.

A round offers each waiter a move, in the rule's order. The cache tells which can take one, and only those
cost a ledger command. A move frees capacity in turn, so rounds follow each other until nobody moves.

While a release is being passed on, a new `when_possible` request for the same resource waits up to
`GIVE_WAY_S` for the waiters to move. If they need longer, it is booked from the start of the last of them,
and moves up once it is confirmed. One with `finish_by` gets 503 instead. A request with a fixed start does
not wait, and under `near`, a gap that is more than an hour away is open to new requests. Each coordinator
orders only its own waiters, so those of different coordinators race.
"""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from scheduler_svc.background import Background, wait_briefly
from scheduler_svc.coordinator.changes import Changes
from scheduler_svc.coordinator.check import Checks
from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.check import Status
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.model.names import ANY
from scheduler_svc.model.time import FOREVER, LATEST
from scheduler_svc.planning.fleet import Fleet
from scheduler_svc.planning.moveup import NEAR_S, Move, Need, Openings, Waiter, moves
from scheduler_svc.planning.plan import PlannedBooking
from scheduler_svc.planning.planner import Planner
from scheduler_svc.planning.query import Query
from scheduler_svc.settings import Settings

REVIEW_EVERY_S = 30  # how often all waiters are tried, as no update shows a raised quota or a failed move
GIVE_WAY_S = 2  # the longest that a new request waits for a release to be passed on
PASSED_ON_WITHIN_S = 3  # how long other replicas assume that the lease holder takes to pass a release on
PAUSE_AFTER = 50  # a round yields to the event loop after this many waiters


@dataclass
class _Waiting:
    """Facts about a waiter, cached until its revision or state changes."""

    record: Scheduling
    waiter: Waiter
    needs: list[Need]
    resources: set[str]
    owners: set[str]
    start: int  # LATEST while it waits to be booked again
    tried: bool = False
    doubtful: bool = False  # an opening does not prove that it fits, so a check comes before the hold


class MoveUp:
    def __init__(
        self,
        ledger: Ledger,
        cache: PlannerCache,
        checks: Checks,
        changes: Changes,
        lease: Lease,
        background: Background,
        settings: Settings,
    ) -> None:
        self._ledger = ledger
        self._cache = cache
        self._checks = checks
        self._changes = changes
        self._lease = lease
        self._background = background
        self._buffer_s = settings.asap_buffer_s
        self._rule = settings.move_up
        self._known: dict[str, _Waiting] = {}
        self._fleets: list[Fleet] = []
        self._refused: set[str] = set()  # the waiters whose move an owner has refused since the last review
        self._seen: dict[str, tuple[Planner, int]] = {}  # each owner's planner, and its `freed`, last round
        self._passing_on: set[str] = set()  # the owners whose releases this round offers
        self._freed_at: dict[str, float] = {}  # each owner's last release, kept only without the lease
        self._reviewed_at = 0.0
        self._near_at = FOREVER  # when an opening that was too far away comes near

    @property
    def _waiters(self) -> dict[str, Scheduling]:
        return self._ledger.state.waiters

    async def wake(self) -> None:
        if self._waiters:
            self._cache.watch(self._on_planner)
            if self._lease.held:
                self._background.wake("mend", self._mend)
                self._background.wake("move up", self._round)

    async def give_way(self, query: Query) -> int:
        """Let the waiters have a release before a new request does. Returns the start that it may have.

        If that takes too long, the request goes behind the last of them, and moves up from there. One with
        a deadline must ask again, as from there it could be refused for a deadline that it can meet.
        """
        if not self._waiters:
            return query.start
        await self._ledger.latest()
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + GIVE_WAY_S
        while rivals := self._being_offered(query):
            if (left_s := give_up_at - loop.time()) <= 0:
                if query.finish_by < FOREVER:
                    raise Unavailable("Capacity that came free is still being offered to those who wait")
                return max([query.start, *(each.start for each in rivals if each.start < LATEST)])
            if self._lease.held:
                await wait_briefly([round_ := self._background.wake("move up", self._round)], left_s)
                if round_.done():
                    break
            else:
                await asyncio.sleep(min(left_s, GIVE_WAY_S / 10))
                await self._ledger.latest()
        return query.start

    def _being_offered(self, query: Query) -> list[_Waiting]:
        """The waiters on a query's resources, if any of them may be about to move."""
        peers = list(self._cache.peers) if query.plans.anywhere else query.plans.peers
        if not (
            releasing := {peer for peer in peers if self._cache.fresh(peer) and self._is_releasing(peer)}
        ):
            return []
        asked = [name.split("/") for name in query.plans.resources]
        waiting = [each for each in self._waiting() if not each.owners.isdisjoint(releasing)]
        shared = {
            name
            for name in {name for each in waiting for name in each.resources}
            for parts in asked
            if all(part in (ANY, own) for part, own in zip(parts, name.split("/"), strict=True))
        }
        rivals = [each for each in waiting if not each.resources.isdisjoint(shared)]
        if self._lease.held:
            return rivals
        soonest, openings = self._ledger.now() + self._buffer_s, dict[str, Openings]()
        offers = moves([each.waiter for each in rivals], soonest, self._rule)
        found = (
            self._opening(self._known[move.key], move, soonest, openings) <= move.until for move in offers
        )
        return rivals if any(found) else []

    def _is_releasing(self, peer: str) -> bool:
        if self._lease.held:
            return peer in self._passing_on or self._has_freed(peer)
        self._on_planner(peer)
        return self._ledger.clock.monotonic() < self._freed_at.get(peer, 0) + PASSED_ON_WITHIN_S

    def _on_planner(self, peer: str) -> None:
        if not self._has_freed(peer):
            return
        if not self._lease.held:
            planner = self._cache.peers[peer].planner
            self._seen[peer], self._freed_at[peer] = (planner, planner.freed), self._ledger.clock.monotonic()
            self._reviewed_at = 0  # so that it misses nothing if it takes over
        elif peer in self._seen:
            self._background.wake("move up", self._round)

    def _has_freed(self, peer: str) -> bool:
        cached = self._cache.peers.get(peer)
        return bool(cached and self._seen.get(peer) != (cached.planner, cached.planner.freed))

    async def _mend(self) -> None:
        for key in [key for key, record in self._waiters.items() if record.is_displaced]:
            if (record := self._waiters.get(key)) and record.is_displaced and self._lease.held:
                with contextlib.suppress(Unavailable):
                    await self._changes.mend(record)

    async def _round(self) -> None:
        soonest, openings = self._ledger.now() + self._buffer_s, dict[str, Openings]()
        try:
            for offered, move in enumerate(moves(self._worth_trying(soonest), soonest, self._rule), 1):
                if (record := self._waiters.get(move.key)) and not record.is_displaced:
                    waiting = self._current(record)
                    until = LATEST - 1 if waiting.start == LATEST else move.until
                    if (opening := self._opening(waiting, move, soonest, openings)) <= until:
                        await self._try(waiting, move.since, min(until, waiting.start - 1))
                    elif opening < FOREVER:
                        self._near_at = min(self._near_at, opening - NEAR_S)
                if offered % PAUSE_AFTER == 0:
                    await asyncio.sleep(0)
        finally:
            self._passing_on = set()

    def _worth_trying(self, soonest: int) -> list[Waiter]:
        """The waiters for which something has changed since the last round."""
        fleets = [fleet for cached in self._cache.peers.values() for fleet in cached.planner.fleets.values()]
        if fleets != self._fleets:
            self._fleets, self._known = fleets, {}  # a waiter's size is a share of its resources
        self._known = {each.waiter.key: each for each in self._waiting()}
        if review := (now := self._ledger.clock.monotonic()) >= self._reviewed_at + REVIEW_EVERY_S:
            self._reviewed_at = now
            self._refused.clear()
        peers = sorted({peer for each in self._known.values() for peer in each.owners})
        planners = {peer: planner for peer in peers if (planner := self._cache.fresh(peer))}
        freed = self._passing_on = {peer for peer in planners if self._has_freed(peer)}
        self._seen = {peer: (planner, planner.freed) for peer, planner in planners.items()}
        if soonest >= self._near_at:
            freed, self._near_at = set(planners), FOREVER
        found = []
        for key, each in self._known.items():
            changed = review or not each.tried or not (freed.isdisjoint(each.owners) or key in self._refused)
            if changed and each.start > soonest and each.owners <= planners.keys():
                each.tried = True
                found.append(each.waiter)
        return found

    def _opening(self, waiting: _Waiting, move: Move, soonest: int, openings: dict[str, Openings]) -> int:
        """The earliest start that the cache allows the waiter. FOREVER if it cannot move at all."""
        opening = move.since
        for need in waiting.needs:
            if not (cached := self._cache.peers.get(need.owner)):
                return FOREVER
            if need.owner not in openings or openings[need.owner].planner is not cached.planner:
                openings[need.owner] = Openings(cached.planner, soonest)
            opening = openings[need.owner].earliest(need, opening, waiting.start)
        return opening

    async def _try(self, waiting: _Waiting, since: int, latest: int) -> None:
        before = waiting.record
        if (since := max(since, self._ledger.now())) > latest or not self._lease.held:
            return
        with contextlib.suppress(Unavailable):
            if not waiting.doubtful or await self._fits(before, since, latest):
                waiting.doubtful = True  # this lasts only if the move fails, as a move resets the entry
                await self._changes.move_up(before, since, latest)
        after = self._waiters.get(before.id)
        if after and after.turn > before.turn and after.revision == before.revision:
            # An owner refused. The abort frees what the others granted, which must not trigger another try.
            self._refused.add(before.id)
        await asyncio.sleep(0)

    async def _fits(self, record: Scheduling, since: int, latest: int) -> bool:
        reply = await self._checks.look(self._changes.move_up_query(record, since, latest), None)
        return reply.status is Status.AVAILABLE

    def _waiting(self) -> Iterator[_Waiting]:
        return (self._current(record) for record in self._waiters.values() if not record.is_displaced)

    def _current(self, record: Scheduling) -> _Waiting:
        known, generation = self._known.get(record.id), record.generation
        if known and known.record is record:
            return known
        if known and (known.record.revision, known.record.state) == (record.revision, record.state):
            known.record = record
            return known
        bookings, group = generation.bookings, group_of(self._ledger.peer_id, record.id)
        size = sum(self._fraction(each) * (each.end - each.start) for each in bookings)
        if record.awaits_rebooking:
            start = LATEST
        elif generation.flexible:  # it can move up until its last step starts
            start = max(each.start for each in bookings)
        else:
            start = generation.start
        known = self._known[record.id] = _Waiting(
            record=record,
            waiter=Waiter(record.id, size, generation.length, generation.not_before or 0),
            needs=[] if generation.flexible else Need.of(group, bookings, generation.pinned),
            resources={each.resource for each in bookings},
            owners=set(generation.owners()),
            start=start,
            doubtful=bool(generation.flexible) or len({each.step for each in bookings}) > 1,
        )
        return known

    def _fraction(self, booking: PlannedBooking) -> float:
        """The largest share of its resource that a booking takes in any one dimension."""
        peer, _, resource_id = booking.resource.partition("/")
        cached = self._cache.peers.get(peer)
        fleet = cached.planner.fleets.get(resource_id) if cached else None
        return max(
            amount / max(1, float(fleet.totals(dimension).sum()) if fleet else 0)
            for dimension, amount in booking.demand.items()
        )
