"""Every HTTP route. Handlers only pass a decoded call on to the peer."""

from scheduler_svc.api.routes import health, schedulings, site, workflows

ENDPOINTS = [*site.routes, *workflows.routes, *schedulings.routes, *health.routes]
