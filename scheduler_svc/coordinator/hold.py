"""Holding capacity: find where a query fits, and bring the owners to agree.

Holds that are planned at the same time would all choose the same instance. No lock keeps them apart. A light
one is planned inside the ledger command that logs it, where it sees this peer's bookings before they are
durable. What it has chosen on other peers is *pending* until they answer, and other holds count it as taken.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from msgspec import Struct, structs

from scheduler_svc.coordinator import steps
from scheduler_svc.coordinator.agreement import Agreement, Decision, Step, open_step
from scheduler_svc.coordinator.idempotency import Key
from scheduler_svc.coordinator.snapshot import Snapshots
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Flexible, Generation, Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.check import CheckResult, Status
from scheduler_svc.model.errors import NotFound, TooMany, Unavailable
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.price import to_text
from scheduler_svc.model.protocol import Outcome
from scheduler_svc.model.time import FOREVER, to_time
from scheduler_svc.owner.bookings import expire_drafts
from scheduler_svc.planning import explain
from scheduler_svc.planning.explain import Fit
from scheduler_svc.planning.find import FitResult, find
from scheduler_svc.planning.pricing import price_of
from scheduler_svc.planning.query import Query, Refusal, Snapshot
from scheduler_svc.planning.quotes import choice_for
from scheduler_svc.pool import Gone, Pool, abandoned
from scheduler_svc.settings import Settings

TRIES = 30
SHORTEST_HOLD_S = 5  # even where the ASAP buffer is set to less


class HoldRequest(Struct, frozen=True, kw_only=True):
    """The hold that a check asks for. Its subclass `Replacement` is the hold for a change."""

    scheduling_id: str
    query: Query
    within: Scheduling | None = None  # the scheduling whose bookings it replaces
    revive: bool = False  # hold within it even if its hold has expired or been dropped
    key: Key | None = None
    workflow_id: str | None = None
    not_before: int | None = None  # the start asked for, if `query` was put off to let the waiters go first
    tries: int = 0
    silent: bool = False  # whether an owner has failed to answer it
    found: FitResult | None = None  # the final result, set when another search would be of no use

    @property
    def group(self) -> str:
        return self.query.group or ""

    @property
    def searches(self) -> int:
        """How many searches `find` runs."""
        return 1

    def find(self, snapshot: Snapshot, abandoned: Callable[[], bool] = bool) -> FitResult:
        return find(snapshot, self.query, abandoned)

    def scheduling(self, tx: Transaction, record: Scheduling | None, settings: Settings) -> Scheduling:
        """The scheduling that gets the new bookings. Raises if it may not have them."""
        if self.within and not record and not self.revive:
            raise NotFound(f"There is no scheduling {self.scheduling_id}")
        record = (
            record
            or self.within
            or Scheduling(id=self.scheduling_id, project=self.query.project, user=self.query.user)
        )
        if self.within:
            _require_open(record, self.revive)
        if not record.is_hold and tx.holds[record.project] >= settings.max_holds:
            detail = f"A project may have {settings.max_holds} open holds. Confirm or drop one first"
            raise TooMany(detail, code="too_many_holds")
        query = self.query
        return structs.replace(
            record,
            title=record.title if query.title is None else query.title,
            metadata=record.metadata if query.metadata is None else query.metadata,
            workflow_id=self.workflow_id,
        )

    def generation(self, record: Scheduling, fit: Fit, now: int, settings: Settings) -> Generation:
        """The generation to hold. If the service chose the start, the hold expires at that start."""
        query, expires_at = self.query, now + settings.hold_ttl
        if fit.start != query.asked_start:
            expires_at = min(expires_at, max(fit.start, now + SHORTEST_HOLD_S))
        victims: dict[str, list[str]] = {}
        for resource, bookings in fit.victims.items():
            victims.setdefault(peer_of(resource), []).extend(booking.id for booking in bookings)
        return Generation(
            name=query.plans.name,
            start=fit.start,
            end=fit.end,
            expires_at=expires_at,
            bookings=fit.bookings,
            priority=query.priority,
            victims=victims,
            pinned=fit.pinned,
            not_before=(self.not_before or query.start) if query.when_possible else None,
            finish_by=query.finish_by if query.when_possible else FOREVER,
            recurring=bool(fit.occurrences),
            flexible=_flexible(query),
            transfers=fit.transfers,
            choices={b.resource: choice_for(query, b.resource) for b in fit.bookings}
            if query.choices
            else {},
            max_price=query.max_price,
        )


class HoldResult(Struct, frozen=True):
    reply: CheckResult
    record: Scheduling | None = None  # if this call has held it


class _Begun(Struct, frozen=True):
    step: Step | Decision
    found: FitResult


@dataclass
class Holds:
    _ledger: Ledger
    _snapshots: Snapshots
    _agreement: Agreement
    _pool: Pool
    _settings: Settings
    _random: Random
    give_way: Callable[[Query], Awaitable[int]] | None = None  # `MoveUp.give_way`, set after both exist

    async def hold(self, request: HoldRequest, gone: Gone | None = None) -> HoldResult:
        """Find a place and hold it. If an owner refuses, the cache may have been behind, so try again."""
        if (query := request.query).when_possible and not query.changing and self.give_way:
            behind = structs.replace(query, start=await self.give_way(query))
            request = structs.replace(request, query=behind, not_before=query.start)
        while True:
            fresh = await self._snapshots.fetch(request.query)
            group = request.group
            try:
                found = request.found or await self._find_if_heavy(request, gone)
                begin = partial(self._begin, request, found, fresh)
                match await self._agreement.run_when_decided(request.scheduling_id, begin):
                    case _Begun(step, found):
                        decision = await self._agreement.finish(step)
                    case CheckResult() as reply:
                        return HoldResult(reply)
                    case HoldRequest() as request:
                        continue
            finally:
                self._snapshots.pending.pop(group, None)
            if decision.agreed:
                return HoldResult(_held(found.reply, decision.record), decision.record)
            request = await self._next_try(request, found.fit, decision)

    async def look(self, request: HoldRequest) -> FitResult:
        """What `hold` would find now. It holds nothing."""
        await self._snapshots.fetch(request.query)
        snapshot = self._snapshots.take(request.query, to_hold=True).frozen()
        units = max(snapshot.units * request.searches, self._pool.heavy_from)
        return await self._pool.run(units, request.find, snapshot, abandoned, project=request.query.project)

    def request(
        self,
        query: Query,
        within: Scheduling | None,
        key: Key | None = None,
        workflow_id: str | None = None,
        *,
        revive: bool = False,
    ) -> HoldRequest:
        """The hold for a check: in a new scheduling, whose id sorts by its time, or else `within` one."""
        if within:
            _require_open(within, revive)
        new_id = f"{int(self._ledger.clock() * 1000):011x}{self._random.getrandbits(52):013x}"
        request = HoldRequest(
            scheduling_id="", query=query, within=within, revive=revive, key=key, workflow_id=workflow_id
        )
        return self._for_scheduling(request, within.id if within else new_id)

    def _for_scheduling(self, request: HoldRequest, scheduling_id: str) -> HoldRequest:
        group = group_of(self._ledger.peer_id, scheduling_id)
        query = structs.replace(request.query, group=group, assume_available=False)
        return structs.replace(request, scheduling_id=scheduling_id, query=query)

    async def _find_if_heavy(self, request: HoldRequest, gone: Gone | None) -> FitResult | None:
        """Run a heavy search on a thread. Returns None for a light one, which `_begin` runs.

        Heavy holds on the same resources are planned one after another, so that each sees the last one's
        choice.
        """
        query = request.query
        if self._snapshots.take(query).units * request.searches < self._pool.heavy_from:
            return None
        await self._ledger.refresh()
        async with self._pool.worker(
            query.project, gone, exclusive=frozenset(query.plans.resources)
        ) as place:
            snapshot = self._snapshots.take(query, to_hold=True).frozen()
            found = await self._pool.call(place, request.find, snapshot, abandoned)
            self._snapshots.pending[request.group] = found.fit
        return found

    def _begin(
        self,
        request: HoldRequest,
        found: FitResult | None,
        fresh: list[str],
        tx: Transaction,
        record: Scheduling | None,
    ) -> _Begun | CheckResult | HoldRequest:
        """The ledger command that finds a place and logs the intent to hold it.

        It returns a reply if there is nothing to hold, and another request if an earlier call with the same
        idempotency key has begun a scheduling of its own, or if a planner that was `fresh` has to be fetched.
        """
        key, query = request.key, request.query
        if key and (first := key.claim(tx, request.scheduling_id)).scheduling_id != request.scheduling_id:
            return self._for_scheduling(request, first.scheduling_id)
        if key and (reply := key.reply(tx, tx.now, CheckResult)):
            return reply
        expire_drafts(tx)
        found = found or request.find(self._snapshots.take(query, tx, to_hold=True))
        fits = found.fit.status is Status.AVAILABLE
        if not fits and not request.found and request.tries < TRIES and self._snapshots.fresh(fresh) != fresh:
            return structs.replace(request, tries=request.tries + 1)
        if record and (fits or key):
            steps.require_decided(record)
        if not fits:
            reply = structs.replace(found.reply, held=request.within.held_span() if request.within else None)
            return key.keep_reply(tx, reply) if key else reply

        record = request.scheduling(tx, record, self._settings)
        generation = request.generation(record, found.fit, tx.now, self._settings)
        record = steps.begin_hold(tx, record, generation, query.act)
        step = open_step(tx, record, partial(_keep_reply, key, found.reply) if key else None)
        if isinstance(step, Step):
            self._snapshots.pending[request.group] = found.fit  # only a hint, so harmless if this is undone
        return _Begun(step, found)

    async def _next_try(self, request: HoldRequest, fit: Fit, decision: Decision) -> HoldRequest:
        """The request for the next try, adjusted to the owner's objection. Raises if none is left."""
        query, owner, objection = request.query, decision.objector, decision.objection
        request = structs.replace(request, tries=request.tries + 1)
        if owner and not objection:
            # The cache now avoids the silent owner, so a request for `*` gets one try on another peer.
            gives_up = request.silent or not query.plans.anywhere
            found = _unanswered(fit, query, owner, decision.unwritable) if gives_up else None
            return structs.replace(request, silent=True, found=found)
        if request.tries >= TRIES or (objection and objection.outcome is Outcome.EXPIRED):
            obstacle = f"{owner} refused: {objection.detail}" if objection else "the planners kept changing"
            raise Unavailable(f"The capacity could not be held, as {obstacle}")
        if owner and objection and objection.outcome in (Outcome.OVER_QUOTA, Outcome.NEVER_FITS):
            until = fit.start + objection.delay_s if objection.delay_s else FOREVER
            refusal = Refusal(objection.detail, outcome=objection.outcome)
            refusals = {**query.refusals, owner: (until, refusal)}
            return structs.replace(request, query=structs.replace(query, refusals=refusals))
        await asyncio.sleep(self._random.uniform(0, 0.005 * (request.tries - 1)))
        return request


def _flexible(query: Query) -> Flexible | None:
    if not query.flexible:
        return None
    return Flexible(
        workflow=query.flexible,
        max_wait_s=query.max_wait_s,
        prefer=query.prefer,
        selected=dict(query.selected),
        choices=dict(query.choices),
    )


def _require_open(record: Scheduling, revive: bool) -> None:
    if not (revive and record.ended and record.confirmed_at is None):
        steps.require_held(record)


def _unanswered(fit: Fit, query: Query, owner: str, unwritable: bool) -> FitResult:
    resources = dict.fromkeys(each.resource for each in fit.bookings if each.owner == owner)
    cause = "cannot write to its store" if unwritable else "did not answer"
    warnings = [f"{resource} is unknown: the peer {owner} {cause}" for resource in resources]
    unknown = Fit(status=Status.UNKNOWN, start=fit.start, end=fit.end, warnings=warnings)
    return FitResult(unknown, explain.reply(unknown, query))


def _keep_reply(key: Key, reply: CheckResult, tx: Transaction, record: Scheduling) -> None:
    key.keep_reply(tx, _held(reply, record))


def _held(reply: CheckResult, record: Scheduling) -> CheckResult:
    """The reply for a hold that was granted, with the price that the owners have fixed."""
    until, bookings = to_time(record.generation.expires_at), record.generation.bookings
    if (reply.price or any(each.rate for each in bookings)) and not record.generation.changing:
        prices = (to_text(price_of([each])) for each in bookings)
        views = [
            structs.replace(view, price=price) for view, price in zip(reply.bookings, prices, strict=True)
        ]
        reply = structs.replace(reply, price=to_text(price_of(bookings)), bookings=views)
    return structs.replace(reply, scheduling_id=record.id, revision=record.revision, hold_expires_at=until)
