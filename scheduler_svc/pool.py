"""Where a check is worked out: a small one inline, and a heavy one on threads, out of the small ones' way.

What goes to a thread must be pure, and read only what never changes: plans, rooms and their skylines.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from scheduler_svc.model.errors import Unavailable

T = TypeVar("T")
U = TypeVar("U")

Gone = Callable[[], Awaitable[object]]  # returns when the caller has left

SHARES = 4  # into which the instances are dealt for each worker, so that a drop takes effect soon


class Pool:
    def __init__(self, workers: int, queue: int, heavy_from: int) -> None:
        self.workers = workers
        self.queue = queue
        self.heavy_from = heavy_from
        self.checks = 0  # heavy ones that are running or waiting
        self.closed = False
        self._threads = ThreadPoolExecutor(workers, "evaluation")
        self._retiring: list[ThreadPoolExecutor] = []

    def evaluation(self, gone: Gone | None = None) -> "Evaluation":
        return Evaluation(self, gone)

    async def run(self, units: int, function: Callable[..., T], *arguments: Any) -> T:
        """Call the function: inline if the work is light, and on a thread if it is heavy."""
        with self.evaluation() as evaluation:
            evaluation.weigh(units)
            return await evaluation.run(function, *arguments)

    def resize(self, workers: int) -> None:
        """The former threads finish what they were given, and then end."""
        if workers != self.workers and not self.closed:
            self._threads.shutdown(wait=False)
            self._retiring = [*self._retiring[-16:], self._threads]
            self.workers, self._threads = workers, ThreadPoolExecutor(workers, "evaluation")

    def submit(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        if self.closed:
            raise Unavailable("The service is stopping")
        return asyncio.wrap_future(self._threads.submit(function, *arguments))

    async def close(self) -> None:
        """Drop what waits, and wait for what runs."""
        self.closed = True
        for threads in (*self._retiring, self._threads):
            threads.shutdown(wait=False, cancel_futures=True)
        if self.checks:
            await asyncio.to_thread(self._threads.shutdown)


class Evaluation:
    """One check's use of the pool. It works inline until it is found to be heavy."""

    __slots__ = ("_gone", "_heavy", "_left", "_pool")

    def __init__(self, pool: Pool, gone: Gone | None) -> None:
        self._pool = pool
        self._gone = gone
        self._heavy = False
        self._left: asyncio.Future[object] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.checks -= self._heavy
        if self._left:
            self._left.cancel()

    def weigh(self, units: int) -> None:
        """A unit is about one booking tried on one instance."""
        pool = self._pool
        if units >= pool.heavy_from and not self._heavy:
            if pool.checks >= pool.workers + pool.queue:
                raise Unavailable("Too many heavy checks are waiting", code="overloaded")
            self._heavy, pool.checks = True, pool.checks + 1
            self._left = asyncio.ensure_future(self._gone()) if self._gone else None

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        if not self._heavy:
            return function(*arguments)
        return (await self._gather([self._pool.submit(function, *arguments)]))[0]

    async def each(self, function: Callable[[U], T], items: Sequence[U]) -> list[T | Exception]:
        """For each item, its result or its error."""
        if not self._heavy or not items:
            return _each(function, items)
        size = -(-len(items) // (SHARES * self._pool.workers))
        shares = [
            self._pool.submit(_each, function, items[at : at + size]) for at in range(0, len(items), size)
        ]
        return [result for share in await self._gather(shares) for result in share]

    async def _gather(self, futures: list[asyncio.Future[T]]) -> list[T]:
        try:
            for future in futures:
                waited: list[asyncio.Future[Any]] = [future, self._left] if self._left else [future]
                await asyncio.wait(waited, return_when=asyncio.FIRST_COMPLETED)
                if not future.done() or future.cancelled():
                    raise Unavailable(
                        "The check was dropped, as its caller has left or the service is stopping"
                    )
            return [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()


def _each(function: Callable[[U], T], items: Sequence[U]) -> list[T | Exception]:
    results: list[T | Exception] = []
    for item in items:
        try:
            results.append(function(item))
        except Exception as error:
            results.append(error)
    return results
