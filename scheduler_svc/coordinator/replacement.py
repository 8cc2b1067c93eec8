"""The hold that a change asks for: its bookings replace those of a scheduling, or of some occurrences."""

from collections.abc import Callable
from datetime import timedelta
from itertools import count

from msgspec import structs

from scheduler_svc.coordinator import occurrences, replanning
from scheduler_svc.coordinator.hold import HoldRequest
from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.check import Status, Transfer
from scheduler_svc.model.errors import Invalid, Unavailable
from scheduler_svc.model.scheduling import State
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning import resize
from scheduler_svc.planning.explain import Fit
from scheduler_svc.planning.find import FitResult, find
from scheduler_svc.planning.plan import PlannedBooking
from scheduler_svc.planning.query import Query, Snapshot
from scheduler_svc.planning.quotes import choice_for
from scheduler_svc.settings import Settings

ARRIVAL_S = 300  # the time for a change to reach its owners, with room for clocks that differ


class Overtaken(Unavailable):
    """The scheduling has changed or started since its new bookings were planned."""


class Replacement(HoldRequest, frozen=True, kw_only=True):
    planned_on: Scheduling
    occurrence: int | None = None  # in a series, the first occurrence that changes
    together: dict[int, Query] = {}  # if several occurrences change, the query for each
    resizes: bool = False
    cause: str | None = None  # why it changes, if the service began the change by itself

    @property
    def searches(self) -> int:
        return len(self.together) or 1

    @property
    def changed_occurrences(self) -> list[int]:
        return list(self.together) or ([] if self.occurrence is None else [self.occurrence])

    def find(self, snapshot: Snapshot, abandoned: Callable[[], bool] = bool) -> FitResult:
        """Place the occurrences one by one. Each search counts those before it, so quotas see the total."""
        if not self.together:
            return super().find(snapshot, abandoned)
        old = self.planned_on.generation.bookings
        known = {(each.occurrence, each.number) for each in old}
        unused = count(max(each.number for each in old) + 1)
        kept = [each for each in self.planned_on.standing() if each.occurrence not in self.together]
        placed: list[PlannedBooking] = []
        for occurrence, query in self.together.items():
            query = structs.replace(query, siblings=kept + placed, refusals=self.query.refusals)
            if (found := find(snapshot, query, abandoned)).fit.status is not Status.AVAILABLE:
                warnings = [f"Occurrence {occurrence} cannot change", *found.reply.warnings]
                return FitResult(found.fit, structs.replace(found.reply, warnings=warnings))
            placed += [
                each if (occurrence, each.number) in known else structs.replace(each, number=next(unused))
                for each in found.fit.bookings
            ]
        return FitResult(structs.replace(found.fit, start=self.query.start, bookings=placed), found.reply)

    def scheduling(self, tx: Transaction, record: Scheduling | None, settings: Settings) -> Scheduling:
        if not record or (record.revision, record.state) != (self.planned_on.revision, self.planned_on.state):
            raise Overtaken("The scheduling has changed")
        if runs(occurrences.alone(record, self.occurrence), tx.now) != self.query.running:
            raise Overtaken("The scheduling has started")
        if self.query.flexible and replanning.has_started_since(record, self.query, tx.now):
            raise Overtaken("A step has started")
        if self.occurrence is not None and not self.query.running and self.query.start <= record.announced:
            raise Overtaken("The series has been announced past the new start")
        return record

    def generation(self, record: Scheduling, fit: Fit, now: int, settings: Settings) -> Generation:
        return self.replacing(record, fit, now)

    def replacing(self, record: Scheduling, fit: Fit, now: int) -> Generation:
        old = occurrences.alone(record, self.occurrence).generation
        if self.resizes and self.query.running:
            bookings = resize.spliced(old.bookings, fit.bookings, self.query.now)
            fit = structs.replace(fit, start=old.start, bookings=bookings)
        new = self._successor(record, old, fit, now)
        if self.occurrence is not None:
            new = occurrences.put_back(record.generation, new, self.changed_occurrences, self.query.now)
        if (total := len(new.bookings)) > limits.BOOKINGS:
            raise Invalid(f"The change would make {total} bookings, and the limit is {limits.BOOKINGS}")
        return new

    def _successor(self, record: Scheduling, old: Generation, fit: Fit, now: int) -> Generation:
        """The generation that replaces `old`. If the user chose its start, it no longer moves up."""
        flexible, chosen = old.flexible, not self.query.when_possible and fit.start != old.start
        if flexible and not self.query.when_possible:  # if it runs, it keeps its start though its steps move
            flexible, chosen = structs.replace(flexible, moved_to=self.query.start), True
        return Generation(
            name=old.name,
            resized=self.resizes,
            changing=True,
            flexible=flexible,
            transfers=fit.transfers if old.flexible else _shifted(old.transfers, fit.start - old.start),
            cause=self.cause and replanning.outcome(self.cause, old.end, fit.end),
            choices=old.choices | {b.resource: choice_for(self.query, b.resource) for b in fit.bookings}
            if self.query.choices
            else old.choices,
            max_price=self.query.max_price,
            start=fit.start,
            end=max(booking.end for booking in fit.bookings),
            expires_at=old.expires_at if record.confirmed_at is None else now + ARRIVAL_S,
            bookings=fit.bookings,
            priority=old.priority,
            pinned=fit.pinned if old.flexible else old.pinned,
            not_before=None if chosen else old.not_before,
            finish_by=old.finish_by if fit.end <= old.finish_by else FOREVER,
            since=self.query.now if self.query.running else 0,
        )


def runs(record: Scheduling, now: int) -> bool:
    return record.state is State.CONFIRMED and record.generation.start <= now


def _shifted(transfers: list[Transfer], by_s: int) -> list[Transfer]:
    by = timedelta(seconds=by_s)
    return [structs.replace(each, start=each.start + by, end=each.end + by) for each in transfers]
