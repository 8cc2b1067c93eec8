import json

import pytest

from tests.processes import Processes
from tests.servers import free_port
from tests.servers.oidc import oidc_provider, provider_modules
from tests.servers.programs import required

GROUPS = {"/projects/{project}": {}, "/projects/{project}/leads": {"role": "admin"}}


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A peer with a real provider. There, ada is in `climate` and leads `genomics`, and eve is in neither."""
    required(provider_modules)
    port = free_port()
    env = {
        "SCHEDULER_OIDC_ISSUER": f"http://127.0.0.1:{port}",
        "SCHEDULER_OIDC_AUDIENCE": "scheduler",
        "SCHEDULER_OIDC_CLIENT_ID": "scheduler",
        "SCHEDULER_OIDC_USER_CLAIM": "preferred_username",
        "SCHEDULER_OIDC_GROUPS": json.dumps(GROUPS),
    }
    with Processes(tmp_path_factory.mktemp("site")) as processes:
        peer = processes.launch("lyon", env=env)
        with oidc_provider(peer.url, port) as peer.provider:
            processes.wait()
            yield peer
