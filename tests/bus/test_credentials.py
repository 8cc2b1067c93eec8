import asyncio
import base64
import json
import secrets
import ssl
from contextlib import closing, suppress

import nkeys
import pytest
from structlog.testing import capture_logs

from scheduler_svc.bus import credentials
from scheduler_svc.bus import nats as nats_bus
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.bus.nats import NatsBus
from scheduler_svc.model.errors import Misconfigured
from tests.servers import free_port, nats_cluster
from tests.servers.certificates import nats_tls
from tests.waiting import eventually

LOGIN = 'authorization { user: "me", password: "right:secret" }\n'
SEED = nkeys.encode_seed(bytes(range(32)), nkeys.PREFIX_BYTE_USER).decode()
ACCOUNT_SEED = nkeys.encode_seed(bytes(range(32)), nkeys.PREFIX_BYTE_ACCOUNT).decode()


def creds_file(jwt, seed=SEED):
    return (
        f"-----BEGIN NATS USER JWT-----\n{jwt}\n------END NATS USER JWT------\n\n*** Note: keep it safe\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{seed}\n------END USER NKEY SEED------\n"
    )


def key_pair(prefix):
    return nkeys.from_seed(nkeys.encode_seed(secrets.token_bytes(32), prefix))


def issue(issuer, subject, kind):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    terms = {"user": unlimited, "account": {"limits": {**unlimited, "conn": -1}}}.get(kind, {})
    keys = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    parts = {"typ": "JWT", "alg": "ed25519-nkey"}, {**keys, "nats": {"type": kind, "version": 2, **terms}}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + encoded(issuer.sign(signed))).decode()


@pytest.fixture
def saved(tmp_path):
    def saved(text, encoding="utf-8"):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return str(tmp_path / "file")

    return saved


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The URL of a server with TLS and a password, and its CA."""
    folder = tmp_path_factory.mktemp("tls")
    with nats_cluster(config=LOGIN + nats_tls(folder)) as servers:
        yield servers.url, folder / "ca.pem"


async def admitted(url, **files):
    bus = await NatsBus.connect([url], name="a", **files)
    connected = bus.connected
    await bus.close()
    return connected


async def test_a_password_file_and_a_ca_get_in_as_windows_saves_them(secured, saved, tmp_path):
    url, ca = secured
    (tmp_path / "ca.pem").write_text(f"Autorité\n{ca.read_text()}", "utf-8-sig", newline="\r\n")
    assert await admitted(url, creds=saved("me:right:secret\r\n", "utf-16"), ca=str(tmp_path / "ca.pem"))


async def test_a_creds_file_gets_into_a_server_that_trusts_its_operator(saved):
    operator, account = key_pair(nkeys.PREFIX_BYTE_OPERATOR), key_pair(nkeys.PREFIX_BYTE_ACCOUNT)
    config = f"""operator: "{issue(operator, operator, "operator")}"
        resolver: MEMORY
        resolver_preload: {{ {account.public_key.decode()}: "{issue(operator, account, "account")}" }}"""
    text = creds_file(issue(account, nkeys.from_seed(SEED.encode()), "user"))
    with nats_cluster(config=config) as servers:
        assert await admitted(servers.url, creds=saved(text.replace("\n", " \r\n"), "utf-8-sig"))


@pytest.mark.parametrize("mistake", ["password", "ca", "no ca", "no tls"])
async def test_a_refusal_names_its_cause_and_no_secret(
    secured, saved, nats_url, tmp_path, monkeypatch, mistake
):
    monkeypatch.setattr(nats_bus, "CONNECT_TIMEOUT_S", 1)
    nats_tls(tmp_path)
    url, password, ca, cause = {
        "password": (secured[0], "wrong-secret", secured[1], "Authorization Violation"),
        "ca": (secured[0], "right:secret", tmp_path / "ca.pem", "certificate verify failed"),
        "no ca": (secured[0], "right:secret", None, "certificate verify failed"),
        "no tls": (nats_url, "right:secret", secured[1], "secure connection"),
    }[mistake]
    with capture_logs() as logs, pytest.raises(Misconfigured, match=cause) as refusal:
        await admitted(url, creds=saved(f"me:{password}"), ca=ca and str(ca))
    assert "secret" not in f"{refusal.value} {logs}"


@pytest.mark.parametrize("text", [SEED, f"# lyon\n  {SEED}\n\n", f"{SEED}\nU{'A' * 55}\n"])
def test_a_seed_is_found_among_comments_and_its_public_key(saved, text):
    assert credentials.login(saved(text)) == {"nkeys_seed_str": SEED}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must be a .creds file"),
        ("secret", "must be a .creds file"),
        ("me:secret\nyou:secret", "one line of USER:PASSWORD"),
        (SEED[:-4], "damaged"),
        (SEED.replace("A", "B", 3), "damaged"),
        (ACCOUNT_SEED, "not a user's"),
        (f"{SEED}\n{ACCOUNT_SEED}", "several users"),
        (creds_file("eyJa.b.c", seed=""), "both a JWT and a seed"),
        (creds_file("eyJa.\nb.c"), "both a JWT and a seed"),
    ],
)
def test_a_bad_file_is_explained_and_not_quoted(saved, text, cause):
    with pytest.raises(Misconfigured, match=cause) as refusal:
        credentials.login(saved(text))
    assert "secret" not in str(refusal.value)
    assert SEED[10:30] not in str(refusal.value)


@pytest.mark.parametrize("secret", ["me:secret", SEED])
def test_a_secret_given_in_place_of_its_file_is_not_repeated(secret):
    with pytest.raises(Misconfigured, match=r"^cannot read the NATS credentials: No such file"):
        credentials.login(secret)


@pytest.mark.parametrize("text", ["", "me:secret", "-----BEGIN CERTIFICATE-----\nAAAA"])
def test_a_ca_file_must_hold_a_certificate(saved, text):
    with pytest.raises(Misconfigured, match="no whole certificate"):
        credentials.trusting(saved(text))


async def test_credentials_are_given_once(saved, nats_url):
    with pytest.raises(Misconfigured, match="not in both"):
        await admitted(nats_url.replace("//", "//me:secret@"), creds=saved(SEED))


async def test_a_client_certificate_gets_into_a_server_that_wants_one(tmp_path, saved, monkeypatch):
    ca, cert, key = (str(tmp_path / name) for name in ("ca.pem", "server.pem", "server.key"))
    with nats_cluster(config=nats_tls(tmp_path, f'verify: true, ca_file: "{ca}"')) as servers:
        assert await admitted(servers.url, ca=ca, cert=cert, key=key)
        both = saved((tmp_path / "server.pem").read_text() + (tmp_path / "server.key").read_text())
        assert await admitted(servers.url, ca=ca, cert=both)
        monkeypatch.setattr(nats_bus, "CONNECT_TIMEOUT_S", 0.5)
        for files, cause in (
            ({}, "cannot connect"),
            ({"key": key}, "needs nats_cert"),
            ({"cert": ca, "key": key}, "its own key"),
            ({"cert": cert, "key": f"{key}.gone"}, "No such file"),
        ):
            with pytest.raises(Misconfigured, match=cause):
                await admitted(servers.url, ca=ca, **files)


async def test_a_websocket_with_tls_carries_requests_and_comes_back_after_an_outage(tmp_path):
    port = free_port()
    with nats_cluster(config=f'websocket {{ listen: "127.0.0.1:{port}"\n{nats_tls(tmp_path)} }}') as servers:
        bus = await NatsBus.connect([f"wss://127.0.0.1:{port}/nats"], name="a", ca=str(tmp_path / "ca.pem"))
        await bus.serve("ask", lambda _, data: asyncio.sleep(0, data))
        large = bytes(bus.max_payload)

        async def answers():
            with suppress(Unreachable):
                return await bus.request("ask", large, 2) == large

        assert await answers()
        servers.nodes[0].restart()
        await eventually(answers)
        await bus.close()


async def test_tls_may_come_before_the_servers_greeting(tmp_path, nats_server):
    """Debian's server is too old for `handshake_first`, so TLS ends in front of it, as at a load balancer."""
    nats_tls(tmp_path)
    tls, passing = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    tls.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")

    async def copy(reader, writer):
        with suppress(OSError), closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def terminate(reader, writer):
        passing.append(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", nats_server.nodes[0].port)
        await asyncio.gather(copy(reader, to_server), copy(from_server, writer))

    async with await asyncio.start_server(terminate, "127.0.0.1", 0, ssl=tls) as front:
        url = f"tls://127.0.0.1:{front.sockets[0].getsockname()[1]}"
        assert await admitted(url, ca=str(tmp_path / "ca.pem"), tls_first=True)
        await asyncio.gather(*passing)
