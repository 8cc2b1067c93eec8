"""Holding what a check found."""

import asyncio
import contextlib
from functools import partial
from random import Random
from weakref import WeakValueDictionary

from msgspec import Struct, structs

from scheduler_svc.coordinator import steps
from scheduler_svc.coordinator.agreement import Coordinator, Decision, require_decided
from scheduler_svc.coordinator.checking.finding import Finding
from scheduler_svc.coordinator.checking.lookout import Lookout
from scheduler_svc.coordinator.checking.question import Question, within
from scheduler_svc.coordinator.idempotency import Key
from scheduler_svc.coordinator.pursuit import pursue
from scheduler_svc.coordinator.schedulings import require_held
from scheduler_svc.coordinator.views import held_span
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.check import CheckResult, Status
from scheduler_svc.model.errors import NotFound, Problem, TooMany
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.time import to_time
from scheduler_svc.planning.plan import Layouts
from scheduler_svc.pool import Evaluation
from scheduler_svc.settings import Settings

SHORTEST_HOLD_S = 5  # even where the ASAP buffer is set to less


class _Answered(Problem):
    """Another call with the same idempotency key has its answer."""

    def __init__(self, reply: CheckResult) -> None:
        super().__init__("answered")
        self.reply = reply


class Order(Struct, frozen=True, kw_only=True):
    caller: Caller
    evaluation: Evaluation
    layouts: Layouts
    within: Scheduling | None = None  # the scheduling whose hold this one replaces
    revive: bool = False  # even if that hold has ended
    key: Key | None = None
    scheduling_id: str = ""

    def require_open(self, record: Scheduling) -> None:
        if not (self.revive and record.ended and record.confirmed_at is None):
            require_held(record)

    def require_unanswered(self, tx: Transaction, record: Scheduling | None) -> None:
        if self.key and (reply := self.key.reply(tx, tx.now)):
            raise _Answered(reply)
        if record:
            require_decided(record)


class Holds:
    def __init__(
        self, ledger: Ledger, coordinator: Coordinator, lookout: Lookout, settings: Settings, random: Random
    ) -> None:
        self._ledger = ledger
        self._coordinator = coordinator
        self._lookout = lookout
        self._settings = settings
        self._random = random
        self._queues: WeakValueDictionary[frozenset[str], asyncio.Lock] = WeakValueDictionary()

    async def hold(self, order: Order, question: Question) -> CheckResult:
        if order.within:
            order.require_open(order.within)
        scheduling_id = order.within.id if order.within else self.new_id()
        if key := order.key:
            scheduling_id = (
                await self._ledger.execute(lambda tx: key.claim(tx, scheduling_id))
            ).scheduling_id
        order = structs.replace(order, scheduling_id=scheduling_id)
        question = within(question, self._ledger.peer_id, order.within)
        question = structs.replace(question, group=group_of(self._ledger.peer_id, scheduling_id))
        try:
            async with self._turn(order.layouts, question):
                return await self._pursue(order, question)
        except _Answered as answered:
            return answered.reply

    def new_id(self) -> str:
        """Ids sort by their time, so that lists do."""
        return f"{int(self._ledger.clock() * 1000):011x}{self._random.getrandbits(52):013x}"

    def _turn(self, layouts: Layouts, question: Question) -> contextlib.AbstractAsyncContextManager[None]:
        """Requests with a choice take turns. Planned at once, they would all make the same one."""
        if not self._lookout.has_a_choice(layouts, question):
            return contextlib.nullcontext()
        return self._queues.setdefault(frozenset(layouts.graph.largest), asyncio.Lock())

    async def _pursue(self, order: Order, question: Question) -> CheckResult:
        result: CheckResult

        async def take(finding: Finding) -> Decision:
            nonlocal result
            result = await order.evaluation.run(finding.result, question, True)
            return await self._try(order, self._attempt(order, question, finding), result)

        look = partial(self._lookout.look, order.evaluation, order.layouts)
        outcome = await pursue(self._ledger, self._random, question, look, take)
        if isinstance(outcome, Finding) and outcome.status is Status.UNKNOWN and order.layouts.anywhere:
            # The cache now doubts the peer that kept silent, so another may be chosen.
            outcome = await pursue(self._ledger, self._random, question, look, take)
        if isinstance(outcome, Finding):
            return await self._decline(order, outcome.result(question, available=False))
        return _held(result, outcome)

    def _attempt(self, order: Order, question: Question, finding: Finding) -> Generation:
        now, ttl = self._ledger.now(), self._settings.hold_ttl
        expires_at = now + ttl
        if finding.start != question.asked_start:
            expires_at = min(expires_at, max(finding.start, now + SHORTEST_HOLD_S))
        victims: dict[str, list[str]] = {}
        for resource, bookings in finding.victims.items():
            victims.setdefault(peer_of(resource), []).extend(booking.id for booking in bookings)
        return Generation(
            name=order.layouts.graph.name,
            start=finding.start,
            end=finding.end,
            expires_at=expires_at,
            bookings=finding.bookings,
            priority=question.priority,
            victims=victims,
            pinned=finding.pinned,
            not_before=question.start if question.when_possible else None,
            recurring=bool(finding.occurrences),
        )

    async def _try(self, order: Order, attempt: Generation, result: CheckResult) -> Decision:
        def begin(tx: Transaction, record: Scheduling | None) -> Scheduling:
            order.require_unanswered(tx, record)
            if order.within and not record and not order.revive:
                raise NotFound(f"There is no scheduling {order.scheduling_id}")
            record = (
                record or order.within or Scheduling(id=order.scheduling_id, project=order.caller.project)
            )
            if order.within:
                order.require_open(record)
            if not record.is_hold and tx.holds[record.project] >= self._settings.max_holds:
                detail = (
                    f"A project may have {self._settings.max_holds} open holds. Confirm or drop one first"
                )
                raise TooMany(detail, code="too_many_holds")
            return steps.begin_hold(tx, record, attempt)

        def keep_reply(tx: Transaction, record: Scheduling) -> None:
            if order.key:
                order.key.keep_reply(tx, _held(result, record))

        return await self._coordinator.agree(order.scheduling_id, begin, keep_reply)

    async def _decline(self, order: Order, result: CheckResult) -> CheckResult:
        result = structs.replace(result, held=held_span(order.within))
        if key := order.key:

            def keep_reply(tx: Transaction, record: Scheduling | None) -> None:
                order.require_unanswered(tx, record)
                key.keep_reply(tx, result)

            await self._coordinator.patiently(order.scheduling_id, keep_reply)
        return result


def _held(result: CheckResult, record: Scheduling) -> CheckResult:
    expires_at = to_time(record.attempt.expires_at)
    return structs.replace(
        result, scheduling_id=record.id, revision=record.revision, hold_expires_at=expires_at
    )
