"""The smaller records: what a site offers, and what its callers have left with it."""

from collections.abc import Sequence

from msgspec import structs

from scheduler_svc.ledger.records import Record
from scheduler_svc.model import limits
from scheduler_svc.model.backend import Backend
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.caller import Act, Role
from scheduler_svc.model.codec import Message
from scheduler_svc.model.events import News
from scheduler_svc.model.feed import Position, StoreId
from scheduler_svc.model.names import ANY
from scheduler_svc.model.price import Rate
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.quota import Period
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.selector import Where
from scheduler_svc.model.time import FOREVER, later
from scheduler_svc.model.workflow import Workflow


class FormerCapacity(Message, frozen=True, kw_only=True):
    start: int
    end: int
    capacities: dict[str, Amounts]


class StoredResource(Record, frozen=True, kw_only=True):
    offer: Offer
    access: dict[str, dict[str, str]] = {}  # by instance
    nodes: dict[str, str] = {}  # by instance
    since: int = 0  # when the present capacities took effect
    former: tuple[FormerCapacity, ...] = ()  # for the accounts
    backend: Backend | None = None
    rates: tuple[Rate, ...] = ()

    def node_of(self, instance: str) -> str:
        return self.nodes.get(instance, instance)


class OutsideUse(Record, frozen=True, kw_only=True):
    """What a back end uses of one instance by itself. A node that is down counts as under maintenance."""

    bookings: tuple[Booking, ...]

    def booked(self) -> Sequence[Booking]:
        return self.bookings


class StoredWorkflow(Record, frozen=True, kw_only=True):
    workflow: Workflow


class UsedKey(Record, frozen=True, kw_only=True):
    """An idempotency key: what it was used for, and the reply once there is one."""

    fingerprint: str
    scheduling_id: str
    expires_at: int
    reply: bytes | None = None  # compressed JSON

    def due(self) -> int:
        return self.expires_at


class StoredEvent(Record, frozen=True, kw_only=True):
    """It stays in the ledger until it has been published, and then moves to the history."""

    event: News
    unconfirmed: bool = False  # it tells of a hold that was never confirmed
    act: Act | None = None  # if a person or a project is behind it

    def published(self) -> News:
        """Other peers may be able to read the bus, so it gets no person's name or words."""
        event = structs.replace(self.event, user=None)
        if event.subject and event.subject.startswith("user:"):  # a quota is often named after its user
            event = structs.replace(event, subject=None, quota=None)
        return structs.replace(event, by=None, reason=self.act.cause) if self.act else event


class Counter(Record, frozen=True, kw_only=True):
    value: int


class KnownEpoch(Record, frozen=True, kw_only=True):
    """What is remembered of a peer."""

    epoch: str  # in which schedulings were last compared with it
    position: Position | None = None  # the furthest that has mattered here
    dealt: bool = False  # whether anything was ever asked of it, or by it


class Lineage(Record, frozen=True, kw_only=True):
    """This store's identity, and the epoch of its log."""

    store: StoreId | None  # one in memory has none
    epoch: str
    home: str  # the epoch with which the database was created. In another database, this is a restore
    created_at: int = 0  # 0 unless the peer began with this store, and its log has lost nothing since
    recovering: bool = False  # it sells nothing until its partners have put back what they had


class Repetition(Message, frozen=True, kw_only=True):
    """A cron rule as it was given, and its matches."""

    cron: str
    timezone: str | None = None
    count: int | None = None
    until: int | None = None
    starts: tuple[int, ...]


class StoredMaintenance(Record, frozen=True, kw_only=True):
    """`start` and `end` span all of its windows."""

    resource_id: str
    instance: str | None = None
    instances: tuple[str, ...] = ()
    where: Where = {}
    start: int
    end: int
    length: int | None = None  # of each window, if it repeats or rolls
    repetition: Repetition | None = None
    rolling: int | None = None
    batches: tuple[tuple[str, ...], ...] = ()  # if it rolls: the instances of each window, as first chosen
    reason: str = ""
    bookings: tuple[Booking, ...] = ()  # one for each instance and occurrence, from when it was put

    @property
    def named(self) -> tuple[str, ...]:
        return (self.instance,) if self.instance else self.instances

    def booked(self) -> Sequence[Booking]:
        return self.bookings

    def due(self) -> int:
        return later(self.end, 2 * limits.PAST_S)


class StoredQuota(Record, frozen=True, kw_only=True):
    subject: str
    resource_id: str | None = None  # of this peer, or else a full name, which may have `*`
    max_concurrent: Amounts = {}
    max_duration_s: int | None = None
    max_priority: int | None = None
    max_advance_s: int | None = None
    max_use: dict[str, int] = {}  # the budgets, as a `pricing.Use`
    period: Period = Period.TOTAL
    spares: tuple[str, ...] = ()  # in one subject's copy of a default: the resources that it leaves out

    @property
    def is_budget(self) -> bool:
        return bool(self.max_use)

    @property
    def is_elsewhere(self) -> bool:
        """Whether the coordinator enforces it, and not the owner."""
        return "/" in (self.resource_id or "")

    def covers(self, resource: str) -> bool:
        """`resource` is a full name if the quota `is_elsewhere`, and otherwise an id."""
        if self.resource_id not in (None, resource) and not _matches(self.resource_id or "", resource):
            return False
        return not self.spares or not any(_matches(pattern, resource) for pattern in self.spares)

    def resource_as(self, peer_id: str, *, elsewhere: bool) -> str | None:
        """What it covers, as a pattern of full names if `elsewhere`, and otherwise of this peer's ids.

        None if ids are asked for, and it covers only another peer.
        """
        peer, _, resource_id = (self.resource_id or ANY).rpartition("/")
        if elsewhere:
            return f"{peer or peer_id}/{resource_id}"
        return resource_id if peer in ("", ANY) else None


def _matches(pattern: str, name: str) -> bool:
    return all(part in (ANY, own) for part, own in zip(pattern.split("/"), name.split("/"), strict=False))


class StoredPartnership(Record, frozen=True, kw_only=True):
    members: tuple[str, ...]
    until: int = FOREVER


class Spending(Record, frozen=True, kw_only=True):
    """What the retired bookings of one holder have used of one resource in one month."""

    coordinator: str
    project: str = ""
    user: str | None = None
    elsewhere: bool = False
    resource: str
    month: int  # its start
    use: dict[str, int]


class StoredToken(Record, frozen=True, kw_only=True):
    """It stays when revoked or expired, so that a peer that has had a token never falls open again."""

    id: str
    project: str
    role: Role
    user: str | None = None
    email: str | None = None
    created_at: int
    expires_at: int = FOREVER
    revoked: bool = False
    calendar: bool = False  # good only for reading calendars, whose clients need it in the URL

    def is_valid(self, now: int) -> bool:
        return not self.revoked and now < self.expires_at
