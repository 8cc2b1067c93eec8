"""Provisioners, environments and runners. Without Nomad, each answers 409."""

from functools import partial

from scheduler_svc.api.endpoint import Call, Put, Routes
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.runtime import (
    Claim,
    Environment,
    EnvironmentView,
    Provisioner,
    ProvisionerView,
    RunnerView,
)

routes = Routes()
route = partial(routes.add, errors=(409,))


@route("PUT /v1/provisioners/{id}", body=Provisioner, reply=ProvisionerView, admin=True)
async def put_provisioner(call: Call[Provisioner]) -> Put:
    """Keep cores running as Nomad jobs: a set number, or what is booked on a resource."""
    return Put(*await call.peer.nomad.provisioners.put(call.caller, call.id, call.given))


@route("GET /v1/provisioners/{id}", reply=ProvisionerView)
async def get_provisioner(call: Call[None]) -> ProvisionerView:
    """A provisioner, with its target and its jobs."""
    return await call.peer.nomad.provisioners.get(call.caller, call.id)


@route("DELETE /v1/provisioners/{id}", admin=True)
async def delete_provisioner(call: Call[None]) -> None:
    """Remove a provisioner, and stop its jobs."""
    await call.peer.nomad.provisioners.delete(call.id)


@route("GET /v1/provisioners", query=Paging, reply=Page[ProvisionerView])
async def list_provisioners(call: Call[Paging]) -> Page[ProvisionerView]:
    """This peer's provisioners."""
    return await call.peer.nomad.provisioners.list(call.caller, call.given)


@route("PUT /v1/environments/{id}", body=Environment, reply=EnvironmentView, admin=True)
async def put_environment(call: Call[Environment]) -> Put:
    """Create or update an environment. An update replaces idle runners, and leaves used ones alone."""
    return Put(*await call.peer.nomad.environments.put(call.caller, call.id, call.given))


@route("GET /v1/environments/{id}", reply=EnvironmentView)
async def get_environment(call: Call[None]) -> EnvironmentView:
    """An environment, with the numbers of its runners."""
    return await call.peer.nomad.environments.get(call.caller, call.id)


@route("DELETE /v1/environments/{id}", admin=True)
async def delete_environment(call: Call[None]) -> None:
    """Remove an environment and its runners, used ones too."""
    await call.peer.nomad.environments.delete(call.id)


@route("GET /v1/environments", query=Paging, reply=Page[EnvironmentView])
async def list_environments(call: Call[Paging]) -> Page[EnvironmentView]:
    """This peer's environments."""
    return await call.peer.nomad.environments.list(call.caller, call.given)


@routes.add("POST /v1/runners", body=Claim, reply=RunnerView, created=True, errors=(404,))
async def claim_runner(call: Call[Claim]) -> Put:
    """Claim an idle runner. An empty pool gives 503."""
    return Put(await call.peer.nomad.claims.claim(call.caller, call.given, call.key), True)


@route("GET /v1/runners/{id}", reply=RunnerView)
async def get_runner(call: Call[None]) -> RunnerView:
    """A runner in use. Reading it does not keep it alive."""
    return await call.peer.nomad.claims.get(call.caller, call.id)


@route("POST /v1/runners/{id}/keepalive", reply=RunnerView)
async def keep_runner_alive(call: Call[None]) -> RunnerView:
    """Start a claim's inactivity timeout again."""
    return await call.peer.nomad.claims.keep_alive(call.caller, call.id)


@route("DELETE /v1/runners/{id}")
async def delete_runner(call: Call[None]) -> None:
    """Destroy a runner. If it is a booking's, the booking gets a fresh one."""
    await call.peer.nomad.claims.delete(call.caller, call.id)


@route("GET /v1/runners", query=Paging, reply=Page[RunnerView])
async def list_runners(call: Call[Paging]) -> Page[RunnerView]:
    """The project's runners. An admin gets all that are in use."""
    return await call.peer.nomad.claims.list(call.caller, call.given)
