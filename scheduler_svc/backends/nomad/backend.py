"""The back end's parts, wired together. Without the `nomad` setting, its API calls are refused."""

from functools import partial
from random import Random

from msgspec import Struct

from scheduler_svc.backends.nomad.booking_index import BookingIndex, Lookahead
from scheduler_svc.backends.nomad.client import Down, Nomad
from scheduler_svc.backends.nomad.environments import Environments, count_runners
from scheduler_svc.backends.nomad.nodes import LiveLoad
from scheduler_svc.backends.nomad.provisioners import Provisioners
from scheduler_svc.backends.nomad.rounds import Rounds, alters_jobs
from scheduler_svc.backends.nomad.runners import Claims, serve_bookings
from scheduler_svc.backends.nomad.specs import Template
from scheduler_svc.backends.reconciler import LOOK_EVERY_S, Reconciler
from scheduler_svc.background import Background, Chore
from scheduler_svc.federation.loads import Loads
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.model.errors import Refused
from scheduler_svc.model.runtime import NomadState
from scheduler_svc.settings import Settings

LOAD_EVERY_S = 10


class _Parts(Struct, frozen=True):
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
        self.reconcilers: list[Reconciler] = []
        self.chores: list[Chore] = []
        self._ledger = ledger
        self._parts: _Parts | None = None
        if not settings.nomad:
            return
        nomad = Nomad(settings)
        template = Template(nomad, settings.nomad_template)
        index, claims = BookingIndex(ledger), Claims(ledger)
        rounds = Rounds(settings, ledger, lease, nomad, template, index, random)
        reconciler = Reconciler(rounds, ledger, lease, background)
        provisioners = Provisioners(settings, ledger, nomad, index, partial(_state, reconciler))
        environments = Environments(settings, ledger, nomad, template, partial(_state, reconciler))
        watch = _BookingWatch(ledger, lease, background, index, claims, reconciler, random)
        self._parts = _Parts(index, reconciler, provisioners, environments, claims)
        self.reconcilers = [reconciler]
        self.chores = [
            Chore("nomad-look", LOOK_EVERY_S, watch.tick),
            Chore("nomad-loads", LOAD_EVERY_S, LiveLoad(ledger, lease, loads, nomad).poll),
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
            "nomad_up": float(self._parts.reconciler.reachable),
            "nomad_target_cores": sum(map(self._parts.index.target, provisioners)) / 1000,
            "nomad_estimated_cores": sum(each.census.cpu for each in provisioners) / 1000,
            "nomad_active_jobs": sum(each.census.active for each in provisioners),
            "nomad_running_jobs": sum(each.census.running for each in provisioners),
            **{
                f"nomad_{state}_runners": sum(runners[name, state] for name in environments)
                for state in ("idle", "starting", "used")
            },
        }

    def _configured(self) -> _Parts:
        if not self._parts:
            raise Refused(
                f"Nomad is not set up on {self._ledger.peer_id}: start it with `--nomad URL`",
                code="nomad_not_configured",
            )
        return self._parts


def _state(reconciler: Reconciler) -> NomadState:
    if isinstance(reconciler.down, Down):
        return reconciler.down.state
    return NomadState.OK if reconciler.reachable else NomadState.UNKNOWN


class _BookingWatch:
    """Acts on bookings that start or end, and on claims that expire.

    It is no part of a round, so that a slow Nomad does not delay it.
    """

    def __init__(
        self,
        ledger: Ledger,
        lease: Lease,
        background: Background,
        index: BookingIndex,
        claims: Claims,
        reconciler: Reconciler,
        random: Random,
    ) -> None:
        self._ledger = ledger
        self._lease = lease
        self._background = background
        self._index = index
        self._claims = claims
        self._reconciler = reconciler
        self._random = random
        self._targets: dict[str, int] = {}
        self._served: Lookahead | None = None  # the bookings that were last given their runners
        ledger.listen(self._on_commit)

    async def tick(self) -> None:
        self._wake()

    def _on_commit(self, commit: Commit) -> None:
        self._index.follow(commit)
        if alters_jobs(commit):
            self._served = None
        elif not any(change.table == self._ledger.state.owned.name for change in commit.changes):
            return
        self._wake()

    def _wake(self) -> None:
        if self._lease.held and self._ledger.healthy:
            self._background.wake("nomad-bookings", self._check)

    async def _check(self) -> None:
        ledger, index = self._ledger, self._index
        targets = {name: index.target(each) for name, each in ledger.state.provisioners.items()}
        if targets != self._targets:
            self._targets = targets
            self._reconciler.wake()
        if (under_way := index.with_environments()) is not self._served:
            self._served, keys = under_way, index.keys_to_serve()
            try:
                await ledger.execute(lambda tx: serve_bookings(tx, keys, ledger.epoch, self._random))
            except Exception:
                self._served = None
                raise
        await self._claims.expire()
