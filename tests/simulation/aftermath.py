"""The auditor's rules for a bad day. They go by true time, whatever a peer's clock says."""

from scheduler_svc.model.booking import group_of
from tests.simulation.arithmetic import by
from tests.simulation.books import Books

RESOURCE, GPUS = "spare", 3  # one instance on each peer, with no buffer, quota or maintenance

SOLD_ONCE = "never sold twice"
STANDS = "what is confirmed stands"
PUT_BACK = "what fits is put back"
STRANGER = "a stranger ends and sells nothing"
GOES_ON = "the peer goes on"


class Aftermath:
    def __init__(self, world, struck, *, calm):
        self.promised = {}  # the coordinator of each scheduling that a user has confirmed and not cancelled
        self._world = world
        self._auditor = auditor = world.auditor
        self._struck = struck
        self._calm = calm
        self._promise = STANDS
        self._saved = set()  # what was promised when the state was saved
        self._older = None  # the ids of all schedulings, once the store may have gone back
        self._copies = []  # the books of a twin
        self._lost = set()  # those for which an owner had no room
        self._charged_from = {}  # by (buyer, resource): when a charge arose that no cancellation undoes
        # A clock that is behind recalls these from the history, with the evictions that they had.
        self._over = {
            key
            for books in auditor.books.values()
            for key, record in books.all_schedulings.items()
            if all(booking.end <= world.latest() for booking in record.standing())
        }
        self._earlier = [
            (share.group, eviction)
            for books in auditor.books.values()
            for share in books.all_shares()
            for eviction in share.evictions
        ]
        auditor.watchers.append(self._watch)
        auditor.forgetful.add(struck)

    def saved(self):
        self._saved = set(self.promised)

    def expect_losses(self):
        """From now on hours may be sold twice until the peers have compared, and what has no room may end."""
        auditor, self._promise = self._auditor, PUT_BACK
        self._older = {key for books in auditor.books.values() for key in books.all_schedulings}
        auditor.forgetful.update(auditor.books)  # a change that the coordinator has lost is undone on all
        auditor.gone_back.add(self._struck)

    def watch_stranger(self, disk):
        """Until it hears a partner it cannot know what it is, so it may book its own resources."""
        books, self._promise = Books(self._struck), STRANGER

        def commit(entry):
            changes = books.enter(entry)
            self._world.note(f"stranger #{entry.seq}", changes)
            for share in (change.new for change in changes["shares"] if change.new):
                if share.coordinator != self._struck and (share.bookings or share.evictions):
                    self._auditor.fail(STRANGER, f"it has acted on {share.scheduling_id}")
            for record in (change.new for change in changes["schedulings"] if change.new):
                if record.current and record.current.owners() != [self._struck]:
                    self._auditor.fail(STRANGER, f"it has booked {record.id} on a partner")

        disk.on_entry = commit

    def watch_copy(self, disk):
        """If partners take it for the peer, then to them the store goes back, and later forth."""
        books = Books.read(self._struck, disk)
        self._copies.append(books)

        def commit(entry):
            self._auditor.before = books.booked()
            changes = books.enter(entry)
            self._world.note(f"twin #{entry.seq}", changes)
            for change in changes["schedulings"]:
                if change.new:
                    self._auditor.note_decision(group_of(self._struck, change.key), change.new)
            for change in changes["shares"]:
                if change.new:
                    self._watch(books, change.old, change.new)

        self.expect_losses()
        disk.on_entry = commit

    def judge(self):
        """Once the peers are at rest. That owners agree with coordinators is audited as on any day."""
        self._check_sold_once()
        for key, coordinator in self.promised.items():
            record = self._auditor.books[coordinator].all_schedulings.get(key)
            if self._older is not None and coordinator == self._struck and key not in self._saved:
                continue  # its coordinator may have forgotten it
            if not record:
                self._auditor.fail(self._promise, f"{key} is gone")
            elif key in self._lost and record.ended:
                if not record.ended.reason:
                    self._auditor.fail(self._promise, f"{key} has ended with no reason")
            elif record.state != "confirmed" and (record.ended or record.current.end > self._world.latest()):
                self._auditor.fail(self._promise, f"{key} is {record.state}")

    def unbillable(self):
        """The (buyer, resource) of which a store that went back may have lost a charge for good."""
        lost = self._charged_from if self._older is not None else {}
        return {key for key, since in lost.items() if since <= self._world.latest()}

    def _watch(self, books, old, new):
        if (books.peer_id == self._struck) != (new.coordinator == self._struck):
            for booking in (*new.booked(), *new.pledged):
                key = new.coordinator, f"{books.peer_id}/{booking.resource_id}"
                since = 0 if booking in new.pledged else booking.start
                self._charged_from[key] = min(since, self._charged_from.get(key, since))
        if self._older is None:
            self._check_sold_once()
        for eviction in new.evictions[len(old.evictions) if old else 0 :]:
            if (new.group, eviction) in self._earlier:  # it has come back from the history with its record
                continue
            had_room = self._older is None or self._fits(books, new, eviction.generation)
            if had_room and new.scheduling_id not in self._over:
                self._auditor.fail(self._promise, f"{books.peer_id} has ended {new.scheduling_id}")
            self._lost.add(new.scheduling_id)
            self._auditor.at_risk.add((new.group, eviction.occurrence or 0))

    def _fits(self, books, share, generation):
        """Unless messages are lost, only what was sold before the day and still stands may be in its way."""
        place, sold = f"{books.peer_id}/{RESOURCE}", list(self._sold())
        wanted = [b for key, b in sold if key == share.scheduling_id and b.resource == place]
        for copy in self._copies:  # a twin asks for the times that it knows
            record = copy.all_schedulings.get(share.scheduling_id)
            if record and record.confirmed_at is not None and record.current.number == generation:
                wanted = [b for b in record.standing() if b.resource == place]
        booked = {b.id: b for b in (*self._auditor.before, *books.booked())}  # an entry has several commands
        others = [b for b in booked.values() if b.resource_id == RESOURCE and b.group != share.group]
        if self._calm and books.peer_id == self._struck:
            standing = {key for key, _ in sold if key in self._older}
            keys = {each.group: each.scheduling_id for each in books.owned.values()}
            others = [b for b in others if keys.get(b.group) in standing]
        return bool(wanted) and not self._excess([*wanted, *others])

    def _check_sold_once(self):
        for place, bookings in by(lambda b: b.resource, (b for _, b in self._sold())).items():
            if excess := self._excess(bookings):
                self._auditor.fail(SOLD_ONCE, f"coordinators have confirmed {excess} on {place}")

    def _sold(self):
        """(scheduling id, booking) for all that coordinators hold as confirmed, or take to be completed."""
        for books in self._auditor.books.values():
            for key, record in books.all_schedulings.items():
                for booking in record.standing() if record.confirmed_at is not None else ():
                    if booking.resource.endswith(f"/{RESOURCE}"):
                        yield key, booking

    def _excess(self, bookings):
        now = self._world.latest()
        for time in sorted({max(booking.start, now) for booking in bookings}):
            if (used := sum(b.demand["gpu"] for b in bookings if b.start <= time < b.end)) > GPUS:
                return f"{used} GPUs of {GPUS} at {time}"
        return None
