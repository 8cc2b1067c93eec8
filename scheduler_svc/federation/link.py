"""Calls between peers. The sender is a token of the subject, so NATS permissions vouch for it."""

import zlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import structlog
from msgspec import Struct

from scheduler_svc.bus.interface import Bus, Unreachable
from scheduler_svc.model.codec import decode, encode
from scheduler_svc.model.errors import Invalid, Problem, TooLarge
from scheduler_svc.model.names import is_id
from scheduler_svc.settings import Settings

T = TypeVar("T")

PREFIX = "scheduler.v1"
LARGEST_BYTES = 32 * 1024 * 1024  # of a message that came compressed
_GZIP, _GZIP_MAGIC = 31, b"\x1f\x8b"

log = structlog.get_logger()


class Unwritable(Unreachable):
    """The peer answered that its store cannot be written."""


class _Failure(Struct, frozen=True):
    """What is read of the problem that a peer sends in place of a reply."""

    detail: str = ""
    unwritable: bool = False


class Link:
    def __init__(self, bus: Bus, settings: Settings) -> None:
        self.bus = bus
        self.peer_id = settings.peer_id
        self.timeout_s = settings.peer_timeout_s
        self._allowed = {settings.peer_id, *settings.allow_peer} if settings.allow_peer else None

    def admits(self, peer: str) -> bool:
        return peer in self._allowed if self._allowed else bool(is_id(peer))

    async def call(self, peer: str, verb: str, message: object, reply: type[T], extra_s: float = 0) -> T:
        """Raises `Unreachable` for anything but a valid reply."""
        subject = f"{PREFIX}.peer.{peer}.{self.peer_id}.{verb}"
        if not self.admits(peer):
            raise Unreachable(f"{peer} is not an allowed peer")
        try:
            answer = await self.bus.request(subject, self._write(message), self.timeout_s + extra_s)
            return _read_reply(answer, reply)
        except (Invalid, TooLarge) as problem:
            log.warning("a call to a peer failed", subject=subject, cause=problem.detail)
            raise Unreachable(f"{peer} gave no valid answer") from None

    async def serve(self, verb: str, request: type[T], handler: Callable[[str, T], Awaitable[Any]]) -> None:
        """Answer `verb` with `handler(sender, request)`."""

        async def answer(subject: str, data: bytes) -> bytes | None:
            sender = subject.split(".")[4]
            if not self.admits(sender) or sender == self.peer_id:
                log.warning("message dropped", subject=subject, cause="the sender is not an allowed peer")
                return None
            try:
                return self._write(await handler(sender, _read(data, request)))
            except Problem as problem:
                log.warning("message dropped", subject=subject, cause=problem.detail)
                return encode(problem.document())
            except Exception:
                log.exception("handler failed", subject=subject)
                return encode(Problem("The peer failed. Its log has the cause").document())

        await self.bus.serve(f"{PREFIX}.peer.{self.peer_id}.*.{verb}", answer)

    def fits(self, message: object) -> bool:
        """Whether it can travel as a call or a reply, compressed if need be."""
        data = encode(message)
        return len(data) <= LARGEST_BYTES and len(self._packed(data)) <= self.bus.max_payload

    def _write(self, message: object) -> bytes:
        return self._packed(encode(message))

    def _packed(self, data: bytes) -> bytes:
        return data if len(data) <= self.bus.max_payload else zlib.compress(data, wbits=_GZIP)


def _read_reply(data: bytes, into: type[T]) -> T:
    try:
        return _read(data, into)
    except Invalid:
        failure = _read(data, _Failure)
        if failure.unwritable:
            raise Unwritable("its store cannot be written") from None
        if failure.detail:
            raise Invalid(f"It answered: {failure.detail:.300}") from None
        raise


def _read(data: bytes, into: type[T]) -> T:
    if data.startswith(_GZIP_MAGIC):
        try:
            data = zlib.decompressobj(_GZIP).decompress(data, LARGEST_BYTES)
        except zlib.error as error:
            raise Invalid(f"The message is not valid gzip: {error}") from None
    return decode(data, into)
