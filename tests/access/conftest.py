import pytest

from scheduler_svc.access import tokens
from scheduler_svc.model.caller import Role


@pytest.fixture
def act_as():
    """Make a site's later calls with a new token, and return it."""

    async def act(site, project, role="user", **terms):
        secret = await tokens.create(site.peer.ledger, project, Role(role), **terms)
        site.http.headers["Authorization"] = f"Bearer {secret}"
        return secret

    return act
