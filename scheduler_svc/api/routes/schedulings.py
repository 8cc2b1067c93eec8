"""Schedulings, and their events."""

from scheduler_svc.api.endpoint import Call, Routes
from scheduler_svc.model.events import Event, EventQuery
from scheduler_svc.model.page import Page
from scheduler_svc.model.scheduling import (
    CancelQuery,
    ChangeRequest,
    ConfirmRequest,
    SchedulingFilter,
    SchedulingView,
)

routes = Routes()


@routes.add("POST /v1/schedulings/{id}/confirm", body=ConfirmRequest, reply=SchedulingView, errors=(409,))
async def confirm(call: Call[ConfirmRequest]) -> SchedulingView:
    """Confirm a hold, on all of its peers or on none."""
    return await call.peer.schedulings.confirm(call.caller, call.id, call.given, call.key)


@routes.add("GET /v1/schedulings/{id}", reply=SchedulingView)
async def get_scheduling(call: Call[None]) -> SchedulingView:
    """A scheduling, live or finished."""
    return await call.peer.schedulings.get(call.caller, call.id)


@routes.add("GET /v1/schedulings", query=SchedulingFilter, reply=Page[SchedulingView])
async def list_schedulings(call: Call[SchedulingFilter]) -> Page[SchedulingView]:
    """The project's schedulings, live and finished, in the order in which they were made."""
    return await call.peer.schedulings.list(call.caller, call.given)


@routes.add("PATCH /v1/schedulings/{id}", body=ChangeRequest, reply=SchedulingView, errors=(409,))
async def change(call: Call[ChangeRequest]) -> SchedulingView:
    """Extend, shorten or move a scheduling, on all of its peers or on none."""
    return await call.peer.changes.change(call.caller, call.id, call.given)


@routes.add("DELETE /v1/schedulings/{id}", query=CancelQuery, errors=(409,))
async def cancel(call: Call[CancelQuery]) -> None:
    """Drop a hold, cancel a scheduling or one occurrence, or release a running one from now."""
    await call.peer.schedulings.cancel(call.caller, call.id, call.given.occurrence)


@routes.add("GET /v1/events", query=EventQuery, reply=Page[Event], errors=(409,))
async def list_events(call: Call[EventQuery]) -> Page[Event]:
    """The project's events after a cursor, oldest first. An admin gets all, other peers' bookings too."""
    return await call.peer.events.read(call.caller, call.given)
