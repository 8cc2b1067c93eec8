"""Quotas in a check. This peer's own are known here, and another's once it has refused a hold."""

from collections.abc import Awaitable, Callable

from msgspec import Struct, structs

from scheduler_svc.coordinator.checking.finding import Finding
from scheduler_svc.coordinator.checking.question import Question
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.state import LedgerState
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.check import Status
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.time import FOREVER, LATEST
from scheduler_svc.owner.admission import Refusal, breach
from scheduler_svc.planning.assessment import Grid

ROUNDS = 200  # of looking for a start that both capacity and quotas allow

Find = Callable[[Question], Awaitable[Finding]]


async def within_quotas(state: LedgerState, find: Find, question: Question, grid: Grid) -> Finding:
    """What `find` finds, unless a quota forbids it. Then the first start that it allows is sought."""
    finding = await find(question)
    if not (state.quotas or question.bars or any(booking.environments for booking in finding.bookings)):
        return finding
    movable = not (question.series or question.running)
    search = _Search(state, find, question)
    if finding.status is Status.BUSY and movable:
        return await search.postpone(finding, grid)
    if not (first := _breach(state, question, finding)):
        return finding
    later = await search.allowed(finding.start + first.delay_s) if movable and first.delay_s else None
    if later and question.when_possible:
        return later
    return Finding(
        status=Status(first.outcome.value),
        start=finding.start,
        end=finding.end,
        warnings=[first.detail],
        earliest_start=_start(later),
    )


class _Search(Struct, frozen=True):
    state: LedgerState
    find: Find
    question: Question
    breaches: list[str] = []  # as they were met

    async def allowed(self, start: int) -> Finding | None:
        """The first finding from `start` on that both capacity and quotas allow."""
        for _ in range(ROUNDS):
            if start > LATEST:
                break
            asked = structs.replace(self.question, start=start, when_possible=True, preemption=False)
            if not (found := await self.find(asked)).bookings:
                break
            if not (over := _breach(self.state, self.question, found)):
                return found
            self.breaches.append(over.detail)
            start = found.start + over.delay_s if over.delay_s else FOREVER
        return None

    async def postpone(self, busy: Finding, grid: Grid) -> Finding:
        """A busy finding must not offer a start that a quota would refuse."""
        earliest_start = _start(await self.allowed(busy.earliest_start))
        slot, horizon = busy.next_slot, busy.start + grid.horizon_s
        while slot < horizon and (found := _start(await self.allowed(slot))) > slot:
            slot = found + (busy.start - found) % grid.step_s
        return structs.replace(
            busy,
            earliest_start=earliest_start,
            next_slot=slot if slot < horizon else FOREVER,
            warnings=busy.warnings + self.breaches[:1],
        )


def _start(finding: Finding | None) -> int:
    return finding.start if finding else FOREVER


def _breach(state: LedgerState, question: Question, finding: Finding) -> Refusal | None:
    for peer in sorted({peer_of(booking.resource) for booking in finding.bookings} & question.bars.keys()):
        if finding.start < (bar := question.bars[peer]).until:
            return Refusal(
                bar.detail, bar.until - finding.start if bar.until < FOREVER else None, bar.outcome
            )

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
    share = state.owned.get(question.group or "")
    share = share or OwnedBookings(coordinator=state.peer_id, scheduling_id="", project=question.project)
    return breach(state, share, wanted, question.now if question.running else 0) if wanted else None
