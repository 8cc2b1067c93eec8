"""What fails stays its own problem, and shows in `/readyz` and the metrics."""

import pytest
from structlog.testing import capture_logs

from scheduler_svc import app
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.model.errors import Misconfigured, Unavailable
from scheduler_svc.settings import Settings
from tests.servers.process import free_port
from tests.sites import path_of, step


async def do_chores(site):
    """As a serving peer does them, but one after another."""
    for chore in site.peer.chores:
        await site.peer.do(chore)
        while await site.peer.background.wait():
            pass


async def metric(site, name):
    lines = (await site.http.get("/metrics")).text.splitlines()
    return float(next(line for line in lines if line.startswith(f"scheduler_{name} ")).split()[1])


async def full_disk(*_):
    raise Unavailable("the disk is full")


async def test_a_failing_step_stops_no_other_and_shows_until_it_succeeds(federation, monkeypatch):
    async def faulty(*_):
        raise ArithmeticError

    lyon = await federation.site("lyon", snapshot_after=1)
    await lyon.offer(gpu=1)
    request = lyon.request(gpu=1, during="09:00-10:00")
    await lyon.call("POST", "/v1/check", request, headers={"Idempotency-Key": "k"})
    state = lyon.peer.ledger.state
    with monkeypatch.context() as patch:
        patch.setattr(lyon.peer, "_notice_restores", faulty)
        patch.setattr(lyon.store, "archive", faulty)
        federation.clock.set("09:00")
        await do_chores(lyon)
        federation.clock.set("2027-01-06 00:00")
        await do_chores(lyon)

    assert [each.state for each in state.schedulings.values()] == ["expired"]
    assert not state.keys
    assert await lyon.store.load_snapshot()
    assert {"sweep", "retire"} <= set((await lyon.call("GET", "/readyz"))["failing"])
    failures = [f'chore_failures_total{{chore="{name}"}}' for name in ("sweep", "retire", "snapshot")]
    assert [await metric(lyon, name) for name in failures] == [2, 1, 0]

    age = 'chore_success_age_seconds{chore="%s"}'
    assert await metric(lyon, age % "snapshot") < await metric(lyon, age % "sweep")
    await do_chores(lyon)
    assert "failing" not in await lyon.call("GET", "/readyz")
    assert not state.schedulings


async def test_a_listener_that_is_behind_shows(lyon):
    lyon.peer.ledger.listen(lambda _: 1 / 0)
    await lyon.offer(gpu=1)
    assert await metric(lyon, "listeners_behind") == 1
    assert (await lyon.call("GET", "/readyz"))["failing"] == ["listeners"]


async def test_a_scheduling_larger_than_a_mongodb_document_retires(federation, mongo_url):
    lyon = await federation.site("lyon", store=mongo_url)
    await lyon.offer(gpu=24)
    steps = [step("lyon/pool", {"gpu": 1}, id=f"{number:0700}") for number in range(24)]
    held = await lyon.hold(steps=steps, cron="0 9 * * *", count=1000, during="09:00-10:00")
    await lyon.cancel(held)
    await federation.at("08:30")

    assert not lyon.peer.ledger.state.schedulings
    assert (await lyon.get(held)).state == "cancelled"


async def test_a_full_disk_shows_here_and_on_other_peers_until_a_write_succeeds(lyon, paris, monkeypatch):
    await paris.offer(gpu=2)
    wish = {"on": "paris/pool", "gpu": 1, "during": "10:00-11:00"}
    held = await lyon.hold(**wish)
    with monkeypatch.context() as patch:
        patch.setattr(paris.store, "append", full_disk)
        assert "paris cannot write to its store" in (await lyon.hold(**wish)).warnings[0]
        refused = await lyon.call("POST", f"{path_of(held)}/confirm", expect=503)
        assert "paris cannot write to its store" in refused["detail"]

        await do_chores(paris)
        await paris.peer.ledger.refresh()
        assert (await paris.call("GET", "/readyz", expect=503))["detail"] == "The store cannot be written"
        assert await metric(paris, "store_up") == 0

    await do_chores(paris)
    await paris.call("GET", "/readyz")
    assert await metric(paris, "store_up") == 1
    await lyon.confirm(held)


async def test_an_idle_peer_notices_a_full_disk(lyon, monkeypatch):
    for write in ("append", "lease"):
        monkeypatch.setattr(lyon.store, write, full_disk)
    await do_chores(lyon)
    await lyon.call("GET", "/readyz", expect=503)


async def test_the_log_gives_the_cause_that_another_peer_answered_with(lyon, paris, monkeypatch):
    async def outrun(*_, **__):
        raise Unavailable("Other replicas kept writing first")

    await paris.offer(gpu=1)
    await lyon.book(on="paris/pool", gpu=1, during="09:00-10:00")
    monkeypatch.setattr(paris.peer.ledger, "execute", outrun)
    with capture_logs() as logs:
        assert not (await lyon.hold(on="paris/pool", gpu=1, during="10:00-11:00")).available

    causes = {line["cause"] for line in logs if line["event"] == "a call to a peer failed"}
    assert causes == {"It answered: Other replicas kept writing first"}


@pytest.mark.parametrize("moment", ["_connect", "Peer.start", "serve_calls"])
async def test_a_network_cut_during_the_start_is_named(tmp_path, monkeypatch, moment):
    async def cut(*_, **__):
        raise Unreachable("flush timeout")

    monkeypatch.setattr(f"scheduler_svc.app.{moment}", cut)
    with pytest.raises(Misconfigured, match="NATS was lost during the start: flush timeout"):
        async with app.running(Settings(store=f"sqlite:{tmp_path}/lyon.db", port=free_port())):
            pass
