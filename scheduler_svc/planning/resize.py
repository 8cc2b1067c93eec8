"""Giving the bookings of one step another size: its demand, its nodes or its copies.

What has run keeps the size that it ran at, for the accounts. A step that grows from 2 GPUs to 4 at noon has
a booking of 2 until noon, and one of 4 from then on.
"""

from collections.abc import Collection, Sequence
from typing import TypeVar

from msgspec import Struct, structs

from scheduler_svc.grouping import grouped
from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.protocol import Line
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.selector import ANY_ONE, Selector
from scheduler_svc.planning.graph import Target, add_defaults
from scheduler_svc.planning.plan import Part, Plan, PlannedBooking
from scheduler_svc.planning.pricing import prepaid_s

B = TypeVar("B", PlannedBooking, Line)
Shares = tuple[tuple[str, int], ...]  # instances, with the copies on each


class Size(Struct, frozen=True):
    demand: Amounts  # of one node or copy, and empty for a whole instance
    selector: Selector

    @classmethod
    def of(cls, booking: PlannedBooking) -> "Size":
        return cls(booking.of_one_copy(), booking.selector or ANY_ONE)

    def with_count(self, nodes: int | None, copies: int | None) -> "Size":
        if not (nodes or copies):
            return self
        return Size(self.demand, structs.replace(self.selector, nodes=nodes or 1, copies=copies or 1))

    def with_demand(self, named: Amounts, per_gpu: Amounts) -> "Size":
        """Dimensions that are not named stay, but those at the resource's default follow the GPUs."""
        if not named:
            return Size({}, self.selector)
        gpus = self.demand.get("gpu", 0)
        chosen = {name: n for name, n in self.demand.items() if not n or n != gpus * per_gpu.get(name, 0)}
        demand = add_defaults(chosen | named, per_gpu)
        if not any(demand.values()):
            raise Invalid("`demand` would be all zeros. To give everything back, cancel the scheduling")
        if len(demand) > limits.DIMENSIONS:
            raise Invalid(f"`demand` would have more than {limits.DIMENSIONS} dimensions")
        return Size(demand, self.selector)


def is_one_step(bookings: Sequence[PlannedBooking]) -> bool:
    """Whether they are the bookings of a single step.

    One without a `step` is the peak of several. Storage with the step's name shows as too many copies.
    """
    if len({(each.resource, each.step) for each in bookings}) > 1 or bookings[0].step is None:
        return False
    end = max(each.end for each in bookings)
    last = [each for each in bookings if each.end == end]
    return sum(each.copies for each in last) == (last[0].selector or ANY_ONE).count


def resized_occurrences(bookings: Sequence[PlannedBooking]) -> list[int]:
    """The occurrences of one step whose bookings differ in their times, as it was resized while it ran."""
    return [
        occurrence
        for occurrence, own in grouped(bookings, lambda each: each.occurrence).items()
        if len({(each.start, each.end) for each in own}) > 1 and is_one_step(own)
    ]


def with_prepaid(bookings: Sequence[B], resized: Collection[int]) -> list[B]:
    """What goes on after a step has shrunk does not pay again for time that was rounded up, or paid `once`.

    At 1 a GPU and day, 4 GPUs that shrink to 2 after an hour cost 4 for that day, and 2 for each further one.
    The coordinator and the owner both work this out, for the occurrences that are `resized`.
    """
    found = list(bookings)
    ending: dict[tuple[int, str, int], B] = {}
    for index, each in sorted(enumerate(bookings), key=lambda pair: pair[1].start):
        before = ending.pop((each.occurrence, each.instance, each.start), None)
        if each.rate and each.rate.prepaid_s != (seconds := prepaid_s(before, each) if before else 0):
            found[index] = structs.replace(each, rate=structs.replace(each.rate, prepaid_s=seconds))
        if each.occurrence in resized:
            ending[each.occurrence, each.instance, each.end] = found[index]
    return found


def repriced(bookings: Sequence[PlannedBooking]) -> list[PlannedBooking]:
    return with_prepaid(bookings, set(resized_occurrences(bookings)))


def at_last_size(bookings: Sequence[PlannedBooking]) -> list[PlannedBooking]:
    """The bookings as they would be, had their step had its last size from its start."""
    if not is_one_step(bookings):
        return list(bookings)
    start, end = min(each.start for each in bookings), max(each.end for each in bookings)
    last = [each for each in bookings if each.end == end]
    return [each if each.start == start else structs.replace(each, start=start) for each in last]


def resized(
    bookings: Sequence[PlannedBooking], size: Size, length: int, first_number: int, *, running: bool
) -> Plan:
    """The plan of a step at this size. One that runs stays where it is, and what it gains joins it."""
    first, selector, count = bookings[0], size.selector, size.selector.count
    had = tuple((each.instance, each.copies if selector.copies > 1 else 1) for each in bookings)
    gain = count - sum(copies for _, copies in had)
    if not running:
        targets = [Target(first.resource, selector, count, instances=had)]
    elif gain > 0:
        targets = [
            Target(first.resource, selector, count - gain, instances=had, fixed=True),
            Target(first.resource, selector, gain, joins=had),
        ]
    else:
        kept = _first(had, count) if size.demand == first.of_one_copy() else had
        targets = [Target(first.resource, selector, count, instances=kept, fixed=True)]
    numbers = () if running else tuple(each.number for each in bookings)
    parts = [Part(each, 0, length, size.demand, first.step, first.environments, numbers) for each in targets]
    return Plan(parts, first_number=first_number, occurrence=first.occurrence)


def until(bookings: Sequence[PlannedBooking], time: int) -> list[PlannedBooking]:
    """What has run of them by this time."""
    return [structs.replace(each, end=min(each.end, time)) for each in bookings if each.start < time]


def spliced(
    before: Sequence[PlannedBooking], found: Sequence[PlannedBooking], now: int
) -> list[PlannedBooking]:
    """The bookings of a step that is resized while it runs, given those that were `found` from now on.

    On each instance that it stays on, the booking that continues keeps its number, and with that its runner.
    """
    coming = grouped([each for each in found if each.end > now], lambda each: each.instance)
    shares = {instance: _summed(each) for instance, each in coming.items()}
    past, going_on = [], []
    for old in before:
        if old.end <= now or not (new := shares.pop(old.instance, None)):
            past += until([old], now)
        elif new.demand == old.demand:
            going_on.append(structs.replace(new, number=old.number, start=old.start))
        else:
            past += until([structs.replace(old, number=new.number)], now)
            going_on.append(structs.replace(new, number=old.number))
    return repriced([*past, *going_on, *shares.values()])


def _summed(bookings: list[PlannedBooking]) -> PlannedBooking:
    demand = {name: sum(each.demand[name] for each in bookings) for name in bookings[0].demand}
    return structs.replace(bookings[0], demand=demand, copies=sum(each.copies for each in bookings))


def _first(shares: Shares, count: int) -> Shares:
    """The first nodes or copies, as the first node of a job often leads the others."""
    kept = []
    for instance, copies in shares:
        if count > 0:
            kept.append((instance, min(copies, count)))
        count -= copies
    return tuple(kept)
