"""Whether a site's back end, such as Slurm, has reserved the bookings on it.

The reconciler records that in the ledger, as *bindings*. An owner waits briefly for them before it agrees to
a confirmation or a change, so that the user can still be told if the cluster refuses.

It waits 4 s, or 70% of `peer_timeout_s` when another peer asks, and then agrees with `pending`.
"""

import asyncio
from itertools import product

from msgspec import structs

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.backend import BackendKind, Enforcement
from scheduler_svc.model.booking import BookingState, group_of, number_of
from scheduler_svc.model.protocol import Answer, Binding, Hold, Outcome, Prepare, Verdict
from scheduler_svc.owner.bookings import announce_risks, report, to_be_reported

POLL_EVERY_S = 0.1  # how often the log is read, since another replica may write the bindings


async def with_backend_answer(
    ledger: Ledger, coordinator: str, request: Hold | Prepare | Verdict, granted: Answer, within_s: float
) -> Answer:
    """Turn `granted` into a refusal if the cluster refuses. If it is silent, the bookings stay pending."""
    if isinstance(request, Verdict) or not (
        _prepares(request) and granted.report and granted.report.bindings
    ):
        return granted
    key, loop = group_of(coordinator, request.scheduling_id), asyncio.get_running_loop()
    give_up_at = loop.time() + within_s
    while _awaits_backend(ledger, key, request.generation) and loop.time() < give_up_at:
        await ledger.changed(POLL_EVERY_S)
        await ledger.latest()
    if not (owned := ledger.state.owned.get(key)) or not owned.generation(request.generation):
        return granted
    for binding in owned.terms_of(request.generation).bindings.values():
        if binding.enforcement is Enforcement.AT_RISK and _is_prepared(owned, request.generation):
            # A coordinator that does not sign its calls expects only "busy" in answer to a prepare.
            final = isinstance(request, Hold) or request.sender or coordinator == ledger.peer_id
            return Answer(outcome=Outcome.NEVER_FITS if final else Outcome.BUSY, detail=binding.detail or "")
    return structs.replace(granted, report=report(ledger.state, owned))


def note_bindings(tx: Transaction, key: str, generation: int, bindings: dict[str, Binding]) -> None:
    """Record what the back end has answered. `bindings` are keyed by the name of their reservation."""
    if not (owned := tx.owned.get(key)) or not (bookings := owned.generation(generation)):
        return
    terms = owned.terms_of(generation)
    if bookings[0].state is BookingState.DRAFT or bindings.items() <= terms.bindings.items():
        return
    owned = owned.with_terms(generation, structs.replace(terms, bindings=terms.bindings | bindings))
    is_confirmed = bookings[0].state is BookingState.CONFIRMED
    tx.owned.put(key, to_be_reported(tx, announce_risks(tx, owned)) if is_confirmed else owned)


def forget_bindings(tx: Transaction, resource_id: str) -> None:
    """Drop the bindings on a resource that is no longer on its back end."""
    for key, owned in list(tx.owned.items()):
        for generation, terms in owned.terms.items():
            gone = {number_of(b) for b in owned.generation(generation) if b.resource_id == resource_id}
            kept = {name: each for name, each in terms.bindings.items() if gone.isdisjoint(each.numbers)}
            if kept != terms.bindings:
                changed = tx.owned[key].with_terms(generation, structs.replace(terms, bindings=kept))
                tx.owned.put(key, to_be_reported(tx, changed))


def count_by_enforcement(state: LedgerState, now: int) -> dict[tuple[BackendKind, Enforcement], int]:
    """Count the confirmed bookings that are not over. Each back end in use gets every count, even a zero."""
    kinds = {key: each.backend.kind for key, each in state.resources.items() if each.backend}
    counts = dict.fromkeys(product(kinds.values(), Enforcement), 0)
    for owned in state.owned.values() if kinds else ():
        bound = [b for b in owned.having(BookingState.CONFIRMED) if b.resource_id in kinds and b.end > now]
        bindings = owned.terms_of(bound[0].generation).bindings.values() if bound else ()
        noted = {number: each.enforcement for each in bindings for number in each.numbers}
        for booking in bound:
            counts[kinds[booking.resource_id], noted.get(number_of(booking), Enforcement.PENDING)] += 1
    return counts


def _prepares(request: Hold | Prepare) -> bool:
    return isinstance(request, Prepare) or request.prepared


def _is_prepared(owned: OwnedBookings, generation: int) -> bool:
    return any(booking.state is BookingState.PREPARED for booking in owned.generation(generation))


def _awaits_backend(ledger: Ledger, key: str, generation: int) -> bool:
    """Whether the back end has yet to answer for some prepared bookings.

    A claimant is not waited for. Its victims stay on the cluster until it is confirmed.
    """
    if not (owned := ledger.state.owned.get(key)) or not _is_prepared(owned, generation):
        return False
    bookings, bindings = owned.generation(generation), owned.terms_of(generation).bindings.values()
    noted = {number for binding in bindings for number in binding.numbers}
    return not any(booking.replaces for booking in bookings) and any(
        number_of(b) not in noted and b.end > ledger.now() and ledger.state.backend(b.resource_id)
        for b in bookings
    )
