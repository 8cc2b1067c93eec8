"""Where CPU work runs: inline when it is light, and on a bounded pool of threads when it is heavy.

What goes to a thread must be pure, and read only what never changes.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from scheduler_svc.model.errors import Unavailable

T = TypeVar("T")

Gone = Callable[[], Awaitable[object]]  # returns when the caller has left

_worker = threading.local()


def abandoned() -> bool:
    """Whether nobody waits any more for the work on this thread. Long work asks now and then."""
    dropped: threading.Event | None = getattr(_worker, "dropped", None)
    return dropped is not None and dropped.is_set()


class Pool:
    def __init__(self, workers: int, queue: int, heavy_from: int) -> None:
        self.workers = workers
        self.queue = queue
        self.heavy_from = heavy_from
        self.checks = 0  # heavy work that runs or waits
        self.closed = False
        self._closing = asyncio.Event()
        self._threads = ThreadPoolExecutor(workers, "evaluation")
        self._retiring: list[ThreadPoolExecutor] = []

    async def run(
        self, units: int, function: Callable[..., T], *arguments: Any, gone: Gone | None = None
    ) -> T:
        """Call the function, on a thread if `units` is `heavy_from` or more. A full queue refuses that."""
        if units < self.heavy_from:
            return function(*arguments)
        if self.closed:
            raise Unavailable("The service is stopping")
        if self.checks >= self.workers + self.queue:
            raise Unavailable("Too many heavy checks are waiting", code="overloaded")
        dropped = threading.Event()
        work = asyncio.wrap_future(self._threads.submit(_work, dropped, function, arguments))
        waited: list[asyncio.Future[Any]] = [work]
        waited += [asyncio.ensure_future(ends()) for ends in (self._closing.wait, gone) if ends]
        self.checks += 1
        try:
            await asyncio.wait(waited, return_when=asyncio.FIRST_COMPLETED)
            if not work.done() or work.cancelled():
                raise Unavailable("The check was dropped, as its caller has left or the service is stopping")
            return work.result()
        finally:
            self.checks -= 1
            dropped.set()
            for future in waited:
                future.cancel()

    def resize(self, workers: int) -> None:
        """The former threads finish what they were given, and then end."""
        if workers != self.workers and not self.closed:
            self._threads.shutdown(wait=False)
            self._retiring = [*self._retiring[-16:], self._threads]
            self.workers, self._threads = workers, ThreadPoolExecutor(workers, "evaluation")

    async def close(self) -> None:
        """Drop all work, and wait until what runs has noticed."""
        self.closed = True
        self._closing.set()
        for threads in (*self._retiring, self._threads):
            threads.shutdown(wait=False, cancel_futures=True)
        if self.checks:
            await asyncio.to_thread(self._threads.shutdown)


def _work(dropped: threading.Event, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    _worker.dropped = dropped
    return function(*arguments)
