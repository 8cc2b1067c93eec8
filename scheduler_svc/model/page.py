"""Lists come in pages."""

from collections.abc import Callable, Iterable
from heapq import nsmallest
from operator import itemgetter
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Input
from scheduler_svc.model.names import Text

T = TypeVar("T")
R = TypeVar("R")

Limit = Annotated[int, Meta(ge=1, le=limits.PAGE)]
PAGE_ITEMS = 100  # unless the caller asks for another number


class Page(Struct, Generic[T], frozen=True):
    items: list[T]
    next: str | None = None


class Paging(Input, frozen=True, kw_only=True):
    limit: Limit = PAGE_ITEMS
    cursor: Text = ""

    def page(self, keyed: Iterable[tuple[str, R]], view: Callable[[R], T]) -> Page[T]:
        """The page after the cursor, in the order of the keys."""
        rest = (pair for pair in keyed if pair[0] > self.cursor)
        first = nsmallest(self.limit + 1, rest, key=itemgetter(0))
        cursor = first[self.limit - 1][0] if len(first) > self.limit else None
        return Page([view(item) for _, item in first[: self.limit]], cursor)
