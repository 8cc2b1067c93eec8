"""`maintenance`: closing instances for a time, once, in turns or again and again."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer
from typer import Argument, BadParameter, Option

from scheduler_svc.cli import views
from scheduler_svc.cli.folding import spell_ids
from scheduler_svc.cli.options import (
    AsJson,
    Count,
    Cron,
    Timezone,
    Url,
    as_usage_error,
    connected,
    typed_length,
    typed_time,
    typed_where,
)
from scheduler_svc.cli.output import (
    Exit,
    local_zone,
    name_the_zone,
    print_json,
    print_list,
    print_table,
    say,
    span,
    window,
)
from scheduler_svc.client import InTheWay
from scheduler_svc.client.question import with_ranges_expanded
from scheduler_svc.client.typed import read_last_start
from scheduler_svc.model import limits
from scheduler_svc.model.maintenance import MaintenanceView, WindowView
from scheduler_svc.model.ranges import expand
from scheduler_svc.model.selector import read_where

_WINDOWS_SHOWN = 12

commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
WindowId = Annotated[str, Argument(metavar="ID", help="The window's name.")]


@commands.command("add")
def add_maintenance(
    context: typer.Context,
    window_id: WindowId,
    on: Annotated[str, Option(metavar="RES", help="One of this peer's resources.")],
    instance: Annotated[
        str | None, Option(metavar="ID", help="One, or some as 'g[01-04],h1'. Default: all of them.")
    ] = None,
    where: Annotated[
        list[str] | None, Option(metavar="LABEL=VALUE", help="Those with these labels, as in rack=r1.")
    ] = None,
    start: Annotated[str | None, Option("--start", "--at", metavar="TIME", help="Default: now.")] = None,
    end: Annotated[
        str | None,
        Option(
            "--end",
            "--until",
            metavar="TIME",
            help="Default: until it is removed. With --cron, the last start or day.",
        ),
    ] = None,
    length: Annotated[str | None, Option("--for", metavar="LENGTH", help="Of each window, as in 4h.")] = None,
    soonest: Annotated[
        bool, Option("--soonest", help="Take the first start with nobody in the way, from --start on.")
    ] = False,
    rolling: Annotated[
        int | None, Option(min=1, max=limits.INSTANCES, metavar="N", help="Close N instances at a time.")
    ] = None,
    cron: Cron = None,
    timezone: Timezone = None,
    count: Count = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Why it is closed.")] = "",
    force: Annotated[
        bool, Option("--force", help="Move the bookings in the way to other instances, or else preempt them.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Change nothing, and say whom --force would move or preempt.")
    ] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Close a resource or some instances for a time. A window of the same name is replaced."""
    if instance is not None and where:
        raise BadParameter("Give --instance or --where, not both")
    with as_usage_error("--instance"):
        wanted = with_ranges_expanded({"resource": on, "instance": instance})
    wanted |= _times(context.params)
    wanted |= {"where": typed_where(where), "soonest": soonest, "rolling": rolling}
    with connected(url, as_json) as client:
        try:
            closed = client.put_maintenance(
                window_id, {**wanted, "reason": reason, "force": force}, dry_run=dry_run
            )
        except InTheWay as refusal:
            if as_json:
                raise
            say("Busy: these bookings are in the way. Nothing has changed.")
            views.list_bookings(refusal.bookings)
            say("--force moves those that it can to another instance, and preempts the rest.")
            if not soonest:
                say("--dry-run says which" + ("." if cron else ", and --soonest waits until there are none."))
            raise typer.Exit(Exit.BUSY) from None
    (print_json if as_json else _show)(closed)


def _times(flags: dict[str, Any]) -> dict[str, Any]:
    start, length_s = typed_time(flags["start"], "--start"), typed_length(flags["length"], "--for")
    if flags["cron"] is not None:
        return {"start": start, "duration_s": length_s, **_repetition(flags, start)}
    if flags["timezone"] is not None or flags["count"]:
        raise BadParameter("--timezone and --count go with --cron")
    if flags["end"] is not None and length_s is not None:
        raise BadParameter("Give --until or --for, not both")
    if flags["rolling"] or flags["soonest"]:
        if flags["end"] is not None or (flags["rolling"] and length_s is None):
            flag = "--rolling" if flags["rolling"] else "--soonest"
            raise BadParameter(f"With {flag}, give the length of a window with --for")
        return {"start": start, "duration_s": length_s}
    if length_s:  # sent as an end, since a peer of the first release does not know `duration_s`
        start = start or datetime.now(UTC)
        return {"start": start, "end": start + timedelta(seconds=length_s)}
    return {"start": start, "end": typed_time(flags["end"], "--end", after=start)}


def _repetition(flags: dict[str, Any], start: datetime | None) -> dict[str, Any]:
    if flags["soonest"]:
        raise BadParameter("Give --cron or --soonest, not both")
    if flags["length"] is None:
        raise BadParameter("With --cron, give the length of a window with --for")
    if flags["count"] is None and flags["end"] is None:
        raise BadParameter("--cron needs --count or --until")
    rule = {name: flags[name] for name in ("cron", "timezone", "count")}
    if flags["end"] is not None:
        with as_usage_error("--until"):
            zone = local_zone()
            rule["until"] = read_last_start(flags["end"], datetime.now(UTC), zone, start, flags["timezone"])
    return rule


@commands.command("list")
def list_maintenance(url: Url = None, as_json: AsJson = False) -> None:
    """List this peer's present and coming maintenance, each with its next window."""
    with connected(url, as_json) as client:
        planned = sorted(client.maintenance_windows(), key=lambda each: _next(each).start)
    print_list(planned, as_json, _print_planned, "No maintenance.")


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


def _print_planned(planned: Sequence[MaintenanceView]) -> None:
    print_table(
        ("Id", "Resource", "Instance", "Start", "End", "Repeats", "Reason"),
        (
            (m.id, m.resource, _chosen(m) or "all", *span(_next(m).start, _next(m).end), _rule(m), m.reason)
            for m in planned
        ),
    )
    name_the_zone()


def _show(closed: MaintenanceView) -> None:
    place = closed.resource + (f" ({chosen})" if (chosen := _chosen(closed)) else "")
    headline = f"Maintenance {closed.id} {'would close' if closed.dry_run else 'closes'} {place}"
    if len(closed.windows) > 1 or closed.where:
        say(f"{headline}{_rule(closed) and ', '}{_rule(closed)}:")
        _print_windows(closed.windows)
    else:
        say(f"{headline}: {window(_next(closed).start, _next(closed).end)}.")
    did = ("--force would move", "--force would preempt") if closed.dry_run else ("It moved", "It preempted")
    for heading, bookings in (
        (f"{did[0]}, to these instances:", closed.moved),
        (f"{did[1]}:", closed.preempted),
    ):
        if bookings:
            say(heading)
            views.print_owned(bookings)
    if limits.PAGE in (len(closed.moved), len(closed.preempted)):
        say(f"A table has the first {limits.PAGE:,} bookings. In all, {closed.in_the_way:,} are in the way.")
    views.explain_needed(closed.preempted)
    if closed.dry_run:
        say(("" if closed.in_the_way else "Nobody is in the way. ") + "Nothing has changed.")


def _print_windows(windows: Sequence[WindowView]) -> None:
    print_table(
        ("Start", "End", "Instance"),
        (
            (*span(w.start, w.end), spell_ids(expand(w.instances, "instances")))
            for w in windows[:_WINDOWS_SHOWN]
        ),
    )
    if untold := len(windows[_WINDOWS_SHOWN:]):
        last = window(windows[-1].start, windows[-1].end)
        say(
            f"And {untold} more, up to {last}."
            if len(windows) < limits.PAGE
            else f"And at least {untold} more."
        )
    name_the_zone()


def _next(planned: MaintenanceView) -> MaintenanceView | WindowView:
    return planned.windows[0] if planned.windows else planned


def _chosen(planned: MaintenanceView) -> str:
    """Empty if it closes all instances."""
    conditions = " ".join(map(str, read_where(planned.where, "where")))
    return planned.instance or spell_ids(planned.instances or ()) or conditions


def _rule(planned: MaintenanceView) -> str:
    parts = [f"{planned.rolling} at a time"] * bool(planned.rolling)
    return ", ".join(parts + [f"at '{planned.cron}' in {planned.timezone or 'UTC'}"] * bool(planned.cron))
