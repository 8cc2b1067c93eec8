"""Time is whole seconds since 1970 inside the service, and RFC 3339 at its edges.

Intervals are half-open. An open end is `FOREVER`.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid

FOREVER = 2**60
JUMP_S = 10  # a smaller step of the system clock is followed at once
LAST_YEAR = 2999
LATEST = int(datetime(LAST_YEAR + 1, 1, 1, tzinfo=UTC).timestamp())

Clock = Callable[[], float]
Time = Annotated[datetime, Meta(tz=True)]
Seconds = Annotated[int, Meta(ge=0, le=limits.DURATION_S)]
Duration = Annotated[float, Meta(ge=0, le=limits.DURATION_S, description="Seconds, rounded up")]


class SteadyClock:
    """The system clock, except that a jump is followed only once it has lasted for `wait_s`.

    Until then it counts on from the time before the jump. So a clock that is briefly wrong does no harm, and
    one that was put right is followed in the end.
    """

    def __init__(self, system: Clock, monotonic: Clock, wait_s: float) -> None:
        self.offset_s = 0.0  # by which the system clock is ahead, while it is not followed
        self.jumps = 0
        self._system = system
        self._monotonic = monotonic
        self._wait_s = wait_s
        self._origin = self._lead_s = system() - monotonic()
        self._follow_from = 0.0

    def __call__(self) -> float:
        ticks, now = self._monotonic(), self._system()
        offset_s = now - ticks - self._lead_s
        if abs(offset_s) > JUMP_S:
            if abs(offset_s - self.offset_s) > JUMP_S:
                self.jumps += 1
                self._follow_from = ticks + self._wait_s
            if ticks < self._follow_from:
                self.offset_s = offset_s
                return ticks + self._lead_s
        self._lead_s, self.offset_s = now - ticks, 0
        return now

    def monotonic(self) -> float:
        """For measuring waits. It starts at the system clock's time, and never follows it."""
        return self._monotonic() + self._origin


def to_seconds(time: datetime | None, field: str) -> int | None:
    """Read a caller's time. Go's zero time means "not given"."""
    if time is None or time.year == 1:
        return None
    seconds = int(time.replace(microsecond=0).timestamp())
    if not 0 <= seconds <= LATEST:
        raise Invalid(f"`{field}` must be in the years 1970 to {LAST_YEAR} (UTC): got {time.isoformat()}")
    return seconds


def to_time(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def to_end(seconds: int | None) -> datetime | None:
    """Like `to_time`, but an open or absent end is left out."""
    return None if seconds is None or seconds >= FOREVER else datetime.fromtimestamp(seconds, UTC)


def later(seconds: int, by: int) -> int:
    """Shift a time. An open end stays open."""
    return FOREVER if seconds >= FOREVER or by >= FOREVER else seconds + by


def spell_length(seconds: float) -> str:
    if seconds == limits.DURATION_S:
        return "10 years"
    parts, rest = [], round(seconds)
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count:
            parts.append(f"{count} {unit}")
    return " ".join(parts) or "0 s"


def spell_time(seconds: int) -> str:
    return to_time(seconds).isoformat()[:-6] + "Z"


def spell_span(start: int, end: int) -> str:
    return f"from {spell_time(start)} " + ("on" if end >= FOREVER else f"to {spell_time(end)}")
