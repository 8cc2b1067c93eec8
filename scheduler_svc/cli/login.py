"""`login`, `logout` and `whoami`."""

import os
import sys

from scheduler_svc.cli.options import AsJson, Url, connected
from scheduler_svc.cli.output import print_json, print_table, print_warnings, printable, say
from scheduler_svc.client import Unavailable
from scheduler_svc.client.oauth import DeviceCode
from scheduler_svc.model.caller import Identity


def login(url: Url = None, as_json: AsJson = False) -> None:
    """Sign in with the site's identity provider, and stay signed in.

    With --project, later commands act for that project unless they name another. Otherwise it is the one that
    your provider names, or else your first by name.

    The sign-in is renewed for as long as the provider allows. It is kept under
    ~/.local/state/scheduler-svc/logins (or XDG_STATE_HOME), in a file that only you can read, and is sent
    only to this address, which must be HTTPS or loopback. Confirm a code only for a peer that you trust,
    since the peer receives your access token.
    """
    with connected(url, as_json, token="") as client:
        _show(client.login(lambda code: _instruct(client.url, code)), client.url, as_json)
    if os.environ.get("SCHEDULER_TOKEN", "").strip():
        print_warnings(["SCHEDULER_TOKEN is set, and commands use it in place of this sign-in"])


def logout(url: Url = None) -> None:
    """Forget the sign-in to this peer, and revoke it at the provider.

    An access token that was already issued works until it expires.
    """
    with connected(url, as_json=False, token="") as client:
        try:
            say(f"Signed out of {client.url}." if client.logout() else f"Not signed in to {client.url}.")
        except Unavailable as problem:
            print_warnings([f"The sign-in is forgotten here, but not revoked. {problem.detail}"])


def whoami(url: Url = None, as_json: AsJson = False) -> None:
    """Show who you are to the peer, with your projects and roles."""
    with connected(url, as_json) as client:
        _show(client.me(), client.url, as_json)


def _instruct(url: str, code: DeviceCode) -> None:
    """On standard error, so that it is seen with --json too."""
    address = code.verification_uri_complete or code.verification_uri
    for line in (
        f"To sign in to {url}, open this in any browser:",
        f"  {address}",
        f"Code: {code.user_code}",
    ):
        print(printable(line), file=sys.stderr, flush=True)


def _show(me: Identity, url: str, as_json: bool) -> None:
    if as_json:
        print_json(me)
        return
    nobody = "A project's token" if me.authenticated else "No authentication"
    say(f"{me.user or nobody} at {me.peer_id} ({url})")
    roles = me.roles or {me.project: me.role}
    rows = [(project, role, "yes" * (project == me.project)) for project, role in roles.items()]
    print_table(["Project", "Role", "In use"], rows)
