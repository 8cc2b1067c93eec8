"""Moving what is finished out of memory and into the history."""

from itertools import islice

from msgspec import structs

from scheduler_svc.coordinator.views import span_of
from scheduler_svc.ledger import history
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.limits import PAST_S

AT_ONCE = 2_000


async def retire_finished(ledger: Ledger) -> None:
    for retire in (_retire_schedulings, _retire_shares, _retire_maintenance, _retire_keys):
        while await retire(ledger) >= AT_ONCE:
            pass


async def _retire_keys(ledger: Ledger) -> int:
    table = ledger.state.keys
    over = dict(islice(ledger.state.due(table, ledger.now()).items(), AT_ONCE))
    await history.retire(ledger, table, over, [])
    return len(over)


async def _retire_schedulings(ledger: Ledger) -> int:
    table, now = ledger.state.schedulings, ledger.now()
    due = ledger.state.due(table, now).items()
    finished = dict(islice(((key, record) for key, record in due if record.retires_at() <= now), AT_ONCE))
    kept = [
        history.archived(table, key, record, span_of(record), record.project, record.state)
        for key, record in finished.items()
        if record.current
    ]
    await history.retire(ledger, table, finished, kept)
    return len(finished)


async def _retire_shares(ledger: Ledger) -> int:
    table, now = ledger.state.owned, ledger.now()
    due = ledger.state.due(table, now).items()
    over = {key: share for key, share in due if share.retires_at() <= now}
    needed_until = {key: _needed_until(ledger, share) for key, share in over.items()}

    def postpone(tx: Transaction, key: str) -> None:
        if share := tx.owned.get(key):
            tx.owned.put(key, structs.replace(share, keep_until=max(share.keep_until, needed_until[key])))

    await ledger.execute_each(postpone, [key for key in over if needed_until[key] > now + 2 * PAST_S])
    finished = dict(islice(((key, each) for key, each in over.items() if needed_until[key] <= now), AT_ONCE))
    kept = [
        # A scheduling that is booked again makes a new share, so the group alone is no key.
        history.archived(table, f"{key}-{share.turn}", share, span, share.project)
        for key, share in finished.items()
        if (booked := share.as_it_ran())
        for span in [(min(each.start for each in booked), max(each.end for each in booked))]
    ]
    await history.retire(ledger, table, finished, kept)
    return len(finished)


async def _retire_maintenance(ledger: Ledger) -> int:
    table = ledger.state.maintenance
    over = ledger.state.due(table, ledger.now())
    kept = [
        history.archived(table, f"{key}-{window.end}", window, (window.start, window.end), "")
        for key, window in over.items()
    ]
    await history.retire(ledger, table, over, kept)
    return len(over)


def _needed_until(ledger: Ledger, share: OwnedBookings) -> int:
    """Bookings count through their buffer, and for as long as a new one may still start before their end."""
    resources = ledger.state.resources
    return max(
        (
            booking.end + resource.offer.buffer_s + 2 * PAST_S
            for booking in share.booked()
            if (resource := resources.get(booking.resource_id))
        ),
        default=0,
    )
