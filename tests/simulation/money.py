"""The sixth promise, in fractions. It shares no code with the pricing and the accounts that it checks."""

from collections import Counter
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from fractions import Fraction
from math import ceil, floor

from scheduler_svc.model.time import FOREVER
from tests.simulation.arithmetic import by

PRICE_STANDS = "a confirmed price stands"
WITHIN_BUDGET = "no budget is exceeded"
SAME_BILL = "both sides bill the same"


def cost(booking, since=0, until=FOREVER):
    """In millionths: what is due by `until`, less what was due by `since`."""
    rate, length = booking.rate, booking.end - booking.start
    if not rate or length <= 0:
        return 0
    hours = Fraction(max((rate.for_s or length) - rate.prepaid_s, 0), rate.per_s)
    paid = {"per_second": hours, "per_hour": ceil(hours), "per_day": 24 * ceil(hours / 24), "once": hours > 0}
    whole = paid[rate.strategy] * Fraction(dict(rate.billionths)["gpu"] * booking.demand["gpu"], 1000)

    def due(time):
        return floor(whole * min(max(time - booking.start, 0), length) / length + Fraction(1, 2))

    return (due(until) - due(since)) * getattr(booking, "count", 1)


def price(bookings):
    return sum((Counter({each.rate.currency: cost(each)}) for each in bookings if each.rate), Counter())


def millionths(amounts):
    return +Counter({currency: int(Fraction(str(amount)) * 10**6) for currency, amount in amounts.items()})


def owed(share, standing=None):
    """The bookings that an owner's record is charged for, if `standing` are those that are confirmed."""
    if standing is None:
        standing = [each for each in share.bookings if each.state == "confirmed"]
    used = [*{each.id: each for each in (*share.ran, *share.overran)}.values(), *standing]
    lots, pledges = (by(lambda b: (b.resource_id, b.occurrence), each) for each in (used, share.pledged))
    for lot, pledged in pledges.items():
        if sum(map(cost, pledged)) >= sum(map(cost, lots.get(lot, ()))):
            lots[lot] = pledged
    return [booking for each in lots.values() for booking in each]


class Prices:
    """What each scheduling was confirmed at, by its coordinator's log."""

    def __init__(self, auditor):
        self._auditor = auditor
        self._tariffs = {}  # by (scheduling id, resource)
        self._pledges = {}  # by scheduling id, then (resource, occurrence): the dearest committed price
        self.interrupted = set()  # scheduling ids of which an owner has ended something

    def check(self, old, new):
        """Yields what is wrong with a change to a scheduling."""
        if new.confirmed_at is None:
            return
        now, lost = new.current, (each.state == "preempted" for each in (new, *new.cuts.values()))
        if now.notices or any(lost):
            self.interrupted.add(new.id)
        rebooked = old and old.state == "preempted"  # its owner may sell it anew, but for no more
        had = {each.resource for each in (old.current if old and old.current else now).bookings}
        for booking in now.bookings:
            if rebooked or booking.resource not in had:
                self._tariffs.pop((new.id, booking.resource), None)
            tariff = booking.rate and (booking.rate.billionths, booking.rate.currency)
            if (first := self._tariffs.setdefault((new.id, booking.resource), tariff)) != tariff:
                yield f"{new.id} was confirmed at {first} on {booking.resource}, and is now at {tariff}"
        pledges = self._pledges.setdefault(new.id, {})
        committed = (b for b in now.bookings if b.rate and b.rate.buying == "committed")
        for lot, bookings in by(lambda b: (b.resource, b.occurrence), committed).items():
            pledges[lot] = pledges.get(lot, Counter()) | price(bookings)
        if not (old and old.current):
            return
        before, after = price(old.current.bookings), price(now.bookings)
        if now.number != old.current.number and _has_shrunk(old.current, now) and not after <= before:
            yield f"{new.id} went from {dict(before)} to {dict(after)} as it shrank"
        if (pipelines := self._auditor.pipelines).covers(new):
            unasked = rebooked or (old.state == "confirmed" and not pipelines.is_asked(old, new))
        else:
            moved_up = now.start < old.current.start
            unasked = rebooked or (moved_up and (new.id, now.start) not in self._auditor.asked_starts)
        if after != before if now.number == old.current.number else unasked and not after <= before:
            yield f"{new.id} went from {dict(before)} to {dict(after)}, and its user changed nothing"

    def check_bill(self, record, shown):
        """Yields what is wrong with the price that its user is shown in the end."""
        if record.confirmed_at is None or record.id in self.interrupted:
            return
        least, most, pledges = Counter(), Counter(), self._pledges[record.id]
        on_demand = (b for b in record.current.bookings if (b.resource, b.occurrence) not in pledges)
        for booking in on_demand:
            cut = record.cuts.get(booking.occurrence, record.ended)
            most += price([booking])
            if not cut:
                least += price([booking])
        least, most = (sum(pledges.values(), each) for each in (least, most))
        if not least <= millionths(shown) <= most:
            yield f"{record.id} costs {shown}, and should from {dict(least)} to {dict(most)} millionths"


def _has_shrunk(old, new):
    """Whether a resize has left it nothing that it did not have."""

    def within(small, large):
        is_there = (small.resource, small.instance) == (large.resource, large.instance)
        is_then = large.start <= small.start and small.end <= large.end
        return is_there and is_then and small.demand["gpu"] <= large.demand["gpu"]

    return new.resized and all(any(within(each, had) for had in old.bookings) for each in new.bookings)


def overspent(books, changes):
    """Yields each budget of which an entry's holds and changes take more, and leave it exceeded."""
    budgets = {name: quota for name, quota in books.quotas.items() if quota.max_use}
    if not budgets or changes["quotas"]:  # an entry does not tell which of its commands came first
        return
    for table in ("shares", "schedulings"):
        elsewhere = table == "schedulings"
        for change in changes[table]:
            if not change.new or _generations(change.new) <= _generations(change.old):
                continue
            for name, subject, covers in _binding(books, budgets, change.new, elsewhere):
                quota = budgets[name]
                everyone = books.all_schedulings.values() if elsewhere else books.all_shares()
                counted = [each for each in everyone if subject in _subjects(books, each)]
                given_back = _given_back(change.old, change.new) if elsewhere else ()
                for period in _periods(quota.period, change.new):
                    for unit, limit in quota.max_use.items():
                        had, has, *all_have = (
                            _use(each, covers, unit, *period, given_back if each is change.new else ())
                            for each in (change.old, change.new, *counted)
                        )
                        if has > had and sum(all_have) > limit:
                            detail = f"{subject} has {sum(all_have)} {unit} of {limit} from {period[0]}"
                            yield f"{change.key} breaks {name} of {books.peer_id}: {detail}"


def _given_back(old, new):
    """(resource, start, end) of what a change frees before its start, on owners that have yet to hear."""

    def places(record):
        return {(b.resource, b.start, b.end) for b in record.current.bookings if b.owner in new.untold}

    freed = places(old) - places(new) if old and old.current else ()
    return {place for place in freed if place[1] > new.updated_at}


def _is_told(record, resource):
    return resource.partition("/")[0] not in record.untold


def _periods(kind, record):
    """Those in which its bookings start or end. A budget can put them off to a later month or year."""
    bookings = record.current.bookings if hasattr(record, "current") else record.bookings
    times = {time for each in bookings for time in (each.start, each.end - 1) if time < FOREVER - 1}
    found = set()
    for date in (datetime.fromtimestamp(time, UTC) for time in times):
        first, last = (date.month, date.month) if kind == "month" else (1, 12)
        edges = (date.year, first), (date.year + last // 12, last % 12 + 1)
        found.add(tuple(int(datetime(*each, 1, tzinfo=UTC).timestamp()) for each in edges))
    return [(0, FOREVER)] if kind == "total" else sorted(found)


def _generations(record):
    if hasattr(record, "current"):
        return {record.current.number} if record.current else set()
    return {each.generation for each in record.bookings} if record else set()


def _subjects(books, record):
    coordinator = getattr(record, "coordinator", books.peer_id)
    own = [f"user:{record.user}"] if record.user else []
    return [*books.subjects(coordinator, record.project), *own]


def _binding(books, budgets, record, elsewhere):
    """(name, subject, whether it covers a resource). A default gives way to a subject's own quotas."""

    def covers(quota, resource):
        pattern = quota.resource_id or "*"
        pattern = pattern if "/" in pattern else f"{books.peer_id}/{pattern}"
        return fnmatchcase(resource if "/" in resource else f"{books.peer_id}/{resource}", pattern)

    for name, quota in budgets.items():
        for subject in _subjects(books, record) if ("/" in (quota.resource_id or "")) == elsewhere else ():
            if subject == quota.subject:
                yield name, subject, lambda resource, quota=quota: covers(quota, resource)
            elif fnmatchcase(subject, quota.subject) and subject != f"peer:{books.peer_id}":
                own = [each for each in books.quotas.values() if each.subject == subject]

                def by_default(resource, quota=quota, own=own):
                    return covers(quota, resource) and not any(covers(each, resource) for each in own)

                yield name, subject, by_default


def _use(record, covers, unit, since, until, given_back):
    """The most that any of its outcomes takes, of GPU-seconds or of a currency."""

    def amount(booking):
        if unit != "gpu":
            return cost(booking, since, until) if booking.rate and unit == f"${booking.rate.currency}" else 0
        seconds = min(booking.end, until, booking.start + 86_400) - max(booking.start, since)
        return max(0, seconds) * booking.demand["gpu"] * getattr(booking, "count", 1)

    if not record:
        return 0
    if hasattr(record, "current"):
        stated = [
            (name, each)
            for name, each in record.charges()
            if each.rate.buying == "committed" or (name, each.start, each.end) not in given_back
        ]
        # A commitment that was changed for less is due where it was, and its owner's statement says so.
        pledges = [(name, c) for name, c in stated if c.rate.buying == "committed" and _is_told(record, name)]
        planned = [(each.resource, each) for each in record.standing()]
        outcomes = [planned, stated, pledges + [each for each in planned if each[0] not in dict(pledges)]]
    else:
        generations = [None, *by(lambda each: each.generation, record.bookings).values()]
        outcomes = [[(each.resource_id, each) for each in owed(record, own)] for own in generations]
    return max(sum(amount(booking) for resource, booking in each if covers(resource)) for each in outcomes)
