"""Books, follows and cancels over NATS. docs/build/nats.md says how to run it."""

import asyncio
import json
import os
import uuid

import nats

WORKFLOW = {"steps": [{"id": "train", "resource": "lyon/gpu", "demand": {"gpu": 2}, "duration_s": 7200}]}


async def call(bus, verb, **body):
    message = await bus.request(f"scheduler.v1.api.lyon.engine.{verb}", json.dumps(body).encode(), timeout=30)
    reply = json.loads(message.data)
    if "code" in reply:
        raise RuntimeError(f"{reply['code']}: {reply['detail']}")
    return reply


async def main():
    url, seed = os.environ["NATS_URL"], os.environ.get("NATS_SEED")
    async with await nats.connect(url, nkeys_seed=seed, inbox_prefix="_INBOX.engine") as bus:
        events = await bus.subscribe("scheduler.v1.events.lyon.*")

        result = await call(bus, "check", workflow=WORKFLOW, idempotency_key=str(uuid.uuid4()))
        if not result["available"]:
            print("not free:", result["status"], result.get("earliest_start"))
            return
        for warning in result.get("warnings", []):
            print("warning:", warning)
        own = result["scheduling_id"]
        booked = await call(bus, "confirm", scheduling_id=own, revision=result["revision"])
        print("booked:", booked["start"], booked["bookings"][0].get("access"))
        await call(bus, "cancel", scheduling_id=own)

        async for message in events.messages:
            event = json.loads(message.data)
            if event["subject"] == own:
                print("event:", event["data"]["type"])
                if event["data"]["type"] == "cancelled":
                    break


asyncio.run(main())
