"""Answering a recurring check: every occurrence is fitted, and all are booked or none."""

from scheduler_svc.model import limits
from scheduler_svc.model.check import Occurrence, Status
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.time import FOREVER, to_end, to_time
from scheduler_svc.planning.plan import Plan
from scheduler_svc.planning.search import Prospect
from scheduler_svc.planning.series import best_options, misses
from scheduler_svc.scheduling.checking.choice import choose
from scheduler_svc.scheduling.checking.finding import (
    Finding,
    Shortages,
    placed,
    remarks,
    short_warnings,
    unknown_warnings,
)
from scheduler_svc.scheduling.checking.question import Question
from scheduler_svc.scheduling.checking.survey import Survey


def fit_series(seen: Survey, prospects: list[Prospect], question: Question) -> Finding:
    starts = question.series
    _require_bounded(prospects[0].plan, len(starts))
    plan, (suited, _) = max(
        ((each.plan, best_options(each, starts)) for each in prospects), key=lambda way: way[1][1]
    )
    options, placement_warnings = choose(seen, suited, plan, starts[0], question)
    rooms = {name: option.room for name, option in options.items()}
    missed = misses(plan, options, starts)
    free = {number: start for number, start in enumerate(starts) if number not in missed}
    fits = bool(free) and (not missed or question.skip_conflicts)

    shortages: Shortages = {}
    for miss in missed.values():
        for name, each in miss.shortages.items():
            shortages.setdefault(name, {rooms[name].instance: []})[rooms[name].instance] += each
    warnings = short_warnings(shortages) + unknown_warnings(seen.unknown) + placement_warnings + remarks(plan)
    if missed:
        outcome = (
            "are skipped" if fits else "`skip_conflicts` would book the others" if free else "none is left"
        )
        warnings.append(f"{len(missed)} of {len(starts)} occurrences do not fit, and {outcome}")
    span = list(free.values()) if fits else starts
    return Finding(
        status=(Status.UNKNOWN if seen.unknown else Status.AVAILABLE) if fits else Status.BUSY,
        start=span[0],
        end=span[-1] + plan.length,
        bookings=[b for number, start in free.items() for b in placed(plan, rooms, start, number)]
        if fits
        else [],
        pinned=list(question.selected),
        shortages=shortages,
        warnings=warnings,
        occurrences=[
            Occurrence(
                start=to_time(start),
                end=to_time(start + plan.length),
                available=number not in missed,
                earliest_start=to_end(missed[number].earliest_start) if number in missed else None,
            )
            for number, start in enumerate(starts)
        ],
    )


def _require_bounded(plan: Plan, occurrences: int) -> None:
    if plan.length >= FOREVER:
        raise Invalid("`cron` needs a length: give `end` or `duration_s`, or a duration for every step")
    if (count := occurrences * sum(map(len, plan.parts.values()))) > limits.BOOKINGS:
        raise Invalid(f"`cron` would make {count} bookings, and the limit is {limits.BOOKINGS}")
