"""The back end's parts, wired together. Without the `nomad` setting, its API calls are refused."""

import asyncio
from random import Random

import structlog
from msgspec import Struct

from scheduler_svc.backends.nomad.booking_index import BookingIndex
from scheduler_svc.backends.nomad.client import TIMEOUT_S, Down, Nomad
from scheduler_svc.backends.nomad.environments import Environments, count_runners
from scheduler_svc.backends.nomad.nodes import Nodes
from scheduler_svc.backends.nomad.provisioners import Provisioners
from scheduler_svc.backends.nomad.reconciler import Reconciler, Triggers
from scheduler_svc.backends.nomad.runners import Claims
from scheduler_svc.backends.nomad.specs import Template
from scheduler_svc.background import Background, Chore
from scheduler_svc.federation.loads import Loads
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.errors import Refused
from scheduler_svc.model.runtime import NomadState
from scheduler_svc.settings import Settings

LOAD_EVERY_S = 10

log = structlog.get_logger()


class _Parts(Struct, frozen=True):
    nomad: Nomad
    index: BookingIndex
    reconciler: Reconciler
    provisioners: Provisioners
    environments: Environments
    claims: Claims


class NomadBackend:
    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        lease: Lease,
        loads: Loads,
        background: Background,
        random: Random,
    ) -> None:
        self.chores: list[Chore] = []
        self._ledger = ledger
        self._lease = lease
        self._parts: _Parts | None = None
        if not settings.nomad:
            return
        nomad = Nomad(settings)
        template = Template(nomad, settings.nomad_template)
        index, claims = BookingIndex(ledger), Claims(ledger)
        reconciler = Reconciler(settings, ledger, lease, nomad, template, index, random)
        provisioners = Provisioners(settings, ledger, nomad, index, lambda: reconciler.state)
        environments = Environments(settings, ledger, nomad, template, lambda: reconciler.state)
        self._parts = _Parts(nomad, index, reconciler, provisioners, environments, claims)
        self.chores = [
            *Triggers(ledger, lease, background, index, claims, reconciler, random).chores,
            Chore("nomad-loads", LOAD_EVERY_S, Nodes(ledger, lease, loads, nomad).poll),
        ]

    @property
    def provisioners(self) -> Provisioners:
        return self._configured().provisioners

    @property
    def environments(self) -> Environments:
        return self._configured().environments

    @property
    def claims(self) -> Claims:
        return self._configured().claims

    def gauges(self) -> dict[str, float]:
        """For the metrics, by name."""
        if not self._parts:
            return {}
        provisioners, runners = self._ledger.state.provisioners.values(), count_runners(self._ledger.state)
        environments = self._ledger.state.environments
        return {
            "nomad_up": float(self._parts.reconciler.state is NomadState.OK),
            "nomad_target_cores": sum(map(self._parts.index.target, provisioners)) / 1000,
            "nomad_estimated_cores": sum(each.census.cpu for each in provisioners) / 1000,
            "nomad_active_jobs": sum(each.census.active for each in provisioners),
            "nomad_running_jobs": sum(each.census.running for each in provisioners),
            **{
                f"nomad_{state}_runners": sum(runners[name, state] for name in environments)
                for state in ("idle", "starting", "used")
            },
        }

    async def close(self) -> None:
        if not self._parts:
            return
        leaving = {name for name, each in self._ledger.state.provisioners.items() if each.stop_on_exit}
        try:
            if leaving and self._lease.held:
                async with asyncio.timeout(TIMEOUT_S):
                    await self._parts.reconciler.stop_workers(leaving)
        except (Down, TimeoutError):
            log.warning("workers are left running, as Nomad cannot be used", provisioners=sorted(leaving))
        finally:
            await self._parts.nomad.close()

    def _configured(self) -> _Parts:
        if not self._parts:
            raise Refused(
                f"Nomad is not set up on {self._ledger.peer_id}: start it with `--nomad URL`",
                code="nomad_not_configured",
            )
        return self._parts
