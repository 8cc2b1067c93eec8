"""`quota` and `maintenance`: the limits that an admin puts on a peer's capacity."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from scheduler_svc.cli import output, views
from scheduler_svc.cli.options import (
    AsJson,
    Url,
    as_usage_error,
    connected,
    typed_amounts,
    typed_length,
    typed_time,
)
from scheduler_svc.cli.output import Exit, amounts, print_json, print_list, print_table, say, span, window
from scheduler_svc.client import InTheWay
from scheduler_svc.client.wording import spell_length
from scheduler_svc.model.codec import convert
from scheduler_svc.model.maintenance import MaintenanceView
from scheduler_svc.model.quota import QuotaView, Subject

quota_commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

QuotaId = Annotated[str, Argument(metavar="ID", help="The quota's name.")]

maintenance_commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
WindowId = Annotated[str, Argument(metavar="ID", help="The window's name.")]


@quota_commands.command("set")
def set_quota(
    context: typer.Context,
    quota_id: QuotaId,
    subject: Annotated[
        str, Option(metavar="WHO", help="project:NAME, peer:NAME, or peers for all others together.")
    ],
    on: Annotated[str | None, Option(metavar="RES", help="Default: all of this peer's resources.")] = None,
    cpu: Annotated[str | None, Option(metavar="CORES", help="The most at once.")] = None,
    memory: Annotated[str | None, Option(metavar="BYTES", help="The most at once, as in 512Gi.")] = None,
    gpu: Annotated[str | None, Option(metavar="COUNT", help="The most at once.")] = None,
    storage: Annotated[str | None, Option(metavar="BYTES", help="The most at once, as in 10TB.")] = None,
    others: Annotated[
        list[str] | None, Option("--max", metavar="NAME=AMOUNT", help="Any other dimension.")
    ] = None,
    max_duration: Annotated[str | None, Option(metavar="LENGTH", help="Of one scheduling.")] = None,
    max_priority: Annotated[
        int | None, Option(min=0, max=100, metavar="N", help="Other peers have 0 unless granted more.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create a quota, or replace all of its limits. What is booked stays."""
    with as_usage_error("--subject"):
        convert(subject, Subject)
    most = typed_amounts(context.params, others, "--max", "max_concurrent")
    longest_s = typed_length(max_duration, "--max-duration")
    if not most and longest_s is None and max_priority is None:
        raise BadParameter("Give a limit: an amount such as --gpu 8, --max-duration or --max-priority")
    limits = {"max_concurrent": most, "max_duration_s": longest_s, "max_priority": max_priority}
    with connected(url, as_json) as client:
        quota = client.put_quota(quota_id, {"subject": subject, "resource": on, **limits})
    if as_json:
        print_json(quota)
    else:
        _print_quotas([quota])


@quota_commands.command("list")
def list_quotas(url: Url = None, as_json: AsJson = False) -> None:
    """List the quotas, and what is in use now."""
    with connected(url, as_json) as client:
        quotas = list(client.quotas())
    print_list(quotas, as_json, _print_quotas, "No quotas.")


@quota_commands.command("remove")
def remove_quota(quota_id: QuotaId, url: Url = None, as_json: AsJson = False) -> None:
    """Lift a quota."""
    with connected(url, as_json) as client:
        quota = client.quota(quota_id)
        client.delete_quota(quota_id)
    if as_json:
        print_json(quota)
    else:
        say(f"Removed quota {quota_id}.")


def _print_quotas(quotas: Sequence[QuotaView]) -> None:
    print_table(
        ("Id", "Subject", "Resource", "At once", "In use", "Longest", "Top priority"),
        (
            (
                each.id,
                each.subject,
                each.resource or "all",
                amounts(each.max_concurrent),
                amounts(each.in_use),
                None if each.max_duration_s is None else spell_length(each.max_duration_s),
                each.max_priority,
            )
            for each in quotas
        ),
    )
    output.print_warnings(warning for each in quotas for warning in each.warnings)


@maintenance_commands.command("add")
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


@maintenance_commands.command("list")
def list_maintenance(url: Url = None, as_json: AsJson = False) -> None:
    """List this peer's present and coming maintenance."""
    with connected(url, as_json) as client:
        windows = sorted(client.maintenance_windows(), key=lambda each: each.start)
    print_list(windows, as_json, _print_windows, "No maintenance.")


def _print_windows(windows: Sequence[MaintenanceView]) -> None:
    print_table(
        ("Id", "Resource", "Instance", "Start", "End", "Reason"),
        ((w.id, w.resource, w.instance or "all", *span(w.start, w.end), w.reason) for w in windows),
    )
    output.name_the_zone()


@maintenance_commands.command("remove")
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
    affected = {"It moved, to these instances:": closed.moved, "It preempted:": closed.preempted}
    for heading, bookings in affected.items():
        if bookings:
            say(heading)
            views.print_owned(bookings)
    views.explain_needed(closed.preempted)
