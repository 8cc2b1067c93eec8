"""Everything that an operator can set. docs/settings.md describes each."""

from typing import Annotated, Literal

from msgspec import Meta, field

from scheduler_svc.model import limits
from scheduler_svc.model.caller import Role
from scheduler_svc.model.codec import Input
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import Id, Label
from scheduler_svc.model.quantities import Quantity, to_bytes
from scheduler_svc.model.scheduling import MoveUpRule
from scheduler_svc.model.time import Seconds

Period = Annotated[float, Meta(gt=0, le=3600)]
Limit = Annotated[int, Meta(ge=1, le=10**9)]
Workers = Annotated[int, Meta(ge=1, le=64)]
Origin = Annotated[str, Meta(pattern=r"^https?://[A-Za-z0-9.:\[\]_-]+/?$")]
HostName = Annotated[str, Meta(min_length=1, max_length=300)]
Algorithm = Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]


class GroupGrant(Input, frozen=True):
    """What the members of a group get. Without `project`, the group's pattern names it."""

    project: Id | None = None
    role: Role = Role.USER


class Settings(Input, frozen=True, kw_only=True):
    peer_id: Id = "local"
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8700
    store: str | None = None  # default: sqlite:scheduler-PEER.db
    nats: str | None = None  # one URL, or several with commas between
    nats_creds: str | None = None
    nats_ca: str | None = None
    nats_cert: str | None = None
    nats_key: str | None = None  # default: in the file of `nats_cert`
    nats_tls_first: bool = False
    allow_peer: list[Id] = []
    bandwidth: Quantity | None = None  # bytes a second to other peers

    keep_alive_s: Annotated[int, Meta(ge=1, le=3600)] = 75
    proxy_host: list[HostName] = []
    cors_origin: list[Origin] = []
    oidc_issuer: str | None = None
    oidc_audience: str | None = None
    oidc_jwks_url: str | None = None  # default: by the issuer's discovery document
    oidc_algorithms: Annotated[list[Algorithm], Meta(min_length=1)] = field(
        default_factory=lambda: ["RS256", "ES256"]
    )
    oidc_project_claim: str = "project"
    oidc_role_claim: str = "role"
    oidc_user_claim: Label | None = None  # default: `sub`, once groups or a client are set
    oidc_groups_claim: Label = "groups"
    oidc_groups: dict[str, GroupGrant] = {}
    oidc_client_id: Label | None = None
    oidc_scope: Label = "openid profile email offline_access"
    nats_role: Role = Role.USER

    max_holds: Limit = 1_000
    max_streams: Limit = 2_000
    max_rate: Limit | None = None  # default: 2,000 with authentication, and none without
    max_requests: Limit = 2_000
    max_peers: Limit = 2_000
    max_peer_bookings: Limit = 500_000

    pool_workers: Workers = 1
    pool_queue: Annotated[int, Meta(ge=0, le=10_000)] = 32
    pool_heavy_from: Limit = 200

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"

    hold_ttl: Annotated[int, Meta(ge=1, le=limits.HOLD_TTL_S)] = 300
    asap_buffer_s: Seconds = 120
    move_up: MoveUpRule = MoveUpRule.EAGER
    slot_step_s: Annotated[int, Meta(ge=1, le=86_400)] = 900
    slot_horizon_s: Seconds = 5 * 3600
    assume_available: bool = True

    heartbeat_s: Period = 5
    stale_after_s: Period = 30
    peer_timeout_s: Period = 2
    clock_jump_wait_s: Annotated[int, Meta(ge=0, le=86_400)] = 120
    snapshot_after: Annotated[int, Meta(ge=1)] = 5_000  # changes of records
    keep_unconfirmed_s: Seconds | None = None  # default: as long as the history
    keep_history_s: Seconds | None = None  # default: for ever

    slurm: bool = False
    kubeconfig: str | None = None

    nomad: str | None = None
    nomad_token: str | None = None
    nomad_namespace: str | None = None
    nomad_ca: str | None = None
    nomad_cert: str | None = None
    nomad_key: str | None = None
    nomad_mhz_per_core: Annotated[int, Meta(ge=1, le=100_000)] = 1_000
    nomad_pending_s: Annotated[int, Meta(ge=1, le=86_400)] = 300
    nomad_template: str | None = None

    def __post_init__(self) -> None:
        _ = self.bytes_per_s  # a bad value is refused as the settings are read

    @property
    def bytes_per_s(self) -> int | None:
        if self.bandwidth is None:
            return None
        if not (amount := to_bytes(str(self.bandwidth).removesuffix("/s"), "bandwidth")):
            raise Invalid("`bandwidth` must be above 0")
        return amount

    @property
    def store_url(self) -> str:
        return self.store or f"sqlite:scheduler-{self.peer_id}.db"

    @property
    def has_retention(self) -> bool:
        return self.keep_unconfirmed_s is not None or self.keep_history_s is not None

    @property
    def origins(self) -> list[str]:
        """As browsers spell them."""
        return [origin.lower().rstrip("/") for origin in self.cors_origin]
