"""Quotas, partnerships and maintenance."""

from litestar import Response, delete, get, put

from scheduler_svc.api.hooks import (
    Body,
    CurrentCaller,
    CurrentPeer,
    IfMatch,
    Paged,
    Params,
    PathId,
    admin_only,
)
from scheduler_svc.api.requests import put_response
from scheduler_svc.model.maintenance import Maintenance, MaintenanceOptions, MaintenanceView
from scheduler_svc.model.page import Page
from scheduler_svc.model.price import Partnership, PartnershipView
from scheduler_svc.model.quota import Quota, QuotaQuery, QuotaView


@put("/v1/quotas/{id:str}", guards=[admin_only])
async def put_quota(
    peer: CurrentPeer, id: PathId, data: Body[Quota], precondition: IfMatch
) -> Response[QuotaView]:
    """Set a quota on what is booked here, or by this peer's projects elsewhere. What is booked stays."""
    return put_response(*await peer.quotas.put(id, data, precondition))


@get("/v1/quotas/{id:str}")
async def get_quota(peer: CurrentPeer, caller: CurrentCaller, id: PathId) -> QuotaView:
    """A quota, and its use at this moment."""
    return await peer.quotas.get(caller, id)


@delete("/v1/quotas/{id:str}", guards=[admin_only])
async def delete_quota(peer: CurrentPeer, id: PathId, precondition: IfMatch) -> None:
    """Lift a quota."""
    await peer.quotas.delete(id, precondition)


@get("/v1/quotas")
async def list_quotas(
    peer: CurrentPeer, caller: CurrentCaller, params: Params[QuotaQuery]
) -> Page[QuotaView]:
    """The quotas that bind the caller, with what is left of them. An admin gets all."""
    return await peer.quotas.list(caller, params)


@put("/v1/partnerships/{id:str}", guards=[admin_only])
async def put_partnership(
    peer: CurrentPeer, id: PathId, data: Body[Partnership], precondition: IfMatch
) -> Response[PartnershipView]:
    """Say who is offered the tariffs that name this partnership. What is booked already keeps its price."""
    return put_response(*await peer.partnerships.put(id, data, precondition))


@get("/v1/partnerships/{id:str}")
async def get_partnership(peer: CurrentPeer, caller: CurrentCaller, id: PathId) -> PartnershipView:
    """A partnership. Only admins see the other members."""
    return await peer.partnerships.get(caller, id)


@delete("/v1/partnerships/{id:str}", guards=[admin_only])
async def delete_partnership(peer: CurrentPeer, id: PathId, precondition: IfMatch) -> None:
    """End a partnership."""
    await peer.partnerships.delete(id, precondition)


@get("/v1/partnerships")
async def list_partnerships(peer: CurrentPeer, caller: CurrentCaller, params: Paged) -> Page[PartnershipView]:
    """The caller's partnerships with this peer. An admin gets all."""
    return await peer.partnerships.list(caller, params)


@put("/v1/maintenance/{id:str}", guards=[admin_only], opt={"errors": [409]})
async def put_maintenance(
    peer: CurrentPeer,
    caller: CurrentCaller,
    id: PathId,
    data: Body[Maintenance],
    params: Params[MaintenanceOptions],
    precondition: IfMatch,
) -> Response[MaintenanceView]:
    """Close instances for a time. `force` moves the bookings in the way if it can, and preempts the rest."""
    done = await peer.maintenance.put(id, data, precondition, dry_run=params.dry_run, caller=caller)
    return put_response(*done)


@get("/v1/maintenance/{id:str}")
async def get_maintenance(peer: CurrentPeer, id: PathId) -> MaintenanceView:
    """A maintenance window that is not over."""
    return await peer.maintenance.get(id)


@delete("/v1/maintenance/{id:str}", guards=[admin_only])
async def delete_maintenance(peer: CurrentPeer, id: PathId, precondition: IfMatch) -> None:
    """Call a maintenance window off, or end it now."""
    await peer.maintenance.delete(id, precondition)


@get("/v1/maintenance")
async def list_maintenance(peer: CurrentPeer, params: Paged) -> Page[MaintenanceView]:
    """This peer's present and coming maintenance."""
    return await peer.maintenance.list(params)
