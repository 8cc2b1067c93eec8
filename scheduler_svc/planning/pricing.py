"""What bookings cost, and how that and their hours fall into periods. All sums are of whole numbers.

A period's share is the difference of two values of `charged_until`, so adjoining periods add up exactly.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from msgspec import structs

from scheduler_svc.model import limits
from scheduler_svc.model.price import Buying, Choice, Price, Rate, Strategy
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.quota import Period
from scheduler_svc.model.time import FOREVER, LATEST

HOUR, DAY = 3600, 86_400
MONEY = "$"  # before a currency in a `Use`. No dimension begins with it
NO_CHOICE = Choice()

Use = dict[str, int]  # amount-seconds by dimension, and millionths by MONEY and currency

_BILLIONTHS = {"cpu": 10**6, "memory": 1, "storage": 1}  # an amount of 1, in billionths of a core or a GB
_ROUNDED_TO = {Strategy.PER_SECOND: 1, Strategy.PER_HOUR: HOUR, Strategy.PER_DAY: DAY}


class Priced(Protocol):
    """A booking in any of its forms."""

    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def demand(self) -> Amounts: ...
    @property
    def rate(self) -> Rate | None: ...


P = TypeVar("P", bound=Priced)


def charged_until(booking: Priced, time: int = FOREVER, rate: Rate | None = None) -> int:
    """The part of its price that falls before this time, rounded half up. The price is spread evenly."""
    rate, length = rate or booking.rate, booking.end - booking.start
    if not rate or time <= booking.start or length <= 0 or booking.end == FOREVER:
        return 0
    whole = _worth(rate, booking.demand) * _paid_s(rate, length)
    above, below = whole * min(time - booking.start, length), 10**12 * rate.per_s * length
    return (2 * above + below) // (2 * below)


def _worth(rate: Rate, demand: Amounts) -> int:
    return sum([n * demand.get(name, 0) * _BILLIONTHS.get(name, 10**9) for name, n in rate.billionths])


def _paid_s(rate: Rate, length: int) -> int:
    if (due_s := (rate.for_s or length) - rate.prepaid_s) <= 0:
        return 0
    return due_s + -due_s % step if (step := _ROUNDED_TO.get(rate.strategy)) else rate.per_s


def prepaid_s(before: Priced, after: Priced) -> int:
    """How much of a booking is paid for by the one that it continues. None is, if it has grown."""
    rate, length = before.rate, before.end - before.start
    if not rate or not after.rate or _worth(after.rate, after.demand) > _worth(rate, before.demand):
        return 0
    return FOREVER if rate.strategy is Strategy.ONCE else rate.prepaid_s + _paid_s(rate, length) - length


def price_of(bookings: Iterable[Priced]) -> Price:
    price: Price = {}
    for each in bookings:
        if rate := each.rate:
            price[rate.currency] = price.get(rate.currency, 0) + charged_until(each) * _count(each)
    return price


def total(bookings: Iterable[Priced]) -> int:
    """Of bookings that have one currency."""
    return sum(map(charged_until, bookings))


def is_committed(booking: Priced) -> bool:
    return bool(booking.rate and booking.rate.buying is Buying.COMMITTED)


def cut(booking: P, at: int, *, by_owner: bool) -> P:
    """The booking, ended at `at`.

    If its owner ends it, it is charged by the second. Otherwise a committed one is still charged in full.
    """
    if booking.end <= at:
        return booking
    rate, length = booking.rate, booking.end - booking.start
    if rate and by_owner:
        per_s = length if rate.strategy is Strategy.ONCE else rate.per_s
        rate = structs.replace(rate, buying=Buying.ON_DEMAND, strategy=Strategy.PER_SECOND, per_s=per_s)
    elif rate and rate.buying is Buying.COMMITTED:
        rate = structs.replace(rate, for_s=length)
    shorter: Any = booking
    return structs.replace(shorter, end=at, rate=rate)  # type: ignore[no-any-return]


def cheapest(
    offered: Sequence[Rate], choice: Choice, bookings: Sequence[Priced], currencies: Iterable[str] = ()
) -> Rate | None:
    """The cheapest of the tariffs that match, in one currency: one of `currencies`, or else the first."""
    if choice == NO_CHOICE:
        matching = [rate for rate in offered if rate.buying is not Buying.COMMITTED]
    else:
        matching = _matching(offered, choice)
    if len(matching) < 2:
        return matching[0] if matching else None
    wanted = set(currencies)
    currency = next((rate for rate in matching if rate.currency in wanted), matching[0]).currency
    comparable = (rate for rate in matching if rate.currency == currency)
    return min(comparable, key=lambda rate: sum([charged_until(each, rate=rate) for each in bookings]))


def _matching(offered: Sequence[Rate], choice: Choice) -> list[Rate]:
    matching = list(offered)
    for field, wanted in structs.asdict(choice).items():
        if isinstance(wanted, int):
            names = [name for name in dict.fromkeys(getattr(rate, field) for rate in offered) if name]
            if wanted >= len(names):
                return []
            wanted = names[wanted]
        if wanted := wanted or (Buying.ON_DEMAND if field == "buying" else None):
            matching = [rate for rate in matching if getattr(rate, field) == wanted]
    return matching


def period_at(time: int, period: Period) -> tuple[int, int]:
    """The start and the end of the month or the year in UTC."""
    return (0, FOREVER) if period is Period.TOTAL else _period_of_day(min(time, LATEST) // DAY, period)


@lru_cache(maxsize=4096)
def _period_of_day(day: int, period: Period) -> tuple[int, int]:
    date = datetime.fromtimestamp(day * DAY, UTC)
    first = date.year * 12 + (date.month - 1 if period is Period.MONTH else 0)
    start, end = first, first + (1 if period is Period.MONTH else 12)
    return _month_start(start), _month_start(end)


def _month_start(month: int) -> int:
    year = month // 12
    return int(datetime(year, month % 12 + 1, 1, tzinfo=UTC).timestamp()) if year <= 9999 else FOREVER


def shares(booking: Priced, period: Period) -> Iterator[tuple[int, Use]]:
    """What it uses in each period, by the period's start. An open end counts as the longest booking."""
    since, end, count = booking.start, min(booking.end, booking.start + limits.DURATION_S), _count(booking)
    charged = 0
    while since < end:
        begins, ends = period_at(since, period)
        seconds = (min(ends, end) - since) * count
        use = {name: amount * seconds for name, amount in booking.demand.items()}
        if booking.rate:
            before, charged = charged, charged_until(booking, ends if ends < end else FOREVER)
            use[MONEY + booking.rate.currency] = (charged - before) * count
        yield begins, use
        since = ends


def add(to: Use, use: Use, sign: int = 1) -> None:
    for name, amount in use.items():
        if amount := to.pop(name, 0) + sign * amount:
            to[name] = amount


def _count(booking: Priced) -> int:
    return getattr(booking, "count", 1)
