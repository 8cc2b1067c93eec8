"""Comparing notes after a peer's store has been restored or replaced, which a new epoch shows.

Coordinators repeat their decisions to it, and learn what it has lost. If it is this peer, it also asks each
coordinator about the bookings that have come back with the backup.
"""

import structlog
from msgspec import structs

from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.site import KnownEpoch
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.scheduling import State
from scheduler_svc.owner.bookings import to_be_reported

log = structlog.get_logger()


async def notice_restores(ledger: Ledger, cache: PlannerCache) -> None:
    """An epoch is logged only after its work, so that a crash repeats the work."""
    known = ledger.state.epochs
    news = {
        peer: KnownEpoch(epoch=cached.epoch)
        for peer, cached in cache.peers.items()
        if cached.in_step and known.get(peer) != KnownEpoch(epoch=cached.epoch)
    }
    for peer in [peer for peer in news if peer in known]:
        log.warning("a peer has a new store, so its schedulings are compared", peer=peer)
        await _compare(ledger, peer)
    await ledger.execute_each(lambda tx, peer: tx.epochs.put(peer, news[peer]), news)


async def _compare(ledger: Ledger, peer: str) -> None:
    own = ledger.peer_id

    def tell_again(tx: Transaction, key: str) -> None:
        if (record := tx.schedulings.get(key)) and record.state is State.CONFIRMED:
            owners = {owner for owner in record.attempt.owners() if peer in (owner, own)} - {own}
            tx.schedulings.put(key, structs.replace(record, untold=sorted({*record.untold, *owners})))

    def ask_again(tx: Transaction, key: str) -> None:
        if (share := tx.owned.get(key)) and share.bookings:
            tx.owned.put(key, to_be_reported(tx, share))

    schedulings, shares = ledger.state.schedulings.items(), ledger.state.owned.items()
    await ledger.execute_each(
        tell_again, [k for k, each in schedulings if each.current and peer in (own, *each.current.owners())]
    )
    await ledger.execute_each(
        ask_again, [k for k, each in shares if each.coordinator != own and peer in (own, each.coordinator)]
    )
