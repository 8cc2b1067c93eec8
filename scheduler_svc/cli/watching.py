"""`wait` and `events`."""

import sys
from contextlib import suppress
from typing import Annotated

from typer import Option

from scheduler_svc.cli import jobs, views
from scheduler_svc.cli.options import AsJson, SchedulingId, Url, connected, typed_length
from scheduler_svc.cli.output import (
    moment,
    name_the_zone,
    print_json,
    print_json_line,
    print_table,
    printable,
    say,
    span,
    zone_name,
)
from scheduler_svc.cli.people import other_party
from scheduler_svc.model.backend import Enforcement
from scheduler_svc.model.events import News
from scheduler_svc.model.page import Page
from scheduler_svc.model.scheduling import Phase, SchedulingView, State

_HEADINGS = ("Id", "Time", "Event", "Scheduling", "Occurrence", "For", "Start", "End")


Timeout = Annotated[str | None, Option(metavar="LENGTH", help="Give up after this, as in 2h.")]
Occurrence = Annotated[
    int | None, Option(min=0, metavar="N", help="Of a series. Default: the first that is not over.")
]


def wait(
    scheduling_id: SchedulingId,
    timeout: Timeout = None,
    occurrence: Occurrence = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Wait until a scheduling starts, and print how to get in.

    It returns at once if the scheduling is running. It keeps waiting while a hold is unconfirmed, while a
    preempted --soonest scheduling is booked again, and while the peer restarts. The peer must answer when it
    begins. Each new start goes to standard error.

    If a step has an environment, it waits up to five minutes more for the runner. It exits with 1 after
    --timeout, which may also be a number of seconds, or if the scheduling has ended.
    """
    timeout_s = typed_timeout(timeout)
    with connected(url, as_json) as client:
        started = client.wait(scheduling_id, timeout=timeout_s, occurrence=occurrence, on_change=Progress())
    (print_json if as_json else views.show_started)(started)


def typed_timeout(text: str | None) -> float | None:
    in_seconds = text is not None and text.isascii() and text.replace(".", "", 1).isdecimal()
    return float(text or 0) if in_seconds else typed_length(text, "--timeout")


def events(
    follow: Annotated[bool, Option("--follow", "-f", help="Print new events as they come.")] = False,
    cursor: Annotated[
        str | None,
        Option(metavar="ID", help="Only after this event. Default: all, or with --follow, from now."),
    ] = None,
    notices: Annotated[bool, Option("--notices", help="With notices too, such as at_risk.")] = False,
    scheduling_id: Annotated[str | None, Option(metavar="ID", help="Only those of this scheduling.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List what has happened to schedulings, or follow it."""
    with connected(url, as_json) as client:
        if follow:
            coming = client.events(cursor or "now", follow=True, notices=notices, scheduling_id=scheduling_id)
            print(f"Following {client.url}. Times are in {zone_name()}. Ctrl-C stops.", file=sys.stderr)
            with suppress(KeyboardInterrupt):
                for event in coming:
                    (print_json_line if as_json else _print_line)(event)
            return
        found = list(client.events(cursor, notices=notices, scheduling_id=scheduling_id))
    if as_json:
        print_json(Page(found, found[-1].id if found else None))
    elif found:
        rows = ((*_cells(each), other_party(each, each.project, each.user), each.reason) for each in found)
        print_table((*_HEADINGS, "By", "Reason"), rows)
        name_the_zone()
    else:
        say("No events.")


class Progress:
    """Tells what has changed on standard error, so that standard output has only the answer."""

    def __init__(self) -> None:
        self._told: list[str | None] = []
        self._troubled = False

    def __call__(self, scheduling: SchedulingView) -> None:
        until = {
            State.CONFIRMED: f"until {moment(scheduling.start)} {zone_name()}",
            State.PREEMPTED: "to be booked again, as it was preempted",
        }.get(scheduling.state, "to be confirmed")
        if scheduling.state is State.CONFIRMED and scheduling.phase is Phase.ACTIVE:
            until = "for its back end"
        found = jobs.reservations(scheduling.bookings)[: jobs.MOST_SHOWN]
        self._troubled |= any(each[0].enforcement is not Enforcement.ENFORCED for each in found)
        shown = found if self._troubled else []  # after any trouble, its end is worth telling too
        lines = [f"{scheduling.scheduling_id} waits {until}.", *map(jobs.standing, shown)]
        for line in lines:
            if line and line not in self._told:
                print(printable(line), file=sys.stderr, flush=True)
        self._told = lines


def _cells(event: News) -> tuple[object, ...]:
    whose = event.project or f"peer:{event.coordinator}"
    kind = (
        f"{event.type} (to be preempted)" if event.preempted_at and event.type != "preempted" else event.type
    )
    cells = (
        event.id.lstrip("0"),
        moment(event.time),
        kind,
        event.quota or event.scheduling_id,
        event.occurrence,
        whose,
    )
    return *cells, *span(event.start, event.end)


def _print_line(event: News) -> None:
    number, time, kind, scheduling_id, occurrence, whose, start, end = _cells(event)
    which = "" if occurrence is None else f" occurrence {occurrence}"
    by = other_party(event, event.project, event.user)
    why = (f"  by {by}" if by else "") + (f"  {event.reason}" if event.reason else "")
    say(f"{number}  {time!s:<19}  {kind!s:<9}  {scheduling_id}{which}  {whose}  {start} to {end}{why}")
