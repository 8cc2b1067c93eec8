"""One occurrence of a series is changed alone."""

import pytest

from tests.sites import at, iso, path_of


@pytest.fixture(params=["lyon", "paris"])
async def owner(request, lyon, paris):
    site = {"lyon": lyon, "paris": paris}[request.param]
    await site.offer(gpu=2, instances="ab")
    await site.grant_priority()
    return site


@pytest.fixture
async def series(lyon, owner):
    return await lyon.book(on=f"{owner.id}/pool", gpu=2, during="10:00-10:30", cron="0 * * * *", count=3)


async def take(owner, instance, during, **fields):
    return await owner.book(gpu=2, during=during, selected_instances={f"{owner.id}/pool": instance}, **fields)


async def booked(lyon, owner, series):
    """As in "1 a 11:00-11:30", with the occurrence first. The owner must have the same."""
    bookings = (await lyon.get(series)).bookings
    told = [f"{b.occurrence} {b.instance} {b.start:%H:%M}-{b.end:%H:%M}" for b in bookings]
    all_day = await owner.bookings(**{"from": iso("00:00")})
    owned = [each for each in all_day if each["scheduling_id"] == series.scheduling_id]
    there = [f"{b['instance']} {b['start'][11:16]}-{b['end'][11:16]}" for b in owned]
    assert sorted(there) == sorted(each[2:] for each in told)
    return told


async def test_one_is_moved_to_another_instance_and_the_others_stay(lyon, owner, series):
    await take(owner, "a", "09:00-10:00")
    moved = await lyon.change(series, occurrence=1, start="09:00")
    assert await booked(lyon, owner, series) == ["0 a 10:00-10:30", "1 b 09:00-09:30", "2 a 12:00-12:30"]
    assert (moved.start, moved.end) == (at("09:00"), at("12:30"))
    event = (await lyon.items("/v1/events"))[-1]
    assert (event["type"], event["occurrence"], event["end"][11:16]) == ("moved", 1, "09:30")


async def test_one_is_resized(lyon, owner, series):
    await lyon.change(series, occurrence=0, nodes=2)
    assert await booked(lyon, owner, series) == [
        "0 a 10:00-10:30",
        "0 b 10:00-10:30",
        "1 a 11:00-11:30",
        "2 a 12:00-12:30",
    ]


async def test_the_others_are_in_its_way(lyon, owner, series):
    await take(owner, "b", "10:00-13:00")
    refused = await lyon.change(series, occurrence=0, end="11:15", expect=409)
    assert (refused["code"], refused["longest_fit_s"]) == ("busy", 3600)
    assert await lyon.get(series) == series


async def test_the_others_count_in_its_quota(lyon, owner, series):
    subject = "peer:lyon" if owner is not lyon else f"project:{series.project}"
    await owner.put("/v1/quotas/few", subject=subject, max_concurrent={"gpu": 2}, max_duration_s=3600)
    await owner.federation.work()
    assert (await lyon.change(series, occurrence=1, start="12:00", expect=409))["code"] == "over_quota"
    assert (await lyon.change(series, occurrence=1, start="15:00")).end == at("15:30")


async def test_those_that_ended_early_do_not_come_back(federation, lyon, owner, series):
    await lyon.call("DELETE", f"{path_of(series)}?occurrence=0", expect=204)
    await take(owner, "a", "10:00-11:30", preemption=True)
    await federation.work()

    changed = await lyon.change(series, occurrence=2, end="13:00")
    assert [each.state for each in changed.occurrences] == ["cancelled", "preempted", "confirmed"]
    assert await booked(lyon, owner, series) == ["2 a 12:00-13:00"]
    assert "1 is preempted" in (await lyon.change(series, occurrence=1, end="13:00", expect=409))["detail"]


async def test_each_start_and_end_is_announced_once(federation, lyon, owner, series):
    await federation.at("11:10")
    await lyon.change(series, occurrence=1, end="11:45", nodes=2)
    await lyon.change(series, occurrence=2, start="14:00")
    assert await booked(lyon, owner, series) == [
        "0 a 10:00-10:30",
        "1 a 11:00-11:45",
        "1 b 11:10-11:45",
        "2 a 14:00-14:30",
    ]
    assert (await lyon.change(series, occurrence=1, start="13:00", expect=409))["code"] == "already_started"
    assert (await lyon.change(series, occurrence=0, end="13:00", expect=409))["code"] == "ended"

    await federation.at("15:00")
    for site in {lyon, owner}:
        events = [each for each in await site.items("/v1/events") if each["type"] in ("started", "completed")]
        assert [each["start" if each["type"] == "started" else "end"][11:16] for each in events] == [
            "10:00",
            "10:30",
            "11:00",
            "11:45",
            "14:00",
            "14:30",
        ]


async def test_the_notice_of_another_stands(federation, lyon, owner, series):
    await federation.at("10:05")
    await take(owner, "a", "10:20-10:50", preemption=True)
    await federation.work()
    await lyon.change(series, occurrence=1, start="13:00")
    assert await booked(lyon, owner, series) == ["0 a 10:00-10:20", "1 a 13:00-13:30", "2 a 12:00-12:30"]
    await federation.at("10:25")
    assert [each.state for each in (await lyon.get(series)).occurrences] == ["preempted", *["confirmed"] * 2]


async def test_it_must_exist_and_be_confirmed(lyon, owner, series):
    assert (await lyon.change(series, occurrence=3, end="15:00", expect=404))["code"] == "no_occurrence"
    held = await lyon.hold(on=f"{owner.id}/pool", gpu=1, during="15:00-15:30", cron="0 * * * *", count=2)
    assert (await lyon.change(held, occurrence=0, end="15:45", expect=409))["code"] == "not_confirmed"
