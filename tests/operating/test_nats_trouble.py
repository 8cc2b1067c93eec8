"""Running peers on a real NATS server, with the permissions that `nats-config` prints."""

import json
import signal
from contextlib import AsyncExitStack

import httpx
import nats
import pytest
from structlog.testing import capture_logs

from scheduler_svc import app
from scheduler_svc.api.http import create_app
from scheduler_svc.bus import nats as nats_bus
from scheduler_svc.ledger.events import record_event
from scheduler_svc.model.events import NoticeType
from scheduler_svc.settings import Settings
from tests.operating.commands import run
from tests.servers import nats_cluster
from tests.servers.proxy import Proxy
from tests.sites import step
from tests.waiting import eventually

USERS = "--peer lyon --peer paris --service portal --events portal@lyon"
WISH = {"duration_s": 60, "workflow": {"steps": [step("lyon/pool", {"gpu": 1})]}}


class Members(AsyncExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.printed = run("nats-config", *USERS.split(), "--keys", folder)

    async def start(self, config):
        [self.node] = self.enter_context(nats_cluster(config=config)).nodes
        seed = f"{self.folder}/portal.nk"
        self.portal = await nats.connect(self.node.url, nkeys_seed=seed, inbox_prefix="_INBOX.portal")
        self.push_async_callback(self.portal.close)

    async def peer(self, name, port=None):
        url, creds = f"nats://127.0.0.1:{port or self.node.port}", f"{self.folder}/{name}.nk"
        settings = Settings(peer_id=name, port=0, store="sqlite::memory:", nats=url, nats_creds=creds)
        peer = await self.enter_async_context(app.running(settings))
        resource = {"instances": [{"id": "a", "capacity": {"gpu": 1000}}]}
        async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app(peer))) as http:
            (await http.put("http://localhost/v1/resources/pool", json=resource)).raise_for_status()
        return peer

    async def call(self, peer, verb, body):
        subject = f"scheduler.v1.api.{peer}.portal.{verb}"
        return json.loads((await self.portal.request(subject, json.dumps(body).encode(), 5)).data)

    async def book(self, peer):
        held = await self.call(peer, "check", WISH)
        named = {"scheduling_id": held.get("scheduling_id")}
        return named if (await self.call(peer, "confirm", named)).get("state") == "confirmed" else None


@pytest.fixture
async def members(tmp_path):
    async with Members(tmp_path) as members:
        yield members


async def test_all_bookings_succeed_after_a_reconnect_that_left_a_dead_connection(members, monkeypatch):
    await members.start(members.printed)
    proxy = members.enter_context(Proxy(members.node.port))
    paris = await members.peer("paris")
    monkeypatch.setattr(nats_bus, "PING_INTERVAL_S", 0.5)
    lyon = await members.peer("lyon", proxy.port)
    await eventually(lambda: paris.cache.offering(["pool"]) == ["paris", "lyon"])
    assert await members.book("paris")

    with capture_logs() as logs:
        proxy.swallow()
        proxy.mend()
        await eventually(lambda: any(line["event"] == "NATS reconnected" for line in logs))
    await lyon.bus.flush()
    await lyon.bus.flush()

    assert all([await members.book(asked) for asked in ("lyon", "paris") * 10])


async def test_permissions_that_lack_notices_hold_up_no_event(members):
    await members.start(members.printed.replace("notices.lyon.*", "events.lyon.*"))
    heard = await members.portal.subscribe("scheduler.v1.events.lyon.*")
    lyon = await members.peer("lyon")
    about = {"coordinator": "lyon", "scheduling_id": "s", "span": (0, 1), "bookings": []}
    await lyon.ledger.execute(lambda tx: record_event(tx, NoticeType.AT_RISK, **about))
    await lyon.events.deliver()
    await members.book("lyon")
    assert (await heard.next_msg(10)).subject == "scheduler.v1.events.lyon.confirmed"


async def test_a_denied_event_waits_and_shows_until_it_is_allowed(members):
    allowed, narrow = '"scheduler.v1.events.lyon.*"', '"scheduler.v1.events.lyon.confirmed"'
    await members.start(members.printed.replace(allowed, narrow))
    events = await members.portal.subscribe("scheduler.v1.events.lyon.*")
    lyon = await members.peer("lyon")
    await members.call("lyon", "cancel", await members.book("lyon"))
    first = await events.next_msg(10)
    assert first.headers == {"Content-Type": "application/cloudevents+json"}

    for _ in range(3):
        await lyon.events.deliver()
    assert [each.event.type for _, each in lyon.ledger.state.events.items()] == ["cancelled"]

    config = members.node.folder / "nats.conf"
    config.write_text(config.read_text().replace(narrow, allowed))
    members.node.process.send_signal(signal.SIGHUP)
    assert (await events.next_msg(10)).subject == "scheduler.v1.events.lyon.cancelled"
    await eventually(lambda: not len(lyon.ledger.state.events))
