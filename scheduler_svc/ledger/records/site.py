"""The smaller records: what a site offers, and what its callers have left with it."""

from scheduler_svc.ledger.records.record import Record
from scheduler_svc.model.codec import Message
from scheduler_svc.model.events import Event
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.resource import Offer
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

    event: Event


class Counter(Record, frozen=True, kw_only=True):
    value: int


class KnownEpoch(Record, frozen=True, kw_only=True):
    """The epoch in which a peer was last seen."""

    epoch: str
