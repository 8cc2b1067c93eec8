"""Results, schedulings, bookings, resources, workflows and peers, laid out for people."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from scheduler_svc.cli.folding import (
    fold_access,
    fold_bookings,
    fold_instances,
    has_runner,
    spell_ids,
    spell_labels,
)
from scheduler_svc.cli.gantt import Chart, show_chart
from scheduler_svc.cli.jobs import is_at_risk, show_reservations
from scheduler_svc.cli.money import show_price, show_tariffs, spell_price
from scheduler_svc.cli.output import (
    amounts,
    local_zone,
    moment,
    name_the_zone,
    print_table,
    say,
    span,
    window,
    zone_name,
)
from scheduler_svc.cli.people import show_changes, show_origin
from scheduler_svc.client.wording import explain, explain_change, is_explained, reword
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.check import NO_SUCH_PEER, CheckResult, Layout, Slots, Status
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.feed import PeerView
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.quantities import Quantities, to_amounts, to_numbers
from scheduler_svc.model.ranges import compress
from scheduler_svc.model.resource import ResourceView
from scheduler_svc.model.scheduling import Phase, SchedulingView, State
from scheduler_svc.model.selector import read_selector
from scheduler_svc.model.time import spell_length
from scheduler_svc.model.workflow import Step, Storage, WorkflowView

_BOOKINGS_SHOWN = 20
_BOOKING_HEADINGS = ("Resource", "Instance", "Nodes", "Start", "End", "Demand", "Priority", "Needed", "Price")
_ROWS_IN_A_LIST, _ROWS_OF_ONE = 6, 60  # for the instances of a resource
_HEADLINES = {
    Status.AVAILABLE: "Available",
    Status.BUSY: "Busy",
    Status.NEVER_FITS: "Never fits",
    Status.OVER_QUOTA: "Over quota",
    Status.UNKNOWN: "Unknown",
}


def show_result(result: CheckResult, chart: Chart | None = None) -> None:
    for warning in result.warnings:
        if NO_SUCH_PEER in warning:
            say(f"{warning}.")
    headline = _HEADLINES[result.status]
    if result.available:
        headline = "Available by preemption" if result.victims else headline
        headline = "Assumed available" if result.status is Status.UNKNOWN else headline
    say(f"{headline}: {_extent(result.start, result.end, len(result.occurrences))}.")
    show_caveats(result, "Confirming evicts:")
    if result.victims:
        say("It books:")
    if result.occurrences:
        _show_missed(result)
    _show_plan(result.bookings)
    show_chart(chart)
    show_price(result.price)
    if result.held:
        say(f"The earlier hold stays: {window(result.held.start, result.held.end)}.")
    elif result.available and result.scheduling_id:
        _show_hold(result.scheduling_id, result.hold_expires_at)


def show_slots(slots: Slots) -> None:
    if slots.items:
        print_table(
            ("First start", "Latest start", "Price"),
            [(*span(each.start, each.latest_start), spell_price(each.price)) for each in slots.items],
        )
    else:
        earliest = f" The earliest start is {moment(slots.earliest_start)}." if slots.earliest_start else ""
        say(f"{_HEADLINES[slots.status]}: there is no slot.{earliest}")
    for warning in slots.warnings:
        say(("Warning: " if slots.items else "") + reword(warning, local_zone()))
    if slots.next:
        say("There are more: give a higher --limit.")
    if slots.items or slots.earliest_start:
        name_the_zone()


def show_caveats(result: CheckResult, victims_heading: str) -> None:
    if result.conflicts or result.status is Status.OVER_QUOTA:
        say(explain(result, local_zone()))
    for warning in () if result.status is Status.OVER_QUOTA else result.warnings:
        if not is_explained(warning, result) and NO_SUCH_PEER not in warning:
            line = reword(warning, local_zone()).replace("`skip_conflicts`", "--skip-conflicts")
            say(f"Warning: {line}" if result.available else line)
    if result.victims:
        say(victims_heading)
        _print_bookings(fold_bookings(result.victims), _BOOKINGS_SHOWN)
        explain_needed(result.victims)


def explain_needed(victims: Sequence[BookingView]) -> None:
    if any(each.needed_at for each in victims):
        say("What has started runs until it is needed. The rest ends at once.")


def show_refused_change(result: CheckResult, layout: Layout) -> None:
    no_plan = f"no plan from {moment(result.start)} {zone_name()} on"
    asked = no_plan if layout is Layout.FLEXIBLE else window(result.start, result.end)
    say(f"{_HEADLINES[result.status]}: {asked}. Nothing has changed.")
    say(explain_change(result, local_zone()))


def show_started(scheduling: SchedulingView) -> None:
    which = "".join(f"occurrence {each.occurrence} of " for each in scheduling.occurrences)
    say(f"Started {which}{_title(scheduling)}: {window(scheduling.start, scheduling.end)}.")
    _show_plan(scheduling.bookings)
    _show_access(scheduling.bookings)


def show_scheduling(scheduling: SchedulingView, *, whole: bool = False, chart: Chart | None = None) -> None:
    extent = _extent(scheduling.start, scheduling.end, len(scheduling.occurrences))
    say(f"{scheduling.state.capitalize()} {_title(scheduling)}: {extent}.")
    if scheduling.coordinator:
        say(f"This is the part on this peer. Its coordinator is {scheduling.coordinator}.")
    elif whole:
        say(
            f"Phase {scheduling.phase}, project {scheduling.project}, "
            f"priority {scheduling.priority}, revision {scheduling.revision}."
        )
    if whole:
        show_origin(scheduling)
    notices = {
        f"Occurrence {each.occurrence}": each.preempted_at
        for each in scheduling.occurrences
        if each.state is State.CONFIRMED
    }
    for which, time in (notices or {"It": scheduling.preempted_at}).items():
        if time and scheduling.state is State.CONFIRMED:
            say(f"{which} will be preempted at {moment(time)}, when its capacity is needed.")
    if scheduling.when_possible and scheduling.state is State.PREEMPTED:
        say("It will be booked again at its next fit, unless you cancel it.")
    elif scheduling.when_possible and scheduling.phase is Phase.UPCOMING:
        say("Until it starts, it may move earlier as capacity frees.")
    if scheduling.checkin_by:
        say(f"Check in by {moment(scheduling.checkin_by)}: scheduler-svc checkin {scheduling.scheduling_id}")
    elif scheduling.checked_in_at:
        say(f"Checked in at {moment(scheduling.checked_in_at)}.")
    _show_plan(scheduling.bookings, whole=whole)
    show_chart(chart)
    show_price(scheduling.price)
    for state in (State.CANCELLED, State.PREEMPTED):
        lost = [str(each.occurrence) for each in scheduling.occurrences if each.state is state]
        if lost and scheduling.state is not state:
            say(f"{state.capitalize()} occurrences: {', '.join(lost)}.")
    _show_access(scheduling.bookings)
    if whole:
        show_changes(scheduling)
    if scheduling.hold_expires_at:
        _show_hold(scheduling.scheduling_id, scheduling.hold_expires_at)


def list_schedulings(schedulings: Sequence[SchedulingView], *, by_start: bool = True) -> None:
    print_table(
        ("Id", "Name", "User", "State", "Start", "End", "Occurrences", "Priority", "Price", "Peers"),
        (
            (
                each.scheduling_id,
                each.name,
                each.user,
                _state(each.state, each.bookings),
                *span(each.start, each.end),
                len(each.occurrences) or None,
                each.priority or None,
                spell_price(each.price),
                ", ".join(sorted({peer_of(booking.resource) for booking in each.bookings})),
            )
            for each in (sorted(schedulings, key=lambda each: each.start) if by_start else schedulings)
        ),
    )
    name_the_zone()


def list_bookings(bookings: Sequence[BookingView]) -> None:
    print_owned(bookings)
    name_the_zone()


def print_owned(bookings: Sequence[BookingView]) -> None:
    print_table(
        ("Scheduling", "For", "State", *_BOOKING_HEADINGS),
        (
            (alike[0].scheduling_id, _whose(alike[0]), _state(alike[0].state, alike), *_booking_cells(alike))
            for alike in fold_bookings(_in_order(bookings))
        ),
    )


def _show_plan(bookings: Sequence[BookingView], *, whole: bool = False) -> None:
    if not (groups := fold_bookings(_in_order(bookings))):
        return
    _print_bookings(groups, len(groups) if whole else _BOOKINGS_SHOWN)
    for alike in groups if whole else ():
        ids = [each.instance for each in alike if each.instance]
        if (in_full := compress(ids)) != spell_ids(ids):
            which = "" if alike[0].occurrence is None else f" in occurrence {alike[0].occurrence}"
            say(f"All instances of {alike[0].step or alike[0].resource}{which}: {in_full}")


def _print_bookings(groups: Sequence[Sequence[BookingView]], most: int) -> None:
    named = len({alike[0].step for alike in groups[:most]}) > 1
    print_table(
        ("Occurrence", "Step", *_BOOKING_HEADINGS),
        (
            (alike[0].occurrence, alike[0].step if named else None, *_booking_cells(alike))
            for alike in groups[:most]
        ),
    )
    if untold := sum(map(len, groups[most:])):
        say(f"And {untold} more bookings: --json has them all.")


def _show_missed(result: CheckResult) -> None:
    missed = [(number, each) for number, each in enumerate(result.occurrences) if not each.available]
    if missed:
        print_table(
            ("Busy occurrence", "Start", "End", "Earliest"),
            (
                (
                    number,
                    *span(each.start, each.end),
                    each.earliest_start and moment(each.earliest_start, each.start),
                )
                for number, each in missed[:_BOOKINGS_SHOWN]
            ),
        )


def _show_access(bookings: Sequence[BookingView]) -> None:
    """Bookings that are reached alike share a line, unless they have runners of their own."""
    lines = Counter[tuple[str, object]]()
    for alike, access in fold_access(bookings):
        resource, step = alike[0].resource, has_runner(alike[0]) and alike[0].step
        lines[resource, step] += 1
        if lines[resource, step] <= _BOOKINGS_SHOWN:
            place = f"{resource} ({spell_ids(each.instance for each in alike)})" + (
                f" for {step}" if step else ""
            )
            say(f"Access to {place}: " + ", ".join(f"{way} {address}" for way, address in access.items()))
    if untold := sum(max(0, count - _BOOKINGS_SHOWN) for count in lines.values()):
        say(f"And {untold} more ways of access: --json has them all.")
    show_reservations(bookings)


def _show_hold(scheduling_id: str, expires_at: datetime | None) -> None:
    say(f"Held until {moment(expires_at)}. To keep it: scheduler-svc confirm {scheduling_id}")


def _booking_cells(alike: Sequence[BookingView]) -> tuple[object, ...]:
    booking = alike[0]
    demand = amounts(booking.demand) or "whole instance"
    return (
        booking.resource,
        spell_ids(each.instance for each in alike),
        len(alike) if len(alike) > 1 else None,
        *span(booking.start, booking.end),
        demand,
        booking.priority or None,
        booking.needed_at and moment(booking.needed_at),
        spell_price(*(each.price for each in alike)),
    )


def _state(state: str | None, bookings: Sequence[BookingView]) -> str | None:
    return f"{state}, at risk" if is_at_risk(bookings) else state


def _whose(booking: BookingView) -> str | None:
    return booking.project or (booking.coordinator and f"peer:{booking.coordinator}")


def _title(scheduling: SchedulingView) -> str:
    return scheduling.scheduling_id + (f" ({scheduling.name})" if scheduling.name else "")


def _extent(start: datetime, end: datetime | None, occurrences: int) -> str:
    return (f"{occurrences} occurrences, " if occurrences > 1 else "") + window(start, end)


def _in_order(bookings: Sequence[BookingView]) -> list[BookingView]:
    return sorted(bookings, key=lambda booking: (booking.start, booking.resource))


def show_workflow(workflow: WorkflowView) -> None:
    say(f"Workflow {workflow.id}" + (f": {workflow.name}" if workflow.name else ""))
    if workflow.steps:
        print_table(
            ("Step", "Resource", "On", "Demand", "Length", "After"),
            (
                (
                    step.id,
                    step.resource,
                    _selection(step),
                    _demand(step.demand),
                    _length(step.duration_s),
                    ", ".join(step.after),
                )
                for step in workflow.steps
            ),
        )
    if workflow.storage:
        print_table(
            ("Storage", "Resource", "On", "Demand", "Used by"),
            (
                (
                    item.id,
                    item.resource,
                    _selection(item),
                    _demand(item.demand),
                    ", ".join(item.used_by) or "all steps",
                )
                for item in workflow.storage
            ),
        )


def list_resources(resources: Sequence[ResourceView], most: int = _ROWS_IN_A_LIST) -> None:
    rows: list[Sequence[object]] = []
    for each in resources:
        groups = fold_instances(each.instances, most)
        rest = [instance for alike in groups[most:] for instance in alike]
        rows += [
            (
                each.resource,
                each.kind,
                spell_ids(instance.id for instance in alike) or "none",
                len(alike) if len(alike) > 1 else None,
                "other sizes" if alike is rest else amounts(alike[0].capacity if alike else {}),
                spell_labels(alike),
            )
            for alike in groups[:most] + [rest] * bool(rest) or [[]]
        ]
    print_table(("Resource", "Kind", "Instance", "Nodes", "Capacity", "Labels"), rows)


def show_resource(resource: ResourceView) -> None:
    list_resources([resource], _ROWS_OF_ONE)
    if resource.backend:
        say(f"{resource.backend.kind.title()} holds its confirmed bookings.")
    if resource.pack:
        say("It fills the fullest instance first, to keep whole ones free.")
    if resource.checkin_within_s:
        say(f"A booking needs a check-in within {spell_length(resource.checkin_within_s)} of its start.")
    if resource.default_per_gpu:
        say(f"Each GPU comes with {amounts(resource.default_per_gpu)}, unless the demand says otherwise.")
    if resource.tariffs:
        show_tariffs(resource.tariffs)
    for warning in resource.warnings:
        say(f"{warning}.")


def list_workflows(workflows: Sequence[WorkflowView]) -> None:
    print_table(
        ("Id", "Name", "Steps", "Resources"),
        ((each.id, each.name, len(each.steps), _resources_of(each)) for each in workflows),
    )


def list_peers(peers: Sequence[PeerView]) -> None:
    print_table(
        ("Id", "Planner", "Age", "Seq", "Warning"),
        (
            (
                each.peer_id,
                "fresh" if each.fresh else "stale",
                spell_length(each.age_s),
                each.seq,
                each.warning,
            )
            for each in peers
        ),
    )


def _resources_of(workflow: WorkflowView) -> str:
    used = {step.resource for step in workflow.steps} | {item.resource for item in workflow.storage}
    return ", ".join(sorted(used))


def _selection(item: Step | Storage) -> str:
    """As in "4 nodes in one rack, gpu_model=h100"."""
    how_many = (item.nodes, item.copies, item.same) if isinstance(item, Step) else ()
    selector = read_selector(item.id, item.where, *how_many)
    return ", ".join([selector.spell(selector.count)] * (selector.count > 1) + [*map(str, selector.where)])


def _length(seconds: float | None) -> str:
    return "to the end" if seconds is None else spell_length(seconds)


def _demand(quantities: Quantities) -> str:
    try:
        return amounts(to_numbers(to_amounts(quantities, "demand"))) or "whole instance"
    except Invalid as problem:  # an earlier release may have stored it
        return problem.detail
