from tests.sites import at, iso, step


async def test_ties_go_to_the_coordinator_and_then_by_id(lyon, paris, nice):
    for site in (lyon, paris, nice):
        await site.offer(gpu=1)
    booked = [await paris.book(on="*/pool", gpu=1, during="10:00-11:00") for _ in range(3)]
    assert [each.bookings[0].resource for each in booked] == ["paris/pool", "lyon/pool", "nice/pool"]


async def test_the_peer_with_the_earliest_start_is_chosen(lyon, paris, nice):
    for site, until in ((lyon, "13:00"), (paris, "11:07"), (nice, "12:00")):
        await site.offer(gpu=1)
        await site.book(gpu=1, during=f"10:00-{until}")

    busy = await lyon.check(on="*/pool", gpu=1, during="10:00-11:00")
    soonest = await lyon.book(on="*/pool", gpu=1, during="10:00-11:00", when_possible=True)

    assert (busy.status, busy.earliest_start, busy.next_slot) == ("busy", at("11:07"), at("11:15"))
    assert (soonest.start, soonest.bookings[0].resource) == (at("11:07"), "paris/pool")


async def test_every_star_is_the_same_peer(lyon, paris):
    await lyon.offer("gpu", gpu=1)
    await paris.offer("gpu", gpu=1)
    await paris.offer("disk", storage=10)
    steps = [step("*/gpu", {"gpu": 1}), step("*/disk", {"storage": 1}), step("lyon/gpu", {"gpu": 1})]
    result = await lyon.check(steps=steps, start=iso("10:00"), selected_instances={"*/gpu": 0})
    assert sorted(each.resource for each in result.bookings) == ["lyon/gpu", "paris/disk", "paris/gpu"]


async def test_a_peer_that_is_down_too_small_or_over_quota_is_passed_over(federation, lyon, paris, nice):
    rome = await federation.site("rome")
    for site in (lyon, nice, paris, rome):
        await site.offer(gpu=1 if site is lyon else 2)
    await nice.stop()
    await paris.put("/v1/quotas/guests", subject="peers", max_concurrent={"gpu": 1})
    assert (await lyon.book(on="*/pool", gpu=2, during="10:00-11:00")).bookings[0].resource == "rome/pool"


async def test_what_nobody_offers_never_fits(lyon):
    result = await lyon.check(on="*/tpu", gpu=1, during="10:00-11:00")
    assert (result.status, result.warnings) == ("never_fits", ["No known peer offers */tpu"])
