"""What was found, and how it is told to the caller."""

from collections.abc import Iterable

from msgspec import Struct, structs

from scheduler_svc.model.booking import Booking, view_booking
from scheduler_svc.model.check import (
    PLAN_TAKES,
    CheckResult,
    Conflict,
    Occurrence,
    Shortfall,
    Status,
    Transfer,
)
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.price import Price, to_text
from scheduler_svc.model.quantities import spell_amount, to_number
from scheduler_svc.model.selector import Selector
from scheduler_svc.model.time import (
    FOREVER,
    LAST_YEAR,
    LATEST,
    spell_length,
    spell_span,
    spell_time,
    to_end,
    to_time,
)
from scheduler_svc.planning.candidates import Candidates, Lack
from scheduler_svc.planning.critical_path import trace
from scheduler_svc.planning.fit import FreeCapacity, lacking
from scheduler_svc.planning.fleet import Fleet
from scheduler_svc.planning.plan import Plan, PlannedBooking
from scheduler_svc.planning.pricing import price_of
from scheduler_svc.planning.query import Query

MOST_CONFLICTS = 1_000  #: `conflicts` that a result lists
MOST_REASONS = 10  # listed when none of the resources that `*` may stand for can ever fit

NO_END = "No later start fits either: open-ended bookings or maintenance are in the way"
TOGETHER = "{} has too few instances for all the steps that run on it at the same time"
NOT_EVICTABLE = (
    "Evicting would not make room. It spares equal and higher priorities, maintenance, "
    "and bookings that are being confirmed or changed or are part of another preemption"
)


class Fit(Struct, frozen=True, kw_only=True):
    """Where a query fits, or why it does not and when it would."""

    status: Status
    start: int
    end: int
    bookings: list[PlannedBooking] = []
    price: Price = {}
    pinned: list[str] = []  # resources on which the user chose the instance
    victims: dict[str, list[Booking]] = {}  # by resource
    needed_at: dict[str, int] = {}  # by the victim's id
    lacks: list[Lack] = []
    warnings: list[str] = []
    next_slot: int = FOREVER
    earliest_start: int = FOREVER
    longest_fit_s: int | None = None
    largest_fit: int = 0
    transfers: list[Transfer] = []
    occurrences: list[Occurrence] = []
    late: bool = False  # no start meets `finish_by`


def reply(fit: Fit, query: Query) -> CheckResult:
    if LATEST < fit.end < FOREVER:
        raise Invalid(f"With this `start` and `duration_s`, it would end after the year {LAST_YEAR}")
    available = fit.status is Status.AVAILABLE or (fit.status is Status.UNKNOWN and query.assume_available)
    result = CheckResult(
        available=available,
        status=fit.status,
        start=to_time(fit.start),
        end=to_end(fit.end),
        price=to_text(fit.price) if fit.price else {},
        next_slot=to_end(fit.next_slot),
        earliest_start=to_end(fit.earliest_start),
        longest_fit_s=fit.longest_fit_s,
        largest_fit=fit.largest_fit or None,
        shortfalls=[
            Shortfall(
                resource=each.target.resource,
                needed=each.target.count + each.target.joined,
                free=each.free + each.target.joined,
            )
            for each in (fit.lacks if fit.status is Status.BUSY else ())
        ],
        conflicts=_conflicts(fit.lacks),
        warnings=fit.warnings + query.plans.warnings,
        preemptible=query.preemption,
        victims=[
            view_booking(
                resource,
                victim,
                id=victim.id,
                priority=victim.priority,
                needed_at=to_end(fit.needed_at.get(victim.id, FOREVER)),
            )
            for resource, victims in fit.victims.items()
            for victim in victims
        ],
        bookings=[
            view_booking(
                b.resource,
                b,
                step=b.step,
                occurrence=b.occurrence if fit.occurrences else None,
                price=to_text(price_of([b])) if b.rate else {},
            )
            for b in (fit.bookings if available else ())
        ],
        transfers=fit.transfers,
        occurrences=fit.occurrences,
    )
    if not query.flexible:
        return result
    waits, path = trace(
        result.bookings, fit.transfers, {each.id: each.after for each in query.flexible.steps}
    )
    return structs.replace(result, waits=waits, critical_path=path)


def _conflicts(lacks: list[Lack]) -> list[Conflict]:
    found: list[Conflict] = []
    for lack in lacks:
        for instance, each in lack.shortages.items():
            found += [
                Conflict(
                    resource=lack.target.resource,
                    instance=instance,
                    dimension=shortage.dimension,
                    needed=to_number(shortage.dimension, shortage.needed),
                    free=to_number(shortage.dimension, shortage.free),
                    start=to_time(shortage.start),
                    end=to_end(shortage.end),
                    cause=shortage.cause,
                )
                for shortage in each[: MOST_CONFLICTS - len(found)]
            ]
    return found


def short_warnings(lacks: list[Lack]) -> list[str]:
    """A line for each target: how many are free or, if it needs one, what the closest instance lacks."""
    lines = []
    for lack in lacks:
        target, resource = lack.target, lack.target.resource
        needed, has = target.count + target.joined, lack.free + target.joined
        if needed > 1:
            free = {0: "none is", 1: "1 is"}.get(has, f"{has} are")
            lines.append(f"{resource}: needs {target.selector.spell(needed)}, {free} free")
            continue
        firsts = {name: min(each, key=lambda short: short.start) for name, each in lack.shortages.items()}
        instance, first = max(firsts.items(), key=lambda pair: (pair[1].start, pair[1].free))
        others = f", and no other of its {lack.instances} instances fits" if lack.instances > 1 else ""
        lines.append(
            f"{resource} is short of {spell_amount(first.dimension, first.needed - first.free)} "
            f"{spell_span(first.start, first.end)} on {instance} ({first.cause}){others}"
        )
    return lines


def why_never(candidates: Candidates, plan: Plan) -> str | None:
    """Why a target would not fit even if its resource were empty, or None if it would."""
    target, fleet, matching = candidates.target, candidates.resource.fleet, candidates.matching
    resource, most = target.resource, candidates.most_when_empty()
    if most >= target.count:
        return None
    if gone := [name for name, _ in target.instances if target.fixed and name not in fleet.indexes]:
        return f"{resource} has no instance {gone[0]}: it has {some_of(fleet.names)}"
    if target.joins:
        needed, most = target.selector.spell(target.count + target.joined), most + target.joined
        return f"{resource} can never give {needed} with those that it runs on: at most {most} fit"
    if not matching.indexes:
        return no_match(resource, fleet, target.selector)
    if candidates.usable.indexes:
        which = " of those that match" if len(matching.indexes) < len(fleet.names) else ""
        return f"{resource} can never give {target.selector.spell(target.count)}: at most {most}{which} fit"
    frees = [candidates.frees[index] for index in matching.indexes]
    peaks = [(free, plan.demand(target, free.capacity).peak) for free in frees]
    free, peak = min(peaks, key=lambda pair: _share_missing(*pair))
    dimensions = lacking(free.capacity, peak)
    needed = " and ".join(spell_amount(name, peak[name]) for name in dimensions)
    total = " and ".join(spell_amount(name, free.capacity.get(name, 0)) for name in dimensions)
    closest = ", which comes closest," if len(frees) > 1 else ""
    return f"{resource} can never give {needed}: {free.instance}{closest} has {total} in all"


def _share_missing(free: FreeCapacity, peak: dict[str, int]) -> float:
    return sum(1 - free.capacity.get(name, 0) / peak[name] for name in lacking(free.capacity, peak))


def no_match(resource: str, fleet: Fleet, selector: Selector) -> str:
    """It names the first label that nothing matches or, if only their combination fails, all of them."""
    labelled = fleet.offer.labels.values()
    asked = dict.fromkeys([each.label for each in selector.where] + [selector.same] * bool(selector.same))
    values = {name: sorted({labels[name] for labels in labelled if name in labels}) for name in asked}
    if absent := [name for name in asked if not values[name]]:
        names = some_of(sorted({name for labels in labelled for name in labels}))
        return f"No instance of {resource} has the label {absent[0]}: its labels are {names}"
    failing = [each for each in selector.where if not any(map(each.accepts, values[each.label]))][:1]
    wanted = " and ".join(map(str, failing or selector.where)) or f"the label {selector.same}"
    found = "; ".join(
        f"{name} is {some_of(values[name])}" for name in [each.label for each in failing] or asked
    )
    chosen = "selected " if fleet.select(selector).indexes else ""
    return f"No {chosen}instance of {resource} has {wanted}: {found}"


def remarks(plan: Plan) -> list[str]:
    lines = [
        f"Steps on {target.resource} are serialised, as together they exceed an instance"
        for target in plan.serialised
    ]
    if plan.length < plan.takes < FOREVER:
        takes, window = spell_length(plan.takes), spell_length(plan.length)
        lines.append(f"{PLAN_TAKES} {takes}, which is longer than the window of {window}")
    return lines


def too_late(finish_by: int, earliest_start: int) -> str:
    return f"It cannot finish by {spell_time(finish_by)}, even from {spell_time(earliest_start)}"


def some_of(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed if len(listed) <= 10 else [*listed[:10], "..."]) or "none"
