"""What an owner keeps of a quota."""

from collections.abc import Iterable

from scheduler_svc.ledger.records.record import Record
from scheduler_svc.ledger.records.share import Share
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.quota import OTHER_PEERS


class StoredQuota(Record, frozen=True, kw_only=True):
    subject: str
    resource_id: str | None = None
    max_concurrent: Amounts = {}
    max_duration_s: int | None = None
    max_priority: int | None = None

    def covered(self, peer_id: str, share: Share, bookings: Iterable[Booking]) -> list[Booking]:
        """Those of a share's bookings that count against this quota. Projects are this peer's own."""
        broad = f"project:{share.project}" if share.coordinator == peer_id else OTHER_PEERS
        if self.subject not in (broad, f"peer:{share.coordinator}"):
            return []
        return [booking for booking in bookings if self.resource_id in (None, booking.resource_id)]
