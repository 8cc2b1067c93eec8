"""A bus that drops, delays, repeats and reorders messages, and cuts replicas off."""

import asyncio
from fnmatch import fnmatchcase

from scheduler_svc.bus.delivery import Service, notify
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.bus.local import MAX_PAYLOAD


class Network:
    def __init__(self, weather):
        self.weather = weather
        self.listeners = []  # (pattern, bus, callback)
        self.servers = []
        self.published = []  # (subject, data) of all that the bus has taken

    def leave(self, bus):
        self.listeners = [each for each in self.listeners if each[1] is not bus]
        self.servers = [each for each in self.servers if each[1] is not bus]

    def carry(self, sender, receiver, deliver, *message):
        weather = self.weather
        if not (sender.reachable and receiver.reachable) or weather.strikes("drop"):
            return
        delay_s = weather.long_delay() if weather.strikes("delay") else weather.latency()
        receiver.process.call_later(delay_s, deliver, *message)
        if weather.strikes("repeat"):
            receiver.process.call_later(weather.long_delay(), deliver, *message)


class SimulatedBus:
    max_payload = MAX_PAYLOAD
    connected = True  # a replica that is cut off learns so only from its timeouts

    def __init__(self, network, process):
        self.process = process
        self.cut_off = False
        self._network = network

    @property
    def reachable(self):
        return self.process.alive and not self.cut_off

    def publish(self, subject, data, content_type=""):
        if self.reachable:
            self._network.published.append((subject, data))
        for bus, listener in _matching(self._network.listeners, subject):
            self._network.carry(self, bus, notify, listener, subject, data)

    async def flush(self):
        taken = self.reachable
        await asyncio.sleep(self._network.weather.latency())
        if not taken:
            raise Unreachable("the bus did not answer")
        return set()

    async def request(self, subject, data, timeout_s):
        network = self._network
        if not (servers := _matching(network.servers, subject)):
            raise Unreachable(f"nobody serves {subject}")
        server, service = network.weather.random.choice(servers)
        answered = asyncio.get_running_loop().create_future()

        async def reply(answer):
            network.carry(server, self, lambda: answered.done() or answered.set_result(answer))

        network.carry(self, server, service.start, subject, data, reply)
        try:
            async with asyncio.timeout(timeout_s):
                return await answered
        except TimeoutError:
            raise Unreachable(f"no reply from {subject}") from None

    async def listen(self, subject, listener):
        self._network.listeners.append((subject, self, listener))

    async def serve(self, subject, handler):
        self._network.servers.append((subject, self, Service(handler)))

    async def close(self):
        self._network.leave(self)


def _matching(subscriptions, subject):
    return [(bus, callback) for pattern, bus, callback in subscriptions if fnmatchcase(subject, pattern)]
