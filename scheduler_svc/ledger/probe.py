"""Finds out whether the store can be written, when no caller's write would."""

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.site import Counter
from scheduler_svc.ledger.state import Transaction


async def probe(ledger: Ledger, *, suspect: bool) -> None:
    """A replica that is not ready gets no requests, so it must notice its recovery by itself."""
    if suspect or not ledger.writable:
        await ledger.execute(_count)


def _count(tx: Transaction) -> None:
    tx.counters.put("probes", Counter(value=tx.count("probes") + 1))
