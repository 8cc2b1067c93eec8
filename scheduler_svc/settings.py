"""Everything that an operator can set. The `#:` comments are the text of `serve --help` and the reference."""

import re
from functools import cache
from pathlib import Path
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

ShortSeconds = Annotated[float, Meta(gt=0, le=3600)]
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
    #: This peer's name. Its store accepts no other later.
    peer_id: Id = "local"
    #: The HTTP address. Without authentication it must be loopback.
    host: str = "127.0.0.1"
    #: The HTTP port. 0 takes a free one, which the log shows.
    port: Annotated[int, Meta(ge=0, le=65535)] = 8700
    #: sqlite:PATH, or mongodb[+srv]://HOST/DB. Default: sqlite:scheduler-PEER.db.
    store: str | None = None
    #: NATS URLs (nats://, tls://, or else all wss://), with commas between. Without one, it is alone.
    nats: str | None = None
    #: A file with an nkey seed, a JWT and its seed, or USER:PASSWORD.
    nats_creds: str | None = None
    #: A CA's PEM file, which makes TLS to NATS required. Without it, tls:// trusts the system's CAs.
    nats_ca: str | None = None
    #: A client certificate for NATS, in PEM form.
    nats_cert: str | None = None
    #: Its key, without a password. Default: in `nats_cert`.
    nats_key: str | None = None
    #: Begin TLS before NATS' greeting, as `handshake_first` or a proxy that ends TLS needs.
    nats_tls_first: bool = False
    #: Deal only with these peers. Default: with all.
    allow_peer: list[Id] = []
    #: Bytes a second to other peers, as in 1.25GB.
    bandwidth: Quantity | None = None

    #: How long an idle connection stays open. Keep it above a load balancer's.
    keep_alive_s: Annotated[int, Meta(ge=1, le=3600)] = 75
    #: Host names of a proxy, on any port. Without authentication, all its callers are admins.
    proxy_host: list[HostName] = []
    #: The origins of other pages that may call.
    cors_origin: list[Origin] = []
    #: The issuer whose tokens are accepted.
    oidc_issuer: str | None = None
    #: The audience that they must name.
    oidc_audience: str | None = None
    #: Where the issuer's keys are. Default: by discovery.
    oidc_jwks_url: str | None = None
    #: The accepted algorithms, which must be asymmetric.
    oidc_algorithms: Annotated[list[Algorithm], Meta(min_length=1)] = field(
        default_factory=lambda: ["RS256", "ES256"]
    )
    #: The claim that names the project, or a path such as `org.id`.
    oidc_project_claim: str = "project"
    #: The claim with the roles. Without any, the role is `user`.
    oidc_role_claim: str = "role"
    #: The claim that names the user. Default: `sub`, once groups or a client are set.
    oidc_user_claim: Label | None = None
    #: The claim that lists the groups. It may be a path.
    oidc_groups_claim: Label = "groups"
    #: Group patterns, each with its `project` and `role`.
    oidc_groups: dict[str, GroupGrant] = {}
    #: The provider's public client, with which people sign in.
    oidc_client_id: Label | None = None
    #: The scopes that a sign-in asks for.
    oidc_scope: Label = "openid profile email offline_access"
    #: The role of callers over NATS, once authentication is on.
    nats_role: Role = Role.USER

    #: Open holds of one project (429).
    max_holds: Limit = 1_000
    #: Open streams and long polls of one project, on one replica (429).
    max_streams: Limit = 2_000
    #: Requests a second of one project and replica (429). Default: 2000 with authentication, else none.
    max_rate: Limit | None = None
    #: HTTP and NATS requests under way on one replica, apart from probes (503).
    max_requests: Limit = 2_000
    #: Peers in the cache. A newcomer replaces a stale one with which nothing was booked.
    max_peers: Limit = 2_000
    #: Cached bookings of one peer. Past it, that peer counts as unknown.
    max_peer_bookings: Limit = 500_000

    #: Threads for heavy checks, up to 64. `PUT /v1/pool` changes it until a restart.
    pool_workers: Workers = 1
    #: Heavy checks that may wait. Past it, the project with the most gets 503.
    pool_queue: Annotated[int, Meta(ge=0, le=10_000)] = 32
    #: A check is heavy from this many steps times occurrences times instances. Ten nodes may count as one.
    pool_heavy_from: Limit = 200

    #: `info`, `warning`, `error`, or `debug`, which also logs requests that only read.
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    #: `json`, `text`, or `auto`, which is text on a terminal.
    log_format: Literal["auto", "json", "text"] = "auto"

    #: Seconds that a hold lasts, up to a day.
    hold_ttl: Annotated[int, Meta(ge=1, le=limits.HOLD_TTL_S)] = 300
    #: How far from now a check with no `start` begins.
    asap_buffer_s: Seconds = 120
    #: How waiters move up: `eager` or `near`. Give all replicas the same.
    move_up: MoveUpRule = MoveUpRule.EAGER
    #: The step between the starts that are tried for `next_slot`.
    slot_step_s: Annotated[int, Meta(ge=1, le=86_400)] = 900
    #: How far past `start` they are tried.
    slot_horizon_s: Seconds = 5 * 3600
    #: Whether a check that only looks counts a silent peer as available.
    assume_available: bool = True

    #: The time between heartbeats. Keep it well below others' `stale_after_s`.
    heartbeat_s: ShortSeconds = 5
    #: The silence after which a peer's cached planner is not used.
    stale_after_s: ShortSeconds = 30
    #: The wait for another peer's reply, plus a second for each 1,000 bookings.
    peer_timeout_s: ShortSeconds = 2
    #: How long a jump of the system clock must last to be followed.
    clock_jump_wait_s: Annotated[int, Meta(ge=0, le=86_400)] = 120
    #: Changed records between snapshots, or half of the live ones if that is more.
    snapshot_after: Annotated[int, Meta(ge=1)] = 5_000
    #: How long unconfirmed holds and their events are kept. Default: as the history.
    keep_unconfirmed_s: Seconds | None = None
    #: How long finished bookings, maintenance and events are kept. Default: for ever.
    keep_history_s: Seconds | None = None

    #: Hold bookings on Slurm, through its commands on PATH.
    slurm: bool = False
    #: Hold bookings on the Kubernetes cluster of this file.
    kubeconfig: str | None = None

    #: Run workers and runners on the Nomad at this URL.
    nomad: str | None = None
    #: Its ACL token.
    nomad_token: str | None = None
    #: The namespace of this peer's jobs. Default: `default`.
    nomad_namespace: str | None = None
    #: The CA of Nomad's certificate.
    nomad_ca: str | None = None
    #: A client certificate for Nomad.
    nomad_cert: str | None = None
    #: That certificate's key.
    nomad_key: str | None = None
    #: What a job asks of Nomad for each core.
    nomad_mhz_per_core: Annotated[int, Meta(ge=1, le=100_000)] = 1_000
    #: How long a job may stay pending before it is replaced.
    nomad_pending_s: Annotated[int, Meta(ge=1, le=86_400)] = 300
    #: An HCL job for all runners, read at start. Default: built in.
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


@cache
def descriptions() -> dict[str, str]:
    described = re.findall(r"^    #: (.+)\n    (\w+):", Path(__file__).read_text("utf-8"), re.MULTILINE)
    return {name: text for text, name in described}
