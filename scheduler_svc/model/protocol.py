"""What peers say to each other. Times are seconds since 1970, and amounts are millicores, bytes and counts.

Every message about a scheduling carries a *turn*, which rises with each step that its coordinator logs.
A generation is named by the turn that began it. Owners ignore turns that they have passed, so late and
repeated messages do nothing.
"""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.backend import Enforcement
from scheduler_svc.model.codec import Message
from scheduler_svc.model.feed import Count, FeedInstance, PlannerUpdate, Position
from scheduler_svc.model.names import Id, Label, Priority, Text
from scheduler_svc.model.price import Choice, Rate, Statement
from scheduler_svc.model.quantities import Dimension
from scheduler_svc.model.quota import Period, QuotaSubject
from scheduler_svc.model.resource import Access, CheckinSeconds
from scheduler_svc.model.scheduling import State
from scheduler_svc.model.selector import Selector
from scheduler_svc.model.time import FOREVER, LATEST

Instant = Annotated[int, Meta(ge=0, le=LATEST)]
End = Annotated[int, Meta(ge=0, le=FOREVER, description="2^60 is an open end")]
Amount = Annotated[int, Meta(ge=0, le=limits.AMOUNT)]


class Line(Message, frozen=True, kw_only=True, gc=False):
    """One booking to be held. It keeps its `number` from one generation to the next."""

    number: Count
    resource_id: Id
    instance: Id
    start: Instant
    end: End
    demand: Annotated[dict[Dimension, Amount], Meta(min_length=1, max_length=limits.DIMENSIONS)]
    occurrence: Count = 0
    environments: Annotated[tuple[Id, ...], Meta(max_length=limits.RESOURCES)] = ()
    selector: Selector | None = None  # which the owner keeps to if it moves the booking
    rate: Rate | None = None  # as quoted. The owner decides


class Signed(Message, frozen=True, kw_only=True):
    """A call or a reply that says from which store, and from where in its log, it comes."""

    sender: Position | None = None


class Hello(Signed, frozen=True, kw_only=True):
    """Ask what a partner remembers of the sender."""


class Greeting(Signed, frozen=True, kw_only=True):
    """How far the asking peer's log is `known` to have come."""

    known: Annotated[list[Position], Meta(max_length=2)] = []
    caught_up: bool = False  # all schedulings have been compared with the asker in its present epoch


class Cut(Message, frozen=True, kw_only=True):
    """An early end. Owners are told it, so `reason` never has a person's words."""

    at: Instant
    state: State
    reason: Text | None = None


class Verdict(Signed, frozen=True, kw_only=True):
    """A logged decision: of all the generations up to `turn`, only `keep` stands.

    It stands as confirmed, or as a draft until `expires_at`. Each verdict is complete, so only the latest
    needs to arrive.
    """

    scheduling_id: Id
    turn: Count
    keep: Count | None = None
    confirmed: bool = False
    expires_at: Instant = 0
    end: End = 0  # of the last booking of `keep` on this owner
    since: Instant | None = None  # as in the `Hold` of `keep`
    ended: Cut | None = None  # how the whole scheduling ended, if early
    cuts: dict[Count, Cut] = {}  # occurrences that ended early
    notices: dict[Count, Instant] = {}  # occurrences that run on, and the time at which each is preempted
    last_confirmed: Count | None = None  # the generation that is ended, cut, given notice or dropped
    dropped: Cut | None = None  # how its bookings on this owner ended, if a change has left the owner out
    fence_until: Instant = 0  # after which no hold of these generations can be granted
    hold: "Hold | None" = None  # the bookings of `keep`, for an owner whose store may have lost them


class Hold(Signed, frozen=True, kw_only=True):
    """Take these bookings as drafts, beside the scheduling's earlier generation."""

    scheduling_id: Id
    generation: Count
    expires_at: Instant
    lines: Annotated[list[Line], Meta(min_length=1, max_length=limits.BOOKINGS)]
    priority: Priority = 0
    victims: list[Label] = []
    pinned: list[Id] = []  # resources on which the user chose the instance
    lead_s: Instant = 0  # how long each occurrence has run on other owners when it starts on this one
    resized: list[Count] = []  # occurrences whose bookings are one step, at the sizes that it has run at
    prepared: bool = False  # prepare in the same step, for a change
    flexible: bool = False  # a step that has not started can be taken from it, and is then planned again
    items: Count = 0  # of a flexible plan: lines whose numbers are equal modulo this are one step
    changing: bool = False  # it is a change, which keeps its tariffs
    choices: dict[Id, Choice] = {}  # of tariffs, by resource id
    currencies: list[Id] = []  # that are preferred
    since: Instant = 0  # what lies before this has run, and needs no room
    standing: Verdict | None = None  # the last decision, in case it has not arrived


class Prepare(Signed, frozen=True, kw_only=True):
    """Stop these drafts from expiring, and lock their victims."""

    scheduling_id: Id
    generation: Count
    turn: Count


class Eviction(Message, frozen=True, kw_only=True):
    """No `occurrence` means all. With `notice`, it runs on until `at`, and otherwise it has ended.

    With `numbers`, only those bookings of a flexible plan are gone, none of which had started.
    """

    generation: Count
    occurrence: Count | None = None
    at: Instant
    notice: bool = False
    numbers: list[Count] = []
    reason: Text | None = None  # of a loss, which the other owners are told too
    cause: Text | None = None  # what the owner needs the capacity for


class Seat(Message, frozen=True, kw_only=True):
    """Where the last booking on a resource is, and how to get in. An `Assignment` says more."""

    instance: Id
    access: Access = {}


class Assignment(Message, frozen=True, kw_only=True):
    """The bookings that are on one instance, by their `number`, and how to get in."""

    instance: Id
    numbers: list[Count]
    access: Access = {}


class Binding(Message, frozen=True, kw_only=True):
    """Whether the owner's back end holds some bookings, by their `number`, and how to get in."""

    numbers: list[Count] = []
    enforcement: Enforcement
    detail: Text | None = None
    access: Access = {}
    worked: bool | None = None  # whether work has run in them. It is false only once their check-in is due


class Report(Signed, frozen=True, kw_only=True):
    """How a scheduling stands with one owner. The reply to it is the coordinator's verdict."""

    scheduling_id: Id
    turn: Count = 0
    serial: Count = 0  # rises with each change that the owner makes by itself
    confirmed: Count | None = None
    generation: Count | None = None  # the one that `assignments` and `seats` describe
    assignments: list[Assignment] = []
    seats: dict[Id, Seat] = {}  # by resource id, for coordinators that do not read `assignments`
    runners: dict[Count, dict[Label, Text]] = {}  # how to reach them, by the `number` of their booking
    bindings: list[Binding] = []
    statement: Statement | None = None
    moved_because: Text | None = None  # why the owner last moved bookings to other instances
    evictions: list[Eviction] = []
    checkin_within_s: dict[Id, CheckinSeconds] = {}  # by resource id


class Outcome(StrEnum):
    GRANTED = "granted"
    BUSY = "busy"
    OVER_QUOTA = "over_quota"
    NEVER_FITS = "never_fits"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"


class Answer(Signed, frozen=True, kw_only=True):
    """An owner's reply. Its planner shows the outcome from `seq` on."""

    outcome: Outcome
    seq: Count = 0
    detail: Annotated[str, Meta(max_length=4 * limits.TEXT)] = ""
    delay_s: Instant | None = None  # over quota: the same bookings would be within it this much later
    report: Report | None = None
    rates: dict[Id, Rate | None] = {}  # of a hold, by resource id, where they are not as quoted


class RulesRequest(Message, frozen=True, kw_only=True):
    """Ask for the admission rules that apply to the sender, and which of these `groups` count in them."""

    groups: Annotated[list[Label], Meta(max_length=limits.BOOKINGS)] = []


class SharedQuota(Message, frozen=True, kw_only=True):
    """A quota, as a peer that it applies to learns it."""

    subject: QuotaSubject
    resource_id: Id | None = None
    max_concurrent: Annotated[dict[Dimension, Amount], Meta(max_length=limits.DIMENSIONS)] = {}
    max_duration_s: Count | None = None
    max_priority: Priority | None = None
    max_advance_s: Count | None = None
    max_use: dict[Label, int] = {}  # amount-seconds by dimension, and millionths by `$` and a currency
    period: Period = Period.TOTAL
    spares: tuple[Label, ...] = ()  # resources on which the peer has a quota of its own
    used: dict[Instant, dict[Label, int]] = {}  # of `max_use`, by the start of the period
    groups: list[Label] = []  # of those asked about, the ones that count against `max_concurrent`


class SharedTariff(Message, frozen=True, kw_only=True):
    rate: Rate
    until: End = FOREVER  # it is offered


class OwnerRules(Message, frozen=True, kw_only=True):
    """What an owner's admission rules read, as far as it concerns the peer that asked."""

    quotas: dict[Id, SharedQuota] = {}
    environments: list[Id] = []
    tariffs: dict[Id, list[SharedTariff]] = {}  # of each resource that has any, those that it is offered


class SnapshotRequest(Message, frozen=True, kw_only=True):
    """Ask for a planner. With `epoch` and `seq`, the changes since then will do as well."""

    epoch: Label | None = None
    seq: Count | None = None
    entry: Label | None = None
    cursor: Label | None = None


class SnapshotPage(PlannerUpdate, frozen=True, kw_only=True):
    """A page of a planner (`full`), or all changes after `since`. Pages share one `seq`.

    The next page is asked of `snapshot.REPLICA`, with `next` as the cursor. A resource that is too large for
    one message is `continued` on the following pages, with more of its instances.
    """

    replica: Id | None = None
    next: Label | None = None
    continued: dict[Id, Annotated[list[FeedInstance], Meta(max_length=limits.INSTANCES)]] = {}
