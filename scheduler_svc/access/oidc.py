"""Tokens of an OpenID Connect provider, checked against its published keys.

The keys come only over HTTPS or from loopback. While the provider is down, the last ones stay in use. With
none yet, callers get 503.
"""

import asyncio
from typing import Any

import httpx
import jwt
import msgspec
import structlog

from scheduler_svc.access.claims import ClaimReader
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.errors import Misconfigured, Unauthorized, Unavailable
from scheduler_svc.model.login import IdentityProvider, is_secure
from scheduler_svc.model.time import Clock
from scheduler_svc.settings import Settings

LEEWAY_S = 30
KEYS_LAST_S = 300
REFETCH_AFTER_S = 10  # so that tokens with made-up key ids cannot flood the provider
REMEMBERED = 10_000  # tokens whose signatures are not checked again

log = structlog.get_logger()


class Provider:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        if not (settings.oidc_issuer and settings.oidc_audience):
            raise Misconfigured("OIDC needs both `oidc_issuer` and `oidc_audience`")
        if not is_secure(settings.oidc_jwks_url or settings.oidc_issuer):
            raise Misconfigured(
                "`oidc_issuer` or `oidc_jwks_url` must be an https URL, or one on this machine"
            )
        if settings.oidc_client_id and not is_secure(settings.oidc_issuer):
            raise Misconfigured("To sign in, `oidc_issuer` must be an https URL, or one on this machine")
        self._settings = settings
        self._claims = ClaimReader(settings)
        self._endpoints: IdentityProvider | None = None
        self._discovery_fault = ""
        self._discover_at = -float("inf")
        self._discovering = asyncio.Lock()
        self._clock = clock
        self._keys: list[dict[str, Any]] | None = None
        self._fetched_at = -float("inf")
        self._fetching = asyncio.Lock()
        self._verified: dict[str, tuple[Caller, float]] = {}

    async def identify(self, token: str) -> Caller:
        if self._clock() >= self._fetched_at + KEYS_LAST_S:
            await self._fetch_keys()
        if token not in self._verified:
            verified = self._read(await self._verify(token))
            if len(self._verified) >= REMEMBERED:
                self._verified.clear()
            self._verified[token] = verified
        caller, expires_at = self._verified[token]
        if self._clock() >= expires_at + LEEWAY_S:
            raise Unauthorized("The token has expired")
        return caller

    async def endpoints(self) -> IdentityProvider:
        """For signing in. While the provider is down, the last ones stay in use."""
        async with self._discovering:
            if self._clock() >= self._discover_at:
                try:
                    self._endpoints = await self._discover_endpoints()
                except (httpx.HTTPError, httpx.InvalidURL, ValueError, msgspec.ValidationError) as error:
                    self._discovery_fault = str(error).partition("\n")[0] or type(error).__name__
                self._discover_at = self._clock() + (KEYS_LAST_S if self._endpoints else REFETCH_AFTER_S)
        if not self._endpoints:
            raise Unavailable(f"No usable discovery document from the provider: {self._discovery_fault}")
        return self._endpoints

    async def _discover_endpoints(self) -> IdentityProvider:
        async with httpx.AsyncClient(timeout=3) as client:
            document = await self._discover(client)
        ours = {"client_id": self._settings.oidc_client_id, "scope": self._settings.oidc_scope}
        found = msgspec.convert(document | ours, IdentityProvider)
        if found.issuer != self._settings.oidc_issuer:
            raise ValueError(f"its issuer is {found.issuer[:200]!r}, which `oidc_issuer` must equal")
        return found

    async def _discover(self, client: httpx.AsyncClient) -> dict[str, Any]:
        issuer = (self._settings.oidc_issuer or "").rstrip("/")
        reply = await client.get(f"{issuer}/.well-known/openid-configuration")
        return msgspec.convert(reply.raise_for_status().json(), dict[str, Any])

    async def _verify(self, token: str) -> dict[str, Any]:
        settings = self._settings
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in settings.oidc_algorithms:
                allowed = ", ".join(settings.oidc_algorithms)
                raise Unauthorized(f"The token's algorithm is not one of {allowed}")
            claims: dict[str, Any] = jwt.decode(
                token,
                jwt.PyJWK(await self._key(header.get("kid")), header["alg"]),
                algorithms=list(settings.oidc_algorithms),
                audience=settings.oidc_audience,
                issuer=settings.oidc_issuer,
                # Times are checked below, by the injected clock.
                options={"require": ["exp"], "verify_exp": False, "verify_nbf": False, "verify_iat": False},
            )
        except (jwt.PyJWTError, RecursionError, ValueError) as error:
            raise Unauthorized(f"The token is not valid: {str(error)[:100]}") from None
        return claims

    def _read(self, claims: dict[str, Any]) -> tuple[Caller, float]:
        expires_at, not_before = claims["exp"], claims.get("nbf", 0)
        if not all(isinstance(time, int | float) for time in (expires_at, not_before)):
            raise Unauthorized("The token's `exp` and `nbf` must be numbers")
        if not_before > self._clock() + LEEWAY_S:
            raise Unauthorized("The token is not valid yet")
        return self._claims.caller(claims), expires_at

    async def _key(self, key_id: object) -> dict[str, Any]:
        for _ in range(2):
            if found := [key for key in self._keys or () if key_id in (None, key.get("kid"))]:
                return found[0]
            await self._fetch_keys()
        if self._keys is None:
            raise Unavailable("The identity provider does not answer")
        raise Unauthorized("The token is not signed with a key of the identity provider")

    async def _fetch_keys(self) -> None:
        """While the provider is down, the last keys stay in use."""
        async with self._fetching:
            if self._clock() < self._fetched_at + REFETCH_AFTER_S:
                return
            self._fetched_at = self._clock()
            try:
                keys = await self._download_keys()
            except (
                httpx.HTTPError,
                httpx.InvalidURL,
                ValueError,
                KeyError,
                TypeError,
                AttributeError,
                msgspec.ValidationError,
            ) as error:
                log.warning("no keys from the identity provider", cause=type(error).__name__)
                return
            if keys != self._keys:
                self._keys, self._verified = keys, {}

    async def _download_keys(self) -> list[dict[str, Any]]:
        async with httpx.AsyncClient(timeout=3) as client:
            url = self._settings.oidc_jwks_url or (await self._discover(client))["jwks_uri"]
            if not is_secure(url):
                raise httpx.InvalidURL("keys must come over https")
            keys = (await client.get(url)).raise_for_status().json()["keys"]
        return [key for key in keys if key.get("use", "sig") == "sig"]
