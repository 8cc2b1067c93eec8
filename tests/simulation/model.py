"""Peers with no faults and a clock that stands still, and what each of their users was last told."""

import contextlib
from random import Random

from msgspec import Struct, structs

from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.errors import Invalid, NotFound, Refused
from scheduler_svc.model.scheduling import ConfirmRequest, SchedulingView
from tests.simulation import at_rest
from tests.simulation.brute_force import BruteForce
from tests.simulation.weather import Weather
from tests.simulation.wishes import (
    Wish,
    judge,
    seconds,
    uses_of,
)
from tests.simulation.world import PEERS, World

LIVE = ("held", "confirmed")


class Known(Struct):
    peer_id: str
    caller: Caller
    wish: Wish
    told: SchedulingView | None = None


class Model:
    def __init__(self):
        super().__init__()
        self.world = World(Weather(Random(0)), {"lyon": [0, 0], "nice": [0], "paris": [0]}, ticking=False)
        self.known = {}
        self.calls = 0
        self.stack = contextlib.ExitStack()
        self.stack.enter_context(self.world.running())

    def teardown(self):
        self.stack.close()

    def audit(self):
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
        if told.state == "confirmed" and any(each.preempted_at for each in (view, *view.occurrences)):
            assert seconds(view.end) <= seconds(told.end) or told.when_possible
            told = structs.replace(told, end=view.end)  # the auditor has checked the time too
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
            return peer.checks.check(known.caller, request, None, key)

        brute = self.brute_force(known, within)
        brute = structs.replace(brute, books={peer: books.copy() for peer, books in brute.books.items()})
        result = self.call(known.peer_id, check)
        judge(brute, known.wish, start, result, PEERS)
        assert self.call(known.peer_id, check) == result
        if not result.available and result.earliest_start:
            request, key = structs.replace(request, start=result.earliest_start, hold=False), None
            then = self.call(known.peer_id, check)
            assert then.available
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
            where=known.wish.where,
            same=known.wish.same,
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
