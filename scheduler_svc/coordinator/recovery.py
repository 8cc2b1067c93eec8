"""After a restore, a peer and its partners compare their schedulings.

Coordinators repeat their decisions, and owners their reports. An owner puts back what it has lost, if that
still fits. The restored peer sells nothing meanwhile, so that no newcomer takes those hours.
"""

import asyncio

import structlog
from msgspec import structs

from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.coordinator import steps
from scheduler_svc.coordinator.news import announce
from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.federation.partners import Partners
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.records.site import KnownEpoch
from scheduler_svc.ledger.state import OWN, Transaction
from scheduler_svc.model.events import EventType
from scheduler_svc.model.feed import Position
from scheduler_svc.model.protocol import Cut, Report
from scheduler_svc.model.scheduling import State
from scheduler_svc.owner.bookings import to_be_reported

PATIENCE_S = 30  # how long a restored peer waits for partners that do not answer
MOST_REMEMBERED = 10_000  # past this many known peers, a new one is remembered only once it books

FORGOTTEN = "Its coordinator's store was restored or replaced, and does not have it"
ENDED_SINCE = "It was ended after the state to which its coordinator's store was restored"
SET_BACK = "Its coordinator's store was restored to before its last change"

log = structlog.get_logger()


class Recovery:
    def __init__(self, ledger: Ledger, cache: PlannerCache, partners: Partners) -> None:
        self._ledger = ledger
        self._cache = cache
        self._partners = partners
        self._give_up_at: dict[str, float] = {}  # by epoch

    async def run(self) -> None:
        await self._notice_restores()
        if self._ledger.state.recovering:
            await self._finish_when_compared()

    async def _notice_restores(self) -> None:
        """Compare schedulings with each restored peer. Its epoch is logged last, so a crash repeats this."""
        ledger, known = self._ledger, self._ledger.state.epochs
        positions = {ledger.peer_id: Position(epoch=ledger.epoch), **self._partners.heard}
        rewound = [peer for peer, cached in self._cache.peers.items() if cached.rewound]
        restored = [
            peer for peer, each in positions.items() if peer in known and known[peer].epoch != each.epoch
        ]
        for peer in dict.fromkeys(restored + rewound):
            log.warning("a store was restored or replaced, so schedulings are compared", peer=peer)
            await _compare(ledger, peer)
        for peer in rewound:
            self._cache.peers[peer].rewound = False

        def remember(tx: Transaction, peer: str) -> None:
            position, logged = positions[peer], tx.epochs.get(peer) or KnownEpoch(epoch="")
            if not logged.position or logged.position.epoch != position.epoch:
                logged = structs.replace(logged, position=position if position.entry else None)
            tx.epochs.put(peer, structs.replace(logged, epoch=position.epoch))

        # A partner that names its store is remembered at once, and any other once something is booked.
        met = [
            peer
            for peer, each in positions.items()
            if (each.store or peer == ledger.peer_id)
            and not (peer in known and (known[peer].position or not each.store))
            and len(known) < MOST_REMEMBERED
        ]
        await ledger.execute_each(remember, dict.fromkeys(restored + met))

    async def _finish_when_compared(self) -> None:
        ledger, epoch = self._ledger, self._ledger.epoch
        now = ledger.clock.monotonic()
        give_up_at = self._give_up_at.setdefault(epoch, now + PATIENCE_S)

        async def is_done(peer: str) -> bool:
            try:
                return (await self._partners.greet(peer)).caught_up and not ledger.state.owes(peer)
            except Unreachable:
                return False

        def finish(tx: Transaction) -> None:
            if (lineage := tx.lineage[OWN]).epoch == epoch:
                tx.lineage.put(OWN, structs.replace(lineage, recovering=False))

        partners = self._partners.able_to_greet()
        done = await asyncio.gather(*map(is_done, partners))
        waiting = [peer for peer, each in zip(partners, done, strict=True) if not each]
        if not waiting or now >= give_up_at:
            await ledger.execute(finish)
            log.warning("the comparison after a restore is over, and capacity is sold again", silent=waiting)


async def _compare(ledger: Ledger, peer: str) -> None:
    own = ledger.peer_id

    def tell_again(tx: Transaction, key: str) -> None:
        if (record := tx.schedulings.get(key)) and record.state is State.CONFIRMED:
            owners = {owner for owner in record.generation.owners() if peer in (owner, own)} - {own}
            untold = sorted({*record.untold, *owners})
            tx.schedulings.put(
                key, structs.replace(record, untold=untold, comparisons=record.comparisons + 1)
            )

    def ask_again(tx: Transaction, key: str) -> None:
        if (owned := tx.owned.get(key)) and owned.bookings:
            tx.owned.put(key, to_be_reported(tx, owned))

    schedulings, all_owned = ledger.state.schedulings.items(), ledger.state.owned.items()
    await ledger.execute_each(
        tell_again, [k for k, each in schedulings if each.current and peer in (own, *each.current.owners())]
    )
    await ledger.execute_each(
        ask_again, [k for k, each in all_owned if each.coordinator != own and peer in (own, each.coordinator)]
    )


def catch_up(tx: Transaction, owner: str, report: Report) -> None:
    """If an owner knows of steps that this log has lost, decide again at a later turn.

    A lost confirmation or end is taken from the report. After a lost change, the former bookings stand.
    """
    record = tx.schedulings.get(report.scheduling_id)
    if not record or report.turn <= record.turn:
        return
    record = structs.replace(record, turn=report.turn, untold=sorted({*record.untold, owner}))
    current = record.current
    standing = [each for each in record.standing() if each.owner == owner and each.end > tx.now]
    if not current or not standing:
        steps.repeat_decision(tx, record)
    elif record.confirmed_at is None and report.confirmed == current.number:
        steps.commit(tx, structs.replace(record, state=State.CONFIRMING, pending=None), {})
    elif record.confirmed_at is None:
        steps.end(tx, record, State.PREEMPTED, reason=SET_BACK)
    elif report.confirmed is None:
        state = State.PREEMPTED if report.evictions else State.CANCELLED
        steps.end(tx, record, state, reason=ENDED_SINCE)
    elif report.confirmed != current.number:
        record = steps.repeat_decision(tx, structs.replace(record, revision=record.revision + 1))
        announce(tx, record, EventType.MOVED, reason=SET_BACK)
    else:
        _end_missing_occurrences(tx, steps.repeat_decision(tx, record), owner, report)


def _end_missing_occurrences(tx: Transaction, record: Scheduling, owner: str, report: Report) -> None:
    if report.generation != record.generation.number or not report.assignments:
        return
    kept = {number for each in report.assignments for number in each.numbers}
    missing = [b for b in record.standing() if b.owner == owner and b.end > tx.now and b.number not in kept]
    for occurrence in dict.fromkeys(booking.occurrence for booking in missing):
        cut = Cut(at=tx.now, state=State.CANCELLED, reason=ENDED_SINCE)
        record = steps.end_occurrence(tx, record, occurrence, cut)
