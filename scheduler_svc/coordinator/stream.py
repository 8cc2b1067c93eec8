"""One client's check stream.

Nothing is queued. A change only marks the stream as stale, and the answer is worked out when the client
is ready for it. So bursts coalesce, and a slow client costs nothing.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Hashable, Iterable

from msgspec import Struct, structs

from scheduler_svc.coordinator.check import Checks
from scheduler_svc.coordinator.hold import Holds
from scheduler_svc.coordinator.schedulings import Schedulings
from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.check import CheckResult, RequestId, Span, StreamRequest
from scheduler_svc.model.errors import Invalid, Problem, Unavailable
from scheduler_svc.model.names import ANY_PEER, peer_of
from scheduler_svc.model.time import FOREVER
from scheduler_svc.model.workflow import Workflow
from scheduler_svc.planning.query import Query

PUSH_GAP_S = 0.1

Reply = tuple[RequestId | None, CheckResult | Problem]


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

    def watch(self, wake: Wake, topics: Iterable[Topic], alarm: int) -> None:
        """Call `wake` when a topic changes, and at the time `alarm`. This replaces its earlier watch."""
        if (wanted := frozenset(topics)) != self._topics.get(wake):
            self._ledger.listen(self._on_commit)  # from the first stream on
            self._cache.watch(self._on_planner)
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
        """Wake streams for what time alone changes: alarms, stale planners and lapsed drafts.

        Reading a planner from the cache drops its lapsed drafts, and that notifies its watchers.
        """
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


class Streams(Struct, frozen=True):
    ledger: Ledger
    checks: Checks
    holds: Holds
    schedulings: Schedulings
    watches: Watches

    def open(self, caller: Caller, workflow_id: str | None) -> "Stream":
        return Stream(self, caller, workflow_id)


class _Watched(Struct, frozen=True):
    request: StreamRequest
    workflow: Workflow
    query: Query

    @property
    def good_until(self) -> int:
        """When the query must be resolved against the clock again.

        A start that the service chose is kept for a while. Otherwise every answer would differ from the last.
        """
        query = self.query
        if query.start == query.asked_start:
            return query.start + limits.PAST_S + 1
        return max(query.start, query.now + limits.PAST_S)


class Stream:
    def __init__(self, parts: Streams, caller: Caller, workflow_id: str | None) -> None:
        self._parts = parts
        self._caller = caller
        self._workflow_id = workflow_id
        self._asked: StreamRequest | None = None
        self._watched: _Watched | None = None
        self._answer: object = None  # as the client last had it
        self._scheduling_id: str | None = None
        self._has_held = False
        self._closed = asyncio.Event()
        self._asked_again = asyncio.Event()
        self._stale = asyncio.Event()

    def ask(self, request: StreamRequest) -> None:
        self._asked = request
        self._asked_again.set()
        self._stale.set()

    def close(self) -> None:
        """`replies` then ends, after any hold that is under way, and drops the stream's hold."""
        self._closed.set()
        self._asked_again.set()
        self._stale.set()

    async def replies(self) -> AsyncGenerator[Reply, None]:
        try:
            while await self._stale.wait() and not self._closed.is_set():
                self._stale.clear()
                self._asked_again.clear()
                request, self._asked = self._asked, None
                reply = await (self._answer_to(request) if request else self._update())
                if reply:
                    yield reply
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(PUSH_GAP_S):
                        await self._asked_again.wait()
        finally:
            self._parts.watches.forget(self._stale.set)
            if self._has_held and self._scheduling_id:
                await self._parts.schedulings.drop_hold(self._caller, self._scheduling_id)

    async def _answer_to(self, request: StreamRequest) -> Reply:
        """Answer a new request, and watch it. If it is refused, the former request stays watched."""
        parts, former = self._parts, self._watched
        try:
            if self._scheduling_id and request.scheduling_id not in (None, self._scheduling_id):
                raise Invalid(f"`scheduling_id` must be this stream's own, {self._scheduling_id}")
            scheduling_id = self._scheduling_id or request.scheduling_id
            record = await parts.schedulings.record(self._caller, scheduling_id) if scheduling_id else None
            watched = await self._resolve(request)
            self._scheduling_id = scheduling_id
            self._watch(watched)
            if not request.hold:
                self._answer = result = await self._look(watched, record)
                return request.request_id, result
            hold = parts.holds.request(
                self._query(watched, record), record, None, self._workflow_id, revive=True
            )
            self._answer = result = (await parts.holds.hold(hold, self._closed.wait)).reply
        except Problem as problem:
            self._watch(former)
            self._stale.set()
            return request.request_id, problem
        if result.scheduling_id:
            self._scheduling_id, self._has_held = result.scheduling_id, True
            self._watch(watched)
            held = Span(start=result.start, end=result.end)
            self._answer = structs.replace(
                result, scheduling_id=None, revision=None, hold_expires_at=None, held=held
            )
        return request.request_id, result

    async def _update(self) -> Reply | None:
        if not (watched := self._watched):
            return None
        ledger, checks = self._parts.ledger, self._parts.checks
        reply: CheckResult | Problem
        try:
            workflow = await checks.workflow(self._caller, watched.request, self._workflow_id)
            if workflow is not watched.workflow or ledger.now() >= watched.good_until:
                watched = await self._resolve(watched.request)
            self._watch(watched)
            record = ledger.state.schedulings.get(self._scheduling_id or "")
            reply = await self._look(watched, record)
        except Problem as problem:
            reply = problem
            self._watch(watched, alarm=0 if isinstance(problem, Unavailable) else FOREVER)
        answer = reply.code if isinstance(reply, Problem) else reply
        if answer == self._answer:
            return None
        self._answer = answer
        return watched.request.request_id, reply

    async def _look(self, watched: _Watched, record: Scheduling | None) -> CheckResult:
        """Check without holding. A confirmed hold is in the way like any booking, unless it is named."""
        if record and record.confirmed_at is not None and not watched.request.scheduling_id:
            record = None
        ignored = record if record and record.current else None
        return await self._parts.checks.look(self._query(watched, ignored), ignored, self._closed.wait)

    def _query(self, watched: _Watched, record: Scheduling | None) -> Query:
        return self._parts.checks.for_scheduling(watched.query, record) if record else watched.query

    async def _resolve(self, request: StreamRequest) -> _Watched:
        checks = self._parts.checks
        workflow = await checks.workflow(self._caller, request, self._workflow_id)
        query = await checks.resolve(self._caller, request, workflow, self._closed.wait)
        return _Watched(request, workflow, query)

    def _watch(self, watched: _Watched | None, alarm: int | None = None) -> None:
        self._watched = watched
        if watched is None:
            return self._parts.watches.forget(self._stale.set)
        topics: list[Topic] = [peer_of(resource) for resource in watched.query.plans.resources]
        topics += [
            ("quotas", None),
            ("partnerships", None),
            ("workflows", self._workflow_id or ""),
            ("schedulings", self._scheduling_id or ""),
        ]
        alarm = watched.good_until if alarm is None else alarm
        return self._parts.watches.watch(self._stale.set, topics, alarm)
