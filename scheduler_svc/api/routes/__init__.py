"""Every HTTP route. Handlers only pass a decoded call on to the peer."""

from scheduler_svc.api.routes import (
    calendars,
    health,
    imports,
    policy,
    reports,
    runtime,
    schedulings,
    site,
    workflows,
)

ENDPOINTS = [
    endpoint
    for module in (workflows, imports, schedulings, calendars, site, policy, reports, runtime, health)
    for endpoint in module.routes
]
