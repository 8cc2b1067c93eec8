"""Real `serve` processes on real NATS, and foreign peers that feed their caches."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import nats

from scheduler_svc.model.codec import encode
from scheduler_svc.model.feed import Delta, PlannerUpdate, write_update
from tests.benchmarks import traffic
from tests.processes import Processes
from tests.servers import nats_cluster
from tests.waiting import until

PAGE = 2_500


class Rig:
    def __init__(self, processes, nats_url):
        self.processes = processes
        self.nats_url = nats_url

    def serve(self, peer_id, **options):
        """The fed peers send no heartbeats, so they are given longer to go stale."""
        env = {"SCHEDULER_STALE_AFTER_S": 3600, **options.pop("env", {})}
        return self.processes.serve(peer_id, nats=self.nats_url, env=env, **options)

    def feed(self, served, peer_id, whole):
        """Publish a planner as one update and then deltas, and return its `seq` once `served` has it."""
        items = list(whole.bookings.items())
        pages = [Delta(bookings=dict(items[at : at + PAGE])) for at in range(0, len(items), PAGE)]
        self.publish(served, peer_id, 0, [Delta(offers=whole.offers), *pages])
        return len(pages)

    def publish(self, served, peer_id, first_seq, deltas):
        async def send():
            client = await nats.connect(self.nats_url)
            for seq, delta in enumerate(deltas, start=first_seq):
                await client.publish(f"scheduler.v1.planner.{peer_id}", update(peer_id, seq, delta))
                await client.flush()
            await client.drain()

        traffic.run(send())
        last = {"peer_id": peer_id, "seq": first_seq + len(deltas) - 1, "fresh": True}
        until(lambda: any(last.items() <= peer.items() for peer in served.items("/v1/peers")), 120)


def update(peer_id, seq, delta):
    return encode(write_update(PlannerUpdate(peer_id=peer_id, epoch="e", seq=seq, full=not seq), delta))


def metric(served, name):
    lines = served.http.get("/metrics").text.splitlines()
    return float(next(line for line in lines if line.startswith(f"{name} ")).split()[1])


@contextmanager
def rig():
    with tempfile.TemporaryDirectory() as folder, nats_cluster() as bus, Processes(Path(folder)) as processes:
        yield Rig(processes, bus.url)
