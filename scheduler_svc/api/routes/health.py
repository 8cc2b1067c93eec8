"""Probes, metrics, and what the service says of itself."""

from functools import cache

from scheduler_svc.api.endpoint import Call, Document, Routes
from scheduler_svc.api.readings import readings
from scheduler_svc.model.caller import Role
from scheduler_svc.model.codec import Input, Message, encode
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.settings import Workers

routes = Routes()


class Health(Message, frozen=True):
    status: str
    peer_id: str


@routes.add("GET /healthz", reply=Health, public=True)
async def live(call: Call[None]) -> Health:
    """The process is alive."""
    return Health("alive", call.peer.settings.peer_id)


@routes.add("GET /readyz", reply=Health, public=True, errors=(503,))
async def ready(call: Call[None]) -> Health:
    """The store and the bus answer."""
    if not call.peer.ledger.healthy:
        raise Unavailable("The store does not answer")
    if not call.peer.bus.connected:
        raise Unavailable("NATS is not connected")
    return Health("ready", call.peer.settings.peer_id)


@routes.add("GET /metrics", media_types=("text/plain",))
async def get_metrics(call: Call[None]) -> Document:
    """This replica's metrics, for Prometheus."""
    return Document(call.peer.metrics.text(readings(call.peer)), "text/plain; version=0.0.4; charset=utf-8")


class Identity(Message, frozen=True, kw_only=True):
    """`authenticated` is false on a peer without authentication, where every caller is an admin."""

    peer_id: str
    project: str
    role: Role
    authenticated: bool
    nomad: bool


@routes.add("GET /v1/me", reply=Identity)
async def get_identity(call: Call[None]) -> Identity:
    """Who the caller is to this peer."""
    return Identity(
        peer_id=call.peer.settings.peer_id,
        project=call.caller.project,
        role=call.caller.role,
        authenticated=call.peer.authenticator.required,
        nomad=bool(call.peer.settings.nomad),
    )


class PoolSize(Input, frozen=True):
    workers: Workers


class PoolView(Message, frozen=True):
    """`checks` are the heavy ones that run or wait. Past `workers` + `queue` of them, the next gets 503."""

    workers: int
    queue: int
    checks: int


@routes.add("GET /v1/pool", reply=PoolView, admin=True)
async def get_pool(call: Call[object]) -> PoolView:
    """This replica's threads for heavy checks."""
    pool = call.peer.pool
    return PoolView(pool.workers, pool.queue, pool.checks)


@routes.add("PUT /v1/pool", body=PoolSize, reply=PoolView, admin=True)
async def resize_pool(call: Call[PoolSize]) -> object:
    """Change their number, until this replica restarts."""
    call.peer.pool.resize(call.given.workers)
    return await get_pool(call)


@routes.add("GET /openapi.json", media_types=("application/json",), public=True)
async def get_openapi(call: Call[None]) -> Document:
    """This API, as OpenAPI 3.1."""
    return _openapi()


@cache
def _openapi() -> Document:
    from scheduler_svc.api.schemas.openapi import openapi  # it imports every route, this one too

    return Document(encode(openapi()), "application/json")
