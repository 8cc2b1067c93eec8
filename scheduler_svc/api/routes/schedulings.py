"""Schedulings, and their events."""

from typing import cast

from litestar import delete, get, patch, post

from scheduler_svc.api.hooks import Body, CurrentCaller, CurrentContext, CurrentPeer, Params, PathId
from scheduler_svc.model.events import Event, EventQuery, News
from scheduler_svc.model.page import Page
from scheduler_svc.model.scheduling import (
    CancelQuery,
    ChangeQuery,
    ChangeRequest,
    CheckinQuery,
    ConfirmRequest,
    Preview,
    PreviewRequest,
    SchedulingFilter,
    SchedulingView,
)


@post("/v1/schedulings/{id:str}/confirm", status_code=200, opt={"errors": [409]})
async def confirm(
    peer: CurrentPeer, caller: CurrentCaller, context: CurrentContext, id: PathId, data: Body[ConfirmRequest]
) -> SchedulingView:
    """Confirm a hold, on all of its peers or on none.

    It may be repeated. After a 503 or a lost connection, confirm again.
    """
    return await peer.schedulings.confirm(caller, id, data, context.idempotency_key)


@post("/v1/schedulings/{id:str}/checkin", status_code=200, opt={"errors": [409]})
async def checkin(
    peer: CurrentPeer, caller: CurrentCaller, id: PathId, params: Params[CheckinQuery]
) -> SchedulingView:
    """Say that a scheduling or one occurrence is in use, so that it is not released as a no-show.

    It opens 15 minutes before the start. In a workflow, the time allowed runs from the start of the step on
    the resource that asks for it, and one check-in covers all steps. A booking that ends within that time
    needs none. A check-in stands through changes, unless one puts the start off to more than 15 minutes from
    now. Giving a running booking another `demand` before its check-in starts the time anew. After the
    confirmation, the owner can lengthen or lift the time, but not shorten it.
    """
    return await peer.schedulings.checkin(caller, id, params.occurrence)


@get("/v1/schedulings/{id:str}")
async def get_scheduling(peer: CurrentPeer, caller: CurrentCaller, id: PathId) -> SchedulingView:
    """A scheduling, live or finished."""
    return await peer.schedulings.get(caller, id)


@get("/v1/schedulings")
async def list_schedulings(
    peer: CurrentPeer, caller: CurrentCaller, params: Params[SchedulingFilter]
) -> Page[SchedulingView]:
    """The project's schedulings, live and finished, by when they were made. Read on until `next` is null."""
    return await peer.schedulings.list(caller, params)


@patch("/v1/schedulings/{id:str}", opt={"errors": [409]})
async def change(
    peer: CurrentPeer,
    caller: CurrentCaller,
    id: PathId,
    data: Body[ChangeRequest],
    params: Params[ChangeQuery],
) -> SchedulingView:
    """Extend, shorten, move or resize a scheduling or one occurrence, on all of its peers or on none.

    A scheduling is never in its own way, and a change evicts nobody. A refusal changes nothing, and has
    `conflicts`, `earliest_start` and `longest_fit_s` as in a check. A change to one that has notice of a
    preemption starts from its whole plan, and lifts the notice.
    """
    return await peer.changes.change(caller, id, data, params.occurrence, onwards=params.onwards)


@post("/v1/schedulings/{id:str}/preview", status_code=200, opt={"errors": [409]})
async def preview(
    peer: CurrentPeer,
    caller: CurrentCaller,
    id: PathId,
    data: Body[PreviewRequest],
    params: Params[ChangeQuery],
) -> Preview:
    """A dry run of a change or a cancellation: what it would do and cost.

    It is refused as the change would be, and then has `alternatives`: similar changes that do fit.
    """
    return await peer.previews.preview(caller, id, data, params.occurrence, onwards=params.onwards)


@delete("/v1/schedulings/{id:str}", opt={"errors": [409]})
async def cancel(peer: CurrentPeer, caller: CurrentCaller, id: PathId, params: Params[CancelQuery]) -> None:
    """Drop a hold, cancel a scheduling or one occurrence, or release a running one from now.

    It may be repeated, and works while an owner is down. An owner's admin can name another peer's scheduling,
    which is then preempted on all of its peers.
    """
    await peer.schedulings.cancel(
        caller, id, params.occurrence, params.reason, revision=params.revision, held=params.held
    )


@get("/v1/events", opt={"errors": [409], "with": {"notices": Page[News]}})
async def list_events(peer: CurrentPeer, caller: CurrentCaller, params: Params[EventQuery]) -> Page[Event]:
    """The project's events after a cursor, oldest first. An admin gets all, other peers' bookings too.

    With `notices=true`, notices come among them, and the page has the schema under `x-with-notices`.
    """
    return cast("Page[Event]", await peer.events.read(caller, params))
