"""The runtime's parts, wired together."""

from random import Random

from scheduler_svc.background import Background, Chore
from scheduler_svc.federation.loads import Loads
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.settings import Settings


class Runtime:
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

    def gauges(self) -> dict[str, float]:
        """For the metrics, by name."""
        return {}

    async def close(self) -> None:
        pass
