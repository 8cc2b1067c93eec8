"""What must hold after every entry of every log, whatever is failing at the time."""

from msgspec import Struct

from scheduler_svc.model.booking import group_of
from scheduler_svc.model.time import FOREVER
from tests.simulation.arithmetic import above, by
from tests.simulation.books import Books
from tests.simulation.money import PRICE_STANDS, WITHIN_BUDGET, Prices, overspent
from tests.simulation.nodes import AS_ASKED, wrong_counts, wrong_labels
from tests.simulation.pipelines import NEVER_LATER, Pipelines, taken

GOES_ON = "what runs goes on"


class Violation(Struct, frozen=True):
    promise: str
    detail: str


class Auditor:
    def __init__(self, peers, latest, note):
        self.books = {peer: Books(peer) for peer in peers}
        self.violations = []
        self.alarms = {}  # by promise: what to call when it is broken
        self.prices = Prices(self)
        self.pipelines = Pipelines()
        self.before = []  # what was booked before the entry that is being read
        self.watchers = []  # told of each change to a share
        self.asked_starts = set()  # (scheduling id, start) of each change that a user has asked for
        self.asked_steps = {}  # by the name of their workflow
        self.at_risk = set()  # (group, occurrence) that an operator has acted against
        self.forgetful = set()  # owners that a bad day may cause to put confirmed bookings back
        self.gone_back = set()  # coordinators that may have lost steps, and learn from owners how they ended
        self._forced_out = set()  # (group, occurrence) that maintenance has evicted
        self._evictions = {}  # by group: all that its owners have made
        self._claims = {}  # by the victim's (group, occurrence): the (group, generation) of its claimants
        self._decided = set()  # (group, generation) that its coordinator has logged as confirmed
        self._revivals = set()  # (group, an evicted generation, one that the same owner held after that)
        self._latest = latest
        self._note = note

    def fail(self, promise, detail):
        self._note("VIOLATION", f"{promise}: {detail}")
        self.violations.append(Violation(promise, detail))
        if alarm := self.alarms.pop(promise, None):
            alarm()

    def commit(self, peer, entry):
        books = self.books[peer]
        before = self.before = books.booked()
        changes = books.enter(entry)
        self._note(f"{peer} #{entry.seq}", changes)
        for change in changes["shares"] if changes["maintenance"] else ():
            self._mark_forced_out(change.old, change.new)
        for change in changes["shares"]:
            if change.new:
                self._check_evictions(books, change.old, change.new, before, changes)
        for change in changes["schedulings"]:
            if change.new and change.new.current:
                self._check_scheduling(peer, group_of(peer, change.key), change.old, change.new)
        for change in changes["shares"]:
            if change.new:
                self._check_share(peer, change.old, change.new, before)
                for watcher in self.watchers:
                    watcher(books, change.old, change.new)
        for detail in overspent(books, changes):
            self.fail(WITHIN_BUDGET, detail)
        if changes["resources"] or changes["maintenance"] or books.booked() != before:
            self._check_capacity(books)
            self._check_quotas(books)
            for detail in wrong_labels(books, self._latest()):
                self.fail(AS_ASKED, detail)

    def note_decision(self, group, record):
        if record.confirmed_at is not None:
            self._decided.add((group, record.current.number))

    def may_be_preempted(self, group, occurrence):
        key = group, occurrence
        return (
            key in self.at_risk
            or key in self._forced_out
            or not self._decided.isdisjoint(self._claims.get(key, ()))
        )

    def _mark_forced_out(self, old, new):
        for eviction in new.evictions[len(old.evictions) if old else 0 :] if new else ():
            self._forced_out.add((new.group, 0 if eviction.numbers else eviction.occurrence))

    def _check_evictions(self, books, old, new, before, changes):
        """An owner ends nothing that runs before a claimant or a window of this entry could need it."""
        for eviction in new.evictions[len(old.evictions) if old else 0 :]:
            self._evictions.setdefault(new.group, []).append(eviction)
            self.prices.interrupted.add(new.scheduling_id)
            if eviction.numbers:
                for violation in (
                    self.pipelines.check_taken(old, eviction) if old else ()
                ):  # or it is recalled
                    self.fail(*violation)
                continue
            key = new.group, eviction.occurrence
            record = self.books[new.coordinator].all_schedulings.get(new.scheduling_id)
            if key in self.at_risk or not record or record.state != "confirmed":
                continue
            starts = [b.start for b in record.current.bookings if b.occurrence == eviction.occurrence]
            if record.current.number != eviction.generation or min(starts, default=FOREVER) > eviction.at:
                continue
            needs = [b.start for b in before if (b.group, b.generation) in self._claims.get(key, ())]
            needs += [change.new.start for change in changes["maintenance"] if change.new]
            offers = [*books.resources.values(), *(each.old for each in changes["resources"] if each.old)]
            needed_at = min(needs, default=0) - max((each.offer.buffer_s for each in offers), default=0)
            if eviction.at < needed_at:
                self.fail(GOES_ON, f"{new.scheduling_id} is evicted at {eviction.at}, before {needed_at}")

    def _check_notice_kept(self, group, record):
        """A coordinator ends nothing before the time that its owners have given."""
        evictions = self._evictions.get(group, ())
        for booking in record.current.bookings if all(each.notice for each in evictions) else ():
            cut = record.cuts.get(booking.occurrence, record.ended)
            at = min((each.at for each in evictions if each.occurrence == booking.occurrence), default=0)
            if cut and cut.state == "preempted" and max(cut.at, booking.start) < min(at, booking.end):
                self.fail(GOES_ON, f"{record.id} is ended at {cut.at}, and had notice until {at}")

    def _check_scheduling(self, peer, group, old, new):
        if peer in self.gone_back and new.ended and new.ended.reason:
            return
        if old and old.state == "confirmed":
            self._check_notice_kept(group, new)
        if (
            old
            and old.state == "confirmed"
            and (group, old.current.number, new.current.number) in self._revivals
        ):
            self.fail("all or nothing", f"{new.id} was evicted, and a change has brought it back")
        self.note_decision(group, new)
        for detail in self.prices.check(old, new):
            self.fail(PRICE_STANDS, detail)
        if steps := self.asked_steps.get(new.current.name):
            lost = taken(new.current)
            for detail in wrong_counts(steps, [b for b in new.current.bookings if b.step not in lost]):
                self.fail(AS_ASKED, f"{new.id}: {detail}")
        occurrences = {booking.occurrence for booking in new.current.bookings}
        lost = [{number} for number, cut in new.cuts.items() if cut.state == "preempted"]
        for suspects in [*lost, occurrences] if new.state == "preempted" else lost:
            if not any(self.may_be_preempted(group, number) for number in suspects):
                self.fail("nothing acknowledged is lost", f"{new.id} is preempted, and nobody evicted it")
        if self.pipelines.covers(new):
            for violation in self.pipelines.check(old, new):
                self.fail(*violation)
        elif old and old.state == new.state == "confirmed" and old.current.start != new.current.start:
            if new.current.recurring:
                return  # its start is that of whichever occurrence comes first, and it never moves up
            moved_up = old.current.not_before is not None and new.current.start < old.current.start
            if moved_up and new.current.start >= old.current.not_before:
                return
            if (new.id, new.current.start) not in self.asked_starts:
                self.fail(NEVER_LATER, f"{new.id} went from {old.current.start} to {new.current.start}")

    def _check_share(self, peer, old, new, before):
        had = {booking.generation for booking in old.bookings} if old else set()
        for booking in new.bookings:
            if booking.state == "confirmed" and (booking.group, booking.generation) not in self._decided:
                self.fail("all or nothing", f"{peer} confirmed {booking.id} with no logged decision")
            put_back = peer in self.forgetful and (booking.group, booking.generation) in self._decided
            if old and booking.generation not in had and booking.generation <= old.turn and not put_back:
                self.fail("no capacity leaks", f"{peer} holds {booking.id} after its release")
            if old and booking.generation not in had:
                self._revivals |= {
                    (booking.group, each.generation, booking.generation)
                    for each in old.evictions
                    if not each.notice and not each.numbers and each.occurrence in (None, booking.occurrence)
                }
            for victim in before if booking.replaces else ():
                if victim.id in booking.replaces:
                    claimants = self._claims.setdefault((victim.group, victim.occurrence), [])
                    claimants.append((booking.group, booking.generation))
                    if victim.priority >= booking.priority:
                        self.fail(
                            "nothing acknowledged is lost", f"{booking.id} claims its equal {victim.id}"
                        )

    def _check_capacity(self, books):
        now = self._latest()
        for (resource_id, instance), bookings in by(
            lambda b: (b.resource_id, b.instance), books.booked()
        ).items():
            where, resource = f"{books.peer_id}/{resource_id}/{instance}", books.resources.get(resource_id)
            capacity = resource.offer.capacities.get(instance, {}) if resource else {}
            coming = [booking for booking in bookings if booking.end > now]
            limit = {name: capacity.get(name, 0) for booking in coming for name in booking.demand}
            buffer_s = resource.offer.buffer_s if resource else 0
            # Buffers alone may exceed an instance that has shrunk, until something is booked on it.
            since = max(now, min((booking.start for booking in coming), default=now))
            if excess := above(limit, bookings, since, buffer_s):
                self.fail("never overbooked", f"{where} could have {excess}")
            for start, end in books.closed(resource_id, instance):
                for booking in coming:
                    if max(start, booking.start, now) < min(end, booking.end):
                        self.fail("never overbooked", f"{where} has {booking.id} during maintenance")

    def _check_quotas(self, books):
        for name, quota in books.quotas.items():
            bound = books.under(quota, exempt=books.older_than[name])
            if excess := above(quota.max_concurrent, bound, self._latest()):
                self.fail("quotas are kept", f"the quota {name} of {books.peer_id} could have {excess}")
