"""`extend`, `shorten`, `move`, `resize`, `release`, `cancel` and `checkin`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer
from typer import BadParameter, Option

from scheduler_svc.cli import views
from scheduler_svc.cli.money import MaxPrice, spell_price, typed_sums
from scheduler_svc.cli.options import (
    AsJson,
    SchedulingId,
    Url,
    connected,
    typed_amounts,
    typed_length,
    typed_time,
)
from scheduler_svc.cli.output import Exit, moment, print_json, say, window
from scheduler_svc.cli.people import Reason
from scheduler_svc.client import Client, DoesNotFit, Invalid, Refused
from scheduler_svc.client.typed import is_clock_alone
from scheduler_svc.client.watching import movable_start, narrowed
from scheduler_svc.model import limits
from scheduler_svc.model.check import Layout
from scheduler_svc.model.scheduling import OccurrenceView, Phase, Preview, SchedulingView, State

By = Annotated[str | None, Option(metavar="LENGTH", help="As in 30m, 2h or 1d.")]
Occurrence = Annotated[
    int | None, Option(min=0, metavar="N", help="Only this one of a series, as `show` numbers them.")
]
Onwards = Annotated[bool, Option("--onwards", help="With --occurrence: the later ones change alike.")]
KeepInstances = Annotated[bool, Option("--keep-instances", help="Refuse, rather than take other instances.")]
Revision = Annotated[
    int | None, Option(min=0, metavar="N", help="Only if it is still at this revision, as `show` gives it.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Change nothing, and say what it would do and cost.")]


def extend(
    scheduling_id: SchedulingId,
    by: By = None,
    until: Annotated[str | None, Option(metavar="TIME", help="17:00 and +2h follow the present end.")] = None,
    max_price: MaxPrice = None,
    occurrence: Occurrence = None,
    onwards: Onwards = False,
    keep_instances: KeepInstances = False,
    revision: Revision = None,
    dry_run: DryRun = False,
    reason: Reason = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make a scheduling end later, on all its peers or on none."""
    length = _length(by, until)
    with connected(url, as_json) as client:
        old = _changeable(client, scheduling_id, occurrence).end
        if old is None:
            raise Invalid(f"{scheduling_id} has no end, so it cannot be extended")
        end = typed_time(until, "--until", after=old) or old + length
        if end < old:
            raise Invalid(f"{scheduling_id} already lasts until {moment(old)}: use `shorten`")
        _change(
            client,
            scheduling_id,
            as_json,
            dry_run,
            occurrence,
            max_price,
            end=end,
            reason=reason,
            onwards=onwards,
            keep_instances=keep_instances,
            revision=revision,
        )


def shorten(
    scheduling_id: SchedulingId,
    by: By = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="17:00 and +2h follow the start, or now if it runs.")
    ] = None,
    max_price: MaxPrice = None,
    occurrence: Occurrence = None,
    onwards: Onwards = False,
    keep_instances: KeepInstances = False,
    revision: Revision = None,
    dry_run: DryRun = False,
    reason: Reason = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make a scheduling end earlier."""
    length = _length(by, until)
    with connected(url, as_json) as client:
        old = _changeable(client, scheduling_id, occurrence)
        since = max(old.start, datetime.now(UTC).replace(microsecond=0))
        end = typed_time(until, "--until", after=since) or (old.end and old.end - length)
        if end is None:
            raise Invalid(f"{scheduling_id} has no end to count from: use --until")
        if old.end and end > old.end:
            raise Invalid(f"{scheduling_id} lasts only until {moment(old.end)}: use `extend`")
        if end < since or end == old.start:
            way = "release" if old.phase is Phase.ACTIVE else "cancel"
            raise Invalid(f"Nothing would be left of {scheduling_id} if it ended {moment(end)}: use `{way}`")
        _change(
            client,
            scheduling_id,
            as_json,
            dry_run,
            occurrence,
            max_price,
            end=end,
            reason=reason,
            onwards=onwards,
            keep_instances=keep_instances,
            revision=revision,
        )


def move(
    scheduling_id: SchedulingId,
    to: Annotated[str, Option(metavar="TIME", help="The new start. 15:00 is on the day of the present one.")],
    max_price: MaxPrice = None,
    occurrence: Occurrence = None,
    onwards: Onwards = False,
    keep_instances: KeepInstances = False,
    revision: Revision = None,
    dry_run: DryRun = False,
    reason: Reason = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Give a scheduling another start. It keeps its length, unless it is flexible and is planned again."""
    start = typed_time(to, "--to")
    with connected(url, as_json) as client:
        if is_clock_alone(to):
            present = narrowed(client.scheduling(scheduling_id), occurrence)
            start = typed_time(to, "--to", day_of=movable_start(present))
        _change(
            client,
            scheduling_id,
            as_json,
            dry_run,
            occurrence,
            max_price,
            start=start,
            reason=reason,
            onwards=onwards,
            keep_instances=keep_instances,
            revision=revision,
        )


def resize(
    scheduling_id: SchedulingId,
    cpu: Annotated[str | None, Option(metavar="CORES", help="Amounts that are left out stay.")] = None,
    memory: Annotated[str | None, Option(metavar="BYTES", help="As in 32Gi.")] = None,
    gpu: Annotated[str | None, Option(metavar="COUNT", help="On each node, or for each copy.")] = None,
    storage: Annotated[str | None, Option(metavar="BYTES", help="As in 500GB.")] = None,
    demand: Annotated[list[str] | None, Option(metavar="NAME=AMOUNT", help="Any other dimension.")] = None,
    nodes: Annotated[
        int | None, Option(min=1, max=limits.INSTANCES, metavar="N", help="The number of instances in all.")
    ] = None,
    copies: Annotated[
        int | None, Option(min=1, max=limits.COPIES, metavar="N", help="The number of copies in all.")
    ] = None,
    max_price: MaxPrice = None,
    occurrence: Occurrence = None,
    onwards: Onwards = False,
    keep_instances: KeepInstances = False,
    revision: Revision = None,
    dry_run: DryRun = False,
    reason: Reason = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Grow or shrink a scheduling of one step. One that runs keeps its instances."""
    flags = {"cpu": cpu, "memory": memory, "gpu": gpu, "storage": storage}
    amounts = typed_amounts(flags, demand, "--demand", "demand")
    if nodes and copies:
        raise BadParameter("Give either --nodes or --copies")
    if not (amounts or nodes or copies):
        raise BadParameter("Give --nodes, --copies, or an amount such as --gpu")
    with connected(url, as_json) as client:
        _change(
            client,
            scheduling_id,
            as_json,
            dry_run,
            occurrence,
            max_price,
            demand=amounts or None,
            nodes=nodes,
            copies=copies,
            reason=reason,
            onwards=onwards,
            keep_instances=keep_instances,
            revision=revision,
        )


def release(
    scheduling_id: SchedulingId,
    dry_run: DryRun = False,
    reason: Reason = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Give back what is running, from now. Later occurrences of a series stay."""
    with connected(url, as_json) as client:
        old, now = _changeable(client, scheduling_id), datetime.now(UTC)
        running = [each for each in old.occurrences if each.state is State.CONFIRMED and each.start <= now]
        if old.state is not State.CONFIRMED or not (
            running if old.occurrences else old.phase is Phase.ACTIVE
        ):
            raise Refused(f"{scheduling_id} is not running. To give it up, use `cancel`", code="not_running")
        occurrence = running[0].occurrence if running else None
        if dry_run:
            _show_preview(client.preview(scheduling_id, occurrence=occurrence, cancel=True), as_json)
            return
        client.cancel(scheduling_id, occurrence=occurrence, reason=reason)
        scheduling = client.scheduling(scheduling_id)
    if as_json:
        print_json(scheduling)
    elif running:
        say(f"Released occurrence {running[0].occurrence} of {scheduling_id}.")
    else:
        say(f"Released {scheduling_id}. It ran {window(scheduling.start, min(now, scheduling.end or now))}.")
    if scheduling.price and not as_json:
        say(f"It is charged {spell_price(scheduling.price)} in all.")


def cancel(
    scheduling_id: SchedulingId,
    occurrence: Occurrence = None,
    revision: Revision = None,
    dry_run: DryRun = False,
    reason: Reason = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Drop a hold, or cancel a scheduling or one occurrence."""
    with connected(url, as_json) as client:
        if dry_run:
            preview = client.preview(scheduling_id, occurrence=occurrence, revision=revision, cancel=True)
            _show_preview(preview, as_json)
            return
        client.cancel(scheduling_id, occurrence=occurrence, reason=reason, revision=revision)
        scheduling = client.scheduling(scheduling_id)
    one = next((each for each in scheduling.occurrences if each.occurrence == occurrence), None)
    if as_json:
        print_json(scheduling)
    elif one:
        say(f"Occurrence {occurrence} of {scheduling_id}, {window(one.start, one.end)}, is {one.state}.")
    else:
        say(f"{scheduling_id} is {scheduling.state}.")
    if scheduling.price and not as_json:
        say(f"It is charged {spell_price(scheduling.price)} in all.")


def checkin(
    scheduling_id: SchedulingId, occurrence: Occurrence = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Say that a booking is in use, so that it is not released as a no-show."""
    with connected(url, as_json) as client:
        scheduling = client.checkin(scheduling_id, occurrence=occurrence)
    if as_json:
        print_json(scheduling)
    elif any(each.checked_in_at for each in scheduling.occurrences):
        number = narrowed(scheduling, occurrence).occurrences[0].occurrence
        say(f"Checked in to occurrence {number} of {scheduling_id}.")
    elif scheduling.checked_in_at:
        say(f"Checked in to {scheduling_id}.")
    else:
        say(f"{scheduling_id} needs no check-in.")


def _length(by: str | None, until: str | None) -> timedelta:
    if (by is None) == (until is None):
        raise BadParameter("Give either --by or --until")
    return timedelta(seconds=typed_length(by, "--by") or 0)


def _changeable(client: Client, scheduling_id: str, occurrence: int | None = None) -> SchedulingView:
    scheduling = client.scheduling(scheduling_id)
    if scheduling.phase is Phase.ENDED:
        raise Refused(f"{scheduling_id} is {scheduling.state}, and cannot be changed", code="ended")
    return narrowed(scheduling, occurrence)


def _change(
    client: Client,
    scheduling_id: str,
    as_json: bool,
    dry_run: bool,
    occurrence: int | None,
    max_price: list[str] | None,
    reason: str | None,
    **changes: Any,
) -> None:
    changes |= {"occurrence": occurrence, "max_price": typed_sums(max_price, "--max-price", "max_price")}
    try:
        if dry_run:
            _show_preview(client.preview(scheduling_id, **changes), as_json)
            return
        scheduling = client.change(scheduling_id, reason=reason, **changes)
    except DoesNotFit as refusal:
        if as_json:
            raise
        views.show_refused_change(refusal.result, client.scheduling(scheduling_id).layout)
        raise typer.Exit(Exit.of_error(refusal)) from None
    if as_json:
        print_json(scheduling)
        return
    views.show_scheduling(narrowed(scheduling, None if changes["onwards"] else occurrence))
    if scheduling.layout is Layout.FLEXIBLE:
        say(_what_moved(scheduling))
    for warning in scheduling.warnings:
        say(f"Warning: {warning}")


def _show_preview(preview: Preview, as_json: bool) -> None:
    if as_json:
        print_json(preview)
        return
    after, affected = preview.scheduling, set(preview.occurrences)
    parts: dict[str, SchedulingView | OccurrenceView] = {
        f"Occurrence {each.occurrence}": each for each in after.occurrences if each.occurrence in affected
    }
    for which, each in (parts or {after.scheduling_id: after}).items():
        say(f"{which} would be {each.state}: {window(each.start, each.end)}.")
    for loss in preview.losses:
        say(f"{loss}.")
    if after.price:
        say(f"It would cost {spell_price(after.price)} in all.")
    say("Nothing has changed.")


def _what_moved(scheduling: SchedulingView) -> str:
    start, steps = movable_start(scheduling), len(scheduling.after)
    stayed = {each.step for each in scheduling.bookings if each.start < start} & scheduling.after.keys()
    if not stayed:
        return f"Every step was planned again. The first starts at {moment(start)}."
    return (
        f"{len(stayed)} of {steps} steps had started and stayed in place. "
        f"The rest was planned again, and begins at {moment(start)}."
    )
