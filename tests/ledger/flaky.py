"""A real store whose next appends go wrong in the ways that a test lists."""

from scheduler_svc.model.errors import Unavailable


class FlakyStore:
    def __init__(self, store):
        self.real = store
        self.mishaps = []
        self.unanswered = []  # the entries whose writer was told of a failure

    def __getattr__(self, name):
        return getattr(self.real, name)

    async def append(self, entry):
        if not self.mishaps:
            return await self.real.append(entry)
        await self.mishaps.pop(0)(self.real, entry)
        self.unanswered.append(entry)
        raise Unavailable("timed out")


async def request_lost(store, entry):
    """The entry never arrives."""


async def reply_lost(store, entry):
    await store.append(entry)
