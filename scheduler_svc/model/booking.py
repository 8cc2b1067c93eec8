"""A demand on one instance over an interval."""

from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Protocol

from scheduler_svc.model.backend import Enforcement
from scheduler_svc.model.codec import Message
from scheduler_svc.model.price import PriceText, Rate
from scheduler_svc.model.quantities import Amounts, Numbers, to_numbers
from scheduler_svc.model.selector import Selector
from scheduler_svc.model.time import to_end, to_time

OUTSIDE = "outside-"  # begins the ids of bookings for a cluster's own work and for claimed runners
NEVER_EVICTED = 100  # the highest priority


class BookingState(StrEnum):
    DRAFT = "draft"
    PREPARED = "prepared"
    CONFIRMED = "confirmed"


class Booking(Message, frozen=True, kw_only=True, gc=False):
    """A booking as planners know it. It names no user, project or workflow."""

    id: str
    resource_id: str
    instance: str
    start: int
    end: int
    demand: Amounts
    group: str  # shared by the bookings of one scheduling
    generation: int = 0  # only one generation of a group will stand
    occurrence: int = 0  # bookings of one occurrence are evicted together
    priority: int = 0
    state: BookingState = BookingState.CONFIRMED
    expires_at: int | None = None
    replaces: tuple[str, ...] = ()  # the victims that its generation claims on this instance
    maintenance: bool = False
    environments: tuple[str, ...] = ()  # it gets a runner of each; known only to its owner
    selector: Selector | None = None  # of its step, if that has labels; known only to its owner
    rate: Rate | None = None  # known only to its owner

    @property
    def is_scheduled(self) -> bool:
        """Whether it belongs to a scheduling."""
        return not self.maintenance and not self.id.startswith(OUTSIDE)


class BookingView(Message, frozen=True, kw_only=True):
    """`end` is absent when open, and `instance` when the peer is unknown.

    Its `state` is `draft` while held, `prepared` during a confirmation, and then `confirmed`. All three count
    against capacity, and only drafts expire. Its `price` is rounded half up to six decimals.
    """

    id: str | None = None
    scheduling_id: str | None = None
    coordinator: str | None = None
    project: str | None = None
    state: BookingState | None = None
    resource: str
    instance: str | None = None
    step: str | None = None
    occurrence: int | None = None
    start: datetime
    end: datetime | None = None
    demand: Numbers
    price: PriceText = {}
    priority: int | None = None
    needed_at: datetime | None = None  # of a victim: if it has started, it runs until then
    environments: list[str] = []
    access: dict[str, str] = {}
    enforcement: Enforcement | None = None  # on a resource that has a back end
    enforcement_detail: str | None = None


class _Booked(Protocol):
    @property
    def instance(self) -> str: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def demand(self) -> Amounts: ...


def view_booking(resource: str, booking: _Booked, **facts: Any) -> BookingView:
    """Where and when it is, and the further facts that this caller may see."""
    return BookingView(
        resource=resource,
        instance=booking.instance or None,
        start=to_time(booking.start),
        end=to_end(booking.end),
        demand=to_numbers(booking.demand),
        **facts,
    )


@lru_cache(maxsize=256)  # enough for the schedulings that are being decided
def group_of(coordinator: str, scheduling_id: str) -> str:
    """A scheduling's opaque name in planners. No peer can produce the group of another's scheduling."""
    return blake2b(f"{coordinator}/{scheduling_id}".encode(), digest_size=12).hexdigest()


def booking_id(group: str, generation: int, number: int) -> str:
    return f"{group}-{generation}-{number}"


def number_of(booking: Booking) -> int:
    """A booking's number within its scheduling. It stays the same when a confirmed scheduling is changed."""
    return int(booking.id.rpartition("-")[2])
