"""`when_possible` schedulings move earlier as capacity comes free, and are booked again if preempted."""

import asyncio
import contextlib

from scheduler_svc.background import Background
from scheduler_svc.coordinator.changes import Changes
from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.model.scheduling import State
from scheduler_svc.model.time import LATEST
from scheduler_svc.planning.moveup import Move, Waiter, moves
from scheduler_svc.planning.plan import PlannedBooking
from scheduler_svc.planning.planner import Planner
from scheduler_svc.settings import Settings

REVIEW_EVERY_S = 30  # then every waiter is tried, as no planner update shows a raised quota or a failed move


class MoveUp:
    def __init__(
        self,
        ledger: Ledger,
        cache: PlannerCache,
        changes: Changes,
        lease: Lease,
        background: Background,
        settings: Settings,
    ) -> None:
        self._ledger = ledger
        self._cache = cache
        self._changes = changes
        self._lease = lease
        self._background = background
        self._buffer_s = settings.asap_buffer_s
        self._tried: dict[str, State] = {}  # the waiters of the last round, as they were then
        self._refused: set[str] = set()  # by an owner, since the last review
        self._seen: dict[str, tuple[Planner, int]] = {}  # each owner's planner, and its `freed`, last round
        self._reviewed_at = 0.0

    @property
    def _waiters(self) -> dict[str, Scheduling]:
        return self._ledger.state.waiters

    async def wake(self) -> None:
        if self._waiters and self._lease.held:
            self._cache.watch(self._on_planner)
            self._background.wake("move up", self._round)

    def _on_planner(self, peer: str) -> None:
        if peer in self._seen and self._lease.held and self._has_freed(peer):
            self._background.wake("move up", self._round)

    def _has_freed(self, peer: str) -> bool:
        cached = self._cache.peers.get(peer)
        return bool(cached and self._seen.get(peer) != (cached.planner, cached.planner.freed))

    async def _round(self) -> None:
        soonest = self._ledger.now() + self._buffer_s
        for move in moves([self._waiter(record) for record in self._worth_trying(soonest)], soonest):
            before = self._waiters.get(move.key)
            with contextlib.suppress(Unavailable):
                await self._try(move)
            after = self._waiters.get(move.key)
            if before and after and after.turn > before.turn and after.revision == before.revision:
                # Releasing what the other owners granted frees capacity, which would set off the same try.
                self._refused.add(move.key)
            await asyncio.sleep(0)

    def _worth_trying(self, soonest: int) -> list[Scheduling]:
        """Those for which something has changed since the last round."""
        now, states = (
            self._ledger.clock.monotonic(),
            {key: record.state for key, record in self._waiters.items()},
        )
        untried, self._tried = {key for key in states if states[key] is not self._tried.get(key)}, states
        if review := now >= self._reviewed_at + REVIEW_EVERY_S:
            self._reviewed_at = now
            self._refused.clear()
        owners = {
            key: record.generation.owners()
            for key, record in self._waiters.items()
            if record.awaits_rebooking or record.generation.start > soonest
        }
        peers = sorted({peer for each in owners.values() for peer in each})
        planners = {peer: planner for peer in peers if (planner := self._cache.fresh(peer))}
        freed = {peer for peer in planners if self._has_freed(peer)}
        self._seen = {peer: (planner, planner.freed) for peer, planner in planners.items()}
        return [
            self._waiters[key]
            for key, each in owners.items()
            if all(peer in planners for peer in each)
            and (review or key in untried or (freed.intersection(each) and key not in self._refused))
        ]

    async def _try(self, move: Move) -> None:
        record = self._waiters.get(move.key)
        if not record or not self._lease.held:
            return
        latest = LATEST - 1 if record.awaits_rebooking else record.generation.start - 1
        if (since := max(move.since, self._ledger.now())) <= latest:
            await self._changes.move_up(record, since, latest)

    def _waiter(self, record: Scheduling) -> Waiter:
        generation = record.generation
        size = sum(self._fraction(each) * (each.end - each.start) for each in generation.bookings)
        return Waiter(record.id, size, generation.length, generation.not_before or 0)

    def _fraction(self, booking: PlannedBooking) -> float:
        """Amounts of different dimensions compare by the part of their resource that they take."""
        peer, _, resource_id = booking.resource.partition("/")
        offer = self._cache.peers[peer].planner.offers.get(resource_id)
        capacities = offer.capacities.values() if offer else ()
        return max(
            amount / max(1, sum(capacity.get(dimension, 0) for capacity in capacities))
            for dimension, amount in booking.demand.items()
        )
