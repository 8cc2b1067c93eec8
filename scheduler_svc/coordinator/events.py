"""Events on their way out: published on the bus, kept in the history, and read from a cursor."""

import asyncio
from itertools import islice

from msgspec import structs

from scheduler_svc.background import Background
from scheduler_svc.bus.interface import HEADER_BYTES, Bus, Unreachable
from scheduler_svc.federation.link import PREFIX
from scheduler_svc.ledger import history
from scheduler_svc.ledger.events import UNCONFIRMED, event_id, last_event
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Invalid, Refused
from scheduler_svc.model.events import CloudNews, EventQuery, News
from scheduler_svc.model.page import Page
from scheduler_svc.store.interface import Search

AT_ONCE = 2_000
CONTENT_TYPE = "application/cloudevents+json"


class Events:
    def __init__(self, ledger: Ledger, bus: Bus, lease: Lease, background: Background) -> None:
        self._ledger = ledger
        self._bus = bus
        self._lease = lease
        self._background = background
        self._published = ""  # the id of the last event that the bus has taken
        self._denied = False  # whether NATS' permissions have denied the event after that one
        self._closing = False
        ledger.listen(self._on_commit, "events")

    async def read(self, caller: Caller, query: EventQuery) -> Page[News]:
        """The caller's events after a cursor. `next` is null only on an empty page: reuse the cursor.

        A search for one scheduling's events may also give an empty page with a cursor from which to go on.
        """
        ledger, loop = self._ledger, asyncio.get_running_loop()
        async with ledger.searching() as state:
            cursor = _position(query.cursor, last_event(state))
        give_up_at = loop.time() + query.wait_s
        while True:
            last = last_event(ledger.state)
            if (page := await self._between(caller, cursor, last, query)).next:
                return page
            if self._closing or loop.time() >= give_up_at:
                return Page([], event_id(last) if query.cursor == "now" else None)
            cursor = max(cursor, last)
            if last == last_event(ledger.state):
                await ledger.changed(within_s=min(1, give_up_at - loop.time()))

    def stop_waiting(self) -> None:
        self._closing = True

    async def deliver(self) -> None:
        """An event leaves the ledger only once the bus has taken it, so a crash repeats it and loses none."""
        await asyncio.wait([self._background.wake("publish events", self._publish)])
        table = self._ledger.state.events
        while done := dict(islice(((k, each) for k, each in table.items() if k <= self._published), AT_ONCE)):
            kept = [
                history.archived(table, key, each, (time, time + 1), each.event.project or "", state)
                for key, each in done.items()
                for time in [int(each.event.time.timestamp())]
                for state in [UNCONFIRMED if each.unconfirmed else ""]
            ]
            await history.retire(self._ledger, table, done, kept)
            table = self._ledger.state.events

    def _on_commit(self, commit: Commit) -> None:
        if self._lease.held and any(change.table == "events" and change.new for change in commit.changes):
            self._background.wake("publish events", self._publish)

    async def _publish(self) -> None:
        ledger = self._ledger
        unpublished = sorted(key for key in ledger.state.events if key > self._published)
        if not unpublished or not self._lease.held or not self._bus.connected:
            return
        subjects = {}
        # Only the denied event is tried again, or those after it would be repeated every second.
        for key in unpublished[:1] if self._denied else unpublished:
            event = ledger.state.events[key].published()
            envelope = CloudNews(
                id=f"{ledger.epoch}-{event.id}",
                source=f"/scheduler/{ledger.peer_id}",
                type=f"{PREFIX}.scheduling.{event.type}",
                subject=event.scheduling_id or event.quota or "budget",  # it may not be empty
                time=event.time,
                data=event,
            )
            if len(data := encode(envelope)) > self._bus.max_payload - HEADER_BYTES:
                # Too large for NATS. The bookings can still be read over HTTP.
                data = encode(structs.replace(envelope, data=structs.replace(event, bookings=[])))
            family = "notices" if event.is_notice else "events"
            subjects[key] = f"{PREFIX}.{family}.{ledger.peer_id}.{event.type}"
            self._bus.publish(subjects[key], data, CONTENT_TYPE)
        try:
            denied = await self._bus.flush()
        except Unreachable:
            return
        for key, subject in subjects.items():
            # A denied notice is skipped. Permissions that allow only events must not block those after it.
            self._denied = subject.lower() in denied and subject.startswith(f"{PREFIX}.events.")
            if self._denied:
                return
            self._published = key

    async def _between(self, caller: Caller, after: int, last: int, query: EventQuery) -> Page[News]:
        """The caller's first events with a number in (after, last]."""

        def asked(news: News) -> bool:
            return (query.notices or not news.is_notice) and query.scheduling_id in (None, news.scheduling_id)

        table, ids = self._ledger.state.events, (event_id(after), event_id(last))
        live = {key: each.event for key, each in table.items() if key > ids[0]}
        found = {key: each for key, each in live.items() if caller.sees(each.project or "") and asked(each)}
        horizon = None
        if len(live) < last - after:
            at_once = history.PAGE if query.scheduling_id else query.limit
            search = Search(kind=table.name, project=caller.confined_to, after=ids[0], limit=at_once)
            enough, read = len(found) + query.limit, 0
            async for key, each in history.browse(self._ledger, table, search):
                if key > ids[1]:
                    break
                if asked(each.event):
                    found[key] = each.event
                read += 1
                if len(found) == enough or (query.scheduling_id and read == limits.SEARCHED):
                    horizon = key
                    break
        keys = sorted(key for key in found if not horizon or key <= horizon)[: query.limit]
        return Page(
            [found[key] for key in keys],
            keys[-1] if len(keys) == query.limit else horizon or max(keys, default=None),
        )


def _position(cursor: str, last: int) -> int:
    if cursor == "now":
        return last
    if cursor and not (cursor.isascii() and cursor.isdecimal() and len(cursor) <= len(event_id(0))):
        raise Invalid(f"`cursor` must be the id of an event, or `now`: got {cursor[:40]!r}")
    if int(cursor or 0) > last:
        detail = "`cursor` is past the last event, as after a restore of the store. Read again without one"
        raise Refused(detail, code="cursor_ahead")
    return int(cursor or 0)
