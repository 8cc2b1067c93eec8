"""Times, lengths and refusals in words. A `zone` of None is the machine's own."""

from datetime import UTC, datetime, timedelta, tzinfo

from scheduler_svc.model.check import Cause, CheckResult, Conflict
from scheduler_svc.model.quantities import spell_number

_CONFLICTS_TOLD = 4
_ABOUT_NOW = timedelta(minutes=5)
_CAUSES = {Cause.BOOKING: "", Cause.HOLD: " (on hold)", Cause.MAINTENANCE: " (maintenance)"}


def spell_length(seconds: float) -> str:
    parts, rest = [], round(seconds)
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count:
            parts.append(f"{count} {unit}")
    return " ".join(parts) or "0 s"


def spell_moment(moment: datetime, zone: tzinfo | None = None, beside: datetime | None = None) -> str:
    """Exact, so that it can be typed back. The date is left out when it is that of `beside`."""
    local = moment.astimezone(zone)
    clock = f"{local:%H:%M:%S}" if local.second else f"{local:%H:%M}"
    if local.replace(fold=0).timestamp() != local.replace(fold=1).timestamp():
        clock += f"{local:%z}"
    same_day = beside and beside.astimezone(zone).date() == local.date()
    return clock if same_day else f"{local:%Y-%m-%d} {clock}"


def explain(result: CheckResult, zone: tzinfo | None = None, now: datetime | None = None) -> str:
    """What is short and when it would fit. Times on the day of the asked start have no date."""
    if not result.conflicts:
        return " ".join(warning.rstrip(".") + "." for warning in result.warnings) or f"It is {result.status}."
    sentences = [_shortage(conflict, result, zone) for conflict in result.conflicts[:_CONFLICTS_TOLD]]
    if untold := len(result.conflicts[_CONFLICTS_TOLD:]):
        sentences.append(f"And {untold} more.")
    ways_out = _ways_out(result, zone, now or datetime.now(UTC))
    return " ".join([*sentences, f"{ways_out[0].upper()}{ways_out[1:]}."])


def _shortage(conflict: Conflict, result: CheckResult, zone: tzinfo | None) -> str:
    instances = {other.instance for other in result.conflicts if other.resource == conflict.resource}
    place = conflict.resource + (f" ({conflict.instance})" if len(instances) > 1 else "")
    amount = spell_number(conflict.dimension, round(conflict.needed - conflict.free, 3))
    start = spell_moment(conflict.start, zone, result.start)
    end = f"to {spell_moment(conflict.end, zone, conflict.start)}" if conflict.end else "on"
    return f"{place} is short of {amount} from {start} {end}{_CAUSES[conflict.cause]}."


def _ways_out(result: CheckResult, zone: tzinfo | None, now: datetime) -> str:
    ways = []
    if result.next_slot:
        ways.append(f"next slot {spell_moment(result.next_slot, zone, result.start)}")
    if result.earliest_start:
        ways.append(f"earliest {spell_moment(result.earliest_start, zone, result.start)}")
    if result.longest_fit_s:
        asked = spell_moment(result.start, zone, result.start)
        when = "now" if result.start - now < _ABOUT_NOW else f"at {asked}"
        ways.append(f"{spell_length(result.longest_fit_s)} fits {when}")
    return "; ".join(ways) or "no later start fits as the bookings stand"
