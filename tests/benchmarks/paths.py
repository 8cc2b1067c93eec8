"""What one request costs in code and in log entries. These are counts, the same on any machine.

`python -m tests.benchmarks.paths` lists the files, in the order in which a request reaches them.
Peers are started only through `tests.sites`, so that this also runs under the released program.
"""

import asyncio
import sys
import tempfile
from collections import Counter
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from structlog.testing import capture_logs

import scheduler_svc
from tests.benchmarks.figure import Figure
from tests.sites import Federation

PACKAGE = f"{Path(scheduler_svc.__file__).parent}/"
MOST_FILES = {"Busy look-only check": 18, "Hold": 32}


def run():
    for work, calls in asyncio.run(calls_by_file()).items():
        yield Figure(f"{work}: files of the package", len(calls), "", at_most=MOST_FILES[work])
        yield Figure(f"{work}: calls in the package", calls.total(), "")
    confirmed, archived = asyncio.run(_entries())
    yield Figure("Log entries for one keyed booking on two peers", confirmed, "", at_most=8)
    yield Figure("The same, with those that move both peers' events to the history", archived, "")


async def calls_by_file():
    """For each kind of request. It is made once beforehand, so that filling a cache does not count."""
    async with _federation() as federation:
        lyon = await federation.site("lyon")
        await lyon.offer(gpu=4)
        await lyon.book(gpu=4, during="10:00-11:00")
        requests = {
            "Busy look-only check": (lyon.request(gpu=1, during="10:00-11:00", hold=False), "busy"),
            "Hold": (lyon.request(gpu=1, during="12:00-13:00"), "available"),
        }
        found = {}
        for work, (body, status) in requests.items():
            await lyon.call("POST", "/v1/check", body)
            await federation.work()
            with _counting() as found[work]:
                reply = await lyon.call("POST", "/v1/check", body)
            assert reply["status"] == status, reply
        return found


@contextmanager
def _counting():
    """Calls on the event loop's thread. A generator or coroutine counts each time it resumes."""
    calls = Counter()

    def count(frame, event, _):
        if event == "call" and (file := frame.f_code.co_filename).startswith(PACKAGE):
            calls[file.removeprefix(PACKAGE)] += 1

    sys.setprofile(count)
    try:
        yield calls
    finally:
        sys.setprofile(None)


async def _entries():
    """In both logs: until both owners have confirmed, and until neither peer has anything left to do."""
    async with _federation() as federation:
        sites = lyon, _ = [await federation.site(peer) for peer in ("lyon", "paris")]
        for site in sites:
            await site.offer(gpu=4)

        async def settled():
            entries = None
            while entries != (entries := sum(site.peer.ledger.seq for site in sites)):
                await federation.work()
            return entries

        before = await settled()
        request = lyon.request(on=["lyon/pool", "paris/pool"], gpu=1, during="10:00-11:00")
        held = await lyon.call("POST", "/v1/check", request, headers={"Idempotency-Key": "hold"})
        await lyon.call("POST", f"/v1/schedulings/{held['scheduling_id']}/confirm")
        assert [each["state"] for site in sites for each in await site.bookings()] == ["confirmed"] * 2
        return sum(site.peer.ledger.seq for site in sites) - before, await settled() - before


@asynccontextmanager
async def _federation():
    with tempfile.TemporaryDirectory() as folder, capture_logs():
        federation = Federation(Path(folder))
        try:
            yield federation
        finally:
            await federation.close()


def main():
    for work, calls in asyncio.run(calls_by_file()).items():
        print(f"{work}: {calls.total()} calls in {len(calls)} files")
        print(*(f"{count:6}  {file}" for file, count in calls.items()), sep="\n")
    print(
        "Log entries for one keyed booking on two peers: {}, and {} in the end".format(
            *asyncio.run(_entries())
        )
    )


if __name__ == "__main__":
    main()
