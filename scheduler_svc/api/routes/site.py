"""Resources, planners and this peer's bookings."""

from litestar import Response, delete, get, post, put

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
from scheduler_svc.model.backend import BackendView
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.caller import Role
from scheduler_svc.model.codec import Input
from scheduler_svc.model.errors import Forbidden
from scheduler_svc.model.feed import PeerView, PlannerView
from scheduler_svc.model.load import Load, LoadUpdate
from scheduler_svc.model.names import Id
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.ranges import ExpandedRanges, Ranges, expand_all
from scheduler_svc.model.resource import Resource, ResourceView
from scheduler_svc.model.scheduling import Period, ReasonQuery
from scheduler_svc.model.timeline import HeatmapFilters, HeatmapQuery, HeatmapRow, Lane, TimelineQuery


class ResourceQuery(Input, frozen=True):
    access: bool = False


class ResourceOptions(Input, frozen=True):
    """A dry run changes nothing, and gives the warnings or the refusal that the change would get."""

    dry_run: bool = False


class ResourceListQuery(Paging, frozen=True, kw_only=True):
    """With `peer`, only that peer's."""

    peer: Id | None = None


@put("/v1/resources/{id:str}", guards=[admin_only], opt={"errors": [409]})
async def put_resource(
    peer: CurrentPeer,
    id: PathId,
    data: Body[Resource],
    params: Params[ResourceOptions],
    precondition: IfMatch,
) -> Response[ResourceView]:
    """Create or replace a resource of this peer.

    An edit that would break a booking or a hold, by its capacity, `where` or `same`, gets 409 with those
    `bookings`.

    An instance whose new labels match a maintenance's `where` is closed too, with a warning, or with 409 if
    it is booked then. A rolling maintenance only warns.

    A removed instance takes its maintenance with it, with a warning. If another is added in the same edit, as
    in a rename, the answer is 409 `in_use`: add the new one, move the window, and then remove the old one.
    Removing a dimension that a quota limits gives a warning.
    """
    return put_response(*await peer.site.put_resource(id, data, precondition, dry_run=params.dry_run))


@get("/v1/resources/{id:str}")
async def get_resource(
    peer: CurrentPeer, caller: CurrentCaller, id: PathId, params: Params[ResourceQuery]
) -> ResourceView:
    """A resource of this peer. With `access=true`, an admin also gets its instances' access."""
    if params.access and caller.role is not Role.ADMIN:
        raise Forbidden("`access` needs the admin role")
    return await peer.site.resource(caller, id, with_access=params.access)


@delete("/v1/resources/{id:str}", guards=[admin_only], opt={"errors": [409]})
async def delete_resource(peer: CurrentPeer, id: PathId, precondition: IfMatch) -> None:
    """Withdraw a resource that has no live bookings, maintenance, quotas or provisioners."""
    await peer.site.delete_resource(id, precondition)


@put("/v1/resources/{id:str}/usage", guards=[admin_only])
async def put_load(peer: CurrentPeer, id: PathId, data: Body[Load]) -> LoadUpdate:
    """Report the live load of some instances, for dynamic placement.

    The body gives amounts by instance, as in `{"a": {"cpu": 1.7}}`. Each instance needs `cpu` and `memory`,
    if its capacity has them. Measurements go to the other peers, last 120 s, and are not stored.
    """
    return await peer.loads.put(id, data)


@get("/v1/resources")
async def list_resources(
    peer: CurrentPeer, caller: CurrentCaller, params: Params[ResourceListQuery]
) -> Page[ResourceView]:
    """The resources of all peers, with the tariffs that the caller is offered."""
    return await peer.site.resources(caller, params, params.peer)


@post("/v1/ranges", status_code=200, guards=[admin_only])
async def expand_ranges(data: Body[Ranges]) -> ExpandedRanges:
    """The ids that ranges such as `g[01-16],h1` stand for, as site files read them. It changes nothing."""
    return expand_all(data)


@get("/v1/backends", guards=[admin_only])
async def list_backends(peer: CurrentPeer, params: Paged) -> Page[BackendView]:
    """Whether each back end can be reached, when it was last reconciled, and what differed."""
    return peer.backends.list(params)


@get("/v1/peers")
async def list_peers(peer: CurrentPeer, params: Paged) -> Page[PeerView]:
    """The peers in the cache, and how current their planners are."""
    return peer.site.peers(params)


@get("/v1/planners/{peer_id:str}")
async def get_planner(peer: CurrentPeer, peer_id: PathId) -> PlannerView:
    """A peer's cached planner."""
    return await peer.site.planner(peer_id)


@get("/v1/timeline")
async def get_timeline(peer: CurrentPeer, caller: CurrentCaller, params: Params[TimelineQuery]) -> Page[Lane]:
    """Use against capacity on every instance of every peer, as peaks in equal buckets of time."""
    return await peer.timeline.lanes(caller, params)


@get("/v1/heatmap")
async def get_heatmap(
    peer: CurrentPeer, caller: CurrentCaller, params: Params[HeatmapQuery]
) -> Page[HeatmapRow]:
    """The timeline with its instances folded by resource and label, as rows from top to bottom.

    A resource with up to 8 instances to show is not folded. A larger one is open at first if that shows up
    to 64 folds. More than 64 instances open to runs of 64. Read on until `next` is null.
    """
    return await peer.heatmap.rows(caller, params)


@get("/v1/heatmap/filters")
async def get_heatmap_filters(peer: CurrentPeer, caller: CurrentCaller) -> HeatmapFilters:
    """The peers, dimensions, labels, projects and users that the heat map can be filtered by."""
    return await peer.heatmap.filters(caller)


@get("/v1/bookings")
async def list_bookings(
    peer: CurrentPeer, caller: CurrentCaller, params: Params[Period]
) -> Page[BookingView]:
    """This peer's live bookings. With `from` or `to`, all in that period, finished ones too."""
    return await peer.site.bookings(caller, params)


@delete("/v1/bookings/{id:str}", guards=[admin_only])
async def evict_booking(
    peer: CurrentPeer, caller: CurrentCaller, id: PathId, params: Params[ReasonQuery]
) -> None:
    """Preempt a booking, and with it the rest of its scheduling or occurrence."""
    await peer.site.evict(id, caller.act(params.reason))
