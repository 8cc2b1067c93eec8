"""For a plan that does not fit at a start: when it would, and for how long it does."""

from msgspec import Struct

from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.fit import Shortage
from scheduler_svc.planning.search import PlanCandidates, earliest_start, next_slot

Shortages = dict[str, dict[str, list[Shortage]]]  # by resource and instance, where no instance fits


class Grid(Struct, frozen=True):
    """The starts that are offered as `next_slot`."""

    step_s: int
    horizon_s: int


class Outlook(Struct, frozen=True):
    earliest_start: int = FOREVER
    next_slot: int = FOREVER
    longest_fit_s: int | None = None


def outlook(prospects: list[PlanCandidates], lacks: list[Shortages], start: int, grid: Grid) -> Outlook:
    """The best that any of the plans offers, given what each lacks."""
    first_fit = earliest_start(prospects, start)
    return Outlook(
        first_fit,
        next_slot(prospects, start, first_fit, grid.step_s, grid.horizon_s),
        max(_longest_fit(*each, start) for each in zip(prospects, lacks, strict=True)),
    )


def _longest_fit(prospect: PlanCandidates, lacks: Shortages, start: int) -> int:
    """Until the first resource runs short on its best instance, with time left for its buffer."""
    until = min(
        max(min(shortage.start for shortage in each) for each in by_instance.values())
        - prospect.options[resource][0].room.buffer_s
        for resource, by_instance in lacks.items()
    )
    return max(until - start, 0)
