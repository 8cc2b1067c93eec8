"""Which replica does the work that is done once for each peer.

Only effort depends on there being one leader. What a leader writes goes through the log like any command.
"""

import contextlib

from scheduler_svc.model.errors import Unavailable
from scheduler_svc.model.time import SteadyClock
from scheduler_svc.store.interface import Store

RENEW_EVERY_S = 2
LASTS_S = 8
MARGIN_S = 1  # by which a leader steps down early


class Lease:
    def __init__(self, store: Store, holder: str, clock: SteadyClock) -> None:
        self._store = store
        self._holder = holder
        self._clock = clock
        self._until = 0.0

    @property
    def held(self) -> bool:
        return self._clock.monotonic() < self._until

    async def renew(self) -> None:
        began = self._clock.monotonic()
        taken = await self._store.lease(self._holder, self._clock(), LASTS_S)
        self._until = began + LASTS_S - MARGIN_S if taken else 0

    async def release(self) -> None:
        if self._until:
            self._until = 0
            with contextlib.suppress(Unavailable):
                await self._store.lease(self._holder, self._clock(), 0)
