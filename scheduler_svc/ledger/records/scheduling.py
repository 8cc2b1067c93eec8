"""A scheduling as it is stored: by its coordinator, and by each of its owners."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import TypeVar

from msgspec import field, structs

from scheduler_svc.ledger.records import Record
from scheduler_svc.ledger.records.attendance import Attendance, CheckinDue
from scheduler_svc.model.booking import Booking, BookingState, BookingView, booking_id, group_of, view_booking
from scheduler_svc.model.caller import Act
from scheduler_svc.model.check import Span, Transfer
from scheduler_svc.model.codec import Message
from scheduler_svc.model.events import EventType
from scheduler_svc.model.price import Buying, Charge, Choice, Prefer, Price, Rate, Statement, to_text
from scheduler_svc.model.protocol import Binding, Cut, Eviction, Line, Verdict
from scheduler_svc.model.scheduling import Change, State
from scheduler_svc.model.time import FOREVER, later, to_end, to_time
from scheduler_svc.model.workflow import Workflow
from scheduler_svc.planning import pricing
from scheduler_svc.planning.instance import grouped
from scheduler_svc.planning.plan import PlannedBooking

ASK_AFTER_S = 5  # how long an owner stays prepared before it asks the coordinator
ENDING_NOTICE_S = 300
RETELL_AFTER_S = 2
LINGER_S = 120  # how long a finished scheduling stays in memory
GIVE_UP_AFTER_S = 7 * 86_400  # on telling an owner of a hold that has ended, whose drafts lapse anyway

B = TypeVar("B", Booking, PlannedBooking)


class Flexible(Message, frozen=True, kw_only=True):
    """What is needed to plan a flexible scheduling again."""

    workflow: Workflow
    max_wait_s: int = FOREVER
    prefer: Prefer = Prefer.SOONEST
    selected: dict[str, str | int | list[str]] = {}
    choices: dict[str, Choice] = {}
    moved_to: int = 0  # by its user: no step is planned again to start before this

    @property
    def items(self) -> int:
        return len(self.workflow.steps) + len(self.workflow.storage)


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
    finish_by: int = FOREVER  # after a preemption, it is booked again only to end by then
    recurring: bool = False
    flexible: Flexible | None = None
    displaced: dict[int, str] = {}  # its bookings that an owner has taken, by number, and what for
    cause: str | None = None  # why it was planned again, or could not be
    transfers: list[Transfer] = []
    changing: bool = False  # it was made by a change, and not by a check
    choices: dict[str, Choice] = {}  # of tariffs, by resource
    max_price: Price | None = None
    since: int = 0  # for a change while it runs: what lies before this is past
    access: dict[str, dict[str, str]] = {}  # by resource, and by RESOURCE/INSTANCE where that differs
    runners: dict[int, dict[str, str]] = {}  # more access, by booking number
    bindings: dict[int, Binding] = {}  # by booking number
    serials: dict[str, int] = {}  # of the last report from each owner
    # When each occurrence that has notice is preempted. `bookings` stay whole, to be booked again.
    notices: dict[int, int] = {}
    changed_occurrence: int | None = None  # the only one in which it differs from the generation before
    resized: bool = False  # from the generation before

    @property
    def extra_s(self) -> int:
        """The time that an owner may take beyond the usual, for so many bookings."""
        return len(self.bookings) // 1000

    @property
    def length(self) -> int:
        return later(self.end, -self.start)

    @property
    def displaced_from(self) -> int:
        """When the first of the displaced bookings was due."""
        return min(each.start for each in self.bookings if each.number in self.displaced)

    def remaining(self) -> list[PlannedBooking]:
        """The bookings that have not been displaced, as far as the notices let them run."""
        kept = (
            [each for each in self.bookings if each.number not in self.displaced]
            if self.displaced
            else self.bookings
        )
        return curtailed(kept, self.notices) if self.notices else kept

    def span(self) -> tuple[int, int]:
        return self.start, max(
            (b.end for b in self.remaining()), default=self.start
        ) if self.notices else self.end

    def access_to(self, booking: PlannedBooking) -> dict[str, str]:
        usual = self.access.get(booking.resource, {})
        own = self.access.get(f"{booking.resource}/{booking.instance}", usual)
        binding = self.bindings.get(booking.number)
        return own | (binding.access if binding else {}) | self.runners.get(booking.number, {})

    def owners(self) -> list[str]:
        return sorted({booking.owner for booking in self.bookings})


class Stated(Message, frozen=True, kw_only=True):
    """An owner's statement, and the turn and the serial of the report that it came in."""

    owner: str
    version: tuple[int, int]
    statement: Statement


class Scheduling(Record, frozen=True, kw_only=True):
    """Users see it once it has a `current` generation. At most one step is undecided at a time."""

    id: str
    project: str
    user: str | None = None
    title: str = ""
    metadata: dict[str, str] = {}
    workflow_id: str | None = None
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
    warned: list[int] = []  # the numbers of bookings that were announced as at risk, and not yet as enforced
    foretold: tuple[int, ...] = ()  # the starts that have had the notice `starting`
    attendance: Attendance | None = None  # if a resource asks for a check-in
    updated_at: int = 0
    statements: tuple[Stated, ...] = ()
    acting: Act | None = None  # who is behind the undecided step
    noticed: dict[int, Act] = {}  # who is behind each occurrence's notice of a preemption
    changes: tuple[Change, ...] = ()

    @property
    def name(self) -> str:
        return self.title or self.generation.name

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

    @property
    def is_waiter(self) -> bool:
        """Whether it is `when_possible`, and may yet move up or be booked again."""
        if self.state is State.CONFIRMED:
            generation = self.generation
            has_more = self.announced < generation.start or (generation.flexible and not generation.notices)
            return self.is_displaced or (generation.not_before is not None and bool(has_more))
        return self.awaits_rebooking

    @property
    def is_displaced(self) -> bool:
        """Whether steps that an owner has taken have yet to be planned again."""
        return (
            self.state is State.CONFIRMED and bool(self.generation.displaced) and not self.generation.notices
        )

    def standing(self) -> list[PlannedBooking]:
        """The bookings that have not been ended early."""
        if self.current is None or self.ended:
            return []
        return [booking for booking in self.current.remaining() if booking.occurrence not in self.cuts]

    def bookings(self) -> list[PlannedBooking]:
        """The bookings that stand, and what ran of the others."""
        if self.current is None or (self.ended and self.confirmed_at is None):
            return []
        found = []
        for booking in self.current.remaining():
            cut = self.cuts.get(booking.occurrence, self.ended)
            if not cut or booking.end <= cut.at:
                found.append(booking)
            elif booking.start < cut.at:
                found.append(pricing.cut(booking, cut.at, by_owner=cut.state is State.PREEMPTED))
        return found

    def charges(self) -> Iterator[tuple[str, Charge]]:
        """What its owners have stated, each with the name of its resource."""
        for stated in self.statements:
            yield from ((f"{stated.owner}/{each.resource_id}", each) for each in stated.statement.charges)

    def price(self) -> Price:
        """By the owners' statements, but for owners that have yet to hear the last decision."""
        if not self.statements:
            return pricing.price_of(self.bookings())
        stated = {each.owner for each in self.statements}.difference(self.untold)
        charges = [charge for name, charge in self.charges() if name.partition("/")[0] in stated]
        return pricing.price_of([*charges, *(each for each in self.bookings() if each.owner not in stated)])

    def span(self) -> tuple[int, int]:
        """Its start and end. One that was ended while it ran ends there."""
        start, end = self.generation.span()
        if self.ended and self.confirmed_at is not None and start <= self.ended.at:
            return start, min(end, self.ended.at)
        return start, end

    def preempted_at(self, occurrence: int | None = None) -> int:
        """When its notice runs out, or that of an occurrence. FOREVER with none, or if it ended sooner."""
        if occurrence is None and self.generation.recurring:
            return FOREVER
        at = self.generation.notices.get(occurrence or 0, FOREVER)
        cut = self.cuts.get(occurrence or 0, self.ended)
        return FOREVER if cut and cut.at < at else at

    def checkins_due(self, now: int = 0) -> dict[int, CheckinDue]:
        if not self.attendance or self.state is not State.CONFIRMED:
            return {}
        standing = (each for each in self.standing() if each.end > self.announced)
        return self.attendance.due(standing, self.generation.bindings, now)

    def held_span(self) -> Span | None:
        if self.state is not State.HELD:
            return None
        return Span(start=to_time(self.generation.start), end=to_end(self.generation.end))

    def view(
        self, peer_id: str, booking: PlannedBooking, *, with_access: bool = False, now: int = FOREVER
    ) -> BookingView:
        """Given `now`, it is for its user: it has its price and, if it can be used, its enforcement."""
        generation = self.generation
        binding = generation.bindings.get(booking.number) if with_access and now < booking.end else None
        return view_booking(
            booking.resource,
            booking,
            id=booking_id(group_of(peer_id, self.id), generation.number, booking.number),
            state=BookingState.DRAFT if self.confirmed_at is None else BookingState.CONFIRMED,
            step=booking.step,
            occurrence=booking.occurrence if generation.recurring else None,
            environments=list(booking.environments),
            access=generation.access_to(booking) if with_access else {},
            price=to_text(pricing.price_of([booking])) if booking.rate and now < FOREVER else {},
            enforcement=binding and binding.enforcement,
            enforcement_detail=binding and binding.detail,
        )

    def verdict(self, owner: str) -> Verdict:
        ends = [booking.end for booking in self.standing() if booking.owner == owner]
        return Verdict(
            scheduling_id=self.id,
            turn=self.decided,
            keep=self.generation.number if ends else None,
            confirmed=self.confirmed_at is not None,
            expires_at=self.generation.expires_at if ends else 0,
            end=max(ends, default=0),
            since=self.generation.since if ends else None,
            ended=self.ended,
            cuts=self.cuts,
            notices=self.current.notices if self.current else {},
            last_confirmed=self.generation.number
            if self.confirmed_at and (self.ended or self.cuts)
            else None,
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
            standing = self.generation.bookings if self.is_displaced else self.standing()
            over = max((booking.end for booking in standing), default=0)
            checkins = (each.next_step() for each in self.checkins_due().values())
            return min(next_milestone(standing, self.announced), over, *checkins)
        return FOREVER

    def next_call(self) -> int:
        return self.updated_at + RETELL_AFTER_S if self.untold else FOREVER

    def retires_at(self) -> int:
        live = self.current and self.state in (State.HELD, State.CONFIRMING, State.CONFIRMED)
        owed = self.untold and self.confirmed_at is not None  # nothing else would free those bookings
        if live or owed or self.deadline is not None:
            return FOREVER
        if self.awaits_rebooking:
            return max(self.generation.finish_by, self.updated_at + LINGER_S)
        return self.updated_at + (GIVE_UP_AFTER_S if self.untold else LINGER_S)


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
    rates: dict[str, Rate] = {}  # by resource id, as they were first confirmed
    opened: int = 0  # the first generation that was confirmed with a price
    runners: dict[int, dict[str, str]] = {}  # how to reach them, by the number of their booking
    evictions: tuple[Eviction, ...] = ()
    serial: int = 0
    unreported: bool = False
    prepared_at: int = 0
    announced: int = 0
    warned: list[int] = []  # as in `Scheduling`
    moved_because: str | None = None
    moved_by: Act | None = None
    evicted_by: dict[int, Act] = {}  # by occurrence
    keep_until: int = 0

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
        lots = grouped(bookings, _lot)
        for lot, pledged in grouped(self.pledged, _lot).items():
            lots[lot] = max(
                pledged, lots.get(lot, []), key=lambda each: sum(map(pricing.charged_until, each))
            )
        return [booking for each in lots.values() for booking in each]

    def with_pledge(
        self, bookings: Iterable[Booking], instead: Sequence[Booking] | None = None
    ) -> "OwnedBookings":
        """Before these confirmed bookings go at their user's wish. `instead` is as in `billed`."""
        lots = {_lot(each) for each in bookings if each.rate and each.rate.buying is Buying.COMMITTED}
        if not lots:
            return self
        kept = (each for each in self.pledged if _lot(each) not in lots)
        return structs.replace(
            self, pledged=(*kept, *(each for each in self.billed(instead) if _lot(each) in lots))
        )

    def without_pledge(self, bookings: Iterable[Booking]) -> "OwnedBookings":
        """For bookings that their owner ends."""
        lots = set(map(_lot, bookings)) if self.pledged else set()
        return (
            structs.replace(self, pledged=tuple(b for b in self.pledged if _lot(b) not in lots))
            if lots
            else self
        )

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


def _lot(booking: Booking) -> tuple[str, int]:
    return booking.resource_id, booking.occurrence


def group_key(booking: Booking) -> str:
    """The key of its `OwnedBookings`. That is its `group`, unless it has ended early."""
    return booking.id.partition("-")[0]


Milestone = tuple[int, EventType, int]  # when, what, and of which occurrence
Timed = Booking | PlannedBooking | Line


def spans(bookings: Iterable[Timed]) -> dict[int, tuple[int, int]]:
    """The start and end of each occurrence."""
    found: dict[int, tuple[int, int]] = {}
    for booking in bookings:
        start, end = found.get(booking.occurrence, (FOREVER, 0))
        found[booking.occurrence] = min(start, booking.start), max(end, booking.end)
    return found


def curtailed(bookings: Iterable[B], notices: Mapping[int, int]) -> list[B]:
    """What is left of them, if these occurrences end at these times."""
    ends = ((booking, notices.get(booking.occurrence, FOREVER)) for booking in bookings)
    return [pricing.cut(booking, end, by_owner=True) for booking, end in ends if booking.start < end]


def milestones(bookings: Iterable[Timed], after: int) -> list[Milestone]:
    found: list[Milestone] = []
    for occurrence, (start, end) in spans(bookings).items():
        found.append((start, EventType.STARTED, occurrence))
        if end < FOREVER:
            # After the start, as a change announces anew only what lies after that.
            found.append((max(start + 1, end - ENDING_NOTICE_S), EventType.ENDING, occurrence))
            found.append((end, EventType.COMPLETED, occurrence))
    return sorted([each for each in found if each[0] > after], key=itemgetter(0))


def next_milestone(bookings: Iterable[Timed], after: int) -> int:
    coming = milestones(bookings, after)
    return coming[0][0] if coming else FOREVER


def announced_after_change(announced: int, before: Iterable[Timed], after: Iterable[Timed]) -> int:
    """A start that was announced is not announced again, but a new end will be."""
    old, new = spans(before), spans(after)
    if old == new or len(old) > 1:  # the other occurrences of a series must not be announced again
        return announced
    old_start, new_start = (min((start for start, _ in each.values()), default=-1) for each in (old, new))
    return old_start if new_start == old_start <= announced else 0
