"""The check: whether a workflow fits and, if it does and the caller wishes, a hold on it."""

import math
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from scheduler_svc.coordinator.hold import Holds
from scheduler_svc.coordinator.idempotency import Key
from scheduler_svc.coordinator.schedulings import Schedulings
from scheduler_svc.coordinator.snapshot import Snapshots
from scheduler_svc.coordinator.workflows import Workflows
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model import limits
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.check import CheckRequest, CheckResult, Layout, Slots, Status
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Forbidden, Invalid
from scheduler_svc.model.names import ANY
from scheduler_svc.model.page import Paging
from scheduler_svc.model.price import Choice, read_sums
from scheduler_svc.model.time import FOREVER, spell_length, spell_time, to_seconds
from scheduler_svc.model.workflow import Workflow
from scheduler_svc.planning import recurrence
from scheduler_svc.planning.find import find
from scheduler_svc.planning.graph import read_workflow
from scheduler_svc.planning.plan import Layouts
from scheduler_svc.planning.query import Query
from scheduler_svc.planning.quotes import unknown_prices
from scheduler_svc.planning.slots import find_slots
from scheduler_svc.pool import Gone, Pool, abandoned
from scheduler_svc.settings import Settings

PREEMPTION_PRIORITY = 50
CRON_UNITS = 4  # units of work for finding one occurrence of a series
RECENT_BYTES = 2 * 1024 * 1024  # the total size, as JSON, of the workflows whose layouts are cached


@dataclass
class Checks:
    _ledger: Ledger
    _snapshots: Snapshots
    _workflows: Workflows
    _schedulings: Schedulings
    _holds: Holds
    _pool: Pool
    _settings: Settings
    _recent: OrderedDict[bytes, Layouts] = field(default_factory=OrderedDict)
    _recent_bytes: int = 0

    async def check(
        self,
        caller: Caller,
        request: CheckRequest,
        workflow_id: str | None = None,
        idempotency_key: str | None = None,
        gone: Gone | None = None,
    ) -> CheckResult:
        key = Key.of(caller, idempotency_key, "check", workflow_id, request) if idempotency_key else None
        if key and (reply := key.reply(self._ledger.state, self._ledger.now(), CheckResult)):
            return reply
        workflow = await self.workflow(caller, request, workflow_id)
        query = await self.resolve(caller, request, workflow, gone)
        within = None
        if request.scheduling_id:
            within = await self._schedulings.record(caller, request.scheduling_id)
            query = self.for_scheduling(query, within)
        if request.hold:
            return (await self._holds.hold(self._holds.request(query, within, key, workflow_id), gone)).reply
        return await self.look(query, within, gone)

    async def look(self, query: Query, within: Scheduling | None, gone: Gone | None = None) -> CheckResult:
        """Answer from the cache. With fresh planners, it waits for neither the store nor another peer."""
        await self._snapshots.fetch(query)
        snapshot = self._snapshots.take(query)
        if snapshot.units >= self._pool.heavy_from:
            snapshot = snapshot.frozen()
        found = await self._pool.run(
            snapshot.units, find, snapshot, query, abandoned, project=query.project, gone=gone
        )
        reply = found.reply
        if snapshot.unpriced and (reply.available or reply.status is Status.BUSY):
            reply = structs.replace(
                reply, warnings=reply.warnings + unknown_prices(snapshot, found.fit.bookings)
            )
        return structs.replace(reply, held=within.held_span()) if within else reply

    async def slots(
        self,
        caller: Caller,
        request: CheckRequest,
        paging: Paging,
        workflow_id: str | None = None,
        gone: Gone | None = None,
    ) -> Slots:
        """List when the workflow would fit. This reads every booking, so it always counts as heavy."""
        if request.cron is not None:
            raise Invalid("Slots are for one window: leave out `cron`")
        if request.layout is Layout.FLEXIBLE:
            raise Invalid("Slots are for a rigid plan. A flexible one waits for its gaps by itself: check it")
        query = await self.resolve(caller, request, await self.workflow(caller, request, workflow_id), gone)
        if request.scheduling_id:
            query = self.for_scheduling(query, await self._schedulings.record(caller, request.scheduling_id))
        await self._snapshots.fetch(query)
        snapshot = self._snapshots.take(query).frozen()
        units = max(snapshot.units, self._pool.heavy_from)
        return await self._pool.run(
            units, find_slots, snapshot, query, paging, abandoned, project=query.project, gone=gone
        )

    async def workflow(self, caller: Caller, request: CheckRequest, workflow_id: str | None) -> Workflow:
        if workflow_id is None:
            if request.workflow is None:
                raise Invalid("`workflow` is missing")
            return request.workflow
        if request.workflow is not None:
            raise Invalid("`workflow` cannot be given together with the id of a stored workflow")
        return await self._workflows.stored(caller, workflow_id)

    async def resolve(
        self, caller: Caller, request: CheckRequest, workflow: Workflow, gone: Gone | None = None
    ) -> Query:
        """Lay the workflow out, and read the request against the clock and the caller's role."""
        layouts, now = await self._layouts(workflow, caller.project, gone), int(self._ledger.clock())
        units = CRON_UNITS * (request.count or limits.OCCURRENCES) if request.cron else 0
        return await self._pool.run(
            units,
            _query,
            request,
            workflow,
            layouts,
            caller,
            now,
            self._settings,
            project=caller.project,
            gone=gone,
        )

    def for_scheduling(self, query: Query, record: Scheduling) -> Query:
        """Adapt a query to a scheduling, so that it ignores its bookings and prefers their instances."""
        preferred: dict[str, dict[str, None]] = {}
        for booking in reversed(record.standing()):
            preferred.setdefault(booking.resource, {})[booking.instance] = None
        group = group_of(self._ledger.peer_id, record.id)
        own = {"project": record.project, "user": record.user, "scheduling_id": record.id, "group": group}
        return structs.replace(query, **own, preferred=preferred)

    async def _layouts(self, workflow: Workflow, project: str, gone: Gone | None) -> Layouts:
        """Lay a workflow out. Recent ones are cached, because a slider checks the same one many times."""
        units = len(workflow.steps) + len(workflow.storage)
        key = await self._pool.run(units, encode, workflow, project=project, gone=gone)
        if layouts := self._recent.get(key):
            self._recent.move_to_end(key)
            return layouts
        layouts = await self._pool.run(
            units, lambda: Layouts(read_workflow(workflow)), project=project, gone=gone
        )
        self._recent_bytes += 0 if key in self._recent else len(key)
        self._recent[key] = layouts
        while len(self._recent) > 1 and self._recent_bytes > RECENT_BYTES:
            self._recent_bytes -= len(self._recent.popitem(last=False)[0])
        return layouts


def _query(
    request: CheckRequest, workflow: Workflow, layouts: Layouts, caller: Caller, now: int, settings: Settings
) -> Query:
    if (request.preemption or request.priority) and caller.role is Role.USER:
        raise Forbidden("`preemption` and `priority` need the preempt role")
    for resource in request.selected_instances:
        if resource not in layouts.resources:
            raise Invalid(f"`selected_instances` names {resource}, which the workflow does not use")
    soonest = now + settings.asap_buffer_s
    asked = None if request.asap else to_seconds(request.start, "start")
    start = soonest if asked is None else require_current(asked, now)
    end = to_seconds(request.end, "end")
    length = window_length(start, end) if end is not None else math.ceil(request.duration_s or 0) or None
    start = max(start, soonest) if request.when_possible else start
    default_priority = PREEMPTION_PRIORITY if request.preemption else 0
    return Query(
        plans=layouts,
        now=now,
        project=caller.project,
        user=caller.user,
        act=caller.act() if caller.user else None,
        title=request.name,
        metadata=request.metadata,
        start=start,
        asked_start=asked,
        length=length,
        finish_by=_deadline(request, start, length or layouts.shortest.length),
        flexible=_flexible(request, workflow),
        max_wait_s=FOREVER if request.max_wait_s is None else request.max_wait_s,
        selected=request.selected_instances,
        choices=_choices(request, layouts),
        prefer=request.prefer,
        max_price=None if request.max_price is None else read_sums(request.max_price, "max_price"),
        priority=default_priority if request.priority is None else request.priority,
        preemption=request.preemption and not request.when_possible,
        when_possible=request.when_possible,
        series=_series(request, start),
        skip_conflicts=request.skip_conflicts,
        assume_available=settings.assume_available,
        slot_step_s=settings.slot_step_s,
        slot_horizon_s=settings.slot_horizon_s,
    )


def _flexible(request: CheckRequest, workflow: Workflow) -> Workflow | None:
    if request.layout is Layout.RIGID:
        if request.max_wait_s is not None:
            raise Invalid("`max_wait_s` needs `layout` to be `flexible`")
        return None
    for name in ("end", "duration_s", "cron", "preemption"):
        if getattr(request, name) and (name != "end" or to_seconds(request.end, name) is not None):
            raise Invalid(f"A flexible `layout` cannot be combined with `{name}`")
    if not workflow.steps:
        raise Invalid("A flexible `layout` needs `steps`")
    for index, step in enumerate(workflow.steps):
        if not step.duration_s:
            raise Invalid(f"A flexible `layout` needs `steps[{index}].duration_s`, of {step.id!r}")
    return workflow


def _choices(request: CheckRequest, layouts: Layouts) -> dict[str, Choice]:
    """The tariffs chosen, by resource. A choice for `*/*` is the default for every resource."""
    selected: dict[str, Mapping[str, Any]] = {
        "partnerships": request.selected_partnerships,
        "buyings": request.selected_buyings,
        "strategies": request.selected_strategies,
    }
    choices, everywhere = {}, f"{ANY}/{ANY}"
    for name, resources in selected.items():
        for resource in resources:
            if resource not in (*layouts.resources, everywhere) and not layouts.open:
                raise Invalid(f"`selected_{name}` names {resource}, which the workflow does not use")
            partnership, buying, strategy = (
                each.get(resource, each.get(everywhere)) for each in selected.values()
            )
            choices[resource] = Choice(partnership=partnership, buying=buying, strategy=strategy)
    return choices


def require_current(time: int, now: int, name: str = "start") -> int:
    if time < now - limits.PAST_S:
        detail = f"`{name}` {spell_time(time)} is in the past: it is now {spell_time(now)}"
        raise Invalid(detail, code=f"{name}_in_past")
    return time


def window_length(start: int, end: int) -> int:
    if end <= start:
        raise Invalid(f"`end` {spell_time(end)} is not after the start, {spell_time(start)}")
    if end - start > limits.DURATION_S:
        raise Invalid(f"`end` is more than {spell_length(limits.DURATION_S)} after the start")
    return end - start


def _deadline(request: CheckRequest, start: int, length: int) -> int:
    if (finish_by := to_seconds(request.finish_by, "finish_by")) is None:
        return FOREVER
    if finish_by <= start:
        raise Invalid(f"`finish_by` {spell_time(finish_by)} is not after the start, {spell_time(start)}")
    if length >= FOREVER:
        raise Invalid("`finish_by` needs a length: give `end` or `duration_s`, or a duration for every step")
    return finish_by


def _series(request: CheckRequest, start: int) -> list[int]:
    until = to_seconds(request.until, "until")
    if request.cron is None:
        if request.timezone or request.count or until is not None or request.skip_conflicts:
            raise Invalid("`timezone`, `count`, `until` and `skip_conflicts` need `cron`")
        return []
    for name in ("asap", "when_possible", "preemption"):
        if getattr(request, name):
            raise Invalid(f"`cron` cannot be combined with `{name}`")
    return recurrence.starts(request.cron, request.timezone, start, count=request.count, until=until)
