"""Opens a peer's ledger from a command, whether or not the peer is running."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from random import SystemRandom

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.model.time import SteadyClock
from scheduler_svc.settings import Settings
from scheduler_svc.store import open_store
from scheduler_svc.store.interface import EMPTY

REPLICAS_READ_WITHIN_S = 1.2


@asynccontextmanager
async def open_standalone(
    settings: Settings, *, may_create: bool = False, read_only: bool = False
) -> AsyncIterator[Ledger]:
    """Open the ledger of the peer that the settings name, or else of the peer that the store belongs to.

    After a write, leaving the block waits until running replicas have had time to read it.
    """
    store = await open_store(settings.store_url, read_only=read_only)
    try:
        identity = await store.identity()
        if not identity and not may_create:
            raise Misconfigured(EMPTY)
        unnamed = settings.peer_id == Settings().peer_id
        peer_id = identity.peer_id if identity and unnamed else settings.peer_id
        ledger = await Ledger.open(store, peer_id, SteadyClock(time.time, time.time, 0), SystemRandom())
        written: list[bool] = []
        ledger.listen(lambda commit: written.append(commit.own))
        yield ledger
        # A lease of no length is refused only while a running replica holds it.
        if any(written) and not await store.lease("visitor", time.time(), 0):
            await asyncio.sleep(REPLICAS_READ_WITHIN_S)
    finally:
        await store.close()
