"""Schedulings."""

from scheduler_svc.api.endpoint import Call, Routes
from scheduler_svc.model.page import Page
from scheduler_svc.model.scheduling import ConfirmRequest, SchedulingFilter, SchedulingView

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


@routes.add("DELETE /v1/schedulings/{id}")
async def cancel(call: Call[None]) -> None:
    """Drop a hold, cancel a scheduling, or release a running one from now."""
    await call.peer.schedulings.cancel(call.caller, call.id)
