"""The calls that other services make over NATS. The caller in the subject is the project."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import perf_counter
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from scheduler_svc.api.requests import Recorder, new_request_id
from scheduler_svc.api.unknown_fields import read_call
from scheduler_svc.federation.link import PREFIX
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.check import CheckRequest, CheckResult, Slots
from scheduler_svc.model.codec import Input, Message, encode
from scheduler_svc.model.errors import NotFound, TooLarge
from scheduler_svc.model.names import Id, Label, Text, require_id
from scheduler_svc.model.page import PAGE_ITEMS, Limit, Paging
from scheduler_svc.model.quantities import spell_bytes
from scheduler_svc.model.scheduling import (
    CancelQuery,
    ChangeRequest,
    CheckinQuery,
    ConfirmRequest,
    Preview,
    PreviewRequest,
    SchedulingFilter,
    SchedulingView,
)
from scheduler_svc.peer import Peer


class CheckCall(CheckRequest, frozen=True, kw_only=True):
    """A check of `workflow`, or of the stored workflow `workflow_id`."""

    workflow_id: Id | None = None
    idempotency_key: Label | None = None


class SlotsCall(CheckRequest, frozen=True, kw_only=True):
    """A page of the slots of `workflow`, or of the stored workflow `workflow_id`."""

    workflow_id: Id | None = None
    limit: Limit = PAGE_ITEMS
    cursor: Text = ""


class ConfirmCall(ConfirmRequest, frozen=True, kw_only=True):
    scheduling_id: Id
    idempotency_key: Label | None = None


class CancelCall(CancelQuery, frozen=True, kw_only=True):
    scheduling_id: Id


class CheckinCall(CheckinQuery, frozen=True, kw_only=True):
    scheduling_id: Id


class GetCall(Input, frozen=True, kw_only=True):
    scheduling_id: Id


class ChangeCall(ChangeRequest, frozen=True, kw_only=True):
    """Of a series, name the `occurrence`. With `onwards`, all that start later change with it."""

    scheduling_id: Id
    occurrence: Annotated[int, Meta(ge=0)] | None = None
    onwards: bool = False


class PreviewCall(PreviewRequest, frozen=True, kw_only=True):
    """A dry run of `change` or, with `cancel`, of `cancel`."""

    scheduling_id: Id
    occurrence: Annotated[int, Meta(ge=0)] | None = None
    onwards: bool = False


class Listed(Message, frozen=True):
    """A page of schedulings. It has `warnings` only if the call had unknown fields."""

    items: list[SchedulingView]
    next: str | None
    warnings: list[str] = []


class Cancelled(Message, frozen=True):
    """Empty, unless the call had unknown fields."""

    warnings: list[str] = []


async def _check(peer: Peer, caller: Caller, call: CheckCall) -> CheckResult:
    """Check whether a workflow fits, and unless `hold` is false, hold it."""
    request = CheckRequest(**{name: getattr(call, name) for name in CheckRequest.__struct_fields__})
    return await peer.checks.check(caller, request, call.workflow_id, call.idempotency_key)


async def _slots(peer: Peer, caller: Caller, call: SlotsCall) -> Slots:
    """List the stretches of starts at which a workflow fits."""
    return await peer.checks.slots(
        caller, call, Paging(limit=call.limit, cursor=call.cursor), call.workflow_id
    )


async def _confirm(peer: Peer, caller: Caller, call: ConfirmCall) -> SchedulingView:
    """Confirm a hold, on all of its peers or on none."""
    return await peer.schedulings.confirm(caller, call.scheduling_id, call, call.idempotency_key)


async def _cancel(peer: Peer, caller: Caller, call: CancelCall) -> Cancelled:
    """Drop a hold, cancel a scheduling, or release a running one from now."""
    await peer.schedulings.cancel(
        caller, call.scheduling_id, call.occurrence, call.reason, revision=call.revision, held=call.held
    )
    return Cancelled()


async def _checkin(peer: Peer, caller: Caller, call: CheckinCall) -> SchedulingView:
    """Say that a scheduling or one occurrence is in use, so that it is not released as a no-show."""
    return await peer.schedulings.checkin(caller, call.scheduling_id, call.occurrence)


async def _get(peer: Peer, caller: Caller, call: GetCall) -> SchedulingView:
    """A scheduling, live or finished."""
    return await peer.schedulings.get(caller, call.scheduling_id)


async def _list(peer: Peer, caller: Caller, call: SchedulingFilter) -> Listed:
    """The project's schedulings, live and finished, by when they were made. Read on until `next` is null."""
    page = await peer.schedulings.list(caller, call)
    return Listed(page.items, page.next)


async def _change(peer: Peer, caller: Caller, call: ChangeCall) -> SchedulingView:
    """Extend, shorten, move or resize a scheduling or one occurrence, on all of its peers or on none."""
    return await peer.changes.change(caller, call.scheduling_id, call, call.occurrence, onwards=call.onwards)


async def _preview(peer: Peer, caller: Caller, call: PreviewCall) -> Preview:
    """A dry run of a change or a cancellation: what it would do and cost."""
    return await peer.previews.preview(
        caller, call.scheduling_id, call, call.occurrence, onwards=call.onwards
    )


class Verb(Struct, frozen=True):
    request: Any
    reply: Any
    handler: Callable[[Peer, Caller, Any], Awaitable[Any]]


VERBS = {
    "check": Verb(CheckCall, CheckResult, _check),
    "slots": Verb(SlotsCall, Slots, _slots),
    "confirm": Verb(ConfirmCall, SchedulingView, _confirm),
    "cancel": Verb(CancelCall, Cancelled, _cancel),
    "get": Verb(GetCall, SchedulingView, _get),
    "list": Verb(SchedulingFilter, Listed, _list),
    "change": Verb(ChangeCall, SchedulingView, _change),
    "preview": Verb(PreviewCall, Preview, _preview),
    "checkin": Verb(CheckinCall, SchedulingView, _checkin),
}


async def serve_calls(peer: Peer) -> None:
    recorder = Recorder(peer)

    async def answer(subject: str, data: bytes) -> bytes:
        began, (*_, project, name) = perf_counter(), subject.split(".")
        route, request_id = f"NATS {name if name in VERBS else 'unknown'}", new_request_id()
        caller, scheduling_id, status = peer.authenticator.over_nats(project), "", 200
        warnings: list[str] = []
        try:
            if name not in VERBS:
                raise NotFound(f"The verb {name[:100]!r} is not one of {', '.join(VERBS)}")
            with _admitted(peer, require_id(project, "CALLER"), len(data)):
                verb = VERBS[name]
                call, warnings = await peer.decoding_pool.run(
                    len(data), read_call, data, verb.request, project=project
                )
                scheduling_id = getattr(call, "scheduling_id", None) or ""
                outcome = await verb.handler(peer, caller, call)
            if warnings:
                outcome = structs.replace(outcome, warnings=[*warnings, *outcome.warnings])
            reply = _encoded(outcome, peer.bus.max_payload)
        except Exception as error:
            outcome = recorder.problem(error, route, request_id)
            status = outcome.status
            reply = encode(outcome.document() | ({"warnings": warnings} if warnings else {}))
        recorder.record(route, status, began, request_id, caller, scheduling_id, outcome)
        return reply

    await peer.bus.serve(f"{PREFIX}.api.{peer.settings.peer_id}.*.*", answer)


@contextmanager
def _admitted(peer: Peer, project: str, size: int) -> Iterator[None]:
    throttle = peer.throttle
    throttle.count(project)
    with ExitStack() as taken:
        throttle.enter()
        taken.callback(throttle.leave)
        if size >= limits.LARGE_BODY_BYTES:
            throttle.grow(project, size)
            taken.callback(throttle.shrink, project, size)
        yield


def _encoded(reply: object, limit: int) -> bytes:
    encoded = encode(reply)
    if len(encoded) > limit and isinstance(reply, CheckResult | SchedulingView):
        # The call has taken effect, so its answer must arrive. The caller can get the bookings over HTTP.
        encoded = encode(structs.replace(reply, bookings=[], waits=[], critical_path=None))
    if len(encoded) > limit and isinstance(reply, Listed):
        raise TooLarge(f"The page is over the {spell_bytes(limit)} that NATS carries. Give a lower `limit`")
    if len(encoded) > limit:
        raise TooLarge(f"The reply is larger than the {spell_bytes(limit)} that NATS carries. Ask over HTTP")
    return encoded
