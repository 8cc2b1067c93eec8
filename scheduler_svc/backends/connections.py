"""This peer's back ends, each with its reconciler."""

from collections.abc import Awaitable, Callable, Iterable

from scheduler_svc.backends.enforcement.cluster import Cluster, NotConnected
from scheduler_svc.backends.enforcement.enforcer import Enforcer
from scheduler_svc.backends.kubernetes.cluster import Kubernetes
from scheduler_svc.backends.kubernetes.kubeconfig import Kubeconfig
from scheduler_svc.backends.reconciler import Reconciler
from scheduler_svc.backends.slurm.cluster import SlurmCluster
from scheduler_svc.backends.slurm.commands import Commands
from scheduler_svc.background import Background
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.backend import BackendKind, BackendView
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.settings import Settings


class Backends:
    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        lease: Lease,
        background: Background,
        report_now: Callable[[], Awaitable[None]],
        nomad: Iterable[Reconciler],
    ) -> None:
        clusters = {BackendKind.SLURM: _slurm(settings), BackendKind.KUBERNETES: _kubernetes(settings)}
        self.enforcers = {kind: Enforcer(kind, each, ledger, report_now) for kind, each in clusters.items()}
        self.reconcilers = [Reconciler(each, ledger, lease, background) for each in self.enforcers.values()]
        self.reconcilers += nomad
        self.chores = [chore for each in self.reconcilers for chore in each.chores]

    def list(self, paging: Paging) -> Page[BackendView]:
        in_use = ((str(each.backend.kind), each) for each in self.reconcilers if each.backend.in_use)
        return paging.page(in_use, Reconciler.view)

    async def close(self) -> None:
        for each in self.reconcilers:
            await each.backend.close()


def _slurm(settings: Settings) -> Cluster:
    if settings.slurm:
        return SlurmCluster(settings.peer_id, Commands())
    return NotConnected(f"{settings.peer_id} was started without `--slurm`")


def _kubernetes(settings: Settings) -> Cluster:
    if settings.kubeconfig:
        return Kubernetes(Kubeconfig(settings.kubeconfig), settings.peer_id)
    return NotConnected(f"{settings.peer_id} was started without `--kubeconfig`")
