"""Holding what a check found. The cache may be behind, so an owner's refusal means planning again."""

import asyncio
import contextlib
from random import Random
from weakref import WeakValueDictionary

from msgspec import Struct, structs

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Attempt, Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.check import CheckResult, Span, Status
from scheduler_svc.model.errors import Problem, Unavailable
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.protocol import Outcome
from scheduler_svc.model.time import to_time
from scheduler_svc.planning.plan import Layouts
from scheduler_svc.scheduling.checking.finding import Finding
from scheduler_svc.scheduling.checking.lookout import Lookout
from scheduler_svc.scheduling.checking.question import Question
from scheduler_svc.scheduling.coordination import steps
from scheduler_svc.scheduling.coordination.coordinator import Coordinator, Decision, require_decided
from scheduler_svc.scheduling.keys import Key
from scheduler_svc.scheduling.schedulings import require_held, visible
from scheduler_svc.settings import Settings

TRIES = 30
SHORTEST_HOLD_S = 5  # even where the ASAP buffer is set to less


class _Answered(Problem):
    """Another call with the same idempotency key has its answer."""

    def __init__(self, reply: CheckResult) -> None:
        super().__init__("answered")
        self.reply = reply


class _Order(Struct, frozen=True, kw_only=True):
    caller: Caller
    layouts: Layouts
    scheduling_id: str
    again: bool  # within a scheduling that is held already
    key: Key | None
    held: Span | None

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

    async def hold(
        self,
        caller: Caller,
        layouts: Layouts,
        question: Question,
        within: str | None,
        key: Key | None,
        held: Span | None,
    ) -> CheckResult:
        scheduling_id = within or self.new_id()
        if key:
            scheduling_id = (
                await self._ledger.execute(lambda tx: key.claim(tx, scheduling_id))
            ).scheduling_id
        order = _Order(
            caller=caller,
            layouts=layouts,
            scheduling_id=scheduling_id,
            again=bool(within),
            key=key,
            held=held,
        )
        question = structs.replace(question, group=group_of(self._ledger.peer_id, scheduling_id))
        try:
            async with self._turn(layouts, question):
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

    async def _pursue(self, order: _Order, question: Question) -> CheckResult:
        obstacle = "the planners kept changing"
        for tried in range(TRIES):
            finding = await self._look(order.layouts, question)
            if finding.status is not Status.AVAILABLE:
                return await self._decline(order, finding.result(question, available=False))
            result = finding.result(question, available=True)
            decision = await self._try(order, self._attempt(order, question, finding), result)
            if decision.agreed:
                return _held(result, decision.record)
            if decision.objector and not decision.objection:
                unknown = finding.without_answer_from(decision.objector)
                return await self._decline(order, unknown.result(question, available=False))
            if decision.objection:
                obstacle = f"{decision.objector} refused: {decision.objection.detail}"
                if decision.objection.outcome is Outcome.EXPIRED:
                    break
            await asyncio.sleep(self._random.uniform(0, 0.005 * tried))
        raise Unavailable(f"The capacity could not be held, as {obstacle}")

    async def _look(self, layouts: Layouts, question: Question) -> Finding:
        """A refusal is checked against what other replicas have written."""
        seq, finding = self._ledger.seq, await self._lookout.look(layouts, question)
        if finding.status not in (Status.AVAILABLE, Status.UNKNOWN):
            await self._ledger.refresh()
            if self._ledger.seq > seq:
                return await self._lookout.look(layouts, question)
        return finding

    def _attempt(self, order: _Order, question: Question, finding: Finding) -> Attempt:
        now, ttl = self._ledger.now(), self._settings.hold_ttl
        expires_at = now + ttl
        if finding.start != question.asked_start:
            expires_at = min(expires_at, max(finding.start, now + SHORTEST_HOLD_S))
        victims: dict[str, list[str]] = {}
        for resource, bookings in finding.victims.items():
            victims.setdefault(peer_of(resource), []).extend(booking.id for booking in bookings)
        return Attempt(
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

    async def _try(self, order: _Order, attempt: Attempt, result: CheckResult) -> Decision:
        def begin(tx: Transaction, record: Scheduling | None) -> Scheduling:
            order.require_unanswered(tx, record)
            if order.again:
                require_held(visible(order.caller, order.scheduling_id, record))
            record = record or Scheduling(id=order.scheduling_id, project=order.caller.project)
            return steps.begin_hold(tx, record, attempt)

        def keep_reply(tx: Transaction, record: Scheduling) -> None:
            if order.key:
                order.key.keep_reply(tx, _held(result, record))

        return await self._coordinator.agree(order.scheduling_id, begin, keep_reply)

    async def _decline(self, order: _Order, result: CheckResult) -> CheckResult:
        result = structs.replace(result, held=order.held)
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
