"""What each simulated peer offers: little, so that requests collide."""

from scheduler_svc.model.quota import Quota
from scheduler_svc.model.resource import Instance, Resource
from tests.simulation.world import PEERS

INSTANCES = {"big": "abc", "small": "a"}
LABELS = {
    "a": {"rack": "r1", "model": "h100"},
    "b": {"rack": "r2", "model": "h100"},
    "c": {"rack": "r1", "model": "a100"},
    "d": {"rack": "r2", "model": "h100"},
}
H100 = {"model": "h100"}


def resource(instances, gpu=3, buffer_s=0, labels=LABELS, pack=False, tariffs=()):
    listed = [Instance(id=name, capacity={"gpu": gpu}, labels=labels[name]) for name in instances]
    return Resource(buffer_s=buffer_s, instances=listed, pack=pack, tariffs=list(tariffs))


async def furnish(world, buffer_s):
    async def furnish_one(peer):
        await peer.site.put_resource("big", resource(INSTANCES["big"]))
        await peer.site.put_resource("small", resource(INSTANCES["small"], buffer_s=buffer_s))
        await peer.quotas.put("priority", Quota(subject="peers", max_priority=100))

    for replica in world.replicas:
        await replica.start()
    for peer_id in PEERS:
        await world.call(peer_id, furnish_one)
    await world.work()
