"""What the service answers, laid out for people."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from scheduler_svc.cli.output import local_zone, print_table, say, zone_name
from scheduler_svc.client.wording import explain, spell_length, spell_moment
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.check import CheckResult, Status
from scheduler_svc.model.feed import PeerView
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.quantities import Numbers, Quantities, spell_number, to_amounts, to_numbers
from scheduler_svc.model.resource import ResourceView
from scheduler_svc.model.scheduling import SchedulingView
from scheduler_svc.model.workflow import WorkflowView

_BOOKINGS_SHOWN = 20
_VERDICTS = {
    Status.AVAILABLE: "Available",
    Status.BUSY: "Busy",
    Status.NEVER_FITS: "Never fits",
    Status.OVER_QUOTA: "Over quota",
    Status.UNKNOWN: "Unknown",
}


def show_result(result: CheckResult) -> None:
    verdict = _VERDICTS[result.status]
    if result.available:
        verdict = "Available by preemption" if result.victims else verdict
        verdict = "Assumed available" if result.status is Status.UNKNOWN else verdict
    say(f"{verdict}: {_window(result.start, result.end)}.")
    show_caveats(result, "Confirming evicts:")
    if result.victims:
        say("It books:")
    _show_plan(result.bookings)
    if result.held:
        say(f"The earlier hold stays: {_window(result.held.start, result.held.end)}.")
    elif result.available and result.scheduling_id:
        _show_hold(result.scheduling_id, result.hold_expires_at)


def show_caveats(result: CheckResult, victims_heading: str) -> None:
    if result.conflicts:
        say(explain(result, local_zone()))
    # The service repeats each shortage as a warning, in UTC.
    told = tuple(f"{conflict.resource} is short" for conflict in result.conflicts)
    for warning in result.warnings:
        if not warning.startswith(told):
            say(f"Warning: {warning}" if result.available else warning)
    if result.victims:
        say(victims_heading)
        _print_bookings(result.victims)


def show_scheduling(scheduling: SchedulingView, *, whole: bool = False) -> None:
    name = f" ({scheduling.name})" if scheduling.name else ""
    window = _window(scheduling.start, scheduling.end)
    say(f"{scheduling.state.capitalize()} {scheduling.scheduling_id}{name}: {window}.")
    if whole:
        say(
            f"Phase {scheduling.phase}, project {scheduling.project}, "
            f"priority {scheduling.priority}, revision {scheduling.revision}."
        )
    if scheduling.when_possible:
        say("Until it starts, it may move earlier as capacity frees.")
    _show_plan(scheduling.bookings, whole=whole)
    access = {(each.resource, each.instance): each.access for each in scheduling.bookings if each.access}
    for (resource, instance), ways in access.items():
        say(f"Access to {resource} ({instance}): {_access(ways)}")
    if scheduling.hold_expires_at:
        _show_hold(scheduling.scheduling_id, scheduling.hold_expires_at)


def show_workflow(workflow: WorkflowView) -> None:
    say(f"Workflow {workflow.id}" + (f": {workflow.name}" if workflow.name else ""))
    if workflow.steps:
        print_table(
            ("Step", "Resource", "Demand", "Length", "After"),
            (
                (
                    step.id,
                    step.resource,
                    _demand(step.demand),
                    _length(step.duration_s),
                    ", ".join(step.after),
                )
                for step in workflow.steps
            ),
        )
    if workflow.storage:
        print_table(
            ("Storage", "Resource", "Demand", "Used by"),
            (
                (item.id, item.resource, _demand(item.demand), ", ".join(item.used_by) or "all steps")
                for item in workflow.storage
            ),
        )


def list_schedulings(schedulings: Sequence[SchedulingView]) -> None:
    print_table(
        ("Id", "Name", "State", "Start", "End", "Priority", "Peers"),
        (
            (
                each.scheduling_id,
                each.name,
                each.state,
                _moment(each.start),
                _moment(each.end, each.start),
                each.priority or None,
                ", ".join(sorted({peer_of(booking.resource) for booking in each.bookings})),
            )
            for each in sorted(schedulings, key=lambda each: each.start)
        ),
    )
    say(f"Times are in {zone_name()}.")


def list_bookings(bookings: Sequence[BookingView]) -> None:
    print_table(
        ("Scheduling", "State", "Resource", "Instance", "Start", "End", "Demand", "Priority"),
        ((each.scheduling_id, each.state, *_booking_cells(each)) for each in _in_order(bookings)),
    )
    say(f"Times are in {zone_name()}.")


def list_resources(resources: Sequence[ResourceView]) -> None:
    rows: list[Sequence[object]] = []
    for each in resources:
        rows += [
            (each.resource, each.kind, instance.id, _amounts(instance.capacity))
            for instance in each.instances
        ] or [(each.resource, each.kind, "none", None)]
    print_table(("Resource", "Kind", "Instance", "Capacity"), rows)


def list_workflows(workflows: Sequence[WorkflowView]) -> None:
    print_table(
        ("Id", "Name", "Steps", "Resources"),
        ((each.id, each.name, len(each.steps), _resources_of(each)) for each in workflows),
    )


def list_peers(peers: Sequence[PeerView]) -> None:
    print_table(
        ("Id", "Planner", "Age", "Seq"),
        (
            (each.peer_id, "fresh" if each.fresh else "stale", spell_length(each.age_s), each.seq)
            for each in peers
        ),
    )


def _show_plan(bookings: Sequence[BookingView], *, whole: bool = False) -> None:
    shown = _in_order(bookings)[: None if whole else _BOOKINGS_SHOWN]
    if shown:
        _print_bookings(shown)
    if len(shown) < len(bookings):
        say(f"And {len(bookings) - len(shown)} more bookings: --json has them all.")


def _print_bookings(bookings: Sequence[BookingView]) -> None:
    print_table(
        ("Step", "Resource", "Instance", "Start", "End", "Demand", "Priority"),
        ((each.step if len(bookings) > 1 else None, *_booking_cells(each)) for each in bookings),
    )


def _show_hold(scheduling_id: str, expires_at: datetime | None) -> None:
    say(f"Held until {_moment(expires_at)}. To keep it: scheduler-svc confirm {scheduling_id}")


def _booking_cells(booking: BookingView) -> tuple[object, ...]:
    start, end = _moment(booking.start), _moment(booking.end, booking.start)
    return booking.resource, booking.instance, start, end, _amounts(booking.demand), booking.priority or None


def _in_order(bookings: Sequence[BookingView]) -> list[BookingView]:
    return sorted(bookings, key=lambda booking: (booking.start, booking.resource))


def _resources_of(workflow: WorkflowView) -> str:
    used = {step.resource for step in workflow.steps} | {item.resource for item in workflow.storage}
    return ", ".join(sorted(used))


def _window(start: datetime, end: datetime | None) -> str:
    if end is None:
        return f"from {_moment(start)} {zone_name()}, with no end"
    return (
        f"{_moment(start)} to {_moment(end, start)} {zone_name()} ({_length((end - start).total_seconds())})"
    )


def _moment(moment: datetime | None, beside: datetime | None = None) -> str:
    return spell_moment(moment, local_zone(), beside) if moment else "open"


def _length(seconds: float | None) -> str:
    return "to the end" if seconds is None else spell_length(seconds)


def _amounts(numbers: Numbers) -> str:
    return ", ".join(spell_number(*each) for each in numbers.items()) or "whole instance"


def _demand(quantities: Quantities) -> str:
    return _amounts(to_numbers(to_amounts(quantities, "demand")))


def _access(ways: Mapping[str, str]) -> str:
    return ", ".join(f"{way} {address}" for way, address in ways.items())
