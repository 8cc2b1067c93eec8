"""Choosing among the instances that fit."""

from scheduler_svc.model.resource import Placement
from scheduler_svc.model.time import later
from scheduler_svc.planning.fit import Room
from scheduler_svc.planning.placement import scores
from scheduler_svc.planning.plan import Part
from scheduler_svc.planning.search import Option
from scheduler_svc.scheduling.checking.survey import Survey


def choose(
    survey: Survey,
    resource: str,
    options: list[Option],
    parts: list[Part],
    start: int,
    preferred: str | None = None,
) -> Option:
    """The preferred instance, or else the best by the resource's placement. Ties go by id."""
    if len(options) == 1:
        return options[0]
    since, until = start + min(part.start for part in parts), later(max(part.end for part in parts), start)
    rooms = {option.room.instance: option for option in options}
    if preferred in rooms:
        return rooms[preferred]
    placement = survey.planners[resource].offers[resource.partition("/")[2]].placement
    if placement is Placement.BASIC:
        return rooms[min(rooms, key=lambda name: (survey.instance(resource, name).count(since, until), name))]

    everywhere = survey.rooms[resource]
    score = scores(
        {room.instance: room.capacity for room in everywhere},
        {room.instance: _booked(room, since, until) for room in everywhere},
        {option.room.instance: option.need.peak for option in options},
    )
    return rooms[min(rooms, key=lambda name: (-score[name], name))]


def _booked(room: Room, since: int, until: int) -> dict[str, int]:
    return {name: total - room.free[name].least(since, until) for name, total in room.capacity.items()}
