"""The rules that every store applies to what it reads."""

from collections.abc import Iterable
from itertools import takewhile

from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.store.interface import FORMAT, Entry


def refuse_newer(found: int, store: str) -> None:
    if found > FORMAT:
        raise Misconfigured(
            f"{store} has format {found}, newer than this version's format {FORMAT}: upgrade scheduler-svc"
        )


def until_gap(entries: Iterable[Entry], after: int) -> list[Entry]:
    numbered = enumerate(entries, after + 1)
    return [entry for _, entry in takewhile(lambda pair: pair[0] == pair[1].seq, numbered)]
