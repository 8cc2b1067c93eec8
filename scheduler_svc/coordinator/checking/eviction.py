"""Making room by preemption."""

from scheduler_svc.coordinator.checking.question import Question
from scheduler_svc.coordinator.checking.survey import Survey
from scheduler_svc.model.booking import Booking
from scheduler_svc.planning.fit import FreeCapacity
from scheduler_svc.planning.search import Candidate
from scheduler_svc.planning.victims import choose_victims, harm


def evictions(
    seen: Survey, short: dict[str, list[Candidate]], question: Question
) -> dict[str, tuple[FreeCapacity, list[Booking]]]:
    """For each short resource on which evicting makes room, the instance and victims that do least harm."""
    chosen: dict[str, tuple[FreeCapacity, list[Booking]]] = {}
    doomed: set[tuple[str, int]] = set()
    for resource, options in short.items():
        ways = []
        for option in options:
            victims = choose_victims(
                seen.instances[resource][option.room.instance],
                option,
                question.start,
                group=question.group,
                priority=question.priority,
                now=question.now,
                doomed=doomed,
            )
            if victims is not None:
                ways.append((option.room, victims))
        if ways:
            chosen[resource] = min(
                ways, key=lambda way: harm([v for v in way[1] if (v.group, v.occurrence) not in doomed])
            )
            doomed.update((victim.group, victim.occurrence) for victim in chosen[resource][1])
    return chosen
