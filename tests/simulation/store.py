"""A store in memory, and a replica's unreliable connection to it."""

import asyncio

from msgspec import structs

from scheduler_svc.model.errors import Unavailable
from scheduler_svc.store.interface import FENCE_ID, LONGEST_LEASE_S, until_gap


class Disk:
    """What the replicas of a peer share. Each method but `copy` is one of `Store`, done at an instant."""

    def __init__(self, on_entry=lambda entry: None):
        self.on_entry = on_entry
        self._identity = self._snapshot = None
        self._log, self._archive = {}, {}
        self._lease = None, 0

    def copy(self):
        """As a copy of its file would be."""
        copy = Disk()
        copy._identity, copy._snapshot, copy._lease = self._identity, self._snapshot, self._lease
        copy._log, copy._archive = dict(self._log), dict(self._archive)
        return copy

    def identity(self):
        return self._identity

    def adopt(self, identity):
        self._identity = self._identity or identity
        return self._identity

    def append(self, entry):
        if entry.seq <= next(reversed(self._log), 0):
            return False
        self._log[entry.seq] = entry
        self.on_entry(entry)
        return True

    def read(self, after, limit):
        found = []
        while len(found) < limit and (entry := self._log.get(after + len(found) + 1)):
            found.append(entry)
        if len(found) < limit and after + len(found) < (last := next(reversed(self._log), 0)):
            found.append(self._log[last])
        return until_gap(found, after)

    def save_snapshot(self, snapshot):
        if not self._snapshot or self._snapshot.seq < snapshot.seq:
            self._snapshot = snapshot

    def load_snapshot(self):
        return self._snapshot

    def compact(self, upto):
        for seq, entry in self._log.items():
            if seq <= upto and entry.data is not None:
                self._log[seq] = structs.replace(entry, data=None)

    def forget(self, upto):
        self._log = {seq: entry for seq, entry in self._log.items() if seq > upto or entry.id == FENCE_ID}

    def discard(self, kind, keys):
        for key in keys:
            self._archive.pop((kind, key), None)

    def archive(self, records):
        self._archive.update({(record.kind, record.key): record for record in records})

    def lookup(self, kind, key):
        return self._archive.get((kind, key))

    def search(self, wanted):
        return [
            record
            for (kind, key), record in sorted(self._archive.items(), reverse=wanted.descending)
            if kind == wanted.kind
            if (not wanted.after or key < wanted.after if wanted.descending else key > wanted.after)
            if wanted.project in (None, record.project) and wanted.state in (None, record.state)
            if record.start < wanted.until and record.end > wanted.since
        ][: wanted.limit]

    def lease(self, holder, now, ttl_s):
        if taken := self._lease[0] == holder or not now < self._lease[1] <= now + LONGEST_LEASE_S:
            self._lease = holder, now + ttl_s
        return taken


def _remote(method):
    async def call(self, *arguments):
        return await self._call(method, arguments)

    return call


class SimulatedStore:
    def __init__(self, disk, weather, crash=lambda: None):
        self.down = False
        self._disk = disk
        self._weather = weather
        self._crash = crash

    identity = _remote(Disk.identity)
    adopt = _remote(Disk.adopt)
    append = _remote(Disk.append)
    read = _remote(Disk.read)
    save_snapshot = _remote(Disk.save_snapshot)
    load_snapshot = _remote(Disk.load_snapshot)
    compact = _remote(Disk.compact)
    forget = _remote(Disk.forget)
    discard = _remote(Disk.discard)
    archive = _remote(Disk.archive)
    lookup = _remote(Disk.lookup)
    search = _remote(Disk.search)
    lease = _remote(Disk.lease)

    async def close(self):
        self.down = True

    async def _call(self, method, arguments):
        weather, writes = self._weather, method in (Disk.append, Disk.archive, Disk.save_snapshot)
        await self._travel(may_crash=writes)
        if self.down or weather.strikes("refuse"):
            raise Unavailable("the store refused")
        if writes and weather.strikes("write_late"):
            asyncio.get_running_loop().call_later(weather.long_delay(), method, self._disk, *arguments)
            await self._time_out()
        result = method(self._disk, *arguments)
        if writes:
            await self._travel(may_crash=True)
            if weather.strikes("time_out"):
                await self._time_out()
        elif result:
            await self._travel(may_crash=False)  # so that what was read may be stale on arrival
        return result

    async def _travel(self, *, may_crash):
        if may_crash and self._weather.strikes("crash"):
            self._crash()
        await asyncio.sleep(self._weather.latency())

    async def _time_out(self):
        await asyncio.sleep(self._weather.random.choice([0.1, 4]))
        raise Unavailable("the store did not answer in time")
