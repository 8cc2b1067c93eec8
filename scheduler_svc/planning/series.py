"""Fitting one plan at many starts. A series keeps to the same instances where it can."""

from dataclasses import replace
from functools import partial
from itertools import compress, pairwise

import numpy as np
from msgspec import structs

from scheduler_svc.model import limits
from scheduler_svc.model.check import Occurrence, Status
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.time import FOREVER, spell_time, to_end, to_time
from scheduler_svc.planning.assignment import Assignment, PlanCandidates, assign, best_at, earliest_start
from scheduler_svc.planning.candidates import Candidate, Candidates, Lack
from scheduler_svc.planning.explain import Fit, remarks, short_warnings
from scheduler_svc.planning.fit import FreeCapacity, fits
from scheduler_svc.planning.graph import Target
from scheduler_svc.planning.plan import Plan, PlannedBooking
from scheduler_svc.planning.profile import shifted
from scheduler_svc.planning.query import Query

Chosen = dict[Target, list[Candidate]]


def require_bounded(plan: Plan, occurrences: int) -> None:
    if plan.length >= FOREVER:
        raise Invalid("`cron` needs a length: give `end` or `duration_s`, or a duration for every step")
    if (count := occurrences * plan.size) > limits.BOOKINGS:
        raise Invalid(f"`cron` would make {count} bookings, and the limit is {limits.BOOKINGS}")


def steadiest(plan: PlanCandidates, starts: list[int]) -> tuple[PlanCandidates, list[int]]:
    """Narrows each target in turn to the instances that have room at the most starts.

    Returns the narrowed plan, and the starts at which all of its instances have room.
    """
    left, targets = np.ones(len(starts), bool), []
    for candidates in plan.targets:
        rooms = np.array([candidates.room(start) for start in starts])
        suits = rooms > 0
        order = (-suits[left].sum(axis=0)).argsort(kind="stable")
        enough = rooms.max(axis=0)[order].cumsum().searchsorted(candidates.target.count) + 1
        left &= suits[:, order[:enough]].all(axis=1)
        steady = candidates.usable.array[suits[left].all(axis=0)]
        targets.append(replace(candidates, usable=candidates.usable.among(steady.tolist())))
    return structs.replace(plan, targets=targets), list(compress(starts, left))


def fit_series(plans: list[PlanCandidates], query: Query, warnings: list[str]) -> Fit:
    require_bounded(plans[0].plan, len(query.series))
    options = [(plan, *steadiest(plan, _in_time(plan, query) or query.series[:1])) for plan in plans]
    plan, steady, suited = max(options, key=lambda option: len(option[2]) * bool(_in_time(option[0], query)))
    timely = _in_time(plan, query)
    usual = best_at(steady, suited[0], warnings).chosen if suited else {}
    plan = plan.each(lambda candidates: _kept_to(candidates, usual))
    occurrences, free, lacks = _occurrences(plan, usual, timely)
    overlaps = _overlap_warnings(plan, timely, occurrences)
    warnings = overlaps + short_warnings(lacks) + warnings + remarks(plan.plan)
    if late := query.series[len(timely) :]:
        occurrences += [_occurrence(plan, start, available=False) for start in late]
        warnings.append(f"From number {len(timely)} on, they cannot finish by {spell_time(query.finish_by)}")

    missed = len(occurrences) - len(free)
    booked = free if query.skip_conflicts or not missed else {}
    if missed:
        others = "`skip_conflicts` would book the others" if free else "none is left"
        fate = "are skipped" if booked else others
        warnings.append(f"{missed} of {len(occurrences)} occurrences do not fit, and {fate}")
    bookings: list[PlannedBooking] = []
    for number, assignment in booked.items():
        first_number = max(number * plan.plan.size, bookings[-1].number + 1 if bookings else 0)
        bookings += plan.plan.bookings(assignment.places(), query.series[number], number, first_number)
    span = [query.series[number] for number in booked] or query.series
    return Fit(
        status=Status.AVAILABLE if booked else Status.BUSY,
        start=span[0],
        end=span[-1] + plan.plan.length,
        bookings=bookings,
        pinned=list(query.selected),
        lacks=lacks,
        warnings=warnings,
        occurrences=occurrences,
    )


def _in_time(plan: PlanCandidates, query: Query) -> list[int]:
    return [start for start in query.series if start + plan.plan.length <= query.finish_by]


def _occurrence(plan: PlanCandidates, start: int, *, available: bool) -> Occurrence:
    first_fit = to_end(FOREVER if available else earliest_start([plan], start))
    end = to_time(start + plan.plan.length)
    return Occurrence(start=to_time(start), end=end, available=available, earliest_start=first_fit)


def _kept_to(candidates: Candidates, usual: Chosen) -> Candidates:
    """An owner that gives a scheduling one instance of a resource gives it for all occurrences."""
    if not candidates.resource.fleet.offer.single_instance:
        return candidates
    kept = [each.index for each in usual.get(candidates.target, ())] or candidates.usable.indexes[:1]
    return replace(candidates, usable=candidates.usable.among(kept))


def _occurrences(
    plan: PlanCandidates, usual: Chosen, starts: list[int]
) -> tuple[list[Occurrence], dict[int, Assignment], list[Lack]]:
    """An occurrence that fits counts against those after it."""
    found: list[Occurrence] = []
    free, lacks = {}, dict[Target, Lack]()
    for number, (start, following) in enumerate(pairwise([*starts, FOREVER])):
        assignment = assign(plan, start, partial(_choose, usual, start))
        for candidates in assignment.short:
            lacks[candidates.target] = _together(lacks.get(candidates.target), candidates.lack(start))
        found.append(_occurrence(plan, start, available=not assignment.short))
        if not assignment.short:
            free[number], usual = assignment, usual or assignment.chosen
            plan = plan.each(partial(_after, assignment, start, following))
    return found, free, list(lacks.values())


def _choose(usual: Chosen, start: int, candidates: Candidates) -> list[Candidate] | None:
    """The usual instances, or as many of them as still fit."""
    candidates.checkpoint()
    same = [
        structs.replace(each, free=candidates.frees[each.index]) for each in usual.get(candidates.target, ())
    ]
    if same and all(fits(each.free, each.demand, start) for each in same):
        return same
    preferred = {candidates.target.resource: [each.free.instance for each in same]}
    return replace(candidates, query=structs.replace(candidates.query, preferred=preferred)).choose(start, [])


def _together(earlier: Lack | None, lack: Lack) -> Lack:
    if not earlier:
        return lack
    shortages = {name: each + lack.shortages.get(name, []) for name, each in earlier.shortages.items()}
    return structs.replace(earlier, free=min(earlier.free, lack.free), shortages=shortages)


def _after(taken: Assignment, start: int, following: int, candidates: Candidates) -> Candidates:
    """The candidates for the occurrence at `following`, once the one at `start` has taken its instances."""
    if following - start - candidates.plan.length >= candidates.resource.fleet.offer.buffer_s:
        return candidates
    frees: dict[int, FreeCapacity] = {}
    for target, chosen in taken.chosen.items():
        for each in chosen if target.resource == candidates.target.resource else ():
            free = frees.get(each.index, candidates.frees[each.index])
            frees[each.index] = free.minus_booked(shifted(each.demand.load, start))
    return candidates.with_frees(frees)


def _overlap_warnings(plan: PlanCandidates, starts: list[int], occurrences: list[Occurrence]) -> list[str]:
    """An occurrence that would fit alone has only earlier ones in its way."""
    for number, (start, occurrence) in enumerate(zip(starts, occurrences, strict=True)):
        if not occurrence.available and earliest_start([plan], start, start) == start:
            clash = "before an earlier one has ended"
            if all(earlier.end <= occurrence.start for earlier in occurrences[:number] if earlier.available):
                clash = "within the buffer after an earlier one"
            return [f"The occurrences overlap each other: number {number} starts {clash}"]
    return []
