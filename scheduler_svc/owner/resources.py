"""Changing what a peer offers, but never to below what is booked."""

from msgspec import structs

from scheduler_svc.ledger.records.site import FormerCapacity, OutsideUse, StoredResource
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.backend import Backend, require_usable
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.errors import Invalid, Refused
from scheduler_svc.model.price import write_tariff
from scheduler_svc.model.quantities import doubts
from scheduler_svc.model.resource import Offer, Resource, ResourceView, to_offer, view_resource
from scheduler_svc.model.time import FOREVER, spell_length
from scheduler_svc.model.versions import etag_of
from scheduler_svc.owner.bindings import forget_bindings
from scheduler_svc.owner.bookings import expire_drafts, in_the_way, to_be_reported
from scheduler_svc.owner.maintenance import delete_maintenance, follow_resource, is_open
from scheduler_svc.owner.matching import mismatches
from scheduler_svc.owner.quotas import idle_limits
from scheduler_svc.owner.tariffs import idle_tariffs, read_tariffs
from scheduler_svc.planning.explain import some_of
from scheduler_svc.planning.fit import lacking

FORMER_CAPACITIES = 100  # how many are kept for each resource, for the usage report


def put_resource(tx: Transaction, resource_id: str, resource: Resource) -> list[str]:
    """Create or replace a resource. Returns warnings about odd amounts and the change's side effects."""
    expire_drafts(tx)
    old, idle = tx.resources.get(resource_id), _idle_limits(tx)
    offer = to_offer(resource := _with_former_terms(resource, old))
    warnings = doubts(
        (f"instances[{n}].capacity", each.capacity) for n, each in enumerate(resource.instances)
    )
    warnings += _end_orphaned_windows(tx, resource_id, offer)
    access = _access(resource, old)
    nodes = {instance.id: instance.node for instance in resource.instances if instance.node}
    if old and (access != old.access or offer.checkin_within_s != old.offer.checkin_within_s):
        _report_access(tx, resource_id)
    stored, backend = _with_capacity_history(tx, resource_id, offer), _backend(resource, old)
    warnings += _change_backend(tx, resource_id, backend)
    outside = _take_outside_use(tx, resource_id)
    rates = read_tariffs(resource, offer)
    tx.resources.put(
        resource_id, structs.replace(stored, access=access, nodes=nodes, backend=backend, rates=rates)
    )
    warnings += idle_tariffs(tx, resource_id)
    if old and old.rates and not rates:
        warnings.append(f"{resource_id} has no tariffs any more, so new bookings of it are free")
    tx.withdrawn.delete(resource_id)
    before = old.offer if old else offer
    warnings += follow_resource(tx, resource_id, before)
    _require_room(tx, resource_id, before)
    _require_labels(tx, resource_id, before)
    for instance in offer.capacities.keys() & outside.keys() if backend else ():
        tx.outside.put(f"{resource_id}/{instance}", outside[instance])
    return warnings + [warning for warning in _idle_limits(tx) if warning not in idle]


def delete_resource(tx: Transaction, resource_id: str) -> None:
    expire_drafts(tx)
    old = tx.resource(resource_id)
    _require_unused(tx, resource_id)
    _take_outside_use(tx, resource_id)
    tx.withdrawn.put(resource_id, _with_capacity_history(tx, resource_id, Offer(capacities={})))
    tx.resources.delete(resource_id)
    _require_room(tx, resource_id, old.offer)


def resource_etag(state: LedgerState, resource_id: str) -> str | None:
    if not (stored := state.resources.get(resource_id)):
        return None
    parts = stored.offer, list(stored.offer.capacities), stored.access, stored.nodes
    return etag_of(*parts, *filter(None, (stored.backend, stored.rates)))


def view_own(
    state: LedgerState, resource_id: str, *, with_access: bool = False, with_grants: bool = False
) -> ResourceView:
    stored = state.resource(resource_id)
    shown, hidden = (stored.access, {}) if with_access else ({}, stored.access)
    view = view_resource(state.peer_id, resource_id, stored.offer, shown, stored.nodes, hidden)
    backend = stored.backend if with_grants or not stored.backend else Backend(kind=stored.backend.kind)
    tariffs = list(map(write_tariff, stored.rates)) if with_grants else []
    return structs.replace(view, backend=backend, tariffs=tariffs)


def _with_former_terms(resource: Resource, old: StoredResource | None) -> Resource:
    """Keep the stored tariffs and check-in time when a cluster is imported again.

    An import knows neither. It is recognised by having a back end without `grants`.
    """
    if not (old and old.backend and resource.backend and resource.backend.grants is None):
        return resource
    return structs.replace(
        resource,
        tariffs=resource.tariffs or list(map(write_tariff, old.rates)),
        checkin_within_s=resource.checkin_within_s or old.offer.checkin_within_s,
    )


def _backend(resource: Resource, old: StoredResource | None) -> Backend | None:
    if not (backend := resource.backend):
        return None
    require_usable(backend)
    had = old.backend if old and old.backend and old.backend.kind is backend.kind else None
    return had if had and backend.grants is None else structs.replace(backend, grants=backend.grants or {})


def _change_backend(tx: Transaction, resource_id: str, new: Backend | None) -> list[str]:
    warnings = []
    if (old := tx.backend(resource_id)) and not (new and new.kind is old.kind):
        forget_bindings(tx, resource_id)
        warnings.append(
            f"{resource_id} is no longer on {old.kind}, which will not hold its bookings any more"
        )
    if new and not new.grants:
        warnings.append(f"Nobody can book {resource_id} until `backend.grants` names a project or a peer")
    return warnings


def _take_outside_use(tx: Transaction, resource_id: str) -> dict[str, OutsideUse]:
    """Remove the cluster's own use of the resource, and return it by instance.

    That use may overlap bookings already, and the overlap must not make a change fail.
    """
    prefix = f"{resource_id}/"
    taken = {key.removeprefix(prefix): use for key, use in tx.outside.items() if key.startswith(prefix)}
    for instance in taken:
        tx.outside.delete(prefix + instance)
    return taken


def _access(resource: Resource, old: StoredResource | None) -> dict[str, dict[str, str]]:
    access = {}
    for index, instance in enumerate(resource.instances):
        if instance.access:
            access[instance.id] = instance.access
        elif instance.keep_access:
            if not old or instance.id not in old.offer.capacities:
                raise Invalid(
                    f"`instances[{index}].keep_access`: {instance.id} is new here, so it has no access to "
                    "keep. Give its `access`, which a GET with `access=true` shows"
                )
            if instance.id in old.access:
                access[instance.id] = old.access[instance.id]
    return access


def _idle_limits(tx: Transaction) -> list[str]:
    return [warning for quota_id in tx.quotas for warning in idle_limits(tx, quota_id)]


def _windows(tx: Transaction, resource_id: str) -> dict[str, tuple[str, ...]]:
    """The present and coming maintenance of a resource, each with the instances that it names."""
    return {
        key: window.named
        for key, window in tx.maintenance.items()
        if window.resource_id == resource_id and is_open(tx, key, tx.now)
    }


def _end_orphaned_windows(tx: Transaction, resource_id: str, offer: Offer) -> list[str]:
    """Remove each maintenance whose instances are all being removed. Returns warnings.

    If the same change adds an instance, it is refused: that may be the same machine under a new name.
    """
    warnings = []
    for key, named in _windows(tx, resource_id).items():
        if not (gone := [name for name in named if name not in offer.capacities]):
            continue
        had = tx.resources[resource_id].offer.capacities
        if any(name in had for name in gone) and (added := [n for n in offer.capacities if n not in had]):
            raise Refused(
                f"The maintenance {key} closes {some_of(gone)}, which this replaces with {some_of(added)}. "
                "Add the new instance first and move the window to it, or remove the window",
                code="in_use",
            )
        if len(gone) < len(named):
            warnings.append(f"The maintenance {key} no longer names {some_of(gone)}")
            continue
        delete_maintenance(tx, key)
        its = "instance" if len(gone) == 1 else "instances"
        warnings.append(f"The maintenance {key} is removed along with its {its}, {some_of(gone)}")
    return warnings


def _require_unused(tx: Transaction, resource_id: str) -> None:
    """Refuse to delete a resource that a maintenance, a quota or a provisioner names.

    If they were deleted with it, the resource would be open and unlimited when it is added again.
    """
    users = [f"the maintenance {key}" for key in _windows(tx, resource_id)]
    users += [f"the quota {key}" for key, quota in tx.quotas.items() if quota.resource_id == resource_id]
    users += [
        f"the provisioner {key}" for key, each in tx.provisioners.items() if each.resource_id == resource_id
    ]
    if users:
        detail = f"{tx.peer_id}/{resource_id} is named by {some_of(users)}. Move or remove that first"
        raise Refused(detail, code="in_use")


def _report_access(tx: Transaction, resource_id: str) -> None:
    for key, owned in list(tx.owned.items()):
        if any(b.resource_id == resource_id and b.end > tx.now for b in owned.having(BookingState.CONFIRMED)):
            tx.owned.put(key, to_be_reported(tx, owned))


def _with_capacity_history(tx: Transaction, resource_id: str, offer: Offer) -> StoredResource:
    """The record for a new offer, with the capacities that the resource has had before."""
    old = tx.resources.get(resource_id) or tx.withdrawn.get(resource_id)
    since, former = (old.since, old.former) if old else (tx.now, ())
    if old and old.offer.capacities != offer.capacities and since < tx.now:
        if old.offer.capacities:
            former += (FormerCapacity(start=since, end=tx.now, capacities=old.offer.capacities),)
        since = tx.now
    return StoredResource(offer=offer, since=since, former=former[-FORMER_CAPACITIES:])


def _require_room(tx: Transaction, resource_id: str, old: Offer) -> None:
    stranded = [
        booking
        for booking in tx.planner.bookings.values()
        if booking.resource_id == resource_id and booking.is_scheduled and _is_stranded(tx, booking)
    ]
    if stranded:
        raise in_the_way(tx, _why_stranded(tx, resource_id, old, stranded), stranded)


def _require_labels(tx: Transaction, resource_id: str, old: Offer) -> None:
    """Refuse labels that break a booking's `where` or `same`, unless the old labels broke it too."""
    offer = tx.resources[resource_id].offer
    if offer.labels == old.labels:
        return
    live = [b for b in tx.planner.bookings.values() if b.resource_id == resource_id and b.end > tx.now]
    before = {(broken, booking.id) for broken, bookings in mismatches(old, live) for booking in bookings}
    found = [
        (broken, booking)
        for broken, bookings in mismatches(offer, live)
        for booking in bookings
        if (broken, booking.id) not in before
    ]
    if found:
        asked = some_of(dict.fromkeys(broken for broken, _ in found))
        detail = f"With these labels, bookings on {tx.peer_id}/{resource_id} would no longer have {asked}"
        raise in_the_way(tx, detail, list({booking.id: booking for _, booking in found}.values()))


def _why_stranded(tx: Transaction, resource_id: str, old: Offer, stranded: list[Booking]) -> str:
    name, stored = f"{tx.peer_id}/{resource_id}", tx.resources.get(resource_id)
    if stored and stored.offer.buffer_s > old.buffer_s:
        had, has = old.capacities, stored.offer.capacities
        if not any(lacking(has.get(b.instance, {}), had.get(b.instance, {})) for b in stranded):
            return (
                f"A buffer of {spell_length(stored.offer.buffer_s)} on {name} would run into later bookings"
            )
    return f"{name} would be below what is booked"


def _is_stranded(tx: Transaction, booking: Booking) -> bool:
    """Whether a booking that is not over no longer fits on its instance."""
    if booking.end <= tx.now:
        return False
    instance = tx.planner.instance(booking.resource_id, booking.instance)
    if not instance.capacity or lacking(instance.capacity, booking.demand):
        return True
    start, end = max(booking.start, tx.now), min(booking.end + instance.buffer_s, FOREVER)
    return any(
        instance.free.skylines[name].first_below(0, start, end) < end
        for name in booking.demand
        if name in instance.capacity
    )
