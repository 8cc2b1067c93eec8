"""Prices and tariffs, as they are typed and as they are shown."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Annotated

from typer import Option

from scheduler_svc.cli.options import as_usage_error, typed_pairs
from scheduler_svc.cli.output import print_table, say
from scheduler_svc.model.price import PLACES, PriceText, Strategy, Tariff, read_sums, to_text
from scheduler_svc.model.quantities import BYTE_DIMENSIONS

MaxPrice = Annotated[
    list[str] | None, Option(metavar="CURRENCY=SUM", help="Refuse a higher price, or another currency.")
]

_AS_SHOWN = re.compile(r"\s*([\d.,]+)\s*([A-Za-z][\w-]*)\s*")


def typed_sums(texts: Sequence[str] | None, option: str, field: str) -> PriceText | None:
    """From `EUR=100`, or from `100 EUR` as prices are shown."""
    if not texts:
        return None
    pairs = [f"{match[2]}={match[1]}" if (match := _AS_SHOWN.fullmatch(text)) else text for text in texts]
    with as_usage_error(option):
        return to_text(read_sums({**typed_pairs(pairs, option, "CURRENCY=SUM, as in EUR=100")}, field))


def keyword(text: object) -> str:
    """`Per-Hour` and `per hour` are `per_hour`."""
    return re.sub(r"[\s-]+", "_", str(text).strip().lower())


def spell_price(*prices: PriceText) -> str:
    """Their sum, as in "12.50 EUR + 3.00 credits". It is empty for what is free."""
    total = Counter[str]()
    for price in prices:
        total.update({currency: int(Decimal(text).scaleb(PLACES)) for currency, text in price.items()})
    return " + ".join(f"{amount} {currency}" for currency, amount in to_text(total).items())


def show_price(price: PriceText) -> None:
    if price:
        say(f"Price: {spell_price(price)}.")


def show_tariffs(tariffs: Iterable[Tariff]) -> None:
    print_table(
        ("Tariff", "Partnership", "Buying", "Strategy"),
        ((_rates(each), each.partnership, each.buying, each.strategy) for each in tariffs),
    )


def _rates(tariff: Tariff) -> str:
    per = "" if tariff.strategy is Strategy.ONCE else "-hour"
    rates = (
        f"{rate} {tariff.currency} per " + (f"GB{per} of {name}" if name in BYTE_DIMENSIONS else name + per)
        for name, rate in tariff.rates.items()
    )
    return ", ".join(rates) or "free"
