"""When a crontab rule matches.

APScheduler's `CronTrigger` is not crontab: it counts weekdays from Monday, wants both the day of the month
and the day of the week to match, and loses or doubles matches when clocks change. So it gets plain numbers
and walks a clock that never changes, and pendulum places each wall time in the zone afterwards.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from heapq import merge
from itertools import groupby, islice, takewhile

import pendulum
from apscheduler.triggers.cron import CronTrigger
from msgspec import Struct

from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.time import LAST_YEAR, LATEST, spell_time, to_time

SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
TERM = re.compile(r"(?:\*|(?P<low>\w{1,9})(?:-(?P<high>\w{1,9}))?)(?:/(?P<step>\d{1,9}))?", re.ASCII)
LONGEST_MONTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
DAY_S = 86_400


class Field(Struct, frozen=True):
    """One of a rule's five fields. `names` spell its values from `low` on."""

    title: str
    low: int
    high: int
    names: str = ""

    def read(self, text: str) -> set[int]:
        return {value for term in text.split(",") for value in self._term(term)}

    def _term(self, term: str) -> range:
        parts = TERM.fullmatch(term)
        if parts is None:
            raise self._fault(term, "expected `*`, a value or a range, with an optional `/step`")
        low, high, step = self.low, self.high, int(parts["step"] or 1)
        if parts["low"]:
            low = self._value(parts["low"])
            high = self._value(parts["high"]) if parts["high"] else self.high if parts["step"] else low
        if self is WEEKDAY and high == 0 < low:
            high = 7  # fri-sun
        if low > high:
            raise self._fault(term, "a range must rise")
        if step == 0:
            raise self._fault(term, "a step must be at least 1")
        return range(low, high + 1, step)

    def _value(self, word: str) -> int:
        if word.isdigit() and self.low <= int(word) <= self.high:
            return int(word)
        names = self.names.split()
        for value, name in enumerate(names, self.low):
            if word in (name, name[:3]):
                return value
        named = f", or {names[0][:3]} to {names[-1][:3]}" if names else ""
        raise self._fault(word, f"expected {self.low} to {self.high}{named}")

    def _fault(self, text: str, cause: str) -> Invalid:
        return Invalid(f"`cron` has a bad {self.title} {text[:40]!r}: {cause}")


MINUTE = Field("minute", 0, 59)
HOUR = Field("hour", 0, 23)
DAY = Field("day of the month", 1, 31)
MONTH = Field(
    "month", 1, 12, "january february march april may june july august september october november december"
)
WEEKDAY = Field("day of the week", 0, 7, "sunday monday tuesday wednesday thursday friday saturday")
FIELDS = (MINUTE, HOUR, DAY, MONTH, WEEKDAY)


def starts(rule: str, zone: str | None, first: int, *, count: int | None, until: int | None) -> list[int]:
    """The matches of a rule from `first` on, rising: at most `count`, and none after `until`.

    A wall time that the zone skips matches when the gap ends, and one that it repeats matches the first time.
    """
    triggers, place = _triggers(rule), _zone(zone)
    if count is None and until is None:
        raise Invalid("`cron` needs `count` or `until`")
    if count is not None and not 1 <= count <= limits.OCCURRENCES:
        raise Invalid(f"`count` must be 1 to {limits.OCCURRENCES}: got {count}")
    last = LATEST if until is None else min(until, LATEST)
    matches = takewhile(lambda start: start <= last, _matches(triggers, place, first))
    found = list(islice(matches, count or limits.OCCURRENCES + 1))
    if len(found) > limits.OCCURRENCES:
        raise Invalid(
            f"`cron` matches more than {limits.OCCURRENCES} times before `until`: "
            f"the last match within that limit is {spell_time(found[-2])}"
        )
    if len(found) != count and (until is None or until > LATEST):
        field = "count" if until is None else "until"
        raise Invalid(f"`{field}` takes `cron` past the year {LAST_YEAR}")
    if not found:
        raise Invalid(f"`cron` has no match from {spell_time(first)} to `until`, {spell_time(last)}")
    return found


def _triggers(rule: str) -> list[CronTrigger]:
    """Triggers whose matches together are the rule's, on a wall clock that is read as UTC."""
    text = ",".join(part.strip() for part in rule.lower().split(","))
    words = SHORTHANDS.get(text, text).split()
    if len(words) != len(FIELDS):
        raise Invalid(
            "`cron` must have five fields (minute, hour, day of the month, month, day of the week), "
            f"or be one of {', '.join(SHORTHANDS)}: got {rule[:80]!r}"
        )
    minutes, hours, days, months, weekdays = (f.read(word) for f, word in zip(FIELDS, words, strict=True))
    dates_exist = min(days) <= max(LONGEST_MONTHS[month - 1] for month in months)
    by_date = {"day": _spell(days)}
    by_weekday = {"day_of_week": _spell({(day - 1) % 7 for day in weekdays})}
    # As in cron, either kind of day is enough, unless one of the two fields begins with a star.
    if words[2].startswith("*") or words[4].startswith("*"):
        choices = [by_date | by_weekday] if dates_exist else []
    else:
        choices = [by_date, by_weekday] if dates_exist else [by_weekday]
    if not choices:
        raise Invalid(f"`cron` never matches: none of its months has a day {min(days)}")
    shared = {"minute": _spell(minutes), "hour": _spell(hours), "month": _spell(months)}
    return [
        CronTrigger(**shared, **choice, timezone=UTC, end_date=to_time(LATEST + DAY_S)) for choice in choices
    ]


def _spell(values: set[int]) -> str:
    """As ranges, since a trigger tries every term of a field at every step."""
    lows = sorted(value for value in values if value - 1 not in values)
    highs = sorted(value for value in values if value + 1 not in values)
    return ",".join(f"{low}-{high}" for low, high in zip(lows, highs, strict=True))


def _zone(name: str | None) -> pendulum.Timezone:
    known = _zone_names().get((name or "UTC").strip().lower())
    if known is None:
        raise Invalid(f"`timezone` must be an IANA zone, such as Europe/Paris: got {str(name)[:80]!r}")
    return pendulum.Timezone(known)


@cache
def _zone_names() -> dict[str, str]:
    """A zone's name becomes a path, so only listed ones are used. `localtime` differs between replicas."""
    return {name.lower(): name for name in pendulum.timezones() if name != "localtime"}


def _matches(triggers: list[CronTrigger], zone: pendulum.Timezone, first: int) -> Iterator[int]:
    # The wall clock is read a second early, to see the times skipped by a gap that ends at `first`.
    since = to_time(_wall(first - 1, zone) + 1)
    instants = (_instant(wall, zone) for wall in merge(*(_walk(trigger, since) for trigger in triggers)))
    return (instant for instant, _ in groupby(instants) if instant >= first)


def _walk(trigger: CronTrigger, since: datetime) -> Iterator[datetime]:
    wall = trigger.get_next_fire_time(None, since)
    while wall is not None:
        yield wall
        wall = trigger.get_next_fire_time(wall, wall)


def _wall(instant: int, zone: pendulum.Timezone) -> int:
    return int(datetime.fromtimestamp(instant, zone).replace(tzinfo=UTC).timestamp())


def _instant(wall: datetime, zone: pendulum.Timezone) -> int:
    """The first instant at which the zone's clocks show this time or a later one."""
    by_old_offset, by_new_offset = (int(wall.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    if by_old_offset <= by_new_offset:
        return by_old_offset
    around_gap = range(by_new_offset, by_old_offset + 1)
    return around_gap[bisect_left(around_gap, wall.timestamp(), key=lambda instant: _wall(instant, zone))]
