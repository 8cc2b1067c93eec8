"""When the leader acts: on a commit that matters, when the clock makes something due, and regularly."""

from random import Random

from msgspec import structs

from scheduler_svc.backends.nomad.bookings import serve_bookings
from scheduler_svc.backends.nomad.claims import Claims
from scheduler_svc.backends.nomad.reconciler import Reconciler
from scheduler_svc.backends.nomad.timetable import Span, Timetable
from scheduler_svc.background import Background, Chore
from scheduler_svc.ledger.lease import Lease
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.ledger.records.nomad import StoredEnvironment, StoredProvisioner, StoredRunner
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.state import Change

ROUND_EVERY_S = 5
LOOK_EVERY_S = 0.25


class Driver:
    """Looking needs only the ledger and has a task of its own, so a slow Nomad does not hold it up."""

    def __init__(
        self,
        ledger: Ledger,
        lease: Lease,
        background: Background,
        timetable: Timetable,
        claims: Claims,
        reconciler: Reconciler,
        random: Random,
    ) -> None:
        self.chores = [
            Chore("nomad-look", LOOK_EVERY_S, self._tick),
            Chore("nomad", ROUND_EVERY_S, self._regular),
        ]
        self._ledger = ledger
        self._lease = lease
        self._background = background
        self._timetable = timetable
        self._claims = claims
        self._reconciler = reconciler
        self._random = random
        self._targets: dict[str, int] = {}
        self._served: Span | None = None  # the bookings whose runners are as they should be
        ledger.listeners.append(self._on_commit)

    def _on_commit(self, commit: Commit) -> None:
        self._timetable.follow(commit)
        if commit.full or any(map(_alters_jobs, commit.changes)):
            self._served = None
            self._wake_round()
        elif not any(isinstance(change.new or change.old, OwnedBookings) for change in commit.changes):
            return
        self._wake_look()

    async def _regular(self) -> None:
        self._background.wake("nomad-round", self._reconciler.run)

    async def _tick(self) -> None:
        self._wake_look()
        if self._reconciler.due <= self._ledger.clock():
            self._background.start("nomad-round", self._reconciler.run)

    def _wake_round(self) -> None:
        if self._lease.held:
            self._background.wake("nomad-round", self._reconciler.run)

    def _wake_look(self) -> None:
        if self._lease.held and self._ledger.healthy:
            self._background.wake("nomad-bookings", self._look)

    async def _look(self) -> None:
        ledger, timetable = self._ledger, self._timetable
        targets = {name: timetable.target(each) for name, each in ledger.state.provisioners.items()}
        if targets != self._targets:
            self._targets = targets
            self._wake_round()
        if (under_way := timetable.with_environments()) is not self._served:
            self._served, keys = under_way, timetable.shares_concerned()
            try:
                await ledger.execute(lambda tx: serve_bookings(tx, keys, ledger.epoch, self._random))
            except Exception:
                self._served = None
                raise
        await self._claims.expire()


def _alters_jobs(change: Change) -> bool:
    """What a round only notes, and a keep-alive, call for no further round."""
    match change.old, change.new:
        case StoredRunner() as old, StoredRunner() as new:
            return structs.replace(old, expires_at=new.expires_at) != new
        case StoredProvisioner() as before, StoredProvisioner() as after:
            return structs.replace(before, census=after.census, last_failure=after.last_failure) != after
    return isinstance(change.new or change.old, StoredProvisioner | StoredEnvironment | StoredRunner)
