"""In what order waiting schedulings are offered capacity that has come free.

The service and `replay` both follow `moves`, so a change here shows in the figures of docs/replay.md.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct


class Waiter(Struct, frozen=True, gc=False):
    """A `when_possible` scheduling that has not started."""

    key: str
    size: float  # amount times seconds
    length: int
    not_before: int


class Move(Struct, frozen=True, gc=False):
    """Move this waiter to its earliest fit from `since`, if that is before the start that it has."""

    key: str
    since: int


def moves(waiters: Iterable[Waiter], soonest: int) -> Iterator[Move]:
    """Smallest first, and equals by key. Each move is carried out before the next is looked at.

    A waiter keeps its booking until it has a better one, so going last never makes it later.
    """
    for waiter in sorted(waiters, key=lambda waiter: (waiter.size, waiter.key)):
        yield Move(waiter.key, max(soonest, waiter.not_before))
