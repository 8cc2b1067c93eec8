"""Giving a scheduling another window: the new bookings are held beside the old, and then replace them."""

from msgspec import Struct, structs

from scheduler_svc.coordinator import steps
from scheduler_svc.coordinator.check import require_current, window_length
from scheduler_svc.coordinator.hold import HoldRequest, HoldResult, Holds
from scheduler_svc.coordinator.schedulings import Schedulings
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.check import CheckResult, Status
from scheduler_svc.model.errors import Invalid, Problem, Refused, Unavailable
from scheduler_svc.model.scheduling import ChangeRequest, SchedulingView, State
from scheduler_svc.model.time import FOREVER, later, spell_time, to_seconds
from scheduler_svc.planning.explain import Fit
from scheduler_svc.planning.plan import Plans, stretched
from scheduler_svc.planning.query import Query
from scheduler_svc.settings import Settings

TRIES = 10
ARRIVAL_S = 300  # within which the new bookings must reach their owners, whose clocks may differ


class Overtaken(Unavailable):
    """The scheduling has changed or started since its new bookings were planned."""


class _Change(HoldRequest, frozen=True, kw_only=True):
    planned_on: Scheduling

    def scheduling(self, tx: Transaction, record: Scheduling | None, settings: Settings) -> Scheduling:
        if not record or (record.revision, record.state) != (self.planned_on.revision, self.planned_on.state):
            raise Overtaken("The scheduling has changed")
        if _runs(record, tx.now) != self.query.running:
            raise Overtaken("The scheduling has started")
        return record

    def generation(self, record: Scheduling, fit: Fit, now: int, settings: Settings) -> Generation:
        """A start that the user has chosen no longer moves up."""
        old = record.generation
        return Generation(
            name=old.name,
            start=fit.start,
            end=max(booking.end for booking in fit.bookings),
            expires_at=old.expires_at if record.confirmed_at is None else now + ARRIVAL_S,
            bookings=fit.bookings,
            priority=old.priority,
            pinned=old.pinned,
            not_before=old.not_before if self.query.when_possible or fit.start == old.start else None,
            finish_by=old.finish_by if fit.end <= old.finish_by else FOREVER,
            since=self.query.now if self.query.running else 0,
        )


class Changes(Struct, frozen=True):
    ledger: Ledger
    schedulings: Schedulings
    holds: Holds

    async def change(self, caller: Caller, scheduling_id: str, request: ChangeRequest) -> SchedulingView:
        for _ in range(TRIES):
            record = await self.schedulings.record(caller, scheduling_id)
            start, length = self._window(record, request)
            if (start, later(length, start)) == record.generation.span():
                return self.schedulings.view(record)
            running = _runs(record, self.ledger.now())
            try:
                result = await self._move(record, self._query(record, start, length, running))
            except Overtaken:
                continue
            if not result.record:
                raise _refusal(result.reply)
            return self.schedulings.view(result.record)
        raise Unavailable(f"The scheduling {scheduling_id} kept changing")

    async def move_up(self, record: Scheduling, since: int, latest: int) -> HoldResult:
        """Move it to its first fit in [since, latest], if there is one."""
        return await self._move(record, self.moving_up(record, since, latest))

    def moving_up(self, record: Scheduling, since: int, latest: int) -> Query:
        query = self._query(record, since, record.generation.length, running=False)
        latest = min(latest, later(record.generation.finish_by, -record.generation.length))
        return structs.replace(query, when_possible=True, latest=latest)

    async def _move(self, record: Scheduling, query: Query) -> HoldResult:
        return await self.holds.hold(_Change(scheduling_id=record.id, query=query, planned_on=record))

    def _query(self, record: Scheduling, start: int, length: int, running: bool) -> Query:
        """A running scheduling keeps its instances, and leaves alone those that it is done with."""
        old, now = record.generation, self.ledger.now()
        in_use = {(b.resource, b.instance) for b in old.bookings if b.end > now or not running}
        bookings = [b for b in old.bookings if (b.resource, b.instance) in in_use]
        fixed = [resource for resource, _ in in_use] if running else old.pinned
        unused_number = max(booking.number for booking in old.bookings) + 1
        return Query(
            plans=Plans(stretched(bookings, (old.start, old.end), length, fixed, unused_number)),
            now=now,
            project=record.project,
            start=start,
            group=group_of(self.ledger.peer_id, record.id),
            priority=old.priority,
            changing=True,
            running=running,
            finished=[b for b in old.bookings if (b.resource, b.instance) not in in_use],
        )

    def _window(self, record: Scheduling, request: ChangeRequest) -> tuple[int, int]:
        """The start and the length that the request asks for."""
        start, end = to_seconds(request.start, "start"), to_seconds(request.end, "end")
        if start is None and end is None:
            raise Invalid("A change needs `start` or `end`")
        _require_changeable(record)
        old, now = record.generation, self.ledger.now()
        if start in (None, old.start):
            start = old.start
        elif _runs(record, now):
            detail = f"The scheduling has run since {spell_time(old.start)}, so only `end` can change"
            raise Refused(detail, code="already_started")
        else:
            start = require_current(start, now)
        if end is None:
            return start, later(old.span()[1], -start) if start == old.start else old.length
        window_length(start, end)
        return start, max(require_current(end, now, "end"), now) - start


def _runs(record: Scheduling, now: int) -> bool:
    return record.state is State.CONFIRMED and record.generation.start <= now


def _require_changeable(record: Scheduling) -> None:
    if record.state is State.EXPIRED:
        steps.require_held(record)
    if record.state not in (State.HELD, State.CONFIRMING, State.CONFIRMED):
        raise Refused(f"The scheduling is {record.state}, and cannot be changed", code="ended")
    if record.generation.recurring:
        raise Refused("A series cannot be changed. Cancel an occurrence, and book it anew", code="recurring")


def _refusal(reply: CheckResult) -> Problem:
    detail = ". ".join(reply.warnings)
    if reply.status is Status.UNKNOWN:
        return Unavailable(f"{detail}. Nothing has changed")
    if reply.longest_fit_s:
        detail += f". It can last until {spell_time(int(reply.start.timestamp()) + reply.longest_fit_s)}"
    return Refused(
        detail,
        code=reply.status.value,
        shortfalls=reply.shortfalls,
        conflicts=reply.conflicts,
        earliest_start=reply.earliest_start,
        longest_fit_s=reply.longest_fit_s,
    )
