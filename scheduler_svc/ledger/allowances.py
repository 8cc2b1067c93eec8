"""What each quota has left over time. It is counted as an instance is, with the quota as the capacity."""

from collections.abc import Iterable

from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.site import StoredQuota
from scheduler_svc.model.booking import Booking
from scheduler_svc.planning.instance import InstancePlanner


class Allowance(InstancePlanner):
    def __init__(self, peer_id: str, quota: StoredQuota, shares: Iterable[OwnedBookings]) -> None:
        super().__init__(quota.subject)
        self._peer_id = peer_id
        self._quota = quota
        self.reshape(quota.max_concurrent, 0)
        self.follow([], shares)

    def follow(self, before: Iterable[OwnedBookings], after: Iterable[OwnedBookings]) -> None:
        removed, added = self._covered(before), self._covered(after)
        if removed != added:
            self.update(removed, added)

    def _covered(self, shares: Iterable[OwnedBookings]) -> list[Booking]:
        return [b for share in shares for b in self._quota.covered(self._peer_id, share, share.bookings)]
