"""Protocol bugs to plant on purpose, which show that the auditor can catch them.

Some need a meeting that the usual storm seldom has. Their tests name one of `mixes`, so that none depends on
a lucky seed.
"""

import asyncio
import contextlib
from unittest.mock import patch

from msgspec import structs

from scheduler_svc.coordinator import delivery, owner_reports, replanning, spending, steps, windback
from scheduler_svc.coordinator.changes import Changes
from scheduler_svc.coordinator.events import Events
from scheduler_svc.coordinator.idempotency import Key
from scheduler_svc.federation import partners
from scheduler_svc.federation.cache import CachedPlanner
from scheduler_svc.ledger.lineage import Relation
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model.time import FOREVER, LATEST
from scheduler_svc.owner import eviction, holds, relocation, resources
from scheduler_svc.owner.budgets import Budget
from scheduler_svc.planning import resize
from scheduler_svc.planning.candidates import Many
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.profile import negated


def _around(owner, name, bug):
    """Calls of `owner.name` go to `bug`, with the real function first."""
    real = getattr(owner, name)
    return patch.object(owner, name, lambda *arguments, **named: bug(real, *arguments, **named))


def victims_subtracted_at_hold():
    def counted(real, instance, bookings, sparing=None):
        claimed = [victim for booking in bookings for victim in booking.replaces]
        freed = instance.footprint([instance.bookings[each] for each in claimed if each in instance.bookings])
        load = real(instance, tuple(structs.replace(booking, replaces=()) for booking in bookings), sparing)
        return {name: profile + negated(freed.get(name, ())) for name, profile in load.items()}

    return _around(InstancePlanner, "_counted", counted)


def no_fence_on_late_holds():
    def owned_by(real, *arguments):
        share = real(*arguments)
        return share if share.bookings else structs.replace(share, turn=0)

    return _around(holds, "owned_by", owned_by)


def reply_before_durable():
    async def append(real, ledger, entry):
        writing = asyncio.create_task(real(ledger, entry))
        await asyncio.wait([writing], timeout=0.5)
        return writing.result() if writing.done() else True

    return _around(Ledger, "_append", append)


def owner_expires_prepared():
    def prepare(real, tx, coordinator, request):
        before = holds.owned_by(tx, coordinator, request.scheduling_id)
        answer = real(tx, coordinator, request)
        if after := tx.owned.get(before.group):
            deadlines = {booking.id: booking.expires_at for booking in before.bookings}
            bookings = tuple(structs.replace(b, expires_at=deadlines.get(b.id)) for b in after.bookings)
            tx.owned.put(after.group, structs.replace(after, bookings=bookings))
        return answer

    return _around(holds, "prepare", prepare)


def decision_not_repeated():
    return patch.object(Scheduling, "next_call", lambda _: FOREVER)


def eviction_not_reported():
    return _around(
        OwnedBookings, "next_call", lambda real, share: real(structs.replace(share, unreported=False))
    )


def coordinator_ignores_evictions():
    return patch.object(owner_reports, "_evicted", lambda _tx, record, *_: record)


def evicted_without_notice():
    return patch.object(eviction, "_has_started", lambda *_: False)


def notice_cut_short():
    return _around(
        owner_reports,
        "give_notice",
        lambda real, tx, record, number, _at, act: real(tx, record, number, tx.now, act),
    )


def key_forgotten():
    def claim(_real, key, tx, scheduling_id):
        tx.keys.delete(key.name)
        return _real(key, tx, scheduling_id)

    return _around(Key, "claim", claim)


def quotas_unchecked_by_owner():
    return patch.object(holds, "admission_for", lambda *_: None)


def move_up_may_go_later():
    def move_up(real, changes, record, since, latest):
        if record.revision == 1:
            return real(changes, record, since + 60, LATEST)
        return real(changes, record, since, latest)

    return _around(Changes, "move_up", move_up)


def cache_skips_gaps():
    def receive(real, cached, update, delta, now):
        if update.epoch == cached.epoch and delta:
            cached.seq, cached.entry = max(cached.seq, update.seq - 1), None
        real(cached, update, delta, now)

    return _around(CachedPlanner, "receive", receive)


def events_dropped_before_flush():
    async def publish(real, events):
        newest = max(events._ledger.state.events, default="")
        await real(events)
        if events._lease.held:
            events._published = max(events._published, newest)

    return _around(Events, "_publish", publish)


def node_taken_twice():
    def choose(real, *arguments):
        chosen = real(*arguments)
        return chosen and [*chosen[:-1], structs.replace(chosen[0], copies=chosen[-1].copies)]

    return _around(Many, "choose", choose)


def relocation_ignores_labels():
    def swaps(real, finder, bookings, displaced):
        return real(finder, [structs.replace(each, selector=None) for each in bookings], displaced)

    return _around(relocation._SubstituteFinder, "swaps", swaps)


def labels_change_under_bookings():
    return patch.object(resources, "mismatches", lambda *_: ())


def change_takes_the_new_tariff():
    def with_true_rates(real, tx, owned, request):
        return real(tx, owned, structs.replace(request, prepared=False, changing=False))

    return _around(holds, "with_true_rates", with_true_rates)


def committed_is_refunded():
    return patch.object(OwnedBookings, "with_pledge", lambda share, *_, **__: share)


def shrinking_pays_twice():
    return patch.object(resize, "prepaid_s", lambda *_: 0)


def budget_forgets_what_is_used():
    return patch.object(Budget, "_left", lambda budget, _period, name: budget.quota.max_use[name])


@contextlib.contextmanager
def first_statement_stays():
    def with_statement(real, record, owner, *arguments):
        stated = any(each.owner == owner for each in record.statements)
        return record if stated else real(record, owner, *arguments)

    with contextlib.ExitStack() as patches:
        for module in (owner_reports, spending, steps):
            patches.enter_context(_around(module, "with_statement", with_statement))
        yield


def mending_forgets_the_promised_end():
    def unasked(real, changes, record, start, keep_before, finish_by):
        return real(changes, record, start, keep_before, FOREVER if record.is_displaced else finish_by)

    return _around(Changes, "_automatic_replanning", unasked)


def started_steps_move():
    return _around(replanning, "flexible_query", lambda real, record, base, _: real(record, base, 0))


def displaced_steps_forgotten():
    return patch.object(Changes, "mend", lambda *_: asyncio.sleep(0))


def history_not_recalled():
    return patch.object(windback, "_recall_owned", lambda *_: None)


def nothing_put_back():
    return patch.object(delivery, "put_back", lambda *_, may_wait: True)


def rollback_unnoticed():
    return patch.object(partners, "has_entry", lambda *_: asyncio.sleep(0, True))


def stranger_believed():
    def relation(real, position, to):
        found = real(position, to)
        return Relation.NEWER if found is Relation.STRANGER else found

    return _around(partners, "relation", relation)


BUGS = {
    bug.__name__: bug
    for bug in (
        victims_subtracted_at_hold,
        no_fence_on_late_holds,
        reply_before_durable,
        owner_expires_prepared,
        decision_not_repeated,
        eviction_not_reported,
        coordinator_ignores_evictions,
        evicted_without_notice,
        notice_cut_short,
        key_forgotten,
        quotas_unchecked_by_owner,
        move_up_may_go_later,
        cache_skips_gaps,
        events_dropped_before_flush,
        node_taken_twice,
        relocation_ignores_labels,
        labels_change_under_bookings,
        change_takes_the_new_tariff,
        committed_is_refunded,
        shrinking_pays_twice,
        budget_forgets_what_is_used,
        first_statement_stays,
        mending_forgets_the_promised_end,
        started_steps_move,
        displaced_steps_forgotten,
        history_not_recalled,
        nothing_put_back,
        rollback_unnoticed,
        stranger_believed,
    )
}
