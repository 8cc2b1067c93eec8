"""What a ledger needs of a database. A store keeps bytes, and knows nothing of bookings.

Every method raises `Unavailable` when the database does not answer within a few seconds.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from msgspec import Struct

from scheduler_svc.model.errors import Misconfigured, Unavailable
from scheduler_svc.model.time import FOREVER

FORMAT = 2
LONGEST_LEASE_S = 120

# The entry that ends the log of a format-1 store. It changes nothing. A replica of format 1 that is still
# running cannot read past it, so it cannot write either, and its error quotes these words.
FENCE_ID = "format-2"
FENCE = b'[["entries of format 2","",null]]'

EMPTY = "This store is empty. Name the peer's own with --store or --peer-id"


class Damaged(Unavailable):
    """The store has something other than what was written."""

    def __init__(self, place: str, how: str) -> None:
        self.finding = f"{place} {how}"
        super().__init__(
            f"The store is damaged: {self.finding}. Run `scheduler-svc verify` to see all the damage, "
            "and restore the last backup into a new store"
        )


class Identity(Struct, frozen=True, kw_only=True):
    peer_id: str
    epoch: str
    format: int = FORMAT


class Entry(Struct, frozen=True):
    """One log entry. `id` lets a writer recognise its own entry, and compaction sets `data` to None.

    An entry that is gone altogether has an empty `id` too.
    """

    seq: int
    id: str
    data: bytes | None


class Snapshot(Struct, frozen=True):
    """The state after entry `seq`, in parts of a few megabytes at most."""

    seq: int
    parts: list[bytes]


class Archived(Struct, frozen=True, kw_only=True):
    """A finished record, with the fields by which it is found."""

    kind: str
    key: str
    project: str
    state: str = ""
    start: int
    end: int
    data: bytes


class Search(Struct, frozen=True, kw_only=True):
    """Archived records with a key above `after` that overlap [since, until). None matches any.

    If `descending`, they have a key below `after`, unless that is empty, and the highest comes first.
    """

    kind: str
    project: str | None = None
    state: str | None = None
    since: int = 0
    until: int = FOREVER
    after: str = ""
    descending: bool = False
    limit: int = 1000


class Store(Protocol):
    async def identity(self) -> Identity | None:
        """Whose store this is, or None for a new one."""

    async def adopt(self, identity: Identity) -> Identity:
        """Set the identity if the store has none, and return the identity that it now has."""

    async def append(self, entry: Entry) -> bool:
        """Insert durably, or return False if the sequence number is taken.

        After `Unavailable`, the entry may have been written, or may still be.
        """

    async def read(self, after: int, limit: int) -> list[Entry]:
        """The durable entries that follow `after`, in order. One that is gone ends the list."""

    async def save_snapshot(self, snapshot: Snapshot) -> None:
        """Save it atomically, unless a newer snapshot exists. Older ones are dropped."""

    async def load_snapshot(self) -> Snapshot | None:
        """The newest whole snapshot."""

    async def compact(self, upto: int) -> None:
        """Empty the entries up to `upto`. Their numbers stay taken."""

    async def forget(self, upto: int) -> None:
        """Delete the entries up to `upto`, but for the fence. Their numbers stay taken.

        They must have been compacted, and a later entry must exist.
        """

    async def archive(self, records: Sequence[Archived]) -> None:
        """Insert or replace, by kind and key. After a failure, some may have been written."""

    async def discard(self, kind: str, keys: Sequence[str]) -> None:
        """Delete these archived records, if they exist."""

    async def lookup(self, kind: str, key: str) -> Archived | None: ...

    async def search(self, search: Search) -> list[Archived]:
        """Matching records, in the order of their keys."""

    async def lease(self, holder: str, now: float, ttl_s: float) -> bool:
        """Take or renew the store's one lease until `now + ttl_s`, unless another holder's still runs.

        One that would run for more than `LONGEST_LEASE_S` was taken by a clock that was ahead, and is void.
        """

    async def close(self) -> None: ...


def refuse_newer(found: int, store: str) -> None:
    if found > FORMAT:
        raise Misconfigured(
            f"{store} has format {found}, newer than this version's format {FORMAT}: upgrade scheduler-svc"
        )


def until_gap(entries: Iterable[Entry], after: int) -> list[Entry]:
    """The entries up to the first gap, which is listed as an entry that is gone.

    No entry is written until the one before it is durable, so a gap will never be filled.
    """
    found: list[Entry] = []
    for seq, entry in enumerate(entries, after + 1):
        if entry.seq != seq:
            return [*found, Entry(seq, "", None)]
        found.append(entry)
    return found
