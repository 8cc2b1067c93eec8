"""Probes."""

from scheduler_svc.api.endpoint import Call, Routes
from scheduler_svc.model.codec import Message
from scheduler_svc.model.errors import Unavailable

routes = Routes()


class Health(Message, frozen=True):
    status: str
    peer_id: str


@routes.add("GET /healthz", reply=Health, public=True)
async def live(call: Call[None]) -> Health:
    """The process is alive."""
    return Health("alive", call.peer.settings.peer_id)


@routes.add("GET /readyz", reply=Health, public=True)
async def ready(call: Call[None]) -> Health:
    """The store and the bus answer."""
    if not call.peer.ledger.healthy:
        raise Unavailable("The store does not answer")
    if not call.peer.bus.connected:
        raise Unavailable("NATS is not connected")
    return Health("ready", call.peer.settings.peer_id)
