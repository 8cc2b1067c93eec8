"""What a check found, and how it is told."""

from itertools import islice

from msgspec import Struct

from scheduler_svc.coordinator.checking.question import Question
from scheduler_svc.ledger.records.scheduling import PlannedBooking
from scheduler_svc.model.booking import Booking, BookingView
from scheduler_svc.model.check import CheckResult, Conflict, Occurrence, Status
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.quantities import to_number, to_numbers
from scheduler_svc.model.time import FOREVER, LAST_YEAR, LATEST, later, to_end, to_time
from scheduler_svc.planning.assessment import Shortages
from scheduler_svc.planning.fit import FreeCapacity, Shortage
from scheduler_svc.planning.plan import Plan

MOST_CONFLICTS = 1_000


class Finding(Struct, frozen=True, kw_only=True):
    status: Status
    start: int
    end: int
    bookings: list[PlannedBooking] = []  # when it fits; the instance is empty on an unknown peer
    pinned: list[str] = []  # resources on which the user chose the instance
    victims: dict[str, list[Booking]] = {}  # by resource
    shortages: Shortages = {}
    warnings: list[str] = []
    next_slot: int = FOREVER
    earliest_start: int = FOREVER
    longest_fit_s: int | None = None
    occurrences: list[Occurrence] = []

    def __post_init__(self) -> None:
        if LATEST < self.end < FOREVER:
            raise Invalid(f"With this `start` and `duration_s`, it would end after the year {LAST_YEAR}")

    def result(self, question: Question, available: bool) -> CheckResult:
        return CheckResult(
            available=available,
            status=self.status,
            start=to_time(self.start),
            end=to_end(self.end),
            next_slot=to_end(self.next_slot),
            earliest_start=to_end(self.earliest_start),
            longest_fit_s=self.longest_fit_s,
            conflicts=self.conflicts(),
            warnings=self.warnings,
            preemptible=question.preemption,
            victims=[_victim(name, each) for name, victims in self.victims.items() for each in victims],
            bookings=[self._booking(booking) for booking in self.bookings] if available else [],
            occurrences=self.occurrences,
        )

    def without_answer_from(self, peer: str) -> "Finding":
        resources = dict.fromkeys(each.resource for each in self.bookings if peer_of(each.resource) == peer)
        warnings = [f"{resource} is unknown: the peer {peer} did not answer" for resource in resources]
        return Finding(status=Status.UNKNOWN, start=self.start, end=self.end, warnings=warnings)

    def conflicts(self) -> list[Conflict]:
        found = (
            _conflict(resource, instance, shortage)
            for resource, by_instance in self.shortages.items()
            for instance, shortages in by_instance.items()
            for shortage in shortages
        )
        return list(islice(found, MOST_CONFLICTS))

    def _booking(self, booking: PlannedBooking) -> BookingView:
        return BookingView(
            resource=booking.resource,
            instance=booking.instance or None,
            step=booking.step,
            occurrence=booking.occurrence if self.occurrences else None,
            start=to_time(booking.start),
            end=to_end(booking.end),
            demand=to_numbers(booking.demand),
        )


def placed(
    plan: Plan, rooms: dict[str, FreeCapacity], start: int, occurrence: int = 0
) -> list[PlannedBooking]:
    parts = [part for parts in plan.parts.values() for part in parts]
    return [
        PlannedBooking(
            number=number if part.number is None else part.number,
            resource=part.resource,
            instance=room.instance if room else "",
            start=start + part.start,
            end=later(part.end, start),
            demand=part.demand or (room.capacity if room else {}),
            step=part.step,
            occurrence=occurrence,
            whole=not part.demand,
            environments=part.environments,
        )
        for number, part in enumerate(parts, start=occurrence * len(parts))
        for room in [rooms.get(part.resource)]
    ]


def _conflict(resource: str, instance: str, shortage: Shortage) -> Conflict:
    return Conflict(
        resource=resource,
        instance=instance,
        dimension=shortage.dimension,
        needed=to_number(shortage.dimension, shortage.needed),
        free=to_number(shortage.dimension, shortage.free),
        start=to_time(shortage.start),
        end=to_end(shortage.end),
        cause=shortage.cause,
    )


def _victim(resource: str, booking: Booking) -> BookingView:
    return BookingView(
        id=booking.id,
        resource=resource,
        instance=booking.instance,
        start=to_time(booking.start),
        end=to_end(booking.end),
        demand=to_numbers(booking.demand),
        priority=booking.priority,
    )
