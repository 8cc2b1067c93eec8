"""The measured load of every peer's instances. It is soon out of date, so it is not stored."""

import structlog

from scheduler_svc.federation.link import PREFIX, Link
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.codec import decode, encode
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.load import Load, LoadUpdate, Measurement, to_measurement
from scheduler_svc.model.time import to_time
from scheduler_svc.planning.query import Reading

STALE_AFTER_S = 120
AT_ONCE = 100  # instances in one message

log = structlog.get_logger()


class Loads:
    def __init__(self, ledger: Ledger, link: Link) -> None:
        self._ledger = ledger
        self._link = link
        self._readings: dict[str, dict[str, Reading]] = {}  # by resource and instance

    async def start(self) -> None:
        await self._link.bus.listen(f"{PREFIX}.usage.*", self._on_update)

    def fresh(self, resource: str) -> dict[str, Reading]:
        """By instance."""
        since, readings = self._ledger.clock() - STALE_AFTER_S, self._readings.get(resource, {})
        return {name: each for name, each in readings.items() if each.taken_at > since}

    async def put(self, resource_id: str, load: Load) -> LoadUpdate:
        """Take measurements of this peer's instances. Those that are left out keep their last."""
        async with self._ledger.searching() as state:
            stored = state.resource(resource_id)
        for instance in load:
            if instance not in stored.offer.capacities:
                raise Invalid(f"`{instance}` is not an instance of {state.peer_id}/{resource_id}")
        measured = {name: to_measurement(used, name, self._ledger.now()) for name, used in load.items()}
        self._take(state.peer_id, LoadUpdate(resource_id=resource_id, instances=measured))
        self._publish(resource_id, measured)
        return LoadUpdate(resource_id=resource_id, instances=measured)

    async def repeat(self) -> None:
        """For peers that have missed them."""
        self._readings = {resource: fresh for resource in self._readings if (fresh := self.fresh(resource))}
        for resource_id in self._ledger.state.resources:
            readings = self._readings.get(f"{self._ledger.peer_id}/{resource_id}", {}).items()
            known = {
                name: Measurement(used=each.used, time=to_time(each.taken_at)) for name, each in readings
            }
            self._publish(resource_id, known)

    def _publish(self, resource_id: str, measurements: dict[str, Measurement]) -> None:
        peer, measured = self._ledger.peer_id, list(measurements.items())
        for first in range(0, len(measured), AT_ONCE):
            update = LoadUpdate(resource_id=resource_id, instances=dict(measured[first : first + AT_ONCE]))
            self._link.bus.publish(f"{PREFIX}.usage.{peer}", encode(update))

    def _on_update(self, subject: str, data: bytes) -> None:
        try:
            if self._link.admits(peer := subject.rpartition(".")[2]):
                self._take(peer, decode(data, LoadUpdate))
        except Invalid as error:
            log.warning("message dropped", subject=subject, cause=error.detail)

    def _take(self, peer: str, update: LoadUpdate) -> None:
        readings = self._readings.setdefault(f"{peer}/{update.resource_id}", {})
        for instance, measurement in update.instances.items():
            known = readings.get(instance)
            taken_at = min(measurement.time.timestamp(), self._ledger.now())
            if not known or taken_at >= known.taken_at:
                readings[instance] = Reading(int(taken_at), measurement.used)
