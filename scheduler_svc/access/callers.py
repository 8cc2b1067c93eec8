"""Who is calling, and how much they may ask. Each replica counts for itself."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256

from scheduler_svc.access.oidc import Provider
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.site import StoredToken
from scheduler_svc.model import limits
from scheduler_svc.model.caller import DEFAULT_PROJECT, Caller, Role
from scheduler_svc.model.errors import TooMany, Unauthorized, Unavailable
from scheduler_svc.model.login import Login
from scheduler_svc.model.quantities import spell_bytes
from scheduler_svc.model.time import Clock
from scheduler_svc.settings import Settings

LOCAL_ADMIN = Caller(DEFAULT_PROJECT, Role.ADMIN)
NOT_VALID = "The token is unknown, expired or revoked, or is not for this use"
TOKEN_PREFIX = "sched_"

DEFAULT_RATE = 2_000
BURST_S = 10  #: How much of its `max_rate` a project may use at once
REMEMBERED = 10_000  # projects whose rates are tracked
ANONYMOUS_SOCKETS = 128  #: Streams on a replica that have yet to show a token (close code 1013)


def digest(secret: str) -> str:
    """Secrets are 256 random bits, so a fast hash is as safe as a slow one."""
    return sha256(secret.encode(errors="replace")).hexdigest()


class Authenticator:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger = ledger
        self._nats_role = settings.nats_role
        uses_oidc = any(
            (
                settings.oidc_issuer,
                settings.oidc_audience,
                settings.oidc_jwks_url,
                settings.oidc_client_id,
                settings.oidc_user_claim,
                settings.oidc_groups,
            )
        )
        self._offers_login = bool(settings.oidc_client_id)
        self._provider = Provider(settings, ledger.clock) if uses_oidc else None

    @property
    def required(self) -> bool:
        """Whether callers need a token. If not, the peer listens on loopback only, and all are admins."""
        return bool(self._provider or self._ledger.state.tokens.records)

    async def login(self) -> Login:
        return Login(await self._provider.endpoints() if self._provider and self._offers_login else None)

    async def identify(self, secret: str, *, in_url: bool = False) -> Caller:
        """A calendar link's token is accepted only in a URL, and any other token only in a header."""
        if secret.startswith(TOKEN_PREFIX):
            key = digest(secret)
            token = self._ledger.state.tokens.get(key) or await self._token_from_latest(key)
            if token and token.calendar == in_url and token.is_valid(self._ledger.now()):
                return Caller(token.project, token.role, user=token.user, email=token.email)
        elif secret and self._provider and not in_url:
            return await self._provider.identify(secret)
        if not self.required:
            return LOCAL_ADMIN
        if not secret:
            advice = ". Or sign in with `scheduler-svc login`" if self._offers_login else ""
            raise Unauthorized(f"This needs a token, as in `Authorization: Bearer TOKEN`{advice}")
        raise Unauthorized(NOT_VALID)

    async def _token_from_latest(self, key: str) -> StoredToken | None:
        """Catch up with the log, since another replica or the command line may have just made the token."""
        async with self._ledger.searching() as state:
            if self.required and key not in state.tokens:
                raise Unauthorized(NOT_VALID)
            return state.tokens.get(key)

    def over_nats(self, project: str) -> Caller:
        """NATS permissions have already authenticated the project in the subject."""
        return Caller(project, self._nats_role if self.required else Role.ADMIN)


class Throttle:
    """Refuses at once what would otherwise queue."""

    def __init__(self, settings: Settings, authenticator: Authenticator, clock: Clock) -> None:
        self.requests = 0
        self.bodies: Counter[str] = Counter()  # bytes, by project
        self.streams: Counter[str] = Counter()
        self._settings = settings
        self._authenticator = authenticator
        self._clock = clock
        self._stream_bytes = 0
        self._anonymous_sockets = 0
        self._paid_until: dict[str, float] = {}

    def count(self, project: str) -> None:
        """Count a request against the project's rate limit: a leaky bucket, kept as a time (GCRA).

        HTTP requests, messages on streams and NATS calls share it.
        """
        if not (rate := self._settings.max_rate or (DEFAULT_RATE if self._authenticator.required else 0)):
            return
        now = self._clock()
        paid_until = self._paid_until.get(project, now)
        if not now <= paid_until <= now + BURST_S:  # beyond that only if the clock was set back
            paid_until = now
        paid_until += 1 / rate
        if paid_until > now + BURST_S:
            raise TooMany(f"A project may send {rate} requests a second", code="rate_limited")
        if len(self._paid_until) >= REMEMBERED:
            self._paid_until.clear()
        self._paid_until[project] = paid_until

    def enter(self) -> None:
        """Admit a request once its body is read, so that slow senders do not count. `leave` must follow."""
        if self.requests >= self._settings.max_requests:
            raise Unavailable("Too many requests are under way", code="overloaded")
        self.requests += 1

    def leave(self) -> None:
        self.requests -= 1

    def grow(self, project: str, size: int) -> None:
        """Admit bytes of a large body as they arrive. `shrink` must follow.

        Where callers can be told apart, one project may have half of the room.
        """
        share = limits.BODIES_BYTES // (2 if self._authenticator.required else 1)
        if self.bodies.total() + size > limits.BODIES_BYTES or self.bodies[project] + size > share:
            raise Unavailable("Too many large requests are under way", code="overloaded")
        self.bodies[project] += size

    def shrink(self, project: str, size: int) -> None:
        self.bodies -= Counter({project: size})

    def keep(self, size: int) -> None:
        """Let a stream keep this many more bytes in memory. `release` must follow."""
        if self._stream_bytes + size > limits.STREAMS_BYTES:
            detail = f"The messages of all open streams may have {spell_bytes(limits.STREAMS_BYTES)} together"
            raise Unavailable(detail, code="overloaded")
        self._stream_bytes += size

    def release(self, size: int) -> None:
        self._stream_bytes -= size

    @contextmanager
    def anonymous_socket(self) -> Iterator[None]:
        """Counted apart, so that sockets without a token take nothing from callers that have one."""
        if self._anonymous_sockets >= ANONYMOUS_SOCKETS:
            raise Unavailable("Too many streams have yet to show a token", code="overloaded")
        self._anonymous_sockets += 1
        try:
            yield
        finally:
            self._anonymous_sockets -= 1

    @contextmanager
    def stream(self, project: str) -> Iterator[None]:
        if self.streams[project] >= self._settings.max_streams:
            detail = f"A project may have {self._settings.max_streams} streams and waiting requests open"
            raise TooMany(detail, code="too_many_streams")
        self.streams[project] += 1
        try:
            yield
        finally:
            self.streams[project] -= 1
            if not self.streams[project]:
                del self.streams[project]
