"""Turns the refusal of a change into a `CheckResult`."""

from collections.abc import Callable

import msgspec

from scheduler_svc.client.errors import DoesNotFit
from scheduler_svc.client.wording import explain_change
from scheduler_svc.model.check import CheckResult, Layout, Status
from scheduler_svc.model.errors import Refused
from scheduler_svc.model.scheduling import ChangeRequest, SchedulingView


def refused_change(
    problem: Refused, request: ChangeRequest, present: Callable[[], SchedulingView]
) -> Refused:
    """`DoesNotFit` if capacity or a quota is the cause. `present` supplies the unchanged start or end."""
    explained = "conflicts" in problem.facts or problem.code in (Status.OVER_QUOTA, Status.NEVER_FITS)
    if not explained and problem.code != Status.BUSY:
        return problem
    old = present()
    if not explained and old.layout is Layout.RIGID:  # a flexible plan names a step, and no conflicts
        return problem
    start = request.start or old.start
    end = request.end or (old.end and start + (old.end - old.start))
    window = {"start": start.replace(microsecond=0), "end": end and end.replace(microsecond=0)}
    verdict = {"available": False, "status": problem.code, "warnings": [problem.detail]}
    result = msgspec.convert(problem.facts | window | verdict, CheckResult)
    refusal = DoesNotFit(result, explain_change(result))
    refusal.facts = problem.facts
    return refusal
