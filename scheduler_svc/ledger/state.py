"""A peer's state: tables of records, changed only by putting and deleting whole records.

Entries hold changed records and not commands. Replay reads no clock, so replicas agree even when their clocks
do not.
"""

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from msgspec import Struct
from sortedcontainers import SortedList

from scheduler_svc.ledger.accounts import Accounts
from scheduler_svc.ledger.records import Record
from scheduler_svc.ledger.records.nomad import StoredEnvironment, StoredProvisioner, StoredRunner
from scheduler_svc.ledger.records.notifications import BudgetWarning, Outgoing, StoredNotification
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.records.site import (
    Counter,
    KnownEpoch,
    Lineage,
    OutsideUse,
    Spending,
    StoredEvent,
    StoredMaintenance,
    StoredPartnership,
    StoredQuota,
    StoredResource,
    StoredToken,
    StoredWorkflow,
    UsedKey,
)
from scheduler_svc.model.backend import Backend
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.errors import Invalid, NotFound
from scheduler_svc.model.feed import Delta
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.planner import Planner

R = TypeVar("R", bound=Record)

PLANNED = ("resources", "maintenance", "outside", "shares", "runners")  # the tables that make up the planner
COUNTED = ("shares", "runners", "schedulings", "spending")  # against quotas

OWN = "own"  # the key of the one record in `lineage`

# Counters that hold times.
LOGGED_TIME = "logged-time"  # the latest at which an entry was written, to within half a minute
FORGOTTEN_UNTIL = "forgotten-until"  # bookings that have moved to the history took capacity up to this


class Change(Struct, frozen=True):
    table: str
    key: str
    old: Record | None
    new: Record | None

    def reversed(self) -> "Change":
        return Change(self.table, self.key, self.new, self.old)


class Table(Mapping[str, R]):
    def __init__(self, state: "LedgerState", name: str, kind: type[R]) -> None:
        self.name = name
        self.kind = kind
        self.records: dict[str, R] = {}
        self.get = self.records.get  # type: ignore[method-assign]  # Mapping's own is ten times slower
        self._state = state
        state.tables[name] = self

    def __getitem__(self, key: str) -> R:
        return self.records[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def put(self, key: str, record: R) -> R:
        if record != (old := self.records.get(key)):
            self._state.write(Change(self.name, key, old, record))
        return record

    def delete(self, key: str) -> None:
        if key in self.records:
            self._state.write(Change(self.name, key, self.records[key], None))


class LedgerState:
    def __init__(self, peer_id: str) -> None:
        self.peer_id = peer_id
        self.tables: dict[str, Table[Any]] = {}
        self.resources = Table(self, "resources", StoredResource)
        self.withdrawn = Table(self, "withdrawn", StoredResource)  # kept for their former capacities
        self.maintenance = Table(self, "maintenance", StoredMaintenance)
        self.outside = Table(self, "outside", OutsideUse)  # by RESOURCE/INSTANCE
        self.quotas = Table(self, "quotas", StoredQuota)
        self.partnerships = Table(self, "partnerships", StoredPartnership)
        self.spending = Table(self, "spending", Spending)
        self.owned = Table(self, "shares", OwnedBookings)  # by group
        self.workflows = Table(self, "workflows", StoredWorkflow)  # by PROJECT/ID
        self.schedulings = Table(self, "schedulings", Scheduling)
        self.keys = Table(self, "keys", UsedKey)  # by PROJECT/KEY
        self.events = Table(self, "events", StoredEvent)
        self.notifications = Table(self, "notifications", StoredNotification)
        self.outbox = Table(self, "outbox", Outgoing)  # by EVENT/NOTIFICATION
        self.budget_warnings = Table(self, "budget_warnings", BudgetWarning)  # by QUOTA/PERIOD/SUBJECT
        self.counters = Table(self, "counters", Counter)
        self.epochs = Table(self, "epochs", KnownEpoch)  # by peer
        self.lineage = Table(self, "lineage", Lineage)  # only OWN
        self.tokens = Table(self, "tokens", StoredToken)  # by the hash of their secret
        self.provisioners = Table(self, "provisioners", StoredProvisioner)
        self.environments = Table(self, "environments", StoredEnvironment)
        self.runners = Table(self, "runners", StoredRunner)
        self._accounts: Accounts | None = None
        self.holds: collections.Counter[str] = collections.Counter()  # open ones, by project
        self.keys_used: collections.Counter[str] = collections.Counter()  # by project

    @property
    def recovering(self) -> bool:
        lineage = self.lineage.get(OWN)
        return bool(lineage and lineage.recovering)

    @property
    def accounts(self) -> Accounts:
        if not self._accounts:
            records = (record for name in COUNTED for record in self.tables[name].values())
            self._accounts = Accounts(self.peer_id, self.quotas, records)
        return self._accounts

    def count(self, name: str) -> int:
        counter = self.counters.get(name)
        return counter.value if counter else 0

    def resource(self, resource_id: str) -> StoredResource:
        if not (stored := self.resources.get(resource_id)):
            raise NotFound(f"There is no resource {resource_id} on {self.peer_id}")
        return stored

    def backend(self, resource_id: str) -> Backend | None:
        stored = self.resources.get(resource_id)
        return stored.backend if stored else None

    def quota_version(self) -> int:
        """Changes with any quota or tariff, so that other peers ask for their rules again. 0 with none."""
        has_rules = self.quotas.records or any(each.rates for each in self.resources.records.values())
        return self.count("quotas") + 1 if has_rules else 0

    def write(self, change: Change) -> None:
        raise TypeError("State is changed by commands, through their transaction")

    def apply(self, changes: list[Change]) -> None:
        for change in changes:
            if change.new is None:
                self.tables[change.table].records.pop(change.key, None)
            else:
                self.tables[change.table].records[change.key] = change.new
            if change.table == "schedulings":
                for record, sign in ((change.old, -1), (change.new, 1)):
                    if isinstance(record, Scheduling) and record.is_hold:
                        self.holds[record.project] += sign
            elif change.table == "keys":
                self.keys_used[change.key.partition("/")[0]] += bool(change.new) - bool(change.old)
        if self._accounts or self.quotas.records:
            self._recount_quotas(changes)

    def _recount_quotas(self, changes: list[Change]) -> None:
        # The accounts are unset during the update. If it overflows, the rollback then builds them afresh.
        accounts, self._accounts = self._accounts, None
        if not accounts or any(change.table == self.quotas.name for change in changes):
            accounts = self.accounts
        elif self.quotas.records and (counted := [each for each in changes if each.table in COUNTED]):
            accounts.follow([c.old for c in counted if c.old], [c.new for c in counted if c.new])
        self._accounts = accounts if self.quotas.records else None


class Committed(LedgerState):
    """What is durable. Readers see only this."""

    def __init__(self, peer_id: str) -> None:
        super().__init__(peer_id)
        self.waiters: dict[str, Scheduling] = {}
        self._untold: collections.Counter[str] = collections.Counter()  # decisions, by owner
        self._agenda: dict[str, SortedList[tuple[int, str]]] = {name: SortedList() for name in self.tables}
        self._on_agenda: dict[str, dict[str, tuple[int, str]]] = {name: {} for name in self.tables}  # by key

    def apply(self, changes: list[Change]) -> None:
        super().apply(changes)
        for change in changes:
            agenda, on_agenda = self._agenda[change.table], self._on_agenda[change.table]
            if item := on_agenda.pop(change.key, None):
                agenda.remove(item)
            if change.new is not None and (due := change.new.due()) < FOREVER:
                agenda.add(on_agenda.setdefault(change.key, (due, change.key)))
            if change.table == "schedulings":
                self.waiters.pop(change.key, None)
                if isinstance(change.old, Scheduling) and change.old.untold:
                    self._untold.subtract(change.old.untold)
                if isinstance(change.new, Scheduling) and change.new.untold:
                    self._untold.update(change.new.untold)
                if isinstance(change.new, Scheduling) and change.new.is_waiter:
                    self.waiters[change.key] = change.new

    def owes(self, peer: str) -> bool:
        """Whether a decision or a report has yet to reach this peer."""
        return self._untold[peer] > 0 or any(
            each.coordinator == peer for each in self.due(self.owned, 0).values()
        )

    def due(self, table: Table[R], now: int) -> dict[str, R]:
        """The records that need attention."""
        agenda = self._agenda[table.name]
        if not agenda or agenda[0][0] > now:
            return {}
        return {key: table[key] for _, key in agenda.irange(maximum=(now + 1, ""))}


class Transaction(LedgerState):
    """What commands read and write: the durable state, plus the changes on their way to the store."""

    def __init__(self, peer_id: str) -> None:
        super().__init__(peer_id)
        self.now = 0
        self.journal: list[Change] = []
        self._planner = Planner()
        self._unplanned: list[Change] = []

    @property
    def planner(self) -> Planner:
        self.update_planner()
        return self._planner

    def update_planner(self) -> None:
        """Changes wait for this call, so a booking that one command prepares and confirms is applied once."""
        if self._unplanned:
            changes, self._unplanned = self._unplanned, []
            try:
                self._planner.apply(planner_delta(net(changes)))
            except OverflowError:
                # It is half updated. The command fails, and after its rollback all is counted afresh.
                tables = (self.tables[name] for name in PLANNED)
                self._unplanned = [Change(t.name, key, None, t[key]) for t in tables for key in t]
                self._planner = Planner()
                raise Invalid(
                    "With this, the amounts booked on an instance add up to more than 64 bits"
                ) from None

    def write(self, change: Change) -> None:
        self.journal.append(change)
        self.apply([change])
        priced = change.table == "resources" and _rates(change.old) != _rates(change.new)
        if priced or change.table in ("quotas", "partnerships"):
            self.counters.put("quotas", Counter(value=self.count("quotas") + 1))

    def apply(self, changes: list[Change]) -> None:
        super().apply(changes)
        for change in changes:
            if change.table in PLANNED:
                self._unplanned.append(change)

    def roll_back(self, to: int = 0) -> None:
        undone, self.journal = self.journal[to:], self.journal[:to]
        self.apply([change.reversed() for change in net(undone)])


def _rates(resource: Record | None) -> object:
    return resource.rates if isinstance(resource, StoredResource) else ()


def net(changes: Iterable[Change]) -> list[Change]:
    """The same effect, with one change for each record."""
    found: dict[tuple[str, str], Change] = {}
    for change in changes:
        first = found.get(key := (change.table, change.key))
        found[key] = Change(*key, first.old, change.new) if first else change
    return list(found.values())


def planner_delta(changes: list[Change]) -> Delta:
    """What these changes do to the planner. There must be at most one for each record."""
    delta = Delta()
    for change in changes:
        if change.table not in PLANNED:
            continue
        if change.table == "resources":
            delta.offers[change.key] = change.new.offer if isinstance(change.new, StoredResource) else None
        before: dict[str, Booking] = {each.id: each for each in change.old.booked()} if change.old else {}
        for booking in change.new.booked() if change.new else ():
            if before.pop(booking.id, None) != booking:
                delta.bookings[booking.id] = booking
        delta.bookings.update(dict.fromkeys(before))
    return delta
