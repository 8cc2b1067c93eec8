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
    SchedulingFilter,
    SchedulingView,
)


@post("/v1/schedulings/{id:str}/confirm", status_code=200, opt={"errors": [409]})
async def confirm(
    peer: CurrentPeer, caller: CurrentCaller, context: CurrentContext, id: PathId, data: Body[ConfirmRequest]
) -> SchedulingView:
    """Confirm a hold, on all of its peers or on none."""
    return await peer.schedulings.confirm(caller, id, data, context.idempotency_key)


@post("/v1/schedulings/{id:str}/checkin", status_code=200, opt={"errors": [409]})
async def checkin(
    peer: CurrentPeer, caller: CurrentCaller, id: PathId, params: Params[CheckinQuery]
) -> SchedulingView:
    """Say that a scheduling or one occurrence is in use, so that it is not released as a no-show."""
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
    """Extend, shorten, move or resize a scheduling or one occurrence, on all of its peers or on none."""
    return await peer.changes.change(caller, id, data, params.occurrence)


@delete("/v1/schedulings/{id:str}", opt={"errors": [409]})
async def cancel(peer: CurrentPeer, caller: CurrentCaller, id: PathId, params: Params[CancelQuery]) -> None:
    """Drop a hold, cancel a scheduling or one occurrence, or release a running one from now."""
    await peer.schedulings.cancel(caller, id, params.occurrence, params.reason)


@get("/v1/events", opt={"errors": [409], "with": {"notices": Page[News]}})
async def list_events(peer: CurrentPeer, caller: CurrentCaller, params: Params[EventQuery]) -> Page[Event]:
    """The project's events after a cursor, oldest first. An admin gets all, other peers' bookings too.

    With `notices=true`, notices come among them, and the page has the schema under `x-with-notices`.
    """
    return cast("Page[Event]", await peer.events.read(caller, params))
