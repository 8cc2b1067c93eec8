"""Fitting plans at one start: which instances fit, and where none does, why not and when."""

from scheduler_svc.coordinator.checking.choice import choose
from scheduler_svc.coordinator.checking.eviction import evictions
from scheduler_svc.coordinator.checking.finding import Finding, placed
from scheduler_svc.coordinator.checking.polling import poll
from scheduler_svc.coordinator.checking.question import Question
from scheduler_svc.coordinator.checking.survey import Survey
from scheduler_svc.coordinator.checking.warnings import NO_END, NOT_EVICTABLE, remarks, short_warnings
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.check import Status
from scheduler_svc.model.time import FOREVER, LATEST, later
from scheduler_svc.planning.assessment import Grid, Outlook, Shortages, outlook
from scheduler_svc.planning.fit import fits, shortages
from scheduler_svc.planning.search import Candidate, PlanCandidates, earliest_start
from scheduler_svc.pool import Evaluation

Options = dict[str, list[Candidate]]


async def fit(
    evaluation: Evaluation, seen: Survey, prospects: list[PlanCandidates], question: Question, grid: Grid
) -> Finding:
    start = question.start
    if question.when_possible:
        soonest = await evaluation.run(earliest_start, prospects, start, LATEST)
        start = soonest if soonest < FOREVER else start
    prospect, fitting, lacks = await _first_that_fits(evaluation, prospects, start)
    plan, short = prospect.plan, lacks[0] if lacks else {}
    chances = await evaluation.run(outlook, prospects, lacks, start, grid) if lacks else Outlook()

    options, warnings = choose(seen, fitting, plan, start, question)
    rooms = {resource: option.room for resource, option in options.items()}
    victims: dict[str, list[Booking]] = {}
    if question.preemption:
        for resource, way in evictions(
            seen, {name: prospect.options[name] for name in short}, question
        ).items():
            rooms[resource], victims[resource] = way

    if available := len(rooms) == len(fitting):
        status = Status.UNKNOWN if seen.unknown else Status.AVAILABLE
    else:
        status = Status.BUSY
        warnings += [NO_END] * (chances.earliest_start == FOREVER) + [NOT_EVICTABLE] * question.preemption
    return Finding(
        status=status,
        start=start,
        end=later(plan.length, start),
        bookings=await evaluation.run(placed, plan, rooms, start) if available else [],
        pinned=list(question.selected),
        victims=victims if available else {},
        shortages=short,
        warnings=short_warnings(short) + seen.unknown + seen.failed + warnings + remarks(plan),
        next_slot=chances.next_slot,
        earliest_start=chances.earliest_start,
        longest_fit_s=chances.longest_fit_s if question.length else None,
    )


async def _first_that_fits(
    evaluation: Evaluation, prospects: list[PlanCandidates], start: int
) -> tuple[PlanCandidates, Options, list[Shortages]]:
    """With the instances that fit it. If no plan fits, it is the first, and what each lacks is listed."""
    tried = []
    for prospect in prospects:
        answers = await poll(evaluation, prospect.options, lambda each: fits(each.room, each.need, start))
        fitting = {resource: [option for option, fit in each if fit] for resource, each in answers.items()}
        if all(fitting.values()):
            return prospect, fitting, []
        tried.append(fitting)

    lacks = []
    for prospect, fitting in zip(prospects, tried, strict=True):
        short = {resource: options for resource, options in prospect.options.items() if not fitting[resource]}
        causes = await poll(evaluation, short, lambda each: shortages(each.room, each.need, start))
        lacks.append(
            {name: {option.room.instance: why for option, why in each} for name, each in causes.items()}
        )
    return prospects[0], tried[0], lacks
