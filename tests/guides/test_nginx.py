"""deploy/nginx.conf, on a port of its own, in front of a real peer."""

import json
import ssl

import httpx
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from scheduler_svc.access import tokens
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Role
from tests.api.serving import served
from tests.servers import free_port
from tests.servers.certificates import nats_tls
from tests.servers.nginx import nginx
from tests.servers.programs import CHECKOUT, nginx_program, required


@pytest.fixture
async def proxied(lyon, tmp_path):
    """The proxy's address, and TLS that trusts it."""
    required(nginx_program)
    nats_tls(tmp_path)
    async with served(lyon) as peer_port:
        site, port = (CHECKOUT / "deploy/nginx.conf").read_text(), free_port()
        for printed, here in {
            "listen 8443": f"listen 127.0.0.1:{port}",
            "127.0.0.1:8700": f"127.0.0.1:{peer_port}",
            "/etc/ssl/scheduler/": f"{tmp_path}/",
        }.items():
            assert printed in site
            site = site.replace(printed, here)
        with nginx(site, port):
            yield f"127.0.0.1:{port}", ssl.create_default_context(cafile=tmp_path / "ca.pem")


async def test_the_proxy_carries_pages_large_checks_and_streams_once_there_are_tokens(lyon, proxied):
    address, tls = proxied
    await lyon.offer(gpu=1)
    wish, origin = json.dumps(lyon.request(gpu=1, during="10:00-11:00", hold=False)), f"https://{address}"
    stream = {"uri": f"wss://{address}/v1/check/stream", "ssl": tls, "origin": origin, "proxy": None}

    async with httpx.AsyncClient(base_url=origin, verify=tls, trust_env=False, timeout=30) as http:
        assert "through a proxy" in (await http.get("/v1/me")).json()["detail"]
        with pytest.raises(InvalidStatus, match="403"):
            await connect(**stream)

        bearer = {"Authorization": f"Bearer {await tokens.create(lyon.peer.ledger, 'own', Role.USER)}"}
        large = wish.ljust(limits.BODY_BYTES)
        checked = await http.post("/v1/check", content=large, headers={"Origin": origin, **bearer})
        assert checked.json()["available"]
        assert (await http.get("/book/", follow_redirects=True)).url == f"{origin}/book"
        async with connect(**stream, additional_headers=bearer) as socket:
            await socket.send(wish)
            assert json.loads(await socket.recv())["available"]
