"""Refusing at once what would otherwise queue. Each replica counts for itself."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from scheduler_svc.access.authenticator import Authenticator
from scheduler_svc.model import limits
from scheduler_svc.model.errors import TooMany, Unavailable
from scheduler_svc.model.time import Clock
from scheduler_svc.settings import Settings

DEFAULT_RATE = 2_000
BURST_S = 10  # a project may use this many seconds' worth of its rate at once
PROJECTS = 10_000  # whose rates are remembered
STRANGERS = 128  # sockets that have yet to show a token


class Throttle:
    def __init__(self, settings: Settings, authenticator: Authenticator, clock: Clock) -> None:
        self.requests = 0
        self.streams: Counter[str] = Counter()
        self._settings = settings
        self._authenticator = authenticator
        self._clock = clock
        self._bytes = 0
        self._stream_bytes = 0
        self._strangers = 0
        self._paid_until: dict[str, float] = {}

    def count(self, project: str) -> None:
        """Take one request from the project's rate."""
        if not (rate := self._settings.max_rate or (DEFAULT_RATE if self._authenticator.required else 0)):
            return
        now = self._clock()
        paid_until = self._paid_until.get(project, now)
        if not now <= paid_until <= now + BURST_S:  # beyond that only if the clock was set back
            paid_until = now
        paid_until += 1 / rate
        if paid_until > now + BURST_S:
            raise TooMany(f"A project may send {rate} requests a second", code="rate_limited")
        if len(self._paid_until) >= PROJECTS:
            self._paid_until.clear()
        self._paid_until[project] = paid_until

    def enter(self, size: int) -> None:
        """Admit a request with a body of this size. `leave` must follow."""
        if self.requests >= self._settings.max_requests:
            raise Unavailable("Too many requests are under way", code="overloaded")
        self.grow(size)
        self.requests += 1

    def grow(self, size: int) -> None:
        """Admit more of a body whose size was not known."""
        if self._bytes + size > limits.BODIES_BYTES:
            raise Unavailable("Too many large requests are under way", code="overloaded")
        self._bytes += size

    def leave(self, size: int) -> None:
        self.requests -= 1
        self._bytes -= size

    def keep(self, size: int) -> None:
        """Let a stream keep this many more bytes in memory. `release` must follow."""
        if self._stream_bytes + size > limits.STREAMS_BYTES:
            detail = f"The messages of all open streams may have {limits.STREAMS_BYTES} bytes together"
            raise Unavailable(detail, code="overloaded")
        self._stream_bytes += size

    def release(self, size: int) -> None:
        self._stream_bytes -= size

    @contextmanager
    def stranger(self) -> Iterator[None]:
        """Counted apart, so that sockets without a token take nothing from callers that have one."""
        if self._strangers >= STRANGERS:
            raise Unavailable("Too many streams have yet to show a token", code="overloaded")
        self._strangers += 1
        try:
            yield
        finally:
            self._strangers -= 1

    @contextmanager
    def stream(self, project: str) -> Iterator[None]:
        if self.streams[project] >= self._settings.max_streams:
            detail = f"A project may have {self._settings.max_streams} streams and waiting requests open"
            raise TooMany(detail, code="too_many_streams")
        self.streams[project] += 1
        try:
            yield
        finally:
            self.streams[project] -= 1
            if not self.streams[project]:
                del self.streams[project]
