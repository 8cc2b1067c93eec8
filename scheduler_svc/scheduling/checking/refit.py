"""Fitting the bookings that a scheduling already has to another window."""

from msgspec import structs

from scheduler_svc.ledger.records.scheduling import Attempt
from scheduler_svc.model.time import later
from scheduler_svc.planning.assessment import Grid
from scheduler_svc.planning.plan import Part, Plan
from scheduler_svc.planning.search import Option, Prospect, earliest_start, prospect
from scheduler_svc.scheduling.checking.finder import fit, never_fits
from scheduler_svc.scheduling.checking.finding import Finding
from scheduler_svc.scheduling.checking.question import Question
from scheduler_svc.scheduling.checking.survey import Surveyor


def refit(surveyor: Surveyor, attempt: Attempt, question: Question, grid: Grid) -> Finding:
    """A running scheduling keeps its instances, and leaves alone the resources that it is done with."""
    needed = {b.resource for b in attempt.bookings if b.end > question.now or not question.running}
    plan = _plan(attempt, needed, question.length or length_of(attempt))
    instances = {booking.resource: booking.instance for booking in attempt.bookings}
    kept = {name: instances[name] for name in plan.parts if question.running or name in attempt.pinned}
    seen = surveyor.survey(plan.parts, kept, question.group)
    whole = prospect(plan, seen.rooms)
    if seen.missing or not all(whole.options.values()):
        return never_fits(seen, plan, question.start, plan.length)

    question = structs.replace(question, preferred=instances)
    if not question.running:
        return fit(seen, [whole], question, grid)
    finding = fit(seen, [_since(whole, question.now - question.start)], question, grid)
    if not finding.bookings:
        return structs.replace(finding, earliest_start=earliest_start([whole], question.now))
    done = [booking for booking in attempt.bookings if booking.resource not in needed]
    return structs.replace(finding, bookings=done + finding.bookings)


def length_of(attempt: Attempt) -> int:
    return later(attempt.end, -attempt.start)


def _plan(attempt: Attempt, resources: set[str], length: int) -> Plan:
    """What lasted to the old end lasts to the new one, and what lies past the new one is cut off."""
    parts = [
        Part(
            booking.resource,
            booking.start - attempt.start,
            length if booking.end == attempt.end else min(length, booking.end - attempt.start),
            {} if booking.whole else booking.demand,
            booking.step,
            booking.environments,
            booking.number,
        )
        for booking in attempt.bookings
        if booking.resource in resources
    ]
    return Plan(part for part in parts if part.start < part.end)


def _since(whole: Prospect, offset: int) -> Prospect:
    options = {
        name: [Option(option.room, option.need.since(offset)) for option in each]
        for name, each in whole.options.items()
    }
    return Prospect(whole.plan, options)
