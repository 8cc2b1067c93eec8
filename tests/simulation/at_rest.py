"""What must hold once the faults have ended and the peers have done their chores.

Each function yields (promise, detail) for what does not.
"""

import json

from msgspec import structs

from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.events import EventQuery
from tests.simulation.arithmetic import by

ADMIN = Caller("operators", Role.ADMIN)
HOUR = 3600


def disagreements(world):
    """Owners have exactly the bookings that coordinators say they have."""
    now, all_books = world.latest(), world.auditor.books
    expected = {peer: {} for peer in all_books}
    for coordinator, books in all_books.items():
        for record in books.all_schedulings.values():
            if record.deadline is not None or record.state == "confirming":
                yield "no capacity leaks", f"{record.id} is still undecided"
            for booking in record.current.bookings if record.current and not record.ended else ():
                owner, resource_id = booking.resource.split("/")
                end = min(booking.end, record.current.notices.get(booking.occurrence, booking.end))
                gone = booking.occurrence in record.cuts or booking.number in record.current.displaced
                if end > max(now, booking.start) and not gone:
                    lapses_at = record.current.expires_at if record.state == "held" else None
                    line = (
                        resource_id,
                        booking.instance,
                        booking.start,
                        end,
                        booking.demand,
                        booking.selector if booking.selector and booking.selector.has_labels else None,
                        lapses_at,
                    )
                    expected[owner][group_of(coordinator, record.id), booking.number] = line

    for peer, books in all_books.items():
        for b in books.booked():
            if b.state == "prepared":
                yield "no capacity leaks", f"{peer} still has {b.id} prepared"
            if b.end <= now or _may_have_lapsed(b.expires_at, world):
                continue
            line = b.resource_id, b.instance, b.start, b.end, b.demand, b.selector, b.expires_at
            wanted = expected[peer].pop((b.group, int(b.id.rpartition("-")[2])), None)
            if wanted != line:
                promise = "all or nothing" if wanted else "no capacity leaks"
                yield promise, f"{peer} has {b.id} as {line}, and its coordinator as {wanted}"
        for key, line in expected[peer].items():
            if not _may_have_lapsed(line[-1], world):
                yield "all or nothing", f"{peer} lacks {key}: {line}"


def _may_have_lapsed(expires_at, world):
    """Only clocks decide on a draft, so near its deadline peers may differ."""
    return expires_at is not None and world.earliest() < expires_at <= world.latest()


def stale_caches(world, since=0):
    """Of the bookings that end after `since`, and within the last hour, as a cache drops older ones."""
    now = world.latest()
    since = max(since, now - HOUR)

    def lasting(bookings):
        bookings = [each for each in bookings if each.end > since]
        return {each.id: each for each in bookings if each.expires_at is None or each.expires_at > now}

    for replica in world.replicas:
        for owner, books in world.auditor.books.items():
            closed = [booking for window in books.maintenance.values() for booking in window.bookings]
            booked = books.booked()
            if owner != replica.peer_id:  # An owner does not publish a booking's labels or its tariff.
                booked = [structs.replace(each, selector=None, rate=None) for each in booked]
            offers = {name: resource.offer for name, resource in books.resources.items()}
            planner = replica.peer.cache.fresh(owner)
            if not planner or planner.offers != offers:
                yield "caches follow", f"{replica.name} lacks the present resources of {owner}"
            elif lasting(planner.bookings.values()) != lasting(booked + closed):
                yield "caches follow", f"{replica.name} lacks the present bookings of {owner}"


def leftovers(world):
    """Long after the last booking, a ledger holds only what has no end or has yet to be booked again."""
    all_books = world.auditor.books
    for peer, books in all_books.items():
        for key, share in books.owned.items():
            record = all_books[share.coordinator].schedulings.get(share.scheduling_id)
            if record and record.awaits_rebooking and not share.bookings:
                continue  # each try that a quota refuses leaves a fence
            if not share.bookings and share.turn > world.now() - 300:
                continue  # a fence against late messages, as the scheduling has just moved elsewhere
            if any(each.numbers for each in share.evictions) and share.keep_until > world.now() - 300:
                continue  # it keeps the tariffs of displaced steps until those would have ended
            if not any(booking.end > world.now() - 300 for booking in share.booked()):
                yield "no capacity leaks", f"{peer} still keeps the share {key}"
        for record in books.schedulings.values():
            if record.untold or record.state == "held":
                yield "no capacity leaks", f"{peer} is not done with {record.id}"


async def lost_events(world):
    """Every change has its event, and every event was published and can be read."""
    lost = []
    for peer, books in world.auditor.books.items():
        sent = {
            json.loads(data)["data"]["id"] for to, data in world.network.published if f".events.{peer}." in to
        }
        page = await world.call(peer, lambda each: each.events.read(ADMIN, EventQuery(limit=1000)))
        if page.items != books.all_events:
            lost.append(f"{peer} lists {len(page.items)} of its {len(books.all_events)} events")
        lost += [f"{peer} never published {event.id}" for event in books.all_events if event.id not in sent]
        told = by(lambda event: event.scheduling_id, books.all_events)
        for record in books.all_schedulings.values():
            due = {"confirmed"} if record.confirmed_at is not None else set()
            if record.ended:
                due.add(record.ended.state.value)
            elif record.state == "completed":
                due |= {"started", "ending", "completed"}
            if missing := due - {str(event.type) for event in told.get(record.id, ())}:
                lost.append(f"{record.id} is {record.state}, with no event {sorted(missing)}")
    return [("no event is lost", detail) for detail in lost]
