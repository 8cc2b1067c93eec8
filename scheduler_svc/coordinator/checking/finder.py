"""One check's way through the cache: survey the resources, plan, and fit.

A survey's rooms never change, so one finding sees one state of the planners, however long it takes.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Struct, structs

from scheduler_svc.coordinator.checking.finding import Finding
from scheduler_svc.coordinator.checking.fitting import fit
from scheduler_svc.coordinator.checking.polling import InstancesFailed
from scheduler_svc.coordinator.checking.question import Question
from scheduler_svc.coordinator.checking.refit import length_of, stretched
from scheduler_svc.coordinator.checking.series import fit_series
from scheduler_svc.coordinator.checking.survey import Survey, Surveyor
from scheduler_svc.coordinator.checking.warnings import too_small_warnings
from scheduler_svc.ledger.records.scheduling import Generation
from scheduler_svc.model.check import Status
from scheduler_svc.model.time import later
from scheduler_svc.planning.assessment import Grid
from scheduler_svc.planning.plan import Layouts, Plan
from scheduler_svc.planning.search import PlanCandidates, earliest_start, prospect, rest_of
from scheduler_svc.pool import Evaluation


class Finder(Struct, frozen=True):
    surveyor: Surveyor
    grid: Grid
    evaluation: Evaluation

    async def find(self, layouts: Layouts, question: Question) -> Finding:
        seen = self.surveyor.survey(layouts.graph.largest, question.selected, question.group)
        self.evaluation.weigh(layouts.size * (len(question.series) or 1) * seen.widest)
        return await _despite_failures(seen, partial(self._find, layouts, question))

    async def refit(self, attempt: Generation, question: Question) -> Finding:
        """A running scheduling keeps its instances, and leaves alone the resources that it is done with."""
        needed = {b.resource for b in attempt.bookings if b.end > question.now or not question.running}
        plan = stretched(attempt, needed, question.length or length_of(attempt))
        instances = {booking.resource: booking.instance for booking in attempt.bookings}
        kept = {name: instances[name] for name in plan.parts if question.running or name in attempt.pinned}
        seen = self.surveyor.survey(plan.parts, kept, question.group)
        self.evaluation.weigh(len(attempt.bookings) * seen.widest)
        question = structs.replace(question, preferred=instances)
        finding = await _despite_failures(seen, partial(self._refit, plan, question))
        done = [booking for booking in attempt.bookings if booking.resource not in needed]
        return structs.replace(finding, bookings=done + finding.bookings) if finding.bookings else finding

    async def _find(self, layouts: Layouts, question: Question, seen: Survey) -> Finding:
        plans, prospects = await self.evaluation.run(_prospects, layouts, seen, question.length)
        if seen.missing or not prospects:
            return _never_fits(
                seen, None if prospects else plans[-1], question.start, question.length or plans[0].length
            )
        if question.series:
            return await fit_series(self.evaluation, seen, prospects, question)
        return await fit(self.evaluation, seen, prospects, question, self.grid)

    async def _refit(self, plan: Plan, question: Question, seen: Survey) -> Finding:
        whole = await self.evaluation.run(prospect, plan, seen.rooms)
        if seen.missing or not all(whole.options.values()):
            return _never_fits(seen, plan, question.start, plan.length)
        rest = rest_of(whole, question.now - question.start) if question.running else whole
        finding = await fit(self.evaluation, seen, [rest], question, self.grid)
        if question.running and not finding.bookings:
            anew = await self.evaluation.run(earliest_start, [whole], question.now)
            return structs.replace(finding, earliest_start=anew)
        return finding


async def _despite_failures(seen: Survey, find: Callable[[Survey], Awaitable[Finding]]) -> Finding:
    while True:
        try:
            return await find(seen)
        except InstancesFailed as failure:
            seen = seen.without(failure.places)


def _prospects(layouts: Layouts, seen: Survey, length: int | None) -> tuple[list[Plan], list[PlanCandidates]]:
    """The plans, and of those that find a large enough instance of each resource, their prospects."""
    plans = layouts.plans(seen.rooms)
    return plans, [
        each for plan in plans if all((each := prospect(plan, seen.rooms, length)).options.values())
    ]


def _never_fits(seen: Survey, plan: Plan | None, start: int, length: int) -> Finding:
    too_small = too_small_warnings(plan, seen.rooms) if plan else []
    return Finding(
        status=Status.UNKNOWN if seen.failed and not seen.missing else Status.NEVER_FITS,
        start=start,
        end=later(length, start),
        warnings=seen.missing + too_small + seen.unknown + seen.failed,
    )
