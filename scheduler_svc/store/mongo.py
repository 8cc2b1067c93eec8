"""A store in one MongoDB database, on a standalone server or a replica set. The only user of motor.

Motor's fixes end in May 2027, and moving to pymongo's own asynchronous client touches only this module.
Values over 4 MiB are stored in chunks.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from typing import Any, Self
from uuid import uuid4

from bson.errors import BSONError
from motor.motor_asyncio import AsyncIOMotorClient, AsyncIOMotorCollection
from msgspec.structs import asdict
from pymongo import IndexModel, ReplaceOne, WriteConcern
from pymongo.errors import DuplicateKeyError, PyMongoError

from scheduler_svc.model.errors import Misconfigured, Unavailable
from scheduler_svc.store.interface import (
    FENCE,
    FENCE_ID,
    FORMAT,
    LONGEST_LEASE_S,
    Archived,
    Damaged,
    Entry,
    Identity,
    Search,
    Snapshot,
    refuse_newer,
    until_gap,
)

Document = Mapping[str, Any]
Collection = AsyncIOMotorCollection[Document]

TIMEOUT_S = 5.0
CHUNK_BYTES = 4 * 1024 * 1024
ARCHIVE_BATCH = 1000
# It holds the documents `identity`, `snapshot`, `forgotten` and `lease`, and marks the database as ours.
META = "scheduler"
ARCHIVE_INDEXES = (
    ("kind", "key", "start", "end"),
    ("kind", "project", "key", "state", "start", "end"),
    ("kind", "state", "key", "start", "end"),
)


class MongoStore:
    def __init__(self, client: AsyncIOMotorClient[Document], *, standalone: bool, read_only: bool) -> None:
        self._client = client
        self._standalone = standalone
        self._read_only = read_only
        # Asked for a majority, MongoDB leaves the wait for its journal to replication. A standalone
        # server has no replication, and would answer at once.
        durable = WriteConcern(w=1 if standalone else "majority", j=True)
        self._db = client.get_default_database(write_concern=durable)
        self._meta = self._db[META]
        self._log = self._db["log"]
        self._chunks = self._db["snapshot_chunks"]
        self._archive = self._db["archive"]
        self._overflow = self._db["overflow"]  # the data of entries and records too large for one document

    @classmethod
    async def open(cls, url: str, *, read_only: bool = False) -> Self:
        client = _client(url)
        try:
            hello = await client.get_default_database().command("hello")
            standalone = "setName" not in hello and hello.get("msg") != "isdbgrid"
            store = cls(client, standalone=standalone, read_only=read_only)
            await store._prepare()
        except BaseException as error:
            await asyncio.to_thread(client.close)
            if isinstance(error, PyMongoError):
                raise Misconfigured(f"cannot open the store {_public(url)}: {_cause(error)}") from None
            raise
        return store

    async def _prepare(self) -> None:
        """Nothing is written until the database is known to be new, or ours and of a known format."""
        name = self._db.name
        collections = await self._db.list_collection_names()
        if collections and META not in collections:
            raise Misconfigured(f"{name} is another program's database, not a scheduler-svc store")
        if found := await self._meta.find_one({"_id": "identity"}):
            refuse_newer(found["format"], f"the store {name}")
        if self._read_only:
            return
        if not found:
            with suppress(DuplicateKeyError):
                await self._meta.insert_one({"_id": "identity", "format": FORMAT})
        elif found["format"] < FORMAT:
            if "peer_id" in found:
                await self._fence()
            await self._meta.update_one({"_id": "identity"}, {"$max": {"format": FORMAT}})
        await self._chunks.create_index("seq")
        await self._overflow.create_indexes([IndexModel("seq"), IndexModel("record")])
        await self._archive.create_indexes([IndexModel(list(fields)) for fields in ARCHIVE_INDEXES])

    async def _fence(self) -> None:
        while True:
            # The majority's view may lag behind the log, which then refuses the number.
            last = await self._log.find_one({}, {"_id": 1}, sort=[("_id", -1)])
            if await self.append(Entry(last["_id"] + 1 if last else 1, FENCE_ID, FENCE)):
                return

    async def identity(self) -> Identity | None:
        async with _answering():
            found = await self._meta.find_one({"_id": "identity", "peer_id": {"$exists": True}}, {"_id": 0})
        return Identity(**found) if found else None

    async def adopt(self, identity: Identity) -> Identity:
        if standing := await self.identity():
            return standing
        async with _answering():
            unowned = {"_id": "identity", "peer_id": {"$exists": False}}
            await self._meta.update_one(unowned, {"$set": asdict(identity)})
        if standing := await self.identity():
            return standing
        raise Unavailable("the MongoDB store lost its identity document")

    async def append(self, entry: Entry) -> bool:
        data = await self._spill(entry.data, seq=entry.seq)
        async with _answering():
            try:
                await self._log.insert_one({"_id": entry.seq, "id": entry.id, "data": data})
            except DuplicateKeyError:
                return False
        # The number of a forgotten entry is free again. Nobody reads what a slow replica puts there.
        return entry.seq > await self._forgotten()

    async def read(self, after: int, limit: int) -> list[Entry]:
        async with _answering():
            cursor = self._log.find({"_id": {"$gt": after}}, sort=[("_id", 1)], limit=limit, batch_size=limit)
            found = await cursor.to_list(limit)
        if not found:
            return []
        if after < await self._forgotten():
            return [Entry(after + 1, "", None)]
        if not await self._is_durable(self._log, found[-1]["_id"], id=found[-1]["id"]):
            raise Unavailable("the MongoDB store lost an entry that it had not yet journalled")
        entries = [Entry(each["_id"], each["id"], await self._gather(each["data"])) for each in found]
        return until_gap(entries, after)

    async def _forgotten(self) -> int:
        async with _answering():
            found = await self._meta.find_one({"_id": "forgotten"})
        return int(found["upto"]) if found else 0

    async def save_snapshot(self, snapshot: Snapshot) -> None:
        """Write the chunks under a token of their own, then point the head at them.

        The head's `seq` only rises, so other chunks at or below it can never become visible.
        """
        token = uuid4().hex
        counts = [
            await _write_chunks(self._chunks, f"{token}.{number}", part, seq=snapshot.seq, token=token)
            for number, part in enumerate(snapshot.parts)
        ]
        await self._set_if(
            {"_id": "snapshot", "seq": {"$lt": snapshot.seq}},
            {"seq": snapshot.seq, "token": token, "counts": counts},
        )
        head = await self._head()
        if head and await self._is_durable(self._meta, "snapshot", token=head["token"]):
            async with _answering():
                older = {"seq": {"$lte": head["seq"]}, "token": {"$ne": head["token"]}}
                await self._chunks.delete_many(older)

    async def load_snapshot(self) -> Snapshot | None:
        head = await self._head()
        while head:
            if (parts := await self._parts(head)) is not None:
                return Snapshot(head["seq"], parts)
            previous, head = head, await self._head()
            if head == previous:
                raise Damaged(f"snapshot {previous['seq']}", "lacks a part")
        return None

    async def _head(self) -> Document | None:
        async with _answering():
            return await self._meta.find_one({"_id": "snapshot"})

    async def _parts(self, head: Document) -> list[bytes] | None:
        """None if a chunk is gone, as when a newer snapshot has replaced this one meanwhile."""
        parts = []
        for number, count in enumerate(head["counts"]):
            if (part := await _read_chunks(self._chunks, f"{head['token']}.{number}", count)) is None:
                return None
            parts.append(part)
        return parts

    async def compact(self, upto: int) -> None:
        # Entries are emptied in order, so the empty ones are a prefix and the work starts at its end.
        async with _answering():
            last = await self._log.find_one({"_id": {"$lte": upto}, "data": None}, sort=[("_id", -1)])
        async with _answering():
            span = {"$gt": last["_id"] if last else -1, "$lte": upto}
            await self._log.update_many({"_id": span}, {"$set": {"data": None}}, hint="_id_")
        async with _answering():
            await self._overflow.delete_many({"seq": {"$lte": upto}})

    async def forget(self, upto: int) -> None:
        await self._set_if({"_id": "forgotten", "upto": {"$lt": upto}}, {"upto": upto})
        async with _answering():
            await self._log.delete_many({"_id": {"$lte": upto}, "id": {"$ne": FENCE_ID}})

    async def archive(self, records: Sequence[Archived]) -> None:
        for first in range(0, len(records), ARCHIVE_BATCH):
            batch: list[ReplaceOne[Document]] = []
            for record in records[first : first + ARCHIVE_BATCH]:
                name = _record_id(record.kind, record.key)
                data = await self._spill(record.data, record=name)
                batch.append(ReplaceOne({"_id": name}, asdict(record) | {"data": data}, upsert=True))
            async with _answering():
                await self._archive.bulk_write(batch)

    async def discard(self, kind: str, keys: Sequence[str]) -> None:
        names = {"$in": [_record_id(kind, key) for key in keys]}
        async with _answering():
            await self._archive.delete_many({"_id": names})
            await self._overflow.delete_many({"record": names})

    async def lookup(self, kind: str, key: str) -> Archived | None:
        async with _answering():
            found = await self._archive.find_one({"_id": _record_id(kind, key)}, {"_id": 0})
        return await self._archived(found) if found else None

    async def search(self, search: Search) -> list[Archived]:
        equal = {"kind": search.kind, "project": search.project, "state": search.state}
        query = {
            **{field: value for field, value in equal.items() if value is not None},
            "key": {"$lt" if search.descending and search.after else "$gt": search.after},
            "start": {"$lt": search.until},
            "end": {"$gt": search.since},
        }
        order = [("key", -1 if search.descending else 1)]
        async with _answering():
            cursor = self._archive.find(query, {"_id": 0}, sort=order, limit=search.limit)
            found = await cursor.to_list(search.limit)
        return [await self._archived(each) for each in found]

    async def _archived(self, found: Document) -> Archived:
        return Archived(**{**found, "data": await self._gather(found["data"]) or b""})

    async def _spill(self, data: bytes | None, **owner: object) -> bytes | Document | None:
        """What a document holds for this data: the data itself, or if it is large, where its chunks are.

        Chunks are named by their content and owner, so a repeated or a rival write spoils none.
        """
        if data is None or len(data) <= CHUNK_BYTES:
            return data
        name = sha256(repr(owner).encode() + data).hexdigest()
        return {"name": name, "count": await _write_chunks(self._overflow, name, data, **owner)}

    async def _gather(self, held: bytes | Document | None) -> bytes | None:
        if isinstance(held, Mapping):
            return await _read_chunks(self._overflow, held["name"], held["count"])
        return held

    async def lease(self, holder: str, now: float, ttl_s: float) -> bool:
        over = [{"until": {"$lte": now}}, {"until": {"$gt": now + LONGEST_LEASE_S}}]
        free = {"_id": "lease", "$or": [{"holder": holder}, *over]}
        return await self._set_if(free, {"holder": holder, "until": now + ttl_s})

    async def close(self) -> None:
        await asyncio.to_thread(self._client.close)

    async def _is_durable(self, collection: Collection, key: object, **seen: str) -> bool:
        """Whether a document that was just read will outlast a crash.

        A standalone server shows writes before it journals them, but any write waits for the journal. This
        one changes nothing. It must match, as the server may have restarted without the document.
        """
        if not self._standalone or self._read_only:
            return True
        async with _answering():
            return (await collection.update_one({"_id": key, **seen}, {"$set": seen})).matched_count > 0

    async def _set_if(self, condition: Document, fields: Document) -> bool:
        """Set the fields of a document that meets the condition or does not exist yet."""
        async with _answering():
            try:
                await self._meta.update_one(condition, {"$set": fields}, upsert=True)
            except DuplicateKeyError:
                # Another writer may have just created a document that meets the condition.
                return (await self._meta.update_one(condition, {"$set": fields})).matched_count > 0
        return True


async def _write_chunks(collection: Collection, name: str, data: bytes, **fields: object) -> int:
    """Returns their number."""
    offsets = range(0, len(data), CHUNK_BYTES)
    for index, offset in enumerate(offsets):
        chunk = {**fields, "data": data[offset : offset + CHUNK_BYTES]}
        async with _answering():
            await collection.replace_one({"_id": f"{name}.{index}"}, chunk, upsert=True)
    return len(offsets)


async def _read_chunks(collection: Collection, name: str, count: int) -> bytes | None:
    """None if one is gone."""
    pieces = []
    for index in range(count):
        async with _answering():
            chunk = await collection.find_one({"_id": f"{name}.{index}"})
        if chunk is None:
            return None
        pieces.append(chunk["data"])
    return b"".join(pieces)


def _client(url: str) -> AsyncIOMotorClient[Document]:
    if not re.match(r"[^/]*//[^/]*/[^?]", url):
        raise Misconfigured("the store's URL names no database: write mongodb://HOST/DB")
    if "@" in url.split("/", 3)[3].partition("?")[0]:
        raise Misconfigured("the store's URL is malformed: percent-encode its user name and password")
    try:
        return AsyncIOMotorClient(
            url,
            readConcernLevel="majority",
            readPreference="primary",
            timeoutMS=int(TIMEOUT_S * 1000),
            serverSelectionTimeoutMS=int(TIMEOUT_S * 1000),
            connectTimeoutMS=int(TIMEOUT_S * 1000),
        )
    except (PyMongoError, ValueError) as error:
        raise Misconfigured(f"the store's URL is unusable: {_cause(error)}") from None


@asynccontextmanager
async def _answering() -> AsyncIterator[None]:
    try:
        # The driver's own limit does not cover the wait for one of motor's threads.
        async with asyncio.timeout(TIMEOUT_S + 1):
            yield
    except (PyMongoError, BSONError) as error:
        raise Unavailable(f"the MongoDB store failed: {_cause(error)}") from error
    except TimeoutError:
        raise Unavailable("the MongoDB store did not answer in time") from None


def _record_id(kind: str, key: str) -> Document:
    return {"kind": kind, "key": key}


def _public(url: str) -> str:
    """The URL without its credentials and options, either of which may hold a password."""
    scheme, _, hosts, path = url.split("/", 3)
    return f"{scheme}//{hosts.rpartition('@')[2]}/{path.partition('?')[0]}"


def _cause(error: Exception) -> str:
    """The driver's message, without the state dump that follows it."""
    message = re.sub(r"://\S*@", "://", str(error))
    return re.split(r" \(configured timeouts|, Timeout:|, full error", message)[0]
