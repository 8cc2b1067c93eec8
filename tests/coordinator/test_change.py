from tests.sites import at, iso, path_of, step


async def test_a_booking_extends_up_to_the_next_and_no_further(lyon):
    await lyon.offer(gpu=1)
    first = await lyon.book(gpu=1, during="10:00-12:00")
    await lyon.book(gpu=1, during="13:00-14:00")

    extended = await lyon.change(first, end="13:00")
    problem = await lyon.change(first, end="13:30", expect=409)

    assert (extended.end, extended.revision) == (at("13:00"), first.revision + 1)
    assert (problem["code"], problem["longest_fit_s"]) == ("busy", 3 * 3600)
    assert problem["earliest_start"] == iso("14:00")
    assert problem["conflicts"][0]["start"] == iso("13:00")
    assert iso("13:00") in problem["detail"]
    assert await lyon.get(first) == extended


async def test_a_buffer_is_kept_on_both_sides(lyon):
    await lyon.offer(gpu=1, buffer_s=900)
    booked = await lyon.book(gpu=1, during="10:00-11:00")
    for during, available in (("11:10-12:00", False), ("09:00-09:50", False), ("11:15-12:00", True)):
        assert (await lyon.check(gpu=1, during=during)).available is available
    await lyon.book(gpu=1, during="12:00-13:00")
    assert (await lyon.change(booked, end="11:50", expect=409))["longest_fit_s"] == 6300
    assert (await lyon.change(booked, end="11:45")).end == at("11:45")


async def test_a_move_keeps_the_length_and_may_overlap_itself(lyon, paris):
    await lyon.offer(gpu=1)
    await paris.offer(gpu=1)
    booked = await lyon.book(on=["lyon/pool", "paris/pool"], gpu=1, during="10:00-11:00")

    moved = await lyon.change(booked, start="10:30")

    assert (moved.start, moved.end) == (at("10:30"), at("11:30"))
    for site in (lyon, paris):
        assert [(b["start"], b["state"]) for b in await site.bookings()] == [(iso("10:30"), "confirmed")]


async def test_a_change_that_one_peer_refuses_changes_neither(lyon, paris):
    await lyon.offer(gpu=1)
    await paris.offer(gpu=1)
    booked = await lyon.book(on=["lyon/pool", "paris/pool"], gpu=1, during="10:00-11:00")
    await paris.book(gpu=1, during="11:00-12:00")
    before = await lyon.bookings(), await paris.bookings()

    await lyon.change(booked, end="11:30", expect=409)
    assert (await lyon.bookings(), await paris.bookings()) == before

    await paris.stop()
    await lyon.change(booked, start="09:00", expect=503)
    assert (await lyon.get(booked), await lyon.bookings()) == (booked, before[0])


async def test_a_running_booking_keeps_its_start_and_instance(federation, lyon):
    await lyon.offer(gpu=1, instances=("a", "b"))
    booked = await lyon.book(gpu=1, during="10:00-11:00")
    await lyon.book(gpu=1, during="11:30-12:00", selected_instances={"lyon/pool": "a"})
    await federation.at("10:30")

    assert (await lyon.change(booked, start="10:45", expect=409))["code"] == "already_started"
    assert (await lyon.change(booked, end="12:00", expect=409))["longest_fit_s"] == 5400
    extended = await lyon.change(booked, end="11:30")

    assert [(b.instance, b.start, b.end) for b in extended.bookings] == [("a", at("10:00"), at("11:30"))]


async def test_a_coming_booking_takes_another_instance_only_when_it_must(lyon):
    await lyon.offer(gpu=1, instances=("a", "b"))
    blocker = await lyon.book(gpu=1, during="10:00-11:00")
    booked = await lyon.book(gpu=1, during="10:00-11:00")
    pinned = await lyon.book(gpu=1, during="12:00-13:00", selected_instances={"lyon/pool": "b"})
    await lyon.cancel(blocker)

    assert (await lyon.change(booked, end="11:30")).bookings[0].instance == "b"
    await lyon.change(pinned, start="11:00", expect=409)
    assert (await lyon.change(booked, end="12:30")).bookings[0].instance == "a"


async def test_shortening_frees_the_rest_and_drops_the_steps_past_the_end(federation, lyon, paris):
    await lyon.offer(gpu=1)
    await paris.offer(gpu=1)
    steps = [
        step("lyon/pool", {"gpu": 1}, id="first", duration_s=3600),
        step("paris/pool", {"gpu": 1}, id="second", duration_s=3600, after=["first"]),
    ]
    booked = await lyon.book(steps=steps, start=iso("10:00"))
    await federation.at("10:10")

    shortened = await lyon.change(booked, end="10:30")

    assert [(b.step, b.end) for b in shortened.bookings] == [("first", at("10:30"))]
    assert await paris.bookings() == []
    assert (await lyon.check(gpu=1, during="10:30-11:00")).available


async def test_the_last_step_is_extended_without_the_peer_that_is_done(federation, lyon, paris):
    await lyon.offer(gpu=1)
    await paris.offer(gpu=1)
    steps = [
        step("paris/pool", {"gpu": 1}, id="first", duration_s=3600),
        step("lyon/pool", {"gpu": 1}, id="second", duration_s=3600, after=["first"]),
    ]
    booked = await lyon.book(steps=steps, start=iso("10:00"))
    await federation.at("11:30")
    await paris.stop()

    extended = await lyon.change(booked, end="13:00")

    assert [(b.step, b.end) for b in extended.bookings] == [("first", at("11:00")), ("second", at("13:00"))]


async def test_an_end_of_now_completes_it(federation, lyon):
    await lyon.offer(gpu=1)
    booked = await lyon.book(gpu=1, start=iso("10:00"))
    await federation.at("10:30")
    await lyon.change(booked, end="10:29:30")
    ended = await lyon.get(booked)
    assert (ended.state, ended.end) == ("completed", at("10:30"))
    assert (await lyon.check(gpu=1, during="10:30-11:00")).available
    assert [b["end"] for b in await lyon.bookings(**{"from": iso("09:00")})] == [iso("10:30")]


async def test_a_hold_can_be_changed_and_stays_a_hold(lyon):
    await lyon.offer(gpu=1)
    held = await lyon.hold(gpu=1, during="10:00-11:00")
    changed = await lyon.change(held, start="12:00")
    assert (changed.state, changed.hold_expires_at) == ("held", held.hold_expires_at)
    assert [(b["start"], b["state"]) for b in await lyon.bookings()] == [(iso("12:00"), "draft")]


async def test_a_change_that_makes_no_sense_is_refused(lyon):
    await lyon.offer(gpu=1)
    booked = await lyon.book(gpu=1, during="10:00-11:00")
    assert "`start` or `end`" in (await lyon.call("PATCH", path_of(booked), {}, expect=400))["detail"]
    assert "`end`" in (await lyon.change(booked, end="09:00", expect=400))["detail"]
    assert (await lyon.change(booked, start="07:00", expect=400))["code"] == "start_in_past"
    assert await lyon.change(booked, end="11:00") == booked
    await lyon.cancel(booked)
    assert (await lyon.change(booked, end="12:00", expect=409))["code"] == "ended"
