"""What holds on every back end. Each has a `Rig`."""

import logging
from itertools import count

import pytest
from structlog.testing import capture_logs

from tests.backends.kubernetes.rig import KubernetesRig
from tests.backends.memory import MemoryRig
from tests.backends.nomad.rig import NomadRig
from tests.backends.slurm.rig import SlurmRig
from tests.sites import iso

RIGS = [
    pytest.param(MemoryRig, id="memory"),
    pytest.param(KubernetesRig, id="kubernetes", marks=pytest.mark.xdist_group("kubernetes")),
    pytest.param(NomadRig, id="nomad", marks=pytest.mark.xdist_group("nomad")),
    pytest.param(SlurmRig, id="slurm", marks=pytest.mark.xdist_group("slurm")),
]


@pytest.fixture(params=RIGS)
async def rig(request, federation):
    rig = request.param(federation, request)
    yield rig
    await rig.close()


@pytest.fixture
async def lyon(rig):
    return await rig.start("lyon")


async def backend_of(site):
    (view,) = await site.items("/v1/backends")
    return view


async def agrees(rig, site, things):
    """Whether the back end has this many things of the site, and the service sees no more to do."""
    view = await backend_of(site)
    if not view["reachable"] or view.get("differences") or not await rig.is_at_rest(site):
        return False
    held = rig.held(site.id)
    return len(held) == things and all(map(rig.is_complete, held.values()))


async def agreed(rig, site, things):
    await rig.until(lambda: agrees(rig, site, things))
    return rig.held(site.id)


async def test_only_what_carries_our_mark_is_touched(rig, lyon):
    rig.plant()
    namesake = await rig.start("lyon-2")
    await rig.want(namesake)
    theirs = rig.foreign(), await agreed(rig, namesake, 1)
    await namesake.stop()  # or it would mend the damage

    wanted = await rig.want(lyon)
    await agreed(rig, lyon, 1)
    await rig.drop(lyon, wanted)
    await agreed(rig, lyon, 0)
    assert (rig.foreign(), rig.held("lyon-2")) == theirs


@pytest.mark.parametrize("edit", ["alter", "delete"])
async def test_what_is_changed_or_deleted_by_hand_is_put_back(rig, lyon, edit):
    await rig.want(lyon)
    before = await agreed(rig, lyon, 1)
    (name,) = before
    getattr(rig, edit)(name)
    assert rig.held("lyon") != before

    async def is_back():
        return list(rig.held("lyon").values()) == [before[name]] and await agrees(rig, lyon, 1)

    await rig.until(is_back)


async def test_work_is_taken_up_after_a_crash_between_any_two_writes(rig, lyon):
    """One thing goes and another comes. Each turn lets one more write through, until all get through."""
    wire, old = rig.wire, await rig.want(lyon)
    before = await agreed(rig, lyon, 1)

    async def crashed_or_done():
        return wire.crashed or await agrees(rig, lyon, 1)

    for writes in count():
        with wire.cut():
            await rig.drop(lyon, old)
            old = await rig.want(lyon)
            await rig.federation.work()
        wire.crash_at = wire.writes + writes
        await rig.until(crashed_or_done)
        if not wire.crashed:
            break
        await rig.restart(lyon)
        wire.crash_at, wire.crashed = None, False
        after = await agreed(rig, lyon, 1)
        assert after.keys() != before.keys()
        before = after
    assert writes >= 2
    assert rig.held("lyon").keys() != before.keys()


async def test_while_it_is_away_for_a_minute_checks_go_on_and_afterwards_all_agrees(rig, lyon):
    await rig.want(lyon)
    staying = await agreed(rig, lyon, 1)
    going = await rig.want(lyon)
    before = await agreed(rig, lyon, 2)

    with rig.wire.cut():
        await rig.drop(lyon, going)
        await rig.want(lyon)
        for _ in range(6):
            await rig.federation.run_for(10)
            assert (await lyon.check(cpu=1, during="09:00-09:30")).available
        assert rig.held("lyon") == before

    after = await agreed(rig, lyon, 2)
    assert {name: after[name] for name in after.keys() & before.keys()} == staying


async def test_a_round_that_finds_all_in_order_writes_nothing(rig, lyon):
    rig.plant()
    await rig.want(lyon)
    await agreed(rig, lyon, 1)
    (reconciler,) = (each for each in lyon.peer.backends.reconcilers if each.backend.in_use)
    await reconciler.run()  # it may be the first to see what was planted
    await lyon.peer.background.wait()

    calls, before = rig.wire.calls, (rig.wire.writes, lyon.peer.ledger.seq)
    for _ in range(2):
        rig.federation.clock.now += 1
        await reconciler.run()
    assert (rig.wire.writes, lyon.peer.ledger.seq) == before
    assert rig.wire.calls > calls


async def test_the_list_of_back_ends_tells_the_truth(rig, lyon):
    await rig.want(lyon)
    (name,) = await agreed(rig, lyon, 1)
    await rig.federation.at("08:04")
    well = await backend_of(lyon)
    assert (well["kind"], well["reachable"], well["leads"]) == (rig.kind, True, True)
    assert (well["reconciled_at"], well.get("detail"), well.get("differences")) == (iso("08:04"), None, None)

    with rig.wire.cut():
        await rig.federation.at("08:04:05")
    away = await backend_of(lyon)
    assert (away["reachable"], away["reconciled_at"]) == (False, iso("08:04"))
    assert away["detail"]

    rig.delete(name)
    (reconciler,) = (each for each in lyon.peer.backends.reconcilers if each.backend.in_use)
    await reconciler.run()
    assert [name[-20:] in each for each in (await backend_of(lyon))["differences"]] == [True]

    rig.federation.clock.set("08:06")  # its lease runs out
    assert (await backend_of(lyon)).keys().isdisjoint({"differences", "reconciled_at"})
    await agreed(rig, lyon, 1)


@pytest.mark.parametrize("rig", [each for each in RIGS if each.values[0].has_credentials], indirect=True)
async def test_credentials_reach_no_reply_and_no_log(rig, caplog):
    caplog.set_level(logging.DEBUG)
    paths = ("backends", "resources", "resources/pool", "bookings", "provisioners", "events", "me")
    replies = []

    async def read_everything():
        for path in (*(f"/v1/{each}" for each in paths), "/metrics", "/readyz"):
            replies.append((await lyon.http.get(path)).text)

    with capture_logs() as logged:
        lyon = await rig.start("lyon")
        replies.append(await rig.want(lyon))
        await agreed(rig, lyon, 1)
        await read_everything()
        with rig.wire.cut():
            replies.append(await rig.want(lyon))
            await rig.federation.run_for(20)
            await read_everything()
    assert "a back end cannot be used" in str(logged)
    assert rig.secrets
    assert [each for each in rig.secrets if each in f"{replies} {logged} {caplog.text}"] == []
