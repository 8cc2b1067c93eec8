"""Calls to the identity provider: the device flow (RFC 8628), refresh, and revocation."""

import math
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, structs

from scheduler_svc.client.errors import Unreachable
from scheduler_svc.model.errors import Forbidden, Invalid
from scheduler_svc.model.login import IdentityProvider
from scheduler_svc.model.names import is_loopback

if TYPE_CHECKING:
    from authlib.integrations.httpx_client import OAuth2Client

_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_SLOW_DOWN_S = 5
_RENEW_BEFORE_S = 60
_TIMEOUT_S = 15


class SignIn(Struct, frozen=True, kw_only=True):
    """Its access token goes only to the peer at `url`, and its refresh token only to `provider`."""

    url: str
    provider: IdentityProvider
    access_token: str
    refresh_token: str | None
    renew_at: float
    expires_at: float
    project: str | None = None

    def is_due(self) -> bool:
        return time.time() >= (self.renew_at if self.refresh_token else self.expires_at)


class DeviceCode(Struct, frozen=True):
    device_code: str
    user_code: str
    verification_uri: str
    expires_in: float
    verification_uri_complete: str | None = None
    interval: float = 5


class _Tokens(Struct):
    access_token: str
    refresh_token: str | None = None
    expires_in: float = 300


def device_flow(
    url: str, provider: IdentityProvider, show: Callable[[DeviceCode], None], sleep: Callable[[float], None]
) -> SignIn:
    from authlib.integrations.base_client import OAuthError
    from authlib.oauth2.rfc7636 import create_s256_code_challenge

    if not provider.device_authorization_endpoint:
        raise Invalid(f"{provider.issuer} does not offer the device flow, which a terminal needs")
    # Keycloak asks for PKCE here too, once a client requires it for browsers.
    verifier = secrets.token_urlsafe(48)
    form = {
        "client_id": provider.client_id,
        "scope": provider.scope,
        "code_challenge": create_s256_code_challenge(verifier),
        "code_challenge_method": "S256",
    }
    with _session(provider, "The provider refused the sign-in") as session:
        reply = session.request("POST", provider.device_authorization_endpoint, True, data=form).json()
        if "error" in reply:
            raise OAuthError(reply["error"], reply.get("error_description"))
        show(code := msgspec.convert(reply, DeviceCode, strict=False))
        interval_s, left_s = max(code.interval, 1), code.expires_in
        while (left_s := left_s - interval_s) > 0:
            sleep(interval_s)
            try:
                tokens = session.fetch_token(
                    provider.token_endpoint,
                    grant_type=_DEVICE_GRANT,
                    device_code=code.device_code,
                    code_verifier=verifier,
                )
                return _sign_in(url, provider, tokens)
            except OAuthError as error:
                if error.error == "slow_down":
                    interval_s += _SLOW_DOWN_S
                elif error.error != "authorization_pending":
                    raise
    raise Forbidden("The code expired before anybody confirmed it", code="unauthorized")


def refresh(old: SignIn) -> SignIn:
    ended = f"Your sign-in to {old.url} has ended: run `scheduler-svc login`"
    if not old.refresh_token:
        raise Forbidden(ended, code="unauthorized")
    with _session(old.provider, ended) as session:
        tokens = session.refresh_token(old.provider.token_endpoint, old.refresh_token)
        return structs.replace(_sign_in(old.url, old.provider, tokens), project=old.project)


def revoke(sign_in: SignIn) -> None:
    """Where the provider offers it."""
    if sign_in.refresh_token and (endpoint := sign_in.provider.revocation_endpoint):
        with _session(sign_in.provider, "The provider refused") as session:
            session.revoke_token(endpoint, sign_in.refresh_token, "refresh_token").raise_for_status()


def _sign_in(url: str, provider: IdentityProvider, reply: Mapping[str, Any]) -> SignIn:
    tokens, now = msgspec.convert(dict(reply), _Tokens, strict=False), time.time()
    if not math.isfinite(tokens.expires_in):
        raise ValueError("`expires_in` is no length of time")
    return SignIn(
        url=url,
        provider=provider,
        access_token=tokens.access_token,
        refresh_token=tokens.refresh_token,
        renew_at=now + max(tokens.expires_in - _RENEW_BEFORE_S, tokens.expires_in / 2),
        expires_at=now + tokens.expires_in,
    )


@contextmanager
def _session(provider: IdentityProvider, refusal: str) -> Iterator["OAuth2Client"]:
    """Authlib is imported only here, since most commands never call the provider."""
    from authlib.integrations.httpx_client import OAuth2Client, OAuthError
    from httpx2 import HTTPError

    # A proxy from the environment cannot reach this machine's loopback.
    trust_env = not is_loopback(urlsplit(provider.token_endpoint).hostname or "")
    try:
        with OAuth2Client(provider.client_id, timeout=_TIMEOUT_S, trust_env=trust_env) as session:
            yield session
    except OAuthError as error:
        cause = ": ".join(str(part)[:300] for part in (error.error, error.description) if part)
        raise Forbidden(f"{refusal} ({cause})", code="unauthorized") from None
    except (HTTPError, ValueError, TypeError, msgspec.ValidationError) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise Unreachable(f"No usable answer from the provider {provider.issuer} ({cause})") from None
