"""Times and lengths as people type them. A `zone` of None is the machine's own."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from fractions import Fraction
from zoneinfo import ZoneInfo

from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.time import LAST_YEAR

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86_400),
}
_PART = re.compile(r"(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})\s*([a-z]+)\s*", re.ASCII)
_MOMENT = re.compile(
    r"(?:(?P<day>yesterday|today|tomorrow|\d{4}[-/]\d\d?[-/]\d\d?)(?:t|\s+|$))?"
    r"(?:(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?|(?=\s*[ap]m))"
    r"\s*(?P<half>[ap]m)?\s*(?P<offset>z|utc|[+-]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_JUST_NOW = timedelta(seconds=59)


def read_length(text: str) -> int:
    """`90m`, `3d`, `1h30m` or `1.5 hours`, in seconds, rounded up. A day is 24 hours."""
    typed = text.strip().lower()
    parts = _PART.findall(typed)
    if not parts or _PART.sub("", typed) or any(unit not in _UNITS for _, unit in parts):
        raise Invalid(f"{text!r} is not a length: give numbers with units, as in 45s, 90m, 1h30m or 3d")
    seconds: int = math.ceil(sum(Fraction(number) * _UNITS[unit] for number, unit in parts))
    if not 0 < seconds <= limits.DURATION_S:
        raise Invalid(f"A length must be above zero and at most 10 years: got {text!r}")
    return seconds


def read_time(
    text: str,
    now: datetime,
    zone: tzinfo | None = None,
    after: datetime | None = None,
    day_of: datetime | None = None,
) -> datetime:
    """`2027-01-04 09:00`, `tomorrow 9:00`, `09:00`, `+2h`, `-7d`, `now` or RFC 3339, in UTC.

    `09:00` is the next one, and `+2h` counts, from `after` or else from now.
    With `day_of`, `09:00` is on the day of that time.
    """
    typed = " ".join(text.lower().split())
    if typed == "now":
        return now.astimezone(UTC)
    if is_ago(typed):
        length = timedelta(seconds=read_length(typed.removeprefix("-").removesuffix(" ago")))
        return now.astimezone(UTC) - length
    if typed.startswith(("+", "in ")):
        length = timedelta(seconds=read_length(typed.removeprefix("+").removeprefix("in ")))
        return (after or now).astimezone(UTC) + length
    match = _MOMENT.fullmatch(typed)
    if not match or not typed:
        raise Invalid(f"{text!r} is not a time: write it as 2027-01-04 09:00, tomorrow 9:00, 09:00 or +2h")
    try:
        if match["offset"]:
            zone = time.fromisoformat("00:00" + match["offset"].replace("utc", "z").upper()).tzinfo
        clock = _read_clock(match)
        if match["day"]:
            day = _read_day(match["day"], now.astimezone(zone).date())
        elif day_of:
            day = day_of.astimezone(zone).date()
        else:
            earliest = (after + timedelta(seconds=1) if after else now - _JUST_NOW).astimezone(zone)
            day = earliest.date() + timedelta(days=clock < earliest.time())
    except ValueError as error:
        raise Invalid(f"{text!r} is not a time: {error}") from None
    return localise(datetime.combine(day, clock), zone)


def read_last_start(
    text: str, now: datetime, zone: tzinfo | None, after: datetime | None, rule_zone: str | None
) -> datetime:
    """The `until` of a series. A day alone counts in full, as the clocks of the rule's zone show it."""
    match = _MOMENT.fullmatch(text.strip().lower())
    if not match or not match["day"] or match["hour"]:
        return read_time(text, now, zone, after)
    with suppress(LookupError, ValueError, OSError):  # the service says what is wrong with the zone
        zone = ZoneInfo(rule_zone) if rule_zone else zone
    day = read_time(f"{match['day']} 12:00", now, zone).astimezone(zone).date()
    return datetime.combine(day, time(23, 59, 59, fold=1), zone).astimezone(UTC)


def read_month(text: str) -> tuple[datetime, datetime]:
    """The start and the end of `2027-01`. They are in UTC, so that two sites mean the same month."""
    match = re.fullmatch(r"(\d{4})[-/](0?[1-9]|1[0-2])", text.strip(), re.ASCII)
    if not match or not 1970 <= int(match[1]) < LAST_YEAR:
        raise Invalid(f"{text!r} is not a month: write it as 2027-01")
    start = datetime(int(match[1]), int(match[2]), 1, tzinfo=UTC)
    return start, (start + timedelta(days=31)).replace(day=1)


def is_clock_alone(text: str) -> bool:
    match = _MOMENT.fullmatch(" ".join(text.lower().split()))
    return bool(match and match["hour"] and not match["day"])


def is_ago(text: str) -> bool:
    return text.strip().startswith("-") or text.strip().lower().endswith(" ago")


def localise(wall: datetime, zone: tzinfo | None = None) -> datetime:
    """The one instant at which the zone's clocks show this naive time."""
    if not 1970 <= wall.year <= LAST_YEAR:
        raise Invalid(f"A time must be in the years 1970 to {LAST_YEAR}, not {wall.year}")
    first, second = (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    place = f"{wall:%Y-%m-%d %H:%M} in {zone or 'the local time zone'}"
    if first > second:
        raise Invalid(f"There is no {place}: the clocks go forward and skip it")
    if first < second:
        choices = (datetime.fromtimestamp(each, UTC).astimezone(zone).isoformat() for each in (first, second))
        raise Invalid(f"{place} comes twice, as the clocks go back: write {' or '.join(choices)}")
    return datetime.fromtimestamp(first, UTC)


def _read_clock(match: re.Match[str]) -> time:
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    if match["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("with am or pm, the hour must be in 1..12")
        hour = hour % 12 + 12 * (match["half"] == "pm")
    return time(hour, minute, second)


def _read_day(text: str, today: date) -> date:
    if text in _DAYS:
        return today + timedelta(days=_DAYS[text])
    return date(*map(int, re.split("[-/]", text)))
