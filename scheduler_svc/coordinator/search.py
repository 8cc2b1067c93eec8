"""Finding schedulings, live and finished."""

from scheduler_svc.ledger import history
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.milestones import spans
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import ANY
from scheduler_svc.model.page import Page
from scheduler_svc.model.scheduling import Order, SchedulingFilter, State
from scheduler_svc.store.interface import Search


async def find_schedulings(ledger: Ledger, caller: Caller, wanted: SchedulingFilter) -> Page[Scheduling]:
    """A page of schedulings. The history has no index of users, resources or words, so it is scanned.

    A page ends after `limits.SEARCHED` finished schedulings, full or not. Its cursor goes on from there.
    """
    (since, until), newest = wanted.span(), wanted.order is Order.NEWEST
    if wanted.order is Order.SOONEST and not wanted.live:
        raise Invalid("The `order` `soonest` needs `live` to be true")
    if wanted.project and not caller.sees(wanted.project):
        return Page([])
    project, words = wanted.project or caller.confined_to, wanted.q.casefold().split()
    now = ledger.now()

    def matches(record: Scheduling) -> bool:
        if not record.current or project not in (None, record.project):
            return False
        start, end = record.span()  # the history's index also covers its charges, so check again
        return (
            start < until
            and since < end
            and wanted.state in (None, record.state)
            and (wanted.live is None or wanted.live == (record.awaits_rebooking or not record.has_ended(now)))
            and wanted.user in (None, record.user)
            and (not wanted.resource or _uses(record, wanted.resource, ledger.peer_id))
            and (not words or _mentions(record, words))
        )

    def follows(key: str, cursor: str) -> bool:
        return not cursor or (key < cursor if newest else key > cursor)

    table = ledger.state.schedulings
    live, horizon, read = dict(table.records), None, 0
    if wanted.order is Order.SOONEST:
        keyed = ((f"{_next_start(each, now):020} {key}", each) for key, each in live.items() if matches(each))
        return wanted.page(keyed, lambda record: record)
    found = {key: each for key, each in live.items() if follows(key, wanted.cursor) and matches(each)}
    if not wanted.live and wanted.state not in (State.HELD, State.CONFIRMING, State.CONFIRMED):
        search = Search(
            kind=table.name,
            project=project,
            state=wanted.state,
            since=since,
            until=until,
            after=wanted.cursor,
            descending=newest,
            limit=history.PAGE if wanted.user or wanted.resource or words else wanted.limit + 1,
        )
        enough = len(found) + wanted.limit + 1
        async for key, record in history.browse(ledger, table, search):
            if key not in live and matches(record):
                found[key] = record
            if len(found) == enough or (read := read + 1) == limits.SEARCHED:
                horizon = key
                break
    keys = sorted((key for key in found if not (horizon and follows(key, horizon))), reverse=newest)
    cursor = keys[wanted.limit - 1] if len(keys) > wanted.limit else horizon
    return Page([found[key] for key in keys[: wanted.limit]], cursor)


def _next_start(record: Scheduling, now: int) -> int:
    """Its start. For a series, the start of the first occurrence that is not over."""
    coming = spans(record.standing()).values() if record.generation.recurring else ()
    return min((start for start, end in coming if now < end), default=record.generation.start)


def _uses(record: Scheduling, resource: str, peer_id: str) -> bool:
    peer, _, resource_id = resource.rpartition("/")
    used = {booking.resource for booking in record.generation.bookings}
    return any(
        (peer or peer_id) in (ANY, owner) and resource_id in (ANY, name)
        for owner, _, name in (each.partition("/") for each in used)
    )


def _mentions(record: Scheduling, words: list[str]) -> bool:
    entries = (f"{key}={value}" for key, value in record.metadata.items())
    reasons = (each.reason for each in record.changes)
    resources = {booking.resource for booking in record.generation.bookings}
    texts = (record.id, record.name, record.user, record.workflow_id, *resources, *entries, *reasons)
    text = " ".join(filter(None, texts)).casefold()
    return all(word in text for word in words)
