"""Checking in. `steps.advance` reminds and releases the schedulings that nobody checks in to.

Check-ins and releases are both entries of the coordinator's log, so whichever comes first stands. Owners only
report how long they allow for a check-in, and whether their back ends have seen work.

Nobody loses a booking to an outage. A reminder leaves at least half of `checkin_within_s`, and a release that
is more than a minute overdue is preceded by another reminder. On a back end, the release waits until the
owner has seen that the cluster holds the booking and that nothing runs in it. The cluster is read every five
seconds, so a shorter job may be missed.
"""

from msgspec import structs

from scheduler_svc.ledger.records.attendance import Attendance
from scheduler_svc.ledger.records.milestones import spans
from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.model.errors import NotFound, Refused
from scheduler_svc.model.protocol import Report
from scheduler_svc.model.time import spell_length, spell_time

OPENS_BEFORE_S = 900


def opens_at(record: Scheduling, occurrence: int) -> int:
    return spans(record.standing())[occurrence][0] - OPENS_BEFORE_S


def checked_in(record: Scheduling, occurrence: int | None, now: int) -> Scheduling:
    """The record after its user checks in, by default to the first occurrence that is not over."""
    if record.is_hold:
        raise Refused("The scheduling is only held. Confirm it first", code="not_confirmed")
    if occurrence is not None and occurrence not in spans(record.generation.bookings):
        raise NotFound(f"The scheduling {record.id} has no occurrence {occurrence}", code="no_occurrence")
    coming = {number: start for number, (start, end) in spans(record.standing()).items() if now < end}
    number = min(coming, key=coming.__getitem__, default=0) if occurrence is None else occurrence
    if number not in coming:
        cut = record.cuts.get(number, record.ended)
        why = f". {cut.reason}" if cut and cut.reason else ""
        raise Refused(f"It is too late to check in: it is {cut.state if cut else 'over'}{why}", code="ended")
    if not (attendance := record.attendance) or number in attendance.checked_in:
        return record
    if now < (opens := opens_at(record, number)):
        detail = f"Check-in opens at {spell_time(opens)}, {spell_length(OPENS_BEFORE_S)} before the start"
        raise Refused(detail, code="too_early")
    return _with(record, checked_in=attendance.checked_in | {number: now})


def with_terms(record: Scheduling, reports: dict[str, Report | None]) -> Scheduling:
    """Record the owners' check-in times. This happens at the confirmation, whose reply states them."""
    within_s = {
        f"{owner}/{resource_id}": seconds
        for owner, report in reports.items()
        for resource_id, seconds in (report.checkin_within_s.items() if report else ())
    }
    return structs.replace(record, attendance=Attendance(within_s=within_s)) if within_s else record


def put_off(record: Scheduling, changed: Generation, now: int) -> set[int]:
    """The occurrences that a change moves so far ahead that their check-in is no longer open."""
    if not record.attendance:
        return set()
    old, new = spans(record.generation.bookings), spans(changed.bookings)
    return {n for n in old.keys() & new.keys() if new[n][0] > max(old[n][0], now + OPENS_BEFORE_S)}


def after_change(record: Scheduling, changed: Generation, now: int) -> Scheduling:
    """Drop the check-ins of the occurrences that a change puts off."""
    if not record.attendance:
        return record
    void = put_off(record, changed, now)
    return _with(
        record, checked_in={n: at for n, at in record.attendance.checked_in.items() if n not in void}
    )


def as_reported(record: Scheduling, owner: str, report: Report, now: int) -> Scheduling:
    """Apply an owner's report. Work that its back end has seen counts as a check-in.

    After the confirmation, an owner may lengthen or lift the time allowed, but not shorten it.
    """
    attendance, generation = record.attendance, record.generation
    if not attendance or report.generation != generation.number:
        return record
    within_s = dict(attendance.within_s)
    if report.serial >= generation.serials.get(owner, 0):
        for resource_id in report.seats:
            had = within_s.pop(name := f"{owner}/{resource_id}", 0)
            if had and (has := report.checkin_within_s.get(resource_id)):
                within_s[name] = max(had, has)
    worked = {number for each in report.bindings if each.worked for number in each.numbers}
    seen = {b.occurrence: now for b in generation.bookings if b.number in worked and b.owner == owner}
    return _with(record, within_s=within_s, checked_in=seen | attendance.checked_in)


def reminded(record: Scheduling, occurrence: int, now: int) -> Scheduling:
    assert record.attendance
    return _with(record, reminded=record.attendance.reminded | {occurrence: now})


def _with(record: Scheduling, **changes: object) -> Scheduling:
    assert record.attendance
    return structs.replace(record, attendance=structs.replace(record.attendance, **changes))
