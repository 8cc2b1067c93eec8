"""Whether and when a need fits on one instance.

`earliest` is the one fit function: checks, holds, changes, quotas and maintenance all decide by it.
"""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct, structs

from scheduler_svc.model.check import Cause
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.time import FOREVER, later
from scheduler_svc.planning.profile import Footprint, negated, peak, widest
from scheduler_svc.planning.skyline import Skyline

MOST_SHORTAGES = 50  # reported for one dimension of one instance


class FreeCapacity(Struct, frozen=True, kw_only=True):
    """What was free on an instance at the moment when it was looked at."""

    instance: str
    capacity: Amounts
    buffer_s: int = 0
    free: dict[str, Skyline]
    free_of_holds: dict[str, Skyline]
    maintenance: tuple[tuple[int, int], ...] = ()

    def plus(self, load: Footprint) -> "FreeCapacity":
        return structs.replace(self, free=raised(self.free, load))

    def minus(self, load: Footprint) -> "FreeCapacity":
        return self.plus({dimension: negated(profile) for dimension, profile in load.items()})


class DemandProfile:
    """A load to be fitted, with its times counted from its start."""

    __slots__ = ("_within", "boxes", "load", "peak")

    def __init__(self, load: Footprint) -> None:
        self.load = load
        self.peak = peak(load)
        self._within: Amounts | None = None
        self.boxes = [
            (dimension, start, FOREVER if end == FOREVER else end - start, amount)
            for dimension, profile in load.items()
            for start, end, amount in widest(profile)
        ]
        if len(self.boxes) > len(load):
            self.boxes.sort(key=lambda box: box[2] * box[3] / self.peak[box[0]], reverse=True)

    def is_within(self, capacity: Amounts) -> bool:
        """Whether it would fit an empty instance. It is asked of the same one again and again."""
        if capacity is not self._within and lacking(capacity, self.peak):
            return False
        self._within = capacity
        return True

    def since(self, offset: int) -> "DemandProfile":
        """Without the part before `offset`, which has already run."""
        if offset <= 0:
            return self
        return DemandProfile(
            {
                dimension: rest
                for dimension, profile in self.load.items()
                if (
                    rest := [
                        (max(start, offset), end, amount) for start, end, amount in profile if end > offset
                    ]
                )
            }
        )


class Shortage(Struct, frozen=True):
    dimension: str
    needed: int
    free: int
    start: int
    end: int
    cause: Cause


def raised(skylines: dict[str, Skyline], load: Footprint) -> dict[str, Skyline]:
    if not load:
        return skylines
    return {name: line.plus(load[name]) if name in load else line for name, line in skylines.items()}


def lacking(capacity: Amounts, demand: Amounts) -> list[str]:
    """The dimensions in which `demand` is above the total capacity."""
    return [dimension for dimension, amount in demand.items() if amount > capacity.get(dimension, 0)]


def earliest(room: FreeCapacity, need: DemandProfile, start: int, latest: int = FOREVER - 1) -> int:
    """The first start in [start, latest] at which the need fits, or else FOREVER.

    Each box moves the start up to where it fits, until all agree. A box that moved it is asked first
    from then on, as it is likely to do so again.
    """
    if start > latest or not need.is_within(room.capacity):
        return FOREVER
    boxes, index = need.boxes.copy(), 0
    while index < len(boxes):
        dimension, offset, length, amount = boxes[index]
        found = room.free[dimension].earliest(
            amount, start + offset, length, min(latest + offset, FOREVER - 1)
        )
        if found == FOREVER:
            return FOREVER
        if found > start + offset:
            start = found - offset
            boxes.insert(0, boxes.pop(index))
            index = 0
        index += 1
    return start


def fits(room: FreeCapacity, need: DemandProfile, start: int) -> bool:
    return earliest(room, need, start, start) == start


def shortages(room: FreeCapacity, need: DemandProfile, start: int) -> list[Shortage]:
    """Why a need that is within the total capacity does not fit at `start`."""
    return [
        shortage
        for dimension in need.peak
        for shortage in islice(_shortages(room, need, start, dimension), MOST_SHORTAGES)
    ]


def _shortages(room: FreeCapacity, need: DemandProfile, start: int, dimension: str) -> Iterator[Shortage]:
    free, firm, profile = room.free[dimension], room.free_of_holds[dimension], need.load[dimension]
    for begins, ends, amount in profile:
        end = later(ends, start)
        for since, lasts_until, lowest in free.dips(amount, start + begins, end):
            until = min(lasts_until, end)
            if room.maintenance and any(
                closes < until and since < opens for closes, opens in room.maintenance
            ):
                cause = Cause.MAINTENANCE
            elif firm is not free and firm.first_below(amount, since, until) == until:
                cause = Cause.HOLD
            else:
                cause = Cause.BOOKING
            # A shortage that outlasts the need is shown for as long as it stays as it is.
            shown_until = lasts_until if ends == profile[-1][1] else until
            yield Shortage(dimension, amount, max(lowest, 0), since, shown_until, cause)
