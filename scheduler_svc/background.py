"""Background tasks, periodic chores, and ways to run several steps together."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable

import structlog
from msgspec import Struct

from scheduler_svc.model.errors import Unavailable

log = structlog.get_logger()


class Chore(Struct, frozen=True):
    """Periodic work. No promise depends on its being on time."""

    name: str
    every_s: float
    work: Callable[[], Awaitable[object]]


class Background:
    """Runs at most one task under each name, logs its failure, and ends all on closing."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}
        self._again: set[Hashable] = set()
        self._closed = False
        self._began = time.monotonic()
        self._succeeded: dict[str, float] = {}
        # These are keyed by the kind of work: the task's name, or its first item if the name is a tuple.
        self.failures: Counter[str] = Counter()
        self.failing: set[str] = set()  # until the next success

    def since_success_s(self, kind: str) -> float:
        """Seconds since this kind of work last succeeded or, if it never has, since the start."""
        return time.monotonic() - self._succeeded.get(kind, self._began)

    def start(self, name: Hashable, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        """Start it, or join the task that is running under this name."""
        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(self._run(name, work))
        return self._tasks[name]

    def wake(self, name: Hashable, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        """Like `start`, but a running task runs once more afterwards, as it may have missed the change."""
        if name in self._tasks:
            self._again.add(name)
        return self.start(name, work)

    async def wait(self) -> bool:
        """Wait for the tasks that are running. False if there were none."""
        if tasks := list(self._tasks.values()):
            await asyncio.wait(tasks)
        return bool(tasks)

    async def close(self) -> None:
        self._closed = True
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, name: Hashable, work: Callable[[], Awaitable[object]]) -> None:
        kind = str(name[0] if isinstance(name, tuple) else name)
        try:
            while not self._closed:
                self._again.discard(name)
                await work()
                self._succeeded[kind] = time.monotonic()
                self.failing.discard(kind)
                if name not in self._again:
                    break
        except Exception as error:
            self.failures[kind] += 1
            self.failing.add(kind)
            if isinstance(error, Unavailable):
                log.warning("background work put off", work=str(name), cause=error.detail)
            else:
                log.exception("background work failed", work=str(name))
        finally:
            self._again.discard(name)
            del self._tasks[name]


async def run_all(*steps: Callable[[], Awaitable[object]]) -> None:
    """Run each step, whatever became of those before it, and then raise what failed."""
    errors = []
    for step in steps:
        try:
            await step()
        except Exception as error:
            errors.append(error)
    if len(errors) > 1 and not all(isinstance(error, Unavailable) for error in errors):
        raise ExceptionGroup("several steps failed", errors)
    if errors:
        raise errors[0]


async def run_together(calls: Iterable[Awaitable[object]]) -> None:
    """Like `asyncio.gather`, but all have ended before the first failure is raised."""
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def wait_briefly(tasks: Iterable[asyncio.Task[None]], within_s: float) -> None:
    """Wait for the tasks for at most `within_s`. Those that take longer keep running."""
    if waited := list(tasks):
        await asyncio.wait(waited, timeout=within_s)
