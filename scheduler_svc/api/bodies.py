"""Decoding what callers send: a small body inline, and a large one on a thread, out of the others' way."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from scheduler_svc.model.codec import decode

T = TypeVar("T")

LARGE_BYTES = 16 * 1024

# One at a time, as a faulty body takes many times its size to read. The throttle bounds those that wait.
_thread = ThreadPoolExecutor(1, "decoding")


async def read_body(body: bytes, into: type[T], *, ignore_unknown: bool = False) -> T:
    if len(body) < LARGE_BYTES:
        return decode(body, into, ignore_unknown=ignore_unknown)
    work = partial(decode, body, into, ignore_unknown=ignore_unknown)
    return await asyncio.get_running_loop().run_in_executor(_thread, work)
