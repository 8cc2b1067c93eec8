"""Where people sign in, as a peer tells its pages and the command line."""

from urllib.parse import urlsplit

from scheduler_svc.model.codec import Message
from scheduler_svc.model.names import is_loopback


class IdentityProvider(Message, frozen=True, kw_only=True):
    """The peer's public client, and the endpoints from the provider's discovery document."""

    issuer: str
    client_id: str
    scope: str
    token_endpoint: str
    authorization_endpoint: str | None = None
    device_authorization_endpoint: str | None = None
    revocation_endpoint: str | None = None
    end_session_endpoint: str | None = None

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if name.endswith("_endpoint") and (url := getattr(self, name)) and not is_secure(url):
                raise ValueError(f"`{name}` must be an https URL, or one on this machine")


class Login(Message, frozen=True):
    """Without a `provider`, callers need a token from elsewhere."""

    provider: IdentityProvider | None = None


def is_secure(url: str) -> bool:
    """Whether the URL is safe from tampering in transit: https, or http on loopback."""
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
