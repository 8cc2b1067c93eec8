"""The auditor's own copy of a peer's records, read from the entries that reach its disk."""

from scheduler_svc.ledger import history
from scheduler_svc.ledger.log import read_entry, read_snapshot
from scheduler_svc.ledger.state import LedgerState, net
from scheduler_svc.store.interface import Search

ALL = 10**6


def _retires(change):
    """Also when the same entry begins a new record for the scheduling, and so another statement or none."""
    old, new = change.old, change.new
    return not new or bool(old and old.opened and not 0 < new.opened <= old.opened)


class Books(LedgerState):
    def __init__(self, peer_id):
        super().__init__(peer_id)
        self.seq = 0
        self.all_events = []
        self.all_schedulings = {}  # with those that have left for the history
        self.retired_shares = []
        self.older_than = {}  # by quota: the groups that were here before it, which it does not bind

    @classmethod
    def read(cls, peer_id, disk):
        """From a disk that has been put in the place of another."""
        books = cls(peer_id)
        for each in disk.search(Search(kind=books.schedulings.name, limit=ALL)):
            books.all_schedulings[each.key] = history.decoded(each, books.schedulings)
        retired = disk.search(Search(kind=books.owned.name, limit=ALL))
        if snapshot := disk.load_snapshot():
            books._apply(snapshot.seq, read_snapshot(snapshot, books))
        for entry in disk.read(books.seq, ALL):
            books.enter(entry)
        books.retired_shares = [history.decoded(each, books.owned) for each in retired]
        return books

    def enter(self, entry):
        """Returns the changes, by table."""
        return self._apply(entry.seq, read_entry(entry, self))

    def _apply(self, seq, rows):
        self.seq = seq
        changes = {name: [] for name in self.tables}
        for change in net(rows):
            changes[change.table].append(change)
            if change.new is None:
                self.tables[change.table].records.pop(change.key, None)
            else:
                self.tables[change.table].records[change.key] = change.new
        self.all_events += [change.new.event for change in changes["events"] if change.new]
        self.all_schedulings |= {change.key: change.new for change in changes["schedulings"] if change.new}
        self.retired_shares += [change.old for change in changes["shares"] if _retires(change)]
        self.older_than |= {change.key: set(self.owned) for change in changes["quotas"]}
        return changes

    def copy(self):
        """The records as they are now."""
        copy = Books(self.peer_id)
        for name, table in self.tables.items():
            copy.tables[name].records.update(table.records)
        return copy

    def booked(self):
        return [booking for share in self.owned.values() for booking in (*share.bookings, *share.ran)]

    def all_shares(self):
        """With those that have left for the history. One that has come back from it counts once."""
        shares = [*self.retired_shares, *self.owned.values()]
        return list({(each.group, each.opened or -n): each for n, each in enumerate(shares)}.values())

    def closed(self, resource_id, instance):
        """The maintenance windows of an instance."""
        return [
            (booking.start, booking.end)
            for window in self.maintenance.values()
            for booking in window.bookings
            if (booking.resource_id, booking.instance) == (resource_id, instance)
        ]

    def under(self, quota, exempt=()):
        """The bookings that count against a quota."""
        return [
            booking
            for key, share in self.owned.items()
            if key not in exempt and quota.subject in self.subjects(share.coordinator, share.project)
            for booking in share.bookings
            if quota.resource_id in (None, booking.resource_id)
        ]

    def subjects(self, coordinator, project):
        return f"peer:{coordinator}", f"project:{project}" if coordinator == self.peer_id else "peers"
