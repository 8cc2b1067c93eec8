"""Write the stores of two peers as a crash would leave them, after each log entry of one scheduling's life.

This runs under the released program, which also notes how it goes on from each crash. Tests call `go_on` too.
"""

import asyncio
import json
import sys
from pathlib import Path

from scheduler_svc.store import open_store
from tests.operating import commands
from tests.sites import Federation, iso

PEERS = ("lyon", "paris")
WISH = {"on": ["lyon/pool", "paris/pool"], "gpu": 1, "during": "10:00-11:00"}
KEY = {"Idempotency-Key": "k"}
# By the states of the scheduling, of the coordinator's own booking and of the other owner's.
HALF_DONE = {
    "an open hold": ["held", "draft", "draft"],
    "an undecided intent": ["confirming", "draft", "draft"],
    "a prepared booking": ["confirming", "prepared", "prepared"],
    "an undelivered decision": ["confirmed", "confirmed", "prepared"],
}


async def live(folder):
    """Each peer's identity, the entries of both logs in the order of writing, and how many came first."""
    federation, written = Federation(folder), []
    sites = lyon, _ = [await federation.site(peer) for peer in PEERS]
    for site in sites:
        site.store.append = _noting(site, written)
        await site.offer(gpu=1)
    await federation.work()
    set_up = len(written)

    held = await lyon.call("POST", "/v1/check", lyon.request(**WISH), headers=KEY)
    path = f"/v1/schedulings/{held['scheduling_id']}"
    await lyon.call("POST", f"{path}/confirm")
    await lyon.call("PATCH", path, {"end": iso("12:00")})
    await lyon.call("DELETE", path, expect=204)
    identities = {site.id: await site.store.identity() for site in sites}
    await federation.close()
    return identities, written, set_up


def _noting(site, written):
    append = site.store.append

    async def noting(entry):
        if done := await append(entry):
            written.append((site.id, entry))
        return done

    return noting


async def write(stores, identities, entries):
    for peer, url in stores.items():
        store = await open_store(url)
        await store.adopt(identities[peer])
        for entry in (entry for writer, entry in entries if writer == peer):
            assert await store.append(entry)
        await store.close()
    return stores


async def go_on(stores):
    """What the peers show when they open, once they have recovered, and after the user has tried again."""
    federation = Federation(Path())
    try:
        sites = lyon, _ = [await federation.site(peer, store=stores[peer]) for peer in PEERS]
        seen = {"opened": await _lists(sites)}
        for time in ("08:01", "08:02"):
            await federation.at(time)
        seen["recovered"] = _outline(await _lists(sites))

        held = await lyon.call("POST", "/v1/check", lyon.request(**WISH), headers=KEY)
        path = f"/v1/schedulings/{held.get('scheduling_id')}"
        seen["confirmation"] = (await lyon.http.post(f"{path}/confirm")).status_code
        await federation.at("08:10")
        seen["tried again"] = _outline(await _lists(sites))

        await lyon.http.delete(path)
        await lyon.book(**WISH | {"during": "09:00-13:00"})
        seen["booked anew"] = _outline(await _lists(sites))["bookings"]
        return seen
    finally:
        await federation.close()


async def _lists(sites):
    bookings = [each for site in sites for each in await site.bookings()]
    return {"schedulings": await sites[0].items("/v1/schedulings"), "bookings": bookings}


def _outline(lists):
    """Without ids, which are random for what is made after the crash."""
    return {
        name: sorted([each["state"], each.get("start"), each.get("end")] for each in items)
        for name, items in lists.items()
    }


def main(folder, *mongo_urls):
    """The half-done steps are also written to MongoDB, which needs two URLs for each, and backed up."""
    folder, mongo_urls = Path(folder), iter(mongo_urls)
    identities, written, set_up = asyncio.run(live(folder))
    crashes, half_done = [], {}
    for count in range(set_up, len(written) + 1):

        def stores_at(url_of, entries=written[:count]):
            return asyncio.run(write({peer: url_of(peer) for peer in PEERS}, identities, entries))

        stem = f"{folder}/{count}"
        stores = stores_at(lambda peer, stem=stem: f"sqlite:{stem}-{peer}.db")
        seen = asyncio.run(go_on(stores_at(lambda peer, stem=stem: f"sqlite:{stem}-{peer}-copy.db")))
        crashes.append({"stores": stores, "seen": seen})

        states = [each["state"] for items in seen["opened"].values() for each in items]
        for name in [name for name in HALF_DONE if HALF_DONE[name] == states and name not in half_done]:
            on_mongo = stores_at(lambda _: next(mongo_urls))
            backups = {peer: f"{stem}-{peer}.backup" for peer in PEERS}
            commands.run("backup", backups["lyon"], "--store", on_mongo["lyon"])
            commands.run("backup", backups["paris"], "--store", stores["paris"])
            half_done[name] = {"stores": on_mongo, "backups": backups, "seen": seen}
    (folder / "crashes.json").write_text(json.dumps({"all": crashes, "half done": half_done}))


if __name__ == "__main__":
    main(*sys.argv[1:])
