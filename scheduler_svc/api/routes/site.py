"""Resources, planners and this peer's bookings."""

from scheduler_svc.api.endpoint import Call, Put, Routes
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.caller import Role
from scheduler_svc.model.codec import Input
from scheduler_svc.model.errors import Forbidden
from scheduler_svc.model.feed import PeerView, PlannerView
from scheduler_svc.model.load import Load, LoadUpdate
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.resource import Resource, ResourceView
from scheduler_svc.model.scheduling import Period
from scheduler_svc.model.timeline import Lane, TimelineQuery

routes = Routes()


class ResourceQuery(Input, frozen=True):
    access: bool = False


@routes.add("PUT /v1/resources/{id}", body=Resource, reply=ResourceView, admin=True, errors=(409,))
async def put_resource(call: Call[Resource]) -> Put:
    """Create or replace a resource of this peer."""
    return Put(*await call.peer.site.put_resource(call.id, call.given))


@routes.add("GET /v1/resources/{id}", query=ResourceQuery, reply=ResourceView)
async def get_resource(call: Call[ResourceQuery]) -> ResourceView:
    """A resource of this peer. With `access=true`, an admin also gets its instances' access."""
    if call.given.access and call.caller.role is not Role.ADMIN:
        raise Forbidden("`access` needs the admin role")
    return await call.peer.site.resource(call.id, with_access=call.given.access)


@routes.add("DELETE /v1/resources/{id}", admin=True, errors=(409,))
async def delete_resource(call: Call[None]) -> None:
    """Withdraw a resource that has no live bookings."""
    await call.peer.site.delete_resource(call.id)


@routes.add("PUT /v1/resources/{id}/usage", body=Load, reply=LoadUpdate, admin=True)
async def put_load(call: Call[Load]) -> LoadUpdate:
    """Report the live load of some instances, for dynamic placement."""
    return await call.peer.loads.put(call.id, call.given)


@routes.add("GET /v1/resources", query=Paging, reply=Page[ResourceView])
async def list_resources(call: Call[Paging]) -> Page[ResourceView]:
    """The resources of all peers."""
    return await call.peer.site.resources(call.given)


@routes.add("GET /v1/peers", query=Paging, reply=Page[PeerView])
async def list_peers(call: Call[Paging]) -> Page[PeerView]:
    """The peers in the cache, and how current their planners are."""
    return call.peer.site.peers(call.given)


@routes.add("GET /v1/planners/{peer_id}", reply=PlannerView)
async def get_planner(call: Call[None]) -> PlannerView:
    """A peer's cached planner."""
    return await call.peer.site.planner(call.id)


@routes.add("GET /v1/timeline", query=TimelineQuery, reply=Page[Lane])
async def get_timeline(call: Call[TimelineQuery]) -> Page[Lane]:
    """Use against capacity on every instance of every peer, as peaks in equal buckets of time."""
    return call.peer.timeline.lanes(call.caller, call.given)


@routes.add("GET /v1/bookings", query=Period, reply=Page[BookingView])
async def list_bookings(call: Call[Period]) -> Page[BookingView]:
    """This peer's live bookings. With `from` or `to`, all in that period, finished ones too."""
    return await call.peer.site.bookings(call.caller, call.given)


@routes.add("DELETE /v1/bookings/{id}", admin=True)
async def evict_booking(call: Call[None]) -> None:
    """Preempt a booking, and with it the rest of its scheduling or occurrence."""
    await call.peer.site.evict(call.id)
