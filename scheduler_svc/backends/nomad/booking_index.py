"""An index of confirmed bookings by start, updated on each commit so that nothing has to scan them all."""

from collections import defaultdict

from msgspec import Struct
from sortedcontainers import SortedList

from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.ledger.records.nomad import StoredProvisioner
from scheduler_svc.ledger.records.owned import OwnedBookings, group_key
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.profile import footprint, peak


class Lookahead(Struct, frozen=True):
    """The bookings from now to some time ahead."""

    bookings: list[Booking]
    cpu: int  # at its peak
    valid_until: int  # when a booking next enters or leaves the period


class _ByStart:
    def __init__(self) -> None:
        self._bookings: dict[str, Booking] = {}
        self._starts: SortedList[tuple[int, str]] = SortedList()
        self._cached: dict[int, Lookahead] = {}  # by how far they look ahead

    def add(self, booking: Booking) -> None:
        self._bookings[booking.id] = booking
        self._starts.add((booking.start, booking.id))
        self._cached.clear()

    def discard(self, booking_id: str) -> None:
        if booking := self._bookings.pop(booking_id, None):
            self._starts.remove((booking.start, booking_id))
            self._cached.clear()

    def ahead(self, now: int, ahead_s: int = 0) -> Lookahead:
        if ahead_s not in self._cached or self._cached[ahead_s].valid_until <= now:
            self._cached[ahead_s] = self._measure(now, ahead_s)
        return self._cached[ahead_s]

    def _measure(self, now: int, ahead_s: int) -> Lookahead:
        horizon = now + ahead_s + 1
        begun = [self._bookings[each] for _, each in self._starts.irange(maximum=(horizon, ""))]
        bookings = [booking for booking in begun if booking.end > now]
        for over in (booking for booking in begun if booking.end <= now):
            self.discard(over.id)
        coming, _ = next(self._starts.irange(minimum=(horizon, "")), (FOREVER, ""))
        cpu = peak(footprint((max(b.start, now), min(b.end, horizon), b.demand) for b in bookings))
        return Lookahead(bookings, cpu.get("cpu", 0), min([coming - ahead_s, *(b.end for b in bookings)]))


class BookingIndex:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._rebuild()

    def target(self, provisioner: StoredProvisioner) -> int:
        """The millicores that its workers should have now."""
        wanted = provisioner.target_cpu
        if wanted is None:
            by_start = self._with_cpu[provisioner.resource_id or ""]
            wanted = by_start.ahead(self._ledger.now(), provisioner.lead_s).cpu
        return min(wanted, provisioner.max_cpu)

    def with_environments(self) -> Lookahead:
        """The running bookings that ask for an environment."""
        return self._with_environments.ahead(self._ledger.now())

    def keys_to_serve(self) -> set[str]:
        """The keys in `owned` whose bookings need a runner now, or still list one."""
        return {group_key(booking) for booking in self.with_environments().bookings} | self._with_runners

    def follow(self, commit: Commit) -> None:
        if commit.full:
            self._rebuild()
            return
        for change in commit.changes:
            if change.table == self._ledger.state.owned.name:
                old, new = (
                    each if isinstance(each, OwnedBookings) else None for each in (change.old, change.new)
                )
                self._replace(change.key, old, new)

    def _rebuild(self) -> None:
        self._with_cpu: dict[str, _ByStart] = defaultdict(_ByStart)  # by resource
        self._with_environments = _ByStart()
        self._with_runners: set[str] = set()
        for key, owned in self._ledger.state.owned.items():
            self._replace(key, None, owned)

    def _replace(self, key: str, old: OwnedBookings | None, new: OwnedBookings | None) -> None:
        before, after = (owned.having(BookingState.CONFIRMED) if owned else [] for owned in (old, new))
        if before != after:
            for booking in before:
                self._with_cpu[booking.resource_id].discard(booking.id)
                self._with_environments.discard(booking.id)
            for booking in after:
                if booking.demand.get("cpu"):
                    self._with_cpu[booking.resource_id].add(booking)
                if booking.environments:
                    self._with_environments.add(booking)
        if new and new.runners:
            self._with_runners.add(key)
        else:
            self._with_runners.discard(key)
