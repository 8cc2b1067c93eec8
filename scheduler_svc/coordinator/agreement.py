"""Runs one step of a scheduling from its intent to its decision."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.coordinator import steps
from scheduler_svc.coordinator.delivery import Messenger, answer
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.errors import Problem, Unavailable
from scheduler_svc.model.protocol import Answer, Outcome

T = TypeVar("T")

PATIENCE_S = 15  # for another step of the same scheduling to be decided


class Undecided(Unavailable):
    """Another step of this scheduling is open."""


class Decision(Struct, frozen=True):
    """Not `agreed` and with no `objector`, the step was overtaken: by its deadline, or by a cancellation."""

    record: Scheduling
    agreed: bool
    objector: str | None = None
    objection: Answer | None = None  # None from an objector who did not answer


Begin = Callable[[Transaction, Scheduling | None], Scheduling | Decision]
Then = Callable[[Transaction, Scheduling], object]


class Coordinator:
    def __init__(self, ledger: Ledger, messenger: Messenger) -> None:
        self._ledger = ledger
        self._messenger = messenger

    async def agree(self, scheduling_id: str, begin: Begin, then: Then | None = None) -> Decision:
        """Run the step that `begin` logs, unless it returns a decision. `then` is logged with a commit."""

        def open_step(tx: Transaction, record: Scheduling | None) -> Scheduling | Decision:
            begun = begin(tx, record)
            if isinstance(begun, Decision) or steps.to_ask(begun) != [tx.peer_id]:
                return begun
            # With no other owner to wait for, the whole step is one entry.
            own = answer(tx, tx.peer_id, steps.request(begun, tx.peer_id), begun.project)
            return _decide(tx, begun, {tx.peer_id: own}, then)

        opened = await self.patiently(scheduling_id, open_step)
        if isinstance(opened, Decision):
            decision = opened
        else:
            answers = await self._ask(opened)
            decision = await self._ledger.execute(lambda tx: _decide(tx, opened, answers, then))
        await self._messenger.tell(decision.record)
        return decision

    async def patiently(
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
                return problem  # and not raised, so that an expiry is logged before it is reported

        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + PATIENCE_S
        while isinstance(result := await self._ledger.execute(advance_and_run), Problem):
            if not isinstance(result, Undecided) or loop.time() > give_up_at:
                raise result
            await self._ledger.changed(within_s=0.2)
        return result

    async def _ask(self, record: Scheduling) -> dict[str, Answer]:
        """One owner after the other, so that of two rivals one gets everything, and not each a half."""
        answers = {}
        for owner in steps.to_ask(record):
            try:
                answers[owner] = await self._messenger.ask(owner, steps.request(record, owner), record)
            except Unreachable:
                break
            if answers[owner].outcome is not Outcome.GRANTED:
                break
        return answers


def require_decided(record: Scheduling) -> None:
    if record.deadline is not None:
        raise Undecided(f"Another change to the scheduling {record.id} is under way")


def _decide(tx: Transaction, begun: Scheduling, answers: dict[str, Answer], then: Then | None) -> Decision:
    record = tx.schedulings.get(begun.id)
    if not record or record.turn != begun.turn:
        return Decision(record or begun, agreed=False)
    record = steps.decide(tx, record, answers)
    for owner in steps.to_ask(begun):
        if owner not in answers or answers[owner].outcome is not Outcome.GRANTED:
            return Decision(record, agreed=False, objector=owner, objection=answers.get(owner))
    if then:
        then(tx, record)
    return Decision(record, agreed=True)
