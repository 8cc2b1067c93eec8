"""Carries decisions to owners and reports to coordinators, again and again until they are acknowledged."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import structs

from scheduler_svc.background import Background, wait_briefly
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.coordinator import owner_reports, recovery, requests, spending
from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.federation.link import Link
from scheduler_svc.federation.partners import Partners
from scheduler_svc.ledger import history
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.state import OWN, Transaction
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.model.protocol import Answer, Cut, Hold, Outcome, Prepare, Report, Signed, Verdict
from scheduler_svc.model.scheduling import State
from scheduler_svc.owner import bookings, settlement
from scheduler_svc.owner.bindings import with_backend_answer
from scheduler_svc.owner.bookings import owned_by
from scheduler_svc.owner.holds import answer, put_back
from scheduler_svc.owner.settlement import is_lost

AT_ONCE = 32  # messages on their way to one peer
OWN_BACKEND_S = 4  # how long to wait for this peer's back end when this peer is also the coordinator
BACKEND_SHARE = 0.7  # otherwise, the part of the coordinator's timeout that may be spent on that


VERBS: dict[type[Hold | Prepare | Verdict], str] = {Hold: "hold", Prepare: "prepare", Verdict: "settle"}


class Delivery:
    def __init__(
        self, ledger: Ledger, link: Link, partners: Partners, cache: PlannerCache, background: Background
    ) -> None:
        self._ledger = ledger
        self._link = link
        self._partners = partners
        self._cache = cache
        self._background = background
        self._late: set[str] = set()  # coordinators that were too slow last time, and are not waited for

    async def start(self) -> None:
        for request, verb in VERBS.items():
            await self._partners.serve(verb, request, self._answer)
        await self._partners.serve("report", Report, self._hear_report)

    async def ask(self, owner: str, request: Hold | Prepare | Verdict, record: Scheduling) -> Answer:
        """An owner's answer, once the cache shows its effect. Raises `Unreachable`."""
        if owner == self._ledger.peer_id:
            reply = await self._ledger.execute(lambda tx: answer(tx, owner, request, record))
            return await with_backend_answer(self._ledger, owner, request, reply, OWN_BACKEND_S)
        extra_s = max((each.extra_s for each in (record.current, record.pending) if each), default=0)
        try:
            reply = await self._partners.call(owner, VERBS[type(request)], request, Answer, extra_s)
        except Unreachable:
            self._cache.doubt(owner)
            raise
        await self._cache.reach(owner, reply.seq)
        return reply

    async def tell(self, record: Scheduling) -> None:
        """Spread a decision, and the evictions that it caused. What does not arrive is left to `repeat`."""
        if owners := [owner for owner in record.untold if self._cache.fresh(owner)]:
            with contextlib.suppress(Unavailable):
                await self._tell(record, owners, again=False)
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

    async def _tell(self, record: Scheduling, owners: list[str], *, again: bool = True) -> bool:
        reports: dict[str, Report] = {}

        async def tell_one(owner: str) -> None:
            with contextlib.suppress(Unreachable):
                verdict = requests.verdict_with_hold(record, owner) if again else record.verdict(owner)
                if report := (await self.ask(owner, verdict, record)).report:
                    reports[owner] = report

        def acknowledge(tx: Transaction) -> None:
            for owner, report in reports.items():
                recovery.catch_up(tx, owner, report)
            owner_reports.acknowledged(tx, record, reports)

        await asyncio.gather(*map(tell_one, owners))
        if reports:
            await self._ledger.execute(acknowledge)
        return bool(reports)

    async def _report(self, owned: OwnedBookings) -> bool:
        ledger, report = self._ledger, bookings.report(self._ledger.state, owned)
        try:
            if owned.coordinator == ledger.peer_id:
                verdict = await self._hear_report(ledger.peer_id, report)
            else:
                verdict = await self._partners.call(owned.coordinator, "report", report, Verdict)
        except Unreachable:
            return False
        self._late.discard(owned.coordinator)

        def carry_out(tx: Transaction) -> None:
            if put_back(tx, owned.coordinator, verdict, may_wait=self._may_yet_free_room()):
                settlement.settle(tx, owned.coordinator, verdict)
            bookings.mark_reported(tx, owned.group, report.serial)

        await ledger.execute(carry_out)
        return True

    async def _answer(self, coordinator: str, request: Hold | Prepare | Verdict) -> Answer:
        def command(tx: Transaction) -> Answer:
            if isinstance(request, Verdict):
                if is_lost(tx, owned_by(tx, coordinator, request.scheduling_id), request):
                    self._require_no_stranger(coordinator, request, request.keep)
                if not put_back(tx, coordinator, request, may_wait=self._may_yet_free_room()):
                    return Answer(outcome=Outcome.GRANTED)  # a report would acknowledge the verdict
            return answer(tx, coordinator, request)

        reply = await self._ledger.execute(command)
        within_s = self._link.timeout_s * BACKEND_SHARE
        reply = await with_backend_answer(self._ledger, coordinator, request, reply, within_s)
        if isinstance(request, Verdict):
            await self.report_now()
        return structs.replace(reply, seq=self._ledger.seq)

    async def _hear_report(self, owner: str, report: Report) -> Verdict:
        """Take an owner's report, and reply with the last decision."""

        def command(tx: Transaction) -> Scheduling | None:
            recovery.catch_up(tx, owner, report)
            return owner_reports.apply_owner_report(tx, owner, report)

        ledger = self._ledger
        record = await ledger.execute(command)
        if record and (others := [each for each in record.untold if each != owner]):
            telling = self._background.start(("tell", record.id), partial(self._tell, record, others))
            await wait_briefly([telling], self._link.timeout_s / 4)
        record = record or await history.recall(ledger, ledger.state.schedulings, report.scheduling_id)
        if (retired := record) and retired != spending.with_statement(retired, owner, report, ledger.now()):
            await ledger.execute(lambda tx: _note_late_statement(tx, retired, owner, report))
        if record and record.turn >= report.turn:
            verdict = record.verdict(owner)
            return verdict if report.confirmed == verdict.keep else requests.verdict_with_hold(record, owner)
        self._require_no_stranger(owner, report, report.turn)
        unknown = Verdict(scheduling_id=report.scheduling_id, turn=report.turn, confirmed=True)
        if ledger.store_id and ledger.store_id.since:
            return structs.replace(
                unknown, ended=Cut(at=ledger.now(), state=State.PREEMPTED, reason=recovery.FORGOTTEN)
            )
        return structs.replace(unknown, keep=report.confirmed)  # no decision was ever logged here

    def _may_yet_free_room(self) -> bool:
        """Whether this store, just restored, may yet learn that some of its bookings are gone."""
        state, epoch = self._ledger.state, self._ledger.epoch
        if not state.recovering:
            return False
        compared = (own := state.epochs.get(state.peer_id)) and own.epoch == epoch
        return not compared or any(
            state.owes(peer) for peer in list(self._cache.peers) if self._cache.fresh(peer)
        )

    def _require_no_stranger(self, peer: str, message: Signed, turn: int | None) -> None:
        """Refuse a message that shows this store to be the wrong one.

        An older release cannot be greeted, and does not sign its messages. The only sign is then a turn from
        before this store was created.
        """
        if not message.sender and turn and turn < self._ledger.state.lineage[OWN].created_at:
            self._partners.disowned_by(peer)
            raise Unavailable(f"This store of {self._ledger.peer_id} is newer than that scheduling")


def _note_late_statement(tx: Transaction, retired: Scheduling, owner: str, report: Report) -> None:
    """Add a statement to a finished scheduling. It is recalled from the history, and retires again."""
    history.bring_back(tx, retired)
    tx.schedulings.put(retired.id, spending.with_statement(tx.schedulings[retired.id], owner, report, tx.now))
