"""Whether a scheduling has been checked in to, and by when it must be."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from scheduler_svc.grouping import grouped
from scheduler_svc.model.codec import Message
from scheduler_svc.model.protocol import Binding
from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.plan import PlannedBooking


class CheckinDue(Struct, frozen=True, kw_only=True):
    """The check-in that one occurrence has yet to make."""

    resource: str
    start: int
    by: int
    reminded: bool
    unsure: bool  # a back end has yet to say that no work runs in it

    def next_step(self) -> int:
        """The reminder, or else the release."""
        return self.start if not self.reminded else FOREVER if self.unsure else self.by


class Attendance(Message, frozen=True, kw_only=True):
    within_s: dict[str, int]  # by resource
    checked_in: dict[int, int] = {}  # when, by occurrence
    reminded: dict[int, int] = {}  # likewise

    def due(
        self, bookings: Iterable[PlannedBooking], bindings: Mapping[int, Binding], now: int
    ) -> dict[int, CheckinDue]:
        """By occurrence. A deadline is put off so that half of `within_s` is left after the reminder.

        A reminder that has not been sent counts as sent `now`.
        """

        def deadline(booking: PlannedBooking) -> int:
            return booking.start + self.within_s.get(booking.resource, FOREVER)

        found = {}
        owing = (
            each for each in bookings if deadline(each) < each.end and each.occurrence not in self.checked_in
        )
        for occurrence, own in grouped(owing, lambda each: each.occurrence).items():
            first = min(own, key=deadline)
            reminded = self.reminded.get(occurrence, -1) >= first.start  # or else it has been put off since
            grace_s = (self.within_s[first.resource] + 1) // 2
            by = max(deadline(first), (self.reminded[occurrence] if reminded else now) + grace_s)
            held = (bindings.get(each.number) for each in own if deadline(each) == deadline(first))
            if by < max(each.end for each in own):
                found[occurrence] = CheckinDue(
                    resource=first.resource,
                    start=first.start,
                    by=by,
                    reminded=reminded,
                    unsure=any(each and each.worked is not False for each in held),
                )
        return found
