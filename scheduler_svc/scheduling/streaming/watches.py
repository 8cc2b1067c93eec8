"""Wakes whoever watches a peer or a record when it changes, and nobody else."""

from collections.abc import Callable, Hashable, Iterable

from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.model.names import ANY_PEER

Wake = Callable[[], None]
Topic = Hashable  # a peer id, ANY_PEER, or the name of a table with a record's id or None


class Watches:
    def __init__(self, ledger: Ledger, cache: PlannerCache) -> None:
        self._ledger = ledger
        self._cache = cache
        self._watchers: dict[Topic, dict[Wake, None]] = {}
        self._topics: dict[Wake, frozenset[Topic]] = {}
        self._alarms: dict[Wake, int] = {}
        self._fresh: dict[str, bool] = {}
        cache.watchers.append(self._on_planner)
        ledger.listeners.append(self._on_commit)

    def watch(self, wake: Wake, topics: Iterable[Topic], alarm: int) -> None:
        """In place of what it watched before. It is also woken at the time `alarm`."""
        if (wanted := frozenset(topics)) != self._topics.get(wake):
            self.forget(wake)
            self._topics[wake] = wanted
            for topic in wanted:
                self._watchers.setdefault(topic, {})[wake] = None
        self._alarms[wake] = alarm

    def forget(self, wake: Wake) -> None:
        self._alarms.pop(wake, None)
        for topic in self._topics.pop(wake, ()):
            del self._watchers[topic][wake]
            if not self._watchers[topic]:
                del self._watchers[topic]

    async def tick(self) -> None:
        """What only the clock changes. Looking at a planner drops its lapsed drafts, which is a change."""
        if not self._topics:
            return
        for peer in list(self._cache.peers):
            if self._fresh.get(peer, True) and self._cache.fresh(peer) is None:
                self._on_planner(peer)
                self._fresh[peer] = False
        now = self._ledger.now()
        for wake in [wake for wake, alarm in self._alarms.items() if alarm <= now]:
            wake()

    def _on_planner(self, peer: str) -> None:
        self._fresh[peer] = True
        self._notify(peer)
        self._notify(ANY_PEER)

    def _on_commit(self, commit: Commit) -> None:
        if self._watchers:
            for change in commit.changes:
                self._notify((change.table, change.key.rpartition("/")[2]))
                self._notify((change.table, None))

    def _notify(self, topic: Topic) -> None:
        for wake in self._watchers.get(topic, ()):
            wake()
