"""Putting one question to every instance. One that fails is left out, and hides no other's answer."""

from collections.abc import Callable
from typing import TypeVar

import structlog

from scheduler_svc.planning.search import Candidate
from scheduler_svc.pool import Evaluation

T = TypeVar("T")

log = structlog.get_logger()


class InstancesFailed(Exception):
    def __init__(self, places: list[tuple[str, str]]) -> None:
        self.places = places  # resource and instance


async def poll(
    evaluation: Evaluation, options: dict[str, list[Candidate]], ask: Callable[[Candidate], T]
) -> dict[str, list[tuple[Candidate, T]]]:
    asked = [(resource, option) for resource, each in options.items() for option in each]
    results = await evaluation.each(ask, [option for _, option in asked])
    answers: dict[str, list[tuple[Candidate, T]]] = {resource: [] for resource in options}
    failed = []
    for (resource, option), result in zip(asked, results, strict=True):
        if isinstance(result, Exception):
            log.error(
                "an instance failed in a check",
                resource=resource,
                instance=option.room.instance,
                exc_info=result,
            )
            failed.append((resource, option.room.instance))
        else:
            answers[resource].append((option, result))
    if failed:
        raise InstancesFailed(failed)
    return answers
