"""What every bus does with a message: check it on the way out, and run its callback on the way in."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable

import structlog

from scheduler_svc.bus.interface import Handler, Listener
from scheduler_svc.model.errors import Invalid, TooLarge

MAX_RUNNING = 5_000  # above the default `max_requests`, so that callers get a refusal and not silence
CLOSE_WAIT_S = 2.0
# NATS drops a connection whose control line passes 4 kB, and reads white space as the subject's end.
MAX_SUBJECT_BYTES = 2048
SUBJECT = re.compile(r"[^\s.*>]+(\.[^\s.*>]+)*")

Reply = Callable[[bytes], Awaitable[None]]

log = structlog.get_logger()


def check_message(subject: str, data: bytes, max_payload: int) -> None:
    if len(subject.encode()) > MAX_SUBJECT_BYTES or not SUBJECT.fullmatch(subject):
        raise Invalid(f"cannot send to {subject[:100]!r}: a subject is a few plain words with dots between")
    if len(data) > max_payload:
        raise TooLarge(f"a message of {len(data)} bytes is above the bus's limit of {max_payload}")


def notify(listener: Listener, subject: str, data: bytes) -> None:
    try:
        listener(subject, data)
    except Exception:
        log.exception("listener failed", subject=subject)


class Service:
    """One served subject: its handler, and a bounded number of running calls."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self.running: dict[asyncio.Task[None], None] = {}  # a set that keeps its order

    def start(self, subject: str, data: bytes, reply: Reply | None) -> None:
        if len(self.running) >= MAX_RUNNING:
            log.warning("request dropped: too many are running", subject=subject, running=MAX_RUNNING)
            return
        task = asyncio.create_task(self._answer(subject, data, reply))
        self.running[task] = None
        task.add_done_callback(self.running.pop)

    async def _answer(self, subject: str, data: bytes, reply: Reply | None) -> None:
        try:
            answer = await self._handler(subject, data)
            if answer is not None and reply is not None:
                await reply(answer)
        except Exception:
            log.exception("handler failed", subject=subject)


async def finish(services: Iterable[Service]) -> None:
    """Give the running calls a short time, and cancel the rest."""
    tasks = [task for service in services for task in service.running if task is not asyncio.current_task()]
    if tasks:
        await asyncio.wait(tasks, timeout=CLOSE_WAIT_S)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
