"""Times, lengths and refusals in words. A `zone` of None is the machine's own."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from scheduler_svc.model.check import Cause, CheckResult, Conflict
from scheduler_svc.model.quantities import spell_number
from scheduler_svc.model.time import spell_length as spell_length

_CONFLICTS_TOLD = 4
_ABOUT_NOW = timedelta(minutes=5)
_UTC_TIME = re.compile(r"\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ\b")
_SECONDS = re.compile(r"(?<= )(\d+) s\b")
_CAUSES = {Cause.BOOKING: "", Cause.HOLD: " (on hold)", Cause.MAINTENANCE: " (maintenance)"}


def spell_moment(moment: datetime, zone: tzinfo | None = None, beside: datetime | None = None) -> str:
    """A time, exact enough to be typed back. The date is left out if it is the same as `beside`'s."""
    local = moment.astimezone(zone)
    clock = f"{local:%H:%M:%S}" if local.second else f"{local:%H:%M}"
    if local.replace(fold=0).timestamp() != local.replace(fold=1).timestamp():
        clock += f"{local:%z}"
    same_day = beside and beside.astimezone(zone).date() == local.date()
    return clock if same_day else f"{local:%Y-%m-%d} {clock}"


def reword(text: str, zone: tzinfo | None = None) -> str:
    """Rewrite a message from the service, with its times in `zone` and its seconds as lengths."""
    text = _UTC_TIME.sub(lambda time: spell_moment(datetime.fromisoformat(time[0]), zone), text)
    return _SECONDS.sub(lambda seconds: spell_length(int(seconds[1])), text)


def explain(result: CheckResult, zone: tzinfo | None = None, now: datetime | None = None) -> str:
    """What is short and when it would fit. Times on the day of the asked start have no date."""
    ways = _ways_out(result, zone, now or datetime.now(UTC))
    if result.conflicts and not ways and not result.occurrences:
        ways = ["no later start fits as the bookings stand"]
    return _sentences(result, ways, zone)


def explain_change(result: CheckResult, zone: tzinfo | None = None) -> str:
    """Like `explain`, with the limit given as the latest end."""
    ways = []
    if result.longest_fit_s:
        end = spell_moment(result.start + timedelta(seconds=result.longest_fit_s), zone, result.start)
        ways.append(f"it can last until {end} ({spell_length(result.longest_fit_s)})")
    if result.earliest_start:
        ways.append(f"the whole length fits from {spell_moment(result.earliest_start, zone, result.start)}")
    return _sentences(result, ways, zone)


def _sentences(result: CheckResult, ways: list[str], zone: tzinfo | None) -> str:
    sentences = [_shortage(conflict, result, zone) for conflict in result.conflicts[:_CONFLICTS_TOLD]]
    if untold := len(result.conflicts[_CONFLICTS_TOLD:]):
        sentences.append(f"And {untold} more.")
    sentences = sentences or [reword(warning, zone).rstrip(".") + "." for warning in result.warnings]
    if ways_out := "; ".join(ways):
        sentences.append(f"{ways_out[0].upper()}{ways_out[1:]}.")
    return " ".join(sentences) or f"It is {result.status}."


def _shortage(conflict: Conflict, result: CheckResult, zone: tzinfo | None) -> str:
    instances = {other.instance for other in result.conflicts if other.resource == conflict.resource}
    place = conflict.resource + (f" ({conflict.instance})" if len(instances) > 1 else "")
    amount = spell_number(conflict.dimension, round(conflict.needed - conflict.free, 3))
    start = spell_moment(conflict.start, zone, result.start)
    end = f"to {spell_moment(conflict.end, zone, conflict.start)}" if conflict.end else "on"
    return f"{place} is short of {amount} from {start} {end}{_CAUSES[conflict.cause]}."


def _ways_out(result: CheckResult, zone: tzinfo | None, now: datetime) -> list[str]:
    ways = []
    if result.next_slot:
        ways.append(f"next slot {spell_moment(result.next_slot, zone, result.start)}")
    if result.earliest_start:
        ways.append(f"earliest {spell_moment(result.earliest_start, zone, result.start)}")
    if result.longest_fit_s:
        asked = spell_moment(result.start, zone, result.start)
        when = "now" if result.start - now < _ABOUT_NOW else f"at {asked}"
        ways.append(f"{spell_length(result.longest_fit_s)} fits {when}")
    return ways
