"""What each quota's subjects have used. It follows the ledger's records, and is never stored.

An owner counts the bookings that are on it. A coordinator counts its own schedulings, for quotas that name
resources *elsewhere*. What has retired is counted from the monthly sums that retiring leaves behind.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.records import Record
from scheduler_svc.ledger.records.nomad import StoredRunner
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.records.site import Spending, StoredQuota
from scheduler_svc.model.booking import Booking, BookingState, group_of
from scheduler_svc.model.names import ANY
from scheduler_svc.model.quota import OTHER_PEERS, Period
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.pricing import Priced, Use, add, period_at, shares

REMEMBERED = 10_000  # holders whose quotas are known

Usage = dict[tuple[str, int], Use]  # by resource, and the start of a month
AccountId = tuple[str, str]  # a quota, and the subject that it counts


class Holder(NamedTuple):
    """Whose bookings they are. An owner knows the project and the user only of its own schedulings."""

    coordinator: str
    project: str = ""
    user: str | None = None
    elsewhere: bool = False  # as the coordinator counts them, by the full names of their resources

    def subjects(self, peer_id: str) -> list[str]:
        if self.coordinator != peer_id:
            return [f"peer:{self.coordinator}", OTHER_PEERS]
        return [f"project:{self.project}", *([f"user:{self.user}"] if self.user else []), f"peer:{peer_id}"]


class Accounts:
    def __init__(self, peer_id: str, quotas: Mapping[str, StoredQuota], records: Iterable[Record]) -> None:
        self.allowances: dict[AccountId, InstancePlanner] = {}  # what `max_concurrent` has left over time
        self.used: dict[AccountId, dict[int, Use]] = {}  # of budgets, by the start of the period
        self.reach_elsewhere = any(quota.is_elsewhere for quota in quotas.values())
        self._peer_id = peer_id
        self._quotas = grouped(quotas.items(), lambda each: each[1].subject)
        self._binding: dict[Holder, dict[str, StoredQuota]] = {}
        self.follow([], records if quotas else [])

    def quotas(self, holder: Holder) -> dict[str, StoredQuota]:
        """The quotas that bind it, by id.

        A default such as `project:*` comes as a copy for the holder's own subject. The copy `spares` the
        resources on which that subject has a quota of its own.
        """
        if (found := self._binding.get(holder)) is None:
            if len(self._binding) >= REMEMBERED:
                self._binding.clear()
            listed = (each for subject in holder.subjects(self._peer_id) for each in self._of(subject))
            found = {name: quota for name, quota in listed if quota.is_elsewhere == holder.elsewhere}
            self._binding[holder] = found
        return found

    def allowance(self, name: str, quota: StoredQuota) -> InstancePlanner:
        """What `max_concurrent` leaves over time. It is counted like an instance of that capacity."""
        if not (found := self.allowances.get((name, quota.subject))):
            found = self.allowances[name, quota.subject] = InstancePlanner(quota.subject)
            found.reshape(quota.max_concurrent, 0)
        return found

    def follow(self, before: Iterable[Record], after: Iterable[Record]) -> None:
        """Take the records `before` out of the accounts, and put those `after` in."""
        changes: dict[AccountId, tuple[InstancePlanner, list[Booking], list[Booking]]] = {}
        for sign, records in ((-1, before), (1, after)):
            for record in records:
                quotas = self.quotas(holder) if (holder := holder_of(self._peer_id, record)) else {}
                usage = usage_of(record) if any(quota.is_budget for quota in quotas.values()) else {}
                for name, quota in quotas.items():
                    if quota.is_budget:
                        count(self.used.setdefault((name, quota.subject), {}), quota, usage, sign)
                    if quota.max_concurrent:
                        _, gone, come = changes.setdefault(
                            (name, quota.subject), (self.allowance(name, quota), [], [])
                        )
                        covered = (b for b in self.bookings(record) if quota.covers(b.resource_id))
                        (come if sign > 0 else gone).extend(covered)
        for allowance, removed, added in changes.values():
            if removed != added:
                allowance.update(removed, added)

    def _of(self, subject: str) -> Iterator[tuple[str, StoredQuota]]:
        yield from (own := self._quotas.get(subject, []))
        kind, _, name = subject.partition(":")
        for key, default in (
            self._quotas.get(f"{kind}:{ANY}", ()) if (kind, name) != ("peer", self._peer_id) else ()
        ):
            spared = [quota.resource_as(self._peer_id, elsewhere=default.is_elsewhere) for _, quota in own]
            specific = structs.replace(default, subject=subject, spares=tuple(filter(None, spared)))
            if not {ANY, f"{ANY}/{ANY}", default.resource_id}.intersection(specific.spares):
                yield key, specific

    def bookings(self, record: Record) -> Sequence[Booking]:
        """Those that count against `max_concurrent`."""
        if not isinstance(record, Scheduling):
            return record.bookings if isinstance(record, OwnedBookings) else record.booked()
        group = group_of(self._peer_id, record.id)
        return [
            Booking(
                id=f"{record.id}/{each.number}",
                resource_id=each.resource,
                instance=each.instance,
                start=each.start,
                end=each.end,
                demand=each.demand,
                group=group,
                occurrence=each.occurrence,
            )
            for each in record.standing()
        ]


def count(used: dict[int, Use], quota: StoredQuota, usage: Usage, sign: int = 1) -> None:
    """Add to `used` the part of `usage` that the quota covers, by the quota's periods."""
    for (resource, month), use in usage.items():
        if quota.covers(resource):
            add(used.setdefault(period_at(month, quota.period)[0], {}), use, sign)


def holder_of(peer_id: str, record: Record) -> Holder | None:
    if isinstance(record, OwnedBookings):
        return Holder(record.coordinator, record.project, record.user)
    if isinstance(record, Scheduling):
        return Holder(peer_id, record.project, record.user, elsewhere=True)
    if isinstance(record, StoredRunner):
        return Holder(peer_id, record.project or "")
    if isinstance(record, Spending):
        return Holder(record.coordinator, record.project, record.user, record.elsewhere)
    return None


def usage_of(record: Record) -> Usage:
    """What it counts for in budgets. Until one generation is chosen, that is the most that any would use."""
    if isinstance(record, OwnedBookings):
        undecided = (each for each in record.bookings if each.state is not BookingState.CONFIRMED)
        generations = grouped(undecided, lambda each: each.generation).values()
        outcomes = [record.billed(), *(record.billed(instead=each) for each in generations)]
        return _most([monthly((each.resource_id, each) for each in bookings) for bookings in outcomes])
    if isinstance(record, Scheduling):
        stated = {name for name, _ in record.charges() if name.partition("/")[0] not in record.untold}
        planned = monthly((each.resource, each) for each in record.bookings() if each.resource not in stated)
        return _most([planned, monthly(record.charges())])
    return {(record.resource, record.month): record.use} if isinstance(record, Spending) else {}


def replaceable(record: OwnedBookings | Scheduling) -> Usage:
    """What it gives back if a new generation takes the place of its bookings."""
    if isinstance(record, Scheduling):
        standing = monthly((each.resource, each) for each in record.standing())
    else:
        generations = grouped(record.bookings, lambda each: each.generation).values()
        standing = _most([monthly((each.resource_id, each) for each in own) for own in generations])
    counted = usage_of(record)
    return {
        key: {name: min(amount, counted.get(key, {}).get(name, 0)) for name, amount in use.items()}
        for key, use in standing.items()
    }


def monthly(bookings: Iterable[tuple[str, Priced]]) -> Usage:
    usage: Usage = {}
    for resource, booking in bookings:
        for month, use in shares(booking, Period.MONTH):
            add(usage.setdefault((resource, month), {}), use)
    return usage


def _most(usages: list[Usage]) -> Usage:
    most: Usage = {}
    for usage in usages:
        for key, use in usage.items():
            had = most.setdefault(key, {})
            had |= {name: max(amount, had.get(name, 0)) for name, amount in use.items()}
    return most
