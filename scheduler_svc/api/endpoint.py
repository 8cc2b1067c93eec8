"""A route's description and its handler. The Litestar app and the OpenAPI document both come from these."""

from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from msgspec import Struct

from scheduler_svc.model.caller import Caller
from scheduler_svc.peer import Peer

B = TypeVar("B")


class Call(Struct, Generic[B], frozen=True):
    """A request that has been admitted and decoded."""

    peer: Peer
    caller: Caller
    id: str  # the one in the path, if any
    given: B  # the body, or for a route without one, the query
    key: str | None  # the idempotency key
    accept: str = ""  # the Accept header
    gone: Callable[[], Awaitable[None]] | None = None  # returns when the caller has hung up


class Put(Struct, frozen=True):
    """The reply to a PUT: 201 if it created, and 200 if it replaced."""

    value: object
    created: bool


class Document(Struct, frozen=True):
    """A reply that is not JSON."""

    content: bytes
    media_type: str
    filename: str | None = None


Handler = Callable[[Call[Any]], Awaitable[Any]]


class Endpoint(Struct, frozen=True, kw_only=True):
    route: str
    method: str
    path: str
    handler: Handler  # its docstring is the summary
    body: Any = None
    query: Any = None
    reply: Any = None  # None for 204
    media_types: tuple[str, ...] = ()  # of a `Document`
    created: bool = False  # a POST that answers 201, by returning a `Put`
    admin: bool = False
    public: bool = False
    token_in_url: bool = False  # for clients that cannot send a header
    errors: tuple[int, ...] = ()  # beyond those that any route may give


class Routes(list[Endpoint]):
    def add(self, route: str, **facts: Any) -> Callable[[Handler], Handler]:
        """Register the decorated handler for a route such as "GET /v1/peers"."""

        def register(handler: Handler) -> Handler:
            method, path = route.split()
            self.append(Endpoint(route=route, method=method, path=path, handler=handler, **facts))
            return handler

        return register
