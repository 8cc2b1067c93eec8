"""The coordinator's side of money: it checks true prices against limits, and keeps owners' statements."""

from collections.abc import Mapping

from msgspec import structs

from scheduler_svc.ledger.records.scheduling import Generation, Scheduling, Stated
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.names import ANY
from scheduler_svc.model.price import Statement
from scheduler_svc.model.protocol import Answer, Report
from scheduler_svc.owner.admission import Applicant, own_admission
from scheduler_svc.planning.plan import lines_for
from scheduler_svc.planning.pricing import price_of
from scheduler_svc.planning.query import Refusal
from scheduler_svc.planning.quotes import above
from scheduler_svc.planning.resize import repriced


def at_true_rates(generation: Generation, answers: Mapping[str, Answer]) -> Generation:
    rates = {
        f"{owner}/{name}": rate for owner, answer in answers.items() for name, rate in answer.rates.items()
    }
    if not rates:
        return generation
    bookings = [
        structs.replace(each, rate=rates.get(each.resource, each.rate)) for each in generation.bookings
    ]
    return structs.replace(generation, bookings=repriced(bookings))


def objection(tx: Transaction, record: Scheduling, generation: Generation) -> Refusal | None:
    """Why the true prices break `max_price` or this peer's own quotas, if they do.

    This runs in the entry of the decision, so of two holds on one budget the second sees the first.
    """
    if generation.max_price is None and not tx.quotas:
        return None
    bookings = [each for each in generation.bookings if each.occurrence not in record.cuts]
    if generation.max_price is not None and (too_dear := above(price_of(bookings), generation.max_price)):
        return too_dear
    applicant = Applicant(
        coordinator=tx.peer_id,
        project=record.project,
        user=record.user,
        group=group_of(tx.peer_id, record.id),
        now=tx.now,
        since=generation.since,
    )
    admission = own_admission(tx, applicant, record)
    return admission.refusal(lines_for(ANY, bookings), ()) if admission else None


def with_statement(record: Scheduling, owner: str, report: Report, now: int) -> Scheduling:
    """The record with the statement from an owner's report.

    It replaces the owner's older statements of the same generations. An owner whose record had retired starts
    a new statement, and both are kept.
    """
    version = report.turn, report.serial
    if not (new := report.statement):
        return _without_lost(record, owner, version, now) if record.statements else record
    stated = Stated(owner=owner, version=version, statement=new)
    replaced = [
        each
        for each in record.statements
        if each.owner == owner and each.statement.first <= new.last and new.first <= each.statement.last
    ]
    if any(each.version > stated.version for each in replaced) or replaced == [stated]:
        return record
    kept = (each for each in record.statements if each not in replaced)
    return structs.replace(record, statements=(*kept, stated))


def _without_lost(record: Scheduling, owner: str, version: tuple[int, int], now: int) -> Scheduling:
    """Empty an owner's statement if it no longer reports bookings that are not over. It has lost them.

    It may find them again, as when its clock is corrected, so any later statement replaces the empty one.
    """

    def checked(each: Stated) -> Stated:
        turn, serial = each.version
        # A serial keeps up with the owner's clock, which may have seen the end although this one has not.
        is_over = each.statement.booked_until <= max(now, serial)
        if each.owner != owner or each.version >= version or is_over:
            return each
        empty = Statement(first=each.statement.first, last=each.statement.last)
        return Stated(owner=owner, version=(turn, serial + 1), statement=empty)

    return structs.replace(record, statements=tuple(map(checked, record.statements)))
