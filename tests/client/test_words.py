from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_svc.client import Invalid
from scheduler_svc.client.typed import read_length, read_time
from scheduler_svc.client.wording import explain, spell_length, spell_moment
from scheduler_svc.model.check import Cause, CheckResult, Conflict, Status
from scheduler_svc.model.time import to_time

PARIS = ZoneInfo("Europe/Paris")
NOW = datetime(2027, 3, 27, 9, 38, 20, tzinfo=PARIS)  # The clocks go forward in the coming night.


def at(hour, minute):
    return NOW.replace(hour=hour, minute=minute, second=0)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90m", 5400),
        ("3d", 259_200),
        ("1h30m", 5400),
        (" 1 H 30 min ", 5400),
        ("1.1 hours", 3960),
        ("0.2s", 1),
    ],
)
def test_lengths(text, seconds):
    assert read_length(text) == seconds


@pytest.mark.parametrize("text", ["", "90", "1h30", "-2h", "0m", "2 months", "1,5h", "1:30", "9999w"])
def test_what_is_no_length_is_refused(text):
    with pytest.raises(Invalid, match="length"):
        read_length(text)


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2027-01-04 09:00", "2027-01-04T08:00:00"),
        ("2027-07-04T09:00:30", "2027-07-04T07:00:30"),
        ("2027-01-04T09:00:00.5Z", "2027-01-04T09:00:00"),
        ("2027-01-04 09:00 -05:00", "2027-01-04T14:00:00"),
        ("2027-01-04", "2027-01-03T23:00:00"),
        ("17:00", "2027-03-27T16:00:00"),
        ("09:38", "2027-03-27T08:38:00"),
        ("09:00", "2027-03-28T07:00:00"),
        ("9:00 UTC", "2027-03-27T09:00:00"),
        (" Tomorrow  9:00", "2027-03-28T07:00:00"),
        ("today 12pm", "2027-03-27T11:00:00"),
        ("+1d", "2027-03-28T08:38:20"),
        ("in 2h", "2027-03-27T10:38:20"),
        ("now", "2027-03-27T08:38:20"),
    ],
)
def test_times(text, utc):
    assert read_time(text, NOW, PARIS).isoformat() == f"{utc}+00:00"


def test_an_end_follows_its_start():
    start = datetime(2027, 5, 1, 22, tzinfo=PARIS)

    assert read_time("06:00", NOW, PARIS, after=start) == datetime(2027, 5, 2, 6, tzinfo=PARIS)
    assert read_time("+1h", NOW, PARIS, after=start) == datetime(2027, 5, 1, 23, tzinfo=PARIS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tomorrow 2:30", "no 2027-03-28 02:30 in Europe/Paris: the clocks go forward"),
        ("2027-10-31 02:30", r"comes twice.*02:30:00\+02:00 or .*02:30:00\+01:00"),
        ("01/02/2027 09:00", "write it as 2027-01-04 09:00"),
        ("2027-02-30", "day"),
        ("25:00", "hour"),
        ("13pm", "hour"),
        ("0001-01-01", "years 1970 to"),
        ("9", "not a time"),
        ("", "not a time"),
    ],
)
def test_what_is_no_single_time_is_refused(text, cause):
    with pytest.raises(Invalid, match=cause):
        read_time(text, NOW, PARIS)


@given(st.integers(1, 10**8), st.integers(1_824_930_000, 1_824_950_000))  # around the clocks going back
def test_what_is_printed_can_be_typed_back(length, seconds):
    assert read_length(spell_length(length)) == length
    assert read_time(spell_moment(to_time(seconds), PARIS), NOW, PARIS) == to_time(seconds)


def busy(end, cause=Cause.BOOKING, **ways_out):
    short = {"resource": "paris/gpu", "instance": "h100", "dimension": "gpu", "needed": 4, "free": 2}
    conflict = Conflict(**short, start=at(10, 0), end=end, cause=cause)
    return CheckResult(available=False, status=Status.BUSY, start=at(9, 40), conflicts=[conflict], **ways_out)


def test_a_refusal_says_why_and_when():
    result = busy(at(13, 37), next_slot=at(13, 45), earliest_start=at(13, 37), longest_fit_s=1200)

    assert explain(result, PARIS, NOW) == (
        "paris/gpu is short of 2 gpu from 10:00 to 13:37. Next slot 13:45; earliest 13:37; 20 min fits now."
    )


def test_a_refusal_dates_other_days_and_says_when_no_start_fits():
    later = at(8, 0).replace(day=30)

    assert explain(busy(later, Cause.HOLD, earliest_start=later), PARIS, NOW) == (
        "paris/gpu is short of 2 gpu from 10:00 to 2027-03-30 08:00 (on hold). Earliest 2027-03-30 08:00."
    )
    assert explain(busy(None), PARIS, NOW) == (
        "paris/gpu is short of 2 gpu from 10:00 on. No later start fits as the bookings stand."
    )
