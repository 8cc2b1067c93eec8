"""Other owners' admission rules, so that a reply offers only what they would grant. They only advise.

Planner updates reach every peer, so they carry only a `quota_version`. When that changes, a peer asks for the
quotas and tariffs that apply to it. It works out its use of `max_concurrent` from the cached planner, and
only has to ask which new groups count against it. It asks for its use of a budget again whenever the planner
has changed.
"""

import asyncio
from collections.abc import Collection, Iterable
from functools import partial
from weakref import WeakKeyDictionary

from scheduler_svc.background import Background, wait_briefly
from scheduler_svc.bus.interface import Unreachable
from scheduler_svc.federation.cache import CachedPlanner, PlannerCache
from scheduler_svc.federation.link import Link
from scheduler_svc.ledger.accounts import Usage, count, replaceable
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.site import StoredQuota
from scheduler_svc.model import limits
from scheduler_svc.model.booking import BookingState
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.price import Rate
from scheduler_svc.model.protocol import OwnerRules, RulesRequest, SharedTariff
from scheduler_svc.owner.admission import Admission, Applicant, rules_for
from scheduler_svc.owner.budgets import Budget
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.planner import Planner
from scheduler_svc.planning.pricing import Use
from scheduler_svc.planning.query import Query


class _Learned:
    """One version of one owner's rules."""

    def __init__(self, version: object) -> None:
        self.version = version
        self.quotas: dict[str, StoredQuota] = {}
        self.environments: Collection[str] = ()
        self.allowances: dict[str, InstancePlanner] = {}  # by quota
        self.tariffs: dict[str, list[SharedTariff]] = {}  # by resource id
        self.used: dict[str, dict[int, Use]] = {}  # by budget
        self.seq = 0  # the planner's `seq` when the rules were asked for
        self._counting: dict[str, set[str]] = {}  # by group: the quotas that it counts against
        self._counted: object = None  # the state of the planner that the allowances show
        self._unknown: list[str] = []

    def take(self, rules: OwnerRules, asked: Iterable[str]) -> None:
        self.environments, self._counted = frozenset(rules.environments), None
        self.tariffs = rules.tariffs
        self.used = {name: each.used for name, each in rules.quotas.items() if each.max_use}
        self._counting |= {group: set() for group in asked}
        for name, shared in rules.quotas.items():
            if name not in self.quotas:
                self.quotas[name] = StoredQuota(
                    **{f: getattr(shared, f) for f in StoredQuota.__struct_fields__}
                )
                if shared.max_concurrent:
                    self.allowances[name] = InstancePlanner(name)
                    self.allowances[name].reshape(shared.max_concurrent, 0)
            for group in self._counting.keys() & shared.groups:
                self._counting[group].add(name)

    def offered(self, now: int) -> dict[str, list[Rate]]:
        return {
            key: [each.rate for each in shared if now < each.until] for key, shared in self.tariffs.items()
        }

    def recount(self, planner: Planner, seq: int) -> list[str]:
        """Bring the allowances up to the planner. Returns the groups that have yet to be asked about."""
        if self.allowances and self._counted != (state := (planner, seq, len(planner.bookings))):
            groups = dict.fromkeys(booking.group for booking in planner.bookings.values())
            self._counting = {group: each for group, each in self._counting.items() if group in groups}
            self._counted, self._unknown = state, [group for group in groups if group not in self._counting]
            for name, allowance in self.allowances.items():
                covered = {
                    key: booking
                    for key, booking in planner.bookings.items()
                    if name in self._counting.get(booking.group, ())
                    and self.quotas[name].covers(booking.resource_id)
                }
                allowance.update(
                    [
                        booking
                        for key, booking in allowance.bookings.items()
                        if covered.get(key) is not booking
                    ],
                    [
                        booking
                        for key, booking in covered.items()
                        if allowance.bookings.get(key) is not booking
                    ],
                )
        return self._unknown


class OwnersRules:
    def __init__(self, ledger: Ledger, link: Link, cache: PlannerCache, background: Background) -> None:
        self._ledger = ledger
        self._link = link
        self._cache = cache
        self._background = background
        self._learned: WeakKeyDictionary[CachedPlanner, _Learned] = WeakKeyDictionary()

    async def start(self) -> None:
        await self._link.serve("rules", RulesRequest, self._answer)

    async def fetch(self, peers: Collection[str], *, environments: bool) -> None:
        """Ask the peers whose rules are out of date. With `environments`, which have no version, ask all."""
        asked: list[asyncio.Task[None]] = []
        for peer in peers:
            cached = self._cache.peers.get(peer)
            if not cached or cached.quota_version is None or not (cached.quota_version or environments):
                continue
            learned = self._current(cached)
            is_behind = not learned or (learned.used and learned.seq != cached.seq)
            if self._cache.fresh(peer) and (environments or is_behind or self._recount(cached)):
                asked.append(self._background.wake(("rules", peer), partial(self._ask, cached)))
        if asked:
            fresh = [peer for peer in peers if self._cache.fresh(peer)]
            await wait_briefly(asked, self._link.timeout_s / 2)
            await self._cache.fetch(fresh)  # one may have fallen out of step during the wait

    def admission(self, peer: str, query: Query) -> Admission | None:
        """None if no rule could refuse this query, or if the peer has not told its rules."""
        cached, needs_runners = self._cache.peers.get(peer), query.plans.needs_runners
        if not cached or cached.quota_version is None:
            return None
        if not (cached.quota_version or needs_runners or query.priority) or not self._cache.fresh(peer):
            return None
        self._recount(cached)
        learned = self._current(cached) if cached.quota_version or needs_runners else _Learned(None)
        if not learned or not (learned.quotas or learned.tariffs or needs_runners or query.priority):
            return None
        instances = (each for offered in cached.planner.offered.values() for each in offered.values())
        own = (
            [b for each in instances for b in each.groups.get(query.group or "", ())]
            if query.changing
            else []
        )
        return Admission(
            peer_id=peer,
            applicant=Applicant.of(self._ledger.peer_id, query),
            quotas=learned.quotas,
            allowances=learned.allowances,
            budgets=self._budgets(peer, learned, query) if learned.used and learned.seq == cached.seq else {},
            tariffs=learned.offered(query.now),
            environments=learned.environments,
            entitled=[booking for booking in own if booking.state is not BookingState.DRAFT],
        )

    def _budgets(self, peer: str, learned: _Learned, query: Query) -> dict[str, Budget]:
        """The owner's budgets, as they apply to this query.

        A user's change is credited with what its bookings use now, so that a refusal can say what would fit.
        Any other query for an existing scheduling gets no budgets, and the owner checks them.
        """
        own: Usage = {}
        if query.changing or query.preferred:
            record = self._ledger.state.schedulings.get(query.scheduling_id or "")
            if not record or not query.changing or query.when_possible:
                return {}
            own = {
                (resource.partition("/")[2], month): use
                for (resource, month), use in replaceable(record).items()
                if peer_of(resource) == peer
            }
        budgets = {}
        for name, used in learned.used.items():
            replaced: dict[int, Use] = {}
            count(replaced, learned.quotas[name], own)
            budgets[name] = Budget(learned.quotas[name], used, replaced)
        return budgets

    def are_unknown(self, peer: str) -> bool:
        """Whether the peer has rules, which may include tariffs, that this peer has not learned."""
        cached = self._cache.peers.get(peer)
        if not cached or not cached.quota_version or peer == self._ledger.peer_id:
            return False
        return not (self._cache.fresh(peer) and self._current(cached))

    async def tariffs(self) -> dict[str, dict[str, list[Rate]] | None]:
        """The tariffs that each other peer offers this one, by resource. None if they are unknown."""
        others = [peer for peer in self._cache.peers if peer != self._ledger.peer_id]
        await self.fetch([peer for peer in others if self.are_unknown(peer)], environments=False)
        found: dict[str, dict[str, list[Rate]] | None] = {}
        for peer, cached in self._cache.peers.items():
            if peer in others and cached.quota_version:
                learned = self._current(cached)
                found[peer] = learned.offered(self._ledger.now()) if learned else None
        return found

    def _current(self, cached: CachedPlanner) -> _Learned | None:
        learned = self._learned.get(cached)
        return learned if learned and learned.version == (cached.epoch, cached.quota_version) else None

    def _recount(self, cached: CachedPlanner) -> list[str]:
        learned = self._current(cached)
        try:
            return learned.recount(cached.planner, cached.seq) if learned else []
        except OverflowError:
            del self._learned[cached]
            return []

    async def _ask(self, cached: CachedPlanner) -> None:
        """The first answer gives the quotas, and the next which groups count against them."""
        for _ in range(2):
            groups, seq = self._recount(cached)[: limits.BOOKINGS], cached.seq
            learned = self._current(cached) or _Learned((cached.epoch, cached.quota_version))
            try:
                rules = await self._link.call(
                    cached.peer_id, "rules", RulesRequest(groups=groups), OwnerRules
                )
            except Unreachable:
                self._cache.doubt(cached.peer_id)
                return
            learned.take(rules, groups)
            self._learned[cached], learned.seq = learned, seq
            if not self._recount(cached):
                return

    async def _answer(self, coordinator: str, request: RulesRequest) -> OwnerRules:
        return rules_for(await self._ledger.latest(), coordinator, request.groups)
