from tests.sites import at, iso

SOON = {"when_possible": True, "start": iso("10:00")}


async def test_it_takes_the_earliest_start_and_moves_up_to_its_own_bound(federation, lyon, paris):
    await paris.offer(gpu=1)
    blocker = await paris.book(gpu=1, during="09:00-12:00")
    waiting = await lyon.book(on="paris/pool", gpu=1, duration_s=3600, **SOON)
    assert waiting.start == at("12:00")

    await paris.change(blocker, end="11:00")
    await federation.work()
    assert (await lyon.get(waiting)).start == at("11:00")

    await paris.cancel(blocker)
    await federation.work()
    assert [(b["start"], b["end"]) for b in await paris.bookings()] == [(iso("10:00"), iso("11:00"))]


async def test_it_moves_no_nearer_than_the_asap_buffer(federation, lyon):
    await lyon.offer(gpu=1)
    blocker = await lyon.book(gpu=1, during="09:00-12:00")
    waiting = await lyon.book(gpu=1, duration_s=3600, **SOON)
    await federation.at("10:30")
    await lyon.cancel(blocker)
    await federation.work()
    assert (await lyon.get(waiting)).start == at("10:32")


async def test_the_smallest_moves_first_and_none_moves_later(federation, lyon):
    await lyon.offer(gpu=2)
    blocker = await lyon.book(gpu=2, during="10:00-12:00")
    large = await lyon.book(gpu=2, duration_s=7200, **SOON)
    small = await lyon.book(gpu=1, duration_s=1800, **SOON)
    assert (large.start, small.start) == (at("12:00"), at("14:00"))

    await lyon.cancel(blocker)
    await federation.work()

    assert [(await lyon.get(each)).start for each in (small, large)] == [at("10:00"), at("10:30")]


async def test_capacity_that_came_free_during_the_hold_is_not_missed(federation, lyon):
    await lyon.offer(gpu=1)
    blocker = await lyon.book(gpu=1, during="10:00-12:00")
    held = await lyon.hold(gpu=1, duration_s=600, **SOON)
    await lyon.cancel(blocker)
    await federation.work()
    await lyon.confirm(held)
    await federation.work()
    assert (await lyon.get(held)).start == at("10:00")


async def test_a_preempted_one_is_booked_again_unless_it_is_cancelled(federation, lyon, paris):
    await paris.offer(gpu=1)
    waiting = await lyon.book(on="paris/pool", gpu=1, duration_s=3600, **SOON)

    await paris.book(gpu=1, during="10:00-13:00", preemption=True)
    await federation.work()

    again = await lyon.get(waiting)
    assert (again.state, again.start, again.end) == ("confirmed", at("13:00"), at("14:00"))
    assert [e["type"] for e in await lyon.items("/v1/events")] == ["confirmed", "preempted", "moved"]

    await paris.put("/v1/maintenance/dead", resource="pool", start=iso("13:00"), force=True)
    await federation.work()
    assert (await lyon.get(waiting)).state == "preempted"
    await lyon.cancel(waiting)
    await paris.call("DELETE", "/v1/maintenance/dead", expect=204)
    await federation.work()
    assert (await lyon.get(waiting)).state == "cancelled"


async def test_a_start_that_the_user_has_chosen_stays(federation, lyon):
    await lyon.offer(gpu=1)
    waiting = await lyon.book(gpu=1, duration_s=600, **SOON)
    await lyon.change(waiting, start="15:00")
    await federation.at("08:01")
    assert (await lyon.get(waiting)).start == at("15:00")


async def test_another_replica_goes_on_moving_them_up(federation, lyon):
    await lyon.offer(gpu=1)
    blocker = await lyon.book(gpu=1, during="10:00-12:00")
    waiting = await lyon.book(gpu=1, duration_s=600, **SOON)
    replica = await federation.site("lyon")
    await lyon.bus.close()
    await lyon.peer.background.close()
    federation.sites.remove(lyon)

    await replica.cancel(blocker)
    await federation.at("08:00:10")

    assert (await replica.get(waiting)).start == at("10:00")
    await lyon.stop()


async def test_a_preempted_hold_does_not_claim_to_be_waiting(lyon):
    await lyon.offer(gpu=1)
    held = await lyon.hold(gpu=1, duration_s=600, **SOON)
    await lyon.put("/v1/maintenance/dead", resource="pool", force=True)
    assert not (await lyon.get(held)).when_possible
