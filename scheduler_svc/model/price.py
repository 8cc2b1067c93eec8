"""Tariffs and prices. Money is decimal text at the edges, and whole millionths inside the service."""

import re
from datetime import datetime
from enum import StrEnum
from fractions import Fraction
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Input, Message, view_of
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import Id, Label
from scheduler_svc.model.quantities import Dimension
from scheduler_svc.model.time import FOREVER, Time

DEFAULT_CURRENCY = "credits"
PLACES = 6  #: Decimals in a sum of money
RATE_PLACES = 9  #: Decimals in a rate
MOST_RATE = 10**9  #: A tariff's rate
MOST_MONEY = 10**12  #: A sum in `max_price` or `max_spend`

Money = Annotated[str, Meta(max_length=64)] | int | float
Sums = Annotated[dict[Label, Money], Meta(max_length=limits.DIMENSIONS)]  # by currency, from a caller
Price = dict[str, int]  # millionths, by currency
PriceText = dict[str, str]
Index = Annotated[int, Meta(ge=0)]
Whole = Annotated[int, Meta(ge=0, le=2**63 - 1)]

_DECIMAL = re.compile(r"\s*\+?(\d+\.?\d*|\.\d+)(e-?\d{1,2})?\s*", re.ASCII | re.IGNORECASE)
_CURRENCY = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,31}")


class Buying(StrEnum):
    ON_DEMAND = "on_demand"
    COMMITTED = "committed"


class Strategy(StrEnum):
    PER_SECOND = "per_second"
    PER_HOUR = "per_hour"
    PER_DAY = "per_day"
    ONCE = "once"


class Prefer(StrEnum):
    SOONEST = "soonest"
    CHEAPEST = "cheapest"


class Tariff(Input, frozen=True, kw_only=True):
    """`rates` are for an hour of one core, one GB of memory or storage, or one of anything else.

    A GB is 10^9 bytes. Write sums as text, as in "2.50". A `currency` of three letters is read in upper case,
    and any other in lower case.
    """

    rates: Annotated[dict[Dimension, Money], Meta(max_length=limits.DIMENSIONS)]
    currency: Label = DEFAULT_CURRENCY
    partnership: Id | None = None
    buying: Buying = Buying.ON_DEMAND
    strategy: Strategy = Strategy.PER_SECOND


class Rate(Message, frozen=True, kw_only=True, gc=False):
    """A tariff, as peers send and store it. A booking keeps the one that it was held at."""

    billionths: Annotated[tuple[tuple[Dimension, Whole], ...], Meta(max_length=limits.DIMENSIONS)]
    currency: Id
    partnership: Id | None = None
    buying: Buying = Buying.ON_DEMAND
    strategy: Strategy = Strategy.PER_SECOND
    per_s: Annotated[int, Meta(ge=1, le=FOREVER)] = 3600  # the time that the rates are for
    for_s: Whole | None = None  # the length that is paid for, if that is not the booking's
    prepaid_s: Whole = 0  # of its length: what was paid for before it shrank


class Choice(Message, frozen=True, kw_only=True):
    """What a caller has selected on one resource: each a name, or an index among those on offer."""

    partnership: Id | Index | None = None
    buying: Buying | Index | None = None
    strategy: Strategy | Index | None = None


class Charge(Message, frozen=True, kw_only=True):
    """`count` bookings that are alike."""

    resource_id: Id
    start: Whole
    end: Whole
    demand: Annotated[dict[Dimension, Whole], Meta(max_length=limits.DIMENSIONS)]
    rate: Rate
    count: Whole = 1


class Statement(Message, frozen=True, kw_only=True):
    """All that an owner charges for the generations from `first` to `last`. Both sides bill from it."""

    first: Whole
    last: Whole
    charges: list[Charge] = []
    booked_until: Whole = 0  # the end of those bookings that still stand


class Partnership(Input, frozen=True, kw_only=True):
    """`members` are named as the subjects of quotas are. From `until` on, its tariffs are not offered."""

    members: Annotated[list[Label], Meta(max_length=limits.MEMBERS)]
    until: Time | None = None


@view_of(Partnership)
class PartnershipView(Message, frozen=True, kw_only=True):
    id: str
    members: list[str]
    until: datetime | None = None
    etag: str | None = None
    warnings: list[str] = []


def read_currency(text: str, field: str) -> str:
    """A code of three letters is in upper case, and any other name in lower case."""
    if not _CURRENCY.fullmatch(name := text.strip()):
        raise Invalid(f'`{field}` must be a currency, such as "EUR" or "credits": got {text[:40]!r}')
    return name.upper() if len(name) == 3 else name.lower()


def read_sums(sums: Sums, field: str) -> Price:
    price = {
        read_currency(name, field): _scaled(amount, PLACES, MOST_MONEY, f"{field}.{name}")
        for name, amount in sums.items()
    }
    if len(price) < len(sums):
        raise Invalid(f"`{field}` names a currency twice")
    return price


def read_tariff(tariff: Tariff, field: str) -> Rate:
    rates = {
        name: _scaled(amount, RATE_PLACES, MOST_RATE, f"{field}.rates.{name}")
        for name, amount in tariff.rates.items()
    }
    return Rate(
        billionths=tuple(rates.items()),
        currency=read_currency(tariff.currency, f"{field}.currency"),
        partnership=tariff.partnership,
        buying=tariff.buying,
        strategy=tariff.strategy,
    )


def write_tariff(rate: Rate) -> Tariff:
    return Tariff(
        rates={name: spell_money(amount, RATE_PLACES) for name, amount in rate.billionths},
        currency=rate.currency,
        partnership=rate.partnership,
        buying=rate.buying,
        strategy=rate.strategy,
    )


def spell_money(amount: int, places: int = PLACES) -> str:
    """With two decimals, or as many more as it has."""
    digits = str(amount).zfill(places + 1)
    return f"{digits[:-places]}.{digits[-places:].rstrip('0').ljust(2, '0')}"


def to_text(price: Price) -> PriceText:
    return {currency: spell_money(amount) for currency, amount in price.items()}


def _scaled(amount: Money, places: int, most: int, field: str) -> int:
    if not _DECIMAL.fullmatch(text := str(amount)):
        raise Invalid(f'`{field}` must be a number of 0 or more with a point, such as "2.50": got {amount!r}')
    if (value := Fraction(text)) > most:
        raise Invalid(f"`{field}` may be at most {most:,}: got {amount!r}")
    if (value * 10**places).denominator != 1:
        raise Invalid(f"`{field}` may have at most {places} decimals: got {amount!r}")
    return int(value * 10**places)
