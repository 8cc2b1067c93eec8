"""Reads all that a peer would read of its store, and says what is damaged or has no checksum."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from scheduler_svc.ledger import history
from scheduler_svc.ledger.log import READ_AHEAD, SEAL, missing, read_entry, read_snapshot
from scheduler_svc.ledger.state import LedgerState
from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.store.interface import EMPTY, FENCE, Damaged, Identity, Store


@dataclass
class Findings:
    identity: Identity
    read: Counter[str] = field(default_factory=Counter)
    without_checksum: Counter[str] = field(default_factory=Counter)
    damage: list[str] = field(default_factory=list)

    def count(self, what: str, data: bytes) -> None:
        self.read[what] += 1
        if not data.startswith(SEAL) and data != FENCE:
            self.without_checksum[what] += 1

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        try:
            yield
        except Damaged as damage:
            self.damage.append(damage.finding)


async def verify_store(store: Store) -> Findings:
    if not (identity := await store.identity()):
        raise Misconfigured(EMPTY)
    findings, state = Findings(identity), LedgerState(identity.peer_id)
    with findings.noting_damage():
        await _verify_log(store, state, findings)
    for name, table in state.tables.items():
        async for record in history.stored(store, name):
            findings.count("history records", record.data)
            with findings.noting_damage():
                history.decoded(record, table)
    return findings


async def _verify_log(store: Store, state: LedgerState, findings: Findings) -> None:
    seq = await _verify_snapshot(store, state, findings)
    while found := await store.read(seq, READ_AHEAD):
        for entry in found:
            if entry.data is None:
                # A running peer may have saved a snapshot meanwhile.
                if (seq := await _verify_snapshot(store, state, findings, entry.seq)) < entry.seq:
                    raise missing(entry)
                break
            seq = entry.seq
            findings.count("entries", entry.data)
            with findings.noting_damage():
                read_entry(entry, state)


async def _verify_snapshot(store: Store, state: LedgerState, findings: Findings, covering: int = 0) -> int:
    """The last entry that the snapshot covers, or 0 if there is none that reaches `covering`."""
    snapshot = await store.load_snapshot()
    if not snapshot or snapshot.seq < covering:
        return 0
    for part in snapshot.parts:
        findings.count("snapshot parts", part)
    with findings.noting_damage():
        read_snapshot(snapshot, state)
    return snapshot.seq
