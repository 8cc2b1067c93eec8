"""`maintenance add`, `maintenance list` and `maintenance remove`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from scheduler_svc.cli import views
from scheduler_svc.cli.options import AsJson, Url, connected, typed_length, typed_time
from scheduler_svc.cli.outcome import Exit
from scheduler_svc.cli.output import print_json, print_table, say
from scheduler_svc.cli.spelling import name_the_zone, span, window
from scheduler_svc.client import InTheWay
from scheduler_svc.model.maintenance import MaintenanceView
from scheduler_svc.model.page import Page

commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

WindowId = Annotated[str, Argument(metavar="ID", help="The window's name.")]


@commands.command("add")
def add_maintenance(
    window_id: WindowId,
    on: Annotated[str, Option(metavar="RES", help="One of this peer's resources.")],
    instance: Annotated[str | None, Option(metavar="ID", help="Default: all of them.")] = None,
    start: Annotated[str | None, Option("--start", "--at", metavar="TIME", help="Default: now.")] = None,
    end: Annotated[
        str | None, Option("--end", "--until", metavar="TIME", help="Default: until it is removed.")
    ] = None,
    length: Annotated[str | None, Option("--for", metavar="LENGTH", help="As in 4h.")] = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Why it is closed.")] = "",
    force: Annotated[
        bool, Option("--force", help="Move the bookings in the way to other instances, or else preempt them.")
    ] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Close a resource or an instance for a time. A window of the same name is replaced."""
    if end is not None and length is not None:
        raise BadParameter("Give --until or --for, not both")
    since = typed_time(start, "--start")
    until = typed_time(end, "--end", after=since)
    if length_s := typed_length(length, "--for"):
        since = since or datetime.now(UTC)
        until = since + timedelta(seconds=length_s)
    wanted = {"resource": on, "instance": instance, "start": since, "end": until, "reason": reason}
    with connected(url, as_json) as client:
        try:
            closed = client.put_maintenance(window_id, {**wanted, "force": force})
        except InTheWay as refusal:
            if as_json:
                raise
            say("Busy: these bookings are in the way. Nothing has changed.")
            views.list_bookings(refusal.bookings)
            say("--force moves those that it can to another instance, and preempts the rest.")
            raise typer.Exit(Exit.BUSY) from None
    (print_json if as_json else show_maintenance)(closed)


@commands.command("list")
def list_maintenance(url: Url = None, as_json: AsJson = False) -> None:
    """List this peer's present and coming maintenance."""
    with connected(url, as_json) as client:
        windows = sorted(client.maintenance_windows(), key=lambda each: each.start)
    if as_json:
        print_json(Page(windows))
    elif windows:
        print_table(
            ("Id", "Resource", "Instance", "Start", "End", "Reason"),
            ((w.id, w.resource, w.instance or "all", *span(w.start, w.end), w.reason) for w in windows),
        )
        name_the_zone()
    else:
        say("No maintenance.")


@commands.command("remove")
def remove_maintenance(window_id: WindowId, url: Url = None, as_json: AsJson = False) -> None:
    """Call a window off, or end it now."""
    with connected(url, as_json) as client:
        closed = client.maintenance(window_id)
        client.delete_maintenance(window_id)
    if as_json:
        print_json(closed)
    else:
        say(f"Removed maintenance {window_id}.")


def show_maintenance(closed: MaintenanceView) -> None:
    place = closed.resource + (f" ({closed.instance})" if closed.instance else "")
    say(f"Maintenance {closed.id} closes {place}: {window(closed.start, closed.end)}.")
    for heading, bookings in (
        ("It moved, to these instances:", closed.moved),
        ("It preempted:", closed.preempted),
    ):
        if bookings:
            say(heading)
            views.print_owned(bookings)
