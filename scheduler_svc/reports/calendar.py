"""Schedulings as iCalendar (RFC 5545), with an event for each occurrence."""

import re
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from icalendar import vText
from icalendar.parser import Contentline
from msgspec import Struct, structs

from scheduler_svc.coordinator.schedulings import Schedulings
from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.protocol import Cut
from scheduler_svc.model.quantities import spell_amount
from scheduler_svc.model.ranges import compress
from scheduler_svc.model.scheduling import SchedulingFilter, State
from scheduler_svc.model.time import FOREVER, spell_span, spell_time, to_time
from scheduler_svc.model.versions import etag_of
from scheduler_svc.planning.plan import PlannedBooking
from scheduler_svc.pool import Pool

KEPT_S = 30 * 86_400  # how long a scheduling stays in the feed after its end
OPEN_END_S = 365 * 86_400  # an event with no end would be shown as an instant
REFRESH = "PT15M"
MOST_LISTED = 20

# A calendar must have a component, and this one shows nothing.
_UTC = (
    "BEGIN:VTIMEZONE",
    "TZID:UTC",
    "BEGIN:STANDARD",
    "DTSTART:19700101T000000",
    "TZOFFSETFROM:+0000",
    "TZOFFSETTO:+0000",
    "END:STANDARD",
    "END:VTIMEZONE",
)

# Controls that iCalendar forbids, and separators at which some readers would start a new property.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029]")


class Calendar(Struct, frozen=True):
    """What a calendar shows. Its ETag is cheap to compute, so an unchanged calendar is never rendered."""

    peer_id: str
    name: str
    records: list[Scheduling]

    @property
    def etag(self) -> str:
        versions = [(r.id, r.revision, r.state, r.confirmed_at, r.updated_at) for r in self.records]
        return etag_of(self.peer_id, self.name, versions)

    async def render(self, pool: Pool, project: str) -> bytes:
        return await pool.run(
            sum(len(record.generation.bookings) for record in self.records), _render, self, project=project
        )


async def calendar_of(
    ledger: Ledger, schedulings: Schedulings, caller: Caller, scheduling_id: str
) -> Calendar:
    record = await schedulings.record(caller, scheduling_id)
    return Calendar(ledger.peer_id, _title(record), [record])


async def feed(ledger: Ledger, schedulings: Schedulings, caller: Caller) -> Calendar:
    """The caller's schedulings that were ever confirmed, except those that ended over 30 days ago."""
    wanted = SchedulingFilter(since=to_time(ledger.now() - KEPT_S), limit=limits.PAGE)
    records: list[Scheduling] = []
    while True:
        page = await schedulings.matching(caller, wanted)
        records += [record for record in page.items if record.confirmed_at is not None]
        if page.next is None:
            return Calendar(ledger.peer_id, f"Bookings at {ledger.peer_id}", records)
        wanted = structs.replace(wanted, cursor=page.next)


def _render(calendar: Calendar) -> bytes:
    """Render it line by line, since building icalendar's components takes a millisecond for each event."""
    events, occurrence = [], attrgetter("occurrence")
    for record in calendar.records:
        for _, bookings in groupby(sorted(record.generation.bookings, key=occurrence), occurrence):
            events += _event(calendar.peer_id, record, list(bookings))
    lines = [
        "BEGIN:VCALENDAR",
        "VERSION:2.0",
        "PRODID:-//scheduler-svc//Bookings//EN",
        # RFC 7986 names these two, but many clients know only the X- spellings.
        f"NAME:{_text(calendar.name)}",
        f"REFRESH-INTERVAL;VALUE=DURATION:{REFRESH}",
        f"X-PUBLISHED-TTL:{REFRESH}",
        f"X-WR-CALNAME:{_text(calendar.name)}",
        *(events or _UTC),
        "END:VCALENDAR",
    ]
    return b"".join(Contentline(line).to_ical() + b"\r\n" for line in lines)  # type: ignore[no-untyped-call]


def _event(peer_id: str, record: Scheduling, bookings: list[PlannedBooking]) -> list[str]:
    occurrence, confirmed = bookings[0].occurrence, record.confirmed_at is not None
    start, end = min(each.start for each in bookings), max(each.end for each in bookings)
    status, title, notes = "CONFIRMED" if confirmed else "TENTATIVE", _title(record), []
    cut = record.cuts.get(occurrence, record.ended)
    if (preempted_at := record.preempted_at(occurrence)) < FOREVER:
        cut = Cut(at=preempted_at, state=State.PREEMPTED)
    if cut and (cut.at < end or not confirmed):
        notes.append(f"{cut.state.capitalize()} at {spell_time(cut.at)}.")
        if confirmed and start < cut.at:
            end = cut.at
        else:
            status = "CANCELLED"
    if end >= FOREVER:
        title, end = f"{title} (open-ended)", start + OPEN_END_S
    whose = f"{record.user} in project" if record.user else "project"
    notes += [f"Scheduling {record.id} of {whose} {record.project}, booked as:"]
    alike = grouped(
        bookings, lambda each: (each.step, each.resource, each.start, each.end, *each.demand.items())
    )
    notes += _abridged([_spell(each) for each in alike.values()])
    places = sorted(map(_place, grouped(bookings, attrgetter("resource")).values()))

    description = "\n".join(notes)
    return [
        "BEGIN:VEVENT",
        f"SUMMARY:{_text(title)}",
        f"DTSTART:{_stamp(start)}",
        f"DTEND:{_stamp(end)}",
        f"DTSTAMP:{_stamp(record.updated_at)}",
        f"UID:{record.id}-{occurrence}@{peer_id}",
        # Confirming is the one change that leaves the revision as it is.
        f"SEQUENCE:{record.revision + confirmed}",
        f"DESCRIPTION:{_text(description)}",
        f"LOCATION:{_text(', '.join(_abridged(places)))}",
        f"STATUS:{status}",
        "TRANSP:TRANSPARENT",  # so that the reader is not shown as busy
        "END:VEVENT",
    ]


def _title(record: Scheduling) -> str:
    return record.name or ", ".join(
        _abridged(sorted({booking.resource for booking in record.generation.bookings}))
    )


def _place(bookings: list[PlannedBooking]) -> str:
    return f"{bookings[0].resource} ({compress(each.instance for each in bookings)})"


def _spell(alike: list[PlannedBooking]) -> str:
    booking, on = alike[0], "on each of" if len(alike) > 1 else "on"
    amounts = ", ".join(spell_amount(dimension, amount) for dimension, amount in booking.demand.items())
    return f"{amounts} {on} {_place(alike)} {spell_span(booking.start, booking.end)}"


def _abridged(items: Sequence[str]) -> list[str]:
    more = len(items) - MOST_LISTED
    return [*items[:MOST_LISTED], f"and {more} more"] if more > 0 else list(items)


def _stamp(seconds: int) -> str:
    return f"{to_time(seconds):%Y%m%dT%H%M%SZ}"


def _text(text: str) -> str:
    """Text that reads back as it was given. `vText` would take the \\N of C:\\New for a line break."""
    parts = _UNPRINTABLE.sub(" ", text).split("\\")
    return r"\\".join(vText(part).to_ical().decode() for part in parts)
