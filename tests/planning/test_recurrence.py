from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid
from scheduler_svc.planning.recurrence import starts


def at(text):
    return int(datetime.fromisoformat(text + "Z").timestamp())


def matches(rule, zone=None, first="2027-01-01T00:00", count=None, until=None):
    found = starts(rule, zone, at(first), count=count, until=until and at(until))
    return [f"{datetime.fromtimestamp(start, UTC):%m-%dT%H:%M}" for start in found]


def test_sundays_in_chicago_follow_daylight_saving():
    assert matches("0 15 * * 0", "America/Chicago", "2027-03-01T00:00", 2) == ["03-07T21:00", "03-14T20:00"]


def test_no_midnight_is_lost_after_the_clocks_go_forward():
    found = matches("0 0 * * *", "Europe/Paris", "2027-03-27T12:00", 3)
    assert found == ["03-27T23:00", "03-28T22:00", "03-29T22:00"]


def test_a_skipped_time_matches_once_when_the_gap_ends():
    assert matches("15,30 2 * * *", "Europe/Paris", "2027-03-28T01:00", 2) == ["03-28T01:00", "03-29T00:15"]


def test_a_repeated_time_matches_the_first_time_only():
    assert matches("30 2 * * *", "Europe/Paris", "2027-10-31T00:00", 2) == ["10-31T00:30", "11-01T01:30"]
    assert matches("30 2 * * *", "Europe/Paris", "2027-10-31T01:10", 1) == ["11-01T01:30"]


def test_either_kind_of_day_is_enough_unless_one_begins_with_a_star():
    assert matches("0 0 2,4 * mon", count=3) == ["01-02T00:00", "01-04T00:00", "01-11T00:00"]
    assert matches("0 0 */2 * mon", count=2) == ["01-11T00:00", "01-25T00:00"]
    assert matches("0 0 30 2 mon", count=1) == ["02-01T00:00"]


def test_the_nearer_of_count_and_until_ends_the_rule_and_both_ends_are_included():
    assert matches("@daily", count=5, until="2027-01-02T00:00") == ["01-01T00:00", "01-02T00:00"]
    assert matches("@daily", count=1, until="2999-01-01T00:00") == ["01-01T00:00"]
    assert len(matches("* * * * *", until="2027-01-01T16:39")) == limits.OCCURRENCES


@pytest.mark.parametrize(
    ("rule", "plain"),
    [
        ("0 9 * * 7", "0 9 * * 0"),
        ("0 9 * * sun-thu", "0 9 * * 0,1,2,3,4"),
        ("0 9 * * fri-7", "0 9 * * 0,5,6"),
        ("0 9 * * Friday-Sunday", "0 9 * * 0,5,6"),
        ("\t00  09 * JAN-Mar/2 Mon, WED \r\n", "0 9 * 1,3 1,3"),
        ("10/20 */24 * * *", "10,30,50 0 * * *"),
        (" @Weekly ", "0 0 * * sun"),
        ("@hourly", "0 * * * *"),
        ("@midnight", "0 0 * * *"),
        ("@monthly", "0 0 1 * *"),
        ("@annually", "0 0 1 jan *"),
    ],
)
def test_spellings_of_one_rule_agree(rule, plain):
    assert matches(rule, " europe/PARIS", count=20) == matches(plain, "Europe/Paris", count=20)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"rule": ""}, "`cron` must have five fields"),
        ({"rule": "0 0 0 * * *"}, "`cron` must have five fields"),
        ({"rule": "@reboot"}, "`cron` must have five fields"),
        ({"rule": "60 * * * *"}, "`cron` has a bad minute '60': expected 0 to 59"),
        ({"rule": "\u00b2 * * * *"}, "`cron` has a bad minute"),
        ({"rule": "9" * 5000 + " * * * *"}, "`cron` has a bad minute"),
        ({"rule": "*/0 * * * *"}, "a step must be at least 1"),
        ({"rule": "0 22-2 * * *"}, "bad hour '22-2': a range must rise"),
        ({"rule": "0 0 last * *"}, "bad day of the month"),
        ({"rule": "0 0 * * 8"}, "expected 0 to 7, or sun to sat"),
        ({"rule": "0 0 30 2 *"}, "`cron` never matches"),
        ({"rule": "0 0 29 2 *", "count": 500}, "`count` takes `cron` past the year 2999"),
        ({"zone": "Mars/Olympus"}, "`timezone`"),
        ({"zone": "Europe"}, "`timezone`"),
        ({"zone": "Europe/../UTC"}, "`timezone`"),
        ({"zone": "/UTC"}, "`timezone`"),
        ({"zone": "localtime"}, "`timezone`"),
        ({"count": None}, "needs `count` or `until`"),
        ({"count": 0}, "`count` must be 1 to 1000"),
        ({"count": 1001}, "`count` must be 1 to 1000"),
        ({"until": "2026-01-01T00:00"}, "no match .* `until`"),
        ({"count": None, "until": "2999-01-01T00:00"}, "more than 1000 times before `until`"),
    ],
)
def test_a_refusal_names_its_cause(asked, cause):
    with pytest.raises(Invalid, match=cause):
        matches(**{"rule": "@daily", "count": 1} | asked)


def fields(low, high):
    """A field's text, with the values that it stands for."""
    value, step = st.integers(low, high), st.integers(1, 8)
    span = st.builds(
        lambda ends, by: (f"{min(ends)}-{max(ends)}/{by}", range(min(ends), max(ends) + 1, by)),
        st.tuples(value, value),
        step,
    )
    terms = st.lists(span | value.map(lambda one: (str(one), [one])), min_size=1, max_size=4)
    listed = terms.map(lambda terms: (",".join(t for t, _ in terms), {v for _, vs in terms for v in vs}))
    stepped = step.map(lambda by: (f"*/{by}", range(low, high + 1, by)))
    return st.just(("*", range(low, high + 1))) | listed | stepped


def scan(rule, zone, first, until):
    """Watch the zone's clock minute by minute, and fire for each time that it newly reaches or passes."""
    (_, minutes), (_, hours), (day_text, days), (_, months), (weekday_text, weekdays) = rule
    combine = all if "*" in day_text + weekday_text else any
    instants = range(first // 60 * 60 - 3 * 3600, until + 1, 60)
    reached = datetime.fromtimestamp(instants[0], zone).replace(tzinfo=None)
    found = set()
    for instant in instants:
        shown = datetime.fromtimestamp(instant, zone).replace(tzinfo=None)
        while reached < shown:
            reached += timedelta(minutes=1)
            if reached.minute in minutes and reached.hour in hours and reached.month in months:
                weekday = reached.isoweekday()
                if combine([reached.day in days, weekday in weekdays or weekday % 7 in weekdays]):
                    found.add(instant)
    return sorted(instant for instant in found if instant >= first)


CHANGES = [
    ("UTC", "2028-02-29T00:00"),
    ("Europe/Paris", "2027-03-28T01:00"),
    ("Europe/Paris", "2027-10-31T01:00"),
    ("America/Santiago", "2024-09-08T04:00"),  # skips midnight
    ("Australia/Lord_Howe", "2024-04-06T15:00"),  # by half an hour
    ("Pacific/Apia", "2011-12-30T10:00"),  # skips a day
]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    rule=st.tuples(fields(0, 59), fields(0, 23), fields(1, 31), fields(1, 12), fields(0, 7)),
    change=st.sampled_from(CHANGES),
    lead=st.integers(-3600, 3600) | st.integers(0, 86_400),
    count=st.integers(1, 150),
)
def test_matches_are_those_of_a_scan_of_every_minute(rule, change, lead, count):
    zone, first = change[0], at(change[1]) - lead
    text, until = " ".join(text for text, _ in rule), first + 2 * 86_400
    if expected := scan(rule, ZoneInfo(zone), first, until):
        assert starts(text, zone, first, count=count, until=until) == expected[:count]
    else:
        with pytest.raises(Invalid, match=r"no match|never matches"):
            starts(text, zone, first, count=count, until=until)
