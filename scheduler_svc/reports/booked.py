"""Whose bookings are on each instance, and which are at risk. Planners know neither.

A commit only notes which records have changed. They are read when the timeline is next asked for, a few at
a time, so neither a commit nor the first request holds up the loop.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.ledger.records import Record
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model.backend import Enforcement
from scheduler_svc.model.booking import BookingState, number_of
from scheduler_svc.model.caller import Caller
from scheduler_svc.planning.plan import PlannedBooking
from scheduler_svc.planning.timetable import Ints

AT_A_TIME = 2_000  # bookings that are read before the loop gets a turn

Holder = tuple[str, str | None]  # a project and a user
_Key = tuple[str, str]  # a record's table, and its key there


class Whose(NamedTuple):
    """The bookings of a project, of a user or of both, among those that the caller may see."""

    caller: Caller
    project: str | None = None
    user: str | None = None

    def include(self, holder: Holder) -> bool:
        project, user = holder
        return self.caller.sees(project) and self.project in (None, project) and self.user in (None, user)


class Risk(NamedTuple):
    """A booking that its back end cannot hold. If another peer coordinates it, its project is empty."""

    holder: Holder
    resource: str
    instance: str
    start: int
    end: int


class InstanceBookings:
    """The bookings that this peer's projects have on one instance, by scheduling."""

    __slots__ = ("_tables", "by_scheduling")

    def __init__(self) -> None:
        self.by_scheduling: dict[str, tuple[Scheduling, int, list[PlannedBooking]]] = {}
        self._tables: dict[str, Ints] = {}

    def add(self, record: Scheduling, holder: int, booking: PlannedBooking) -> None:
        self.by_scheduling.setdefault(record.id, (record, holder, []))[2].append(booking)
        self._tables.clear()

    def remove(self, record: Scheduling) -> None:
        del self.by_scheduling[record.id]
        self._tables.clear()

    def table(self, dimension: str) -> Ints:
        """A column for each booking: its start, end, amount, holder's number, and 1 if it is confirmed."""
        if (table := self._tables.get(dimension)) is None:
            facts: list[int] = []
            for record, holder, bookings in self.by_scheduling.values():
                confirmed = record.confirmed_at is not None
                for each in bookings:
                    facts += each.start, each.end, each.demand.get(dimension, 0), holder, confirmed
            table = self._tables[dimension] = np.array(facts, np.int64).reshape(-1, 5).T
        return table


class Booked:
    def __init__(self, ledger: Ledger) -> None:
        self.holders: Counter[Holder] = Counter()  # how many schedulings with bookings each holder has
        self._ledger = ledger
        self._numbers: dict[Holder, int] = {}
        self._instances: dict[str, dict[str, InstanceBookings]] = {}  # by resource
        self._risks: dict[_Key, list[Risk]] = {}
        self._read: dict[str, Scheduling] = {}
        self._unread: dict[str, set[str]] = {}  # each table's changed keys, from the first request on

    async def catch_up(self) -> None:
        if not self._unread:
            state = self._ledger.state
            self._ledger.listen(self._on_commit, state.schedulings.name, state.owned.name)
            self._start_over()
        read = 0
        for table, unread in self._unread.items():
            # Records that change meanwhile may be left to the next request, so that this one ends.
            for _ in range(len(unread)):
                if read >= AT_A_TIME:
                    read = 0
                    await asyncio.sleep(0)
                if unread:
                    read += 1 + self._read_again(table, unread.pop())

    def on(self, resource: str, instance: str) -> InstanceBookings:
        return self._instances.get(resource, {}).get(instance) or InstanceBookings()

    def numbers(self, whose: Whose) -> list[int]:
        """The numbers by which `InstanceBookings` knows these holders."""
        return [self._numbers[holder] for holder in self.holders if whose.include(holder)]

    def risks(self, whose: Whose) -> Iterator[Risk]:
        now = self._ledger.now()
        found = (risk for risks in self._risks.values() for risk in risks)
        return (risk for risk in found if risk.end > now and whose.include(risk.holder))

    def _start_over(self) -> None:
        state = self._ledger.state
        guests = (key for key, each in state.owned.records.items() if each.coordinator != state.peer_id)
        self._unread.setdefault(state.schedulings.name, set()).update(self._read, state.schedulings.records)
        self._unread.setdefault(state.owned.name, set()).update(guests)
        self._risks.clear()

    def _on_commit(self, commit: Commit) -> None:
        if commit.full:
            self._start_over()
        for change in commit.changes:
            if (unread := self._unread.get(change.table)) is None:
                continue
            if change.new or change.key in self._read or (change.table, change.key) in self._risks:
                unread.add(change.key)
            else:
                unread.discard(change.key)  # it was created and deleted without ever being read

    def _read_again(self, table: str, key: str) -> int:
        """Read one changed record, and return how many bookings were handled."""
        record = self._ledger.state.tables[table].get(key)
        if risks := _risks_of(record, self._ledger.peer_id):
            self._risks[table, key] = risks
        else:
            self._risks.pop((table, key), None)
        if table != self._ledger.state.schedulings.name:
            return len(risks)
        removed = self._remove(self._read.pop(key)) if key in self._read else 0
        return removed + (self._add(record) if record else 0)

    def _add(self, record: Scheduling) -> int:
        if not (bookings := record.bookings()):
            return 0
        holder = record.project, record.user
        self._read[record.id] = record
        self.holders[holder] += 1
        number = self._numbers.setdefault(holder, len(self._numbers))
        for each in bookings:
            instances = self._instances.setdefault(each.resource, {})
            if each.instance not in instances:
                instances[each.instance] = InstanceBookings()
            instances[each.instance].add(record, number, each)
        return len(bookings)

    def _remove(self, record: Scheduling) -> int:
        holder, bookings = (record.project, record.user), record.bookings()
        self.holders[holder] -= 1
        if not self.holders[holder]:
            del self.holders[holder]
        for resource, instance in {(each.resource, each.instance) for each in bookings}:
            instances = self._instances[resource]
            instances[instance].remove(record)
            if not instances[instance].by_scheduling:
                del instances[instance]
        return len(bookings)


def _risks_of(record: Record | None, peer_id: str) -> list[Risk]:
    if isinstance(record, Scheduling) and record.current and (bindings := record.current.bindings):
        numbers = {number for number, each in bindings.items() if each.enforcement is Enforcement.AT_RISK}
        return [
            Risk((record.project, record.user), each.resource, each.instance, each.start, each.end)
            for each in record.standing()
            if each.number in numbers
        ]
    if isinstance(record, OwnedBookings) and record.coordinator != peer_id:
        refused = {
            (generation, number)
            for generation, terms in record.terms.items()
            for binding in terms.bindings.values()
            if binding.enforcement is Enforcement.AT_RISK
            for number in binding.numbers
        }
        return [
            Risk(("", None), f"{peer_id}/{each.resource_id}", each.instance, each.start, each.end)
            for each in record.having(BookingState.CONFIRMED)
            if refused and (each.generation, number_of(each)) in refused
        ]
    return []
