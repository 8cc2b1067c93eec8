"""Calendars."""

from scheduler_svc.access import tokens
from scheduler_svc.api.endpoint import Call, Document, Routes
from scheduler_svc.model.caller import Role
from scheduler_svc.model.codec import Message
from scheduler_svc.reports import calendar

ICALENDAR = "text/calendar"

routes = Routes()


@routes.add("GET /v1/schedulings/{id}/calendar.ics", media_types=(ICALENDAR,), token_in_url=True)
async def get_calendar(call: Call[None]) -> Document:
    """A scheduling as iCalendar, with an event for each occurrence. A hold is tentative."""
    content = await calendar.calendar_of(
        call.peer.ledger, call.peer.pool, call.peer.schedulings, call.caller, call.id
    )
    return Document(content, ICALENDAR, f"{call.id}.ics")


@routes.add("GET /v1/calendar.ics", media_types=(ICALENDAR,), token_in_url=True)
async def get_calendar_feed(call: Call[None]) -> Document:
    """The project's schedulings that were ever confirmed, from 30 days ago on, as an iCalendar feed."""
    content = await calendar.feed(call.peer.ledger, call.peer.pool, call.peer.schedulings, call.caller)
    return Document(content, ICALENDAR, "calendar.ics")


class CalendarLink(Message, frozen=True):
    """The path of a feed, to be put after the peer's address."""

    path: str


@routes.add("POST /v1/calendar/links", reply=CalendarLink)
async def create_calendar_link(call: Call[None]) -> CalendarLink:
    """A link for calendar clients. Its token reads the project's calendars and nothing else."""
    if not call.peer.authenticator.required:
        return CalendarLink("/v1/calendar.ics")
    secret = await tokens.create(call.peer.ledger, call.caller.project, Role.USER, calendar=True)
    return CalendarLink(f"/v1/calendar.ics?token={secret}")
