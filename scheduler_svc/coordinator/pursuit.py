"""Turning a finding into bookings. The cache may be behind, so an owner's refusal means looking again."""

import asyncio
from collections.abc import Awaitable, Callable
from random import Random

from msgspec import structs

from scheduler_svc.coordinator.agreement import Decision
from scheduler_svc.coordinator.checking.finding import Finding
from scheduler_svc.coordinator.checking.question import Bar, Question
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model.check import Status
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.model.protocol import Outcome
from scheduler_svc.model.time import FOREVER

TRIES = 30

Look = Callable[[Question], Awaitable[Finding]]
Take = Callable[[Finding], Awaitable[Decision]]


async def pursue(
    ledger: Ledger, random: Random, question: Question, look: Look, take: Take
) -> Scheduling | Finding:
    """The scheduling once its owners have agreed, or else the finding that says why not."""
    obstacle = "the planners kept changing"
    for tried in range(TRIES):
        finding = await _look(ledger, look, question)
        if finding.status is not Status.AVAILABLE:
            return finding
        decision = await take(finding)
        if decision.agreed:
            return decision.record
        owner, objection = decision.objector, decision.objection
        if owner and not objection:
            return finding.without_answer_from(owner)
        if owner and objection:
            obstacle = f"{owner} refused: {objection.detail}"
            if objection.outcome is Outcome.EXPIRED:
                break
            if objection.outcome in (Outcome.OVER_QUOTA, Outcome.NEVER_FITS):
                until = finding.start + objection.delay_s if objection.delay_s else FOREVER
                bar = Bar(until, objection.detail, objection.outcome)
                question = structs.replace(question, bars=question.bars | {owner: bar})
                continue
        await asyncio.sleep(random.uniform(0, 0.005 * tried))
    raise Unavailable(f"The capacity could not be held, as {obstacle}")


async def _look(ledger: Ledger, look: Look, question: Question) -> Finding:
    """A refusal is checked against what other replicas have written."""
    seq, finding = ledger.seq, await look(question)
    if finding.status not in (Status.AVAILABLE, Status.UNKNOWN):
        await ledger.refresh()
        if ledger.seq > seq:
            return await look(question)
    return finding
