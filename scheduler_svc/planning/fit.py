"""Whether and when a demand fits on one instance.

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


class FreeCapacity(Struct, frozen=True, kw_only=True, eq=False):
    """What is free on an instance over all time. It never changes: a booking makes a new one."""

    instance: str
    capacity: Amounts
    buffer_s: int = 0
    skylines: dict[str, Skyline]
    without_holds: dict[str, Skyline]  # what would be free if every hold lapsed
    maintenance: tuple[tuple[int, int], ...] = ()

    def plus(self, load: Footprint) -> "FreeCapacity":
        return structs.replace(self, skylines=raised(self.skylines, load))

    def emptied(self) -> "FreeCapacity":
        skylines = {name: Skyline.flat(amount) for name, amount in self.capacity.items()}
        return structs.replace(self, skylines=skylines, without_holds=skylines, maintenance=())

    def minus(self, load: Footprint) -> "FreeCapacity":
        return self.plus({dimension: negated(profile) for dimension, profile in load.items()})

    def minus_booked(self, load: Footprint) -> "FreeCapacity":
        """Like `minus`, but a shortage that the load causes is blamed on a booking, and not on a hold."""
        firm = structs.replace(self, skylines=self.without_holds).minus(load).skylines
        return structs.replace(self.minus(load), without_holds=firm)


class DemandProfile:
    """A footprint to be fitted, with its times counted from its start.

    It fits where all its `boxes` do. A box is a dimension, an offset, a length and an amount.
    """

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
        """Whether it would fit an empty instance. The last capacity that passed is remembered."""
        if capacity is not self._within and lacking(capacity, self.peak):
            return False
        self._within = capacity
        return True

    def times(self, copies: int) -> "DemandProfile":
        if copies == 1:
            return self
        load = {
            name: [(start, end, n * copies) for start, end, n in each] for name, each in self.load.items()
        }
        return DemandProfile(load)

    def since(self, offset: int) -> "DemandProfile":
        """Without the part before `offset`, which has already run."""
        if offset <= 0:
            return self
        rest = {
            dimension: [(max(start, offset), end, amount) for start, end, amount in profile if end > offset]
            for dimension, profile in self.load.items()
        }
        return DemandProfile({dimension: profile for dimension, profile in rest.items() if profile})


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


def earliest(free: FreeCapacity, demand: DemandProfile, start: int, latest: int = FOREVER - 1) -> int:
    """The first start in [start, latest] at which the demand fits, or else FOREVER.

    Each box moves the start up to where it fits, until all agree. A box that moved it is asked first
    from then on, as it is likely to do so again.
    """
    if start > latest or not demand.is_within(free.capacity):
        return FOREVER
    boxes, index = demand.boxes.copy(), 0
    while index < len(boxes):
        dimension, offset, length, amount = boxes[index]
        line = free.skylines[dimension]
        found = line.earliest(amount, start + offset, length, min(latest + offset, FOREVER - 1))
        if found == FOREVER:
            return FOREVER
        if found > start + offset:
            start = found - offset
            boxes.insert(0, boxes.pop(index))
            index = 0
        index += 1
    return start


def fits(free: FreeCapacity, demand: DemandProfile, start: int) -> bool:
    return earliest(free, demand, start, start) == start


def shortages(free: FreeCapacity, demand: DemandProfile, start: int) -> list[Shortage]:
    """Why a demand that is within the total capacity does not fit at `start`."""
    found: list[Shortage] = []
    for dimension in demand.peak:
        found += islice(shortages_of(free, demand, start, dimension), MOST_SHORTAGES)
    return found


def shortages_of(free: FreeCapacity, demand: DemandProfile, start: int, dimension: str) -> Iterator[Shortage]:
    line, firm, profile = free.skylines[dimension], free.without_holds[dimension], demand.load[dimension]
    for begins, ends, amount in profile:
        end = later(ends, start)
        for since, lasts_until, lowest in line.dips(amount, start + begins, end):
            until = min(lasts_until, end)
            if any(closes < until and since < opens for closes, opens in free.maintenance):
                cause = Cause.MAINTENANCE
            elif firm is not line and firm.first_below(amount, since, until) == until:
                cause = Cause.HOLD
            else:
                cause = Cause.BOOKING
            # A shortage that outlasts the demand is shown up to the next change of the free amount.
            shown_until = lasts_until if ends == profile[-1][1] else until
            yield Shortage(dimension, amount, max(lowest, 0), since, shown_until, cause)


def most_copies(free: FreeCapacity, demand: DemandProfile, start: int, most: int) -> int:
    """How many times the demand fits at `start`, up to `most`."""
    for dimension, offset, length, amount in demand.boxes:
        least = free.skylines[dimension].least(start + offset, later(length, start + offset))
        most = min(most, max(0, least // amount))
    return most
