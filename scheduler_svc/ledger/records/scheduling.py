"""What a coordinator keeps of a scheduling."""

from msgspec import field, structs

from scheduler_svc.ledger.records.record import Record, next_milestone
from scheduler_svc.model.booking import BookingState, BookingView, booking_id, group_of, view_booking
from scheduler_svc.model.check import Span
from scheduler_svc.model.codec import Message
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.protocol import Cut, Verdict
from scheduler_svc.model.scheduling import State
from scheduler_svc.model.time import FOREVER, later, to_end, to_time
from scheduler_svc.planning.plan import PlannedBooking

RETELL_AFTER_S = 2
LINGER_S = 120  # how long a finished scheduling stays in memory
GIVE_UP_AFTER_S = 7 * 86_400  # on telling an owner of a hold that has ended, whose drafts lapse anyway


class Generation(Message, frozen=True, kw_only=True):
    """One version of a scheduling's bookings, and the terms on which they were asked for."""

    number: int = field(default=0, name="generation")  # the turn that began it
    name: str = ""
    start: int
    end: int
    expires_at: int
    bookings: list[PlannedBooking]
    priority: int = 0
    victims: dict[str, list[str]] = {}  # by owner
    pinned: list[str] = []  # resources on which the user chose the instance
    not_before: int | None = None  # set for `when_possible`
    recurring: bool = False
    since: int = 0  # for a change while it runs: what lies before this is past
    access: dict[str, dict[str, str]] = {}  # by resource, and by RESOURCE/INSTANCE where that differs
    runners: dict[int, dict[str, str]] = {}  # more access, by booking number
    serials: dict[str, int] = {}  # of the last report from each owner

    @property
    def extra_s(self) -> int:
        """The time that an owner may take beyond the usual, for so many bookings."""
        return len(self.bookings) // 1000

    @property
    def length(self) -> int:
        return later(self.end, -self.start)

    def access_to(self, booking: PlannedBooking) -> dict[str, str]:
        usual = self.access.get(booking.resource, {})
        own = self.access.get(f"{booking.resource}/{booking.instance}", usual)
        return own | self.runners.get(booking.number, {})

    def owners(self) -> list[str]:
        return sorted({peer_of(booking.resource) for booking in self.bookings})


class Scheduling(Record, frozen=True, kw_only=True):
    """Users see it once it has a `current` generation. At most one step is undecided at a time."""

    id: str
    project: str
    state: State = State.HELD
    revision: int = 0
    turn: int = 0
    decided: int = 0  # the turn of the last decision
    deadline: int | None = None  # of the undecided step: holding `pending`, or confirming
    current: Generation | None = None
    pending: Generation | None = None
    confirmed_at: int | None = None
    confirmed_revision: int = 0
    ended: Cut | None = None
    cuts: dict[int, Cut] = {}  # by occurrence
    untold: list[str] = []  # owners that have not acknowledged the last decision
    fence_until: int = 0
    announced: int = 0
    updated_at: int = 0

    @property
    def generation(self) -> Generation:
        assert self.current is not None
        return self.current

    @property
    def is_hold(self) -> bool:
        return self.state in (State.HELD, State.CONFIRMING) and bool(self.current or self.pending)

    @property
    def awaits_rebooking(self) -> bool:
        waits = self.current is not None and self.current.not_before is not None
        return waits and self.state is State.PREEMPTED and self.confirmed_at is not None

    def standing(self) -> list[PlannedBooking]:
        """The bookings that have not been ended early."""
        if self.current is None or self.ended:
            return []
        return [booking for booking in self.current.bookings if booking.occurrence not in self.cuts]

    def bookings(self) -> list[PlannedBooking]:
        """The bookings that stand, and what ran of the others."""
        if self.current is None or (self.ended and self.confirmed_at is None):
            return []
        found = []
        for booking in self.current.bookings:
            cut = self.cuts.get(booking.occurrence, self.ended)
            if not cut or booking.end <= cut.at:
                found.append(booking)
            elif booking.start < cut.at:
                found.append(structs.replace(booking, end=cut.at))
        return found

    def span(self) -> tuple[int, int]:
        """Its start and end. One that was ended while it ran ends there."""
        start, end = self.generation.start, self.generation.end
        if self.ended and self.confirmed_at is not None and start <= self.ended.at:
            return start, min(end, self.ended.at)
        return start, end

    def held_span(self) -> Span | None:
        if self.state is not State.HELD:
            return None
        return Span(start=to_time(self.generation.start), end=to_end(self.generation.end))

    def view(self, peer_id: str, booking: PlannedBooking, *, with_access: bool = False) -> BookingView:
        generation = self.generation
        return view_booking(
            booking.resource,
            booking,
            id=booking_id(group_of(peer_id, self.id), generation.number, booking.number),
            state=BookingState.DRAFT if self.confirmed_at is None else BookingState.CONFIRMED,
            step=booking.step,
            occurrence=booking.occurrence if generation.recurring else None,
            environments=list(booking.environments),
            access=generation.access_to(booking) if with_access else {},
        )

    def verdict(self, owner: str) -> Verdict:
        ends = [booking.end for booking in self.standing() if peer_of(booking.resource) == owner]
        return Verdict(
            scheduling_id=self.id,
            turn=self.decided,
            keep=self.generation.number if ends else None,
            confirmed=self.confirmed_at is not None,
            expires_at=self.generation.expires_at if ends else 0,
            end=max(ends, default=0),
            ended=self.ended,
            cuts=self.cuts,
            fence_until=self.fence_until,
        )

    def due(self) -> int:
        return min(self.next_step(), self.next_call(), self.retires_at())

    def next_step(self) -> int:
        if self.deadline is not None:
            return self.deadline
        if self.current and self.state is State.HELD:
            return self.current.expires_at
        if self.state is State.CONFIRMED:
            standing = self.standing()
            over = max((booking.end for booking in standing), default=0)
            return min(next_milestone(standing, self.announced), over)
        return FOREVER

    def next_call(self) -> int:
        return self.updated_at + RETELL_AFTER_S if self.untold else FOREVER

    def retires_at(self) -> int:
        live = self.current and self.state in (State.HELD, State.CONFIRMING, State.CONFIRMED)
        owed = self.untold and self.confirmed_at is not None  # nothing else would free those bookings
        if live or owed or self.deadline is not None or self.awaits_rebooking:
            return FOREVER
        return self.updated_at + (GIVE_UP_AFTER_S if self.untold else LINGER_S)
