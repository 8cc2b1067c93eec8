"""Probes, and the description of the API."""

from functools import cache

from scheduler_svc.api.endpoint import Call, Document, Routes
from scheduler_svc.model.codec import Message, encode
from scheduler_svc.model.errors import Unavailable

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


@routes.add("GET /openapi.json", media_types=("application/json",), public=True)
async def get_openapi(call: Call[None]) -> Document:
    """This API, as OpenAPI 3.1."""
    return _openapi()


@cache
def _openapi() -> Document:
    from scheduler_svc.api.schemas.openapi import openapi  # it imports every route, this one too

    return Document(encode(openapi()), "application/json")
