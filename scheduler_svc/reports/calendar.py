"""Schedulings as iCalendar (RFC 5545), with an event for each occurrence."""

import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import groupby
from operator import attrgetter

from icalendar import Calendar, Event, vDuration, vText
from msgspec import structs

from scheduler_svc.coordinator.schedulings import Schedulings
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.quantities import spell_amount
from scheduler_svc.model.scheduling import SchedulingFilter
from scheduler_svc.model.time import FOREVER, spell_span, spell_time, to_time
from scheduler_svc.planning.plan import PlannedBooking
from scheduler_svc.pool import Pool

KEPT_S = 30 * 86_400  # how long a scheduling stays in the feed after its end
OPEN_END_S = 365 * 86_400  # an event with no end would be shown as an instant
REFRESH = timedelta(minutes=15)
MOST_LISTED = 20

# Controls that iCalendar forbids, and separators at which some readers would start a new property.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029]")


async def calendar_of(
    ledger: Ledger, pool: Pool, schedulings: Schedulings, caller: Caller, scheduling_id: str
) -> bytes:
    record = await schedulings.record(caller, scheduling_id)
    return await pool.run(_units([record]), _write, ledger.peer_id, _title(record), [record])


async def feed(ledger: Ledger, pool: Pool, schedulings: Schedulings, caller: Caller) -> bytes:
    """The caller's schedulings that were ever confirmed, except those that ended over 30 days ago."""
    wanted = SchedulingFilter(since=to_time(ledger.now() - KEPT_S), limit=limits.PAGE)
    records: list[Scheduling] = []
    while True:
        page = wanted.page((await schedulings.matching(caller, wanted)).items(), lambda record: record)
        records += [record for record in page.items if record.confirmed_at is not None]
        if page.next is None:
            name = f"Bookings at {ledger.peer_id}"
            return await pool.run(_units(records), _write, ledger.peer_id, name, records)
        wanted = structs.replace(wanted, cursor=page.next)


def _units(records: Iterable[Scheduling]) -> int:
    return sum(len(record.generation.bookings) for record in records)


def _write(peer_id: str, name: str, records: Iterable[Scheduling]) -> bytes:
    calendar = Calendar()
    calendar.add("version", "2.0")
    calendar.add("prodid", "-//scheduler-svc//Bookings//EN")
    # RFC 7986 names these two, but many clients know only the X- spellings.
    calendar.add("name", _Text.of(name))
    calendar.add("x-wr-calname", _Text.of(name))
    calendar.add("refresh-interval", vDuration(REFRESH), parameters={"VALUE": "DURATION"})
    calendar.add("x-published-ttl", vDuration(REFRESH))
    occurrence = attrgetter("occurrence")
    for record in records:
        for _, bookings in groupby(sorted(record.generation.bookings, key=occurrence), occurrence):
            calendar.add_component(_event(peer_id, record, list(bookings)))
    return bytes(calendar.to_ical())


def _event(peer_id: str, record: Scheduling, bookings: list[PlannedBooking]) -> Event:
    occurrence, confirmed = bookings[0].occurrence, record.confirmed_at is not None
    start, end = min(each.start for each in bookings), max(each.end for each in bookings)
    status, title, notes = "CONFIRMED" if confirmed else "TENTATIVE", _title(record), []
    cut = record.cuts.get(occurrence, record.ended)
    if cut and (cut.at < end or not confirmed):
        notes.append(f"{cut.state.capitalize()} at {spell_time(cut.at)}.")
        if confirmed and start < cut.at:
            end = cut.at
        else:
            status = "CANCELLED"
    if end >= FOREVER:
        title, end = f"{title} (open-ended)", start + OPEN_END_S
    notes += [f"Scheduling {record.id} of project {record.project}, booked as:"]
    notes += _abridged([_spell(booking) for booking in bookings])
    places = sorted({f"{booking.resource} ({booking.instance})" for booking in bookings})

    event = Event()
    event.add("uid", f"{record.id}-{occurrence}@{peer_id}")
    # Confirming is the one change that leaves the revision as it is.
    event.add("sequence", record.revision + confirmed)
    event.add("dtstamp", to_time(record.updated_at))
    event.add("dtstart", to_time(start))
    event.add("dtend", to_time(end))
    event.add("status", status)
    event.add("summary", _Text.of(title))
    event.add("location", _Text.of(", ".join(_abridged(places))))
    event.add("description", _Text.of("\n".join(notes)))
    event.add("transp", "TRANSPARENT")  # so that the reader is not shown as busy
    return event


def _title(record: Scheduling) -> str:
    attempt = record.generation
    return attempt.name or ", ".join(_abridged(sorted({booking.resource for booking in attempt.bookings})))


def _spell(booking: PlannedBooking) -> str:
    amounts = ", ".join(spell_amount(dimension, amount) for dimension, amount in booking.demand.items())
    return f"{amounts} on {booking.resource} ({booking.instance}) {spell_span(booking.start, booking.end)}"


def _abridged(items: Sequence[str]) -> list[str]:
    more = len(items) - MOST_LISTED
    return [*items[:MOST_LISTED], f"and {more} more"] if more > 0 else list(items)


class _Text(vText):
    """Text that reads back as it was given. `vText` would take the \\N of C:\\New for a line break."""

    @classmethod
    def of(cls, text: str) -> "_Text":
        return cls(_UNPRINTABLE.sub(" ", text))

    def to_ical(self) -> bytes:
        return rb"\\".join(vText(part).to_ical() for part in self.split("\\"))
