"""The check: whether a workflow fits, and if not, why not and when."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, field

from scheduler_svc.model import limits
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.codec import Input, Message
from scheduler_svc.model.names import Id, Label, Priority, ResourceName, Text
from scheduler_svc.model.price import Buying, Index, Prefer, PriceText, Strategy, Sums
from scheduler_svc.model.time import Duration, Seconds, Time
from scheduler_svc.model.workflow import Workflow

PLAN_TAKES = "The plan takes"  # begins the warning that a plan is longer than its window

NO_SUCH_PEER = "no such peer is known"  # in a warning, which the commands put first

SomeIds = Annotated[list[Id], Meta(min_length=1, max_length=limits.INSTANCES)]
Metadata = Annotated[
    dict[
        Annotated[str, Meta(min_length=1, max_length=limits.METADATA_KEY)],
        Annotated[str, Meta(max_length=limits.METADATA_VALUE)],
    ],
    Meta(max_length=limits.METADATA),
]
RequestId = Text | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class Layout(StrEnum):
    RIGID = "rigid"
    FLEXIBLE = "flexible"


class CheckRequest(Input, frozen=True, kw_only=True):
    """When, where and how to fit a workflow. Every field is optional.

    `start` defaults to now plus the peer's `asap_buffer_s`, and `asap` forces that default. `end` wins over
    `duration_s`, and a duration of 0 or the time 0001-01-01T00:00:00Z counts as not given. With either, each
    resource is booked for the whole window, and a plan that is longer gets a warning. With neither, each step
    is booked for its own duration, and a step without one makes the booking open-ended.

    `when_possible` takes the earliest start from `start` on, and evicts nobody, even with `preemption`. Its
    `end` gives only the length. `finish_by` is the deadline: a preempted one is booked again only if it can
    still meet it, and occurrences that end later do not fit.

    `selected_instances` gives an instance's id, its index from 0, or a list of ids to choose from. The other
    `selected_` fields give a name, or an index into the different names in the order in which they are
    offered, and their key `*/*` stands for all resources. `max_price` allows only the currencies that it
    names. Among tariffs in several currencies, one that it names is taken, or else the first.

    `scheduling_id` checks again within that hold, whose own bookings are then not in the way. A new hold
    replaces it, under a higher `revision`. It also replaces `name` and `metadata` if it has them, and empty
    ones clear them. Without a `name`, the workflow's stands in.

    `cron` repeats the window at each match from `start` on, in `timezone`, which defaults to UTC. It needs a
    length, and `count` or `until`, the latest start. The first that is reached ends the series. It does not
    go with `asap`, `when_possible` or `preemption`.

    With a flexible `layout`, `start` means "not before", and there is no `end`, `duration_s`, `cron` or
    `preemption`. Earlier steps are put off to meet `max_wait_s`. The same request on the same bookings gives
    the same plan.
    """

    workflow: Workflow | None = None
    name: Annotated[str, Meta(max_length=limits.NAME)] | None = None
    metadata: Metadata | None = None
    start: Time | None = None
    asap: bool = False
    end: Time | None = None
    duration_s: Duration | None = None
    finish_by: Time | None = None
    layout: Layout = Layout.RIGID
    max_wait_s: Seconds | None = None
    selected_instances: dict[ResourceName, Id | Annotated[int, Meta(ge=0)] | SomeIds] = {}
    selected_partnerships: dict[ResourceName, Id | Index] = {}
    selected_buyings: dict[ResourceName, Buying | Index] = {}
    selected_strategies: dict[ResourceName, Strategy | Index] = {}
    prefer: Prefer = Prefer.SOONEST
    max_price: Sums | None = None
    hold: bool = True
    scheduling_id: Id | None = None
    preemption: bool = False
    priority: Priority | None = None
    when_possible: bool = False
    cron: Label | None = None
    timezone: Label | None = None
    count: Annotated[int, Meta(ge=1, le=limits.OCCURRENCES)] | None = None
    until: Time | None = None
    skip_conflicts: bool = False


class Status(StrEnum):
    AVAILABLE = "available"
    BUSY = "busy"
    NEVER_FITS = "never_fits"
    OVER_QUOTA = "over_quota"
    UNKNOWN = "unknown"


class Cause(StrEnum):
    BOOKING = "booking"
    HOLD = "hold"
    MAINTENANCE = "maintenance"


class Conflict(Message, frozen=True, kw_only=True):
    """One shortage. `free` is the least over the interval."""

    resource: str
    instance: str
    dimension: str
    needed: int | float
    free: int | float
    start: datetime
    end: datetime | None = None
    cause: Cause


class Shortfall(Message, frozen=True, kw_only=True):
    """In nodes or copies. With `same`, `free` is the most that share one value of that label."""

    resource: str
    needed: int
    free: int


class Transfer(Message, frozen=True, kw_only=True):
    """A step's `output` on its way from one peer to another. It is an estimate, and books nothing.

    It takes `bytes` over the lesser of the two peers' bandwidths. If only one is known, that one counts, and
    with neither there is no delay. A warning names each peer whose bandwidth is unknown.
    """

    step: str
    source: str = field(name="from")
    target: str = field(name="to")
    bytes: int
    start: datetime
    end: datetime


class Wait(Message, frozen=True, kw_only=True):
    """A step is ready at `start`, when the last of its inputs has arrived, and runs from `end`."""

    step: str
    start: datetime
    end: datetime


class CriticalPath(Message, frozen=True, kw_only=True):
    """The chain of steps that decides when a plan ends, first to last, and where its time goes."""

    steps: list[str]
    running_s: int
    waiting_s: int
    transfer_s: int


class Span(Message, frozen=True, kw_only=True):
    start: datetime
    end: datetime | None = None


class Occurrence(Message, frozen=True, kw_only=True):
    start: datetime
    end: datetime
    available: bool
    earliest_start: datetime | None = None


class CheckResult(Message, frozen=True, kw_only=True):
    """The answer to a check. Absent values and empty lists are left out.

    `earliest_start` is the first later second at which everything fits together. If there is none, a warning
    says why. `next_slot` is the first fit on the peer's grid of starts. `longest_fit_s` is how long a given
    window could be from `start`. `largest_fit` is the most nodes or copies that could be booked there, and is
    left out unless that is sure to fit.

    `conflicts` has up to 50 shortages for each instance and dimension. A cluster gives only the first of each
    of the 20 instances that come closest. A conflict whose `cause` is `hold` may lapse. Each resource that is
    short or unknown also has a warning.

    With `preemptible`, it is available by evicting the `victims`, and keeps its conflicts and alternatives so
    that you can choose to wait. No victim could be spared, but a smaller set may exist where victims span
    several nodes. The confirmation works out again whom it needs, and each one's `needed_at`.

    `scheduling_id`, `revision` and `hold_expires_at` are present if this check made a hold. `held` is the
    window of an earlier hold that still stands.

    A peer whose planner is missing or stale is asked for it, for half of `peer_timeout_s`. If it stays
    silent, `status` is `unknown`. `available` is then true only with `hold: false` and the setting
    `assume_available`. If an owner has not told its tariffs, a warning says that the price is unknown. A hold
    has the owner's price, even where that is above the quote, and `max_price` applies to that.
    """

    available: bool
    status: Status
    start: datetime
    end: datetime | None = None
    price: PriceText = {}
    next_slot: datetime | None = None
    earliest_start: datetime | None = None
    longest_fit_s: int | None = None
    largest_fit: int | None = None  # the most nodes or copies with which it fits at `start`
    shortfalls: list[Shortfall] = []
    conflicts: list[Conflict] = []
    warnings: list[str] = []
    preemptible: bool = False
    victims: list[BookingView] = []
    bookings: list[BookingView] = []
    transfers: list[Transfer] = []
    waits: list[Wait] = []  # of a flexible plan
    critical_path: CriticalPath | None = None  # of a flexible plan
    occurrences: list[Occurrence] = []
    scheduling_id: str | None = None
    revision: int | None = None
    hold_expires_at: datetime | None = None
    held: Span | None = None


class Slot(Message, frozen=True, kw_only=True):
    """It fits at every second from `start` to `latest_start`, both included."""

    start: datetime
    latest_start: datetime
    price: PriceText = {}  # at `start`


class Slots(Message, frozen=True, kw_only=True, omit_defaults=False):
    """A page of slots. With none, `status`, `warnings` and `earliest_start` say why and when.

    Without `finish_by`, the work must end within 14 days of `start`. What is longer, or has no end, must
    start within them. Slots evict nobody, take no `cron`, and leave out peers of which nothing is known.
    """

    items: list[Slot]
    next: str | None = None
    status: Status
    earliest_start: datetime | None = None
    warnings: list[str] = []


class StreamRequest(CheckRequest, frozen=True, kw_only=True):
    """A message on a check stream. It supersedes the last.

    Only a message holds, and never a result that is pushed. A start that the service chose stays the same
    until it has come, and for at least a minute. A stored workflow is followed as it is replaced.
    """

    hold: bool = False
    request_id: RequestId | None = None
    token: Annotated[str, Meta(max_length=16_384)] | None = None
    project: Id | None = None


class StreamResult(CheckResult, frozen=True, kw_only=True):
    request_id: RequestId | None = None
