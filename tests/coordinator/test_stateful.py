"""Every operation in any order, with no faults. After each, the promises about capacity are audited.

The model is what each user was last told. Answers are judged by brute force on the logged bookings.
"""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec import structs

from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import Refused
from scheduler_svc.model.maintenance import Maintenance
from scheduler_svc.model.quota import Quota
from scheduler_svc.model.scheduling import ChangeRequest
from scheduler_svc.model.time import to_time
from tests.simulation.model import LIVE, Known, Model
from tests.simulation.sites import furnish, resource
from tests.simulation.wishes import (
    RECURRING,
    instances_of,
    lengths,
    offsets,
    resources,
    seconds,
    uses_of,
    wishes,
)
from tests.simulation.world import PEERS

coordinators = st.sampled_from(["lyon", "paris", "nice"])
picks = st.integers(0, 20)


class Federation(Model, RuleBasedStateMachine):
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
            self.audit()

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
        planned, instances = uses_of(before.bookings), instances_of(before.bookings)
        if known.wish.mode in RECURRING or (start < self.now and not running):
            return
        if before.preempted_at:  # a change starts from the whole plan, and the present end is no change
            whole = self.world.auditor.books[known.peer_id].schedulings[before.scheduling_id].current
            if max(start + 10, self.now) + offset == end:
                return
            planned, instances, end = uses_of(whole.bookings), instances_of(whole.bookings), whole.end
        if move and not running:
            uses = [use.later(self.now + offset - start) for use in uses_of(before.bookings)]
            request = ChangeRequest(start=to_time(self.now + offset))
            self.world.auditor.asked_starts.add((before.scheduling_id, self.now + offset))
        else:
            until = max(start + 10, self.now) + offset
            uses = [structs.replace(u, end=until if u.end == end else min(u.end, until)) for u in planned]
            uses, request = [use for use in uses if use.start < use.end], ChangeRequest(end=to_time(until))
        brute = self.brute_force(known, before.scheduling_id)
        coming = [use for use in uses if use.resource in {u.resource for u in planned if u.end > self.now}]
        fits = brute.fits(coming, on=instances if running else None)
        within = brute.within_quotas(uses, PEERS)
        try:
            known.told = self.call(
                known.peer_id, lambda peer: peer.changes.change(known.caller, before.scheduling_id, request)
            )
        except Refused as refusal:
            allowed = within if refusal.code == "over_quota" else fits
            assert not allowed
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
        instances=st.sampled_from(["a", "ab", "abcd"]),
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
        self.audit()


TestFederation = Federation.TestCase
TestFederation.settings = settings(max_examples=25, stateful_step_count=30)
