"""`list`, `show` and `backends`."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from scheduler_svc.cli import views
from scheduler_svc.cli.gantt import chart_of
from scheduler_svc.cli.gantt_svg import Svg, save_chart
from scheduler_svc.cli.options import AsJson, Url, connected, typed_period
from scheduler_svc.cli.output import moment, print_json, print_list, say, zone_name
from scheduler_svc.client import Client, NotFound
from scheduler_svc.model.backend import BackendView
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.caller import Role
from scheduler_svc.model.resource import ResourceView
from scheduler_svc.model.scheduling import Order, Phase, SchedulingView, State
from scheduler_svc.model.time import to_time
from scheduler_svc.model.workflow import WorkflowView


class Listed(StrEnum):
    SCHEDULINGS = "schedulings"
    BOOKINGS = "bookings"
    RESOURCES = "resources"
    WORKFLOWS = "workflows"
    PEERS = "peers"


_TABLES: dict[Listed, Callable[[Sequence[Any]], None]] = {
    Listed.SCHEDULINGS: views.list_schedulings,
    Listed.BOOKINGS: views.list_bookings,
    Listed.RESOURCES: views.list_resources,
    Listed.WORKFLOWS: views.list_workflows,
    Listed.PEERS: views.list_peers,
}


def list_items(
    what: Annotated[Listed, Argument(case_sensitive=False)] = Listed.SCHEDULINGS,
    state: Annotated[
        State | None, Option(case_sensitive=False, help="Only schedulings in this state.")
    ] = None,
    since: Annotated[str | None, Option("--from", metavar="TIME", help="Only those that end later.")] = None,
    until: Annotated[
        str | None, Option("--to", metavar="TIME", help="Only those that start earlier.")
    ] = None,
    history: Annotated[
        bool | None, Option("--history/--live", help="Only those that are over, or only the others.")
    ] = None,
    project: Annotated[
        str | None,
        Option(metavar="NAME", help="One of your projects. An admin may list the schedulings of any."),
    ] = None,
    user: Annotated[str | None, Option(metavar="NAME", help="Only this user's schedulings.")] = None,
    resource: Annotated[
        str | None, Option(metavar="PEER/RES", help="Only schedulings on it. Either part may be '*'.")
    ] = None,
    search: Annotated[
        str | None,
        Option("--search", "-q", metavar="WORDS", help="In names, resources, metadata and reasons."),
    ] = None,
    order: Annotated[
        Order | None,
        Option(case_sensitive=False, help="By when they were made or, of those that are live, by start."),
    ] = None,
    summary: Annotated[bool, Option("--summary", help="Leave out the bookings of schedulings.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List schedulings, bookings, resources, workflows or peers."""
    filters = {
        "state": state,
        "user": user,
        "resource": resource,
        "search": search,
        "order": order,
        "summary": summary,
    }
    given = [name for name, value in filters.items() if value]
    if given and what is not Listed.SCHEDULINGS:
        raise BadParameter("It applies to schedulings only", param_hint=f"--{given[0]}")
    if (since or until or history is not None) and what not in (Listed.SCHEDULINGS, Listed.BOOKINGS):
        raise BadParameter("--from, --to, --history and --live apply to schedulings and bookings only")
    start, end = typed_period(since, until)
    start = start or (to_time(1) if history else None)  # Finished bookings are listed only for a period.
    acting_for = project
    if project and what is Listed.SCHEDULINGS:
        with connected(url, as_json) as client:
            acting_for = None if client.me().role is Role.ADMIN else project
    with connected(url, as_json, project=acting_for) as client:
        # Each is lazy, so only the one that is read asks the service.
        lists = {
            Listed.SCHEDULINGS: client.schedulings(
                state=state,
                since=start,
                until=end,
                project=project,
                user=user,
                resource=resource,
                q=search,
                order=order,
                summary=summary,
                live=True if order is Order.SOONEST else None,
            ),
            Listed.BOOKINGS: client.bookings(since=start, until=end),
            Listed.RESOURCES: client.resources(),
            Listed.WORKFLOWS: client.workflows(),
            Listed.PEERS: client.peers(),
        }
        items = [item for item in lists[what] if history in (None, _is_over(item))]
    table = partial(views.list_schedulings, by_start=False) if order else _TABLES[what]
    print_list(items, as_json, table, f"No {what}.")


def show(
    name: Annotated[str, Argument(metavar="ID", help="A scheduling's id, a workflow's id, or PEER/RES.")],
    svg: Svg = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show one scheduling, workflow or resource.

    A scheduling of several steps has a chart. Only a flexible one remembers their order, and so shows waits
    and the critical path. An owner's admin can also show, and cancel, another peer's scheduling by its id.
    """
    with connected(url, as_json) as client:
        found = _find(client, name)
    chart = (
        chart_of(found.bookings, found.transfers, found.after) if isinstance(found, SchedulingView) else None
    )
    match found:
        case _ if as_json:
            print_json(found)
        case SchedulingView():
            views.show_scheduling(found, whole=True, chart=chart)
        case WorkflowView():
            views.show_workflow(found)
        case ResourceView():
            views.show_resource(found)
    save_chart(chart, svg)


def backends(url: Url = None, as_json: AsJson = False) -> None:
    """Show whether each back end answers, and how it differs from the ledger. For admins."""
    with connected(url, as_json) as client:
        found = list(client.backends())
    print_list(found, as_json, _show_backends, "No back ends.")


def _show_backends(found: Sequence[BackendView]) -> None:
    for each in found:
        name = " ".join(filter(None, (each.kind.title(), each.version)))
        say(f"{name} answers." if each.reachable else f"{name} cannot be used: {each.detail}")
        if not each.leads:
            say("  Another replica compares it with the ledger.")
        elif each.reconciled_at:
            found_then = "it differed:" if each.differences else "it agreed with the ledger."
            say(f"  At {moment(each.reconciled_at)} {zone_name()}, {found_then}")
        for difference in each.differences:
            say(f"    {difference}")
        for gap in each.not_enforced:
            say(f"  Not enforced: {gap}")


def _is_over(item: object) -> bool:
    if isinstance(item, SchedulingView):
        return item.phase is Phase.ENDED
    return isinstance(item, BookingView) and item.end is not None and item.end <= datetime.now(UTC)


def _find(client: Client, name: str) -> SchedulingView | WorkflowView | ResourceView:
    if "/" in name:
        for resource in client.resources():
            if resource.resource == name:
                return resource
        raise NotFound(f"There is no resource {name!r}")
    try:
        return client.scheduling(name)
    except NotFound:
        try:
            return client.workflow(name)
        except NotFound:
            raise NotFound(f"There is no scheduling or workflow {name!r} at {client.url}") from None
