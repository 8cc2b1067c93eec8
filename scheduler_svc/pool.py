"""Where CPU work runs: inline when it is light, and on a bounded pool of threads when it is heavy.

Projects take turns. What goes to a thread must be pure, and read only what never changes.

The workers are threads because a process would have to be sent the skylines: a search of 902 steps takes 0.3
ms on a thread and 1.5 s on a process. They keep their normal priority. At `nice` 10 on a busy machine, they
stall while holding the interpreter lock, and the p99 of small checks triples. More threads let a short check
pass a long one, but add no speed. A large request is decoded on one further thread, and a check whose caller
hangs up is dropped.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from scheduler_svc.model.errors import Unavailable

T = TypeVar("T")

Gone = Callable[[], Awaitable[object]]  # returns when the caller has left

_worker = threading.local()


def abandoned() -> bool:
    """Whether nobody waits any more for the work on this thread. Long work asks now and then."""
    dropped: threading.Event | None = getattr(_worker, "dropped", None)
    return dropped is not None and dropped.is_set()


class Place:
    """The place of one piece of heavy work. It waits in its project's line, and then has a worker."""

    def __init__(self, project: str, exclusive: Hashable, ends: list[Gone]) -> None:
        self.project = project
        self.exclusive = exclusive
        self.granted: asyncio.Future[bool] = asyncio.Future()  # False if another project takes the place
        self._ends = [asyncio.ensure_future(end()) for end in ends]
        self._dropped = threading.Event()

    async def wait(self, future: asyncio.Future[T]) -> T:
        waited: list[asyncio.Future[Any]] = [future, *self._ends]
        await asyncio.wait(waited, return_when=asyncio.FIRST_COMPLETED)
        if not future.done() or future.cancelled():
            raise Unavailable("The check was dropped, as its caller has left or the service is stopping")
        return future.result()

    def work(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        _worker.dropped = self._dropped
        return function(*arguments)

    def leave(self) -> None:
        self._dropped.set()
        for end in self._ends:
            end.cancel()


class Pool:
    def __init__(self, workers: int, queue: int, heavy_from: int) -> None:
        self.workers = workers
        self.queue = queue
        self.heavy_from = heavy_from
        self.closed = False
        self._closing = asyncio.Event()
        self._lines: dict[str, list[Place]] = {}  # by project; the one whose turn is next comes first
        self._running: set[Place] = set()
        self._threads = ThreadPoolExecutor(workers, "evaluation")
        self._retiring: list[ThreadPoolExecutor] = []

    @property
    def checks(self) -> int:
        """Heavy work that runs or waits."""
        return sum(map(len, self._lines.values()))

    async def run(
        self,
        units: int,
        function: Callable[..., T],
        *arguments: Any,
        project: str = "",
        gone: Gone | None = None,
    ) -> T:
        """Call the function, on a thread if `units` is `heavy_from` or more. A full queue refuses that."""
        if units < self.heavy_from:
            return function(*arguments)
        async with self.worker(project, gone) as place:
            return await self.call(place, function, *arguments)

    @asynccontextmanager
    async def worker(
        self, project: str, gone: Gone | None, exclusive: Hashable = None
    ) -> AsyncIterator[Place]:
        """Wait for the project's turn, and keep a worker. Blocks with an equal `exclusive` never overlap."""
        self._require_open()
        if self.checks >= self.workers + self.queue:
            self._make_room(project)
        place = Place(project, exclusive, [self._closing.wait, *([gone] if gone else [])])
        self._lines.setdefault(project, []).append(place)
        try:
            self._grant()
            if not await place.wait(place.granted):
                raise _overloaded()
            yield place
        finally:
            place.leave()
            self._remove(place)
            self._grant()

    async def call(self, place: Place, function: Callable[..., T], *arguments: Any) -> T:
        """Call the function on a thread, within the block of `worker`."""
        self._require_open()
        work = asyncio.wrap_future(self._threads.submit(place.work, function, arguments))
        try:
            return await place.wait(work)
        finally:
            work.cancel()

    def resize(self, workers: int) -> None:
        """The former threads finish what they were given, and then end."""
        if workers != self.workers and not self.closed:
            self._threads.shutdown(wait=False)
            self._retiring = [*self._retiring[-16:], self._threads]
            self.workers, self._threads = workers, ThreadPoolExecutor(workers, "evaluation")
            self._grant()

    async def close(self) -> None:
        """Drop all work, and wait until what runs has noticed."""
        self.closed = True
        self._closing.set()
        for threads in (*self._retiring, self._threads):
            threads.shutdown(wait=False, cancel_futures=True)
        if self.checks:
            await asyncio.to_thread(self._threads.shutdown)

    def _require_open(self) -> None:
        if self.closed:
            raise Unavailable("The service is stopping")

    def _make_room(self, project: str) -> None:
        """Refuse the latest work of the project that has the most places, which may be the one that asks."""
        longest = max(self._lines.values(), key=len)
        waiting = [place for place in longest if place not in self._running]
        if not waiting or len(longest) <= len(self._lines.get(project, ())) + 1:
            raise _overloaded()
        waiting[-1].granted.set_result(False)
        self._remove(waiting[-1])

    def _grant(self) -> None:
        while len(self._running) < self.workers:
            taken = {place.exclusive for place in self._running} - {None}
            places = (place for line in self._lines.values() for place in line)
            place = next((p for p in places if p not in self._running and p.exclusive not in taken), None)
            if place is None:
                return
            self._running.add(place)
            self._send_to_back(place.project)
            place.granted.set_result(True)

    def _remove(self, place: Place) -> None:
        if place in self._running:
            self._running.remove(place)
            self._send_to_back(place.project)  # behind the projects that came while it ran
        if place in (line := self._lines.get(place.project, [])):
            line.remove(place)
            if not line:
                del self._lines[place.project]

    def _send_to_back(self, project: str) -> None:
        self._lines[project] = self._lines.pop(project)


def _overloaded() -> Unavailable:
    return Unavailable("Too many heavy checks are waiting", code="overloaded")
