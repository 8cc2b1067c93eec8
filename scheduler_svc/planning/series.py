"""Fitting one plan at many starts. A series keeps to the same instances."""

from collections.abc import Callable

from msgspec import structs

from scheduler_svc.model import limits
from scheduler_svc.model.check import Occurrence, Status
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.time import FOREVER, to_end, to_time
from scheduler_svc.planning.explain import Fit, Shortages, short_warnings
from scheduler_svc.planning.fit import Assignment, Candidate, Candidates, earliest_start, fits, shortages
from scheduler_svc.planning.plan import Plan
from scheduler_svc.planning.profile import shifted
from scheduler_svc.planning.query import Query


def require_bounded(plan: Plan, occurrences: int) -> None:
    if plan.length >= FOREVER:
        raise Invalid("`cron` needs a length: give `end` or `duration_s`, or a duration for every step")
    if (count := occurrences * plan.size) > limits.BOOKINGS:
        raise Invalid(f"`cron` would make {count} bookings, and the limit is {limits.BOOKINGS}")


def most_suited(
    candidates: Candidates, starts: list[int], fits_at: Callable[[Candidate, int], bool]
) -> tuple[Candidates, int]:
    """For each target in turn, the instances that suit most of the starts left. And how many remain."""
    best, left = {}, set(starts)
    for target, each in candidates.items():
        suits = {candidate: {start for start in left if fits_at(candidate, start)} for candidate in each}
        others = dict(suits)
        for _ in range(target.nodes):
            left &= others.pop(max(others, key=lambda candidate: len(left & suits[candidate])))
        best[target] = [candidate for candidate in each if left <= suits[candidate]]
    return best, len(left)


def fit_series(plan: Plan, assignment: Assignment, query: Query, warnings: list[str]) -> Fit:
    occurrences, short = _occurrences(plan, assignment, query.series)
    free = {number: start for number, start in enumerate(query.series) if occurrences[number].available}
    missed = len(occurrences) - len(free)
    booked = free if query.skip_conflicts or not missed else {}
    warnings = _overlap_warnings(assignment, query.series, occurrences) + short_warnings(short) + warnings
    if missed:
        others = "`skip_conflicts` would book the others" if free else "none is left"
        fate = "are skipped" if booked else others
        warnings.append(f"{missed} of {len(occurrences)} occurrences do not fit, and {fate}")
    span = list(booked.values()) or query.series
    return Fit(
        status=Status.AVAILABLE if booked else Status.BUSY,
        start=span[0],
        end=span[-1] + plan.length,
        bookings=[b for number, start in booked.items() for b in plan.bookings(assignment, start, number)],
        pinned=list(query.selected),
        shortages=short,
        warnings=warnings,
        occurrences=occurrences,
    )


def _overlap_warnings(assignment: Assignment, starts: list[int], occurrences: list[Occurrence]) -> list[str]:
    """An occurrence that would fit alone has only earlier ones in its way."""
    chosen = [candidate for each in assignment.values() for candidate in each]
    for number, (start, occurrence) in enumerate(zip(starts, occurrences, strict=True)):
        if not occurrence.available and all(fits(each.free, each.demand, start) for each in chosen):
            clash = "before an earlier one has ended"
            if all(earlier.end <= occurrence.start for earlier in occurrences[:number] if earlier.available):
                clash = "within the buffer after an earlier one"
            return [f"The occurrences overlap each other: number {number} starts {clash}"]
    return []


def _occurrences(plan: Plan, assignment: Assignment, starts: list[int]) -> tuple[list[Occurrence], Shortages]:
    """An occurrence that fits counts against those after it."""
    found: list[Occurrence] = []
    short: Shortages = {}
    for start, following in zip(starts, [*starts[1:], FOREVER], strict=True):
        misses = [(t, c) for t, each in assignment.items() for c in each if not fits(c.free, c.demand, start)]
        for target, miss in misses:
            on_instance = short.setdefault(target.resource, {}).setdefault(miss.free.instance, [])
            on_instance += shortages(miss.free, miss.demand, start)
        first_fit = earliest_start([assignment], start) if misses else FOREVER
        span = {"start": to_time(start), "end": to_time(start + plan.length)}
        found.append(Occurrence(**span, available=not misses, earliest_start=to_end(first_fit)))
        if not misses:
            gap = following - start - plan.length
            assignment = {t: [_after(c, start, gap) for c in each] for t, each in assignment.items()}
    return found, short


def _after(candidate: Candidate, start: int, gap: int) -> Candidate:
    """The candidate for the next occurrence, which begins `gap` after the one at `start` has ended."""
    if gap >= candidate.free.buffer_s:
        return candidate
    # It counts as a booking, and not as a hold, since waiting for it to lapse would not help.
    load, free = shifted(candidate.demand.load, start), candidate.free
    firm = structs.replace(free, skylines=free.without_holds).minus(load).skylines
    return Candidate(structs.replace(free.minus(load), without_holds=firm), candidate.demand)
