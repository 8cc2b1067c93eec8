"""What an owner keeps of a scheduling."""

from collections.abc import Sequence

from scheduler_svc.ledger.records.record import Record, next_milestone
from scheduler_svc.model.booking import Booking, BookingState, BookingView, group_of, view_booking
from scheduler_svc.model.protocol import Eviction
from scheduler_svc.model.time import FOREVER

ASK_AFTER_S = 5  # how long an owner stays prepared before it asks the coordinator


class OwnedBookings(Record, frozen=True, kw_only=True):
    """A scheduling's bookings on this peer. With none, it remains for a while to fence off late messages."""

    coordinator: str
    scheduling_id: str
    project: str = ""  # known only when this peer is the coordinator
    turn: int = 0
    bookings: tuple[Booking, ...] = ()  # of every generation that may yet stand
    ran: tuple[Booking, ...] = ()  # what is left of bookings that ended early
    overran: tuple[
        Booking, ...
    ] = ()  # as they really ran, where `ran` ends earlier to leave a preemptor its buffer
    pinned: tuple[str, ...] = ()
    runners: dict[int, dict[str, str]] = {}  # how to reach them, by the number of their booking
    evictions: tuple[Eviction, ...] = ()
    serial: int = 0
    unreported: bool = False
    prepared_at: int = 0
    announced: int = 0
    keep_until: int = 0

    @property
    def group(self) -> str:
        return group_of(self.coordinator, self.scheduling_id)

    def generation(self, generation: int | None) -> list[Booking]:
        return [booking for booking in self.bookings if booking.generation == generation]

    def having(self, state: BookingState) -> list[Booking]:
        return [booking for booking in self.bookings if booking.state is state]

    def booked(self) -> Sequence[Booking]:
        return self.bookings + self.ran

    def as_it_ran(self) -> list[Booking]:
        """For the history and the accounts."""
        return list({booking.id: booking for booking in (*self.booked(), *self.overran)}.values())

    def due(self) -> int:
        soonest = min(self.next_step(), self.next_call())
        return soonest if soonest < FOREVER else self.retires_at()

    def next_step(self) -> int:
        deadlines = [booking.expires_at for booking in self.bookings if booking.expires_at is not None]
        return min([*deadlines, next_milestone(self.having(BookingState.CONFIRMED), self.announced)])

    def next_call(self) -> int:
        if self.unreported:
            return 0
        return self.prepared_at + ASK_AFTER_S if self.having(BookingState.PREPARED) else FOREVER

    def retires_at(self) -> int:
        if min(self.next_step(), self.next_call()) < FOREVER:
            return FOREVER
        return max([self.keep_until, *(booking.end for booking in self.booked())])

    def view(self, peer_id: str, booking: Booking, access: dict[str, str] | None = None) -> BookingView:
        return view_booking(
            f"{peer_id}/{booking.resource_id}",
            booking,
            id=booking.id,
            scheduling_id=self.scheduling_id,
            coordinator=self.coordinator,
            project=self.project or None,
            state=booking.state,
            priority=booking.priority,
            environments=list(booking.environments),
            access=access or {},
        )


def group_key(booking: Booking) -> str:
    """The key of its `OwnedBookings`. That is its `group`, unless it has ended early."""
    return booking.id.partition("-")[0]
