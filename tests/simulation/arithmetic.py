"""How much bookings take, by trying every case. It shares no code with the planner that it checks."""

from itertools import product


def by(key, items):
    found = {}
    for item in items:
        found.setdefault(key(item), []).append(item)
    return found


def endings(bookings):
    """What stands, for each way in which the open holds can end with the most left standing.

    One generation of each scheduling stands. One that claims victims evicts them, or else lapses.
    """
    choices = []
    for group in by(lambda booking: booking.group, bookings).values():
        generations = list(by(lambda booking: booking.generation, group).values())
        choices.append([*generations, []] if any(booking.replaces for booking in group) else generations)
    for choice in product(*choices):
        standing = [booking for generation in choice for booking in generation]
        evicted = {victim for booking in standing for victim in booking.replaces}
        yield [booking for booking in standing if booking.id not in evicted]


def taken(bookings, dimension, time, buffer_s):
    """Each scheduling keeps from the others the most that it has used within the buffer."""
    near = [booking for booking in bookings if booking.start <= time < booking.end + buffer_s]
    return sum(
        max(_used(own, dimension, max(booking.start, time - buffer_s)) for booking in own)
        for own in by(lambda booking: booking.group, near).values()
    )


def above(limit, bookings, since, buffer_s=0, until=float("inf")):
    """A sentence about the first use above the limit in [since, until), or None if there is none."""
    # One booking carries the claim of its whole generation, so it counts wherever it lies.
    bookings = [b for b in bookings if b.replaces or (b.start < until and b.end + buffer_s > since)]
    for dimension, amount in limit.items():
        if sum(booking.demand.get(dimension, 0) for booking in bookings) <= amount:
            continue
        for standing in endings(bookings):
            for time in sorted({max(booking.start, since) for booking in standing if booking.start < until}):
                if (used := taken(standing, dimension, time, buffer_s)) > amount:
                    return f"{used} {dimension} of {amount} at {time}"
    return None


def _used(bookings, dimension, time):
    return sum(each.demand.get(dimension, 0) for each in bookings if each.start <= time < each.end)
