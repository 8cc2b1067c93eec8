"""Giving a scheduling another window: the new bookings are held beside the old, and then replace them."""

from random import Random
from typing import Any

from msgspec import structs

from scheduler_svc.coordinator import steps
from scheduler_svc.coordinator.agreement import Coordinator, Decision, require_decided
from scheduler_svc.coordinator.checking.finding import Finding
from scheduler_svc.coordinator.checking.lookout import Lookout
from scheduler_svc.coordinator.checking.question import Question, require_current, window_length
from scheduler_svc.coordinator.checking.refit import length_of
from scheduler_svc.coordinator.pursuit import pursue
from scheduler_svc.coordinator.schedulings import Schedulings, require_held
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.check import Status
from scheduler_svc.model.errors import Invalid, Problem, Refused, Unavailable
from scheduler_svc.model.scheduling import ChangeRequest, SchedulingView, State
from scheduler_svc.model.time import FOREVER, spell_time, to_end, to_seconds

TRIES = 10
ARRIVAL_S = 300  # within which the new bookings must reach their owners, whose clocks may differ


class Overtaken(Unavailable):
    """The scheduling has changed or started since its new bookings were planned."""


class Changes:
    def __init__(
        self,
        ledger: Ledger,
        schedulings: Schedulings,
        coordinator: Coordinator,
        lookout: Lookout,
        random: Random,
    ) -> None:
        self._ledger = ledger
        self._schedulings = schedulings
        self._coordinator = coordinator
        self._lookout = lookout
        self._random = random

    async def change(self, caller: Caller, scheduling_id: str, request: ChangeRequest) -> SchedulingView:
        for _ in range(TRIES):
            record = await self._schedulings.record(caller, scheduling_id)
            question = self._resolve(record, request)
            if (question.start, question.length) == (record.attempt.start, length_of(record.attempt)):
                return self._schedulings.view(record)
            try:
                outcome = await self.move(record, question)
            except Overtaken:
                continue
            if isinstance(outcome, Finding):
                raise _refusal(outcome)
            return self._schedulings.view(outcome)
        raise Unavailable(f"The scheduling {scheduling_id} kept changing")

    def question(self, record: Scheduling, start: int, **terms: Any) -> Question:
        return Question(
            now=self._ledger.now(),
            project=record.project,
            start=start,
            group=group_of(self._ledger.peer_id, record.id),
            priority=record.attempt.priority,
            **terms,
        )

    async def move(
        self, record: Scheduling, question: Question, latest: int = FOREVER
    ) -> Scheduling | Finding:
        """The changed scheduling, or else why not. A fit that starts after `latest` is passed up."""

        async def look(question: Question) -> Finding:
            finding = await self._lookout.look_again(record.attempt, question)
            return structs.replace(finding, status=Status.BUSY) if finding.start > latest else finding

        async def take(finding: Finding) -> Decision:
            def begin(tx: Transaction, present: Scheduling | None) -> Scheduling:
                if present:
                    require_decided(present)
                if not present or (present.revision, present.state) != (record.revision, record.state):
                    raise Overtaken("The scheduling has changed")
                if _runs(present, tx.now) != question.running:
                    raise Overtaken("The scheduling has started")
                return steps.begin_hold(tx, present, _attempt(present, question, finding, tx.now))

            return await self._coordinator.agree(record.id, begin)

        return await pursue(self._ledger, self._random, question, look, take)

    def _resolve(self, record: Scheduling, request: ChangeRequest) -> Question:
        start, end = to_seconds(request.start, "start"), to_seconds(request.end, "end")
        if start is None and end is None:
            raise Invalid("A change needs `start` or `end`")
        _require_changeable(record)
        attempt, now = record.attempt, self._ledger.now()
        running = _runs(record, now)
        if start in (None, attempt.start):
            start = attempt.start
        elif running:
            detail = f"The scheduling has run since {spell_time(attempt.start)}, so only `end` can change"
            raise Refused(detail, code="already_started")
        else:
            start = require_current(start, now)
        if end is None:
            return self.question(record, start, length=length_of(attempt), running=running)
        window_length(start, end)
        end = max(require_current(end, now, "end"), now)
        return self.question(record, start, length=end - start, running=running)


def _runs(record: Scheduling, now: int) -> bool:
    return record.state is State.CONFIRMED and record.attempt.start <= now


def _require_changeable(record: Scheduling) -> None:
    if record.state is State.EXPIRED:
        require_held(record)
    if record.state not in (State.HELD, State.CONFIRMING, State.CONFIRMED):
        raise Refused(f"The scheduling is {record.state}, and cannot be changed", code="ended")
    if record.attempt.recurring:
        raise Refused("A series cannot be changed. Cancel an occurrence, and book it anew", code="recurring")


def _attempt(record: Scheduling, question: Question, finding: Finding, now: int) -> Generation:
    """A start that the user has chosen no longer moves up."""
    old = record.attempt
    waits = question.when_possible or finding.start == old.start
    # Ended just as its next step would start, it has nothing left to fit, and keeps what has run.
    bookings = finding.bookings or [booking for booking in old.bookings if booking.end <= question.now]
    return Generation(
        name=old.name,
        start=finding.start,
        end=max(booking.end for booking in bookings),
        expires_at=old.expires_at if record.confirmed_at is None else now + ARRIVAL_S,
        bookings=bookings,
        priority=old.priority,
        pinned=old.pinned,
        not_before=old.not_before if waits else None,
        since=question.now if question.running else 0,
    )


def _refusal(finding: Finding) -> Problem:
    detail = ". ".join(finding.warnings)
    if finding.status is Status.UNKNOWN:
        return Unavailable(f"{detail}. Nothing has changed")
    if finding.longest_fit_s:
        detail += f". It can last until {spell_time(finding.start + finding.longest_fit_s)}"
    return Refused(
        detail,
        code=finding.status.value,
        conflicts=finding.conflicts(),
        earliest_start=to_end(finding.earliest_start),
        longest_fit_s=finding.longest_fit_s,
    )
