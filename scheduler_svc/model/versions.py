"""Entity tags (ETags) and conditional writes, so that one editor does not erase another's work."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import blake2b

import msgspec

from scheduler_svc.model.errors import Changed

_encode = msgspec.json.Encoder(order="deterministic").encode
# Leaves out the `W/` that a proxy adds when it compresses a reply.
_tags = re.compile(r'(?:W/)?"?([^\s",]+)').findall


def etag_of(*content: object) -> str:
    """It depends on the content alone, so every replica gives the same one, also after a restart."""
    return f'"{blake2b(_encode(content), digest_size=12).hexdigest()}"'


def names_version(header: str, etag: str | None) -> bool:
    """Whether an `If-Match` or `If-None-Match` names this version. None stands for an absent item."""
    return etag is not None and not {"*", etag.strip('"')}.isdisjoint(_tags(header))


class Precondition(msgspec.Struct, frozen=True):
    if_match: str | None = None
    if_none_match: str | None = None

    @contextmanager
    def guarding(self, name: str, version: Callable[[], str | None]) -> Iterator[None]:
        """Put this around a write, inside its ledger command, which is undone if this raises.

        A write that leaves the item as it is passes, so that one whose reply was lost can be repeated.
        """
        if self == UNCONDITIONAL:
            yield
            return
        before = version()
        yield
        if version() == before:
            return
        if self.if_match is not None and not names_version(self.if_match, before):
            what = "changed" if before else "removed"
            raise Changed(f"{name} has been {what} since it was read. Read it again, and redo the edit")
        if self.if_none_match is not None and names_version(self.if_none_match, before):
            raise Changed(f"{name} exists already. Choose another id, or edit that one")


UNCONDITIONAL = Precondition()
