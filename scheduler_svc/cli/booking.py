"""`check`, `slots`, `book` and `confirm`."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, BadParameter, Option

from scheduler_svc.cli import views
from scheduler_svc.cli.apply import read_workflow
from scheduler_svc.cli.gantt import Chart, chart_of
from scheduler_svc.cli.gantt_svg import Svg, save_chart
from scheduler_svc.cli.money import MaxPrice, keyword, typed_sums
from scheduler_svc.cli.options import (
    AsJson,
    Count,
    Cron,
    SchedulingId,
    Timezone,
    Url,
    as_usage_error,
    connected,
    typed_amounts,
    typed_length,
    typed_pairs,
    typed_time,
    typed_where,
)
from scheduler_svc.cli.output import Exit, local_zone, print_json
from scheduler_svc.cli.people import Meta, Name, typed_metadata
from scheduler_svc.client import Client, Refused
from scheduler_svc.client.question import Definition, Question, to_workflow
from scheduler_svc.client.typed import read_last_start
from scheduler_svc.importers.documents import STDIN
from scheduler_svc.model import limits
from scheduler_svc.model.check import PLAN_TAKES, CheckResult, Layout, Status
from scheduler_svc.model.codec import convert
from scheduler_svc.model.names import ANY, Id, ResourceName, is_id
from scheduler_svc.model.page import PAGE_ITEMS
from scheduler_svc.model.price import Buying, Prefer, Strategy
from scheduler_svc.planning.critical_path import After


def _question_flags(
    workflow: Annotated[
        str | None,
        Argument(
            metavar="WORKFLOW",
            help="A stored workflow's id, a file (with a . or /), or - for standard input.",
        ),
    ] = None,
    on: Annotated[
        str | None,
        Option(metavar="PEER/RES", help="One resource, in place of a workflow. Either part may be '*'."),
    ] = None,
    cpu: Annotated[
        str | None, Option(metavar="CORES", help="With --on. No demand means the whole instance.")
    ] = None,
    memory: Annotated[str | None, Option(metavar="BYTES", help="With --on, as in 32Gi.")] = None,
    gpu: Annotated[str | None, Option(metavar="COUNT", help="With --on.")] = None,
    storage: Annotated[str | None, Option(metavar="BYTES", help="With --on, as in 500GB.")] = None,
    demand: Annotated[
        list[str] | None, Option(metavar="NAME=AMOUNT", help="With --on: any other dimension.")
    ] = None,
    nodes: Annotated[
        int | None,
        Option(
            min=1, max=limits.INSTANCES, metavar="N", help="With --on: the demand on each of N instances."
        ),
    ] = None,
    copies: Annotated[
        int | None,
        Option(
            min=1, max=limits.COPIES, metavar="N", help="With --on: the demand N times, on few instances."
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="LABEL=VALUE", help="With --on, as in gpu_model=h100,a100 or 'gpu_memory>=40Gi'."),
    ] = None,
    same: Annotated[str | None, Option(metavar="LABEL", help="With --on: all in one rack, say.")] = None,
    start: Annotated[
        str | None,
        Option("--start", "--at", metavar="TIME", help="'2027-01-04 09:00', 'tomorrow 9:00', 09:00 or +2h."),
    ] = None,
    end: Annotated[str | None, Option(metavar="TIME", help="17:00 and +2h follow the start.")] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="The same as --end; with --cron, the last start or day.")
    ] = None,
    length: Annotated[str | None, Option("--for", metavar="LENGTH", help="As in 90m, 1h30m or 3d.")] = None,
    finish_by: Annotated[
        str | None, Option(metavar="TIME", help="It must end by then. For slots, the default is in 14 days.")
    ] = None,
    asap: Annotated[
        bool, Option("--asap", help="Start now, plus the service's buffer. This is the default.")
    ] = False,
    soonest: Annotated[
        bool, Option("--soonest", help="Take the first start that fits, from --start on.")
    ] = False,
    flexible: Annotated[
        bool, Option("--flexible", help="Fit each step into its own gap, from --start on.")
    ] = False,
    max_wait: Annotated[
        str | None, Option(metavar="LENGTH", help="With --flexible: the longest that a ready step may wait.")
    ] = None,
    instance: Annotated[
        list[str] | None, Option(metavar="[PEER/RES=]ID", help="One, or some as 'g[01-04]'. Default: any.")
    ] = None,
    partnership: Annotated[
        list[str] | None, Option(metavar="[PEER/RES=]NAME", help="Only its tariffs. Default: the cheapest.")
    ] = None,
    buying: Annotated[
        list[str] | None, Option(metavar="[PEER/RES=]WAY", help="on_demand (default) or committed.")
    ] = None,
    strategy: Annotated[
        list[str] | None, Option(metavar="[PEER/RES=]NAME", help="per_second, per_hour, per_day or once.")
    ] = None,
    prefer: Annotated[
        Prefer | None, Option(case_sensitive=False, help="Among the choices of '*'. Default: soonest.")
    ] = None,
    max_price: MaxPrice = None,
    preempt: Annotated[
        bool, Option("--preempt", help="Evict bookings of lower priority if need be.")
    ] = False,
    priority: Annotated[
        int | None, Option(min=0, max=100, metavar="N", help="Default: 0, or 50 with --preempt.")
    ] = None,
    cron: Cron = None,
    timezone: Timezone = None,
    count: Count = None,
    skip_conflicts: Annotated[
        bool, Option("--skip-conflicts", help="With --cron: book the occurrences that fit.")
    ] = False,
    name: Name = None,
    meta: Meta = None,
) -> None:
    """Its parameters are the flags of every command that asks whether something fits."""


def with_question_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Put the question's flags before a command's own. It gets them as `**flags`."""
    shared, own = (signature(each).parameters.values() for each in (_question_flags, command))
    command.__signature__ = Signature([*shared, *list(own)[:-1]])  # type: ignore[attr-defined]
    return command


@with_question_flags
def check(
    hold: Annotated[bool, Option("--hold", help="Hold the capacity for a few minutes, to confirm.")] = False,
    scheduling_id: Annotated[str | None, Option(metavar="ID", help="Check again within this hold.")] = None,
    svg: Svg = None,
    url: Url = None,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Ask whether something fits, and if not, why and when.

    A window that is shorter than the workflow's plan is refused, with exit code 4.

    A plan of several steps is drawn as a chart, in which `>` is a transfer. Past 30 rows, or 60 in SVG, steps
    share rows: those whose names differ only in numbers, or else neighbours in time. In a browser, each bar
    of the SVG tells its instances and times when you point at it.
    """
    with connected(url, as_json) as client:
        question, workflow = _question(flags | {"scheduling_id": scheduling_id}), _workflow(flags)
        result = _ask(client, workflow, question, hold=hold)
        drawn = result.bookings and (svg or not as_json)
        chart = chart_of(result.bookings, result.transfers, _after(client, workflow)) if drawn else None
        _answer(result, as_json, chart)
        save_chart(chart, svg)
    raise typer.Exit(Exit.of_result(result))


@with_question_flags
def slots(
    limit: Annotated[int, Option(min=1, metavar="N", help="List at most this many.")] = PAGE_ITEMS,
    url: Url = None,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """List the starts at which something fits. Nothing is held."""
    with connected(url, as_json) as client:
        question = _question(flags)
        found = client.slots(_workflow(flags), limit=limit, **question)
    (print_json if as_json else views.show_slots)(found)
    raise typer.Exit(Exit.DONE if found.items else Exit.of_status(found.status))


@with_question_flags
def book(url: Url = None, as_json: AsJson = False, **flags: Any) -> None:
    """Hold and confirm in one go."""
    with connected(url, as_json) as client:
        question = _question(flags)
        result = _ask(client, _workflow(flags), question, hold=True)
        if not result.available:
            _answer(result, as_json)
            raise typer.Exit(Exit.of_result(result))
        scheduling = client.confirm(result)
    if as_json:
        print_json(scheduling)
    else:
        views.show_scheduling(scheduling)
        views.show_caveats(result, "It evicted:")


def confirm(
    scheduling_id: SchedulingId,
    revision: Annotated[int | None, Option(min=0, metavar="N", help="Only if the hold is this one.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Turn a hold into a booking on all its peers."""
    with connected(url, as_json) as client:
        scheduling = client.confirm(scheduling_id, revision)
    (print_json if as_json else views.show_scheduling)(scheduling)


def _answer(result: CheckResult, as_json: bool, chart: Chart | None = None) -> None:
    if as_json:
        print_json(result)
    else:
        views.show_result(result, chart)


def _after(client: Client, workflow: str | Definition | None) -> After:
    if workflow is None:
        return {}
    read = client.workflow(workflow) if isinstance(workflow, str) else to_workflow(workflow)
    return {step.id: step.after for step in read.steps}


def _workflow(flags: dict[str, Any]) -> str | Definition | None:
    named: str | None = flags["workflow"]
    is_file = named is not None and (named == STDIN or not is_id(named))
    return read_workflow(Path(flags["workflow"])) if is_file else named


def _ask(client: Client, workflow: str | Definition | None, question: Question, *, hold: bool) -> CheckResult:
    if hold and question["scheduling_id"]:  # look first: a refusal must not cost the earlier hold
        _require_whole_plan(client.check(workflow, **question))
    result = client.check(workflow, hold=hold, **question)
    try:
        _require_whole_plan(result)
    except Refused:
        if result.scheduling_id and not question["scheduling_id"]:
            client.cancel(result.scheduling_id)
        raise
    return result


def _require_whole_plan(result: CheckResult) -> None:
    """The service only warns of a window in which the workflow cannot finish."""
    for warning in result.warnings:
        if warning.startswith(PLAN_TAKES):
            advice = "Give a longer window, or leave out its end to get the plan's own length"
            raise Refused(". ".join([*result.warnings, advice]), code=Status.NEVER_FITS.value)


def _question(flags: dict[str, Any]) -> Question:
    on, demand = flags["on"], typed_amounts(flags, flags["demand"], "--demand", "demand")
    if (flags["workflow"] is None) == (on is None):
        raise BadParameter("Give either a workflow (its id or its file) or --on PEER/RES")
    if demand and on is None:
        raise BadParameter("Amounts go with --on: a workflow has its own")
    if on is None and (given := [name for name in ("nodes", "copies", "where", "same") if flags[name]]):
        raise BadParameter(f"--{given[0]} goes with --on: a workflow's steps have their own")
    if flags["nodes"] and flags["copies"]:
        raise BadParameter("Give --nodes or --copies, not both")
    _require_sound_layout(flags)
    recurring = _recurs(flags)
    ends = [name for name in ("end", "until", "length") if flags[name] is not None]
    if len(ends) > 1 and not recurring:
        raise BadParameter("Give one end: --until (or --end) or --for, not both")
    if flags["start"] is not None and flags["asap"]:
        raise BadParameter("Give --at or --asap, not both")
    with as_usage_error("--on"):
        on = None if on is None else convert(on, ResourceName)
    start = typed_time(flags["start"], "--start")
    until: datetime | None
    if recurring and flags["until"] is not None:
        with as_usage_error("--until"):
            until = read_last_start(flags["until"], datetime.now(UTC), local_zone(), start, flags["timezone"])
    else:
        until = typed_time(flags["until"], "--until", after=start)
    return Question(
        name=flags["name"],
        metadata=typed_metadata(flags["meta"]),
        on=on,
        demand=demand,
        nodes=flags["nodes"],
        copies=flags["copies"],
        where=typed_where(flags["where"]),
        same=flags["same"],
        start=start,
        end=None if recurring else until or typed_time(flags["end"], "--end", after=start),
        duration=typed_length(flags["length"], "--for"),
        finish_by=typed_time(flags["finish_by"], "--finish-by", after=start),
        layout=Layout.FLEXIBLE if flags["flexible"] else None,
        max_wait_s=_max_wait(flags["max_wait"]),
        instance=typed_pairs(flags["instance"], "--instance", "PEER/RES=ID", default_name=on),
        partnership=_selected(flags, "partnership", Id, on),
        buying=_selected(flags, "buying", Buying, on),
        strategy=_selected(flags, "strategy", Strategy, on),
        prefer=flags["prefer"],
        max_price=typed_sums(flags["max_price"], "--max-price", "max_price"),
        asap=flags["asap"],
        when_possible=flags["soonest"],
        preemption=flags["preempt"],
        priority=flags["priority"],
        scheduling_id=flags.get("scheduling_id"),
        cron=flags["cron"],
        timezone=flags["timezone"],
        count=flags["count"],
        until=until if recurring else None,
        skip_conflicts=flags["skip_conflicts"],
    )


def _require_sound_layout(flags: dict[str, Any]) -> None:
    if not flags["flexible"]:
        if flags["max_wait"] is not None:
            raise BadParameter("--max-wait goes with --flexible")
        return
    if flags["on"]:
        raise BadParameter(
            "--flexible goes with a workflow. For the first gap on one resource, use --soonest"
        )
    for name in ("cron", "preempt"):
        if flags[name]:
            raise BadParameter(f"Give --flexible or --{name}, not both")
    if any(flags[name] is not None for name in ("end", "until", "length")):
        raise BadParameter("With --flexible, the steps make the end. For a deadline, use --finish-by")


def _max_wait(text: str | None) -> float | None:
    """Unlike other lengths, it may be zero."""
    return 0 if text and re.fullmatch(r"0+ ?[smhd]?", text.strip()) else typed_length(text, "--max-wait")


def _selected(flags: dict[str, Any], name: str, kind: Any, on: str | None) -> dict[str, str] | None:
    """By resource. A name alone is for all of them."""
    pairs = typed_pairs(flags[name], f"--{name}", "PEER/RES=NAME", default_name=on or f"{ANY}/{ANY}")
    with as_usage_error(f"--{name}"):
        return {
            key: convert(text if kind is Id else keyword(text), kind) for key, text in pairs.items()
        } or None


def _recurs(flags: dict[str, Any]) -> bool:
    if flags["cron"] is None:
        if flags["timezone"] is not None or flags["count"] or flags["skip_conflicts"]:
            raise BadParameter("--timezone, --count and --skip-conflicts go with --cron")
        return False
    for name in ("asap", "soonest", "preempt"):
        if flags[name]:
            raise BadParameter(f"Give --cron or --{name}, not both")
    if flags["end"] is not None or (flags["on"] and flags["length"] is None):
        raise BadParameter("With --cron, give the length of each occurrence with --for")
    if flags["count"] is None and flags["until"] is None:
        raise BadParameter("--cron needs --count or --until")
    return True
