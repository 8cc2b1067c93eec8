"""Everything that an operator can set. docs/settings.md describes each."""

from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Input
from scheduler_svc.model.names import Id
from scheduler_svc.model.time import Seconds

Period = Annotated[float, Meta(gt=0, le=3600)]


class Settings(Input, frozen=True, kw_only=True):
    peer_id: Id = "local"
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8700
    store: str | None = None  # default: sqlite:scheduler-PEER.db
    nats: str | None = None  # one URL, or several with commas between
    nats_creds: str | None = None
    nats_ca: str | None = None
    allow_peer: list[Id] = []

    hold_ttl: Annotated[int, Meta(ge=1, le=limits.HOLD_TTL_S)] = 300
    asap_buffer_s: Seconds = 120
    slot_step_s: Annotated[int, Meta(ge=1, le=86_400)] = 900
    slot_horizon_s: Seconds = 5 * 3600
    assume_available: bool = True

    heartbeat_s: Period = 5
    stale_after_s: Period = 30
    peer_timeout_s: Period = 2
    snapshot_after: Annotated[int, Meta(ge=1)] = 5_000  # changes of records

    nomad: str | None = None
    nomad_token: str | None = None
    nomad_namespace: str | None = None
    nomad_ca: str | None = None
    nomad_cert: str | None = None
    nomad_key: str | None = None
    nomad_mhz_per_core: Annotated[int, Meta(ge=1, le=100_000)] = 1_000
    nomad_pending_s: Annotated[int, Meta(ge=1, le=86_400)] = 300
    nomad_template: str | None = None

    @property
    def store_url(self) -> str:
        return self.store or f"sqlite:scheduler-{self.peer_id}.db"
