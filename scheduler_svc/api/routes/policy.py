"""Quotas and maintenance."""

from scheduler_svc.api.endpoint import Call, Put, Routes
from scheduler_svc.model.maintenance import Maintenance, MaintenanceView
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.quota import Quota, QuotaView

routes = Routes()


@routes.add("PUT /v1/quotas/{id}", body=Quota, reply=QuotaView, admin=True)
async def put_quota(call: Call[Quota]) -> Put:
    """Set a quota on this peer's capacity. What is booked already stays."""
    return Put(*await call.peer.quotas.put(call.id, call.given))


@routes.add("GET /v1/quotas/{id}", reply=QuotaView)
async def get_quota(call: Call[None]) -> QuotaView:
    """A quota, and its use at this moment."""
    return await call.peer.quotas.get(call.caller, call.id)


@routes.add("DELETE /v1/quotas/{id}", admin=True)
async def delete_quota(call: Call[None]) -> None:
    """Lift a quota."""
    await call.peer.quotas.delete(call.id)


@routes.add("GET /v1/quotas", query=Paging, reply=Page[QuotaView])
async def list_quotas(call: Call[Paging]) -> Page[QuotaView]:
    """The project's quotas on this peer. An admin gets all."""
    return await call.peer.quotas.list(call.caller, call.given)


@routes.add("PUT /v1/maintenance/{id}", body=Maintenance, reply=MaintenanceView, admin=True, errors=(409,))
async def put_maintenance(call: Call[Maintenance]) -> Put:
    """Close instances for a time. `force` moves the bookings in the way if it can, and preempts the rest."""
    return Put(*await call.peer.maintenance.put(call.id, call.given))


@routes.add("GET /v1/maintenance/{id}", reply=MaintenanceView)
async def get_maintenance(call: Call[None]) -> MaintenanceView:
    """A maintenance window that is not over."""
    return await call.peer.maintenance.get(call.id)


@routes.add("DELETE /v1/maintenance/{id}", admin=True)
async def delete_maintenance(call: Call[None]) -> None:
    """Call a maintenance window off, or end it now."""
    await call.peer.maintenance.delete(call.id)


@routes.add("GET /v1/maintenance", query=Paging, reply=Page[MaintenanceView])
async def list_maintenance(call: Call[Paging]) -> Page[MaintenanceView]:
    """This peer's present and coming maintenance."""
    return await call.peer.maintenance.list(call.given)
