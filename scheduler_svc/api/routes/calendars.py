"""Calendars."""

from scheduler_svc.api.endpoint import Call, Document, Routes
from scheduler_svc.scheduling.accounts import calendar

ICALENDAR = "text/calendar"

routes = Routes()


@routes.add("GET /v1/schedulings/{id}/calendar.ics", media_types=(ICALENDAR,))
async def get_calendar(call: Call[None]) -> Document:
    """A scheduling as iCalendar, with an event for each occurrence. A hold is tentative."""
    content = await calendar.calendar_of(call.peer.ledger, call.peer.schedulings, call.caller, call.id)
    return Document(content, ICALENDAR, f"{call.id}.ics")


@routes.add("GET /v1/calendar.ics", media_types=(ICALENDAR,))
async def get_calendar_feed(call: Call[None]) -> Document:
    """The project's schedulings that were ever confirmed, from 30 days ago on, as an iCalendar feed."""
    content = await calendar.feed(call.peer.ledger, call.peer.schedulings, call.caller)
    return Document(content, ICALENDAR, "calendar.ics")
