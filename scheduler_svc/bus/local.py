"""A bus within one process that behaves like NATS. The same calls always give the same deliveries."""

import asyncio
import re
from collections import deque
from collections.abc import Callable

from msgspec import Struct

from scheduler_svc.bus.delivery import Reply, Service, check_message, finish, notify
from scheduler_svc.bus.interface import HEADER_BYTES, Handler, Listener, Unreachable

MAX_PAYLOAD = 1024 * 1024
WILDCARDS = {"*": r"[^.]+", ">": r".+"}


class Subscription(Struct, frozen=True):
    bus: "LocalBus"
    receive: Callable[[str, bytes, Reply | None], None]


class Group(Struct, frozen=True):
    """A queue group: each matching message goes to one member. A listener has a group of its own."""

    pattern: re.Pattern[str]
    members: deque[Subscription]


class LocalNetwork:
    """Stands in for the server: every bus that connects to it hears the others."""

    def __init__(self) -> None:
        self._groups: dict[object, Group] = {}

    def connect(self) -> "LocalBus":
        return LocalBus(self)

    def subscribe(self, subject: str, group: object, subscription: Subscription) -> None:
        pattern = re.compile(r"\.".join(WILDCARDS.get(word, re.escape(word)) for word in subject.split(".")))
        self._groups.setdefault(group, Group(pattern, deque())).members.append(subscription)

    def unsubscribe(self, bus: "LocalBus") -> None:
        self._groups = {
            key: Group(group.pattern, members)
            for key, group in self._groups.items()
            if (members := deque(member for member in group.members if member.bus is not bus))
        }

    def send(self, subject: str, data: bytes, reply: Reply | None) -> bool:
        """Queue the deliveries on the event loop. Returns whether anybody subscribes."""
        groups = [group for group in self._groups.values() if group.pattern.fullmatch(subject)]
        for group in groups:
            asyncio.get_running_loop().call_soon(group.members[0].receive, subject, data, reply)
            group.members.rotate(-1)
        return bool(groups)


class LocalBus:
    def __init__(self, network: LocalNetwork) -> None:
        self._network = network
        self._services: list[Service] = []
        self._receiving = True
        self._connected = True

    @property
    def max_payload(self) -> int:
        return MAX_PAYLOAD

    @property
    def connected(self) -> bool:
        return self._connected

    def publish(self, subject: str, data: bytes, content_type: str = "") -> None:
        check_message(subject, data, MAX_PAYLOAD - (HEADER_BYTES if content_type else 0))
        if self._connected:
            self._network.send(subject, data, None)

    async def flush(self) -> set[str]:
        self._require_connection()
        await asyncio.sleep(0)
        return set()

    async def request(self, subject: str, data: bytes, timeout_s: float) -> bytes:
        check_message(subject, data, MAX_PAYLOAD)
        self._require_connection()
        answered: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()

        async def reply(answer: bytes) -> None:
            check_message(subject, answer, MAX_PAYLOAD)
            if not answered.done():
                answered.set_result(answer)

        if not self._network.send(subject, data, reply):
            raise Unreachable(f"nobody serves {subject}")
        try:
            async with asyncio.timeout(timeout_s):
                return await answered
        except TimeoutError:
            raise Unreachable(f"no reply from {subject} within {timeout_s:g} s") from None

    async def listen(self, subject: str, listener: Listener) -> None:
        self._subscribe(subject, object(), lambda to, data, _: notify(listener, to, data))

    async def serve(self, subject: str, handler: Handler) -> None:
        service = Service(handler)
        self._subscribe(subject, subject, service.start)
        self._services.append(service)

    async def close(self) -> None:
        self._receiving = False
        self._network.unsubscribe(self)
        await finish(self._services)
        self._connected = False

    def _subscribe(
        self, subject: str, group: object, callback: Callable[[str, bytes, Reply | None], None]
    ) -> None:
        def receive(to: str, data: bytes, reply: Reply | None) -> None:
            if self._receiving:
                callback(to, data, reply)

        self._require_connection()
        self._network.subscribe(subject, group, Subscription(self, receive))

    def _require_connection(self) -> None:
        if not self._connected:
            raise Unreachable("the bus is closed")
