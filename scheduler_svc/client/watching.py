"""Following events by long poll, and waiting for a start. Both outlast a restart of the service."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx
from msgspec import structs

from scheduler_svc.client.connection import Connection, read_reply
from scheduler_svc.client.errors import TimedOut
from scheduler_svc.model import limits
from scheduler_svc.model.backend import Enforcement
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.errors import NotFound, Refused, Unavailable
from scheduler_svc.model.events import Event, News
from scheduler_svc.model.page import Page
from scheduler_svc.model.scheduling import Phase, SchedulingView, State
from scheduler_svc.model.time import spell_length

NOW = "now"

_POLL_S = 25  # below the idle limit of common proxies
_REPLY_S = 5
_PAUSE_S = 1
_RUNNER_S = 300  # a runner may never come, as when its environment was deleted
_MAY_START = (State.HELD, State.CONFIRMING, State.CONFIRMED)


def position(connection: Connection) -> str:
    return connection.call("GET", "/v1/events", Page[Event], query={"cursor": NOW}).next or ""


def events(
    connection: Connection,
    cursor: str | None,
    follow: bool,
    notices: bool = False,
    scheduling_id: str | None = None,
) -> Iterator[News]:
    while (page := _page(connection, cursor, notices=notices, of=scheduling_id)).next:
        yield from page.items
        cursor = page.next
    while follow:
        try:
            page = _page(connection, cursor, wait_s=_POLL_S, notices=notices, of=scheduling_id)
        except Unavailable:
            connection.sleep(_PAUSE_S)
        else:
            yield from page.items
            cursor = page.next or cursor


def wait(
    connection: Connection,
    path: str,
    timeout_s: float | None,
    occurrence: int | None,
    on_change: Callable[[SchedulingView], None] | None,
    part: Callable[[SchedulingView], list[BookingView]] | None = None,
) -> SchedulingView:
    """Events only wake the loop, which then reads the scheduling, so a missed event does no harm."""
    deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
    cursor, told = position(connection), None
    runners_by = math.inf
    response = connection.send("GET", path)
    while True:
        now = _time_of(response)
        awaited = _awaited(read_reply(response, SchedulingView), occurrence, now)
        unready = False
        if part and awaited.state is State.CONFIRMED:
            awaited = _cut_down(awaited, part(awaited), now)
            unready = any(each.enforcement is Enforcement.PENDING for each in awaited.bookings)
        if awaited.state is State.CONFIRMED and awaited.phase is Phase.ACTIVE and not unready:
            runners_by = min(runners_by, deadline, time.monotonic() + _RUNNER_S)
            if not _lacks_runner(awaited, now) or (left_s := runners_by - time.monotonic()) <= 0:
                return awaited
            connection.sleep(min(_PAUSE_S, left_s))  # no event announces a runner, so poll
            with suppress(Unavailable):
                response = connection.send("GET", path, once_within_s=_REPLY_S)
            continue
        runners_by = math.inf
        enforcement = {(b.enforcement, b.enforcement_detail) for b in awaited.bookings if b.enforcement}
        progress = (awaited.state, awaited.start, enforcement, unready and awaited.phase)
        if on_change and progress != told:
            told = progress
            on_change(awaited)
        if (left_s := deadline - time.monotonic()) <= 0:
            raise TimedOut(
                f"{awaited.scheduling_id} has not started within {spell_length(timeout_s or 0)}",
                scheduling_id=awaited.scheduling_id,
            )
        due_s = (awaited.start - now).total_seconds() if awaited.state is State.CONFIRMED else math.inf
        within_s = min(left_s, max(due_s, _PAUSE_S if unready else 0.2), _POLL_S)
        try:
            cursor = _wait_for_event(
                connection, cursor, awaited.scheduling_id, within_s, notices=bool(enforcement)
            )
            response = connection.send("GET", path, once_within_s=_REPLY_S)
        except Unavailable:
            connection.sleep(max(0, min(_PAUSE_S, deadline - time.monotonic())))


def _page(
    connection: Connection,
    cursor: str | None,
    wait_s: float | None = None,
    *,
    notices: bool = False,
    of: str | None = None,
) -> Page[Event] | Page[News]:
    query = {
        "cursor": cursor,
        "limit": limits.PAGE,
        "scheduling_id": of,
        "wait_s": wait_s and round(wait_s, 3),
        "notices": notices or None,
    }
    response = connection.send("GET", "/v1/events", query=query, once_within_s=wait_s and wait_s + _REPLY_S)
    return read_reply(response, Page[News]) if notices else read_reply(response, Page[Event])


def _wait_for_event(
    connection: Connection, cursor: str, scheduling_id: str, within_s: float, *, notices: bool
) -> str:
    """Wait for the scheduling's next event or the timeout, and return the cursor to go on from.

    After the service was restored from a backup, the cursor starts afresh.
    """
    deadline = time.monotonic() + within_s
    while (left_s := deadline - time.monotonic()) > 0:
        try:
            page = _page(connection, cursor, wait_s=left_s, notices=notices)
        except Refused as refusal:
            if refusal.code != "cursor_ahead":
                raise
            return position(connection)
        cursor = page.next or cursor
        if not page.items or any(event.scheduling_id == scheduling_id for event in page.items):
            break
    return cursor


def _cut_down(scheduling: SchedulingView, part: list[BookingView], now: datetime) -> SchedulingView:
    start = min(each.start for each in part)
    begun = scheduling.phase is Phase.ACTIVE and start <= max(now, scheduling.start)
    return structs.replace(
        scheduling, bookings=part, start=start, phase=Phase.ACTIVE if begun else Phase.UPCOMING
    )


def _lacks_runner(started: SchedulingView, now: datetime) -> bool:
    now = max(now, started.start)  # a `Date` header may lag
    return any(
        "runner" not in booking.access and f"{name}.runner" not in booking.access
        for booking in started.bookings
        if booking.start <= now and (booking.end is None or now < booking.end)
        for name in booking.environments
    )


def _awaited(scheduling: SchedulingView, number: int | None, now: datetime) -> SchedulingView:
    """The scheduling, or one occurrence of it. Raises if that will never start."""
    name = scheduling.scheduling_id
    if number is not None or (scheduling.occurrences and scheduling.state in _MAY_START):
        scheduling = _occurrence(scheduling, number, now)
        name = f"Occurrence {scheduling.occurrences[0].occurrence} of {name}"
    booked_again = scheduling.state is State.PREEMPTED and scheduling.when_possible
    if scheduling.state not in _MAY_START and not booked_again:
        detail = f"{name} is {scheduling.state}, so there is no start to wait for"
        raise Refused(detail, code="ended", state=scheduling.state)
    return scheduling


def movable_start(scheduling: SchedulingView) -> datetime:
    """The start that a move changes. Of a flexible scheduling that runs, it is that of the next step."""
    now = datetime.now(UTC)
    steps = (each for each in scheduling.bookings if each.step in scheduling.after)
    return min((each.start for each in steps if each.start > now), default=scheduling.start)


def narrowed(scheduling: SchedulingView, number: int | None) -> SchedulingView:
    """A series cut down to this occurrence, if one is named."""
    if number is None or not scheduling.occurrences:
        return scheduling
    return _occurrence(scheduling, number, datetime.now(UTC))


def _occurrence(series: SchedulingView, number: int | None, now: datetime) -> SchedulingView:
    if number is None:
        in_order = sorted(series.occurrences, key=lambda each: each.start)
        found = [each for each in in_order if each.state in _MAY_START] or in_order[-1:]
    else:
        found = [each for each in series.occurrences if each.occurrence == number]
    if not found:
        detail = f"The scheduling {series.scheduling_id} has no occurrence {number}"
        raise NotFound(detail, code="no_occurrence")
    first = found[0]
    return structs.replace(
        series,
        state=first.state,
        phase=Phase.ACTIVE if first.start <= now else Phase.UPCOMING,
        start=first.start,
        end=first.end,
        occurrences=[first],
        bookings=[each for each in series.bookings if each.occurrence == first.occurrence],
    )


def _time_of(response: httpx.Response) -> datetime:
    with suppress(ValueError):
        return parsedate_to_datetime(response.headers.get("Date", "")).replace(tzinfo=UTC)
    return datetime.now(UTC)
