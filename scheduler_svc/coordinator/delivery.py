"""Carries decisions to owners and reports to coordinators, again and again until they are acknowledged."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

import structlog
from msgspec import structs

from scheduler_svc.background import Background, wait_briefly
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.coordinator import steps
from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.federation.link import Link
from scheduler_svc.ledger import history
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import OwnedBookings, Scheduling
from scheduler_svc.ledger.records.site import KnownEpoch
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.model.protocol import Answer, Hold, Prepare, Report, Verdict
from scheduler_svc.model.scheduling import State
from scheduler_svc.owner import bookings, settlement
from scheduler_svc.owner.bookings import to_be_reported
from scheduler_svc.owner.holds import answer

AT_ONCE = 32  # messages on their way to one peer


VERBS: dict[type[Hold | Prepare | Verdict], str] = {Hold: "hold", Prepare: "prepare", Verdict: "settle"}


class Delivery:
    def __init__(self, ledger: Ledger, link: Link, cache: PlannerCache, background: Background) -> None:
        self._ledger = ledger
        self._link = link
        self._cache = cache
        self._background = background
        self._late: set[str] = set()  # coordinators that were too slow last time, and are not waited for

    async def start(self) -> None:
        for request, verb in VERBS.items():
            await self._link.serve(verb, request, self._answer)
        await self._link.serve("report", Report, self._hear_report)

    async def ask(self, owner: str, request: Hold | Prepare | Verdict, record: Scheduling) -> Answer:
        """An owner's answer, once the cache shows its effect. Raises `Unreachable`."""
        if owner == self._ledger.peer_id:
            return await self._ledger.execute(lambda tx: answer(tx, owner, request, record.project))
        extra_s = max((each.extra_s for each in (record.current, record.pending) if each), default=0)
        try:
            reply = await self._link.call(owner, VERBS[type(request)], request, Answer, extra_s)
        except Unreachable:
            self._cache.doubt(owner)
            raise
        await self._cache.reach(owner, reply.seq)
        return reply

    async def tell(self, record: Scheduling) -> None:
        """Spread a decision, and the evictions that it caused. What does not arrive is left to `repeat`."""
        if owners := [owner for owner in record.untold if self._cache.fresh(owner)]:
            with contextlib.suppress(Unavailable):
                await self._tell(record, owners)
        await self.report_now()

    async def report_now(self) -> None:
        """Tell coordinators now of what this peer has done to their bookings, waiting only briefly."""
        if not (unreported := self._ledger.state.due(self._ledger.state.owned, 0)):
            return
        coordinators = dict.fromkeys(owned.coordinator for owned in unreported.values())
        sent = {peer: self._deliver(peer) for peer in coordinators}
        await wait_briefly((sent[peer] for peer in sent if peer not in self._late), self._link.timeout_s / 2)
        self._late.update(peer for peer, task in sent.items() if not task.done())

    async def repeat(self) -> None:
        """Send what is overdue. Each peer has its own task, so that a silent one delays no other."""
        state, now = self._ledger.state, self._ledger.now()
        peers = [s.coordinator for s in state.due(state.owned, now).values() if s.next_call() <= now]
        peers += [owner for record in state.due(state.schedulings, now).values() for owner in record.untold]
        for peer in dict.fromkeys(peers):
            self._deliver(peer)

    def _deliver(self, peer: str) -> asyncio.Task[None]:
        return self._background.wake(("deliver", peer), partial(self._send_overdue, peer))

    async def _send_overdue(self, peer: str) -> None:
        state, now = self._ledger.state, self._ledger.now()
        messages: list[Callable[[], Awaitable[bool]]] = [
            partial(self._report, owned)
            for owned in state.due(state.owned, now).values()
            if owned.coordinator == peer and owned.next_call() <= now
        ]
        messages += [
            partial(self._tell, record, [peer])
            for record in state.due(state.schedulings, now).values()
            if peer in record.untold
        ]
        for offset in range(0, len(messages), AT_ONCE):
            if not any(await asyncio.gather(*(send() for send in messages[offset : offset + AT_ONCE]))):
                return

    async def _tell(self, record: Scheduling, owners: list[str]) -> bool:
        reports: dict[str, Report] = {}

        async def tell_one(owner: str) -> None:
            with contextlib.suppress(Unreachable):
                if report := (await self.ask(owner, record.verdict(owner), record)).report:
                    reports[owner] = report

        await asyncio.gather(*map(tell_one, owners))
        if reports:
            await self._ledger.execute(lambda tx: steps.acknowledged(tx, record.id, record.decided, reports))
        return bool(reports)

    async def _report(self, owned: OwnedBookings) -> bool:
        ledger, report = self._ledger, bookings.report(self._ledger.state, owned)
        try:
            if owned.coordinator == ledger.peer_id:
                verdict = await self._hear_report(ledger.peer_id, report)
            else:
                verdict = await self._link.call(owned.coordinator, "report", report, Verdict)
        except Unreachable:
            return False
        self._late.discard(owned.coordinator)

        def carry_out(tx: Transaction) -> None:
            settlement.settle(tx, owned.coordinator, verdict)
            bookings.reported(tx, owned.group, report.serial)

        await ledger.execute(carry_out)
        return True

    async def _answer(self, coordinator: str, request: Hold | Prepare | Verdict) -> Answer:
        reply = await self._ledger.execute(lambda tx: answer(tx, coordinator, request))
        if isinstance(request, Verdict):
            await self.report_now()
        return structs.replace(reply, seq=self._ledger.seq)

    async def _hear_report(self, owner: str, report: Report) -> Verdict:
        """Take an owner's report, and reply with the last decision."""
        ledger = self._ledger
        record = await ledger.execute(lambda tx: steps.apply_owner_report(tx, owner, report))
        if record and (others := [each for each in record.untold if each != owner]):
            telling = self._background.start(("tell", record.id), partial(self._tell, record, others))
            await wait_briefly([telling], self._link.timeout_s / 4)
        record = record or await history.recall(ledger, ledger.state.schedulings, report.scheduling_id)
        if record:
            return record.verdict(owner)
        # No decision was ever logged here, or it was lost with a restore. What is confirmed stays.
        keep = report.confirmed
        return Verdict(scheduling_id=report.scheduling_id, turn=report.turn, keep=keep, confirmed=True)


log = structlog.get_logger()


async def notice_restores(ledger: Ledger, cache: PlannerCache) -> None:
    """Compare schedulings with each peer whose store has been restored or replaced, which a new epoch shows.

    Coordinators repeat their decisions to it, and owners their reports. The epoch is logged last, so that a
    crash repeats the work.
    """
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
            owners = {owner for owner in record.generation.owners() if peer in (owner, own)} - {own}
            tx.schedulings.put(key, structs.replace(record, untold=sorted({*record.untold, *owners})))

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
