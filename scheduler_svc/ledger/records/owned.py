"""A scheduling as each of its owners stores it."""

from collections.abc import Iterable, Sequence

from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.records import Record
from scheduler_svc.ledger.records.milestones import next_milestone
from scheduler_svc.model.booking import Booking, BookingState, BookingView, group_of, view_booking
from scheduler_svc.model.caller import Act
from scheduler_svc.model.codec import Message
from scheduler_svc.model.price import Charge, Rate, Statement
from scheduler_svc.model.protocol import Binding, Eviction, Line
from scheduler_svc.model.time import FOREVER, to_end
from scheduler_svc.planning import pricing

ASK_AFTER_S = 5  # how long an owner stays prepared before it asks the coordinator


class Terms(Message, frozen=True, kw_only=True):
    """What an owner knows of one generation, beyond its bookings."""

    pinned: tuple[str, ...] = ()  # resources on which the user chose the instance
    flexible: bool = False
    items: int = 0  # as in its `Hold`
    lead_s: int = 0  # how long each occurrence has run on other owners when it starts here
    resized: tuple[int, ...] = ()  # occurrences that were resized while they ran
    notices: dict[int, int] = {}  # when each occurrence that has notice is preempted
    bindings: dict[str, Binding] = {}  # by the name of their reservation


class OwnedBookings(Record, frozen=True, kw_only=True):
    """A scheduling's bookings on this peer. With none, it remains for a while to fence off late messages."""

    coordinator: str
    scheduling_id: str
    project: str = ""  # known only when this peer is the coordinator
    user: str | None = None  # likewise
    turn: int = 0
    bookings: tuple[Booking, ...] = ()  # of every generation that may yet stand
    ran: tuple[Booking, ...] = ()  # what is left of bookings that ended early
    # As they really ran, where `ran` ends earlier to leave a preemptor its buffer.
    overran: tuple[Booking, ...] = ()
    terms: dict[int, Terms] = {}  # by generation, where they differ from `_usual_terms`
    pinned: tuple[str, ...] = ()  # only in records of format 1, where it holds for every generation
    # Committed bookings that its user has given up or changed. They are billed where the others cost less.
    pledged: tuple[Booking, ...] = ()
    # By resource id, as they were first confirmed. None where a step that was free has been displaced.
    rates: dict[str, Rate | None] = {}
    opened: int = 0  # the first generation that was confirmed with a price
    runners: dict[int, dict[str, str]] = {}  # how to reach them, by the number of their booking
    evictions: tuple[Eviction, ...] = ()
    serial: int = 0  # as in its `Report`
    unreported: bool = False  # the coordinator has yet to hear of this `serial`
    prepared_at: int = 0
    announced: int = 0  # as in `Scheduling`
    warned: list[int] = []  # likewise
    moved_because: str | None = None
    moved_by: Act | None = None
    evicted_by: dict[int, Act] = {}  # by occurrence
    keep_until: int = 0  # it does not retire before this, even without bookings

    @property
    def group(self) -> str:
        return group_of(self.coordinator, self.scheduling_id)

    def generation(self, generation: int | None) -> list[Booking]:
        return [booking for booking in self.bookings if booking.generation == generation]

    def terms_of(self, generation: int) -> Terms:
        return self.terms.get(generation) or self._usual_terms()

    def with_terms(self, generation: int, terms: Terms) -> "OwnedBookings":
        """The terms of generations that have gone are dropped."""
        kept = {number: each for number, each in self.terms.items() if self.generation(number)}
        if terms != self.terms_of(generation):
            kept[generation] = terms
        return self if kept == self.terms else structs.replace(self, terms=kept)

    def _usual_terms(self) -> Terms:
        return Terms(pinned=self.pinned)

    def preempted_at(self, booking: Booking) -> int:
        """FOREVER without notice."""
        terms = self.terms.get(booking.generation)
        return terms.notices.get(booking.occurrence, FOREVER) if terms else FOREVER

    def having(self, state: BookingState) -> list[Booking]:
        return [booking for booking in self.bookings if booking.state is state]

    def booked(self) -> Sequence[Booking]:
        return self.bookings + self.ran

    def as_it_ran(self) -> list[Booking]:
        """For the history and the accounts."""
        return list({booking.id: booking for booking in (*self.booked(), *self.overran)}.values())

    def billed(self, instead: Sequence[Booking] | None = None) -> list[Booking]:
        """What is charged for, or would be with other bookings `instead` of those that are confirmed."""
        ran = {booking.id: booking for booking in (*self.ran, *self.overran)}.values()
        bookings = [*ran, *(self.having(BookingState.CONFIRMED) if instead is None else instead)]
        if not self.pledged:
            return bookings
        lots = grouped(bookings, pledge_key)
        for lot, pledged in grouped(self.pledged, pledge_key).items():
            lots[lot] = max(pledged, lots.get(lot, []), key=pricing.total)
        return [booking for each in lots.values() for booking in each]

    def with_pledge(
        self, bookings: Iterable[Booking], instead: Sequence[Booking] | None = None
    ) -> "OwnedBookings":
        """Call it before a user gives up these confirmed bookings, so that committed ones stay billed.

        `instead` is as in `billed`.
        """
        lots = {pledge_key(each) for each in bookings if pricing.is_committed(each)}
        if not lots:
            return self
        kept = (each for each in self.pledged if pledge_key(each) not in lots)
        return structs.replace(
            self, pledged=(*kept, *(each for each in self.billed(instead) if pledge_key(each) in lots))
        )

    def without_pledge(self, bookings: Iterable[Booking]) -> "OwnedBookings":
        """For bookings that their owner ends, or that are paid for by others."""
        lots = set(map(pledge_key, bookings)) if self.pledged else set()
        return (
            structs.replace(self, pledged=tuple(b for b in self.pledged if pledge_key(b) not in lots))
            if lots
            else self
        )

    def without_met_pledges(self) -> "OwnedBookings":
        """Drops each pledge that the confirmed bookings cost as much as, so that the bill follows those."""
        lots = grouped(self.having(BookingState.CONFIRMED), pledge_key)
        pledges = grouped(self.pledged, pledge_key).items()
        met = (own[0] for lot, own in pledges if pricing.total(own) <= pricing.total(lots.get(lot, ())))
        return self.without_pledge(met)

    def statement(self) -> Statement | None:
        if not self.opened:
            return None
        billed = self.billed()
        alike = grouped(billed, lambda b: (b.resource_id, b.start, b.end, b.rate, *b.demand.items())).values()
        charges = [
            Charge(
                resource_id=b.resource_id,
                start=b.start,
                end=b.end,
                demand=b.demand,
                rate=b.rate,
                count=len(each),
            )
            for each in alike
            if (b := each[0]).rate
        ]
        standing = self.having(BookingState.CONFIRMED)
        last = max([self.opened, *(each.generation for each in (*billed, *standing))])
        until = max((each.end for each in standing if each.rate), default=0)
        return Statement(first=self.opened, last=last, charges=charges, booked_until=until)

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
            needed_at=to_end(self.preempted_at(booking)),
            environments=list(booking.environments),
            access=access or {},
        )


def pledge_key(booking: Booking | Line) -> tuple[str, int]:
    """Bookings are pledged by resource and occurrence."""
    return booking.resource_id, booking.occurrence


def group_key(booking: Booking) -> str:
    """The key of its `OwnedBookings`. That is its `group`, unless it has ended early."""
    return booking.id.partition("-")[0]
