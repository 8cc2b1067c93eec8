"""An event loop on which waiting takes no time, and processes that can be killed at any await."""

import asyncio
import contextvars
from concurrent.futures import Executor, ThreadPoolExecutor

_PROCESS = contextvars.ContextVar("process", default=None)


class VirtualLoop(asyncio.BaseEventLoop):
    """It is its own selector: where a real loop would block, this one moves its clock."""

    def __init__(self):
        super().__init__()
        self._now = 0.0
        self._selector = self
        self.set_task_factory(_new_task)

    def time(self):
        return self._now

    def select(self, timeout):
        assert timeout is not None, "every task waits for another"
        self._now += timeout

    def _process_events(self, events):
        """There are no sockets."""

    def _write_to_self(self):
        """No thread ends while it waits."""


class InstantThreads(Executor):
    """The loop waits for all work, which would otherwise end at another virtual time in each run."""

    def __init__(self, *_):
        pass

    def submit(self, function, *arguments):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(function, *arguments)


class Process:
    """The tasks of one run of a replica, with all the tasks that they start."""

    def __init__(self):
        self.alive = True
        self.tasks = {}  # a set that keeps its order
        self._context = contextvars.Context()
        self._context.run(_PROCESS.set, self)

    def spawn(self, coroutine):
        return self._context.copy().run(asyncio.create_task, coroutine)

    def call_later(self, delay_s, callback, *arguments):
        def call():
            if self.alive:
                callback(*arguments)

        asyncio.get_running_loop().call_later(delay_s, call, context=self._context)

    def kill(self):
        """A cancellation can be lost to an exception that comes with it, so it is repeated."""
        self.alive = False
        for task in list(self.tasks):
            task.cancel()
        if self.tasks:
            asyncio.get_running_loop().call_soon(self.kill)


def _new_task(loop, coroutine, **options):
    process = _PROCESS.get()
    if (context := options.get("context")) is not None:
        context.run(_PROCESS.set, process)  # a task with a context of its own is still of this process
    task = asyncio.Task(coroutine, loop=loop, **options)
    if process:
        process.tasks[task] = None
        task.add_done_callback(process.tasks.pop)
        if not process.alive:
            task.cancel()
    return task
