"""A real OpenID provider: npm's `oidc-provider`, as `provider/provider.js` sets it up."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.servers.process import Node, free_port, running
from tests.servers.programs import from_npm

PACKAGE = Path(__file__).with_name("provider")


def provider_modules():
    return from_npm("oidc-provider", PACKAGE)


@contextmanager
def oidc_provider(peer_url, port=None):
    """Its client `scheduler` may send browsers back to `peer_url`."""
    port = port or free_port()

    def make_node(_, folder):
        (folder / "node_modules").symlink_to(provider_modules())
        script = shutil.copy(PACKAGE / "provider.js", folder / "provider.mjs")
        command = ["node", script, str(port), peer_url]
        return Node(command, port=port, url=f"http://127.0.0.1:{port}", folder=folder, ready_text="listening")

    with running(1, make_node) as (node,):
        yield node
