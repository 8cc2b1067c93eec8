"""A peer whose clock jumps."""

import pytest
from structlog.testing import capture_logs

from scheduler_svc.coordinator.windback import NO_ROOM
from scheduler_svc.model.time import SteadyClock
from tests.processes import CHECKOUT, Processes
from tests.sites import Clock, iso, window
from tests.waiting import until

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400
EVER = {"from": "2020-01-01T00:00:00Z", "to": "2029-01-01T00:00:00Z"}
SOON = {"gpu": 4, "on": "lyon/pool", "during": "08:10-08:40"}


async def metric(site, name):
    lines = (await site.http.get("/metrics")).text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"scheduler_{name} "))


async def event_types(site):
    return [each["type"] for each in await site.items("/v1/events")]


def test_a_steady_clock_follows_small_steps_at_once_and_a_jump_once_it_has_lasted():
    system, ticks = Clock(), Clock()
    clock = SteadyClock(system, ticks, wait_s=120)
    system.now += 5
    assert (clock(), clock.jumps) == (system.now, 0)
    system.now -= HOUR
    for passed_s in (0, 119):
        system.now, ticks.now = system.now + passed_s, ticks.now + passed_s
        assert (clock(), clock.offset_s, clock.jumps) == (system.now + HOUR, -HOUR, 1)
    system.now, ticks.now = system.now + 1, ticks.now + 1
    assert (clock(), clock.offset_s, clock.monotonic()) == (system.now, 0, ticks.now)


@pytest.mark.parametrize("by_s", [HOUR, DAY, YEAR, -HOUR, -DAY, -YEAR])
async def test_a_short_jump_changes_nothing_and_shows(federation, lyon, paris, by_s):
    lyon.monotonic = federation.clock
    await lyon.restart()
    await lyon.offer(gpu=4)
    booked = await paris.book(**SOON)

    lyon.clock_error_s = by_s
    with capture_logs() as logged:
        await federation.run_for(12)
    assert [line["by_s"] for line in logged if "jumped" in line["event"]] == [by_s]
    assert await metric(lyon, "clock_offset_seconds") == by_s
    await paris.book(**SOON | {"during": "09:00-10:00"})
    lyon.clock_error_s = 0
    await federation.run_for(1)

    assert (await paris.get(booked), (await lyon.hold(**SOON)).status) == (booked, "busy")
    assert await event_types(lyon) == ["confirmed", "confirmed"]
    assert (await metric(lyon, "clock_offset_seconds"), await metric(lyon, "clock_jumps_total")) == (0, 1)


async def believe(site, by_s):
    """The clock is ahead for long enough that all which it has ended moves to the history."""
    for site.clock_error_s in (by_s, by_s + 200):
        await site.federation.run_for(2)


@pytest.mark.parametrize("coordinator", ["lyon", "paris"])
@pytest.mark.parametrize("by_s", [HOUR, DAY, YEAR])
async def test_what_a_clock_that_was_ahead_has_ended_is_put_back(federation, lyon, paris, by_s, coordinator):
    await lyon.offer(gpu=4)
    await lyon.put("/v1/maintenance/fan", resource="pool", **window("08:45-08:50"))
    asker = {"lyon": lyon, "paris": paris}[coordinator]
    booked = await asker.book(**SOON)
    before = await lyon.bookings(**EVER), await lyon.call("GET", "/v1/reports/usage", params=EVER)

    await believe(lyon, by_s)
    assert not lyon.peer.ledger.state.owned
    lyon.clock_error_s = 0
    await lyon.restart()
    await lyon.call("POST", "/v1/check", lyon.request(**SOON), expect=503)
    await federation.run_for(2)

    assert await asker.get(booked) == booked
    for during in ("08:10-08:40", "08:45-08:50"):
        assert (await paris.hold(**SOON | {"during": during})).status == "busy"
    assert (await lyon.bookings(**EVER), await lyon.call("GET", "/v1/reports/usage", params=EVER)) == before
    assert await metric(lyon, "clock_jumps_total") == 1
    await lyon.book(**SOON | {"during": "08:02-08:05"})

    await federation.at("08:10")
    last = [each for each in await lyon.items("/v1/events") if each["scheduling_id"] == booked.scheduling_id][
        -1
    ]
    assert last["type"] == "started"
    await asker.cancel(booked)
    assert (await lyon.hold(**SOON | {"during": "08:11-08:40"})).available


async def test_a_clock_that_is_still_ahead_sells_nothing_that_it_has_forgotten(federation, lyon):
    paris = await federation.site("paris", hold_ttl=DAY)
    await lyon.offer(gpu=4)
    await lyon.book(**SOON)
    await believe(lyon, HOUR)
    assert not lyon.peer.ledger.state.owned
    refusal = await paris.call("POST", "/v1/check", paris.request(**SOON), expect=503)
    assert "that time is over" in refusal["detail"]


async def test_what_was_cancelled_or_withdrawn_meanwhile_does_not_come_back(federation, lyon, paris):
    await lyon.offer(gpu=4, instances="ab")
    cancelled, stranded = [await paris.book(**SOON) for _ in "ab"]
    await believe(lyon, HOUR)
    await paris.cancel(cancelled)
    await lyon.offer(gpu=4, instances="a")

    lyon.clock_error_s = 0
    await federation.run_for(2)
    assert (await lyon.bookings(), (await paris.get(stranded)).reason) == ([], NO_ROOM)


async def test_a_hold_from_a_clock_that_was_ahead_lapses_in_its_usual_time(federation, lyon):
    await lyon.offer(gpu=4)
    await believe(lyon, YEAR)
    held = await lyon.hold(gpu=4, start=iso("2029-01-01 10:00"), duration_s=60)
    lyon.clock_error_s = 0
    await federation.run_for(1)
    await federation.at("08:06")
    assert ((await lyon.get(held)).state, await lyon.bookings()) == ("expired", [])


@pytest.mark.parametrize("at_start", [False, True])
async def test_retention_deletes_nothing_by_a_clock_that_is_ahead(federation, at_start):
    lyon = await federation.site("lyon", keep_history_s=DAY, clock_jump_wait_s=0)
    lyon.monotonic = federation.clock
    await lyon.offer(gpu=4)
    booked = await lyon.book(**SOON)
    lyon.clock_error_s = YEAR * at_start
    await lyon.restart()
    await believe(lyon, YEAR)
    await believe(lyon, YEAR + 2 * DAY)
    lyon.clock_error_s = 0
    await federation.run_for(2)
    assert (await lyon.get(booked), (await lyon.hold(**SOON)).status) == (booked, "busy")


async def test_after_a_week_off_a_peer_catches_up_at_once(federation, lyon):
    lyon.monotonic = federation.clock
    await lyon.offer(gpu=4)
    await lyon.book(**SOON)
    await lyon.stop()
    federation.clock.now += 7 * DAY
    await lyon.start()
    await federation.work()
    assert await event_types(lyon) == ["confirmed", "started", "ending", "completed"]


FAKE_TIME = """
import pathlib, time
real, error = time.time, pathlib.Path({file!r})
time.time = lambda: real() + int(error.read_text() or 0)
"""


def test_a_process_whose_clock_is_set_back_goes_on_with_its_chores(tmp_path):
    (error := tmp_path / "error").write_text("0")
    (tmp_path / "sitecustomize.py").write_text(FAKE_TIME.format(file=str(error)))
    with Processes(tmp_path) as processes:
        lyon = processes.serve("lyon", "--hold-ttl", 1, env={"PYTHONPATH": f"{CHECKOUT}:{tmp_path}"})
        lyon.call(
            "PUT", "/v1/resources/pool", {"instances": [{"id": "a", "capacity": {"gpu": 1}}]}, expect=201
        )
        error.write_text(str(-HOUR))
        workflow = {"steps": [{"id": "main", "resource": "lyon/pool", "duration_s": 600}]}
        lyon.call("POST", "/v1/check", {"workflow": workflow})
        until(lambda: [each["type"] for each in lyon.items("/v1/events")] == ["expired"])
        until(lambda: "the system clock has jumped" in lyon.log)
