"""Planner updates: the JSON that peers publish, and the form in which planners apply it."""

from sys import intern
from typing import Annotated, TypeVar

from msgspec import Meta, structs

from scheduler_svc.model import limits
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.codec import Message
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import Id, Label, Priority
from scheduler_svc.model.quantities import Quantities, to_amounts, to_quantities
from scheduler_svc.model.resource import CheckinSeconds, Instance, Kind, Offer, Placement, Resource, to_offer
from scheduler_svc.model.selector import Labels
from scheduler_svc.model.time import FOREVER, Seconds, Time, to_end, to_seconds, to_time

FIRST_INSTANCES = 2_000  # in a `FeedResource`'s `instances`. The rest go in `more_instances`

Count = Annotated[int, Meta(ge=0, le=2**62)]


class FeedInstance(Message, frozen=True, kw_only=True):
    id: Id
    capacity: Quantities
    labels: Labels = {}


class FeedResource(Message, frozen=True, kw_only=True, omit_defaults=False):
    """With `multi_instance`, its peer can give one scheduling several of the instances.

    Some peers drop an update with more than 2,000 `instances`, so the rest are sent as `more_instances`.
    """

    kind: Kind = Kind.COMPUTE
    placement: Placement = Placement.BASIC
    buffer_s: Seconds = 0
    instances: Annotated[list[FeedInstance], Meta(max_length=limits.INSTANCES)] = []
    more_instances: Annotated[list[FeedInstance], Meta(max_length=limits.INSTANCES - FIRST_INSTANCES)] = []
    pack: bool = False
    default_per_gpu: Quantities = {}
    checkin_within_s: CheckinSeconds | None = None
    multi_instance: bool = False


class FeedBooking(Message, frozen=True, kw_only=True, gc=False):
    """No `end` means open-ended, and no `demand` the whole instance."""

    id: Label
    resource_id: Label
    instance: Label
    start: Time
    end: Time | None = None
    demand: Quantities = {}
    priority: Priority = 0
    state: BookingState = BookingState.CONFIRMED
    expires_at: Time | None = None
    replaces: list[Label] | Label = []
    group: Label | None = None
    generation: Count = 0
    occurrence: Count = 0
    maintenance: bool = False


class StoreId(Message, frozen=True, kw_only=True):
    """Which store a peer runs on. Backups and copies of it have the same `id`."""

    id: Label
    since: Count = 0  # when it was last restored
    replaced_at: Count = 0  # when an operator declared that it replaces the peer's former store


class Position(Message, frozen=True, kw_only=True):
    """How far a peer's log has come. `entry` is the random id of the entry at `seq`."""

    store: StoreId | None = None
    epoch: Label
    seq: Count = 0
    entry: Label | None = None


class PlannerUpdate(Message, frozen=True, kw_only=True):
    """A whole planner (`full`), the change from `seq` - 1 to `seq`, or an empty heartbeat.

    A change that happens to be empty has `since`, which is `seq` - 1, to tell it from a heartbeat.

    `peer_id` must match the subject. A change adds or replaces `resources` and `bookings` by id, and drops
    `removed` and `removed_resources`. An update with a lower `seq`, or from an epoch that the cache has left,
    is ignored. Any other is a gap, after which the cache asks for a snapshot. Caches drop a `draft` by
    themselves at its `expires_at`.
    """

    peer_id: Id
    epoch: Label
    seq: Count
    entry: Label | None = None
    previous: Label | None = None  # of a change: the `entry` that it follows
    store: StoreId | None = None
    full: bool = False
    since: Count | None = None
    # It changes with any quota or tariff, and is 0 with none. Without it, `rules` is not asked for.
    quota_version: Count | None = None
    bandwidth: Annotated[int, Meta(ge=1, le=limits.AMOUNT)] | None = None  # bytes a second to other peers
    resources: dict[Id, FeedResource] = {}
    bookings: list[FeedBooking] = []
    removed: list[Label] = []
    removed_resources: list[Id] = []

    def position(self) -> Position:
        return Position(store=self.store, epoch=self.epoch, seq=self.seq, entry=self.entry)


U = TypeVar("U", bound=PlannerUpdate)


class PeerView(Message, frozen=True, kw_only=True):
    """How current the cached planner of a peer is."""

    peer_id: str
    epoch: str
    seq: int
    age_s: float
    fresh: bool
    warning: str | None = None


class PlannerView(PeerView, frozen=True, kw_only=True):
    resources: dict[str, FeedResource]
    bookings: list[FeedBooking]


class Delta(Message, frozen=True, kw_only=True):
    """A change to a planner, by id. `None` removes."""

    offers: dict[str, Offer | None] = {}
    bookings: dict[str, Booking | None] = {}

    def __bool__(self) -> bool:
        return bool(self.offers or self.bookings)

    def absorb(self, later: "Delta") -> None:
        self.offers.update(later.offers)
        self.bookings.update(later.bookings)


def read_update(update: PlannerUpdate) -> Delta:
    """Validate a whole update, so that a bad one changes nothing."""
    delta = Delta(offers=dict.fromkeys(update.removed_resources))
    delta.offers.update({name: _read_resource(resource) for name, resource in update.resources.items()})
    delta.bookings.update({booking.id: _read_booking(booking) for booking in update.bookings})
    delta.bookings.update(dict.fromkeys(update.removed))
    return delta


def write_update(header: U, delta: Delta) -> U:
    return structs.replace(
        header,
        resources={name: write_resource(offer) for name, offer in delta.offers.items() if offer},
        bookings=[write_booking(booking) for booking in delta.bookings.values() if booking],
        removed=[name for name, booking in delta.bookings.items() if not booking],
        removed_resources=[name for name, offer in delta.offers.items() if not offer],
    )


def _read_resource(fed: FeedResource) -> Offer:
    if len(listed := fed.instances + fed.more_instances) > limits.INSTANCES:
        raise Invalid(f"A resource may have {limits.INSTANCES} instances")
    resource = Resource(
        kind=fed.kind,
        placement=fed.placement,
        buffer_s=fed.buffer_s,
        pack=fed.pack,
        checkin_within_s=fed.checkin_within_s,
        default_per_gpu=fed.default_per_gpu,
        instances=[Instance(id=each.id, capacity=each.capacity, labels=each.labels) for each in listed],
    )
    return structs.replace(to_offer(resource), single_instance=not fed.multi_instance)


def write_resource(offer: Offer) -> FeedResource:
    instances = [
        FeedInstance(id=name, capacity=to_quantities(has), labels={**offer.labels.get(name, {})})
        for name, has in offer.capacities.items()
    ]
    return FeedResource(
        kind=offer.kind,
        placement=offer.placement,
        buffer_s=offer.buffer_s,
        instances=instances[:FIRST_INSTANCES],
        more_instances=instances[FIRST_INSTANCES:],
        pack=offer.pack,
        checkin_within_s=offer.checkin_within_s,
        default_per_gpu=to_quantities(offer.default_per_gpu),
        multi_instance=not offer.single_instance,
    )


def _read_booking(fed: FeedBooking) -> Booking:
    start, end = to_seconds(fed.start, "start"), to_seconds(fed.end, "end")
    if start is None or (end is not None and end < start):
        raise Invalid(f"Booking {fed.id!r} needs a `start` that is not after its `end`")
    return Booking(
        id=fed.id,
        resource_id=intern(fed.resource_id),
        instance=intern(fed.instance),
        start=start,
        end=FOREVER if end is None else end,
        demand=to_amounts(fed.demand, "demand"),
        group=fed.group or fed.id,
        generation=fed.generation,
        occurrence=fed.occurrence,
        priority=fed.priority,
        state=fed.state,
        expires_at=to_seconds(fed.expires_at, "expires_at") if fed.state is BookingState.DRAFT else None,
        replaces=(fed.replaces,) if isinstance(fed.replaces, str) else tuple(fed.replaces),
        maintenance=fed.maintenance,
    )


def write_booking(booking: Booking) -> FeedBooking:
    return FeedBooking(
        id=booking.id,
        resource_id=booking.resource_id,
        instance=booking.instance,
        start=to_time(booking.start),
        end=to_end(booking.end),
        demand=to_quantities(booking.demand),
        priority=booking.priority,
        state=booking.state,
        expires_at=to_end(booking.expires_at),
        replaces=list(booking.replaces),
        group=booking.group if booking.group != booking.id else None,
        generation=booking.generation,
        occurrence=booking.occurrence,
        maintenance=booking.maintenance,
    )
