"""What a ledger stores. These structs are the stored format: a field may be added, with a default, but
never renamed, removed or given another meaning without a new `FORMAT` and a migration.
"""

from collections.abc import Sequence

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.codec import Message
from scheduler_svc.model.time import FOREVER


class Record(Message, frozen=True, kw_only=True):
    def due(self) -> int:
        """When this record next needs attention, though nobody asks."""
        return FOREVER

    def booked(self) -> Sequence[Booking]:
        """What it puts in this peer's planner."""
        return ()
