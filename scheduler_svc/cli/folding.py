"""Folds instances that are alike into ranges, so that a table of 2,000 nodes fits on a screen."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

from msgspec import structs

from scheduler_svc.cli.output import amounts
from scheduler_svc.grouping import grouped
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.ranges import ID, compress
from scheduler_svc.model.resource import InstanceView

_WIDTH = 48  # of a cell of ids or values
_UNFOLDED = 4  # a resource of so few instances has a row for each


def spell_ids(ids: Iterable[str | None]) -> str:
    """As ranges, and cut short if even those are long."""
    return _shortened(compress(filter(None, ids)))


def fold_bookings(bookings: Iterable[BookingView]) -> list[list[BookingView]]:
    """Groups of bookings that differ only in their instance, in the order of their first."""
    seen = Counter[Hashable]()

    def likeness(booking: BookingView) -> Hashable:
        rest = structs.replace(booking, id=None, instance=None, access={}, environments=[], demand={})
        alike = repr(rest), frozenset(booking.demand.items())
        seen[alike, booking.instance] += 1  # a second one on the same instance starts another group
        return alike, seen[alike, booking.instance]

    return list(grouped(bookings, likeness).values())


def fold_access(bookings: Iterable[BookingView]) -> list[tuple[list[BookingView], Mapping[str, str]]]:
    """Bookings whose access is the same but for the instance's id, and that access, with `${id}` for it."""

    def template(booking: BookingView) -> dict[str, str]:
        own_id = re.compile(rf"(?<![A-Za-z0-9]){re.escape(booking.instance or ID)}(?![A-Za-z0-9])")
        return {way: own_id.sub(ID, address) for way, address in booking.access.items()}

    def likeness(booking: BookingView) -> Hashable:
        return booking.resource, has_runner(booking) and booking.step, tuple(template(booking).items())

    groups = grouped((each for each in bookings if each.access), likeness).values()
    return [
        (group, group[0].access if all(b.access == group[0].access for b in group) else template(group[0]))
        for group in groups
    ]


def has_runner(booking: BookingView) -> bool:
    return any(way.rpartition(".")[2] == "runner" for way in booking.access)


def fold_instances(instances: Sequence[InstanceView], rows: int) -> list[list[InstanceView]]:
    """Groups of equal capacity. Labels split them further, coarsest first, for as long as `rows` suffice."""
    if len(instances) <= _UNFOLDED:
        return [[each] for each in instances]
    groups = list(grouped(instances, lambda each: amounts(each.capacity)).values())
    values = _values(instances)

    def split_by(label: str) -> list[list[InstanceView]]:
        return [
            part for group in groups for part in grouped(group, lambda each: each.labels.get(label)).values()
        ]

    for label in sorted(values, key=lambda label: len(values[label])):
        if len(finer := split_by(label)) <= rows:
            groups = finer
    return groups


def spell_labels(instances: Sequence[InstanceView]) -> str:
    """As in "gpu_model=a100,h100 rack=r[1-8]"."""
    return " ".join(f"{label}={_spell_values(values)}" for label, values in _values(instances).items())


def _spell_values(values: set[str]) -> str:
    return spell_ids(values) if len(values) > 3 else _shortened(",".join(sorted(values)))


def _values(instances: Sequence[InstanceView]) -> dict[str, set[str]]:
    values: dict[str, set[str]] = {}
    for each in instances:
        for label, value in each.labels.items():
            values.setdefault(label, set()).add(value)
    return values


def _shortened(text: str) -> str:
    """It cuts only at a comma, so that every id that is shown is whole."""
    cut = max(text.rfind(",", 0, _WIDTH), text.find(","))
    if len(text) <= _WIDTH or cut < 0:
        return text
    head = text[:cut]
    return f"{head},...{']' * (head.count('[') > head.count(']'))}"
