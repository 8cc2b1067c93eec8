"""The methods and paths of Litestar handlers."""

from typing import NamedTuple


class Endpoint(NamedTuple):
    method: str
    path: str


def endpoints(handlers):
    return [
        Endpoint(method, path.replace(":str", ""))
        for handler in handlers
        for method in handler.http_methods
        for path in handler.paths
    ]
