"""A scheduling as its coordinator stores it."""

from collections.abc import Iterator

from msgspec import field

from scheduler_svc.ledger.records import Record
from scheduler_svc.ledger.records.attendance import Attendance, CheckinDue
from scheduler_svc.ledger.records.milestones import curtailed, next_milestone
from scheduler_svc.model.booking import BookingState, BookingView, booking_id, group_of, view_booking
from scheduler_svc.model.caller import Act
from scheduler_svc.model.check import Span, Transfer
from scheduler_svc.model.codec import Message
from scheduler_svc.model.price import Charge, Choice, Prefer, Price, Statement, to_text
from scheduler_svc.model.protocol import Binding, Cut, Verdict
from scheduler_svc.model.scheduling import Change, State
from scheduler_svc.model.time import FOREVER, later, to_end, to_time
from scheduler_svc.model.workflow import Workflow
from scheduler_svc.planning import pricing
from scheduler_svc.planning.plan import PlannedBooking

RETELL_AFTER_S = 2
LINGER_S = 120  # how long a finished scheduling stays in memory
GIVE_UP_AFTER_S = 7 * 86_400  # an owner is told for this long that a hold has ended. Its drafts lapse anyway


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
        if not self.notices:
            return self.start, self.end
        return self.start, max((each.end for each in self.remaining()), default=self.start)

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


class LeftOut(Message, frozen=True, kw_only=True):
    """The last generation that an owner was asked for, and how its bookings there ended."""

    generation: int
    cut: Cut


class Scheduling(Record, frozen=True, kw_only=True):
    """Users see it once it has a `current` generation. At most one step is undecided at a time."""

    id: str
    project: str
    user: str | None = None
    title: str = ""  # the name that its user gave. Without one, `name` is the workflow's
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
    comparisons: int = 0  # with restored stores. An acknowledgement from before the last one is void
    left_out: dict[str, LeftOut] = {}  # the owners on which a change has left it no booking
    fence_until: int = 0  # the latest expiry of any of its holds, until which owners must refuse late ones
    announced: int = 0  # the starts and ends up to this time have had their events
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
            can_move = self.announced < generation.start or (generation.flexible and not generation.notices)
            return self.is_displaced or (generation.not_before is not None and bool(can_move))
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

    def dropped(self) -> list[PlannedBooking]:
        """The bookings that were lost or cut short when it ended early, as they had been planned."""
        if not self.ended:
            return []
        lost = (each for each in self.generation.bookings if each.occurrence not in self.cuts)
        return [each for each in lost if self.confirmed_at is None or each.end > self.ended.at]

    def has_ended(self, now: int) -> bool:
        return bool(self.ended) or self.state is State.COMPLETED or self.span()[1] <= now

    def charges(self) -> Iterator[tuple[str, Charge]]:
        """What its owners have stated, each with the name of its resource."""
        for stated in self.statements:
            yield from ((f"{stated.owner}/{each.resource_id}", each) for each in stated.statement.charges)

    def price(self) -> Price:
        """By the owners' statements. Where an owner has yet to hear the last decision, by the bookings."""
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
        left_out = self.left_out.get(owner)
        is_cut = self.confirmed_at is not None and (self.ended or self.cuts or self.generation.notices)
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
            last_confirmed=left_out.generation if left_out else self.generation.number if is_cut else None,
            dropped=left_out.cut if left_out else None,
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
