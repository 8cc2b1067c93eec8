"""Answering a recurring check: every occurrence is fitted, and all are booked or none."""

from functools import partial

from scheduler_svc.coordinator.checking.choice import choose
from scheduler_svc.coordinator.checking.finding import Finding, placed
from scheduler_svc.coordinator.checking.polling import poll
from scheduler_svc.coordinator.checking.question import Question
from scheduler_svc.coordinator.checking.survey import Survey
from scheduler_svc.coordinator.checking.warnings import remarks, short_warnings
from scheduler_svc.model import limits
from scheduler_svc.model.check import Occurrence, Status
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.time import FOREVER, to_end, to_time
from scheduler_svc.planning.assessment import Shortages
from scheduler_svc.planning.plan import Plan
from scheduler_svc.planning.search import Candidate, PlanCandidates
from scheduler_svc.planning.series import Miss, best_options, free_starts, misses
from scheduler_svc.pool import Evaluation


async def fit_series(
    evaluation: Evaluation, seen: Survey, prospects: list[PlanCandidates], question: Question
) -> Finding:
    starts = question.series
    _require_bounded(prospects[0].plan, len(starts))
    ways = []
    for prospect in prospects:
        free = await poll(evaluation, prospect.options, partial(free_starts, starts))
        ways.append((prospect.plan, *await evaluation.run(best_options, free, starts)))
    plan, suited, _ = max(ways, key=lambda way: way[2])
    options, warnings = choose(seen, suited, plan, starts[0], question)
    return await evaluation.run(_finding, seen, plan, options, question, warnings)


def _finding(
    seen: Survey, plan: Plan, options: dict[str, Candidate], question: Question, warnings: list[str]
) -> Finding:
    starts, rooms = question.series, {name: option.room for name, option in options.items()}
    missed = misses(plan, options, starts)
    free = {number: start for number, start in enumerate(starts) if number not in missed}
    booked = free if question.skip_conflicts or not missed else {}

    shortages: Shortages = {}
    for miss in missed.values():
        for name, each in miss.shortages.items():
            shortages.setdefault(name, {rooms[name].instance: []})[rooms[name].instance] += each
    warnings = short_warnings(shortages) + seen.unknown + seen.failed + warnings + remarks(plan)
    if missed:
        fate = (
            "are skipped" if booked else "`skip_conflicts` would book the others" if free else "none is left"
        )
        warnings.append(f"{len(missed)} of {len(starts)} occurrences do not fit, and {fate}")
    span = list(booked.values()) or starts
    return Finding(
        status=(Status.UNKNOWN if seen.unknown else Status.AVAILABLE) if booked else Status.BUSY,
        start=span[0],
        end=span[-1] + plan.length,
        bookings=[each for number, start in booked.items() for each in placed(plan, rooms, start, number)],
        pinned=list(question.selected),
        shortages=shortages,
        warnings=warnings,
        occurrences=[
            _occurrence(start, plan.length, missed.get(number)) for number, start in enumerate(starts)
        ],
    )


def _occurrence(start: int, length: int, miss: Miss | None) -> Occurrence:
    return Occurrence(
        start=to_time(start),
        end=to_time(start + length),
        available=miss is None,
        earliest_start=to_end(miss.earliest_start) if miss else None,
    )


def _require_bounded(plan: Plan, occurrences: int) -> None:
    if plan.length >= FOREVER:
        raise Invalid("`cron` needs a length: give `end` or `duration_s`, or a duration for every step")
    if (count := occurrences * sum(map(len, plan.parts.values()))) > limits.BOOKINGS:
        raise Invalid(f"`cron` would make {count} bookings, and the limit is {limits.BOOKINGS}")
