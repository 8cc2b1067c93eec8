"""Whether bookings are within a budget and, if they are not, when they would be."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct, structs

from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.records.owned import pledge_key
from scheduler_svc.ledger.records.site import StoredQuota
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.price import spell_money
from scheduler_svc.model.protocol import Line
from scheduler_svc.model.quantities import BYTE_DIMENSIONS, spell_bytes, to_number
from scheduler_svc.model.quota import Period
from scheduler_svc.model.time import FOREVER, LATEST, spell_time
from scheduler_svc.planning.pricing import HOUR, MONEY, Priced, Use, add, period_at, shares, total

MOST_PERIODS = 240  # how many periods ahead a search for slots looks

NOTHING: Use = {}


class Overrun(Struct, frozen=True):
    period: int  # the start of the period
    name: str  # the dimension or currency, as a key of `Use`
    asked: int


class Budget(Struct, frozen=True):
    """One subject's budget, as it applies to one scheduling. The tables are keyed by a period's start."""

    quota: StoredQuota
    used: Mapping[int, Use]
    replaced: Mapping[int, Use]  # the part of `used` that the scheduling's new bookings replace
    committed: Sequence[Booking | Line] = ()  # replaced bookings, still due if the new ones cost less

    def frozen(self) -> "Budget":
        return structs.replace(self, used={start: use.copy() for start, use in self.used.items()})

    def refusal(self, lines: list[Line]) -> tuple[str, int | None] | None:
        """None if the lines are within the budget. Otherwise the reason, and a delay that would help.

        The delay is the shortest that ends the overrun of the first period, or None if none would.
        """
        if any(self._is_limited(line) for line in lines if line.end == FOREVER):
            return "a booking under a budget needs an end", None
        if not (over := self._overrun(lines)):
            return None
        return self._spell(over), self._delay(lines, over)

    def refused_delays(self, lines: list[Line], most_s: int) -> Iterator[tuple[int, int]]:
        """Ranges [from, until) of delays, up to `most_s`, at which the lines would be over the budget.

        A period's use changes linearly with the delay until a line's start or end crosses into another
        period. So only those delays are tried, and the stretches between them are bisected.
        """
        edges, delay = {time for line in lines for time in (line.start, line.end)}, 0
        for _ in range(MOST_PERIODS * 2):
            if delay > most_s:
                return
            if over := self._overrun(later := _delayed(lines, delay)):
                yield delay, (delay := delay + (self._delay(later, over) or FOREVER))
                continue
            step = min(period_at(edge + delay, self.quota.period)[1] - edge - delay for edge in edges)
            delays = range(delay + 1, min(delay + step, most_s) + 1)
            if not delays or not self._overrun(_delayed(lines, delays[-1])):
                delay += step
            else:
                delay = delays[
                    bisect_left(delays, True, key=lambda by: bool(self._overrun(_delayed(lines, by))))
                ]
        yield delay, FOREVER

    def _is_limited(self, line: Line) -> bool:
        return any(line.demand.get(name) for name in self.quota.max_use)

    def _use(self, bookings: Iterable[Priced]) -> dict[int, Use]:
        found: dict[int, Use] = {}
        for booking in bookings:
            for start, use in shares(booking, self.quota.period):
                if start in found:
                    add(found[start], use)
                else:
                    found[start] = use
        return found

    def _asked(self, lines: list[Line]) -> dict[int, Use]:
        """The use that the lines ask for, by period.

        If they replace committed bookings that cost more, those stay due and count in their own periods.
        """
        asked = self._use(lines)
        if not self.committed:
            return asked
        new, old = grouped(lines, pledge_key), grouped(self.committed, pledge_key)
        due = {lot: own for lot, own in old.items() if total(own) > total(new.get(lot, ()))}
        others = self._use(line for line in lines if pledge_key(line) not in due)
        for period, use in self._use(each for own in due.values() for each in own).items():
            replaced, beside = self.replaced.get(period, NOTHING), others.get(period, NOTHING)
            most = asked.setdefault(period, {})
            for name, amount in use.items():
                most[name] = max(most.get(name, 0), beside.get(name, 0) + min(amount, replaced.get(name, 0)))
        return asked

    def _left(self, period: int, name: str) -> int:
        """What the scheduling may use. It keeps what it has, even if the budget is overdrawn."""
        used, own = (each.get(period, NOTHING).get(name, 0) for each in (self.used, self.replaced))
        return max(0, self.quota.max_use[name] - used) + own

    def _overrun(self, lines: list[Line]) -> Overrun | None:
        for period, use in sorted(self._asked(lines).items()):
            for name in self.quota.max_use:
                if (asked := use.get(name, 0)) and asked > self._left(period, name):
                    return Overrun(period, name, asked)
        return None

    def _delay(self, lines: list[Line], over: Overrun) -> int | None:
        first, last = min(line.start for line in lines), max(line.end for line in lines)
        begins, ends = period_at(over.period, self.quota.period)
        spanned = 2 + (last - first) // (ends - begins) * 2  # an upper bound, as months differ in length
        whole = sum(use.get(over.name, 0) for use in self._use(lines).values())
        if ends > LATEST or whole > self.quota.max_use[over.name] * (spanned + 1):
            return None
        left, delays = self._left(over.period, over.name), range(1, ends - first + 1)

        def is_within(delay: int) -> bool:
            return self._asked(_delayed(lines, delay)).get(over.period, NOTHING).get(over.name, 0) <= left

        return (
            delays[-1] if not left and len(lines) == 1 else delays[bisect_left(delays, True, key=is_within)]
        )

    def _spell(self, over: Overrun) -> str:
        used, own = (each.get(over.period, NOTHING).get(over.name, 0) for each in (self.used, self.replaced))
        limit, by_others, asked = (
            spell_use(over.name, amount) for amount in (self.quota.max_use[over.name], used - own, over.asked)
        )
        period, date = self.quota.period, spell_time(over.period)
        when = {Period.TOTAL: "in total", Period.MONTH: f"in {date[:7]}", Period.YEAR: f"in {date[:4]}"}[
            period
        ]
        besides = " besides this booking" if own else ""
        return f"the budget is {limit} {when}, {by_others} are used{besides}, and this asks for {asked}"


def spell_use(name: str, amount: int) -> str:
    if name.startswith(MONEY):
        return f"{spell_money(amount)} {name.removeprefix(MONEY)}"
    if name in BYTE_DIMENSIONS:
        return f"{spell_bytes(amount / HOUR)}-hours of {name}"
    return f"{round(to_number(name, amount) / HOUR, 6):.15g} {name}-hours"


def _delayed(lines: list[Line], by: int) -> list[Line]:
    return [structs.replace(line, start=line.start + by, end=line.end + by) for line in lines]
