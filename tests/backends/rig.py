"""What the contract suite needs of each back end."""

from abc import ABC, abstractmethod
from contextlib import contextmanager

from tests.waiting import eventually

PATIENCE_S = 60


class Crash(Exception):
    """The service has died: nothing more of it reaches the back end."""


class Wire:
    """Between a driver and its back end. A rig calls `carry` before each request or command."""

    def __init__(self):
        self.calls = self.writes = 0
        self.is_cut = False
        self.crash_at = None  # the number of writes after which the next one is a crash
        self.crashed = False

    def carry(self, *, write):
        """False if the wire is cut. The rig then fails the call as a back end that is away would."""
        if self.is_cut:
            return False
        self.crashed |= write and self.writes == self.crash_at
        if self.crashed:
            raise Crash
        self.calls += 1
        self.writes += write
        return True

    @contextmanager
    def cut(self):
        self.is_cut = True
        try:
            yield
        finally:
            self.is_cut = False


class Rig(ABC):
    """One back end, on which several peers can run. It reads and edits by hand, and not through the wire.

    A rig gets its servers from `request.getfixturevalue`, and leaves nothing on them after `close`.
    """

    kind: str  # as in `GET /v1/backends`
    has_credentials = False  # if so, they are in `secrets`

    def __init__(self, federation, request):
        self.federation = federation
        self.wire = Wire()
        self._hour = 9

    @abstractmethod
    async def start(self, peer_id):
        """A site on the back end, whose resource `pool` can give a core. Nothing is wanted yet."""

    async def restart(self, site):
        await site.restart()

    async def want(self, site):
        """Make the ledger want one more thing, and return a handle for `drop`. No two overlap."""
        self._hour += 1
        return await site.book(cpu=1, during=f"{self._hour}:00-{self._hour}:30")

    async def drop(self, site, wanted):
        await site.cancel(wanted)

    @abstractmethod
    def held(self, peer_id):
        """By name, each thing of this peer of which any part is there, with all that defines it.

        The value is the same after the thing has been deleted and put back, so it has no revision or state.
        """

    def is_complete(self, thing):
        """For a value of `held` that takes several writes: whether all have been made."""
        return True

    @abstractmethod
    def plant(self):
        """Put there something that is nobody's booking, and as like one of lyon's as it can be."""

    @abstractmethod
    def foreign(self):
        """What was planted, in a form that any write to it would change."""

    @abstractmethod
    def alter(self, name):
        """Change one of lyon's things, and leave its mark on it."""

    @abstractmethod
    def delete(self, name):
        """Delete one of lyon's things."""

    async def close(self):
        await self.federation.close()

    async def until(self, condition):
        """Run the chores, with the clock going, until this coroutine function gives something true."""

        async def holds():
            await self.federation.run_for(1)
            if not (value := await condition()):
                site = next(each for each in self.federation.sites if each.peer)
                await site.peer.ledger.changed(within_s=0.1)  # rounds without a pause would starve servers
            return value

        return await eventually(holds, PATIENCE_S)

    async def is_at_rest(self, site):
        """Whether the ledger has nothing more to learn of what is there."""
        return all(each["enforcement"] == "enforced" for each in await site.bookings())
