"""A check request, resolved against the clock and the caller's role."""

import math

from msgspec import Struct

from scheduler_svc.model import limits
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.errors import Forbidden, Invalid
from scheduler_svc.model.time import spell_time, to_seconds
from scheduler_svc.planning.graph import Graph
from scheduler_svc.settings import Settings

PAST_S = 60  # by which a start may lie behind
PREEMPTION_PRIORITY = 50


class Question(Struct, frozen=True, kw_only=True):
    now: int
    start: int
    asked_start: int | None = None
    length: int | None = None  # of a given window
    selected: dict[str, str | int] = {}
    group: str | None = None  # whose bookings do not count against it
    priority: int = 0
    preemption: bool = False
    when_possible: bool = False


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
        start=max(start, soonest) if request.when_possible else start,
        asked_start=asked,
        length=_length(request, start),
        selected=request.selected_instances,
        group=group_of(settings.peer_id, request.scheduling_id) if request.scheduling_id else None,
        priority=default_priority if request.priority is None else request.priority,
        preemption=request.preemption and not request.when_possible,
        when_possible=request.when_possible,
    )


def require_current(start: int, now: int) -> int:
    if start < now - PAST_S:
        detail = f"`start` {spell_time(start)} is in the past: it is now {spell_time(now)}"
        raise Invalid(detail, code="start_in_past")
    return start


def window_length(start: int, end: int) -> int:
    if end <= start:
        raise Invalid(f"`end` {spell_time(end)} is not after the start, {spell_time(start)}")
    if end - start > limits.DURATION_S:
        raise Invalid(f"`end` is more than {limits.DURATION_S} s after the start")
    return end - start


def _length(request: CheckRequest, start: int) -> int | None:
    end = to_seconds(request.end, "end")
    return window_length(start, end) if end is not None else math.ceil(request.duration_s or 0) or None
