"""Whether a plan fits at a start, and if not, what is short and when it would."""

from msgspec import Struct

from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.fit import Shortage, shortages
from scheduler_svc.planning.search import Option, Prospect, earliest_start, fitting, next_slot


class Grid(Struct, frozen=True):
    """The starts that are offered as `next_slot`."""

    step_s: int
    horizon_s: int


class Assessment(Struct, frozen=True, kw_only=True):
    prospect: Prospect
    fitting: dict[str, list[Option]]
    shortages: dict[str, dict[str, list[Shortage]]] = {}  # by resource and instance, where no instance fits
    earliest_start: int = FOREVER
    next_slot: int = FOREVER
    longest_fit_s: int = 0


def assess(prospects: list[Prospect], start: int, grid: Grid) -> Assessment:
    """The first of the plans that fits. If none does, the shortages are those of the first."""
    tried = []
    for prospect in prospects:
        fits = fitting(prospect, start)
        if all(fits.values()):
            return Assessment(prospect=prospect, fitting=fits)
        tried.append(fits)

    lacks = [_shortages(prospect, fits, start) for prospect, fits in zip(prospects, tried, strict=True)]
    first_fit = earliest_start(prospects, start)
    return Assessment(
        prospect=prospects[0],
        fitting=tried[0],
        shortages=lacks[0],
        earliest_start=first_fit,
        next_slot=next_slot(prospects, start, first_fit, grid.step_s, grid.horizon_s),
        longest_fit_s=max(_longest_fit(*each, start) for each in zip(prospects, lacks, strict=True)),
    )


def _shortages(
    prospect: Prospect, fits: dict[str, list[Option]], start: int
) -> dict[str, dict[str, list[Shortage]]]:
    return {
        resource: {option.room.instance: shortages(option.room, option.need, start) for option in options}
        for resource, options in prospect.options.items()
        if not fits[resource]
    }


def _longest_fit(prospect: Prospect, lacks: dict[str, dict[str, list[Shortage]]], start: int) -> int:
    """Until the first resource runs short on its best instance, with time left for its buffer."""
    until = min(
        max(min(shortage.start for shortage in each) for each in by_instance.values())
        - prospect.options[resource][0].room.buffer_s
        for resource, by_instance in lacks.items()
    )
    return max(until - start, 0)
