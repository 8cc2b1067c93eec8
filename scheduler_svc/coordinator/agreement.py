"""Runs one step of a scheduling from its intent to its decision.

Every coordinator asks the owners in the order of their ids, so that of two rivals one gets everything, and
not each a half. This peer's own answer costs no log entry when it comes first or last: it shares the entry
of the intent or of the decision. With no other owner, the whole step is one entry. Where a back end has to
agree, this peer is asked like any other.

Holding and confirming on lyon and paris, with lyon as the coordinator, thus takes eight entries:

- lyon: the intent to hold, with its own drafts. paris: its drafts. lyon: the decision.
- lyon: the intent to confirm, with its own prepare. paris: its prepare. lyon: the decision and the event.
- paris: the confirmation. lyon: the acknowledgement.
"""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct, structs

from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.coordinator import requests, spending, steps
from scheduler_svc.coordinator.agenda import advance_due
from scheduler_svc.coordinator.delivery import Delivery
from scheduler_svc.federation.link import Unwritable
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.errors import Problem
from scheduler_svc.model.protocol import Answer, Outcome
from scheduler_svc.model.scheduling import State
from scheduler_svc.owner.bookings import owned_by, report
from scheduler_svc.owner.holds import answer

T = TypeVar("T")

PATIENCE_S = 15  # for another step of the same scheduling to be decided

OnCommit = Callable[[Transaction, Scheduling], object]


class Step(Struct, frozen=True):
    """A step whose intent is logged, and that waits for its owners."""

    record: Scheduling
    unasked: list[str]
    answers: dict[str, Answer]
    on_commit: OnCommit | None  # runs in the entry of the decision, if all agree
    unwritable: bool = False  # whether the first unasked owner failed because its store cannot be written


class Decision(Struct, frozen=True):
    """How a step ended.

    If it is not `agreed` and has no `objector`, its deadline or a cancellation came first.
    """

    record: Scheduling
    agreed: bool
    objector: str | None = None
    objection: Answer | None = None  # None if the objector did not answer
    unwritable: bool = False  # whether it gave no answer because its store cannot be written


def open_step(tx: Transaction, record: Scheduling, on_commit: OnCommit | None = None) -> Step | Decision:
    """Take a step that has just begun as far as it can go within the same entry."""
    step = _with_own_answer(tx, Step(record, requests.to_ask(record), {}, on_commit))
    return step if step.unasked and _all_granted(step) else _decide(tx, step)


class Agreement:
    def __init__(self, ledger: Ledger, delivery: Delivery) -> None:
        self._ledger = ledger
        self._delivery = delivery

    async def agree(
        self, scheduling_id: str, begin: Callable[[Transaction, Scheduling | None], Step | Decision]
    ) -> Decision:
        return await self.finish(await self.run_when_decided(scheduling_id, begin))

    async def run_when_decided(
        self, scheduling_id: str, command: Callable[[Transaction, Scheduling | None], T]
    ) -> T:
        """Run a command on a scheduling, and again for as long as it raises `Undecided`."""

        def advance_and_run(tx: Transaction) -> T | Problem:
            record = steps.advance(tx, scheduling_id)
            mark = len(tx.journal)
            try:
                return command(tx, record)
            except Problem as problem:
                tx.roll_back(mark)
                return problem  # raising it here would undo `advance`, and an expiry must be logged first

        known = self._ledger.state.schedulings.get(scheduling_id)
        if known and known.state is State.CONFIRMED and known.next_step() <= self._ledger.now():
            await advance_due(self._ledger)  # so that its events keep their order among the others'
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + PATIENCE_S
        while isinstance(result := await self._ledger.execute(advance_and_run), Problem):
            if not isinstance(result, steps.Undecided) or loop.time() > give_up_at:
                raise result
            await self._ledger.changed(within_s=0.2)
        return result

    async def finish(self, step: Step | Decision) -> Decision:
        """Ask the owners that are left, log the decision, and tell them of it."""
        if isinstance(step, Step):
            asked = await self._ask(step)
            step = await self._ledger.execute(lambda tx: _decide_unless_overtaken(tx, asked))
        if step.record.untold or step.record.confirmed_at is not None:  # only a confirmation evicts
            await self._delivery.tell(step.record)
            told = self._ledger.state.schedulings.get(step.record.id)
            if told and told.statements and told.revision == step.record.revision:
                return structs.replace(step, record=told)
        return step

    async def _ask(self, step: Step) -> Step:
        while step.unasked and _all_granted(step):
            owner, state = step.unasked[0], self._ledger.state
            if step.unasked == [state.peer_id] and not _needs_backend(state, step.record):
                break
            try:
                reply = await self._delivery.ask(owner, requests.request(step.record, owner), step.record)
            except Unreachable as error:
                return structs.replace(step, unwritable=isinstance(error, Unwritable))
            step = _answered(step, reply)
        return step


def _with_own_answer(tx: Transaction, step: Step) -> Step:
    if step.unasked[:1] != [tx.peer_id] or not _all_granted(step) or _needs_backend(tx, step.record):
        return step
    request = requests.request(step.record, tx.peer_id)
    return _answered(step, answer(tx, tx.peer_id, request, step.record))


def _needs_backend(state: LedgerState, record: Scheduling) -> bool:
    """Whether the step confirms or changes bookings that this peer's back end has to hold."""
    if record.pending and record.confirmed_at is None:
        return False
    resources = {booking.resource for booking in (record.pending or record.generation).bookings}
    return any(state.backend(name.removeprefix(f"{state.peer_id}/")) for name in resources)


def _answered(step: Step, reply: Answer) -> Step:
    return Step(step.record, step.unasked[1:], {**step.answers, step.unasked[0]: reply}, step.on_commit)


def _all_granted(step: Step) -> bool:
    return {reply.outcome for reply in step.answers.values()} <= {Outcome.GRANTED}


def _decide_unless_overtaken(tx: Transaction, step: Step) -> Decision:
    record = tx.schedulings.get(step.record.id)
    if not record or record.turn != step.record.turn:
        return Decision(record or step.record, agreed=False)
    return _decide(tx, _with_own_answer(tx, step))


def _decide(tx: Transaction, step: Step) -> Decision:
    record = tx.schedulings[step.record.id]
    for owner, reply in step.answers.items():
        if reply.outcome is not Outcome.GRANTED:
            record = steps.refused(tx, record, owner, reply)
            return Decision(record, agreed=False, objector=owner, objection=reply)
    if step.unasked:
        record = steps.abort(tx, record)
        return Decision(record, agreed=False, objector=step.unasked[0], unwritable=step.unwritable)
    if record.pending:
        generation = spending.at_true_rates(record.pending, step.answers)
        if refusal := spending.objection(tx, record, generation):
            # Answer "busy", so that the hold is planned again with the true tariffs and explains the refusal.
            objection = Answer(outcome=Outcome.BUSY, detail=refusal.detail)
            return Decision(steps.abort(tx, record), agreed=False, objector=tx.peer_id, objection=objection)
        record = record if generation is record.pending else structs.replace(record, pending=generation)
    answers, own = step.answers, step.answers.get(tx.peer_id)
    if own and own.report and own.report.bindings:  # the back end may have answered in the meantime
        latest = report(tx, owned_by(tx, tx.peer_id, record.id))
        answers = {**answers, tx.peer_id: structs.replace(own, report=latest)}
    record = steps.commit(tx, record, answers)
    if step.on_commit:
        step.on_commit(tx, record)
    return Decision(record, agreed=True)
