"""Who is offered which tariffs, and which one a hold gets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.accounts import Holder
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.site import StoredPartnership
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.booking import Booking, number_of
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import Invalid, NotFound
from scheduler_svc.model.page import Page, Paging
from scheduler_svc.model.price import Partnership, PartnershipView, Rate, read_tariff, write_tariff
from scheduler_svc.model.protocol import Hold, Line
from scheduler_svc.model.quota import require_subject
from scheduler_svc.model.resource import Offer, Resource, ResourceView
from scheduler_svc.model.time import FOREVER, to_end, to_seconds
from scheduler_svc.model.versions import UNCONDITIONAL, Precondition, etag_of
from scheduler_svc.planning.explain import some_of
from scheduler_svc.planning.pricing import NO_CHOICE, cheapest
from scheduler_svc.planning.resize import with_prepaid


def offered(
    state: LedgerState, holder: Holder, now: int, resource_ids: Iterable[str]
) -> dict[str, list[Rate]]:
    """The tariffs that the holder may use, by resource. Free resources are left out.

    An empty list means that the resource has tariffs, but none for this holder.
    """
    found = {}
    for resource_id in resource_ids:
        if (resource := state.resources.get(resource_id)) and resource.rates:
            found[resource_id] = [
                rate for rate in resource.rates if now < member_until(state, holder, rate.partnership)
            ]
    return found


def shown_to(state: LedgerState, caller: Caller, now: int) -> dict[str, list[Rate]]:
    """The tariffs that the caller is offered. An admin gets all, so that a GET and a PUT lose none."""
    if caller.role is Role.ADMIN:
        return {key: list(each.rates) for key, each in state.resources.items() if each.rates}
    return offered(state, Holder(state.peer_id, caller.project, caller.user), now, state.resources)


def with_tariffs(view: ResourceView, tariffs: Mapping[str, list[Rate]] | None) -> ResourceView:
    """Add the resource's tariffs to its view. `tariffs` are its peer's, or None if those are unknown.

    Only a free resource ends up with neither tariffs nor a warning.
    """
    if tariffs is None:
        return structs.replace(view, warnings=[f"The tariffs of {view.peer_id} are unknown"])
    if (rates := tariffs.get(view.id)) is None:
        return view
    warnings = [] if rates else [f"{view.resource} has no tariff for you, so you cannot book it"]
    return structs.replace(view, tariffs=list(map(write_tariff, rates)), warnings=warnings)


def member_until(state: LedgerState, holder: Holder, partnership: str | None) -> int:
    """When the holder's membership ends: 0 if it is not a member, and FOREVER if none is needed."""
    if partnership is None:
        return FOREVER
    stored = state.partnerships.get(partnership)
    return (
        stored.until
        if stored and any(map(stored.members.__contains__, holder.subjects(state.peer_id)))
        else 0
    )


def agreed_rates(owned: OwnedBookings, request: Hold) -> dict[str, Rate | None]:
    """The tariffs that a change keeps, by resource id. None means that it was free, and stays free."""
    if not (request.prepared or request.changing):
        return {}
    return {each.resource_id: each.rate for each in _standing(owned, request)} | owned.rates


def _standing(owned: OwnedBookings, request: Hold) -> list[Booking]:
    changing = request.prepared or request.changing
    return owned.generation(request.standing.keep) if changing and request.standing else []


def with_true_rates(tx: Transaction, owned: OwnedBookings, request: Hold) -> list[Line]:
    """The lines at this peer's tariffs, whatever was quoted. A change keeps those that it has."""
    lines, standing, rates = request.lines, _standing(owned, request), agreed_rates(owned, request)
    holder, new = Holder(owned.coordinator, owned.project, owned.user), {line.resource_id for line in lines}
    if tariffs := offered(tx, holder, tx.now, new - rates.keys()):
        for resource_id, own in grouped(lines, lambda line: line.resource_id).items():
            if resource_id in tariffs:
                choice = request.choices.get(resource_id, NO_CHOICE)
                rates[resource_id] = cheapest(tariffs[resource_id], choice, own, request.currencies)
    kept = {(number_of(each), each.resource_id): each.rate for each in standing if each.rate}
    true = (kept.get((line.number, line.resource_id)) or rates.get(line.resource_id) for line in lines)
    lines = [
        line if line.rate == rate else structs.replace(line, rate=rate)
        for line, rate in zip(lines, true, strict=True)
    ]
    return with_prepaid(lines, set(request.resized)) if rates else lines


def read_tariffs(resource: Resource, offer: Offer) -> tuple[Rate, ...]:
    rates = tuple(read_tariff(each, f"tariffs[{index}]") for index, each in enumerate(resource.tariffs))
    dimensions = sorted({name for each in offer.capacities.values() for name in each}) if rates else []
    for index, rate in enumerate(rates):
        for name, _ in rate.billionths:
            if dimensions and name not in dimensions:
                detail = f"would charge for nothing: the resource's dimensions are {some_of(dimensions)}"
                raise Invalid(f"`tariffs[{index}].rates.{name}` {detail}")
    return rates


def idle_tariffs(state: LedgerState, resource_id: str) -> list[str]:
    names = dict.fromkeys(rate.partnership for rate in state.resources[resource_id].rates)
    return [
        f"A tariff of {resource_id} is offered to nobody: there is no partnership {name}"
        for name in names
        if name and name not in state.partnerships
    ]


@dataclass
class Partnerships:
    """This peer's partnerships. A user sees those that they belong to, but not the other members."""

    _ledger: Ledger

    async def put(
        self, name: str, partnership: Partnership, precondition: Precondition = UNCONDITIONAL
    ) -> tuple[PartnershipView, bool]:
        members = [require_subject(each, f"members[{n}]") for n, each in enumerate(partnership.members)]
        until = to_seconds(partnership.until, "until")
        stored = StoredPartnership(
            members=tuple(dict.fromkeys(members)), until=FOREVER if until is None else until
        )

        def command(tx: Transaction) -> tuple[PartnershipView, bool]:
            created = name not in tx.partnerships
            with precondition.guarding(f"The partnership {name}", lambda: _etag(tx, name)):
                tx.partnerships.put(name, stored)
            over = [f"The partnership {name} has ended already"] * (stored.until <= tx.now)
            return structs.replace(_view(tx, name), warnings=over), created

        return await self._ledger.execute(command)

    async def get(self, caller: Caller, name: str) -> PartnershipView:
        async with self._ledger.searching() as state:
            if not _is_visible(state, caller, name):
                raise NotFound(f"There is no partnership {name} on {state.peer_id}")
        return _view(state, name, caller)

    async def list(self, caller: Caller, paging: Paging) -> Page[PartnershipView]:
        state = await self._ledger.latest()
        shown = ((name, name) for name in state.partnerships if _is_visible(state, caller, name))
        return paging.page(shown, lambda name: _view(state, name, caller))

    async def delete(self, name: str, precondition: Precondition = UNCONDITIONAL) -> None:
        def command(tx: Transaction) -> None:
            if name not in tx.partnerships:
                raise NotFound(f"There is no partnership {name} on {tx.peer_id}")
            with precondition.guarding(f"The partnership {name}", lambda: _etag(tx, name)):
                tx.partnerships.delete(name)

        await self._ledger.execute(command)


def _is_visible(state: LedgerState, caller: Caller, name: str) -> bool:
    is_member = member_until(state, Holder(state.peer_id, caller.project, caller.user), name)
    return name in state.partnerships and (caller.role is Role.ADMIN or bool(is_member))


def _view(state: LedgerState, name: str, caller: Caller | None = None) -> PartnershipView:
    stored = state.partnerships[name]
    if not caller or caller.role is Role.ADMIN:
        return PartnershipView(
            id=name, members=list(stored.members), until=to_end(stored.until), etag=_etag(state, name)
        )
    own = Holder(state.peer_id, caller.project, caller.user).subjects(state.peer_id)
    return PartnershipView(
        id=name, members=[each for each in own if each in stored.members], until=to_end(stored.until)
    )


def _etag(state: LedgerState, name: str) -> str | None:
    return etag_of(state.partnerships[name]) if name in state.partnerships else None
