"""Giving confirmed bookings their runners, and taking them away. Only the ledger is needed for it."""

from collections.abc import Iterable
from random import Random

from msgspec import structs

from scheduler_svc.backends.nomad.pools import free_runners, new_runner_id
from scheduler_svc.backends.nomad.recovery import recovered
from scheduler_svc.ledger.records.nomad import StoredRunner
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import BookingState, number_of
from scheduler_svc.owner.bookings import to_be_reported


def serve_bookings(tx: Transaction, share_keys: Iterable[str], epoch: str, random: Random) -> None:
    had = {(each.booking, each.environment): key for key, each in tx.runners.items() if each.booking}
    free = free_runners(tx) if recovered(tx, epoch) else {}
    keys = {*share_keys, *(share_key for (share_key, _), _ in had)}
    for key in sorted(key for key in keys if key in tx.owned):
        share = tx.owned[key]
        access: dict[int, dict[str, str]] = {}
        for booking in share.having(BookingState.CONFIRMED):
            if not booking.start <= tx.now < booking.end:
                continue
            number = number_of(booking)
            for name in (name for name in booking.environments if name in tx.environments):
                runner_id = had.pop(((key, number), name), None)
                if not runner_id:
                    runner_id = free[name].pop(0) if free.get(name) else new_runner_id(random)
                    runner = tx.runners.get(runner_id) or StoredRunner(environment=name, created_at=tx.now)
                    taken = structs.replace(runner, project=share.project, booking=(key, number))
                    tx.runners.put(runner_id, taken)
                if tx.runners[runner_id].allocation:
                    one_of_many = len(booking.environments) > 1
                    access.setdefault(number, {}).update(
                        _access(runner_id, tx.runners[runner_id], one_of_many)
                    )
        if access != share.runners:
            tx.owned.put(key, to_be_reported(tx, structs.replace(share, runners=access)))
    for runner_id in had.values():
        tx.runners.delete(runner_id)


def _access(runner_id: str, runner: StoredRunner, one_of_many: bool) -> dict[str, str]:
    access = {"runner": runner_id} | {f"port_{port}": address for port, address in runner.ports.items()}
    if one_of_many:
        return {f"{runner.environment}.{name}": text for name, text in access.items()}
    return access | {"environment": runner.environment}
