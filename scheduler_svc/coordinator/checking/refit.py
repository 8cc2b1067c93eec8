"""The plan of a scheduling that has bookings, for another window."""

from scheduler_svc.ledger.records.scheduling import Generation
from scheduler_svc.model.time import later
from scheduler_svc.planning.plan import Part, Plan


def length_of(attempt: Generation) -> int:
    return later(attempt.end, -attempt.start)


def stretched(attempt: Generation, resources: set[str], length: int) -> Plan:
    """What lasted to the old end lasts to the new one, and what lies past the new one is cut off."""
    parts = [
        Part(
            booking.resource,
            booking.start - attempt.start,
            length if booking.end == attempt.end else min(length, booking.end - attempt.start),
            {} if booking.whole else booking.demand,
            booking.step,
            booking.environments,
            booking.number,
        )
        for booking in attempt.bookings
        if booking.resource in resources
    ]
    return Plan(part for part in parts if part.start < part.end)
