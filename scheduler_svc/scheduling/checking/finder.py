"""Fitting plans to the cached planners. Nothing here waits, so one finding sees one state of the cache."""

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.check import Status
from scheduler_svc.model.time import FOREVER, LATEST, later
from scheduler_svc.planning.assessment import Assessment, Grid, assess
from scheduler_svc.planning.fit import Room
from scheduler_svc.planning.plan import Layouts, Plan
from scheduler_svc.planning.search import Prospect, earliest_start, prospect
from scheduler_svc.planning.victims import choose_victims, harm
from scheduler_svc.scheduling.checking.choice import choose
from scheduler_svc.scheduling.checking.finding import (
    Finding,
    placed,
    remarks,
    short_warnings,
    too_small_warnings,
    unknown_warnings,
)
from scheduler_svc.scheduling.checking.question import Question
from scheduler_svc.scheduling.checking.series import fit_series
from scheduler_svc.scheduling.checking.survey import Survey, Surveyor

NO_END = "No later start fits either: open-ended bookings or maintenance are in the way"
NOT_EVICTABLE = (
    "Evicting would not make room. It spares equal and higher priorities, maintenance, "
    "and bookings that are being confirmed or changed or are part of another preemption"
)


def find(surveyor: Surveyor, layouts: Layouts, question: Question, grid: Grid) -> Finding:
    seen = surveyor.survey(layouts.graph.largest, question.selected, question.group)
    plans = layouts.plans(seen.rooms)
    prospects = [each for plan in plans if (each := _prospect(plan, seen, question.length))]
    if seen.missing or not prospects:
        length = question.length or plans[0].length
        return never_fits(seen, None if prospects else plans[-1], question.start, length)
    return fit_series(seen, prospects, question) if question.series else fit(seen, prospects, question, grid)


def never_fits(seen: Survey, plan: Plan | None, start: int, length: int) -> Finding:
    too_small = too_small_warnings(plan, seen.rooms) if plan else []
    warnings = seen.missing + too_small + unknown_warnings(seen.unknown)
    return Finding(status=Status.NEVER_FITS, start=start, end=later(length, start), warnings=warnings)


def fit(seen: Survey, prospects: list[Prospect], question: Question, grid: Grid) -> Finding:
    start = question.start
    if question.when_possible and (soonest := earliest_start(prospects, start, LATEST)) < FOREVER:
        start = soonest
    assessment = assess(prospects, start, grid)
    plan = assessment.prospect.plan
    options, placement_warnings = choose(seen, assessment.fitting, plan, start, question)
    rooms = {resource: option.room for resource, option in options.items()}
    victims = _evict(seen, assessment, question, rooms) if question.preemption else {}
    fits = len(rooms) == len(assessment.fitting)
    warnings = short_warnings(assessment.shortages) + unknown_warnings(seen.unknown)
    if not fits and assessment.earliest_start == FOREVER:
        warnings.append(NO_END)
    if not fits and question.preemption:
        warnings.append(NOT_EVICTABLE)
    return Finding(
        status=(Status.UNKNOWN if seen.unknown else Status.AVAILABLE) if fits else Status.BUSY,
        start=start,
        end=later(plan.length, start),
        bookings=placed(plan, rooms, start) if fits else [],
        pinned=list(question.selected),
        victims=victims if fits else {},
        shortages=assessment.shortages,
        warnings=warnings + placement_warnings + remarks(plan),
        next_slot=assessment.next_slot,
        earliest_start=assessment.earliest_start,
        longest_fit_s=assessment.longest_fit_s if assessment.shortages and question.length else None,
    )


def _prospect(plan: Plan, seen: Survey, length: int | None) -> Prospect | None:
    """None if some resource has no instance that is large enough."""
    found = prospect(plan, seen.rooms)
    if not all(found.options.values()):
        return None
    if length is None:
        return found
    suited = {resource: [option.room for option in options] for resource, options in found.options.items()}
    return prospect(plan.at_peak(length), suited)


def _evict(
    seen: Survey, assessment: Assessment, question: Question, rooms: dict[str, Room]
) -> dict[str, list[Booking]]:
    """Add to `rooms` the instance of each short resource on which evicting does the least harm."""
    chosen: dict[str, list[Booking]] = {}
    doomed: set[tuple[str, int]] = set()
    for resource in assessment.shortages:
        ways = []
        for option in assessment.prospect.options[resource]:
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
            rooms[resource], chosen[resource] = min(
                ways, key=lambda way: harm([v for v in way[1] if (v.group, v.occurrence) not in doomed])
            )
            doomed.update((victim.group, victim.occurrence) for victim in chosen[resource])
    return chosen
