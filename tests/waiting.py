"""Wait on a condition, never on a sleep."""

import asyncio
import inspect
import time

POLL_S = 0.01
SLOWEST_POLL_S = 0.1


def _pause_s(began):
    """A long wait asks less often, which leaves the cores to what it waits for."""
    return min(SLOWEST_POLL_S, POLL_S + (time.monotonic() - began) / 5)


async def eventually(condition, timeout_s=15):
    """The first truthy value of `condition()`, which may be async."""
    began = time.monotonic()
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < began + timeout_s, f"{condition} still gives {value!r} after {timeout_s} s"
        await asyncio.sleep(_pause_s(began))


def until(condition, timeout_s=15):
    """The first truthy value of `condition()`, blocking meanwhile."""
    began = time.monotonic()
    while not (value := condition()):
        assert time.monotonic() < began + timeout_s, f"{condition} still gives {value!r} after {timeout_s} s"
        time.sleep(_pause_s(began))
    return value
