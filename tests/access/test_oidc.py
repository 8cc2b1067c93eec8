import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from websockets.asyncio.client import connect

from scheduler_svc.model.caller import Role
from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.settings import GroupGrant
from tests.api.serving import served
from tests.sites import at


class Provider(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Documents)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.keys = {}
        self.fetches = 0
        self.up = True
        self.rotate("one")

    def rotate(self, key_id):
        self.keys = {key_id: ec.generate_private_key(ec.SECP256R1())}

    def token(self, *, key=None, algorithm="ES256", **claims):
        [(key_id, own)] = self.keys.items()
        usual = {"iss": self.url, "aud": "scheduler", "exp": at("09:00").timestamp(), "project": "ml"}
        given = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode(given, None if algorithm == "none" else key or own, algorithm, {"kid": key_id})


class Documents(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, public = self.server, jwt.algorithms.ECAlgorithm.to_jwk
        keys = [public(key.public_key(), as_dict=True) | {"kid": name} for name, key in provider.keys.items()]
        provider.fetches += self.path == "/keys"
        self.send_response(200 if provider.up else 500)
        self.end_headers()
        body = {"keys": keys} if self.path == "/keys" else {"jwks_uri": f"{provider.url}/keys"}
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider():
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
async def me(federation, provider):
    settings = {"oidc_issuer": provider.url, "oidc_audience": "scheduler", "oidc_role_claim": "realm.roles"}
    site = await federation.site("lyon", **settings)
    return lambda token, expect=200: site.call(
        "GET", "/v1/me", headers={"Authorization": f"Bearer {token}"}, expect=expect
    )


async def test_claims_give_the_project_and_the_role(provider, me):
    assert (await me(provider.token()))["role"] == "user"
    caller = await me(provider.token(project="bio", realm={"roles": ["x", "preempt"]}))
    assert (caller["project"], caller["role"]) == ("bio", "preempt")
    await me(provider.token(project="a/b"), 403)


async def test_issuer_audience_algorithm_signature_and_times_are_checked(federation, provider, me):
    good = provider.token()
    for bad in (
        provider.token(iss="https://other.example.org"),
        provider.token(aud="other"),
        provider.token(aud=None),
        provider.token(exp=None),
        provider.token(nbf=at("08:30").timestamp()),
        provider.token(algorithm="none"),
        provider.token(algorithm="HS256", key="k" * 32),
        provider.token(key=ec.generate_private_key(ec.SECP256R1())),
        "nonsense",
    ):
        await me(bad, 401)
    await me(good)
    federation.clock.set("09:01")
    await me(good, 401)


async def test_keys_rotate_and_outlast_the_provider(federation, provider, me):
    old = provider.token()
    await me(old)
    provider.rotate("two")
    await me(provider.token(), 401)
    assert provider.fetches == 1

    federation.clock.set("08:01")
    await me(provider.token())
    await me(old, 401)
    provider.up = False
    federation.clock.set("08:30")
    await me(provider.token())


async def test_with_no_keys_yet_the_caller_is_told_to_try_again(provider, me):
    provider.up = False
    await me(provider.token(), 503)


async def test_half_a_setting_stops_the_start(federation):
    with pytest.raises(Misconfigured, match="oidc_audience"):
        await federation.site("lyon", oidc_issuer="http://127.0.0.1:1")
    await federation.sites[0].store.close()


@pytest.fixture
async def grouped(federation, provider):
    groups = {"{project}": GroupGrant(), "{project}/leads": GroupGrant(role=Role.ADMIN)}
    return await federation.site(
        "lyon", oidc_issuer=provider.url, oidc_audience="scheduler", oidc_groups=groups
    )


def person(provider, **claims):
    return provider.token(**{"project": None, "sub": "ada", "groups": ["bio", "ml/leads"]} | claims)


async def test_the_header_chooses_the_project_and_its_role(provider, grouped):
    grouped.http.headers["Authorization"] = f"Bearer {person(provider)}"
    me = await grouped.call("GET", "/v1/me")
    assert (me["project"], me["projects"], me["roles"]) == (
        "bio",
        ["bio", "ml"],
        {"bio": "user", "ml": "admin"},
    )
    await grouped.call("GET", "/v1/backends", expect=403)
    await grouped.call("GET", "/v1/backends", headers={"X-Project": "ml"})
    refused = await grouped.call("POST", "/v1/check", headers={"X-Project": "art"}, expect=403)
    assert refused["code"] == "not_a_member"


async def test_a_stream_books_for_the_chosen_project_and_outlasts_its_token(federation, provider, grouped):
    grouped.http.headers.update({"Authorization": f"Bearer {person(provider)}", "X-Project": "ml"})
    await grouped.call(
        "PUT", "/v1/resources/pool", {"instances": [{"id": "a", "capacity": {"gpu": 1}}]}, expect=201
    )
    steps = [{"id": "main", "resource": "lyon/pool", "demand": {"gpu": 1}}]
    wish = {"workflow": {"steps": steps}, "duration_s": 60}
    later = at("10:00").timestamp()

    async with (
        served(grouped) as port,
        connect(f"ws://127.0.0.1:{port}/v1/check/stream", proxy=None) as stream,
    ):

        async def ask(**message):
            await stream.send(json.dumps(message))
            return json.loads(await stream.recv())

        held = await ask(**wish, hold=True, token=person(provider), project="ml")
        assert (await grouped.call("GET", f"/v1/schedulings/{held['scheduling_id']}"))["project"] == "ml"
        assert (await ask(renew=person(provider, sub="eve")))["status"] == 401
        assert (await ask(renew=person(provider, groups=["ml"])))["status"] == 401

        await stream.send(json.dumps({"renew": person(provider, exp=later)}))
        assert "open another for bio" in (await ask(**wish, project="bio"))["detail"]
        federation.clock.set("09:30")
        assert (await ask(**wish))["available"]


async def test_a_site_without_a_client_offers_no_sign_in(grouped):
    assert await grouped.call("GET", "/v1/login") == {}


async def test_a_provider_that_cannot_sign_people_in_is_named_and_the_pages_still_load(federation, provider):
    site = await federation.site("lyon", oidc_issuer=provider.url, oidc_audience="a", oidc_client_id="a")
    assert "`issuer`" in (await site.call("GET", "/v1/login", expect=503))["detail"]
    assert "connect-src 'self';" in (await site.http.get("/")).headers["content-security-policy"]
