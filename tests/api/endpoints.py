"""The methods, paths, bodies and roles of Litestar handlers."""

from typing import NamedTuple

from scheduler_svc.api.hooks import admin_only, declared_types


class Endpoint(NamedTuple):
    method: str
    path: str
    body: type | None
    admin: bool


def endpoints(handlers):
    return [
        Endpoint(
            method,
            path.replace(":str", ""),
            declared_types(handler.fn).get("data"),
            admin_only in (handler.guards or ()),
        )
        for handler in handlers
        for method in handler.http_methods
        for path in handler.paths
    ]
