"""What the reconciler asks of a back end."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from msgspec import Struct

from scheduler_svc.ledger.log import Commit
from scheduler_svc.model.errors import Unavailable


class Down(Unavailable):
    """The back end cannot be used for now, and a write may have taken effect. Users may read the detail."""


class Difference(Struct, frozen=True):
    """Something in which a back end differs from the ledger. Without `mend`, nothing can be done for now."""

    what: str
    mend: Callable[[], Awaitable[object]] | None = None


class Facts(Struct, frozen=True):
    version: str | None = None
    not_enforced: list[str] = []  # a sentence for each thing that this version or setup cannot do


class Reconciled(Protocol):
    """A back end. It touches only what carries this peer's mark. Calls to it raise `Down` if they fail."""

    @property
    def kind(self) -> str: ...

    @property
    def facts(self) -> Facts: ...

    @property
    def in_use(self) -> bool:
        """Whether it is set up, or the ledger counts on it."""

    def is_concerned(self, commit: Commit) -> bool:
        """Whether a round should follow at once."""

    async def probe(self) -> None:
        """See whether it answers, and change nothing."""

    async def compare(self) -> list[list[Difference]]:
        """Read it, and say what differs, in stages. Those of one stage may be mended at the same time."""

    async def conclude(self, down: Down | None) -> float:
        """Note in the ledger how the round went. Returns the seconds after which another is needed."""

    async def close(self) -> None: ...
