"""Makes a back end match the ledger, in rounds: compare, mend, conclude.

Only the replica that holds the lease writes. No round depends on the one before it, so a round may be
interrupted anywhere. No check waits for one.
"""

import structlog

from scheduler_svc.backends.interface import Down, Reconciled
from scheduler_svc.background import Background, Chore, run_together
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.model.backend import BackendView
from scheduler_svc.model.time import FOREVER, to_end

ROUND_EVERY_S = 5
LOOK_EVERY_S = 0.25  # how often to see whether a round is due before the regular one
AT_ONCE = 8
LISTED = 100  # differences in the view

log = structlog.get_logger()


class Reconciler:
    def __init__(self, backend: Reconciled, ledger: Ledger, lease: Lease, background: Background) -> None:
        self.backend = backend
        self.reachable = False
        self.down: Down | None = None  # why it is not reachable, once it has been tried
        self.chores = [
            Chore(backend.kind, ROUND_EVERY_S, self._regular),
            Chore(f"{backend.kind}-due", LOOK_EVERY_S, self._when_due),
        ]
        self._ledger = ledger
        self._lease = lease
        self._background = background
        self._task = f"{backend.kind}-round"
        self._due: float = 0
        self._reconciled_at: int | None = None
        self._differences: list[str] = []
        ledger.listen(self._on_commit)

    def view(self) -> BackendView:
        leads = self._lease.held
        return BackendView(
            kind=self.backend.kind,
            reachable=self.reachable,
            detail=self.down.detail if self.down else None if self.reachable else "It has not answered yet",
            version=self.backend.facts.version,
            leads=leads,
            reconciled_at=to_end(self._reconciled_at) if leads else None,
            differences=self._differences if leads else [],
            not_enforced=self.backend.facts.not_enforced,
        )

    def wake(self) -> None:
        if self._lease.held and self.backend.in_use:
            self._background.wake(self._task, self.run)

    async def run(self) -> None:
        """One round. A replica that does not lead only sees whether the back end answers."""
        self._due, leads = FOREVER, self._lease.held
        try:
            await (self._mend() if leads else self.backend.probe())
        except Down as down:
            if not self.down or self.down.detail != down.detail:
                log.warning("a back end cannot be used", backend=self.backend.kind, cause=down.detail)
            self.reachable, self.down = False, down
        else:
            if not self.reachable:
                log.info("a back end answers", backend=self.backend.kind)
            self.reachable, self.down = True, None
        if leads and self._lease.held:
            wait_s = await self.backend.conclude(self.down)
            self._due = self._ledger.clock.monotonic() + wait_s

    async def _mend(self) -> None:
        stages = await self.backend.compare()
        self._differences = [difference.what for stage in stages for difference in stage][:LISTED]
        for stage in stages:
            for first in range(0, len(stage), AT_ONCE):
                if not self._lease.held:
                    return
                await run_together(each.mend() for each in stage[first : first + AT_ONCE] if each.mend)
        self._reconciled_at = self._ledger.now()

    def _on_commit(self, commit: Commit) -> None:
        if self.backend.is_concerned(commit):
            self.wake()

    async def _regular(self) -> None:
        if self.backend.in_use:
            self._background.wake(self._task, self.run)

    async def _when_due(self) -> None:
        if self._due <= self._ledger.clock.monotonic() and self.backend.in_use:
            self._background.start(self._task, self.run)
