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
_TOO_FEW = re.compile(r"([\w-]+/[\w-]+): needs \d+ (nodes|copies)\b.*?, (?:none is|1 is|\d+ are) free")
_ONE = {"nodes": "1 node fits", "copies": "1 copy fits"}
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
    when = _asked_start(result, zone, now or datetime.now(UTC))
    too_few = _too_few(result)
    ways = _ways_for_several(result, zone, when, too_few[0][2]) if too_few else _ways_out(result, zone, when)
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
    too_few = {match[1]: match[0] for match in _too_few(result)}
    sentences = _shortages([each for each in result.conflicts if each.resource not in too_few], result, zone)
    if too_few:
        counts = [text + _passing_causes(result, resource) for resource, text in too_few.items()]
        return " ".join([*sentences, "; ".join(counts + ways) + "."])
    sentences = sentences or [reword(warning, zone).rstrip(".") + "." for warning in result.warnings]
    if ways_out := "; ".join(ways):
        sentences.append(f"{ways_out[0].upper()}{ways_out[1:]}.")
    return " ".join(sentences) or f"It is {result.status}."


def is_explained(warning: str, result: CheckResult) -> bool:
    """The service repeats each shortage as a warning, in UTC."""
    short = tuple(f"{conflict.resource} is short" for conflict in result.conflicts)
    return warning.startswith(short) or bool(result.conflicts and _TOO_FEW.fullmatch(warning))


def _too_few(result: CheckResult) -> list[re.Match[str]]:
    """The warnings that too few nodes or copies are free. `shortfalls` does not say which of the two."""
    return [match for warning in result.warnings for match in _TOO_FEW.finditer(warning)]


def _passing_causes(result: CheckResult, resource: str) -> str:
    causes = {each.cause for each in result.conflicts if each.resource == resource}
    told = {Cause.HOLD: "on hold", Cause.MAINTENANCE: "in maintenance"}
    words = " or ".join(text for cause, text in told.items() if cause in causes)
    return words and f" (some are {words})"


def _shortages(conflicts: list[Conflict], result: CheckResult, zone: tzinfo | None) -> list[str]:
    """Where many instances of a resource are short, only the one that comes closest to fitting is named."""
    sentences = []
    for resource in dict.fromkeys(each.resource for each in conflicts):
        own = [each for each in conflicts if each.resource == resource]
        in_order = sorted(own, key=lambda each: (each.start, each.dimension != "gpu"))
        firsts = {each.instance: each for each in reversed(in_order)}
        if len(firsts) > _CONFLICTS_TOLD:
            closest = max(firsts.values(), key=lambda each: (each.start, each.free))
            sentences.append(f"{_shortage(closest, result, zone)[:-1]}, and no other instance fits.")
        else:
            sentences += [_shortage(each, result, zone) for each in own]
    untold = len(sentences[_CONFLICTS_TOLD:])
    return sentences[:_CONFLICTS_TOLD] + [f"And {untold} more."] * bool(untold)


def _shortage(conflict: Conflict, result: CheckResult, zone: tzinfo | None) -> str:
    instances = {other.instance for other in result.conflicts if other.resource == conflict.resource}
    place = conflict.resource + (f" ({conflict.instance})" if len(instances) > 1 else "")
    amount = spell_number(conflict.dimension, round(conflict.needed - conflict.free, 3))
    start = spell_moment(conflict.start, zone, result.start)
    end = f"to {spell_moment(conflict.end, zone, conflict.start)}" if conflict.end else "on"
    return f"{place} is short of {amount} from {start} {end}{_CAUSES[conflict.cause]}."


def _asked_start(result: CheckResult, zone: tzinfo | None, now: datetime) -> str:
    return (
        "now" if result.start - now < _ABOUT_NOW else f"at {spell_moment(result.start, zone, result.start)}"
    )


def _ways_for_several(result: CheckResult, zone: tzinfo | None, when: str, unit: str) -> list[str]:
    ways = []
    if earliest := result.earliest_start:
        time, dated = spell_moment(earliest, zone, result.start), spell_moment(earliest, zone)
        ways.append(
            f"earliest {earliest.astimezone(zone):%A} {time}" if time == dated else f"earliest {time}"
        )
    if count := result.largest_fit:
        ways.append(f"{_ONE[unit] if count == 1 else f'{count} {unit} fit'} {when}")
    if result.longest_fit_s:
        ways.append(f"all fit for {spell_length(result.longest_fit_s)}")
    return ways


def _ways_out(result: CheckResult, zone: tzinfo | None, when: str) -> list[str]:
    ways = []
    if result.next_slot:
        ways.append(f"next slot {spell_moment(result.next_slot, zone, result.start)}")
    if result.earliest_start:
        ways.append(f"earliest {spell_moment(result.earliest_start, zone, result.start)}")
    if result.longest_fit_s:
        ways.append(f"{spell_length(result.longest_fit_s)} fits {when}")
    return ways
