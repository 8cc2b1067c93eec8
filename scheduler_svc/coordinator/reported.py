"""A generation with what one of its owners has reported: instances, access and enforcement."""

from msgspec import structs

from scheduler_svc.ledger.records.scheduling import Generation
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.protocol import Assignment, Binding, Report


def as_reported(generation: Generation, owner: str, report: Report | None, now: int) -> Generation:
    """The generation with the instances and the access that an owner has reported for it."""
    last_serial = generation.serials.get(owner, 0)
    if not report or report.generation != generation.number or report.serial < last_serial:
        return generation
    assignments = report.assignments or _from_seats(generation, owner, report)
    assigned = {number: each for each in assignments for number in each.numbers}
    bookings, access = [], {name: each for name, each in generation.access.items() if peer_of(name) != owner}
    for booking in generation.bookings:
        if booking.owner == owner and (assignment := assigned.get(booking.number)):
            if assignment.instance != booking.instance and booking.end > now:
                booking = structs.replace(booking, instance=assignment.instance)
            if access.setdefault(booking.resource, assignment.access) != assignment.access:
                access[f"{booking.resource}/{booking.instance}"] = assignment.access
        bookings.append(booking)
    own = {each.number for each in bookings if each.environments and each.owner == owner}
    runners = {number: each for number, each in generation.runners.items() if number not in own}
    return structs.replace(
        generation,
        bookings=bookings,
        runners=runners | {number: each for number, each in report.runners.items() if number in own},
        bindings=_bindings(generation, owner, report) if report.bindings or generation.bindings else {},
        access=access if any(access.values()) else {},
        serials=generation.serials | {owner: report.serial} if report.serial else generation.serials,
    )


def _bindings(generation: Generation, owner: str, report: Report) -> dict[int, Binding]:
    told: dict[int, Binding] = {}
    for binding in report.bindings:
        told |= dict.fromkeys(binding.numbers, structs.replace(binding, numbers=[]))
    known = (
        (b.number, (told if b.owner == owner else generation.bindings).get(b.number))
        for b in generation.bookings
    )
    return {number: binding for number, binding in known if binding}


def _from_seats(generation: Generation, owner: str, report: Report) -> list[Assignment]:
    """The assignments of an owner that runs an older release, and reports one instance for each resource."""
    return [
        Assignment(
            instance=seat.instance,
            numbers=[b.number for b in generation.bookings if b.resource == f"{owner}/{resource_id}"],
            access=seat.access,
        )
        for resource_id, seat in report.seats.items()
    ]
