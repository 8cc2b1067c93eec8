"""This peer's resources and bookings, and what it knows of the other peers'."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

from msgspec import structs

from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.ledger import history
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import Booking, BookingView
from scheduler_svc.model.caller import Act, Caller, Role
from scheduler_svc.model.errors import NotFound
from scheduler_svc.model.feed import PeerView, PlannerView, write_booking, write_resource
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.price import Rate
from scheduler_svc.model.resource import Offer, Resource, ResourceView, view_resource
from scheduler_svc.model.scheduling import Period
from scheduler_svc.model.versions import UNCONDITIONAL, Precondition
from scheduler_svc.owner import bookings, resources
from scheduler_svc.owner.eviction import ENDED_BY_ADMIN, preempt
from scheduler_svc.owner.tariffs import shown_to, with_tariffs
from scheduler_svc.store.interface import Search


@dataclass
class Site:
    _ledger: Ledger
    _cache: PlannerCache
    _report_now: Callable[[], Awaitable[None]]  # tells coordinators what has been done to their bookings
    _others_tariffs: Callable[[], Awaitable[Mapping[str, Mapping[str, list[Rate]] | None]]]  # by peer

    async def put_resource(
        self,
        resource_id: str,
        resource: Resource,
        precondition: Precondition = UNCONDITIONAL,
        *,
        dry_run: bool = False,
    ) -> tuple[ResourceView, bool]:
        """Returns the resource, and whether it is new. A dry run is rolled back before it is logged."""

        def command(tx: Transaction) -> tuple[ResourceView, bool]:
            mark, created = len(tx.journal), resource_id not in tx.resources
            with _guarding(precondition, tx, resource_id):
                warnings = resources.put_resource(tx, resource_id, resource)
            view = resources.view_own(tx, resource_id, with_grants=True)
            if dry_run:
                tx.roll_back(mark)
                return structs.replace(view, warnings=warnings), False
            etag = resources.resource_etag(tx, resource_id)
            return structs.replace(view, etag=etag, warnings=warnings), created

        put = await self._ledger.execute(command)
        await self._report_now()
        return put

    async def resource(self, caller: Caller, resource_id: str, *, with_access: bool = False) -> ResourceView:
        """Only admins get the grants and the ETag. Others could use the ETag to test guesses of `access`."""
        is_admin = caller.role is Role.ADMIN
        async with self._ledger.searching() as state:
            view = resources.view_own(state, resource_id, with_access=with_access, with_grants=is_admin)
        if is_admin:
            return structs.replace(view, etag=resources.resource_etag(state, resource_id))
        return with_tariffs(view, shown_to(state, caller, self._ledger.now()))

    async def delete_resource(self, resource_id: str, precondition: Precondition = UNCONDITIONAL) -> None:
        def command(tx: Transaction) -> None:
            with _guarding(precondition, tx, resource_id):
                resources.delete_resource(tx, resource_id)

        await self._ledger.execute(command)

    async def resources(
        self, caller: Caller, paging: Paging, only_peer: str | None = None
    ) -> Page[ResourceView]:
        others = {} if only_peer == self._ledger.peer_id else await self._others_tariffs()
        state = await self._ledger.latest()
        tariffs = {**others, state.peer_id: shown_to(state, caller, self._ledger.now())}

        def view(peer: str, resource_id: str, offer: Offer) -> ResourceView:
            own = peer == state.peer_id and resource_id in state.resources
            bare = resources.view_own(state, resource_id) if own else view_resource(peer, resource_id, offer)
            return with_tariffs(bare, tariffs.get(peer, {}))

        offers = (
            (f"{peer}/{resource_id}", (peer, resource_id, offer))
            for peer, cached in self._cache.peers.items()
            if only_peer in (None, peer)
            for resource_id, offer in cached.planner.offers.items()
        )
        return paging.page(offers, lambda each: view(*each))

    def peers(self, paging: Paging) -> Page[PeerView]:
        return paging.page(((peer, peer) for peer in self._cache.peers), self._cache.view)

    async def planner(self, peer: str) -> PlannerView:
        await self._ledger.latest()
        await self._cache.fetch([peer])
        if peer not in self._cache.peers:
            raise NotFound(f"The cache has no planner of {peer}")
        planner = self._cache.planner(peer)
        return PlannerView(
            **structs.asdict(self._cache.view(peer)),
            resources={name: write_resource(offer) for name, offer in planner.offers.items()},
            bookings=[write_booking(booking) for booking in planner.bookings.values()],
        )

    async def bookings(self, caller: Caller, period: Period) -> Page[BookingView]:
        """The live bookings. With a period, all that overlap it, finished ones too."""
        ledger, (since, until) = self._ledger, period.span()
        await ledger.latest()
        if ledger.healthy and ledger.state.due(ledger.state.owned, ledger.now()):
            await ledger.execute(bookings.expire_drafts)
        past = period.since is not None or period.until is not None
        since = since if past else ledger.now()

        def matching(owned: OwnedBookings) -> dict[str, tuple[OwnedBookings, Booking]]:
            if not caller.sees(owned.project):
                return {}
            return {b.id: (owned, b) for b in owned.as_it_ran() if b.start < until and since < b.end}

        live = {key: pair for owned in ledger.state.owned.values() for key, pair in matching(owned).items()}
        finished: dict[str, tuple[OwnedBookings, Booking]] = {}
        if past:
            after = period.cursor.partition("-")[0]
            search = Search(
                kind=ledger.state.owned.name,
                project=caller.confined_to,
                since=since,
                until=until,
                after=after,
            )
            last = ""
            async for _, owned in history.browse(ledger, ledger.state.owned, search):
                if len(finished) > period.limit and owned.group != last:
                    break
                finished |= {key: pair for key, pair in matching(owned).items() if key > period.cursor}
                last = owned.group
        return period.page(
            (finished | live).items(),
            lambda pair: bookings.view_with_access(ledger.state, *pair, ledger.now()),
        )

    async def evict(self, booking_id: str, act: Act | None = None) -> None:
        ending = structs.replace(act or Act.of_peer(self._ledger.peer_id), cause=ENDED_BY_ADMIN)

        def command(tx: Transaction) -> None:
            bookings.expire_drafts(tx)
            booking = tx.planner.bookings.get(booking_id)
            if not booking or not booking.is_scheduled or booking.end <= tx.now:
                raise NotFound(f"There is no live booking {booking_id} on {tx.peer_id}")
            preempt(tx, [booking], ending)

        await self._ledger.execute(command)
        await self._report_now()


def _guarding(precondition: Precondition, tx: Transaction, resource_id: str) -> AbstractContextManager[None]:
    return precondition.guarding(
        f"The resource {resource_id}", lambda: resources.resource_etag(tx, resource_id)
    )
