import pytest

from tests.sites import at, iso, path_of

HOURLY = {"cron": "0 * * * *", "count": 3, "during": "10:00-10:30", "gpu": 1}


async def test_a_series_keeps_its_wall_time_across_daylight_saving(lyon):
    await lyon.offer(gpu=1)
    weekly = {"cron": "0 15 * * 0", "timezone": "America/Chicago", "count": 2}
    booked = await lyon.book(gpu=1, start=iso("2027-03-06 00:00"), duration_s=3600, **weekly)
    assert [each.start for each in booked.bookings] == [at("2027-03-07 21:00"), at("2027-03-14 20:00")]


async def test_all_are_booked_or_none_unless_conflicts_are_skipped(lyon, paris):
    await paris.offer(gpu=1)
    await paris.book(gpu=1, during="11:10-11:20")

    refused = await lyon.hold(on="paris/pool", **HOURLY)
    assert (refused.status, [each.available for each in refused.occurrences]) == ("busy", [True, False, True])
    assert (refused.conflicts[0].start, refused.occurrences[1].earliest_start) == (at("11:10"), at("11:20"))
    assert len(await paris.bookings()) == 1

    booked = await lyon.book(on="paris/pool", skip_conflicts=True, **HOURLY)
    assert [(each.occurrence, each.start) for each in booked.bookings] == [(0, at("10:00")), (2, at("12:00"))]


async def test_occurrences_that_overlap_count_against_each_other(lyon):
    await lyon.offer(gpu=2)
    result = await lyon.hold(gpu=1, cron="0 * * * *", count=5, during="10:00-12:30", skip_conflicts=True)
    assert [each.available for each in result.occurrences] == [True, True, False, True, True]
    assert result.scheduling_id


async def test_a_series_takes_the_instance_that_suits_all(lyon):
    await lyon.offer(gpu=1, instances=("a", "b"))
    await lyon.book(gpu=1, during="12:00-13:00")
    assert {each.instance for each in (await lyon.book(**HOURLY)).bookings} == {"b"}


async def test_one_occurrence_is_cancelled_alone(lyon, paris):
    await paris.offer(gpu=1)
    booked = await lyon.book(on="paris/pool", **HOURLY)

    for _ in range(2):
        await lyon.call("DELETE", f"{path_of(booked)}?occurrence=1", expect=204)
    await lyon.call("DELETE", f"{path_of(booked)}?occurrence=3", expect=404)

    states = [each.state for each in (await lyon.get(booked)).occurrences]
    assert states == ["confirmed", "cancelled", "confirmed"]
    assert sorted(each["start"] for each in await paris.bookings()) == [iso("10:00"), iso("12:00")]
    assert (await lyon.change(booked, end="13:00", expect=409))["code"] == "recurring"


async def test_preemption_takes_only_the_occurrence_in_the_way(lyon):
    await lyon.offer(gpu=1)
    booked = await lyon.book(**HOURLY)
    await lyon.book(gpu=1, during="11:00-11:10", preemption=True)
    states = [each.state for each in (await lyon.get(booked)).occurrences]
    assert states == ["confirmed", "preempted", "confirmed"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cron": "nonsense"}, "`cron`"),
        ({"timezone": "Mars/Olympus"}, "`timezone`"),
        ({"count": 1001}, "`count`"),
        ({"when_possible": True}, "`when_possible`"),
        ({"cron": None}, "need `cron`"),
        ({"during": None}, "needs a length"),
    ],
)
async def test_a_bad_series_names_its_cause(lyon, fields, cause):
    await lyon.offer(gpu=1)
    problem = await lyon.call("POST", "/v1/check", lyon.request(**HOURLY | fields), expect=400)
    assert cause in problem["detail"]


async def test_occurrences_that_overlap_each_other_are_named_as_the_cause(lyon):
    await lyon.offer(gpu=1)
    result = await lyon.check(gpu=1, during="10:00-11:30", cron="0 * * * *", count=2)
    assert result.warnings[0].startswith("The occurrences overlap each other: number 1 starts before")
    assert [each.cause for each in result.conflicts] == ["booking"]


async def test_a_buffer_between_occurrences_is_named_as_the_cause(lyon):
    await lyon.offer(gpu=1, buffer_s=600)
    result = await lyon.check(gpu=1, during="10:00-10:55", cron="0 * * * *", count=2)
    assert result.warnings[0].endswith("number 1 starts within the buffer after an earlier one")
