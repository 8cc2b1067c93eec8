"""Whether a step has the instances that it asked for. It shares no code with the selectors that it checks."""

from msgspec import structs

from tests.simulation.arithmetic import by

AS_ASKED = "nodes are as asked"


def wrong_counts(steps, bookings):
    """A coordinator's bookings, against the user's steps. Those that a window has merged name no step."""
    for (_, name, resource, selector, *_), own in by(_place, _at_last_size(bookings)).items():
        asked = [each for each in steps if name in (None, each.id) and _terms(each) == _kept_terms(selector)]
        instances = [each.instance for each in own]
        if not asked:
            yield f"step {name} has {selector} on {resource}, which nobody asked for"
        elif len(set(instances)) < len(own) or sum(each.copies for each in own) != _count(asked[0]):
            yield f"step {name} needs {_count(asked[0])} of {resource}, and has {instances}"
        elif not asked[0].copies and len(own) != _count(asked[0]):
            yield f"step {name} has several of its nodes on one of {instances}"


def wrong_labels(books, now):
    """An owner's bookings, against the labels that it has now."""
    coming = [booking for booking in books.booked() if booking.selector and booking.end > now]
    for together in by(lambda b: (b.group, b.generation, b.occurrence, b.selector), coming).values():
        first, (_, _, where, same) = together[0], _kept_terms(together[0].selector)
        labels = [books.resources[b.resource_id].offer.labels.get(b.instance, {}) for b in together]
        zones = {each.get(same) for each in labels}
        matches = all(each.get(name) == value for each in labels for name, value in where.items())
        if not matches or (same and (len(zones) > 1 or None in zones)):
            yield f"{first.id} asks for {first.selector}, and {books.peer_id} has it on {labels}"


def _at_last_size(bookings):
    """A step that was resized while it ran has pieces of several times. Those that last to its end count."""
    found = []
    for (_, name, _), own in by(lambda each: _place(each)[:3], bookings).items():
        start, end = min(each.start for each in own), max(each.end for each in own)
        found += [structs.replace(each, start=start) for each in own if each.end == end] if name else own
    return found


def _place(booking):
    return booking.occurrence, booking.step, booking.resource, booking.selector, booking.start


def _count(step):
    return step.nodes or step.copies or 1


def _terms(step):
    return step.nodes or 1, step.copies or 1, step.where, step.same


def _kept_terms(selector):
    if selector is None:
        return 1, 1, {}, None
    where = {condition.label: condition.values[0] for condition in selector.where}
    return selector.nodes, selector.copies, where, selector.same
