"""The HTTP routes. To add one, write a Litestar handler in one of these modules: see `api/hooks.py`."""

from litestar.handlers import HTTPRouteHandler

from scheduler_svc.api.routes import (
    health,
    notifications,
    policy,
    reports,
    runtime,
    schedulings,
    site,
    workflows,
)

HANDLERS = [
    handler
    for module in (workflows, schedulings, site, policy, notifications, reports, runtime, health)
    for handler in vars(module).values()
    if isinstance(handler, HTTPRouteHandler)
]
