"""From a token to a caller."""

from scheduler_svc.access import tokens
from scheduler_svc.access.oidc import Provider
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.site import StoredToken
from scheduler_svc.model.caller import DEFAULT_PROJECT, Caller, Role
from scheduler_svc.model.errors import Unauthorized
from scheduler_svc.settings import Settings

LOCAL_ADMIN = Caller(DEFAULT_PROJECT, Role.ADMIN)
NOT_VALID = "The token is unknown, expired or revoked, or is not for this use"


class Authenticator:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger = ledger
        self._nats_role = settings.nats_role
        wanted = settings.oidc_issuer or settings.oidc_audience or settings.oidc_jwks_url
        self._provider = Provider(settings, ledger.clock) if wanted else None

    @property
    def required(self) -> bool:
        """Until it is, the peer listens on loopback only, and every caller is an admin."""
        return bool(self._provider or self._ledger.state.tokens.records)

    async def identify(self, secret: str, *, in_url: bool = False) -> Caller:
        """A calendar's token is good only `in_url`, and no other is."""
        if secret.startswith(tokens.PREFIX):
            key = tokens.digest(secret)
            token = self._ledger.state.tokens.get(key) or await self._new_token(key)
            if token and token.calendar == in_url and token.is_valid(self._ledger.now()):
                return Caller(token.project, token.role)
        elif secret and self._provider and not in_url:
            return await self._provider.identify(secret)
        if not self.required:
            return LOCAL_ADMIN
        if not secret:
            raise Unauthorized("This needs a token, as in `Authorization: Bearer TOKEN`")
        raise Unauthorized(NOT_VALID)

    async def _new_token(self, key: str) -> StoredToken | None:
        """One that another replica, or the command line, may have just made."""
        async with self._ledger.searching() as state:
            if self.required and key not in state.tokens:
                raise Unauthorized(NOT_VALID)
            return state.tokens.get(key)

    def over_nats(self, project: str) -> Caller:
        """NATS has vouched for the project."""
        return Caller(project, self._nats_role if self.required else Role.ADMIN)
