"""What was found, and how it is told to the caller."""

from collections.abc import Iterable

from msgspec import Struct

from scheduler_svc.model.booking import Booking, view_booking
from scheduler_svc.model.check import PLAN_TAKES, CheckResult, Conflict, Occurrence, Status
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.quantities import spell_amount, to_number
from scheduler_svc.model.time import FOREVER, LAST_YEAR, LATEST, spell_length, spell_span, to_end, to_time
from scheduler_svc.planning.fit import FreeCapacity, Shortage, lacking
from scheduler_svc.planning.plan import Instances, Plan, PlannedBooking
from scheduler_svc.planning.query import Query

MOST_CONFLICTS = 1_000

NO_END = "No later start fits either: open-ended bookings or maintenance are in the way"
NOT_EVICTABLE = (
    "Evicting would not make room. It spares equal and higher priorities, maintenance, "
    "and bookings that are being confirmed or changed or are part of another preemption"
)

Shortages = dict[str, dict[str, list[Shortage]]]  # by resource and instance


class Fit(Struct, frozen=True, kw_only=True):
    """Where a query fits, or why it does not and when it would."""

    status: Status
    start: int
    end: int
    bookings: list[PlannedBooking] = []
    pinned: list[str] = []  # resources on which the user chose the instance
    victims: dict[str, list[Booking]] = {}  # by resource
    needed_at: dict[str, int] = {}  # by the victim's id
    shortages: Shortages = {}
    warnings: list[str] = []
    next_slot: int = FOREVER
    earliest_start: int = FOREVER
    longest_fit_s: int | None = None
    occurrences: list[Occurrence] = []


def reply(fit: Fit, query: Query) -> CheckResult:
    if LATEST < fit.end < FOREVER:
        raise Invalid(f"With this `start` and `duration_s`, it would end after the year {LAST_YEAR}")
    available = fit.status is Status.AVAILABLE or (fit.status is Status.UNKNOWN and query.assume_available)
    return CheckResult(
        available=available,
        status=fit.status,
        start=to_time(fit.start),
        end=to_end(fit.end),
        next_slot=to_end(fit.next_slot),
        earliest_start=to_end(fit.earliest_start),
        longest_fit_s=fit.longest_fit_s,
        conflicts=_conflicts(fit.shortages),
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
            view_booking(b.resource, b, step=b.step, occurrence=b.occurrence if fit.occurrences else None)
            for b in (fit.bookings if available else ())
        ],
        occurrences=fit.occurrences,
    )


def _conflicts(shortages: Shortages) -> list[Conflict]:
    found: list[Conflict] = []
    for resource, by_instance in shortages.items():
        for instance, each in by_instance.items():
            found += [
                Conflict(
                    resource=resource,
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


def short_warnings(shortages: Shortages) -> list[str]:
    """A line for each resource, about the instance that lasts longest."""
    lines = []
    for resource, by_instance in shortages.items():
        firsts = {name: min(each, key=lambda shortage: shortage.start) for name, each in by_instance.items()}
        instance, first = max(firsts.items(), key=lambda pair: (pair[1].start, pair[1].free))
        others = f", and no other of its {len(firsts)} instances fits" if len(firsts) > 1 else ""
        lines.append(
            f"{resource} is short of {spell_amount(first.dimension, first.needed - first.free)} "
            f"{spell_span(first.start, first.end)} on {instance} ({first.cause}){others}"
        )
    return lines


def too_small_warnings(plan: Plan, instances: Instances) -> list[str]:
    """A line for each target that would not fit even if its resource were empty."""
    lines = []
    for target, suited in plan.candidates(instances).items():
        resource, usable = target.resource, instances[target.resource]
        offered = [free.instance for free in usable]
        wanted = sum(other.nodes for other in plan.parts if other.resource == resource)
        if suited and (len(suited) < target.nodes or len(usable) < wanted):
            lines.append(f"{resource} can never give {wanted} instances: {len(suited)} are large enough")
        elif gone := [name for name in target.instances if target.fixed and name not in offered]:
            lines.append(f"{resource} has no instance {gone[0]}: it has {some_of(offered)}")
        elif not suited:
            peaks = [(free, plan.demand(target, free.capacity).peak) for free in usable]
            free, peak = min(peaks, key=lambda pair: _shortfall(*pair))
            dimensions = lacking(free.capacity, peak)
            needed = " and ".join(spell_amount(name, peak[name]) for name in dimensions)
            total = " and ".join(spell_amount(name, free.capacity.get(name, 0)) for name in dimensions)
            closest = ", which comes closest," if len(usable) > 1 else ""
            lines.append(f"{resource} can never give {needed}: {free.instance}{closest} has {total} in all")
    return lines


def _shortfall(free: FreeCapacity, peak: dict[str, int]) -> float:
    return sum(1 - free.capacity.get(name, 0) / peak[name] for name in lacking(free.capacity, peak))


def remarks(plan: Plan) -> list[str]:
    lines = [
        f"Steps on {target.resource} are serialised, as together they exceed an instance"
        for target in plan.serialised
    ]
    if plan.length < plan.takes < FOREVER:
        takes, window = spell_length(plan.takes), spell_length(plan.length)
        lines.append(f"{PLAN_TAKES} {takes}, which is longer than the window of {window}")
    return lines


def some_of(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed if len(listed) <= 10 else [*listed[:10], "..."]) or "none"
