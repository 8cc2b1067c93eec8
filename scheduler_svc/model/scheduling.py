"""The bookings of one request on all peers, as its user sees them."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, field

from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.check import CriticalPath, Layout, Transfer, Wait
from scheduler_svc.model.codec import Input, Message
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import Id, Label, Text
from scheduler_svc.model.page import Paging
from scheduler_svc.model.price import PriceText, Sums
from scheduler_svc.model.quantities import Numbers, Quantities
from scheduler_svc.model.quota import QuotaResource
from scheduler_svc.model.selector import Copies, Nodes
from scheduler_svc.model.time import FOREVER, Time, to_seconds


class MoveUpRule(StrEnum):
    """How `when_possible` schedulings move up.

    `eager` takes the smallest first, by its share of a resource's capacity times its length. `near` takes the
    highest (wait + length) / length first, where the wait counts from the `start` that it asked for.
    """

    EAGER = "eager"
    NEAR = "near"


class State(StrEnum):
    HELD = "held"
    CONFIRMING = "confirming"
    CONFIRMED = "confirmed"
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    PREEMPTED = "preempted"


class Phase(StrEnum):
    UPCOMING = "upcoming"
    ACTIVE = "active"
    ENDED = "ended"


class Size(Message, frozen=True, kw_only=True):
    """Of a scheduling of one step. `demand` is of one node or copy, and absent for whole instances."""

    demand: Numbers = {}
    nodes: int = 1
    copies: int = 1


class OccurrenceView(Message, frozen=True, kw_only=True):
    occurrence: int
    start: datetime
    end: datetime
    state: State
    size: Size | None = None
    preempted_at: datetime | None = None
    checkin_by: datetime | None = None
    checked_in_at: datetime | None = None


class Change(Message, frozen=True, kw_only=True):
    """What was done to a scheduling, by a user, `project:NAME` or `peer:NAME`. `type` is as in an event.

    What the service does, such as a move-up or an expiry, is by this peer. A preemption, and what another
    peer's admin or maintenance does, is by the owner, and never names a person there.
    """

    type: str
    time: datetime
    occurrence: int | None = None
    by: str
    reason: str | None = None


class SchedulingView(Message, frozen=True, kw_only=True):
    """A scheduling. One that was cancelled, expired or preempted lists only the bookings that ran.

    `user` is whoever first held it. `phase` says where the present lies. `revision` rises when the bookings
    are replaced or end early. With `preempted_at`, it has notice, and runs until then. It is released at
    `checkin_by`, unless it has `checked_in_at` by then.

    `changes` lists the last 32, and of like changes in a row only the last. `by` and `reason` are those of
    the latest. With `coordinator`, it is another peer's scheduling, and this is only its part on this peer.

    `dropped` has the bookings that an early end took away or cut short, as they were planned. `resources`,
    `size` and `at_risk` are in a summary too. `evicts` counts the bookings that confirming a hold will evict,
    and reading that one scheduling lists those that still stand as `victims`. `where` and `same` are the
    labels that a scheduling of one step asked for. Check-in opens at `checkin_from`.
    """

    scheduling_id: str
    coordinator: str | None = None  # if that is another peer, and this is only the part on this one
    name: str = ""
    project: str
    user: str | None = None
    workflow_id: str | None = None
    metadata: dict[str, str] = {}
    state: State
    phase: Phase
    revision: int
    start: datetime
    end: datetime | None = None
    price: PriceText = {}
    priority: int = 0
    when_possible: bool = False
    layout: Layout = Layout.RIGID
    hold_expires_at: datetime | None = None
    preempted_at: datetime | None = None  # it runs until then, when its capacity is needed
    by: str | None = None  # who last changed or ended it
    reason: str | None = None  # and why
    changes: list[Change] = []
    checkin_from: datetime | None = None
    checkin_by: datetime | None = None  # it is released then, or of a series, the next occurrence is
    checked_in_at: datetime | None = None  # a series has it for each occurrence
    occurrences: list[OccurrenceView] = []
    resources: list[str] = []
    size: Size | None = None  # a series has it for each occurrence
    where: dict[str, list[str]] = {}
    same: str | None = None
    at_risk: bool = False  # on a back end
    evicts: int = 0
    victims: list[BookingView] = []
    bookings: list[BookingView]
    dropped: list[BookingView] = []
    transfers: list[Transfer] = []
    after: dict[str, list[str]] = {}  # of a flexible one: each step's predecessors
    waits: list[Wait] = []  # of a flexible one
    critical_path: CriticalPath | None = None  # of a flexible one
    warnings: list[str] = []  # of the call that it answers


class ConfirmRequest(Input, frozen=True, kw_only=True):
    """With `revision`, only that version of the hold is confirmed."""

    revision: Annotated[int, Meta(ge=0)] | None = None


class ChangeRequest(Input, frozen=True, kw_only=True):
    """New times, a new size, or both. `start` alone keeps the length.

    Only a scheduling of one step has a size. Dimensions that `demand` leaves out stay as they are, and an
    empty one takes whole instances.

    With a new length, the bookings that lasted to the old end last to the new one. What lies past the new end
    is cut off, and extending again does not bring it back. An `end` of now completes it. A hold stays a hold,
    with the same expiry. A change never lowers the price of what is committed.

    In a new `demand`, amounts that were at `default_per_gpu` follow the GPUs, and 0 gives a dimension back.
    Before its start, it keeps its nodes where it can, and may go to another rack where it must. Once it runs,
    it gains nodes that meet its `where` and `same`, and gives back the last in `bookings`. The nodes that
    stay keep their runners. If its instances were selected, it stays among those that it has. What has run
    stays in `bookings`, at the size that it had.

    One that has not started may be given other instances, unless `keep_instances` is set. With `revision`,
    it is refused as `hold_changed` if the scheduling is no longer at that one.
    """

    start: Time | None = None
    end: Time | None = None
    demand: Quantities | None = None
    nodes: Nodes | None = None
    copies: Copies | None = None
    max_price: Sums | None = None  # for the whole scheduling
    keep_instances: bool = False
    revision: Annotated[int, Meta(ge=0)] | None = None
    reason: Text | None = None

    @property
    def resizes(self) -> bool:
        return (self.demand, self.nodes, self.copies) != (None, None, None)


class ChangeQuery(Input, frozen=True, kw_only=True):
    """Of a series, name the `occurrence`.

    With `onwards`, all that start later change with it, or none does: each takes the new size, and its start
    and end shift by as much.
    """

    occurrence: Annotated[int, Meta(ge=0)] | None = None
    onwards: bool = False


class PreviewRequest(ChangeRequest, frozen=True, kw_only=True):
    """A change or, with `cancel`, a cancellation."""

    cancel: bool = False


class Preview(Message, frozen=True, kw_only=True):
    """The `scheduling` as it would be, with its new price, and the `occurrences` that would be affected.

    `losses` has a sentence for each thing that it would cost: steps that are deleted or cut short, instances
    that are left, and `committed` tariffs that are still paid.
    """

    scheduling: SchedulingView
    occurrences: list[int] = []
    changes_instances: bool = False
    losses: list[str] = []


class ReasonQuery(Input, frozen=True, kw_only=True):
    reason: Text | None = None


class CancelQuery(ReasonQuery, frozen=True, kw_only=True):
    """With `occurrence`, only that one of a series is cancelled.

    It is refused if the scheduling is no longer at `revision` or, with `held`, no longer a hold.
    """

    occurrence: Annotated[int, Meta(ge=0)] | None = None
    revision: Annotated[int, Meta(ge=0)] | None = None
    held: bool = False


class CheckinQuery(Input, frozen=True, kw_only=True):
    """Of a series, it is by default for the first `occurrence` that is not over."""

    occurrence: Annotated[int, Meta(ge=0)] | None = None


class Period(Paging, frozen=True, kw_only=True):
    since: Time | None = field(default=None, name="from")
    until: Time | None = field(default=None, name="to")

    def span(self) -> tuple[int, int]:
        since, until = to_seconds(self.since, "from") or 0, to_seconds(self.until, "to")
        if until is not None and until <= since:
            raise Invalid("`to` is not after `from`")
        return since, until or FOREVER


class Order(StrEnum):
    """Which schedulings come first: by when they were made or, for `soonest`, by their next start."""

    OLDEST = "oldest"
    NEWEST = "newest"
    SOONEST = "soonest"


class SchedulingFilter(Period, frozen=True, kw_only=True):
    """`q` has words that must all be in the id, name, user, workflow id, resources, metadata or reasons.

    Case does not matter. `summary` leaves out the bookings. `live` ones have not ended, or wait to be booked
    again. Only those can have the `order` `soonest`.

    `resource` is PEER/RES, in which each part may be `*`, or RES of this peer. Only an admin may name another
    `project`. The history has no index of users, resources or words, so `project`, `state` and a period make
    a long search quicker.
    """

    state: State | None = None
    live: bool | None = None
    project: Id | None = None
    user: Label | None = None
    resource: QuotaResource | None = None
    q: Text = ""
    order: Order = Order.OLDEST
    summary: bool = False
