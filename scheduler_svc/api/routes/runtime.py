"""Provisioners, environments and runners."""

from scheduler_svc.api.endpoint import Routes

routes = Routes()
