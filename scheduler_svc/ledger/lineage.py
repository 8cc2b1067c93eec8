"""A store's identity, and the epochs of its log.

The identity is a record, so backups and copies carry it. An epoch is one history of the log. A new one begins
whenever the log may have lost entries that others have seen: after a restore, or when a partner proves it.
"""

from enum import Enum, auto

from msgspec import structs

from scheduler_svc.ledger.log import RESTORED_ENTRY, Ledger
from scheduler_svc.ledger.records.site import Lineage
from scheduler_svc.ledger.state import OWN, Transaction
from scheduler_svc.model.feed import Position, StoreId


class Relation(Enum):
    SAME = auto()
    NEWER = auto()  # a later epoch of that store, or a store that has replaced it
    OLDER = auto()
    STRANGER = auto()


def relation(position: Position, to: Position) -> Relation:
    """How a peer's `position` stands `to` one that is known of it.

    Where neither names a store, another epoch counts as newer, as there is nothing more to go by.
    """
    new, old = position.store, to.store
    if position.epoch == to.epoch:
        return Relation.SAME
    if not old:
        # A store that was first written without an identity takes its epoch for one.
        return Relation.NEWER if not new or new.id == to.epoch or new.since else Relation.STRANGER
    if not new:
        return Relation.STRANGER
    if new.id == old.id:
        return Relation.NEWER if new.since > old.since else Relation.OLDER
    return Relation.NEWER if new.replaced_at > old.replaced_at else Relation.STRANGER


async def establish(ledger: Ledger, *, lasting: bool = True, federated: bool = True) -> None:
    """Give a new store its identity, and a restored one its new epoch. One in memory is not `lasting`."""
    if (lineage := ledger.state.lineage.get(OWN)) and lineage.home == ledger.home:
        return
    restored = any(entry.id.startswith(RESTORED_ENTRY) for entry in await ledger.store.read(0, 1))

    def command(tx: Transaction) -> None:
        lineage = tx.lineage.get(OWN) or _first(tx, ledger.home, lasting, restored)
        tx.lineage.put(OWN, lineage)
        if lineage.home != ledger.home:
            tx.lineage.put(OWN, structs.replace(lineage, home=ledger.home))
            begin_epoch(tx, ledger.home, recovering=federated or bool(tx.epochs.keys() - {tx.peer_id}))

    await ledger.execute(command)


def _first(tx: Transaction, home: str, lasting: bool, restored: bool) -> Lineage:
    """The lineage of a store that has none: a new one, or one of format 1.

    The latter has noted its own epoch in `epochs`, unless it was backed up in its first second.
    """
    noted = tx.epochs.get(tx.peer_id)
    epoch = noted.epoch if noted else "" if restored else home
    store = StoreId(id=epoch) if epoch else StoreId(id=home, replaced_at=tx.now)
    is_new = not (noted or restored or tx.owned or tx.schedulings)
    return Lineage(store=store if lasting else None, epoch=epoch, home=epoch, created_at=tx.now * is_new)


def begin_epoch(tx: Transaction, epoch: str, *, after: int = 0, recovering: bool = True) -> None:
    lineage = tx.lineage[OWN]
    store = lineage.store
    store = store and structs.replace(store, since=max(tx.now, store.since + 1, after + 1))
    tx.lineage.put(
        OWN, structs.replace(lineage, store=store, epoch=epoch, created_at=0, recovering=recovering)
    )


async def replace_former(ledger: Ledger, epoch: str) -> None:
    """Declare that this store takes the place of any other under the peer's name."""

    def command(tx: Transaction) -> None:
        lineage = tx.lineage[OWN]
        assert lineage.store
        store = structs.replace(lineage.store, replaced_at=max(tx.now, lineage.store.replaced_at + 1))
        tx.lineage.put(OWN, structs.replace(lineage, store=store))
        begin_epoch(tx, epoch)

    await establish(ledger)
    await ledger.execute(command)


async def has_entry(ledger: Ledger, position: Position) -> bool:
    """Whether the log holds the entry that another process has seen in this epoch."""
    await ledger.refresh()
    if position.seq > ledger.seq:
        return False
    found = await ledger.store.read(position.seq - 1, 1) if position.entry else []
    return all(entry.id == position.entry for entry in found)
