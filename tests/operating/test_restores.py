"""A store that has lost its last entries: restored from a backup, or put back as an old copy of its file."""

import asyncio
import sqlite3
from contextlib import closing
from functools import partial
from unittest.mock import patch

import pytest

from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.coordinator import recovery, requests
from scheduler_svc.coordinator.delivery import VERBS, Delivery
from scheduler_svc.ledger import lease
from scheduler_svc.model.protocol import Answer, Hold, Verdict
from scheduler_svc.owner import holds
from scheduler_svc.owner.settlement import LOST
from scheduler_svc.planning.plan import lines_for
from tests.money.shop import billed, tariff
from tests.operating import commands
from tests.sites import at, iso, path_of

BOTH = ["lyon/pool", "paris/pool"]

run = partial(asyncio.to_thread, commands.run)


class Past:
    """Lyon's store as it was when `save` was called."""

    def __init__(self, federation, by_backup):
        self.federation = federation
        self.by_backup = by_backup
        self.file = federation.folder / "past"

    async def save(self, lyon):
        await self.federation.work()
        self.lyon = lyon
        if self.by_backup:
            await run("backup", self.file, "--store", lyon.settings.store)
            return
        with closing(sqlite3.connect(lyon.settings.store.removeprefix("sqlite:"))) as store:
            store.execute("VACUUM INTO ?", (str(self.file),))

    async def go_back(self):
        await self.lyon.stop()
        self.federation.clock.now += lease.LASTS_S  # a copy has the lease of the process that ran on it
        store = f"sqlite:{self.file}"
        if self.by_backup:
            await run("restore", self.file, "--store", store := f"{store}.db")
        return await self.federation.site("lyon", store=store)


@pytest.fixture(params=["backup", "copy"])
async def past(request, federation, lyon, paris):
    for site in (lyon, paris):
        await site.offer(gpu=4)
    past = Past(federation, by_backup=request.param == "backup")
    await federation.work()
    return past


async def standing(site):
    return sorted((each["scheduling_id"], each["start"], each["end"]) for each in await site.bookings())


async def test_what_a_partner_has_booked_is_put_back_before_anything_is_sold(federation, past, lyon, paris):
    await past.save(lyon)
    booked = await paris.book(on=BOTH, gpu=4, during="16:00-17:00")
    epoch, before = lyon.peer.ledger.epoch, await lyon.bookings()

    lyon = await past.go_back()
    refusal = await lyon.call("POST", "/v1/check", lyon.request(gpu=4, during="16:00-17:00"), expect=503)
    assert "has been restored" in refusal["detail"]
    assert "scheduler_recovering 1.0" in (await lyon.http.get("/metrics")).text
    await federation.run_for(4)

    assert (await paris.get(booked), await lyon.bookings()) == (booked, before)
    assert (await lyon.hold(gpu=1, during="16:00-17:00")).status == "busy"
    assert (await paris.call("GET", "/v1/planners/lyon"))["epoch"] == lyon.peer.ledger.epoch != epoch
    await paris.book(on=BOTH, gpu=4, during="17:00-18:00")


async def test_what_was_cancelled_or_moved_since_makes_room(federation, past, lyon, paris):
    kept, cancelled, first, second = [
        await paris.book(on=BOTH, gpu=4, during=f"{hour}:00-{hour}:30") for hour in (15, 16, 17, 18)
    ]
    await past.save(lyon)
    await paris.cancel(cancelled)
    for moved, start in ((first, "20:00"), (second, "17:00"), (first, "18:00")):
        await paris.change(moved, start=start)
    new = await paris.book(on=BOTH, gpu=4, during="16:00-16:30")
    before = await standing(lyon)

    lyon = await past.go_back()
    await federation.run_for(6)
    assert [(await paris.get(each)).state for each in (kept, first, second, new)] == ["confirmed"] * 4
    assert await standing(lyon) == await standing(paris) == before


async def test_what_is_about_to_run_and_was_moved_up_since_is_put_back(federation, past, lyon, paris):
    moved = await paris.book(on=BOTH, gpu=4, during="08:30-08:40")
    await past.save(lyon)
    await paris.change(moved, start="08:10")

    lyon = await past.go_back()
    await federation.run_for(6)
    assert await standing(lyon) == await standing(paris)
    assert (await lyon.hold(gpu=1, during="08:10-08:20")).status == "busy"


async def test_what_no_longer_fits_ends_everywhere_with_a_reason(federation, past, lyon, paris):
    own = await lyon.book(gpu=4, during="16:00-17:00")
    await past.save(lyon)
    await lyon.cancel(own)
    theirs = await paris.book(on=BOTH, gpu=4, during="16:00-17:00")

    lyon = await past.go_back()
    await federation.run_for(6)
    ended = await paris.get(theirs)
    assert (ended.state, ended.reason, await paris.bookings()) == ("preempted", LOST, [])
    assert (await paris.items("/v1/events"))[-1]["reason"] == LOST
    assert [each["scheduling_id"] for each in await lyon.bookings()] == [own.scheduling_id]


async def test_what_the_coordinator_has_forgotten_leaves_no_orphan(federation, past, lyon, paris):
    await past.save(lyon)
    forgotten = await lyon.book(on=BOTH, gpu=4, during="18:00-19:00")

    lyon = await past.go_back()
    await federation.run_for(4)
    await lyon.call("GET", path_of(forgotten), expect=404)
    event = (await paris.items("/v1/events"))[-1]
    assert (event["type"], event["reason"]) == ("preempted", recovery.FORGOTTEN)
    await paris.book(on=BOTH, gpu=4, during="18:00-19:00")


async def test_a_coordinator_learns_how_its_lost_steps_ended(federation, past, lyon, paris):
    held = await lyon.hold(on=BOTH, gpu=4, during="12:00-13:00")
    cancelled, changed = [await lyon.book(on=BOTH, gpu=4, during=f"{h}:00-{h}:30") for h in (14, 15)]
    series = await lyon.book(on=BOTH, gpu=4, start=iso("20:00"), cron="0 * * * *", count=3, duration_s=600)
    await past.save(lyon)
    await lyon.confirm(held)
    await lyon.cancel(cancelled)
    await lyon.change(changed, start="17:00")
    await lyon.call("DELETE", path_of(series), params={"occurrence": 1}, expect=204)

    lyon = await past.go_back()
    await federation.run_for(6)
    now = [await lyon.get(each) for each in (held, cancelled, changed, series)]
    assert [each.state for each in now] == ["confirmed", "cancelled", "confirmed", "confirmed"]
    assert (now[1].reason, now[2].start) == (recovery.ENDED_SINCE, at("15:00"))
    assert [each.state for each in now[3].occurrences] == ["confirmed", "cancelled", "confirmed"]
    assert recovery.SET_BACK in [each.get("reason") for each in await lyon.items("/v1/events")]
    assert await standing(lyon) == await standing(paris)


@pytest.mark.parametrize("past", ["backup"], indirect=True)  # a copy would only now begin to compare
async def test_a_change_does_not_end_what_has_yet_to_be_put_back(federation, past, lyon, paris):
    await past.save(lyon)
    booked = await paris.book(on="lyon/pool", gpu=4, during="16:00-17:00")
    await paris.stop()
    lyon = await past.go_back()
    await federation.run_for(1)
    federation.clock.now += recovery.PATIENCE_S
    await federation.work()

    await paris.start()
    record = paris.peer.ledger.state.schedulings[booked.scheduling_id]
    change = Hold(
        scheduling_id=record.id,
        generation=record.turn + 1,
        expires_at=lyon.peer.ledger.now() + 60,
        lines=lines_for("lyon", record.standing()),
        prepared=True,
        standing=record.verdict("lyon"),
        sender=paris.peer.ledger.position(),
    )
    answer = await lyon.peer.ledger.execute(lambda tx: holds.hold(tx, "paris", change))
    assert "yet to be put back" in answer.detail
    await federation.run_for(6)
    assert (await paris.get(booked)).state == "confirmed"
    assert (await lyon.hold(gpu=1, during="16:00-17:00")).status == "busy"


async def test_a_partner_that_stays_silent_is_waited_for_only_so_long(federation, past, lyon, paris):
    await past.save(lyon)
    fits, displaced = [await paris.book(on="lyon/pool", gpu=4, during=f"{h}:00-{h}:30") for h in (16, 17)]
    await paris.stop()
    lyon = await past.go_back()
    await federation.run_for(1)
    federation.clock.now += recovery.PATIENCE_S
    await federation.work()
    # These take the log past what paris has seen, so only the ids of its entries show that it has forked.
    for minute in range(10, 20):
        await lyon.book(gpu=1, during=f"17:{minute}-17:{minute + 1}")

    await paris.start()
    await federation.run_for(6)
    assert [(await paris.get(each)).state for each in (fits, displaced)] == ["confirmed", "preempted"]
    assert (await lyon.hold(gpu=1, during="16:00-16:30")).status == "busy"


async def test_the_old_store_that_comes_back_after_a_restore_is_behind_too(federation, past, lyon, paris):
    await past.save(lyon)
    await paris.book(on="lyon/pool", gpu=4, during="15:00-16:00")
    restored = await past.go_back()
    await federation.run_for(4)
    await paris.book(on="lyon/pool", gpu=4, during="16:00-17:00")
    before = await standing(restored)
    await restored.stop()

    await lyon.start()
    await federation.run_for(4)
    assert await standing(lyon) == before


@pytest.mark.parametrize(("arrives", "put_back"), [("09:00:30", False), ("09:30", True)])
async def test_a_verdict_that_was_long_on_its_way_leaves_nothing_booked(
    federation, lyon, paris, arrives, put_back
):
    await lyon.offer(gpu=4)
    booked = await paris.book(on="lyon/pool", gpu=4, during="12:00-13:00")
    late = requests.verdict_with_hold(paris.peer.ledger.state.schedulings[booked.scheduling_id], "lyon")
    await federation.at("09:00")
    await paris.cancel(booked)
    await federation.at(arrives)

    await paris.peer.partners.call("lyon", VERBS[Verdict], late, Answer)
    await federation.work()
    assert await standing(lyon) == []
    confirmations = [each for each in await lyon.items("/v1/events") if each["type"] == "confirmed"]
    assert len(confirmations) == 1 + put_back


@pytest.mark.parametrize(("fate", "price"), [("put back", 8), ("cancelled", 0), ("no room", 0)])
async def test_both_sides_bill_alike_for_a_booking_that_its_owner_has_lost(
    federation, lyon, paris, past, fate, price
):
    await lyon.offer(gpu=1 if fate == "no room" else 4, tariffs=[tariff("2")])
    await past.save(lyon)
    await lyon.offer(gpu=4, tariffs=[tariff("2")])
    await federation.work()
    booked = await paris.book(on="lyon/pool", gpu=4, during="12:00-13:00")
    if fate == "cancelled":
        await lyon.stop()
        await paris.cancel(booked)

    lyon = await past.go_back()
    await federation.run_for(10)
    assert await billed(lyon, paris) == price


async def test_an_acknowledgement_from_before_a_restore_does_not_count_after_it(
    federation, past, lyon, paris
):
    await past.save(lyon)
    ask, answered, restored = Delivery.ask, asyncio.Event(), asyncio.Event()

    async def slow_to_return(delivery, owner, request, record):
        if isinstance(request, Verdict) and answered.is_set():
            raise Unreachable("lost")
        answer = await ask(delivery, owner, request, record)
        if isinstance(request, Verdict):
            answered.set()
            await restored.wait()
        return answer

    with patch.object(Delivery, "ask", slow_to_return):
        booking = asyncio.create_task(paris.book(on="lyon/pool", gpu=4, during="16:00-17:00"))
        await answered.wait()
        lyon = await past.go_back()
        await federation.run_for(2)
        restored.set()
        booked = await booking
    await federation.run_for(6)
    assert [each["scheduling_id"] for each in await lyon.bookings()] == [booked.scheduling_id]
