"""Quotas in a check. This peer's own are known here, and another's once it has refused a hold."""

from collections.abc import Awaitable, Callable

from msgspec import structs

from scheduler_svc.ledger.owner.quotas import Breach, breach
from scheduler_svc.ledger.records.share import Share
from scheduler_svc.ledger.state import State
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.check import Status
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.time import FOREVER, LATEST
from scheduler_svc.scheduling.checking.finding import Finding
from scheduler_svc.scheduling.checking.question import Question

ROUNDS = 200  # of looking for a start that both capacity and quotas allow


async def within_quotas(
    state: State, find: Callable[[Question], Awaitable[Finding]], question: Question
) -> Finding:
    """What `find` finds, unless a quota forbids it. Then the first start that it allows is sought."""
    finding = await find(question)
    bound = state.quotas or question.bars or any(booking.environments for booking in finding.bookings)
    if not bound or not (first := _breach(state, question, finding)):
        return finding

    later, over, earliest_start = finding, first, FOREVER
    for _ in range(0 if question.series or question.running else ROUNDS):
        if over.delay_s is None or later.start + over.delay_s > LATEST:
            break
        later = await find(
            structs.replace(question, start=later.start + over.delay_s, when_possible=True, preemption=False)
        )
        if not later.bookings:
            break
        if not (still := _breach(state, question, later)):
            if question.when_possible:
                return later
            earliest_start = later.start
            break
        over = still
    return Finding(
        status=Status(first.outcome.value),
        start=finding.start,
        end=finding.end,
        warnings=[first.detail],
        earliest_start=earliest_start,
    )


def _breach(state: State, question: Question, finding: Finding) -> Breach | None:
    for peer in sorted({peer_of(booking.resource) for booking in finding.bookings} & question.bars.keys()):
        if finding.start < (bar := question.bars[peer]).until:
            return Breach(bar.detail, bar.until - finding.start if bar.until < FOREVER else None, bar.outcome)

    prefix = f"{state.peer_id}/"
    victims = tuple(v.id for name, each in finding.victims.items() if name.startswith(prefix) for v in each)
    wanted = [
        Booking(
            id=str(booking.number),
            resource_id=booking.resource.removeprefix(prefix),
            instance=booking.instance,
            start=booking.start,
            end=booking.end,
            demand=booking.demand,
            group=question.group or "",
            occurrence=booking.occurrence,
            priority=question.priority,
            replaces=victims,
            environments=booking.environments,
        )
        for booking in finding.bookings
        if booking.resource.startswith(prefix)
    ]
    share = state.shares.get(question.group or "")
    share = share or Share(coordinator=state.peer_id, scheduling_id="", project=question.project)
    return breach(state, share, wanted, question.now if question.running else 0) if wanted else None
