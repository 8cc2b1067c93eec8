"""One peer's planner in the cache, and the rules for keeping it in step."""

from scheduler_svc.model.feed import Delta, PlannerUpdate
from scheduler_svc.planning.planner import Planner

EARLY_DELTAS = 10_000  # kept while a snapshot is on its way
LEFT_EPOCHS = 100


class CachedPlanner:
    def __init__(self, peer_id: str) -> None:
        self.peer_id = peer_id
        self.planner = Planner()
        self.epoch = ""
        self.seq = 0
        self.heard_at = 0.0
        self.in_step = False  # false from a gap until the next snapshot
        self.doubted = False  # from a call that it did not answer until it is heard again
        self._left: list[str] = []
        self._early: dict[tuple[str, int], Delta | None] = {}  # None for a heartbeat

    def has_left(self, epoch: str) -> bool:
        return epoch in self._left

    def receive(self, update: PlannerUpdate, delta: Delta, now: float) -> None:
        same_epoch = update.epoch == self.epoch
        if self.has_left(update.epoch) or (same_epoch and update.seq < self.seq):
            return
        heartbeat = not delta and update.since != update.seq - 1
        if update.full:
            planner = Planner()
            planner.apply(delta)
            self._early.clear()
            self.replace(update, planner, now)
        elif same_epoch and update.seq == self.seq + 1 and not heartbeat:
            self.apply(delta, update.seq)
        elif not same_epoch or update.seq > self.seq:
            self.in_step = False
            if len(self._early) < EARLY_DELTAS and self._early.get((update.epoch, update.seq)) is None:
                self._early[update.epoch, update.seq] = None if heartbeat else delta
        self.heard_at, self.doubted = now, False

    def apply(self, delta: Delta, seq: int) -> None:
        try:
            self.planner.apply(delta)
        except OverflowError:
            self.planner, self.epoch, self.seq, self.in_step = Planner(), "", 0, False
            raise
        self.seq = seq

    def replace(self, snapshot: PlannerUpdate, planner: Planner, now: float) -> None:
        if snapshot.epoch != self.epoch:
            self._left = [epoch for epoch in [*self._left, self.epoch] if epoch != snapshot.epoch]
            del self._left[:-LEFT_EPOCHS]
        self.planner, self.epoch, self.seq = planner, snapshot.epoch, snapshot.seq
        self.resume(now)

    def resume(self, now: float) -> None:
        """Go on from a snapshot with the deltas that overtook it. A gap may remain."""
        early, self._early = self._early, {}
        while (delta := early.get((self.epoch, self.seq + 1))) is not None:
            self.apply(delta, self.seq + 1)
        self.in_step = not any(epoch == self.epoch and seq > self.seq for epoch, seq in early)
        self.heard_at, self.doubted = now, False
