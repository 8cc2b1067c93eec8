"""Hands out runners, to users who claim one and to bookings that have started.

Both are ledger commands that never call Nomad, so any replica can serve a claim.
"""

from collections.abc import Iterable, Sequence
from random import Random

from msgspec import structs

from scheduler_svc.backends.nomad.charges import first_with_room, prolonged
from scheduler_svc.backends.nomad.environments import count_runners, find_environment
from scheduler_svc.backends.nomad.jobs import JobKind
from scheduler_svc.backends.nomad.pools import free_runners, new_runner_id
from scheduler_svc.backends.nomad.recovery import note_deletion, recovered
from scheduler_svc.coordinator.idempotency import Key
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.nomad import StoredRunner
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.booking import BookingState, number_of
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.errors import NotFound, TooMany, Unavailable
from scheduler_svc.model.events import NoticeType
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.runtime import DRAIN_AT, Claim, RunnerView, new_drains
from scheduler_svc.model.time import spell_time, to_end
from scheduler_svc.owner.bookings import announce, to_be_reported


class Claims:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def claim(self, caller: Caller, claim: Claim, idempotency_key: str | None) -> RunnerView:
        key = Key.of(caller, idempotency_key, "claim", claim) if idempotency_key else None

        def command(tx: Transaction) -> RunnerView:
            if key and (reply := key.reply(tx, tx.now, RunnerView)):
                return reply
            _require_claim_allowed(tx, caller.project)
            idle, end = self._idle_runners(tx, claim.environment), tx.now + claim.inactivity_timeout_s
            runner_id, charge = first_with_room(tx, idle, caller.project, end)
            taken = structs.replace(
                tx.runners[runner_id],
                project=caller.project,
                inactivity_timeout_s=claim.inactivity_timeout_s,
                expires_at=end,
                charge=charge,
            )
            tx.runners.put(runner_id, taken)
            if key:
                key.claim(tx, scheduling_id="")
                return key.keep_reply(tx, _view(tx, runner_id))
            return _view(tx, runner_id)

        return await self._ledger.execute(command)

    async def keep_alive(self, caller: Caller, runner_id: str) -> RunnerView:
        def command(tx: Transaction) -> RunnerView:
            runner = _find(tx, caller, runner_id, tx.now)
            if runner.inactivity_timeout_s:
                tx.runners.put(runner_id, prolonged(tx, runner, tx.now + runner.inactivity_timeout_s))
            return _view(tx, runner_id)

        return await self._ledger.execute(command)

    async def get(self, caller: Caller, runner_id: str) -> RunnerView:
        async with self._ledger.searching() as state:
            _find(state, caller, runner_id, self._ledger.now())
        return _view(state, runner_id)

    async def list(self, caller: Caller, paging: Paging) -> Page[RunnerView]:
        state, now = await self._ledger.latest(), self._ledger.now()
        shown = ((key, key) for key, runner in state.runners.items() if _shown(caller, runner, now))
        return paging.page(shown, lambda key: _view(state, key))

    async def delete(self, caller: Caller, runner_id: str) -> None:
        def command(tx: Transaction) -> None:
            _find(tx, caller, runner_id, tx.now)
            tx.runners.delete(runner_id)
            note_deletion(tx, self._ledger.epoch, JobKind.RUNNER, runner_id)

        await self._ledger.execute(command)

    async def expire(self) -> None:
        def command(tx: Transaction, key: str) -> None:
            if key in tx.runners and tx.runners[key].due() <= tx.now:
                tx.runners.delete(key)

        state = self._ledger.state
        await self._ledger.execute_each(command, state.due(state.runners, self._ledger.now()))

    def _idle_runners(self, tx: Transaction, name: str) -> Sequence[str]:
        pool_size = find_environment(tx, name).pool_size
        idle = [key for key in free_runners(tx)[name] if tx.runners[key].allocation]
        if idle and recovered(tx, self._ledger.epoch):
            return idle
        starting = count_runners(tx)[name, "starting"]
        cause = f"{starting} starting" if pool_size else "its `prewarming_pool_size` is 0"
        raise Unavailable(f"The environment {name} has no idle runner: {cause}", code="no_idle_runner")


def _require_claim_allowed(tx: Transaction, project: str) -> None:
    claims = (each for each in tx.runners.values() if each.project == project and not each.booking)
    if sum(tx.now < each.due() for each in claims) >= limits.CLAIMS:
        raise TooMany(f"A project may have {limits.CLAIMS} claimed runners at once: delete one first")


def _shown(caller: Caller, runner: StoredRunner, now: int) -> bool:
    in_use = runner.taken and bool(runner.allocation) and now < runner.due()
    return in_use and caller.sees(runner.project or "")


def _find(state: LedgerState, caller: Caller, runner_id: str, now: int) -> StoredRunner:
    runner = state.runners.get(runner_id)
    if not runner or not _shown(caller, runner, now):
        raise NotFound(f"There is no runner {runner_id} on {state.peer_id}")
    return runner


def _view(state: LedgerState, runner_id: str) -> RunnerView:
    runner = state.runners[runner_id]
    owned = state.owned.get(runner.booking[0]) if runner.booking else None
    return RunnerView(
        id=runner_id,
        environment=runner.environment,
        ports=runner.ports,
        project=runner.project or None,
        scheduling_id=owned.scheduling_id if owned else None,
        inactivity_timeout_s=runner.inactivity_timeout_s,
        expires_at=to_end(runner.expires_at),
        drain_at=to_end(runner.drain_at),
    )


def serve_bookings(tx: Transaction, owned_keys: Iterable[str], epoch: str, random: Random) -> None:
    """Give each running booking its runners, and delete the runners of bookings that are over."""
    had = {(each.booking, each.environment): key for key, each in tx.runners.items() if each.booking}
    free = free_runners(tx) if recovered(tx, epoch) else {}
    keys = {*owned_keys, *(key for (key, _), _ in had)}
    for key in sorted(key for key in keys if key in tx.owned):
        owned = tx.owned[key]
        access: dict[int, dict[str, str]] = {}
        for booking in owned.having(BookingState.CONFIRMED):
            if not booking.start <= tx.now < booking.end:
                continue
            number = number_of(booking)
            for name in (name for name in booking.environments if name in tx.environments):
                runner_id = had.pop(((key, number), name), None)
                if not runner_id:
                    runner_id = free[name].pop(0) if free.get(name) else new_runner_id(random)
                    runner = tx.runners.get(runner_id) or StoredRunner(environment=name, created_at=tx.now)
                    taken = structs.replace(runner, project=owned.project, booking=(key, number))
                    tx.runners.put(runner_id, taken)
                if tx.runners[runner_id].allocation:
                    reach = _access(runner_id, tx.runners[runner_id], len(booking.environments) > 1)
                    access.setdefault(number, {}).update(reach)
        if access != owned.runners:
            for reason, numbers in new_drains(owned.runners, access).items():
                drained = [b for b in owned.having(BookingState.CONFIRMED) if number_of(b) in numbers]
                announce(tx, owned, NoticeType.DRAINING, drained, reason)
            tx.owned.put(key, to_be_reported(tx, structs.replace(owned, runners=access)))
    for runner_id in had.values():
        tx.runners.delete(runner_id)


def _access(runner_id: str, runner: StoredRunner, one_of_many: bool) -> dict[str, str]:
    access = {"runner": runner_id} | {f"port_{port}": address for port, address in runner.ports.items()}
    if runner.drain_at:
        access[DRAIN_AT] = spell_time(runner.drain_at)
    if one_of_many:
        return {f"{runner.environment}.{name}": text for name, text in access.items()}
    return access | {"environment": runner.environment}
