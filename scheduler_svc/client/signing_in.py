"""Signing a connection in and out."""

from collections.abc import Callable
from contextlib import closing

from msgspec import structs

from scheduler_svc.client import oauth
from scheduler_svc.client.connection import LOGIN, ME, Connection
from scheduler_svc.model.caller import Identity
from scheduler_svc.model.errors import Invalid, NotFound
from scheduler_svc.model.login import Login, is_secure


def login(connection: Connection, show: Callable[[oauth.DeviceCode], None]) -> Identity:
    """The sign-in is stored only once the peer has accepted its token."""
    url = connection.url
    if not is_secure(url):
        raise Invalid(f"Signing in needs an https address, or one on this machine: got {url}")
    try:
        provider = connection.call("GET", LOGIN, Login).provider
    except NotFound:
        raise Invalid(f"{url} is too old to offer sign-in. Set SCHEDULER_TOKEN to a token") from None
    if not provider:
        raise Invalid(f"{url} offers no sign-in, as it has no `oidc_client_id`. Use SCHEDULER_TOKEN")
    sign_in = oauth.device_flow(url, provider, show, connection.sleep)
    with closing(connection.with_token(sign_in.access_token)) as trial:
        me = trial.call("GET", ME, Identity)
    connection.stored.save(structs.replace(sign_in, project=connection.project))
    connection.use_sign_in()
    return me


def logout(connection: Connection) -> bool:
    try:
        if not (sign_in := connection.stored.read()):
            return False
    except Invalid:
        sign_in = None  # a damaged file is removed too
    connection.stored.remove()
    if sign_in:
        oauth.revoke(sign_in)
    return True
