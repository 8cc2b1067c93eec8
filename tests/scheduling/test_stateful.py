"""Every operation in any order, with no faults. After each, the five promises are audited.

The model is what each user was last told. Answers are judged by brute force on the logged bookings.
"""

import contextlib
from random import Random

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec import Struct, structs

from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import Invalid, NotFound, Refused
from scheduler_svc.model.maintenance import Maintenance
from scheduler_svc.model.quota import Quota
from scheduler_svc.model.scheduling import ChangeRequest, ConfirmRequest, SchedulingView
from scheduler_svc.model.time import to_time
from tests.simulation import at_rest
from tests.simulation.brute_force import BruteForce, Use
from tests.simulation.sites import furnish, resource
from tests.simulation.weather import Weather
from tests.simulation.wishes import (
    RECURRING,
    Wish,
    judge,
    lengths,
    offsets,
    resources,
    seconds,
    uses_of,
    wishes,
)
from tests.simulation.world import PEERS, World

LIVE = ("held", "confirmed")

coordinators = st.sampled_from(["lyon", "paris", "nice"])
picks = st.integers(0, 20)


class Known(Struct):
    peer_id: str
    caller: Caller
    wish: Wish
    told: SchedulingView | None = None


class Federation(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = World(Weather(Random(0)), {"lyon": [0, 0], "nice": [0], "paris": [0]}, ticking=False)
        self.known = {}
        self.calls = 0
        self.stack = contextlib.ExitStack()
        self.stack.enter_context(self.world.running())

    def teardown(self):
        self.stack.close()

    @initialize(buffer_s=st.sampled_from([0, 10]))
    def furnish(self, buffer_s):
        self.run(furnish(self.world, buffer_s))

    @rule(peer_id=coordinators, wish=wishes(), offset=offsets)
    def look(self, peer_id, wish, offset):
        self.check(Known(peer_id, Caller("x", Role.PREEMPT), wish), self.now + offset, hold=False)

    @rule(peer_id=coordinators, project=st.sampled_from("xy"), wish=wishes(), offset=offsets)
    def hold(self, peer_id, project, wish, offset):
        self.check(Known(peer_id, Caller(project, Role.PREEMPT), wish), self.now + offset)

    @rule(orders=st.lists(st.tuples(coordinators, wishes(), offsets), min_size=2, max_size=4))
    def book(self, orders):
        for peer_id, wish, offset in orders:
            if held := self.check(Known(peer_id, Caller("x", Role.PREEMPT), wish), self.now + offset):
                self.confirm_one(held)
            self.promises_are_kept()

    @precondition(lambda self: self.having("held"))
    @rule(pick=picks, wish=wishes(), offset=offsets)
    def check_again(self, pick, wish, offset):
        held = self.pick(pick, "held")
        self.check(structs.replace(held, wish=wish), self.now + offset, within=held.told.scheduling_id)

    @precondition(lambda self: self.known)
    @rule(pick=picks)
    def confirm(self, pick):
        self.confirm_one(self.pick(pick, "held") or self.pick(pick))

    @precondition(lambda self: self.known)
    @rule(pick=picks, occurrence=st.none() | st.integers(0, 2))
    def cancel(self, pick, occurrence):
        known = self.pick(pick)
        before = known.told
        if before.state != "confirmed" or occurrence not in [each.occurrence for each in before.occurrences]:
            occurrence = None
        self.call(
            known.peer_id,
            lambda peer: peer.schedulings.cancel(known.caller, before.scheduling_id, occurrence),
        )
        known.told = self.get(known)
        coming = [each for each in known.told.bookings if seconds(each.end) > self.now]
        others = [
            each
            for each in before.bookings
            if seconds(each.end) > self.now and occurrence not in (None, each.occurrence)
        ]
        assert coming == others

    @precondition(lambda self: self.having(*LIVE))
    @rule(pick=picks, offset=offsets, move=st.booleans())
    def change(self, pick, offset, move):
        known = self.pick(pick, *LIVE)
        before = known.told
        start, end = seconds(before.start), seconds(before.end)
        running = before.state == "confirmed" and start <= self.now
        if known.wish.mode in RECURRING or (start < self.now and not running):
            return
        if move and not running:
            uses = [use.later(self.now + offset - start) for use in uses_of(before.bookings)]
            request = ChangeRequest(start=to_time(self.now + offset))
            self.world.auditor.asked_starts.add((before.scheduling_id, self.now + offset))
        else:
            until = max(start + 10, self.now) + offset
            uses = [
                Use(u.resource, u.start, until if u.end == end else min(u.end, until), u.gpu)
                for u in uses_of(before.bookings)
            ]
            uses, request = [use for use in uses if use.start < use.end], ChangeRequest(end=to_time(until))
        brute = self.brute_force(known, before.scheduling_id)
        coming = [
            use
            for use in uses
            if use.resource in {u.resource for u in uses_of(before.bookings) if u.end > self.now}
        ]
        fits = brute.fits(
            coming, on={each.resource: each.instance for each in before.bookings} if running else None
        )
        within = brute.within_quotas(uses, PEERS)
        try:
            known.told = self.call(
                known.peer_id, lambda peer: peer.changes.change(known.caller, before.scheduling_id, request)
            )
        except Refused as refusal:
            assert not (within if refusal.code == "over_quota" else fits), refusal.detail
            assert self.get(known) == before
        else:
            assert set(uses_of(known.told.bookings)) == set(uses)

    @rule(by_s=st.sampled_from([10, 20, 30, 70, 200]))
    def wait(self, by_s):
        self.world.leap(by_s)

    @rule(
        name=resources,
        instance=st.sampled_from(["a", None]),
        offset=offsets,
        length=st.none() | lengths,
        force=st.booleans(),
    )
    def close(self, name, instance, offset, length, force):
        start = self.now + offset
        window = Maintenance(
            resource=name,
            instance=instance,
            start=to_time(start),
            end=length and to_time(start + length),
            force=force,
        )
        self.operate(name, lambda peer, _: peer.maintenance.put("m", window))

    @rule(name=resources, pick=picks)
    def evict(self, name, pick):
        if bookings := self.world.auditor.books[name.partition("/")[0]].booked():
            booking = bookings[pick % len(bookings)]
            self.world.auditor.at_risk.add((booking.id.partition("-")[0], booking.occurrence))
            self.operate(name, lambda peer, _: peer.site.evict(booking.id))

    @rule(
        name=resources,
        instances=st.sampled_from(["a", "ab"]),
        gpu=st.integers(2, 4),
        buffer_s=st.sampled_from([0, 10, 30]),
    )
    def resize(self, name, instances, gpu, buffer_s):
        self.operate(name, lambda peer, own: peer.site.put_resource(own, resource(instances, gpu, buffer_s)))

    @rule(
        name=resources,
        subject=st.sampled_from(["peers", "project:x", "peer:nice"]),
        gpu=st.integers(2, 5),
        narrow=st.booleans(),
    )
    def set_quota(self, name, subject, gpu, narrow):
        quota = Quota(subject=subject, resource=name if narrow else None, max_concurrent={"gpu": gpu})
        self.operate(name, lambda peer, _: peer.quotas.put("share", quota))

    @rule(name=resources, quota=st.booleans())
    def lift(self, name, quota):
        self.operate(
            name, lambda peer, _: peer.quotas.delete("share") if quota else peer.maintenance.delete("m")
        )

    @rule(pick=picks)
    def restart(self, pick):
        async def restart(replica):
            replica.stop()
            await replica.start()

        self.run(restart(self.world.replicas[pick % len(self.world.replicas)]))

    @invariant()
    def promises_are_kept(self):
        for _ in range(2):  # the first round makes the caches fresh, and the second acts on them
            self.run(self.world.work())
        assert self.world.auditor.violations == []
        assert [*at_rest.disagreements(self.world), *at_rest.stale_caches(self.world)] == []
        for known in self.having(*LIVE, "preempted"):
            view = self.get(known)
            assert (view.state, view.start, view.end) in self.may_become(known, view)
            known.told = view

    def may_become(self, known, view):
        """What it may be when its user has done nothing. The auditor has checked the cause of an eviction."""
        told = known.told
        if view.state == "preempted":
            yield view.state, view.start, view.end
        if told.state == "held":
            yield "held" if self.now < seconds(told.hold_expires_at) else "expired", told.start, told.end
        elif told.state == "confirmed":
            standing = [each.end for each in view.occurrences if each.state in ("confirmed", "completed")]
            yield (
                "confirmed" if self.now < seconds(max(standing, default=told.end)) else "completed",
                told.start,
                told.end,
            )
        if told.when_possible and told.state != "held":
            yield "confirmed", view.start, view.end  # and the auditor, that it is no later unless evicted

    def check(self, known, start, *, hold=True, within=None):
        """Judge a check and a repeat of it. Returns what it has held."""
        self.calls += 1
        request, key = known.wish.request(start, hold=hold, scheduling_id=within), f"call-{self.calls}"

        def check(peer):
            return peer.checks.check(known.caller, request, key=key)

        brute = self.brute_force(known, within)
        brute = structs.replace(brute, books={peer: books.copy() for peer, books in brute.books.items()})
        result = self.call(known.peer_id, check)
        judge(brute, known.wish, start, result, PEERS if hold else [known.peer_id])
        assert self.call(known.peer_id, check) == result
        if not result.available and result.earliest_start:
            request, key = structs.replace(request, start=result.earliest_start, hold=False), None
            then = self.call(known.peer_id, check)
            assert then.available or (then.status, result.status) == ("over_quota", "busy")
        if not (hold and result.available):
            return None
        known.told = self.call(
            known.peer_id, lambda peer: peer.schedulings.get(known.caller, result.scheduling_id)
        )
        assert (known.told.state, uses_of(known.told.bookings)) == ("held", uses_of(result.bookings))
        self.known[result.scheduling_id] = known
        return known

    def confirm_one(self, known):
        before = known.told
        try:
            known.told = self.call(
                known.peer_id,
                lambda peer: peer.schedulings.confirm(known.caller, before.scheduling_id, ConfirmRequest()),
            )
        except Refused:
            assert before.state in ("cancelled", "expired", "preempted")
        else:
            assert before.state in (*LIVE, "completed")
            assert uses_of(known.told.bookings) == uses_of(before.bookings)

    def operate(self, name, operation):
        peer_id, resource_id = name.split("/")
        books = self.world.auditor.books[peer_id]
        seq = books.seq
        try:
            self.call(peer_id, lambda peer: operation(peer, resource_id))
        except (Refused, NotFound, Invalid):
            assert books.seq == seq

    def brute_force(self, known, scheduling_id):
        return BruteForce(
            books=self.world.auditor.books,
            now=self.now,
            coordinator=known.peer_id,
            project=known.caller.project,
            group=scheduling_id and group_of(known.peer_id, scheduling_id),
        )

    def having(self, *states):
        return [known for known in self.known.values() if not states or known.told.state in states]

    def pick(self, number, *states):
        found = self.having(*states)
        return found[number % len(found)] if found else None

    def get(self, known):
        return self.call(
            known.peer_id, lambda peer: peer.schedulings.get(known.caller, known.told.scheduling_id)
        )

    def call(self, peer_id, operation):
        return self.run(self.world.call(peer_id, operation))

    def run(self, coroutine):
        return self.world.loop.run_until_complete(coroutine)

    @property
    def now(self):
        return int(self.world.now())


TestFederation = Federation.TestCase
TestFederation.settings = settings(max_examples=25, stateful_step_count=30)
