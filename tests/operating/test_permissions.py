"""A federation on a real NATS server, with TLS and the block that `nats-config` prints."""

import asyncio
import contextlib
import json
import ssl
import stat

import httpx
import nats
import pytest

from scheduler_svc import app
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.bus.nats import NatsBus
from scheduler_svc.federation.link import Link
from scheduler_svc.model.protocol import SnapshotPage, SnapshotRequest
from scheduler_svc.settings import Settings
from tests.operating.commands import run
from tests.servers import free_port, nats_cluster
from tests.servers.certificates import nats_tls
from tests.sites import step
from tests.waiting import eventually

USERS = "--peer lyon --peer paris --peer nice --service portal@lyon --service batch --events billing@lyon"
BOTH = {"duration_s": 60, "workflow": {"steps": [step("lyon/pool"), step("paris/pool")]}}


class Secured(contextlib.AsyncExitStack):
    def __init__(self, url, folder):
        super().__init__()
        self.url, self.folder = url, folder
        self.refused = []

    async def peer(self, name):
        """The HTTP client of a running peer that has one pool."""
        files = {"nats_creds": f"{self.folder}/{name}.nk", "nats_ca": f"{self.folder}/ca.pem"}
        settings = Settings(peer_id=name, port=free_port(), store="sqlite::memory:", nats=self.url, **files)
        await self.enter_async_context(app.running(settings))
        http = httpx.AsyncClient(base_url=f"http://127.0.0.1:{settings.port}", trust_env=False)
        await self.enter_async_context(http)
        await http.put("/v1/resources/pool", json={"instances": [{"id": "a", "capacity": {"gpu": 1}}]})
        return http

    async def user(self, name):
        """A plain client with this user's key."""

        async def note(error):
            self.refused.append(str(error))

        client = await nats.connect(
            self.url,
            nkeys_seed=f"{self.folder}/{name}.nk",
            tls=ssl.create_default_context(cafile=self.folder / "ca.pem"),
            inbox_prefix=f"_INBOX.{name}",
            error_cb=note,
        )
        self.push_async_callback(client.close)
        return client

    async def refuses(self, action, subject):
        await eventually(lambda: any(f'{action} to "{subject.lower()}"' in e.lower() for e in self.refused))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    with nats_cluster(
        config=nats_tls(folder) + run("nats-config", *USERS.split(), "--keys", folder)
    ) as servers:
        yield servers.url, folder


@pytest.fixture
async def secured(server):
    async with Secured(*server) as secured:
        yield secured


async def call(client, subject, body):
    return json.loads((await client.request(subject, json.dumps(body).encode(), 10)).data)


async def test_a_service_books_across_peers_and_only_the_reader_of_events_overhears(secured):
    lyon, paris = await secured.peer("lyon"), await secured.peer("paris")
    portal, billing, nice = [await secured.user(name) for name in ("portal", "billing", "nice")]
    events, overheard = await billing.subscribe("scheduler.v1.events.lyon.>"), []

    async def overhear(message):
        overheard.append(message.subject.rpartition(".")[0])

    for subject in (">", "*.>", "_INBOX.>", "_INBOX.*.>", "scheduler.v1.*.*", "scheduler.v1.*.lyon.>"):
        await nice.subscribe(subject, cb=overhear)
    await nice.subscribe("scheduler.v1.planner.*", cb=overhear)
    usage = await nice.subscribe("scheduler.v1.usage.*")
    for client in (billing, nice) * 2:
        await client.flush()

    async def both_are_known():
        return len((await lyon.get("/v1/resources")).json()["items"]) == 2

    await eventually(both_are_known)
    held = await call(portal, "scheduler.v1.api.lyon.portal.check", BOTH)
    confirmed = await call(portal, "scheduler.v1.api.lyon.portal.confirm", held)
    await lyon.put("/v1/resources/pool/usage", json={"a": {"gpu": 1}})

    assert confirmed["state"] == "confirmed"
    assert [each["state"] for each in (await paris.get("/v1/bookings")).json()["items"]] == ["confirmed"]
    assert (await events.next_msg(10)).subject == "scheduler.v1.events.lyon.confirmed"
    assert (await usage.next_msg(10)).subject == "scheduler.v1.usage.lyon"
    assert set(overheard) == {"scheduler.v1.planner"}
    assert all("subscription to" in refusal for refusal in secured.refused)


@pytest.mark.parametrize(
    ("user", "subjects"),
    [
        (
            "nice",
            "planner.lyon usage.lyon events.lyon.confirmed peer.paris.lyon.settle api.lyon.portal.cancel",
        ),
        ("portal", "api.lyon.batch.check api.paris.portal.check planner.portal peer.lyon.portal.hold"),
        ("billing", "api.lyon.billing.check events.lyon.confirmed"),
    ],
)
async def test_nobody_speaks_as_another(secured, user, subjects):
    client = await secured.user(user)
    for subject in subjects.split():
        await client.publish(f"scheduler.v1.{subject}", b"{}")
        await secured.refuses("publish", f"scheduler.v1.{subject}")


async def test_asking_oneself_for_a_reply_gives_no_right_to_its_subject(secured):
    nice = await secured.user("nice")
    own = await nice.subscribe("scheduler.v1.planner.nice")
    await nice.publish("scheduler.v1.planner.nice", b"{}", reply="scheduler.v1.planner.lyon")
    await (await own.next_msg(10)).respond(b"{}")
    await secured.refuses("publish", "scheduler.v1.planner.lyon")


@pytest.mark.parametrize("user", ["nice", "portal", "billing"])
async def test_nobody_reads_the_replies_calls_or_events_of_another(secured, user):
    client = await secured.user(user)
    for subject in (
        "_INBOX.paris.>",
        *(f"scheduler.v1.{each}.paris.>" for each in ("peer", "api", "events")),
    ):
        await client.subscribe(subject)
        await secured.refuses("subscription", subject)
    await client.subscribe("scheduler.v1.peer.paris.*.hold", queue="scheduler.v1.peer.paris.*.hold")
    await secured.refuses("subscription", "scheduler.v1.peer.paris.*.hold")


async def test_a_reply_counts_only_on_the_subject_that_its_request_named(secured):
    files = {"creds": f"{secured.folder}/lyon.nk", "ca": f"{secured.folder}/ca.pem"}
    lyon = await NatsBus.connect([secured.url], name="lyon", **files)
    secured.push_async_callback(lyon.close)
    nice = await secured.user("nice")
    calls = await nice.subscribe("scheduler.v1.peer.nice.>")
    await nice.flush()
    await nice.flush()
    asked = [asyncio.create_task(lyon.request("scheduler.v1.peer.nice.lyon.x", b"", 10)) for _ in range(2)]
    first, second = await calls.next_msg(10), await calls.next_msg(10)

    await first.respond(b"first")
    await first.respond(b"again")
    await second.respond(b"second")

    assert await asyncio.gather(*asked) == [b"first", b"second"]
    assert sum(a != b for a, b in zip(first.reply, second.reply, strict=True)) > 16


async def test_a_peer_that_is_not_allowed_is_neither_heard_nor_answered_nor_asked(federation, paris):
    nice = await federation.site("nice", peer_timeout_s=0.2)
    lyon = await federation.site("lyon", allow_peer=["paris"])
    for site in (lyon, paris, nice):
        await site.offer(gpu=1)
    await federation.work()
    await paris.book(on="lyon/pool", during="10:00-11:00")

    assert {each["peer_id"] for each in await lyon.items("/v1/peers")} == {"lyon", "paris"}
    assert (await lyon.hold(on="nice/pool", during="12:00-13:00")).status == "unknown"
    assert not (await nice.hold(on="lyon/pool", during="12:00-13:00")).available
    with pytest.raises(Unreachable):
        await Link(nice.bus, nice.settings).call("lyon", "snapshot", SnapshotRequest(), SnapshotPage)
    assert [each["coordinator"] for each in await lyon.bookings()] == ["paris"]


def test_keys_are_made_once_and_their_seeds_are_neither_printed_nor_needed_again(tmp_path):
    printed = run("nats-config", "--peer", "lyon", "--keys", tmp_path)
    seed = tmp_path / "lyon.nk"
    assert stat.S_IMODE(seed.stat().st_mode) == 0o600
    assert seed.read_text().strip() not in printed
    seed.unlink()
    assert run("nats-config", "--peer", "lyon", "--keys", tmp_path) == printed
    assert not seed.exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--peer *", "letters, digits"),
        ("--service ../x", "letters, digits"),
        ("--service lyon", "lyon is a peer"),
        ("--service portal@rome", "one of lyon"),
        ("--events billing", "billing@PEER"),
    ],
)
def test_a_name_that_would_widen_a_right_is_refused(tmp_path, flags, cause):
    assert cause in run("nats-config", "--peer", "lyon", *flags.split(), "--keys", tmp_path, expect=2)
    assert not list(tmp_path.iterdir())
