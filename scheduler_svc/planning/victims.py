"""Whom to evict: the lowest priorities first, and nobody who could be spared."""

from collections.abc import Container

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.time import later
from scheduler_svc.planning.fit import fits
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.profile import Footprint
from scheduler_svc.planning.search import Candidate


def choose_victims(
    instance: InstancePlanner,
    option: Candidate,
    start: int,
    *,
    group: str | None,
    priority: int,
    now: int,
    doomed: Container[tuple[str, int]] = (),
) -> list[Booking] | None:
    """The bookings to evict so that the need fits, or None if evicting all that it may would not do.

    Occurrences that are `doomed` on another resource cost nothing more, so they go first. Among equal
    priorities, the latest to start goes first, as it has the least work to lose.
    """
    room, need = option.room, option.need
    end = later(max((profile[-1][1] for profile in need.load.values()), default=0), start)
    lots = sorted(
        instance.evictable(group, priority, start, end, now),
        key=lambda lot: (
            (lot[0].group, lot[0].occurrence) not in doomed,
            lot[0].priority,
            -lot[0].start,
            lot[0].id,
        ),
    )
    taken: list[Footprint] = []
    while not fits(room, need, start):
        if len(taken) == len(lots):
            return None
        taken.append(instance.footprint(lots[len(taken)]))
        room = room.plus(taken[-1])

    victims: list[Booking] = []
    for lot, load in reversed(list(zip(lots, taken, strict=False))):
        spared = room.minus(load)
        if fits(spared, need, start):
            room = spared
        else:
            victims[:0] = lot
    return victims


def harm(victims: list[Booking]) -> tuple[int, int]:
    """Orders sets of victims: by their highest priority, then by how many schedulings they stop."""
    return max((victim.priority for victim in victims), default=-1), len({victim.group for victim in victims})
