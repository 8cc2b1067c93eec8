"""Wait on a condition, never on a sleep."""

import asyncio
import inspect
import time

POLL_S = 0.01


async def eventually(condition, timeout_s=15):
    """The first truthy value of `condition()`, which may be async."""
    deadline = time.monotonic() + timeout_s
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"{condition} still gives {value!r} after {timeout_s} s"
        await asyncio.sleep(POLL_S)


def until(condition, timeout_s=15):
    """The first truthy value of `condition()`, blocking meanwhile."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} still gives {value!r} after {timeout_s} s"
        time.sleep(POLL_S)
    return value
