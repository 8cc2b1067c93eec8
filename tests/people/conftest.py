import copy

import httpx
import pytest

from scheduler_svc.access import tokens
from scheduler_svc.api.http import create_app
from scheduler_svc.model.caller import Role


@pytest.fixture
async def person():
    """A site as one user calls it. The site itself goes on as an admin with no name."""
    clients = []

    async def sign_in(site, user, project="climate", role="user"):
        if "Authorization" not in site.http.headers:
            site.http.headers["Authorization"] = (
                f"Bearer {await tokens.create(site.peer.ledger, 'ops', Role.ADMIN)}"
            )
        secret = await tokens.create(site.peer.ledger, project, Role(role), user=user)
        own = copy.copy(site)
        own.http = httpx.AsyncClient(
            transport=httpx.ASGITransport(create_app(site.peer)),
            base_url="http://localhost",
            headers={"Authorization": f"Bearer {secret}"},
        )
        clients.append(own.http)
        return own

    yield sign_in
    for client in clients:
        await client.aclose()


@pytest.fixture
async def ada(lyon, person):
    await lyon.offer(gpu=2)
    return await person(lyon, "ada")


@pytest.fixture
async def bob(ada, lyon, person):
    """Of the same project as Ada."""
    return await person(lyon, "bob")


@pytest.fixture
async def root(ada, lyon, person):
    return await person(lyon, "root", "ops", "admin")
