"""Provisioners, environments and runners. Without Nomad, each answers 409."""

from litestar import Response, delete, get, post, put

from scheduler_svc.api.hooks import (
    Body,
    CurrentCaller,
    CurrentContext,
    CurrentPeer,
    IfMatch,
    Paged,
    PathId,
    admin_only,
)
from scheduler_svc.api.requests import put_response
from scheduler_svc.model.page import Page
from scheduler_svc.model.runtime import (
    Claim,
    Environment,
    EnvironmentView,
    Provisioner,
    ProvisionerView,
    RunnerView,
)


@put("/v1/provisioners/{id:str}", guards=[admin_only], opt={"errors": [409]})
async def put_provisioner(
    peer: CurrentPeer, caller: CurrentCaller, id: PathId, data: Body[Provisioner], precondition: IfMatch
) -> Response[ProvisionerView]:
    """Keep cores running as Nomad jobs: a set number, or what is booked on a resource."""
    return put_response(*await peer.nomad.provisioners.put(caller, id, data, precondition))


@get("/v1/provisioners/{id:str}", opt={"errors": [409]})
async def get_provisioner(peer: CurrentPeer, caller: CurrentCaller, id: PathId) -> ProvisionerView:
    """A provisioner, with its target and its jobs."""
    return await peer.nomad.provisioners.get(caller, id)


@delete("/v1/provisioners/{id:str}", guards=[admin_only], opt={"errors": [409]})
async def delete_provisioner(peer: CurrentPeer, id: PathId, precondition: IfMatch) -> None:
    """Remove a provisioner, and stop its jobs."""
    await peer.nomad.provisioners.delete(id, precondition)


@get("/v1/provisioners", opt={"errors": [409]})
async def list_provisioners(peer: CurrentPeer, caller: CurrentCaller, params: Paged) -> Page[ProvisionerView]:
    """This peer's provisioners."""
    return await peer.nomad.provisioners.list(caller, params)


@put("/v1/environments/{id:str}", guards=[admin_only], opt={"errors": [409]})
async def put_environment(
    peer: CurrentPeer, caller: CurrentCaller, id: PathId, data: Body[Environment], precondition: IfMatch
) -> Response[EnvironmentView]:
    """Create or update an environment. An update replaces idle runners, and leaves used ones alone."""
    return put_response(*await peer.nomad.environments.put(caller, id, data, precondition))


@get("/v1/environments/{id:str}", opt={"errors": [409]})
async def get_environment(peer: CurrentPeer, caller: CurrentCaller, id: PathId) -> EnvironmentView:
    """An environment, with the numbers of its runners."""
    return await peer.nomad.environments.get(caller, id)


@delete("/v1/environments/{id:str}", guards=[admin_only], opt={"errors": [409]})
async def delete_environment(peer: CurrentPeer, id: PathId, precondition: IfMatch) -> None:
    """Remove an environment and its runners, used ones too."""
    await peer.nomad.environments.delete(id, precondition)


@get("/v1/environments", opt={"errors": [409]})
async def list_environments(peer: CurrentPeer, caller: CurrentCaller, params: Paged) -> Page[EnvironmentView]:
    """This peer's environments."""
    return await peer.nomad.environments.list(caller, params)


@post("/v1/runners", opt={"errors": [404]})
async def claim_runner(
    peer: CurrentPeer, caller: CurrentCaller, context: CurrentContext, data: Body[Claim]
) -> RunnerView:
    """Claim an idle runner. An empty pool gives 503, and a booked node or a quota 409."""
    return await peer.nomad.claims.claim(caller, data, context.idempotency_key)


@get("/v1/runners/{id:str}", opt={"errors": [409]})
async def get_runner(peer: CurrentPeer, caller: CurrentCaller, id: PathId) -> RunnerView:
    """A runner in use. Reading it does not keep it alive."""
    return await peer.nomad.claims.get(caller, id)


@post("/v1/runners/{id:str}/keepalive", status_code=200, opt={"errors": [409]})
async def keep_runner_alive(peer: CurrentPeer, caller: CurrentCaller, id: PathId) -> RunnerView:
    """Start a claim's inactivity timeout again."""
    return await peer.nomad.claims.keep_alive(caller, id)


@delete("/v1/runners/{id:str}", opt={"errors": [409]})
async def delete_runner(peer: CurrentPeer, caller: CurrentCaller, id: PathId) -> None:
    """Destroy a runner. If it is a booking's, the booking gets a fresh one."""
    await peer.nomad.claims.delete(caller, id)


@get("/v1/runners", opt={"errors": [409]})
async def list_runners(peer: CurrentPeer, caller: CurrentCaller, params: Paged) -> Page[RunnerView]:
    """The project's runners. An admin gets all that are in use."""
    return await peer.nomad.claims.list(caller, params)
