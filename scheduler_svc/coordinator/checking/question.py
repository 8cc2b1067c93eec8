"""A check request, resolved against the clock and the caller's role."""

import math

from msgspec import Struct, structs

from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model import limits
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.errors import Forbidden, Invalid
from scheduler_svc.model.protocol import Outcome
from scheduler_svc.model.time import spell_time, to_seconds
from scheduler_svc.planning import recurrence
from scheduler_svc.planning.graph import Graph
from scheduler_svc.settings import Settings

PREEMPTION_PRIORITY = 50


class Bar(Struct, frozen=True):
    """What an owner has said of its terms: no start before `until`."""

    until: int
    detail: str
    outcome: Outcome


class Question(Struct, frozen=True, kw_only=True):
    now: int
    project: str
    start: int
    asked_start: int | None = None
    length: int | None = None  # of a given window
    selected: dict[str, str | int] = {}
    preferred: dict[str, str] = {}  # instances that are kept if they fit
    group: str | None = None  # whose bookings do not count against it
    priority: int = 0
    preemption: bool = False
    when_possible: bool = False
    series: list[int] = []  # the starts of a recurring request
    skip_conflicts: bool = False
    running: bool = False  # so that only what lies after `now` needs room
    bars: dict[str, Bar] = {}  # by peer


def resolve(request: CheckRequest, graph: Graph, caller: Caller, now: int, settings: Settings) -> Question:
    if (request.preemption or request.priority) and caller.role is Role.USER:
        raise Forbidden("`preemption` and `priority` need the preempt role")
    for resource in request.selected_instances:
        if resource not in graph.largest:
            raise Invalid(f"`selected_instances` names {resource}, which the workflow does not use")
    soonest = now + settings.asap_buffer_s
    asked = None if request.asap else to_seconds(request.start, "start")
    start = soonest if asked is None else require_current(asked, now)
    default_priority = PREEMPTION_PRIORITY if request.preemption else 0
    return Question(
        now=now,
        project=caller.project,
        start=max(start, soonest) if request.when_possible else start,
        asked_start=asked,
        length=_length(request, start),
        selected=request.selected_instances,
        priority=default_priority if request.priority is None else request.priority,
        preemption=request.preemption and not request.when_possible,
        when_possible=request.when_possible,
        series=_series(request, start),
        skip_conflicts=request.skip_conflicts,
    )


def within(question: Question, peer_id: str, record: Scheduling | None) -> Question:
    """Asked for a scheduling: its bookings are not in its way, and their instances are preferred."""
    if record is None:
        return question
    preferred = {booking.resource: booking.instance for booking in record.standing()}
    return structs.replace(
        question, project=record.project, group=group_of(peer_id, record.id), preferred=preferred
    )


def require_current(time: int, now: int, field: str = "start") -> int:
    if time < now - limits.PAST_S:
        detail = f"`{field}` {spell_time(time)} is in the past: it is now {spell_time(now)}"
        raise Invalid(detail, code=f"{field}_in_past")
    return time


def window_length(start: int, end: int) -> int:
    if end <= start:
        raise Invalid(f"`end` {spell_time(end)} is not after the start, {spell_time(start)}")
    if end - start > limits.DURATION_S:
        raise Invalid(f"`end` is more than {limits.DURATION_S} s after the start")
    return end - start


def _length(request: CheckRequest, start: int) -> int | None:
    end = to_seconds(request.end, "end")
    return window_length(start, end) if end is not None else math.ceil(request.duration_s or 0) or None


def _series(request: CheckRequest, start: int) -> list[int]:
    until = to_seconds(request.until, "until")
    if request.cron is None:
        if request.timezone or request.count or until is not None or request.skip_conflicts:
            raise Invalid("`timezone`, `count`, `until` and `skip_conflicts` need `cron`")
        return []
    for field in ("asap", "when_possible", "preemption"):
        if getattr(request, field):
            raise Invalid(f"`cron` cannot be combined with `{field}`")
    return recurrence.starts(request.cron, request.timezone, start, count=request.count, until=until)
