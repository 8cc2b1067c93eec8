"""Reading, confirming and cancelling schedulings."""

import contextlib
from collections.abc import Awaitable, Callable
from datetime import datetime

from msgspec import structs

from scheduler_svc.coordinator import checkins, steps
from scheduler_svc.coordinator.agenda import advance_due
from scheduler_svc.coordinator.agreement import Agreement, Decision, Step, open_step
from scheduler_svc.coordinator.idempotency import Key
from scheduler_svc.coordinator.occurrences import is_over, require_occurrence
from scheduler_svc.coordinator.search import find_schedulings
from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.grouping import grouped
from scheduler_svc.ledger import history
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.milestones import spans
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.backend import Enforcement
from scheduler_svc.model.booking import BookingView, view_booking
from scheduler_svc.model.caller import Act, Caller, Role
from scheduler_svc.model.check import Layout
from scheduler_svc.model.errors import NotFound, Problem, Refused, Unavailable
from scheduler_svc.model.events import CHANGES
from scheduler_svc.model.page import Page
from scheduler_svc.model.price import to_text
from scheduler_svc.model.protocol import Cut, Outcome
from scheduler_svc.model.quantities import to_numbers
from scheduler_svc.model.scheduling import (
    ConfirmRequest,
    OccurrenceView,
    Phase,
    SchedulingFilter,
    SchedulingView,
    Size,
    State,
)
from scheduler_svc.model.selector import ANY_ONE, write_where
from scheduler_svc.model.time import FOREVER, spell_time, to_end, to_time
from scheduler_svc.owner.parts import end_part, find_part, view_part
from scheduler_svc.planning import resize
from scheduler_svc.planning.critical_path import trace
from scheduler_svc.planning.plan import PlannedBooking


class Schedulings:
    def __init__(
        self,
        ledger: Ledger,
        agreement: Agreement,
        cache: PlannerCache,
        report_now: Callable[[], Awaitable[None]],
    ) -> None:
        self._cache = cache
        self._report_now = report_now
        self._ledger = ledger
        self._agreement = agreement

    def view(self, record: Scheduling) -> SchedulingView:
        return view_scheduling(self._ledger.peer_id, record, self._ledger.now())

    async def record(self, caller: Caller, scheduling_id: str) -> Scheduling:
        found = await self._record_or_part(caller, scheduling_id)
        if isinstance(found, OwnedBookings):
            detail = "Here, its part can only be shown and cancelled"
            raise NotFound(f"The coordinator of {scheduling_id} is {found.coordinator}. {detail}")
        return found

    async def _own_record(self, caller: Caller, scheduling_id: str) -> Scheduling:
        """A scheduling that this peer coordinates, brought up to date with the store and the clock."""
        ledger = self._ledger
        async with ledger.searching() as state:
            record = state.schedulings.get(scheduling_id)
            if record and record.next_step() <= ledger.now() and ledger.healthy:
                await advance_due(ledger)
                record = ledger.state.schedulings.get(scheduling_id)
            record = record or await history.recall(ledger, state.schedulings, scheduling_id)
            return visible(caller, scheduling_id, record)

    async def get(self, caller: Caller, scheduling_id: str) -> SchedulingView:
        found = await self._record_or_part(caller, scheduling_id)
        if isinstance(found, OwnedBookings):
            return view_part(self._ledger.state, found, self._ledger.now())
        view = self.view(found)
        return structs.replace(view, victims=self._victims(found)) if view.evicts else view

    def _victims(self, hold: Scheduling) -> list[BookingView]:
        """The bookings that a hold would evict, from the cached planners. Any that are gone are omitted."""
        return [
            view_booking(f"{owner}/{victim.resource_id}", victim, id=victim.id, priority=victim.priority)
            for owner, ids in hold.generation.victims.items()
            if owner in self._cache.peers
            for victim in filter(None, map(self._cache.planner(owner).bookings.get, ids))
        ]

    async def _record_or_part(self, caller: Caller, scheduling_id: str) -> Scheduling | OwnedBookings:
        """An admin also finds this peer's part of another peer's scheduling."""
        try:
            return await self._own_record(caller, scheduling_id)
        except NotFound:
            if caller.role is Role.ADMIN and (part := await find_part(self._ledger, scheduling_id)):
                return part
            raise

    async def list(self, caller: Caller, wanted: SchedulingFilter) -> Page[SchedulingView]:
        page, ledger = await self.matching(caller, wanted), self._ledger
        views = [
            view_scheduling(ledger.peer_id, each, ledger.now(), summary=wanted.summary) for each in page.items
        ]
        return Page(views, page.next)

    async def matching(self, caller: Caller, wanted: SchedulingFilter) -> Page[Scheduling]:
        await self._ledger.latest()
        if self._ledger.healthy:
            await advance_due(self._ledger)
        return await find_schedulings(self._ledger, caller, wanted)

    async def confirm(
        self, caller: Caller, scheduling_id: str, request: ConfirmRequest, key: str | None = None
    ) -> SchedulingView:
        used = Key.of(caller, key, "confirm", scheduling_id, request.revision) if key else None

        def begin(tx: Transaction, record: Scheduling | None) -> Step | Decision:
            record = visible(caller, scheduling_id, record)
            if used:
                used.claim(tx, scheduling_id)
            if not (repeated := record.state in (State.CONFIRMED, State.COMPLETED)):
                steps.require_decided(record)
                steps.require_held(record)
            if request.revision not in (None, record.revision, record.confirmed_revision or None):
                detail = f"`revision` is {request.revision}, but the hold is now at {record.revision}"
                raise Refused(detail, code="hold_changed", revision=record.revision)
            if repeated:
                return Decision(record, agreed=True)
            return open_step(tx, steps.begin_confirming(tx, record, caller.act() if caller.user else None))

        try:
            decision = await self._agreement.agree(scheduling_id, begin)
        except NotFound:
            finished = await self.record(caller, scheduling_id)
            decision = Decision(finished, agreed=finished.state is State.COMPLETED)
        if not decision.agreed:
            raise _not_confirmed(decision)
        return with_pending_warnings(self.view(decision.record))

    async def cancel(
        self,
        caller: Caller,
        scheduling_id: str,
        occurrence: int | None = None,
        reason: str | None = None,
        *,
        revision: int | None = None,
        held: bool = False,
    ) -> None:
        """Cancel a scheduling or an occurrence. If it has ended, this succeeds whatever the `revision`."""
        act = caller.act(reason)

        def begin(tx: Transaction, record: Scheduling | None) -> Decision:
            record = visible(caller, scheduling_id, record)
            if occurrence is not None:
                record = _cancel_occurrence(tx, record, occurrence, act, revision)
            elif can_be_cancelled(record):
                require_unchanged(record, revision)
                if held and record.state is not State.HELD:
                    raise Refused(f"The scheduling is {record.state}, and no longer held", code="not_held")
                record = steps.end(tx, record, State.CANCELLED, act=act)
            return Decision(record, agreed=True)

        try:
            await self._agreement.agree(scheduling_id, begin)
        except NotFound as missing:
            if missing.code != NotFound.code:
                raise
            if isinstance(part := await self._record_or_part(caller, scheduling_id), OwnedBookings):
                await self._ledger.execute(lambda tx: end_part(tx, part.group, occurrence, act))
                await self._report_now()

    async def checkin(
        self, caller: Caller, scheduling_id: str, occurrence: int | None = None
    ) -> SchedulingView:
        """Check in. If no resource requires a check-in, this changes nothing."""

        def command(tx: Transaction, record: Scheduling | None) -> Scheduling:
            record = visible(caller, scheduling_id, record)
            if record.pending and checkins.put_off(record, record.pending, tx.now):
                steps.require_decided(record)  # that change would undo it
            return tx.schedulings.put(record.id, checkins.checked_in(record, occurrence, tx.now))

        try:
            return self.view(await self._agreement.run_when_decided(scheduling_id, command))
        except NotFound:
            # If it has finished, this raises an error that says so.
            checkins.checked_in(await self.record(caller, scheduling_id), occurrence, FOREVER)
            raise

    async def drop_hold(self, caller: Caller, scheduling_id: str) -> None:
        """Cancel it, unless it is confirmed or on its way to that."""

        def begin(tx: Transaction, record: Scheduling | None) -> Decision:
            if not record or not record.current or record.state is not State.HELD:
                raise NotFound(f"There is no hold {scheduling_id}")
            return Decision(steps.end(tx, record, State.CANCELLED, act=caller.act()), agreed=True)

        with contextlib.suppress(NotFound, Unavailable):
            await self._agreement.agree(scheduling_id, begin)


def visible(caller: Caller, scheduling_id: str, record: Scheduling | None) -> Scheduling:
    if not record or not record.current or not caller.sees(record.project):
        raise NotFound(f"There is no scheduling {scheduling_id}")
    return record


def can_be_cancelled(record: Scheduling) -> bool:
    return record.awaits_rebooking or not (record.ended or record.state is State.COMPLETED)


def require_unchanged(record: Scheduling, revision: int | None) -> None:
    if revision not in (None, record.revision):
        detail = f"The scheduling has changed since it was read: its `revision` is {record.revision}"
        raise Refused(f"{detail}, and not {revision}", code="hold_changed", revision=record.revision)


def _cancel_occurrence(
    tx: Transaction, record: Scheduling, occurrence: int, act: Act, revision: int | None
) -> Scheduling:
    steps.require_decided(record)
    require_occurrence(record, occurrence)
    if is_over(record, occurrence, tx.now):
        return record
    require_unchanged(record, revision)
    return steps.end_occurrence(tx, record, occurrence, Cut(at=tx.now, state=State.CANCELLED), act)


def _not_confirmed(decision: Decision) -> Problem:
    objection, ended = decision.objection, decision.record.ended
    if objection and objection.outcome is Outcome.NEVER_FITS and ended:
        return Refused(f"{ended.reason}. The hold has been dropped", code="backend_refused")
    steps.require_held(decision.record)
    if objection and objection.outcome is Outcome.BUSY:
        return Refused(f"{decision.objector} refused: {objection.detail}. Check again within the scheduling")
    who = decision.objector or "An owner"
    cause = "cannot write to its store" if decision.unwritable else "did not answer in time"
    return Unavailable(f"{who} {cause}. The hold stands, so confirm again")


def view_scheduling(peer_id: str, record: Scheduling, now: int, *, summary: bool = False) -> SchedulingView:
    generation, (start, end) = record.generation, record.span()
    usable, preempted = record.state is State.CONFIRMED, record.state is State.PREEMPTED
    last = next((each for each in reversed(record.changes) if each.type in CHANGES), None)
    bookings = [
        record.view(peer_id, each, with_access=usable, now=now)
        for each in ([] if summary else record.bookings())
    ]
    planned = generation.flexible.workflow.steps if generation.flexible and not summary else []
    after = {each.id: each.after for each in planned}
    waits, critical_path = trace(bookings, generation.transfers, after)
    due = record.checkins_due(now)
    next_due = min(due, key=lambda occurrence: due[occurrence].by, default=None)
    dropped = [] if summary else record.dropped()
    size = None if generation.recurring else size_of(generation.bookings)
    selector = resize.Size.of(generation.bookings[0]).selector if size and not summary else ANY_ONE
    return SchedulingView(
        scheduling_id=record.id,
        name=record.name,
        project=record.project,
        user=record.user,
        workflow_id=record.workflow_id,
        metadata=record.metadata,
        state=record.state,
        phase=Phase.ENDED if record.has_ended(now) else Phase.ACTIVE if start <= now else Phase.UPCOMING,
        revision=record.revision,
        start=to_time(start),
        end=to_end(end),
        price=to_text(record.price()),
        priority=generation.priority,
        layout=Layout.FLEXIBLE if generation.flexible else Layout.RIGID,
        transfers=[] if summary else generation.transfers,
        after=after,
        waits=waits,
        critical_path=critical_path,
        when_possible=record.awaits_rebooking if preempted else generation.not_before is not None,
        hold_expires_at=to_time(generation.expires_at) if record.state is State.HELD else None,
        by=last.by if last else None,
        reason=last.reason if last else record.ended.reason if record.ended else None,
        changes=list(record.changes),
        preempted_at=to_end(record.preempted_at()),
        checkin_from=None if next_due is None else to_time(checkins.opens_at(record, next_due)),
        checkin_by=None if next_due is None else to_time(due[next_due].by),
        checked_in_at=None if generation.recurring else _checked_in_at(record, 0),
        occurrences=_occurrences(record, now) if generation.recurring else [],
        resources=list(dict.fromkeys(each.resource for each in generation.bookings)),
        size=size,
        where=write_where(selector.where),
        same=selector.same,
        at_risk=usable and _is_at_risk(record, now),
        evicts=sum(map(len, generation.victims.values())) if record.state is State.HELD else 0,
        bookings=bookings,
        dropped=[view_booking(each.resource, each, step=each.step) for each in dropped],
    )


def size_of(bookings: list[PlannedBooking]) -> Size | None:
    """The size of one occurrence, or None if it has several steps."""
    if not bookings or not resize.is_one_step(bookings):
        return None
    size = resize.Size.of(max(bookings, key=lambda each: each.end))
    return Size(demand=to_numbers(size.demand), nodes=size.selector.nodes, copies=size.selector.copies)


def _is_at_risk(record: Scheduling, now: int) -> bool:
    risky = {n for n, each in record.generation.bindings.items() if each.enforcement is Enforcement.AT_RISK}
    return bool(risky) and any(each.number in risky and now < each.end for each in record.standing())


def with_pending_warnings(view: SchedulingView) -> SchedulingView:
    """Add to the reply to a confirmation or a change what is still open: back ends, and the check-in."""
    pending = (each for each in view.bookings if each.enforcement is Enforcement.PENDING)
    causes = {each.resource: each.enforcement_detail or "it has not answered" for each in pending}
    warnings = [f"The back end of {name} does not hold it yet: {cause}" for name, cause in causes.items()]
    if view.checkin_by:
        which = "each occurrence, the next" if view.occurrences else "it"
        by = spell_time(int(view.checkin_by.timestamp()))
        warnings.append(f"Check in to {which} by {by}, or it is released")
    return structs.replace(view, warnings=view.warnings + warnings) if warnings else view


def _checked_in_at(record: Scheduling, occurrence: int) -> datetime | None:
    return to_end(record.attendance.checked_in.get(occurrence, FOREVER)) if record.attendance else None


def _occurrences(record: Scheduling, now: int) -> list[OccurrenceView]:
    views, due = [], record.checkins_due(now)
    own = grouped(record.generation.bookings, lambda each: each.occurrence)
    for occurrence, (start, end) in spans(record.generation.remaining()).items():
        cut, preempted_at = record.cuts.get(occurrence, record.ended), record.preempted_at(occurrence)
        if record.confirmed_at is not None and end <= (cut.at if cut else now):
            state = State.COMPLETED if preempted_at == FOREVER else State.PREEMPTED
        else:
            state = cut.state if cut else record.state
        views.append(
            OccurrenceView(
                occurrence=occurrence,
                start=to_time(start),
                end=to_time(end),
                state=state,
                size=size_of(own[occurrence]),
                preempted_at=to_end(preempted_at),
                checkin_by=to_time(due[occurrence].by) if occurrence in due else None,
                checked_in_at=_checked_in_at(record, occurrence),
            )
        )
    return views
