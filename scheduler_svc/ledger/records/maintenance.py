"""What an owner keeps of a maintenance window."""

from collections.abc import Sequence

from scheduler_svc.ledger.records.record import Record
from scheduler_svc.model import limits
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.time import later


class StoredMaintenance(Record, frozen=True, kw_only=True):
    resource_id: str
    instance: str | None = None
    start: int
    end: int
    reason: str = ""
    bookings: tuple[Booking, ...] = ()  # one for each instance, from when it was put

    def booked(self) -> Sequence[Booking]:
        return self.bookings

    def due(self) -> int:
        return later(self.end, 2 * limits.PAST_S)
