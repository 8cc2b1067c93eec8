"""Serving the pages."""

from litestar.types import ControllerRouterHandler


def page_routes() -> list[ControllerRouterHandler]:
    return []
