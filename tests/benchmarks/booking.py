"""Holding and confirming on MongoDB: the rate on one peer, and a crowd through three.

A booking is two HTTP calls, on a replica set of one node. The baseline inserts 500 bytes with `w=majority`
and `j=true`, so the ratio varies with the disk's speed. The bookings are counted after each load.
"""

import asyncio
import json
from collections import Counter
from itertools import count
from statistics import median
from time import perf_counter

from pymongo import MongoClient

from scheduler_svc.model.time import spell_time
from tests.benchmarks import traffic
from tests.benchmarks.calendar import BEGINS
from tests.benchmarks.figure import Figure
from tests.benchmarks.rig import metric, rig
from tests.servers import mongo_replica_set
from tests.waiting import until

POOL = {"instances": [{"id": "a", "capacity": {"gpu": 8}}]}
EIGHT = {"instances": [{"id": name, "capacity": {"gpu": 8}} for name in "abcdefgh"]}
LAST_ENTRY = "scheduler_ledger_seq"


def run(seconds=4, rounds=3, clients=64, keyed_clients=32, crowd=200):
    with mongo_replica_set() as mongo:
        inserts, booked, ratio, _ = rates(mongo, POOL, clients, seconds, rounds, keyed=False)
        yield Figure("Journalled inserts, one at a time", inserts, "/s")
        yield Figure(f"Hold and confirm, {clients} clients", booked, "/s")
        yield Figure("Hold and confirm / inserts", ratio, "x", at_least=1.5)

        _, booked, ratio, entries = rates(mongo, EIGHT, keyed_clients, seconds, rounds, keyed=True)
        work = f"Keyed hold and confirm, 8 instances, {keyed_clients} clients"
        yield Figure(work, booked, "/s")
        yield Figure(f"{work} / inserts", ratio, "x", at_least=1.5)
        yield Figure(f"{work}: log entries for each", entries, "entries", at_most=0.5)
        yield from _crowd(mongo, crowd)


def rates(mongo, resource, clients, seconds, rounds, keyed):
    """The medians of inserts a second, bookings a second and their ratio, and the log entries per booking."""
    with rig() as servers:
        served, slots = servers.serve("lyon", store=mongo.fresh_url()), count()
        served.call("PUT", "/v1/resources/gpu", resource, expect=201)
        before = metric(served, LAST_ENTRY)
        pairs = [
            (_inserts(mongo, seconds), traffic.run(_book_for(served.port, clients, seconds, slots, keyed)))
            for _ in range(rounds)
        ]
        entries, total = metric(served, LAST_ENTRY) - before, next(slots)
        assert Counter(each["state"] for each in served.items("/v1/bookings")) == {"confirmed": total}
    inserts, booked = map(median, zip(*pairs, strict=True))
    return inserts, booked, median(rate / baseline for baseline, rate in pairs), entries / total


def _inserts(mongo, seconds):
    with MongoClient(mongo.fresh_url(), w="majority", journal=True) as client:
        collection = client.get_default_database().log
        collection.insert_one({})
        began, done = perf_counter(), 0
        while perf_counter() < began + seconds:
            collection.insert_one({"_id": (done := done + 1), "data": bytes(500)})
        return done / (perf_counter() - began)


async def _book(connection, key=None, **fields):
    """The status of the call that failed, or else the scheduling."""
    step = {"id": "main", "resource": "lyon/gpu", "demand": {"gpu": 1}, "duration_s": 3600}
    status, body = await connection.send(
        traffic.request("/v1/check", {"workflow": {"steps": [step]}, **fields}, key=key)
    )
    if status == 200 and (held := json.loads(body))["available"]:
        status, body = await connection.send(
            traffic.request(f"/v1/schedulings/{held['scheduling_id']}/confirm")
        )
    return status, json.loads(body)


async def _book_for(port, clients, seconds, slots, keyed):
    began, booked = perf_counter(), 0

    async def client():
        nonlocal booked
        connection = await traffic.Connection.open(port)
        while perf_counter() < began + seconds:
            start = spell_time(BEGINS + 600 * next(slots))
            _, reply = await _book(connection, start if keyed else None, start=start)
            assert reply.get("state") == "confirmed", reply
            booked += 1
        connection.transport.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return booked / (perf_counter() - began)


def _crowd(mongo, crowd):
    async def client(port):
        connection = await traffic.Connection.open(port)
        outcome = await _book(connection, start=spell_time(BEGINS), when_possible=True)
        connection.transport.close()
        return outcome

    async def everyone(ports):
        return await asyncio.gather(*(client(ports[number % len(ports)]) for number in range(crowd)))

    with rig() as servers:
        peers = [servers.serve(name, store=mongo.fresh_url()) for name in ("lyon", "paris", "nice")]
        peers[0].call("PUT", "/v1/resources/gpu", POOL, expect=201)
        until(lambda: all(each.items("/v1/resources") for each in peers))
        began = perf_counter()
        outcomes = traffic.run(everyone([each.port for each in peers]))
        took = perf_counter() - began
        until(lambda: all(each["state"] == "confirmed" for each in peers[0].items("/v1/bookings")))
        starts = Counter(each["start"] for each in peers[0].items("/v1/bookings"))
    booked = sum(reply.get("state") == "confirmed" for _, reply in outcomes)
    assert (starts.total(), max(starts.values())) == (booked, min(booked, 8))
    work = f"{crowd} clients, when_possible, three peers"
    yield Figure(f"{work}: booked", booked, "", at_least=crowd)
    yield Figure(f"{work}: got 503", sum(status == 503 for status, _ in outcomes), "", at_most=0)
    yield Figure(f"{work}: all done after", took, "s")
