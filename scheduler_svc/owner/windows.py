"""Which instances a maintenance closes, and when."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import structs

from scheduler_svc.ledger.records.site import Repetition, StoredMaintenance
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.maintenance import OVER, Maintenance
from scheduler_svc.model.names import own_resource
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.selector import Selector, read_where
from scheduler_svc.model.time import FOREVER, LATEST, later, spell_length, spell_time, to_seconds
from scheduler_svc.owner.bookings import in_the_way
from scheduler_svc.planning import recurrence
from scheduler_svc.planning.explain import no_match, some_of
from scheduler_svc.planning.instance import InstancePlanner

Window = tuple[int, int, int, Sequence[str]]  # the occurrence, its start and end, and the instances


def read_maintenance(tx: Transaction, request: Maintenance) -> StoredMaintenance:
    """Validate a request, and turn it into a record that has no bookings yet."""
    resource_id = own_resource(request.resource, tx.peer_id)
    if resource_id not in tx.resources:
        has = some_of(tx.resources)
        raise Invalid(f"`resource`: there is no resource {resource_id} on {tx.peer_id}: it has {has}")
    asked = to_seconds(request.start, "start")
    start = tx.now if asked is None else asked
    length = _length(request, start)
    stored = StoredMaintenance(
        resource_id=resource_id,
        instance=request.instance,
        instances=tuple(dict.fromkeys(request.instances or ())),
        where=request.where,
        start=start,
        end=later(length, start),
        reason=request.reason,
    )
    names = _chosen(tx, stored)
    if size := request.rolling:
        batches = tuple(tuple(names[first : first + size]) for first in range(0, len(names), size))
        stored = structs.replace(stored, rolling=size, batches=batches)
    takes = length * max(1, len(stored.batches))
    if repetition := _repetition(request, start, takes):
        stored = structs.replace(stored, repetition=repetition)
    require_within_limit(stored, len(names))
    if request.soonest:
        start = _soonest(tx, stored, max(start, tx.now), length)
    starts = repetition.starts if repetition else (start,)
    end = later(takes, starts[-1])
    if end <= tx.now:
        raise Invalid(OVER)
    if length < FOREVER and end > LATEST:
        raise Invalid(f"The last window would end after {spell_time(LATEST)}")
    return structs.replace(stored, start=starts[0], end=end, length=length if repetition or size else None)


def selected(stored: StoredMaintenance, offer: Offer) -> Sequence[str]:
    """The instances of the offer that the maintenance names, or that match its `where`."""
    if named := stored.named:
        return [name for name in named if name in offer.capacities]
    selector = _selector(stored)
    return [name for name in offer.capacities if selector.accepts(offer.labels.get(name, {}))]


def windows(stored: StoredMaintenance, offer: Offer, now: int) -> Iterator[Window]:
    """The windows of a maintenance that are not over, earliest first."""
    batches = _batches(stored, offer)
    for occurrence, first in enumerate(stored.repetition.starts if stored.repetition else [stored.start]):
        for position, batch in enumerate(batches):
            start = first + position * (stored.length or 0)
            end = start + stored.length if stored.length else stored.end
            if batch and end > now:
                yield occurrence, start, end, batch


def require_within_limit(stored: StoredMaintenance, instances: int) -> None:
    times = len(stored.repetition.starts) if stored.repetition else 1
    if times * instances > limits.CLOSURES:
        raise Invalid(
            f"A maintenance may have {limits.CLOSURES:,} occurrences times instances: "
            f"this would close {instances:,} instances {times:,} times"
        )


def live_bookings(instance: InstancePlanner, now: int) -> list[Booking]:
    return [each for each in instance.bookings.values() if each.is_scheduled and each.end > now]


def _batches(stored: StoredMaintenance, offer: Offer) -> list[Sequence[str]]:
    if stored.rolling:
        return [[name for name in batch if name in offer.capacities] for batch in stored.batches]
    return [selected(stored, offer)]


def _selector(stored: StoredMaintenance) -> Selector:
    return Selector(where=read_where(stored.where, "where"))


def _chosen(tx: Transaction, stored: StoredMaintenance) -> Sequence[str]:
    name, offer = f"{tx.peer_id}/{stored.resource_id}", tx.resources[stored.resource_id].offer
    given = [field for field in ("instance", "instances", "where") if getattr(stored, field)]
    if len(given) > 1:
        raise Invalid(f"Give `{given[0]}` or `{given[1]}`, not both")
    if unknown := [each for each in stored.named if each not in offer.capacities]:
        has = some_of(offer.capacities)
        raise Invalid(f"`{given[0]}`: {name} has no instance {some_of(unknown)}: it has {has}")
    if not (names := selected(stored, offer)) and stored.where:
        raise Invalid(f"`where`: {no_match(name, tx.planner.fleets[stored.resource_id], _selector(stored))}")
    return names


def _length(request: Maintenance, start: int) -> int:
    """The length of each window."""
    end = to_seconds(request.end, "end")
    if request.duration_s is not None:
        if end is not None:
            raise Invalid("Give `end` or `duration_s`, not both")
        if not request.duration_s:
            raise Invalid("`duration_s` must be above zero")
        return math.ceil(request.duration_s)
    if end is None:
        if field := "cron" if request.cron else "rolling" if request.rolling else None:
            raise Invalid(f"`{field}` needs the length of each window: give `duration_s` or `end`")
        return FOREVER
    if end <= start:
        raise Invalid(OVER)
    return end - start


def _repetition(request: Maintenance, start: int, takes: int) -> Repetition | None:
    until = to_seconds(request.until, "until")
    if request.cron is None:
        if request.timezone or request.count or until is not None:
            raise Invalid("`timezone`, `count` and `until` need `cron`")
        return None
    if request.soonest:
        raise Invalid("`cron` cannot be combined with `soonest`")
    starts = recurrence.starts(request.cron, request.timezone, start, count=request.count, until=until)
    for first, second in pairwise(starts):
        if first + takes > second:
            raise Invalid(
                f"`cron` matches at {spell_time(first)} and {spell_time(second)}, "
                f"but each occurrence takes {spell_length(takes)}"
            )
    return Repetition(
        cron=request.cron, timezone=request.timezone, count=request.count, until=until, starts=tuple(starts)
    )


def _soonest(tx: Transaction, stored: StoredMaintenance, start: int, length: int) -> int:
    """The first start from `start` on at which no booking is in the way.

    Each booking rules out an open interval of starts.
    """
    offer, instances = tx.resources[stored.resource_id].offer, tx.planner.offered[stored.resource_id]
    ruled_out = [
        (
            booking.start - (position + 1) * length,
            later(booking.end, offer.buffer_s - position * length),
            booking,
        )
        for position, batch in enumerate(_batches(stored, offer))
        for name in batch
        for booking in live_bookings(instances[name], tx.now)
    ]
    for after, before, _ in sorted(ruled_out, key=lambda each: each[0]):
        if after >= start:
            break
        start = max(start, before)
    if start >= FOREVER:
        detail = f"{tx.peer_id}/{stored.resource_id} is never free for that long, as bookings have no end"
        raise in_the_way(tx, detail, [booking for *_, booking in ruled_out if booking.end == FOREVER])
    return start
